//! `sshops job`.

use crate::support::*;

#[test]
fn wait_follows_the_log_and_exits_with_the_jobs_code() {
    let server = Server::start();
    let script = "mkfifo go; echo first; cat go; exit 7";
    let id = sshops(&server, &["job", "start", "snow", script]).ok().trim().to_owned();
    let (follower, line) =
        Running::until_first_line(command(&server, &["job", "wait", "snow", &id]));
    assert_eq!(line, "first\n");
    follower.signal("INT").exits(130);
    assert!(sshops(&server, &["job", "list", "snow"]).ok().starts_with(&format!("{id}\trunning")));
    std::fs::write(server.home().join("go"), "second\n").unwrap();
    assert_eq!(sshops(&server, &["job", "wait", "snow", &id]).exits(7).stdout(), "first\nsecond\n");
    assert_eq!(sshops(&server, &["job", "show", "snow", &id, "--json"]).json()["exit_code"], 7);
}

#[test]
fn a_stopped_job_says_so() {
    let server = Server::start();
    let job = sshops(&server, &["job", "start", "--json", "snow", "sleep", "300"]).json();
    let id = job["id"].as_str().unwrap();
    assert!(sshops(&server, &["job", "stop", "snow", id]).ok().contains("stopped"));
    sshops(&server, &["job", "wait", "snow", id]).complains(143, &["stopped"]);
}
