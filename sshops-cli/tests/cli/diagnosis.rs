//! `sshops logs` and `sshops inspect`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::*;

#[test]
fn follow_gives_each_line_once_across_a_rotation_and_a_truncation() {
    for shell in ["dash", "busybox"] {
        let server = sshops_testkit::start!(Server::builder().shell(shell));
        let log = server.home().join("app.log");
        let append = |text: &str| {
            let file = std::fs::File::options().create(true).append(true).open(&log);
            file.unwrap().write_all(text.as_bytes()).unwrap();
        };
        append("old\n");
        let mut follow = command(&server, &["logs", "snow", "app.log", "--follow"]);
        let mut child = follow.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut next = || lines.next().unwrap().unwrap();
        assert_eq!(next(), "old");
        append("new\nin two ");
        assert_eq!(next(), "new");
        append("parts\n");
        assert_eq!(next(), "in two parts");
        std::fs::rename(&log, log.with_extension("log.1")).unwrap();
        append("after the rotation\n");
        assert_eq!(next(), "after the rotation");
        std::fs::write(&log, "cut\n").unwrap();
        assert_eq!(next(), "cut");
        child.kill().unwrap();
        child.wait().unwrap();
    }
}

#[test]
fn following_many_hosts_tells_of_lines_without_a_readable_level() {
    let server = Server::start();
    let log = server.home().join("app.log");
    std::fs::write(&log, "ERROR old\n").unwrap();
    let mut follow = command(&server, &["logs", "sno*", "app.log", "--level", "error", "--follow"]);
    let mut child = follow.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("ERROR old")));
    let mut log = std::fs::File::options().append(true).open(&log).unwrap();
    log.write_all(b"sev=3 a\n").unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(notes.any(|note| note.contains("snow: left out") && note.ends_with("sev=3 a")));
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn logs_that_cannot_be_sifted_are_no_success() {
    let server = Server::start();
    for (name, content) in [("packed.log.gz", "junk"), ("timeless.log", "no time\n")] {
        std::fs::write(server.home().join(name), content).unwrap();
        let status =
            command(&server, &["logs", "snow", name, "--since", "1h"]).output().unwrap().status;
        assert!(!status.success(), "{name}");
    }
}

#[test]
fn inspect_names_the_program_behind_a_port() {
    let server = Server::start();
    let seen = sshops(&server, &["inspect", "snow", "processes", &server.port().to_string()]);
    assert!(seen.ok().contains("sshd"));
}

#[test]
fn health_with_check_exits_with_1_only_on_a_critical_finding() {
    let server = sshops_testkit::start!(Server::builder().systemd());
    let code = |args: &[&str]| command(&server, args).output().unwrap().status.code();
    server.inside("mount -t tmpfs -o size=100k none /mnt; head -c 90000 /dev/zero >/mnt/f");
    assert_eq!(code(&["health", "snow", "--check"]), Some(0));
    server.inside("cat /dev/zero >>/mnt/f || true");
    assert_eq!(code(&["health", "snow", "--check"]), Some(1));
    assert_eq!(code(&["health", "snow"]), Some(0));
}
