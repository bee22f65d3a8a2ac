//! The password for sudo, and what sudo's complaints mean.

use crate::error::{Error, Result, bail, err};
use crate::pool::{Peer, Purpose};
use crate::secret::Secret;
use crate::transport::Connection;

/// Whether `command` holds `sudo` as a word. `sudoers` and `visudo` do not count.
pub(crate) fn mentions_sudo(command: &str) -> bool {
    command.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "sudo")
}

pub(super) async fn password(
    peer: &Peer,
    connection: &Connection,
    purpose: Purpose,
) -> Result<Secret> {
    let (host, credentials) = (&peer.route.host, &peer.pool.credentials);
    if !connection.verified {
        bail!(
            Sudo,
            hint = crate::Hint::CheckKey,
            "sudo wants a password, which is sent only over a verified host key. Record the key first"
        );
    }
    let mut password = credentials.stored(host).await.map_err(|error| err!(Sudo, "{error}"))?;
    if password.is_none() && purpose == Purpose::Work {
        password = credentials.ask_for_sudo(host).await;
    }
    match password {
        Some(password) if password.expose().contains(['\n', '\r']) => {
            bail!(Sudo, "the password holds a line break, which sudo cannot read")
        }
        Some(password) => Ok(password),
        None => bail!(
            Sudo,
            hint = credentials.hint(host),
            "sudo wants a password for {}, and there is none: {}",
            host.user,
            credentials.advice(host)
        ),
    }
}

pub(super) fn rejected(peer: &Peer) -> Error {
    let (host, credentials) = (&peer.route.host, &peer.pool.credentials);
    credentials.forget(host);
    err!(
        Sudo,
        hint = credentials.hint(host),
        "sudo refused the password of {}. It was tried once. To correct it, {}",
        host.user,
        credentials.advice(host)
    )
}

pub(super) fn missing() -> Error {
    err!(Sudo, "sudo is not installed on the host. Log in as root, or do without it")
}

/// Recognises sudo's and sudo-rs's own refusals in what a command printed.
pub(super) fn refusal(said: &str, user: &str) -> Option<Error> {
    let not_allowed = [
        format!("{user} is not in the sudoers file"),
        format!("{user} is not allowed to run sudo"),
        format!("Sorry, user {user} "),
        format!("sudo: Sorry, user {user} "),
        format!("sudo: I'm sorry {user}."),
        format!("sudo-rs: I'm sorry {user}."),
    ];
    said.lines().map(str::trim).find_map(|line| {
        if line.starts_with("sudo: sorry, you must have a tty") {
            Some(err!(
                Sudo,
                hint = crate::Hint::UsePty,
                "sudo on this host needs a terminal (requiretty). A command can run on a pty, but \
                 jobs and file operations cannot use sudo here"
            ))
        } else if not_allowed.iter().any(|words| line.starts_with(words)) {
            // Our own wrapper would fill the message.
            let line = line
                .split_once(" -c export SHELL=")
                .map_or(line.into(), |(start, _)| format!("{start}'."));
            Some(err!(
                Sudo,
                "sudo refused: {line} `sudo -l` shows what is allowed. Under a rule for single \
                 commands, write `sudo COMMAND` and leave the sudo option out"
            ))
        } else {
            None
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_sudo_as_a_word_only() {
        for command in ["sudo ls", "a|sudo tee", "x=$(sudo id)", "a\n/usr/bin/sudo b"] {
            assert!(mentions_sudo(command), "{command}");
        }
        for command in ["cat /etc/sudoers", "visudo -c", "echo $SUDO_USER pseudo"] {
            assert!(!mentions_sudo(command), "{command}");
        }
    }
}
