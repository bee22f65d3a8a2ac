//! Keys and passwords that a program holds in memory.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use russh::keys::ssh_key::Fingerprint;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{HashAlg, PublicKey};

use super::pem;
use crate::error::{Result, bail, err};
use crate::secret::Secret;

/// A key to log in with: Ed25519, ECDSA or RSA, in OpenSSH or PEM form. See
/// [`HostSpec::key`](crate::HostSpec::key).
///
/// Clones are cheap, and `Debug` shows only the public fingerprint.
#[derive(Clone)]
pub struct PrivateKey(pub(crate) Arc<russh::keys::PrivateKey>);

impl PrivateKey {
    /// Reads the text of a key that has no passphrase.
    pub fn parse(text: impl AsRef<str>) -> Result<Self> {
        let text = private_key_text(text.as_ref())?;
        match pem::decode(text) {
            Ok(key) => Self::new(key),
            Err(error) if pem::is_encrypted(text, &error) => {
                bail!(InvalidInput, "the private key has a passphrase. Use PrivateKey::decrypt")
            }
            // The decoder's own message is left out, as it could quote the key.
            Err(_) => bail!(
                InvalidInput,
                "the private key is damaged, or not Ed25519, ECDSA or RSA. Give the whole text of \
                 its file, with the line breaks"
            ),
        }
    }

    /// Reads the text of a key that may have a passphrase. By design that takes a tenth of a second
    /// or more, so do it once for all hosts.
    pub fn decrypt(text: impl AsRef<str>, passphrase: &Secret) -> Result<Self> {
        let text = private_key_text(text.as_ref())?;
        match pem::decode(text) {
            Err(error) if pem::is_encrypted(text, &error) => {
                if !pem::can_decrypt(text) {
                    let why = pem::UNKNOWN_CIPHER;
                    bail!(Auth, "the private key: {why}. ssh-keygen -p gives it a current cipher");
                }
                let key = pem::decrypt(text, passphrase.expose());
                Self::new(
                    key.ok_or_else(|| err!(Auth, "the private key: the passphrase was wrong"))?,
                )
            }
            _ => Self::parse(text),
        }
    }

    fn new(key: russh::keys::PrivateKey) -> Result<Self> {
        if key.algorithm().as_str().starts_with("sk-") {
            bail!(
                Unsupported,
                "a security key works only through the agent. Name its host in an SSH config"
            );
        }
        Ok(Self(Arc::new(key)))
    }

    /// `SHA256:…`, as `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PrivateKey").field(&self.fingerprint()).finish()
    }
}

impl PartialEq for PrivateKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.public_key().key_data() == other.0.public_key().key_data()
    }
}

impl Eq for PrivateKey {}

fn private_key_text(text: &str) -> Result<&str> {
    if !text.contains("PRIVATE KEY") {
        bail!(
            InvalidInput,
            "this is not a private key. Give the text of the key's file, not its path or its .pub"
        );
    }
    Ok(text.trim_start_matches('\u{feff}').trim())
}

/// A host key that a program vouches for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pin {
    Key(KeyData),
    Fingerprint(Fingerprint),
}

impl Pin {
    /// Takes `TYPE BASE64 [COMMENT]` or `SHA256:…`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with("SHA256:") {
            return text.trim_end_matches('=').parse().ok().map(Self::Fingerprint);
        }
        // A second line would be dropped in silence.
        let mut words = text.split_ascii_whitespace().filter(|_| !text.contains(['\n', '\r']));
        let key = PublicKey::from_openssh(&format!("{} {}", words.next()?, words.next()?)).ok()?;
        Some(Self::Key(key.key_data().clone()))
    }

    pub fn key(&self) -> Option<&KeyData> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    pub fn matches(&self, key: &KeyData) -> bool {
        match self {
            Self::Key(pinned) => pinned == key,
            Self::Fingerprint(pinned) => *pinned == key.fingerprint(HashAlg::Sha256),
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => write!(f, "{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256)),
            Self::Fingerprint(fingerprint) => fingerprint.fmt(f),
        }
    }
}

/// What a host built in code has in place of key files, a secret file and known_hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct InMemory {
    pub keys: Vec<PrivateKey>,
    pub password: Option<Secret>,
    pub host_keys: Vec<Pin>,
}

impl Hash for InMemory {
    /// Secrets are not hashed. A host's name and address already spread the routes well.
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
