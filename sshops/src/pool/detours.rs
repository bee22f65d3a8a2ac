//! Remembers where the built-in client did not get in, and what did.
//!
//! Each run of the CLI would otherwise begin with a failed login, and after a few of those OpenSSH
//! (`PerSourcePenalties`) or fail2ban shuts the whole address out.

use std::fmt::Debug;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sys;
use crate::util::sha256_hex;

const VERSION: &str = "version 1\n";
/// After that the built-in client tries again, since the server may have changed.
const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_NOTE: u64 = 4096;

/// One line about one situation. A note that cannot be written or read is simply missing.
pub(super) struct Detour(PathBuf);

impl Detour {
    /// `situation` is everything that the outcome of a login depends on.
    pub fn new(state_dir: &Path, situation: &impl Debug) -> Self {
        let name = sha256_hex(format!("{situation:?}").as_bytes());
        Self(state_dir.join("detours").join(&name[..32]))
    }

    pub fn recall(&self) -> Option<String> {
        let (file, mut text) = (std::fs::File::open(&self.0).ok()?, String::new());
        file.take(MAX_NOTE).read_to_string(&mut text).ok()?;
        let line = text.strip_prefix(VERSION)?.strip_suffix('\n')?;
        is_fresh(&self.0).then(|| line.to_owned())
    }

    pub fn note(&self, line: &str) {
        let write = |directory: &Path| {
            sys::fs::private_dir().recursive(true).create(directory)?;
            let notes = directory.read_dir()?.flatten().map(|entry| entry.path());
            notes.filter(|note| !is_fresh(note)).for_each(|note| _ = std::fs::remove_file(note));
            std::fs::write(&self.0, format!("{VERSION}{line}\n"))
        };
        let _ = self.0.parent().map(write);
    }

    pub fn forget(&self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

fn is_fresh(note: &Path) -> bool {
    let written = note.metadata().and_then(|metadata| metadata.modified());
    written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age < LIFETIME))
}
