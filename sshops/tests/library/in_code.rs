//! Hosts built in code.

use std::path::Path;

use sshops::policy::Rules;
use sshops::{Client, HostSpec, PrivateKey, Secret};
use sshops_testkit::{EchoServer, keygen};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

fn public(key: &Path) -> String {
    read(format!("{}.pub", key.display()))
}

fn fingerprint(key: &Path) -> String {
    let mut keygen = std::process::Command::new(sshops_testkit::tool("ssh-keygen").unwrap());
    let listed = text(&keygen.arg("-lf").arg(key).output().unwrap().stdout);
    listed.split(' ').nth(1).unwrap().to_owned()
}

fn identity(server: &Server) -> PrivateKey {
    PrivateKey::parse(read(server.identity())).unwrap()
}

/// With no way to log in, and no host key.
fn bare(server: &Server, name: &str) -> HostSpec {
    HostSpec::new(name, server.user(), "127.0.0.1").port(server.port())
}

fn pinned(server: &Server, name: &str) -> HostSpec {
    bare(server, name).host_key(public(&server.host_key_path("ed25519")))
}

fn complete(server: &Server, name: &str) -> HostSpec {
    pinned(server, name).key(identity(server))
}

/// The local home holds a key, a known_hosts and maybe a password that would all do.
fn in_code(server: &Server, spec: HostSpec) -> sshops::Host {
    let client = Client::builder().home_dir(server.client_home()).hosts([]).build().unwrap();
    client.add_host(spec).unwrap()
}

#[tokio::test]
async fn a_broken_config_is_not_read() {
    let server = Server::start();
    put(server.client_home().join(".ssh/config"), 0o666, "Port \"");
    let builder = Client::builder().home_dir(server.client_home());
    let client = builder.hosts([complete(&server, "web")]).build().unwrap();
    works(&client.host("web").await.unwrap()).await;
    assert_eq!(client.hosts().await.unwrap().len(), 1);
}

#[tokio::test]
async fn known_hosts_does_not_stand_in_for_a_pin() {
    let server = Server::start();
    let host = in_code(&server, bare(&server, "snow").key(identity(&server)));
    let shown = fingerprint(&server.host_key_path("ed25519"));
    fails(host.shell("true").await, ErrorKind::HostKeyUnknown, &[&shown, "HostSpec::host_key"]);
    assert_eq!(server.logins(), 0);
    let key = host.host_key().await.unwrap();
    assert_eq!(key.fingerprint(), shown);
    fails(host.trust(&key).await, ErrorKind::Unsupported, &["HostSpec::host_key"]);
}

#[tokio::test]
async fn key_files_and_secret_files_are_not_used() {
    let server = start!(Server::builder().sudoer().option("PasswordAuthentication yes"));
    put(server.client_home().join(".ssh/id_ed25519"), 0o600, read(server.identity()));
    let host = in_code(&server, pinned(&server, "snow"));
    fails(host.shell("true").await, ErrorKind::Auth, &["HostSpec::password"]);
}

#[tokio::test]
async fn each_of_a_servers_keys_can_be_pinned_by_line_or_fingerprint() {
    let server = start!(Server::builder().host_key("rsa").host_key("ecdsa"));
    for key in ["ed25519", "ecdsa", "rsa"].map(|kind| server.host_key_path(kind)) {
        for pin in [public(&key), fingerprint(&key)] {
            let spec = bare(&server, "web").key(identity(&server)).host_key(pin);
            works(&in_code(&server, spec)).await;
        }
    }
}

#[tokio::test]
async fn another_key_is_refused_whatever_the_options_say() {
    let server = start!(Server::builder().host_key("ecdsa"));
    for pin in [public(server.identity()), fingerprint(server.identity())] {
        let client = builder(&server)
            .option("StrictHostKeyChecking=no")
            .option("NoHostAuthenticationForLocalhost=yes")
            .option(format!("UserKnownHostsFile={}", server.known_hosts().display()))
            .hosts([bare(&server, "web").key(identity(&server)).host_key(pin)]);
        let host = client.build().unwrap().host("web").await.unwrap();
        let keys = [server.identity(), &server.host_key_path("ed25519")].map(fingerprint);
        fails(host.shell("true").await, ErrorKind::HostKeyChanged, &[&keys[0], &keys[1]]);
    }
    assert_eq!(server.logins(), 0);
}

#[tokio::test]
async fn a_key_with_a_passphrase_logs_in() {
    let server = Server::start();
    for (name, args) in [("new", ["-a", "1"]), ("pem", ["-m", "PEM"])] {
        let path = server.dir().join(name);
        keygen(&path, &[&["-t", "ecdsa", "-N", "sesame"], &args[..]].concat());
        put(server.authorized_keys(), 0o644, public(&path));
        let saved = read(&path).replace('\n', "\r\n");
        fails(PrivateKey::parse(&saved), ErrorKind::InvalidInput, &["PrivateKey::decrypt"]);
        fails(PrivateKey::decrypt(&saved, &Secret::new("no")), ErrorKind::Auth, &["passphrase"]);
        let key = PrivateKey::decrypt(&saved, &Secret::new("sesame")).unwrap();
        works(&in_code(&server, pinned(&server, "web").key(key))).await;
    }
}

#[tokio::test]
async fn the_password_serves_the_login_and_sudo() {
    let server = start!(Server::builder().sudoer().option("PasswordAuthentication yes"));
    let host = in_code(&server, pinned(&server, "web").password(Secret::new(PASSWORD)));
    assert_eq!(stdout(host.shell("id -u").sudo()).await, "0\n");
}

