//! The algorithms that we offer, and the `+`, `-` and `^` forms that change the lists.

use super::syntax::Directive;
use crate::error::Result;
use crate::pattern;

pub(super) struct Family {
    /// In order of preference.
    default: &'static [&'static str],
    /// Offered only where the config names them.
    on_request: &'static [&'static str],
}

pub(super) const KEY_EXCHANGES: Family = Family {
    default: &[
        "mlkem768x25519-sha256",
        "curve25519-sha256",
        "curve25519-sha256@libssh.org",
        "ecdh-sha2-nistp256",
        "ecdh-sha2-nistp384",
        "ecdh-sha2-nistp521",
        "diffie-hellman-group-exchange-sha256",
        "diffie-hellman-group16-sha512",
        "diffie-hellman-group18-sha512",
        "diffie-hellman-group14-sha256",
    ],
    on_request: &[
        "diffie-hellman-group14-sha1",
        "diffie-hellman-group-exchange-sha1",
        "diffie-hellman-group1-sha1",
    ],
};

/// AES-GCM leads because CPUs run it in hardware.
pub(super) const CIPHERS: Family = Family {
    default: &[
        "aes128-gcm@openssh.com",
        "aes256-gcm@openssh.com",
        "chacha20-poly1305@openssh.com",
        "aes128-ctr",
        "aes192-ctr",
        "aes256-ctr",
    ],
    on_request: &["aes128-cbc", "aes192-cbc", "aes256-cbc"],
};

/// SHA-1's collisions do not weaken an HMAC, and OpenSSH still offers it.
pub(super) const MACS: Family = Family {
    default: &[
        "hmac-sha2-256-etm@openssh.com",
        "hmac-sha2-512-etm@openssh.com",
        "hmac-sha1-etm@openssh.com",
        "hmac-sha2-256",
        "hmac-sha2-512",
        "hmac-sha1",
    ],
    on_request: &[],
};

pub(super) const KEY_TYPES: Family = Family {
    default: &[
        "ssh-ed25519-cert-v01@openssh.com",
        "ecdsa-sha2-nistp256-cert-v01@openssh.com",
        "ecdsa-sha2-nistp384-cert-v01@openssh.com",
        "ecdsa-sha2-nistp521-cert-v01@openssh.com",
        "sk-ssh-ed25519-cert-v01@openssh.com",
        "sk-ecdsa-sha2-nistp256-cert-v01@openssh.com",
        "rsa-sha2-512-cert-v01@openssh.com",
        "rsa-sha2-256-cert-v01@openssh.com",
        "ssh-ed25519",
        "ecdsa-sha2-nistp256",
        "ecdsa-sha2-nistp384",
        "ecdsa-sha2-nistp521",
        "sk-ssh-ed25519@openssh.com",
        "sk-ecdsa-sha2-nistp256@openssh.com",
        "rsa-sha2-512",
        "rsa-sha2-256",
    ],
    on_request: &["ssh-rsa-cert-v01@openssh.com", "ssh-rsa"],
};

impl Family {
    /// Names that we do not implement are passed over, so the list may be empty.
    pub(super) fn select(&self, directive: Option<&Directive>) -> Result<Vec<&'static str>> {
        let default = self.default.iter().copied();
        let Some(directive) = directive else { return Ok(default.collect()) };
        let all = || self.default.iter().chain(self.on_request).copied();
        let spec = directive.single()?;
        let named: Vec<_> = (spec.trim_start_matches(['+', '-', '^']).split(','))
            .flat_map(|glob| all().filter(move |name| pattern::matches(glob, name)))
            .collect();
        let ordered: Vec<_> = match spec.chars().next() {
            Some('+') => default.chain(named).collect(),
            Some('-') => default.filter(|name| !named.contains(name)).collect(),
            Some('^') => named.into_iter().chain(default).collect(),
            _ => named,
        };
        let mut list = Vec::new();
        for name in ordered {
            if !list.contains(&name) {
                list.push(name);
            }
        }
        Ok(list)
    }
}

/// Whether a line of config could have the built-in client offer the algorithm `name`.
pub(crate) fn is_built_in(name: &str) -> bool {
    let families = [KEY_EXCHANGES, CIPHERS, MACS, KEY_TYPES];
    families
        .iter()
        .any(|family| family.default.contains(&name) || family.on_request.contains(&name))
}
