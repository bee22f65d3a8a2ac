//! The user's keys: finding one, and making one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use russh::keys::key::safe_rng;
use russh::keys::ssh_key::LineEnding;
use russh::keys::{Algorithm, PrivateKey, PublicKey};

use crate::config::HostConfig;
use crate::error::{Error, Result, err};
use crate::transport::{agent_keys, public_half};
use crate::util::blocking;
use crate::{Client, Secret, sys};

pub(super) struct UserKey {
    pub public: PublicKey,
    /// Of its private half. `None` for a key that only the agent has.
    pub file: Option<PathBuf>,
}

/// An absolute path for a key file that exists, with `~` worked out.
pub(super) fn locate(path: &Path, home: &Path) -> Result<PathBuf> {
    let path = path.strip_prefix("~").map_or_else(|_| path.to_owned(), |below| home.join(below));
    (path.metadata().and_then(|_| std::path::absolute(&path)))
        .map_err(|error| Error::local(format!("cannot find the key {}", path.display()), error))
}

impl UserKey {
    /// `path` names either half.
    pub fn in_file(path: &Path) -> Option<Self> {
        let is_public = path.extension().is_some_and(|end| end == "pub");
        let private = if is_public { path.with_extension("") } else { path.to_owned() };
        let listed = std::fs::read(private.with_added_extension("pub")).unwrap_or_default();
        let listed = PublicKey::from_openssh(String::from_utf8_lossy(&listed).trim()).ok();
        // Only the public file is sure to have the comment, but it can be stale.
        let public = match (public_half(&private), listed) {
            (Some(key), Some(listed)) if !is_public && *listed.key_data() != key => key.into(),
            (key, listed) => listed.or(key.map(Into::into))?,
        };
        Some(Self { public, file: Some(if private.exists() { private } else { path.to_owned() }) })
    }

    /// The keys that a login to `host` would offer, the files first.
    pub async fn all(host: &HostConfig) -> Vec<Self> {
        let mut files = Vec::from_iter(host.identity_files.iter().map(|file| &file.path));
        if host.default_identities {
            // ssh tries RSA first, though it is the least likely to be wanted on a new host.
            files.sort_by_key(|path| !path.ends_with("id_ed25519"));
        }
        let mut keys = Vec::from_iter(files.into_iter().filter_map(|path| Self::in_file(path)));
        if !host.identities_only {
            let held = agent_keys(host).await.into_iter();
            keys.extend(held.map(|key| Self { public: key.into(), file: None }));
        }
        keys
    }
}

impl Client {
    /// Makes the key `~/.ssh/id_ed25519`, which logins offer by default, and names that file. It
    /// never replaces a key.
    pub async fn make_key(&self, passphrase: Option<Secret>) -> Result<PathBuf> {
        let path = self.home().join(".ssh").join("id_ed25519");
        let make = move || {
            let mut key = PrivateKey::random(&mut safe_rng(), Algorithm::Ed25519)?;
            let user = sys::account::user_name().unwrap_or_default();
            key.set_comment(format!("{user}@{}", sys::account::machine_name()));
            let public = key.public_key().to_openssh()? + "\n";
            if let Some(passphrase) = passphrase.filter(|it| !it.expose().is_empty()) {
                key = key.encrypt(&mut safe_rng(), passphrase.expose())?;
            }
            key.to_openssh(LineEnding::LF).map(|private| (private, public))
        };
        let (private, public) =
            blocking(make).await.map_err(|error| err!(Io, "cannot make a key: {error}"))?;
        let save = || {
            let (directory, public_path) = (self.home().join(".ssh"), path.with_extension("pub"));
            if public_path.exists() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            sys::fs::private_dir().recursive(true).create(&directory)?;
            let mut staged = tempfile::NamedTempFile::new_in(&directory)?;
            sys::fs::make_private(staged.as_file())?;
            staged.write_all(private.as_bytes())?;
            staged.as_file().sync_all()?;
            staged.persist_noclobber(&path)?;
            std::fs::write(public_path, public)
        };
        save().map_err(|error| Error::local(format!("cannot save {}", path.display()), error))?;
        Ok(path)
    }
}