#[tokio::test]
async fn a_replaced_host_does_not_ride_on_the_old_ones_login() {
    let server = Server::start();
    let client = Client::builder().hosts([complete(&server, "web")]).build().unwrap();
    let old = client.host("web").await.unwrap();
    works(&old).await;
    client.add_host(pinned(&server, "web")).unwrap();
    fails(client.host("web").await.unwrap().shell("true").await, ErrorKind::Auth, &["HostSpec"]);
    works(&old).await;
}

#[tokio::test]
async fn hosts_behind_one_jump_host_share_its_login() {
    let (gate, inner) = (Server::start(), Server::start());
    let hosts =
        ["web1", "web2", "db"].map(|name| complete(&inner, name).jump(complete(&gate, "gate")));
    let client = Client::builder().hosts(hosts).build().unwrap();
    let results = client.fan_out(["web*"], |host| host.command("echo").arg(host.name())).await;
    let printed = results.unwrap().into_iter().map(|(_, out)| text(out.unwrap().stdout()));
    assert_eq!(Vec::from_iter(printed), ["web1\n", "web2\n"]);
    assert_eq!(gate.logins(), 1);
    assert_eq!(client.hosts().await.unwrap()[0].proxy_jump.as_deref(), Some("gate"));
}

#[tokio::test]
async fn a_jump_hosts_key_is_checked_too() {
    let (gate, inner) = (Server::start(), Server::start());
    let jump = bare(&gate, "gate").host_key(public(&inner.host_key_path("ed25519")));
    let host = in_code(&inner, complete(&inner, "web").jump(jump.key(identity(&gate))));
    fails(host.shell("true").await, ErrorKind::HostKeyChanged, &["jump host gate"]);
}

#[tokio::test]
async fn a_tunnel_carries_data() {
    let (server, echo) = (Server::start(), EchoServer::start());
    let host = in_code(&server, complete(&server, "web"));
    let tunnel = host.tunnel(0, ("127.0.0.1", echo.port())).await.unwrap();
    let mut socket =
        tokio::net::TcpStream::connect(("127.0.0.1", tunnel.local_port())).await.unwrap();
    socket.write_u32(7).await.unwrap();
    assert_eq!(socket.read_u32().await.unwrap(), 7);
}

#[tokio::test]
async fn a_policy_goes_by_their_names() {
    let server = Server::start();
    let hosts = ["web", "db"].map(|name| complete(&server, name));
    let client =
        Client::builder().hosts(hosts).policy(Rules::default().hosts("w*")).build().unwrap();
    works(&client.host("web").await.unwrap()).await;
    fails(client.host("db").await.unwrap().shell("true").await, ErrorKind::Policy, &[]);
}

#[tokio::test]
async fn they_stand_beside_a_config_that_is_named() {
    let server = Server::start();
    let client = builder(&server).hosts([complete(&server, "web")]).build().unwrap();
    let listed = client.hosts().check().await.unwrap();
    let listed = Vec::from_iter(listed.iter().map(|host| (&*host.alias, host.status)));
    assert_eq!(listed, [("snow", Some("ok")), ("web", Some("ok"))]);
}

#[tokio::test]
async fn no_other_destination_is_dialled() {
    let client = Client::builder().hosts([HostSpec::new("web", "u", "::1")]).build().unwrap();
    fails(client.host("wbe").await, ErrorKind::NotFound, &["Did you mean web?"]);
    fails(client.host("root@web").await, ErrorKind::InvalidInput, &["built in code"]);
    assert!(client.remove_host("web"));
    fails(client.host("web").await, ErrorKind::NotFound, &[]);
}

#[test]
fn a_faulty_description_is_refused_at_once() {
    let web = || HostSpec::new("web", "u", "127.0.0.1");
    let line = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    Client::builder().hosts([web().host_key(line)]).build().unwrap();
    for (hosts, says) in [
        (vec![HostSpec::new("web*", "u", "127.0.0.1")], "a name"),
        (vec![HostSpec::new("web", "", "127.0.0.1")], "the user"),
        (vec![HostSpec::new("web", "u", "127.0.0.1:22")], "the address"),
        (vec![web().port(0)], "the port"),
        (vec![web().password(Secret::new("pw\n"))], "line break"),
        (vec![web().host_key("")], "a host key"),
        (vec![web().host_key("SHA256:short")], "a host key"),
        (vec![web().host_key(format!("{line}\n{line}"))], "a host key"),
        (vec![web().host_key(format!("@revoked * {line}"))], "a host key"),
        (vec![web().jump(HostSpec::new("gate", "u", ""))], "\"gate\""),
        (vec![web(), web()], "two hosts"),
    ] {
        fails(Client::builder().hosts(hosts).build(), ErrorKind::InvalidInput, &[says]);
    }
}

#[tokio::test]
async fn no_secret_shows_in_debug_output_settings_or_errors() {
    let server = start!(Server::builder().account().option("PasswordAuthentication yes"));
    let (password, key_text) = ("not-the-password", read(server.identity()));
    put(server.authorized_keys(), 0o644, "");
    let spec = complete(&server, "web").password(Secret::new(password));
    let host = in_code(&server, spec.clone());
    let mistaken = spec.clone().host_key(&key_text);
    let shown = format!(
        "{:?}",
        (
            (&spec, &mistaken, identity(&server), &host, host.settings(), host.check().await),
            Client::builder().hosts([spec.clone()]),
            Client::builder().hosts([mistaken.clone()]).build().unwrap_err(),
            PrivateKey::parse(&key_text[..key_text.len() - 60]).unwrap_err(),
        )
    );
    assert!(shown.contains("the login as tester failed"), "{shown}");
    for secret in key_text.lines().chain([password]) {
        assert!(!shown.contains(secret), "{shown}");
    }
}
