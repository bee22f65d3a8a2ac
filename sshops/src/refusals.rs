//! Remembers which passwords a host has refused, so that repeated calls do not lock the account.
//!
//! Each run of the CLI is a new process, so a refusal is also noted in a file, which
//! `docs/ssh-config.md` describes.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::config::HostConfig;
use crate::secret::Secret;
use crate::util::{lock, random_hex, sha256_hex};

const VERSION: &str = "version 1";
/// Enough to notice a change, and useless for finding the password.
const DIGEST_DIGITS: usize = 5;

/// sudo may want another password than the login does, so one refusal does not bar the other use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    Login,
    Sudo,
}

pub(crate) struct Refusals {
    directory: PathBuf,
    /// The last password with a verdict, and whether it worked. A refusal is here only if its file
    /// could not be written.
    verdicts: Mutex<HashMap<(String, Use), (Secret, bool)>>,
}

impl Refusals {
    pub fn new(state_dir: &Path) -> Self {
        Self { directory: state_dir.join("refused"), verdicts: Mutex::default() }
    }

    /// If `password` has been refused: the rest of a sentence that says so.
    pub fn of(&self, host: &HostConfig, used_for: Use, password: &Secret) -> Option<String> {
        let why =
            "earlier. It is not sent again until it changes, since that could lock the account";
        if self.verdict(host, used_for, password) == Some(false) {
            return Some(why.to_owned());
        }
        let file = self.file(host, used_for)?;
        let noted = std::fs::read_to_string(&file).ok()?;
        let salt = noted.lines().find_map(|line| line.strip_prefix("salt "))?;
        (noted == note(salt, password))
            .then(|| format!("{why} (if it is right after all, delete {})", file.display()))
    }

    pub fn has_worked(&self, host: &HostConfig, used_for: Use, password: &Secret) -> bool {
        self.verdict(host, used_for, password) == Some(true)
    }

    pub fn accept(&self, host: &HostConfig, used_for: Use, password: &Secret) {
        lock(&self.verdicts).insert((host.login_id(), used_for), (password.clone(), true));
    }

    pub fn refuse(&self, host: &HostConfig, used_for: Use, password: &Secret) {
        let write = || {
            let path = self.file(host, used_for).ok_or(std::io::ErrorKind::Unsupported)?;
            std::fs::create_dir_all(&self.directory)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
            file.write_all(note(&random_hex(8), password).as_bytes())?;
            std::io::Result::Ok(file.persist(path)?)
        };
        let (key, is_noted) = ((host.login_id(), used_for), write().is_ok());
        match is_noted {
            true => lock(&self.verdicts).remove(&key),
            false => lock(&self.verdicts).insert(key, (password.clone(), false)),
        };
    }

    /// Lets a refused password be tried once more.
    pub fn pardon(&self, host: &HostConfig, used_for: Use) {
        lock(&self.verdicts)
            .retain(|key, (_, worked)| *worked || *key != (host.login_id(), used_for));
        let _ = self.file(host, used_for).map(std::fs::remove_file);
    }

    fn verdict(&self, host: &HostConfig, used_for: Use, password: &Secret) -> Option<bool> {
        let verdicts = lock(&self.verdicts);
        let (known, worked) = verdicts.get(&(host.login_id(), used_for))?;
        (known == password).then_some(*worked)
    }

    /// A host that was built in code uses no file.
    fn file(&self, host: &HostConfig, used_for: Use) -> Option<PathBuf> {
        let name = sha256_hex(format!("{} {used_for:?}", host.login_id()).as_bytes());
        host.in_memory.is_none().then(|| self.directory.join(&name[..16]))
    }
}

fn note(salt: &str, password: &Secret) -> String {
    let digest =
        sha256_hex(Secret::new(format!("{salt}{}", password.expose())).expose().as_bytes());
    format!("{VERSION}\nsalt {salt}\ndigest {}\n", &digest[..DIGEST_DIGITS])
}
