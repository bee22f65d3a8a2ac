//! A config that someone else could have written is refused, with `ssh -G` as the oracle.

use std::os::unix::fs::chown;
use std::path::Path;

use sshops::Client;

use crate::support::*;

fn client_at(home: &Path) -> Client {
    Client::builder().home_dir(home).build().unwrap()
}

/// Whether `-F config` is accepted for the host `a`, on which `ssh` and we must agree.
async fn accepted(config: &Path) -> bool {
    let mut ssh = std::process::Command::new(sshops_testkit::tool("ssh").unwrap());
    let ssh = ssh.arg("-GF").arg(config).arg("a").output().unwrap();
    let ours = Client::builder().ssh_config(config).build().unwrap().host("a").await;
    assert_eq!(ours.is_ok(), ssh.status.success(), "{ours:?}, but ssh: {}", text(&ssh.stderr));
    ours.is_ok()
}

/// A config of the form `template`, which includes `part`.
fn including(dir: &Path, template: &str) -> std::path::PathBuf {
    let config = dir.join("config");
    put(&config, 0o600, template.replace("DIR", dir.to_str().unwrap()));
    config
}

#[tokio::test]
async fn a_config_that_everyone_can_write_is_refused_before_it_runs_anything() {
    let home = tempfile::tempdir().unwrap();
    let ran = home.path().join("ran");
    put(
        home.path().join(".ssh/config"),
        0o666,
        format!("Match exec \"touch {}\"\n", ran.display()),
    );
    let words = [".ssh/config", "writable by everyone", "chmod go-w"];
    fails(client_at(home.path()).host("a").await, ErrorKind::Config, &words);
    fails(client_at(home.path()).hosts().await, ErrorKind::Config, &words);
    assert!(!ran.exists());
}

#[tokio::test]
async fn a_change_of_mode_counts_from_the_next_call() {
    let home = tempfile::tempdir().unwrap();
    let client = client_at(home.path());
    for (mode, works) in [(0o644, true), (0o646, false), (0o600, true)] {
        put(home.path().join(".ssh/config"), mode, "Host a\n");
        assert_eq!(client.host("a").await.is_ok(), works, "mode {mode:o}");
    }
}

#[tokio::test]
async fn a_config_given_by_name_is_taken_on_trust() {
    let dir = tempfile::tempdir().unwrap();
    put(dir.path().join("config"), 0o666, "Port 2\n");
    assert!(accepted(&dir.path().join("config")).await);
}

#[tokio::test]
async fn an_included_file_is_judged_however_it_is_reached() {
    let dir = tempfile::tempdir().unwrap();
    put(dir.path().join("outer"), 0o600, format!("Include {}/part\n", dir.path().display()));
    std::os::unix::fs::symlink("part", dir.path().join("link")).unwrap();
    for template in [
        "Include DIR/part\n",
        "Include DIR/p*\n",
        "Include DIR/outer\n",
        "Include DIR/link\n",
        "Host other\n Include DIR/outer\n",
    ] {
        for (mode, expected) in [(0o644, true), (0o602, false)] {
            put(dir.path().join("part"), mode, "Port 2\n");
            let config = including(dir.path(), template);
            assert_eq!(accepted(&config).await, expected, "mode {mode:o} in {template}");
        }
    }
}

#[tokio::test]
async fn a_file_included_by_a_token_is_refused_for_its_host_alone() {
    let home = tempfile::tempdir().unwrap();
    put(home.path().join(".ssh/config"), 0o600, "Include %n.conf\n");
    put(home.path().join(".ssh/a.conf"), 0o666, "Port 2\n");
    fails(client_at(home.path()).host("a").await, ErrorKind::Config, &["a.conf"]);
    client_at(home.path()).host("b").await.unwrap();
}

#[tokio::test]
async fn owner_and_group_count_as_in_debians_ssh() {
    let dir = tempfile::tempdir().unwrap();
    let (part, config) = (dir.path().join("part"), including(dir.path(), "Include DIR/part\n"));
    put(&part, 0o600, "");
    if chown(&part, Some(1), None).is_err() || !Path::new("/etc/debian_version").exists() {
        return sshops_testkit::skip("this needs root, and Debian's ssh");
    }
    // Root is alone in group 0, daemon is in 1, nobody is in tty (5), and 54321 does not exist.
    for (uid, gid, mode, expected) in [
        (1, 0, 0o644, false),
        (0, 1, 0o644, true),
        (0, 0, 0o664, true),
        (0, 1, 0o664, false),
        (0, 5, 0o664, false),
        (0, 54321, 0o664, false),
    ] {
        put(&part, mode, "Port 2\n");
        chown(&part, Some(uid), Some(gid)).unwrap();
        assert_eq!(accepted(&config).await, expected, "{uid}:{gid}, mode {mode:o}");
    }
}
