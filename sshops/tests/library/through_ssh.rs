//! Logins that the system's `ssh` makes for us.

use std::time::Duration;

use sshops::{Host, Pty, Transport};
use sshops_testkit::{Agent, EchoServer, Port};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener};

use crate::login::{authorize, key};
use crate::support::*;

const SNTRUP: &str = "KexAlgorithms sntrup761x25519-sha512@openssh.com";

async fn by(transport: Transport, server: &Server, alias: &str) -> Host {
    builder(server).transport(transport).build().unwrap().host(alias).await.unwrap()
}

/// Why a check says that it has left the built-in client.
async fn cause(host: &Host) -> String {
    let check = host.check().await;
    assert_eq!(check.error, None);
    check.steps.into_iter().find(|step| step.name == "transport").unwrap().detail
}

pub async fn echoes(port: u16) {
    let sent = noise(1 << 20);
    let (mut read, mut write) = TcpStream::connect(("127.0.0.1", port)).await.unwrap().into_split();
    let mut back = vec![0; sent.len()];
    tokio::try_join!(write.write_all(&sent), read.read_exact(&mut back)).unwrap();
    assert!(back == sent);
}

/// One of each kind of operation, on a host whose account can use sudo.
pub async fn serves_every_operation(server: &Server, host: &Host) {
    let out = host.shell("cat; echo late >&2; exit 255").stdin(noise(3 << 20)).await.unwrap();
    assert_eq!(*out.status(), Status::Exited(255));
    assert!(out.stdout() == noise(3 << 20));
    assert_eq!(out.stderr(), b"late\n");
    assert_eq!(stdout(host.shell("id -un").sudo()).await, "root\n");
    assert_eq!(stdout(host.shell("sleep 60 & echo $! >pids; echo left")).await, "left\n");
    let size = host.shell("stty size").pty(Pty::interactive("xterm", 101, 33));
    assert_eq!(stdout(size).await, "33 101\r\n");

    let sleeper = host.shell("echo $$ >>pids; exec sleep 60").spawn().await.unwrap();
    let pid = pids(server, 2).await[1];
    drop(sleeper);
    eventually("the command is stopped", || !alive(pid)).await;

    host.fs().write("~/noise", noise(5 << 20)).await.unwrap();
    assert!(std::fs::read(server.home().join("noise")).unwrap() == noise(5 << 20));
    host.shell("echo done >from-job").detach().await.unwrap();
    eventually("the job runs", || read(server.home().join("from-job")) == "done\n").await;
    let terminal = host.terminal().await.unwrap();
    terminal.send("echo $((6 * 7)) >typed").await.unwrap();
    eventually("the terminal runs it", || read(server.home().join("typed")) == "42\n").await;

    let echo = EchoServer::start();
    let local = host.tunnel(0, ("127.0.0.1", echo.port())).await.unwrap();
    echoes(local.local_port()).await;
    let remote = host.remote_tunnel(0, ("127.0.0.1", echo.port())).await.unwrap();
    let port = remote.info().remote_port.unwrap();
    echoes(port).await;
    fails(
        host.remote_tunnel(port, ("127.0.0.1", echo.port())).await,
        ErrorKind::Conflict,
        &["busy"],
    );
    remote.close().await;
    eventually("the port is free", || std::net::TcpListener::bind(("127.0.0.1", port)).is_ok())
        .await;
    let closed = Port::reserve();
    fails(host.connect(("127.0.0.1", closed.number)).await, ErrorKind::Connect, &["refused"]);

    let path = server.dir().join("service:1.sock");
    let service = UnixListener::bind(&path).unwrap();
    server.inside(&format!("chmod 666 {}", path.display()));
    let mut stream =
        host.connect(sshops::tunnel::Endpoint::Unix(path.display().to_string())).await.unwrap();
    service.accept().await.unwrap().0.write_all(b"hello").await.unwrap();
    let mut greeting = String::new();
    stream.read_to_string(&mut greeting).await.unwrap();
    assert_eq!(greeting, "hello");
}

#[tokio::test]
async fn every_operation_works_on_a_server_with_only_sntrup761() {
    let server = start!(Server::builder().sudoer().option(SNTRUP));
    let host = snow(&server).await;
    assert!(cause(&host).await.contains("the server wants sntrup761"));
    serves_every_operation(&server, &host).await;
}

#[tokio::test]
async fn a_change_that_locks_the_user_out_is_reverted() {
    let server = Server::start();
    let (host, keys) = (by(Transport::Ssh, &server, "snow").await, server.authorized_keys());
    let change = host.change().edit(keys.to_str().unwrap(), "ssh-ed25519", "# ssh-ed25519");
    assert_eq!(change.await.unwrap().state, sshops::change::State::Reverted);
    works(&snow(&server).await).await;
}

#[tokio::test]
async fn an_old_cipher_works_where_the_config_allows_it() {
    let server = start!(Server::builder().option("Ciphers 3des-cbc"));
    server.add_host("added", "Ciphers +3des-cbc");
    server.add_host("only", "Ciphers 3des-cbc");
    fails(
        snow(&server).await.shell("true").await,
        ErrorKind::Connect,
        &["3des-cbc", "`Ciphers +name`"],
    );
    works(&host(&server, "added").await).await;
    assert!(cause(&host(&server, "only").await).await.ends_with("Ciphers 3des-cbc"));

    let built_in = async |alias| by(Transport::Builtin, &server, alias).await.shell("true").await;
    fails(built_in("added").await, ErrorKind::Connect, &["ssh is needed", "builtin"]);
    fails(built_in("only").await, ErrorKind::Config, &["config line", "builtin"]);
}

