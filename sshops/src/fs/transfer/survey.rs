//! Finds a transfer's two roots and lists both sides, before anything is written.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::local;
use super::meter::Meter;
use super::plan::{Action, Listing, Step};
use crate::error::{Result, bail};
use crate::fs::skipped::Skipped;
use crate::fs::temporary::staged_for;
use crate::policy::real_local_path;
use crate::remote_path::{join, split};
use crate::sftp::{FileType, Found, Sftp, add_entry};
use crate::util::blocking;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::fs) enum Direction {
    Up,
    Down,
}

pub(super) struct Survey {
    pub direction: Direction,
    pub local: PathBuf,
    pub remote: String,
    /// Parts of the source that could not be listed.
    pub unreadable: Vec<Skipped>,
    source: Vec<Found>,
    destination: Listing,
}

impl Survey {
    /// `given` is the local path before its links were followed.
    pub async fn take(
        sftp: &Arc<Sftp>,
        direction: Direction,
        given: &Path,
        local: &Path,
        remote: &str,
        meter: &Meter,
    ) -> Result<Self> {
        let (local, remote) = (local.to_owned(), sftp.absolute(remote).await?);
        let (unreadable, source, destination) = Default::default();
        let mut survey = Self { direction, local, remote, unreadable, source, destination };
        match direction {
            Direction::Up => survey.list_for_upload(sftp, given, meter).await?,
            Direction::Down => survey.list_for_download(sftp, given, meter).await?,
        }
        Ok(survey)
    }

    async fn list_for_upload(
        &mut self,
        sftp: &Arc<Sftp>,
        given: &Path,
        meter: &Meter,
    ) -> Result<()> {
        let (root, pause) = (self.local.clone(), meter.watchdog.pause());
        (self.source, self.unreadable) = blocking(move || local::walk(&root)).await?;
        drop(pause);
        let is_tree = self.source.first().is_some_and(|root| root.attrs.kind == FileType::Dir);
        let mut existing = sftp.target(&self.remote).await?.existing;
        let is_directory = existing.is_some_and(|attrs| attrs.kind == FileType::Dir);
        if !is_tree && is_directory {
            self.remote = join(&self.remote, &local::text(given.file_name().unwrap_or_default()));
            existing = sftp.target(&self.remote).await?.existing;
        } else if !is_tree && self.remote.ends_with('/') {
            bail!(NotFound, "the directory {:?} does not exist. Make it first", self.remote);
        }
        let listing = &mut self.destination;
        listing.extend(existing.map(|attrs| (String::new(), attrs)));
        if is_tree && is_directory {
            let wanted: HashSet<_> = self.source.iter().map(|found| &*found.name).collect();
            let unreadable = sftp.walk(&self.remote, |Found { name, attrs }| {
                meter.watchdog.note_progress();
                let is_wanted = wanted.contains(&*name);
                let is_listed = is_wanted || staged_for(split(&name).1).is_some();
                Ok(is_listed && listing.insert(name, attrs).is_none() && is_wanted)
            });
            // What is in there cannot be known, so it must not be overwritten.
            for name in unreadable.await? {
                listing.entry(name).and_modify(|attrs| attrs.kind = FileType::Other);
            }
        }
        Ok(())
    }

    async fn list_for_download(
        &mut self,
        sftp: &Arc<Sftp>,
        given: &Path,
        meter: &Meter,
    ) -> Result<()> {
        let root = sftp.stat(&self.remote).await?;
        let mut source = vec![Found { name: String::new(), attrs: root }];
        if root.kind == FileType::Dir {
            let unreadable = sftp.walk(&self.remote, |found| {
                meter.watchdog.note_progress();
                add_entry(&mut source, found).map(|()| true)
            });
            let unreadable = unreadable.await?.into_iter();
            self.unreadable.extend(unreadable.map(|name| Skipped::new(name, local::UNREADABLE)));
        } else if self.local.is_dir() {
            self.local = real_local_path(&local::below(&self.local, split(&self.remote).1)?)
                .map_err(|error| local::unusable(&self.local, error))?;
        } else if given.as_os_str().as_encoded_bytes().ends_with(b"/") {
            bail!(NotFound, "the local directory {given:?} does not exist. Make it first");
        }
        let (root, _pause) = (self.local.clone(), meter.watchdog.pause());
        (self.destination, self.source) =
            blocking(move || local::look_up(&root, &source).map(|listing| (listing, source)))
                .await?;
        Ok(())
    }

    /// The listings of the source and of the destination.
    pub fn take_listings(&mut self) -> (Vec<Found>, Listing) {
        (std::mem::take(&mut self.source), std::mem::take(&mut self.destination))
    }

    /// Within a tree an obstacle is a skip. At the root it is an error.
    pub fn require_root(&self, actions: &[Action]) -> Result<()> {
        if let Some(Action { step: Step::Skip(why), .. }) = actions.first() {
            bail!(InvalidInput, "cannot copy {:?}: {why}", self.shown(""));
        }
        Ok(())
    }

    /// The local and the remote path of `name`.
    pub fn paths(&self, name: &str) -> Result<(PathBuf, String)> {
        Ok((local::below(&self.local, name)?, join(&self.remote, name)))
    }

    /// `name` for a result or a message. The root goes by the source's path.
    pub fn shown(&self, name: &str) -> String {
        match self.direction {
            _ if !name.is_empty() => name.to_owned(),
            Direction::Up => local::text(&self.local),
            Direction::Down => self.remote.clone(),
        }
    }
}
