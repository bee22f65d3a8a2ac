//! The key that a server shows.

use std::fmt;

use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PublicKey};

#[derive(Clone, Debug)]
pub(crate) struct ServerKey {
    pub key: KeyData,
    pub certificate: Option<Box<Certificate>>,
}

/// `TYPE BASE64`, as in known_hosts.
pub(super) fn key_text(key: &KeyData) -> Option<String> {
    PublicKey::new(key.clone(), "").to_openssh().ok()
}

impl ServerKey {
    pub fn certified(certificate: Certificate) -> Self {
        Self { key: certificate.public_key().clone(), certificate: Some(Box::new(certificate)) }
    }

    /// Reads a key or a certificate from `TYPE BASE64`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(certificate) = Certificate::from_openssh(text) {
            return Some(Self::certified(certificate));
        }
        let key = PublicKey::from_openssh(text).ok()?.key_data().clone();
        Some(Self { key, certificate: None })
    }

    /// `TYPE BASE64` of the key alone, without its certificate.
    pub fn text(&self) -> Option<String> {
        key_text(&self.key)
    }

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
