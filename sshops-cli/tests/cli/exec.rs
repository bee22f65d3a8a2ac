//! `sshops exec` in a pipe.

use crate::support::*;

#[test]
fn bytes_pass_unchanged_both_ways() {
    let server = Server::start();
    let bytes = Vec::from_iter((0..20u32 << 20).map(|n| (n % 251) as u8));
    let ran = run(command(&server, &["exec", "snow", "cat; printf warn >&2"]), &bytes).exits(0);
    assert!(ran.bytes == bytes);
    assert_eq!(ran.stderr, "warn");
}

#[test]
fn flags_stand_before_the_commands_first_word() {
    let server = Server::start();
    let args =
        ["exec", "--env", "A=a b", "snow", "--cwd", "/", "echo", "$A", "$PWD", "--json", "-v"];
    assert_eq!(sshops(&server, &args).ok(), "a b / --json -v\n");
    let result = sshops(&server, &["exec", "snow", "--json", "echo hi; exit 3"]).exits(3).json();
    assert!(result["stdout"] == "hi\n" && result["status"] == "exited");
}

#[test]
fn the_exit_status_tells_each_ending() {
    let server = Server::start();
    let link = server.link("dead");
    link.refuse(true);
    sshops(&server, &["exec", "snow", "exit 7"]).exits(7);
    sshops(&server, &["exec", "snow", "kill -KILL $$"]).exits(137);
    sshops(&server, &["exec", "snow", "--env", "PATH=~/bin:$PATH", "ls"])
        .complains(127, &["env values are literal"]);
    sshops(&server, &["exec", "snow", "--timeout", "500ms", "sleep 300"])
        .complains(124, &["stopped"]);
    sshops(&server, &["exec", "snow", "--cwd", "gone", "true"])
        .complains(255, &["error[not_found]"]);
    sshops(&server, &["exec", "dead", "true"]).complains(255, &["error[connect]: dead"]);
    let error = sshops(&server, &["--json", "exec", "dead", "true"]).exits(255).json();
    assert_eq!(error["error"]["kind"], "connect");
    sshops(&server, &["exec", "snow", "--timeout", "soon", "true"]).complains(2, &["30s"]);
    sshops(&server, &["exec", "snow"]).exits(2);
}

#[test]
fn a_lost_link_is_255() {
    let server = Server::start();
    let link = server.link("far");
    let (running, _) =
        Running::until_first_line(command(&server, &["exec", "far", "echo; sleep 300"]));
    link.cut();
    running.wait().complains(255, &["error[disconnected]", "may still be running"]);
}

