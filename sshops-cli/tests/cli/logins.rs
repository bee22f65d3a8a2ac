//! Logins that depend on the process's own environment, or on its being killed.

use std::process::{Command, Stdio};

use sshops_testkit::{
    ControlMaster, EchoServer, Port, Realm, Server, SmartCard, alive, eventually, put, read, start,
};

const SSHOPS: &str = env!("CARGO_BIN_EXE_sshops");

/// Whether it succeeded, and all that it printed.
fn run(command: &mut Command) -> (bool, String) {
    let out = command.stdin(Stdio::null()).output().unwrap();
    (out.status.success(), String::from_utf8_lossy(&[out.stdout, out.stderr].concat()).into_owned())
}

#[track_caller]
fn says(command: &mut Command, succeeds: bool, words: &[&str]) {
    let (succeeded, said) = run(command);
    assert_eq!(succeeded, succeeds, "{said}");
    for word in words {
        assert!(said.contains(word), "no {word:?} in: {said}");
    }
}

#[test]
fn a_kerberos_ticket_logs_in() {
    let Some(realm) = Realm::start() else { return };
    let sshops = || realm.command(SSHOPS);
    says(sshops().args(["exec", "snow", "true"]), false, &["error[auth]", "kinit"]);
    realm.kinit();
    says(sshops().args(["exec", "snow", "id -un"]), true, &["tester"]);
    says(
        sshops().args(["check", "snow"]),
        true,
        &["for the login method gssapi-with-mic", "tester by gssapi-with-mic"],
    );
    says(sshops().args(["--transport", "builtin", "check", "snow"]), false, &["ssh is needed"]);
    says(sshops().env("PATH", "/nowhere").args(["check", "snow"]), false, &["Install OpenSSH"]);
}

#[test]
fn a_smart_card_logs_in_with_its_pin() {
    let server = Server::start();
    let Some(card) = SmartCard::issue(&server) else { return };
    let sshops = || {
        let mut command = server.command(SSHOPS);
        command.envs([card.variable()]).args(["exec", "card", "echo in"]);
        command
    };
    says(&mut sshops(), false, &["error[auth]", "Enter PIN for 'card'"]);
    let askpass = server.dir().join("askpass");
    server.inside(&format!(
        "printf '#!/bin/sh\\necho {}\\n' >{1}; chmod +x {1}",
        SmartCard::PIN,
        askpass.display()
    ));
    says(sshops().env("SSH_ASKPASS", &askpass), true, &["in\n"]);
    says(sshops().env("PATH", "/nowhere"), false, &["error[config]", "PKCS11Provider"]);
}

#[test]
fn a_system_config_that_cannot_be_read_is_passed_over() {
    let server = start!(
        Server::builder()
            .setup("mkdir -p /etc/ssh; rm -f /etc/ssh/ssh_config; mkdir /etc/ssh/ssh_config")
    );
    let home = server.client_home().display();
    assert_eq!(server.inside(&format!("env -i HOME={home} {SSHOPS} exec snow echo ok")), "ok\n");
}

#[test]
fn our_ssh_and_its_files_go_when_we_are_killed() {
    let server = Server::start();
    let temporary = server.dir().join("tmp");
    std::fs::create_dir(&temporary).unwrap();
    let mut sshops = server.command(SSHOPS);
    sshops.env("TMPDIR", &temporary).env("SSH_MCP_TRANSPORT", "ssh");
    let mut sshops = sshops
        .args(["exec", "snow", "echo $PPID >pids; sleep 60"])
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
    let (sshd, files) = (server.pids(1)[0], || temporary.read_dir().unwrap().count());
    assert_eq!(files(), 1);
    sshops.kill().unwrap();
    sshops.wait().unwrap();
    eventually("the directory is removed", || files() == 0);
    eventually("the connection ends", || !alive(sshd));
}

#[test]
fn the_persons_master_outlives_our_being_killed_while_a_session_opens() {
    let server = Server::start();
    let link = server.link("far");
    let master = ControlMaster::start(&server, "far");
    link.freeze();
    let closed = Port::reserve();
    // Our own login finds the port closed, so the frozen link holds up only the master's session.
    let config = server.dir().join("ours");
    put(&config, 0o600, format!("Port {}\n{}", closed.number, read(server.config())));
    let idle = sshops_testkit::open_fds(master.pid());
    let mut sshops = server.command(SSHOPS);
    let mut sshops = sshops
        .env("SSH_CONFIG_PATH", config)
        .args(["exec", "far", "true"])
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
    // Two connections to its socket, and the session's three streams.
    eventually("the session is opening", || sshops_testkit::open_fds(master.pid()) >= idle + 5);
    sshops.kill().unwrap();
    sshops.wait().unwrap();
    link.thaw();
    assert!(master.works());
}

#[test]
fn a_remote_tunnel_is_taken_back_from_the_master_when_we_are_killed() {
    let (server, echo, port) = (Server::start(), EchoServer::start(), Port::reserve());
    let master = ControlMaster::start(&server, "snow");
    put(server.authorized_keys(), 0o644, "");
    let forward = format!("{}:127.0.0.1:{}", port.number, echo.port());
    let mut sshops = server
        .command(SSHOPS)
        .args(["tunnel", "snow", "-R", &forward])
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the host listens", || port.has_listener());
    sshops.kill().unwrap();
    sshops.wait().unwrap();
    eventually("the port is free", || !port.has_listener());
    assert!(master.works());
}