#[tokio::test]
async fn a_key_file_under_a_cipher_that_we_lack_is_unlocked_once() {
    let server = Server::start();
    let old = key(&server, "old", &["-N", "open sesame", "-a", "1", "-Z", "3des-cbc"]);
    authorize(&server, &old);
    server.add_host("old", &format!("IdentityFile {}", old.display()));
    let person = Person::saying("open sesame");
    let host =
        builder(&server).prompter(person.clone()).build().unwrap().host("old").await.unwrap();
    works(&host).await;
    assert!(host.check().await.error.is_none());
    assert_eq!(person.questions(), 1);
}

#[tokio::test]
async fn a_banner_that_is_not_utf8_does_not_prevent_the_login() {
    let banner = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&banner, b"Acc\xe9s\n").unwrap();
    let server = start!(Server::builder().option(format!("Banner {}", banner.path().display())));
    works(&snow(&server).await).await;
    fails(
        by(Transport::Builtin, &server, "snow").await.shell("true").await,
        ErrorKind::Connect,
        &["not UTF-8"],
    );
}

#[tokio::test]
async fn ssh_accepts_no_host_key_that_we_would_not() {
    let server = start!(Server::builder().option(SNTRUP));
    let (right, wrong) =
        (read(server.known_hosts()), read(server.identity().with_extension("pub")));
    server.add_host("lax", "StrictHostKeyChecking no");
    for (alias, known, kind) in [
        ("snow", String::new(), ErrorKind::HostKeyUnknown),
        ("snow", format!("[127.0.0.1]:* {wrong}"), ErrorKind::HostKeyChanged),
        // By itself, `ssh` would go on here.
        ("lax", format!("@revoked {right}"), ErrorKind::HostKeyRevoked),
    ] {
        put(server.known_hosts(), 0o644, known);
        fails(host(&server, alias).await.shell("true").await, kind, &["SHA256:"]);
    }
    assert_eq!(server.logins(), 0);

    put(server.known_hosts(), 0o644, "");
    let host = snow(&server).await;
    host.trust(&host.host_key().await.unwrap()).await.unwrap();
    works(&host).await;
}

#[tokio::test]
async fn a_key_in_revoked_host_keys_ends_the_use_of_the_host() {
    let server = Server::start();
    let revoked = server.dir().join("revoked");
    put(&revoked, 0o644, "");
    server.add_host("listed", &format!("RevokedHostKeys {}", revoked.display()));
    let host = host(&server, "listed").await;
    works(&host).await;
    let public = server.host_key_path("ed25519").with_extension("pub");
    server.inside(&format!("ssh-keygen -k -f {} {}", revoked.display(), public.display()));
    fails(host.shell("true").await, ErrorKind::HostKeyRevoked, &["revoked"]);
}

#[tokio::test]
async fn a_password_is_sent_once_and_never_empty() {
    let server = start!(
        Server::builder().account().option("PubkeyAuthentication no\nPasswordAuthentication yes")
    );
    let attempt = async || by(Transport::Ssh, &server, "snow").await.shell("true").await;
    fails(attempt().await, ErrorKind::Auth, &["snow.secret"]);
    server.store_secret("snow", "not this one");
    fails(attempt().await, ErrorKind::Auth, &["Permission denied"]);
    fails(attempt().await, ErrorKind::Auth, &["refused earlier"]);
    server.store_secret("snow", PASSWORD);
    attempt().await.unwrap();
    assert_eq!(server.log().matches("Failed password").count(), 1);
}

#[tokio::test]
async fn the_agent_is_forwarded_only_over_a_verified_key() {
    let (server, agent) = (Server::start(), Agent::start());
    agent.add(server.identity());
    let forwarding = format!("IdentityAgent \"{}\"\nForwardAgent yes\n", agent.socket().display());
    server.add_host("known", &forwarding);
    server.add_host(
        "unknown",
        &format!("{forwarding}StrictHostKeyChecking no\nUserKnownHostsFile /dev/null"),
    );
    let lists_keys = async |alias| {
        by(Transport::Ssh, &server, alias)
            .await
            .shell("ssh-add -l")
            .await
            .unwrap()
            .status()
            .success()
    };
    assert!(lists_keys("known").await);
    assert!(!lists_keys("unknown").await);
}

#[tokio::test]
async fn either_client_can_jump_through_the_other() {
    let (plain, special) = (Server::start(), start!(Server::builder().option(SNTRUP)));
    plain.append_config(&special.host_block("gate", ""));
    plain.append_config(&special.host_block("inner", "ProxyJump snow"));
    plain.add_host("behind", "ProxyJump gate");
    works(&host(&plain, "inner").await).await;
    works(&host(&plain, "behind").await).await;
}

#[tokio::test]
async fn a_cut_link_loses_the_command_and_the_next_one_redials() {
    let server = Server::start();
    let link = server.link("far");
    let host = by(Transport::Ssh, &server, "far").await;
    let running = host
        .shell("echo $$ >pids; sleep 5")
        .timeout(Duration::from_secs(60))
        .spawn()
        .await
        .unwrap();
    pids(&server, 1).await;
    link.cut();
    assert_eq!(*running.wait().await.unwrap().status(), Status::Lost);
    works(&host).await;
}

#[tokio::test]
async fn only_the_first_run_tries_the_built_in_client() {
    let server = start!(Server::builder().option(SNTRUP));
    for _ in 0..3 {
        works(&snow(&server).await).await;
    }
    assert_eq!(server.log().matches("Connection from").count(), 4);
}
