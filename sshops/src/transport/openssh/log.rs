//! What `ssh` says on stderr at `LogLevel DEBUG1`.
//!
//! A server's banner goes there too, so nothing here decides what is trusted: it only explains.

use crate::error::{Error, ErrorKind, err};
use crate::text::{self, LastBytes};

#[derive(Default)]
pub(super) struct Log {
    /// The server's version line.
    pub software: Option<String>,
    pub key_exchange: Option<String>,
    pub cipher: Option<String>,
    /// The method that completed the login.
    pub method: Option<String>,
    /// How many methods the server has accepted as a part of the login.
    pub partial_successes: usize,
    /// Its errors and the server's banner.
    said: LastBytes,
    /// Why Kerberos did not serve, which it tells only when debugging.
    kerberos: Option<String>,
}

impl Log {
    pub fn take(&mut self, line: &str) {
        let Some(debug) = line.strip_prefix("debug1: ") else {
            if line.starts_with("Authenticated to ") {
                self.method = line.split('"').nth(1).map(str::to_owned);
            } else if line.ends_with(" with partial success.") {
                self.partial_successes += 1;
            } else if line.starts_with("No Kerberos cred") || line.contains("Kerberos database") {
                self.kerberos = Some(line.to_owned());
            } else if !line.is_empty() && !line.starts_with("OpenSSH_") {
                self.said.push(format!("{line} ").as_bytes());
            }
            return;
        };
        let first = |slot: &mut Option<String>, value: Option<&str>| {
            *slot = slot.take().or_else(|| Some(value?.chars().take(200).collect()));
        };
        let version = debug
            .strip_prefix("Remote protocol version ")
            .and_then(|rest| rest.split_once(", remote software version "));
        let version = version.map(|(_, software)| format!("SSH-2.0-{software}"));
        first(&mut self.software, version.as_deref());
        first(&mut self.key_exchange, debug.strip_prefix("kex: algorithm: "));
        first(
            &mut self.cipher,
            debug
                .strip_prefix("kex: client->server cipher: ")
                .and_then(|rest| rest.split(' ').next()),
        );
    }

    pub fn said(&self) -> String {
        text::printable(&self.said.excerpt())
    }

    /// Whether the server hung up before it had shown its version, as a busy one does.
    pub fn was_turned_away(&self) -> bool {
        self.software.is_none() && self.said().contains("kex_exchange_identification")
    }

    /// Why `ssh` has ended without a login.
    pub fn failure(&self) -> Error {
        let said = self.said();
        let has = |words: &str| said.contains(words);
        let (kind, advice) = if has(" revoked by file ") {
            (ErrorKind::HostKeyRevoked, "Ask the host's owner for a new key".to_owned())
        } else if has("Error checking host key") || has("bad configuration option") {
            (ErrorKind::Config, "Correct that in the SSH config".to_owned())
        } else if has("Too many authentication failures") {
            (ErrorKind::Auth, "Set IdentitiesOnly yes and an IdentityFile for this host".to_owned())
        } else if has("Permission denied") {
            let kerberos =
                self.kerberos.as_ref().map(|why| format!("{why}; kinit gets a ticket. "));
            (
                ErrorKind::Auth,
                format!("{}Check the login with ssh -v", kerberos.unwrap_or_default()),
            )
        } else if let Some(keyword) = unmatched_keyword(&said) {
            (
                ErrorKind::Connect,
                format!(
                    "An older algorithm can be allowed with `{keyword} +name` in the SSH config"
                ),
            )
        } else {
            (
                ErrorKind::Connect,
                "Check that an SSH server listens there and admits this address".to_owned(),
            )
        };
        // It has no address for a link that it was handed.
        let said = said.replace(" UNKNOWN port 65535", " the host");
        err!(Connect, "ssh failed: {}. {advice}", said.trim_end_matches('.')).with_kind(kind)
    }
}

fn unmatched_keyword(said: &str) -> Option<&'static str> {
    let what = said.split_once("no matching ")?.1;
    let keywords = [
        ("key exchange", "KexAlgorithms"),
        ("host key", "HostKeyAlgorithms"),
        ("cipher", "Ciphers"),
        ("MAC", "MACs"),
    ];
    keywords.into_iter().find(|(name, _)| what.starts_with(name)).map(|(_, keyword)| keyword)
}
