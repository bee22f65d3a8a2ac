//! Host keys. Where a verdict is tested, `ssh` must give the same.

use std::path::Path;

use sshops_testkit::{keygen, tool};

use crate::support::*;

fn public(key: &Path) -> String {
    read(format!("{}.pub", key.display()))
        .split(' ')
        .take(2)
        .collect::<Vec<_>>()
        .join(" ")
        .trim()
        .to_owned()
}

fn new_key(server: &Server, name: &str) -> String {
    keygen(server.dir().join(name), &[]);
    public(&server.dir().join(name))
}

async fn verdict(server: &Server, alias: &str, known_hosts: &str, expected: Option<ErrorKind>) {
    put(server.known_hosts(), 0o600, known_hosts);
    let ours = host(server, alias).await.shell("true").await.err();
    assert_eq!(ours.as_ref().map(sshops::Error::kind), expected, "{ours:?} for:\n{known_hosts}");
    let mut ssh = server.command(tool("ssh").unwrap());
    let ssh = ssh
        .args([
            "-o",
            "BatchMode=yes",
            "-o",
            "UpdateHostKeys=no",
            "-o",
            "KexAlgorithms=curve25519-sha256",
            "-F",
        ])
        .arg(server.config())
        .args([alias, "true"])
        .output()
        .unwrap();
    let said = text(&ssh.stderr);
    let theirs = match () {
        () if ssh.status.success() => None,
        () if said.contains("REVOKED") => Some(ErrorKind::HostKeyRevoked),
        () if said.contains("HAS CHANGED") => Some(ErrorKind::HostKeyChanged),
        () => Some(ErrorKind::HostKeyUnknown),
    };
    assert_eq!(theirs, expected, "ssh said {said} for:\n{known_hosts}");
}

#[tokio::test]
async fn verdicts_are_those_of_ssh() {
    use ErrorKind::{
        HostKeyChanged as Changed, HostKeyRevoked as Revoked, HostKeyUnknown as Unknown,
    };
    let server = start!(Server::builder().host_key("ecdsa").host_key("rsa"));
    let [key, ecdsa, rsa] =
        ["ed25519", "ecdsa", "rsa"].map(|kind| public(&server.host_key_path(kind)));
    let (other, name) = (new_key(&server, "other"), format!("[127.0.0.1]:{}", server.port()));
    for (known_hosts, expected) in [
        (String::new(), Some(Unknown)),
        (format!("junk\n@odd x y z\n{name} ssh-ed25519 !!!\n\n\ta,{name}\t{key} note\r\n"), None),
        (format!("{name} {other}\n{name} {key}"), None),
        (format!("{name} {ecdsa}\n"), None),
        (format!("{name} {rsa}\n"), None),
        (format!("127.0.0.1 {key}\n"), None),
        (format!("127.0.0.1 {other}\n"), Some(Unknown)),
        (format!("[127.0.0.1]:1 {key}\n"), Some(Unknown)),
        (format!("[127.0.0.?]:*,!{name} {key}\n"), Some(Unknown)),
        (format!("{name} {other}\n"), Some(Changed)),
        (format!("{name} {key}\n@revoked * {key}\n"), Some(Revoked)),
        (format!("@cert-authority {name} {key}\n"), Some(Unknown)),
    ] {
        verdict(&server, "snow", &known_hosts, expected).await;
    }
    server.add_host("named", "HostKeyAlias Label");
    verdict(&server, "named", &format!("label {key}\n"), None).await;
    verdict(&server, "named", &format!("{name} {key}\n"), Some(Unknown)).await;

    put(server.known_hosts(), 0o600, format!("# first\n{name} {other}\n"));
    let message = snow(&server).await.shell("true").await.unwrap_err().to_string();
    assert!(
        message.matches("SHA256:").count() == 2 && message.contains("known_hosts line 2"),
        "{message}"
    );
}

#[tokio::test]
async fn a_host_certificate_counts_only_with_its_principal_and_in_its_time() {
    let keys = tempfile::tempdir().unwrap();
    let [authority, key] = ["ca", "host"].map(|name| keys.path().join(name));
    keygen(&authority, &[]);
    keygen(&key, &[]);
    let trusting = format!("@cert-authority * {}\n", public(&authority));
    for (principal, validity, expected) in [
        ("127.0.0.1", "-1d:+1d", None),
        ("elsewhere", "-1d:+1d", Some(ErrorKind::HostKeyUnknown)),
        ("127.0.0.1", "-2d:-1d", Some(ErrorKind::HostKeyUnknown)),
    ] {
        let mut sign = std::process::Command::new(tool("ssh-keygen").unwrap());
        assert!(
            sign.args(["-q", "-h", "-I", "id", "-n", principal, "-V", validity, "-s"])
                .arg(&authority)
                .arg(key.with_extension("pub"))
                .status()
                .unwrap()
                .success()
        );
        let server = start!(
            Server::builder()
                .option(format!("HostKey {}", key.display()))
                .option(format!("HostCertificate {}-cert.pub", key.display()))
        );
        verdict(&server, "snow", &trusting, expected).await;
        if expected.is_none() {
            verdict(
                &server,
                "snow",
                &format!("{trusting}@revoked * {}\n", public(&authority)),
                Some(ErrorKind::HostKeyRevoked),
            )
            .await;
        }
    }
}

#[tokio::test]
async fn each_strictness_treats_new_and_changed_keys_in_its_way() {
    let server = Server::start();
    let changed = format!("[127.0.0.1]:{} {}\n", server.port(), new_key(&server, "other"));
    for (strictness, answer, takes_new, takes_changed) in [
        ("yes", "yes", false, false),
        ("ask", "no", false, false),
        ("ask", "yes", true, false),
        ("accept-new", "no", true, false),
        ("no", "no", true, true),
    ] {
        for (before, takes) in [("", takes_new), (&changed, takes_changed)] {
            put(server.known_hosts(), 0o600, before);
            let client = builder(&server)
                .option(format!("StrictHostKeyChecking={strictness}"))
                .prompter(Person::saying(answer))
                .build()
                .unwrap();
            let snow = client.host("snow").await.unwrap();
            assert_eq!(snow.shell("true").await.is_ok(), takes, "{strictness} with {before:?}");
            assert_eq!(read(server.known_hosts()) != before, takes && before.is_empty());
            if takes && !before.is_empty() {
                fails(
                    snow.tunnel(0, ("127.0.0.1", server.port())).await,
                    ErrorKind::HostKeyChanged,
                    &["nothing is forwarded"],
                );
            }
        }
    }
}

#[tokio::test]
async fn trust_and_forget_apply_to_a_running_client() {
    let server = Server::start();
    let foreign = format!("elsewhere {}", new_key(&server, "other"));
    put(server.known_hosts(), 0o600, &foreign);
    let snow =
        builder(&server).option("HashKnownHosts=yes").build().unwrap().host("snow").await.unwrap();
    let key = snow.host_key().await.unwrap();
    fails(snow.shell("true").await, ErrorKind::HostKeyUnknown, &[&key.fingerprint()]);
    snow.trust(&key).await.unwrap();
    works(&snow).await;

    let recorded = read(server.known_hosts());
    assert!(recorded.starts_with(&format!("{foreign}\n|1|")), "{recorded}");
    verdict(&server, "snow", &recorded, None).await;
    assert_eq!(snow.forget().await.unwrap(), 1);
    assert_eq!(read(server.known_hosts()).trim(), foreign);
    fails(snow.shell("true").await, ErrorKind::HostKeyUnknown, &[]);
}
