use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use sshops_testkit::{Agent, PASSWORD, Server, alive, eventually, tool};

use crate::{output, run, ssh};

#[test]
fn every_kind_of_server_serves_a_throwaway_home() {
    let plain = Server::builder().host_key("rsa").host_key("ecdsa");
    for kind in [plain, Server::builder().dropbear(), Server::builder().openssh10()] {
        for builder in [kind.clone(), kind.account()] {
            let Some(server) = builder.start() else { continue };
            let home = server.home().to_str().unwrap();
            assert_eq!(run(&server, "pwd; echo $HOME; : >new"), format!("{home}\n{home}"));
            assert_eq!(run(&server, "id -un"), server.user());
            let mut sftp = server.command(tool("sftp").unwrap());
            sftp.arg("-F").arg(server.config()).args(["-b", "-", "snow"]);
            assert!(output(&mut sftp, "pwd\n").ends_with(home));
            assert_eq!(server.logins(), 3);
        }
    }
}

#[test]
fn login_shells() {
    for shell in ["sh", "bash", "dash", "zsh", "fish", "tcsh"] {
        let Some(server) = Server::builder().shell(shell).start() else { continue };
        assert!(run(&server, "echo $SHELL").ends_with(&format!("/{shell}")));
    }
    let busybox = Server::builder().shell("busybox").sudoers("tester ALL=NOPASSWD: ALL");
    let Some(server) = busybox.start() else { return };
    assert!(run(&server, "readlink /proc/$$/exe; :").ends_with("busybox"));
    assert!(run(&server, "sudo find --help 2>&1; :").contains("BusyBox"));
}

#[test]
fn sudo_wants_the_password() {
    let Some(server) = Server::builder().sudoers("tester ALL=(ALL) ALL").start() else { return };
    assert_eq!(run(&server, "id -Gn; sudo -n true || echo refused"), "tester adm\nrefused");
    let password = format!("{PASSWORD}\n");
    assert_eq!(output(ssh(&server, "snow").arg("sudo -S id -u"), &password), "0");
}

#[test]
fn password_and_keyboard_interactive_logins() {
    for (option, method) in [
        ("PasswordAuthentication yes", "password"),
        ("KbdInteractiveAuthentication yes", "keyboard-interactive"),
    ] {
        let Some(server) = Server::builder().account().option(option).start() else { return };
        server.add_host("typed", &format!("PreferredAuthentications {method}"));
        let askpass = server.dir().join("askpass");
        // Written by another process, as a descriptor of ours could make it "text file busy".
        server.inside(&format!("printf '#!/bin/sh\\necho {PASSWORD}' >\"$DIR/askpass\""));
        fs::set_permissions(&askpass, fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = ssh(&server, "typed");
        command.env("SSH_ASKPASS", askpass).env("SSH_ASKPASS_REQUIRE", "force");
        assert_eq!(output(command.arg("id -un"), ""), "tester");
        assert!(server.log().contains(&format!("Accepted {method}")));
    }
}

#[test]
fn an_agent_holds_the_key() {
    let (server, agent) = (Server::start(), Agent::start());
    agent.add(server.identity());
    let extra = format!("IdentityFile none\nIdentityAgent \"{}\"", agent.socket().display());
    server.add_host("agent", &extra);
    assert_eq!(output(ssh(&server, "agent").arg("echo in"), ""), "in");
}

#[test]
fn mounts_are_private_and_survive_a_restart() {
    let script = r#"mount -t tmpfs tmpfs "$REMOTE_HOME"; echo kept >"$REMOTE_HOME/file""#;
    let Some(server) = Server::builder().setup(script).start() else { return };
    server.restart();
    assert_eq!(run(&server, "cat file"), "kept");
    assert_eq!(server.inside(r#"cat "$REMOTE_HOME/file""#), "kept\n");
    assert!(!server.home().join("file").exists());
}

#[test]
fn stopping_ends_connections_and_dropping_ends_jobs() {
    for builder in [Server::builder(), Server::builder().dropbear(), Server::builder().openssh10()]
    {
        let Some(server) = builder.start() else { continue };
        let job = run(&server, "setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $!");
        let job = job.parse().unwrap();
        let mut command = ssh(&server, "snow");
        let mut client = command.arg(": >up; sleep 600").stderr(Stdio::null()).spawn().unwrap();
        eventually("the command runs", || server.home().join("up").exists());

        server.stop();
        assert_eq!(client.wait().unwrap().code(), Some(255));
        assert!(std::net::TcpStream::connect(("127.0.0.1", server.port())).is_err());
        server.resume();
        assert_eq!(run(&server, "echo back"), "back");
        assert!(alive(job));

        let dir = server.dir().to_owned();
        drop(server);
        eventually("the job ends", || !alive(job));
        assert!(!dir.exists());
    }
}

#[test]
fn many_servers_start_at_once() {
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10).for_each(|_| drop(Server::start())));
        }
    });
}
