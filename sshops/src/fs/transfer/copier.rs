//! What the steps of a transfer share while it runs.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use super::local;
use super::meter::Meter;
use super::survey::Survey;
use crate::error::{Error, Result, err};
use crate::fs::attributes::AclSurvey;
use crate::fs::context::Fs;
use crate::sftp::Sftp;
use crate::util::{blocking, lock};

/// Files up to this size are read in one piece, and hundreds of them are under way at once.
pub(super) const SMALL: u64 = 64 << 10;
/// For a file that claims to be empty, as those in /proc do.
pub(super) const MAX_UNSIZED: u64 = 32 << 20;
pub(super) const REQUESTS_AT_ONCE: usize = 256;
const SHELLS_AT_ONCE: usize = 4;

pub(super) struct Copier<'a> {
    pub fs: &'a Fs,
    /// Never empty.
    pub sessions: Vec<Arc<Sftp>>,
    pub survey: &'a Survey,
    pub verify: bool,
    pub meter: &'a Meter,
    /// Of the remote files that a tree's upload replaces.
    pub acls: AclSurvey,
    pub shells: Semaphore,
    pub unchecked: Mutex<BTreeSet<&'static str>>,
}

impl<'a> Copier<'a> {
    pub fn new(
        fs: &'a Fs,
        sftp: Arc<Sftp>,
        survey: &'a Survey,
        verify: bool,
        meter: &'a Meter,
    ) -> Self {
        let (acls, shells) = (AclSurvey::Unknown, Semaphore::new(SHELLS_AT_ONCE));
        Self {
            fs,
            sessions: vec![sftp],
            survey,
            verify,
            meter,
            acls,
            shells,
            unchecked: Mutex::default(),
        }
    }

    pub fn unchecked(&self) -> Vec<&'static str> {
        lock(&self.unchecked).iter().copied().collect()
    }

    /// The SHA-256 of the first `length` bytes of a local file, if it has that many.
    pub async fn local_digest(
        &self,
        file: &Arc<File>,
        path: &Path,
        length: u64,
    ) -> Result<Option<String>> {
        let (file, _pause) = (file.clone(), self.meter.watchdog.pause());
        blocking(move || local::digest(&file, length))
            .await
            .map_err(|error| local::unreadable(path, error))
    }

    /// Whether the whole remote file equals the first `length` bytes of the local one.
    pub async fn agrees(
        &self,
        sftp: &Arc<Sftp>,
        (file, path): (&Arc<File>, &Path),
        remote: &str,
        length: u64,
    ) -> Result<bool> {
        let _pause = self.meter.watchdog.pause();
        let (here, there) = tokio::try_join!(
            self.local_digest(file, path, length),
            self.fs.digest(sftp, remote, length)
        )?;
        Ok(here == Some(there))
    }
}

pub(super) fn differs(path: &str) -> Error {
    err!(Io, "the copy of {path:?} differs from its source, and was discarded")
        .with_effect(crate::Effect::Nothing)
}
