//! The key that a server shows.

use std::fmt;

use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg};

#[derive(Clone, Debug)]
pub(crate) struct ServerKey {
    pub key: KeyData,
    pub certificate: Option<Box<Certificate>>,
}

impl ServerKey {
    pub fn key_type(&self) -> String {
        self.key.algorithm().to_string()
    }

    pub fn fingerprint(&self) -> String {
        self.key.fingerprint(HashAlg::Sha256).to_string()
    }
}

impl fmt::Display for ServerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key_type(), self.fingerprint())
    }
}
