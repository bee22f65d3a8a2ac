//! Help, man pages and completion.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// The help of a command and of all below it, with the global options given once.
fn reference(path: &[&str]) -> String {
    let help = run(Command::new(BINARY).args(path).arg("-h").env("COLUMNS", "100"), b"").ok();
    let is_shown = |part: &&str| path.is_empty() || !part.starts_with("Global options:");
    let shown = Vec::from_iter(help.trim_end().split("\n\n").filter(is_shown)).join("\n\n");
    let commands = help.split("\n\n").find_map(|part| part.strip_prefix("Commands:\n"));
    let names = commands.unwrap_or_default().lines().filter_map(|line| line[2..].split(' ').next());
    let below = names.filter(|name| !["", "help"].contains(name));
    let below = String::from_iter(below.map(|name| reference(&[path, &[name]].concat())));
    format!("\n## {}\n\n```text\n{shown}\n```\n{below}", [&["sshops"], path].concat().join(" "))
}

#[test]
fn the_reference_page_is_current() {
    sshops_testkit::assert_reference("cli.md", &reference(&[]));
}

#[test]
fn man_pages_are_made_for_every_command() {
    let server = Server::start();
    assert!(sshops(&server, &["man"]).ok().contains(".TH sshops 1"));
    sshops(&server, &["man", "man/man1"]).ok();
    assert!(read(server.dir().join("man/man1/sshops-job-wait.1")).contains("Follow a job"));
}

#[test]
fn bash_completes_commands_and_aliases() {
    let server = Server::start();
    let script = r#"source <(sshops completions bash)
        try() {
            COMP_WORDS=(sshops "$@") COMP_CWORD=$# COMP_TYPE=9
            $(complete -p sshops | sed 's/.*-F \([^ ]*\).*/\1/') sshops "${!#}"
            echo "${COMPREPLY[@]}"
        }
        try hea; try exec sn; try job wait sn"#;
    let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
    let completed = run(server.command("bash").args(["-c", script]).env("PATH", path), b"").ok();
    assert_eq!(completed, "health\nsnow\nsnow\n");
}

#[test]
fn completion_never_logs_in() {
    let server = Server::start();
    put(server.home().join("file"), 0o644, "");
    let mut complete = command(&server, &["sshops --persist 5m read snow fi", "fi"]);
    assert_eq!(run(complete.env("SSHOPS_COMPLETE", "bash-line"), b"").ok(), "");
    assert_eq!(server.logins(), 0);
}

#[test]
fn bash_is_left_to_expand_only_a_local_tilde() {
    let server = Server::start();
    put(server.home().join("there"), 0o644, "");
    put(server.client_home().join("here"), 0o644, "");
    sshops(&server, &["--persist", "5m", "exec", "snow", "true"]).ok();
    for (typed, word, reply) in [("", "~/h", "~/here\n"), ("a ", "~/t", "\\~/there\n")] {
        let mut complete = command(&server, &[&format!("sshops upload snow {typed}{word}"), word]);
        assert_eq!(run(complete.env("SSHOPS_COMPLETE", "bash-line"), b"").ok(), reply);
    }
}
