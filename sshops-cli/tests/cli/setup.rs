//! `add`, `drop` and `copy-id` in a pipe.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sshops_testkit::{Agent, keygen};

use crate::support::*;

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().mode() & 0o777
}

/// It reads the keys in the account's home, and still lets the kit's own key in.
pub fn server_with_home_keys() -> Option<Server> {
    let setup =
        "mkdir /etc/keys; cp $DIR/.kit/authorized_keys /etc/keys/all; chmod -R a+rX /etc/keys";
    let options =
        "AuthorizedKeysFile .ssh/authorized_keys /etc/keys/all\nPasswordAuthentication yes";
    Server::builder().account().setup(setup).option(options).start()
}

#[test]
fn ssh_knows_an_added_alias() {
    let server = Server::start();
    sshops(&server, &["add", "rain", "me@[fe80::1%eth0]:2222", "-J", "snow"]).ok();
    let shown = run(server.command("ssh").arg("-GF").arg(server.config()).arg("rain"), b"").ok();
    for line in ["user me", "hostname fe80::1%eth0", "port 2222", "proxyjump snow"] {
        assert!(shown.lines().any(|it| it == line), "no {line} in {shown}");
    }
}

#[test]
fn the_users_config_stays_byte_for_byte() {
    let server = Server::start();
    let (real, own) = (server.dir().join("dotfiles/config"), b"# caf\xe9\r\nHost x\r\n\tPort 7");
    put(&real, 0o640, own);
    std::fs::remove_file(server.config()).unwrap();
    std::os::unix::fs::symlink(&real, server.config()).unwrap();
    ["a", "b"].iter().for_each(|alias| _ = sshops(&server, &["add", alias, "192.0.2.1"]).ok());
    assert!(std::fs::read(&real).unwrap().ends_with(own));
    sshops(&server, &["drop", "a"]).ok();
    assert_eq!(sshops(&server, &["hosts"]).ok().lines().count(), 2);
    sshops(&server, &["drop", "b"]).ok();
    assert_eq!(std::fs::read(&real).unwrap(), own);
    assert_eq!(mode(&real), 0o640);
    assert!(server.config().is_symlink());
}

#[test]
fn add_starts_from_an_empty_home() {
    let server = Server::start();
    let home = server.dir().join("my home");
    let fresh = |args: &[&str]| {
        run(command(&server, args).env("HOME", &home).env_remove("SSH_CONFIG_PATH"), b"")
    };
    fresh(&["add", "rain", "me@192.0.2.1"]).ok();
    assert_eq!(fresh(&["hosts", "rain"]).ok(), "rain\tme\t192.0.2.1\t22\n");
    assert_eq!(mode(home.join(".ssh")), 0o700);
    assert_eq!(mode(home.join(".ssh/config")), 0o600);
}

#[test]
fn add_may_be_repeated_but_changes_no_alias() {
    let server = Server::start();
    sshops(&server, &["add", "rain", "192.0.2.1"]).ok();
    assert_eq!(sshops(&server, &["add", "rain", "192.0.2.1", "--json"]).json()["changed"], false);
    sshops(&server, &["add", "rain", "192.0.2.2"]).complains(1, &["error[conflict]"]);
    sshops(&server, &["add", "snow", "192.0.2.2"]).complains(1, &["error[conflict]"]);
}

#[test]
fn add_refuses_what_is_no_alias_or_address() {
    let server = Server::start();
    let before = read(server.config());
    for [alias, to] in
        [["web*", "h"], ["a b", "h"], ["a", "h\nProxyCommand x"], ["a", "h:0"], ["", "h"]]
    {
        sshops(&server, &["add", alias, to]).complains(1, &["error[invalid_input]"]);
    }
    assert_eq!(read(server.config()), before);
}

#[test]
fn adds_at_the_same_time_lose_none() {
    let server = &Server::start();
    std::thread::scope(|scope| {
        for alias in ["a1", "a2", "a3", "a4"] {
            scope.spawn(move || sshops(server, &["add", alias, "192.0.2.1"]).ok());
        }
    });
    assert_eq!(sshops(server, &["hosts", "a*"]).ok().lines().count(), 4);
}

#[test]
fn drop_removes_only_what_add_wrote() {
    let server = Server::start();
    sshops(&server, &["drop", "snow"]).complains(1, &["did not add"]);
    sshops(&server, &["drop", "rain"]).complains(1, &["error[not_found]"]);
    let file = sshops(&server, &["add", "rain", "192.0.2.1", "--json"]).json()["file"].take();
    let (file, own) = (file.as_str().unwrap(), "# mine\nHost own\n  Port 7\n");
    let added = read(file);
    put(file, 0o600, format!("{added}  ForwardAgent yes\n"));
    sshops(&server, &["drop", "rain"]).complains(1, &["ForwardAgent yes"]);
    put(file, 0o600, added + own);
    sshops(&server, &["drop", "rain"]).ok();
    assert_eq!(read(file), own);
}

#[test]
fn copy_id_adds_a_key_once_and_sets_the_modes() {
    let Some(server) = server_with_home_keys() else { return };
    keygen(server.dir().join("new"), &[]);
    let own = "mkdir -m 777 .ssh; printf '# no end' >.ssh/authorized_keys; chmod 666 .ssh/*";
    sshops(&server, &["exec", "snow", own]).ok();
    for (file, changed) in [("new", true), ("new.pub", false)] {
        let result = sshops(&server, &["copy-id", "snow", "-i", file, "--json"]).exits(0).json();
        assert_eq!(result["changed"], changed);
    }
    let keys = server.home().join(".ssh/authorized_keys");
    assert_eq!(read(&keys), format!("# no end\n{}", read(server.dir().join("new.pub"))));
    assert_eq!(mode(&keys), 0o600);
    assert_eq!(mode(server.home().join(".ssh")), 0o700);
}

#[test]
fn copy_id_installs_a_key_that_only_the_agent_has() {
    let Some(server) = server_with_home_keys() else { return };
    let (agent, key) = (Agent::start(), server.dir().join("new"));
    keygen(&key, &[]);
    agent.add(&key);
    server.add_host("rain", "IdentityFile none\nIdentitiesOnly no\nIdentityAgent SSH_AUTH_SOCK\nPasswordAuthentication yes");
    server.store_secret("rain", PASSWORD);
    let mut command = command(&server, &["copy-id", "rain"]);
    assert!(run(command.env("SSH_AUTH_SOCK", agent.socket()), b"").ok().contains("from the agent"));
}

#[test]
fn copy_id_fails_if_the_key_does_not_log_in() {
    // This server reads no keys from the home, and another key of ours does log in.
    let server = Server::start();
    keygen(server.dir().join("new"), &[]);
    sshops(&server, &["copy-id", "snow", "-i", "new"])
        .complains(1, &["error[auth]", "the key is in"]);
}

#[test]
fn copy_id_leaves_no_half_line_on_a_full_disk() {
    let setup = "mount -t tmpfs -o size=4k,mode=755 tmpfs $REMOTE_HOME; cd $REMOTE_HOME; mkdir .ssh
        yes '#' | head -c 4090 >.ssh/authorized_keys";
    let server = start!(Server::builder().setup(setup));
    sshops(&server, &["copy-id", "snow"]).complains(1, &["full"]);
    assert_eq!(server.inside("wc -c <$REMOTE_HOME/.ssh/authorized_keys").trim(), "4090");
}