#[test]
fn a_signal_stops_the_remote_command() {
    let server = Server::start();
    for (name, code) in [("INT", 130), ("TERM", 143), ("HUP", 129)] {
        let args = ["exec", "snow", "trap '' INT TERM HUP; sleep 300 & echo $!; wait"];
        let (running, pid) = Running::until_first_line(command(&server, &args));
        running.signal(name).exits(code);
        assert!(!alive(pid.trim().parse().unwrap()));
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_stops_the_command() {
    let server = Server::start();
    let args = ["exec", "snow", "sleep 300 & echo $!; yes"];
    let (running, pid) = Running::until_first_line(command(&server, &args));
    assert_eq!(running.wait().exits(141).stderr, "");
    assert!(!alive(pid.trim().parse().unwrap()));
}

#[test]
fn many_hosts_are_grouped_and_one_failure_fails_the_run() {
    let server = Server::start();
    ["web1", "web2"].iter().for_each(|alias| server.add_host(alias, ""));
    assert_eq!(
        sshops(&server, &["exec", "web*", "echo hi"]).ok(),
        "== web1, web2 (2): exit code: 0\nhi\n"
    );
    let link = server.link("dead");
    link.refuse(true);
    let groups = sshops(&server, &["exec", "--json", "web*,dead", "true"]).exits(255).json();
    assert_eq!(groups["groups"][1]["error"]["kind"], "connect");
}

#[test]
fn the_environment_reaches_the_config_and_send_env() {
    let server = start!(Server::builder().option("AcceptEnv DEPLOY_*"));
    server.add_host("sending", "SendEnv DEPLOY_*\nIdentityFile ${KEY}");
    let mut command = command(&server, &["exec", "sending", "echo $DEPLOY_TAG $OTHER"]);
    command.env("DEPLOY_TAG", "v1").env("OTHER", "x").env("KEY", server.identity());
    assert_eq!(run(command, b"").ok(), "v1\n");
}

#[test]
fn sudo_leaves_stdin_and_output_as_they_are() {
    let server = start!(Server::builder().sudoer());
    let ran = run(command(&server, &["exec", "snow", "--sudo", "id -u; cat"]), PASSWORD.as_bytes());
    assert_eq!(ran.ok(), format!("0\n{PASSWORD}"));
}

#[test]
fn each_of_many_hosts_gets_stdin_and_none_waits_for_it_unasked() {
    let server = Server::start();
    server.add_host("rain", "");
    let copied = run(command(&server, &["exec", "rain,snow", "cat"]), b"data\n").ok();
    assert_eq!(copied, "== rain, snow (2): exit code: 0\ndata\n");
    let (running, heading) =
        Running::until_first_line(command(&server, &["exec", "rain,snow", "true"]));
    assert!(heading.contains("(2): exit code: 0"), "{heading}");
    running.wait().exits(0);
}

#[test]
fn every_death_by_a_signal_gets_a_message() {
    let server = Server::start();
    sshops(&server, &["exec", "snow", "kill -TERM $$"]).complains(143, &["ended by signal TERM"]);
    sshops(&server, &["exec", "snow", "ulimit -c 0; kill -BUS $$"])
        .complains(255, &["ended by a signal"]);
}

#[test]
fn a_terminal_whose_input_has_ended_gets_a_note() {
    let server = Server::start();
    sshops(&server, &["exec", "snow", "--tty", "read a; true"]).complains(0, &["input was closed"]);
    let result = sshops(&server, &["exec", "snow", "--json", "--tty", "read a; true"]).json();
    assert!(result["notes"].to_string().contains("input was closed"), "{result}");
}

#[test]
fn fail_fast_exits_with_the_status_of_the_host_that_failed() {
    let server = Server::start();
    ["web1", "web2", "web3"].iter().for_each(|alias| server.add_host(alias, ""));
    let args = ["exec", "web*", "--fail-fast", "--concurrency", "1", "echo >>runs; exit 3"];
    let shown = sshops(&server, &args).exits(3).stdout();
    assert!(shown.contains("== web2, web3 (2): skipped"), "{shown}");
    assert_eq!(read(server.home().join("runs")), "\n");
}

#[test]
fn max_output_cuts_the_output_of_many_hosts() {
    let server = Server::start();
    server.add_host("rain", "");
    let shown = sshops(&server, &["exec", "rain,snow", "--max-output", "8", "seq 9"]).ok();
    assert_eq!(shown, "== rain, snow (2): exit code: 0\n1\n2\n\n[… 10 bytes omitted …]\n8\n9\n");
}

#[test]
fn an_error_names_its_host_and_its_effect() {
    let server = Server::start();
    let link = server.link("dead");
    link.refuse(true);
    sshops(&server, &["exec", "dead", "true"]).complains(255, &["[effect: nothing ran"]);
    let error = sshops(&server, &["--json", "exec", "dead", "true"]).json()["error"].take();
    assert_eq!(error["host"], "dead");
    assert_eq!(error["effect"], "nothing");
}

#[test]
fn advice_names_this_programs_flags() {
    let server = Server::start();
    let result = sshops(&server, &["exec", "snow", "--json", "no-such-program"]).json();
    assert!(result["notes"].to_string().contains("use --login"), "{result}");
}
