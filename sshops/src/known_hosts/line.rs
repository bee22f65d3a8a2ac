//! One line of a known_hosts file, as sshd(8) describes it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::hmac;
use russh::keys::ssh_key::public::KeyData;

use crate::config::HostConfig;
use crate::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Marker {
    None,
    Authority,
    Revoked,
}

pub(super) struct Line<'a> {
    pub marker: Marker,
    pub hosts: &'a str,
    key_type: &'a str,
    key: &'a str,
}

impl<'a> Line<'a> {
    /// `None` for a comment or junk.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.trim_start_matches('\u{feff}').split_ascii_whitespace();
        let (marker, hosts) = match words.next()? {
            "@cert-authority" => (Marker::Authority, words.next()?),
            "@revoked" => (Marker::Revoked, words.next()?),
            other if other.starts_with(['#', '@']) => return None,
            hosts => (Marker::None, hosts),
        };
        Some(Self { marker, hosts, key_type: words.next()?, key: words.next()? })
    }

    pub fn names(&self, name: &str) -> bool {
        match self.hosts.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) {
            Some((salt, _)) => {
                BASE64.decode(salt).is_ok_and(|salt| hashed(name, &salt) == self.hosts)
            }
            None => pattern::list_matches(
                self.hosts.to_ascii_lowercase().split(','),
                &name.to_ascii_lowercase(),
            ),
        }
    }

    pub fn key(&self) -> Option<KeyData> {
        let key = russh::keys::parse_public_key_base64(self.key).ok()?;
        let key_type =
            if self.key_type.starts_with("rsa-sha2-") { "ssh-rsa" } else { self.key_type };
        (key.algorithm().as_str() == key_type).then(|| key.key_data().clone())
    }
}

/// The name under which the host is recorded.
pub(super) fn recorded_name(host: &HostConfig) -> String {
    match (&host.host_key_alias, host.port) {
        (Some(alias), _) => alias.clone(),
        (None, 22) => host.hostname.clone(),
        (None, port) => format!("[{}]:{port}", host.hostname),
    }
}

pub(super) fn hashed(name: &str, salt: &[u8]) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
    format!("|1|{}|{}", BASE64.encode(salt), BASE64.encode(hmac::sign(&key, name.as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_hashed_line_names_its_host_alone(name in "[a-z.]{1,12}", salt: [u8; 20]) {
            let text = format!("{}\tssh-ed25519 AAAA\r", hashed(&name, &salt));
            let line = Line::parse(&text).unwrap();
            assert!(line.names(&name) && !line.names(&format!("{name}x")));
        }

        #[test]
        fn junk_yields_no_key(text in "(@revoked|\\|1\\||ssh-rsa|AAAA|[ -~é]){0,20}") {
            assert!(Line::parse(&text).and_then(|line| line.key()).is_none());
        }
    }
}
