//! The steps of one attempt to write a file. A script helps with what a session cannot see, if the
//! host has a shell.

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;

use super::attributes::{Carried, Inspecting, Inspection};
use super::capability::Capability;
use super::context::{Fs, MAX_IN_MEMORY, if_found, too_large, with_storage_fault};
use super::new_file::{Settings, Source};
use super::stage::{self, Staged, Staging, THOROUGH_SEARCH};
use super::temporary::{self, Temporary, list_staged, remove_staged};
use super::{backup, in_place};
use crate::error::{Effect, Error, ErrorKind, Result, err};
use crate::remote_path::{join, split};
use crate::sftp::{OpenMode, Sftp, Target};
use crate::unchecked::Unchecked;

/// Names searched for what an earlier, small write of a new file left behind.
const QUICK_SEARCH: usize = 500;

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub in_place: bool,
    pub validates: bool,
    /// The new content rests on the old.
    pub conditional: bool,
    /// The size of the new content, where it is known from the start.
    pub size: Option<u64>,
    /// Rivals that an in-place write has met so far are taken for dead.
    pub impatient: bool,
}

/// The steps are taken in their order here, and each has a deadline. Dropping it before `commit` leaves
/// the target as it was, and no staged file.
pub(super) struct Attempt<'a> {
    fs: &'a Fs,
    sftp: Arc<Sftp>,
    options: Options,
    settings: Settings,
    inspecting: Option<Inspecting>,
    inspection: Option<Inspection>,
    staged: Option<Staged>,
    /// What a write in place will put into the file.
    overwrite: Option<(Bytes, Capability)>,
    backup: Option<Temporary>,
}

impl<'a> Attempt<'a> {
    pub fn new(fs: &'a Fs, sftp: &Arc<Sftp>, options: Options) -> Self {
        let (inspecting, inspection, staged, overwrite, backup) = Default::default();
        let (sftp, settings) = (sftp.clone(), Settings::default());
        Self { fs, sftp, options, settings, inspecting, inspection, staged, overwrite, backup }
    }

    /// A write in place has no rename that a rival could stop. So it announces itself with a staged
    /// file too, and gives way to any rival. The validator reads the same file.
    async fn stage_copy(&self, target: &str, content: Bytes) -> Result<Option<Staged>> {
        let (fs, sftp, options) = (self.fs, &self.sftp.clone(), self.options);
        let (file, handle) = match Temporary::create(fs, sftp, target, 0o600).await {
            Err(error) if error.kind() == ErrorKind::Disconnected => return Err(error),
            Err(_) if options.validates => {
                Temporary::create(fs, sftp.unpinned(), &join("/tmp", split(target).1), 0o600)
                    .await?
            }
            Err(_) => return Ok(None),
            Ok(created) => created,
        };
        let fill = async {
            handle.write(0, if options.validates { content } else { Bytes::new() }).await?;
            handle.close().await
        };
        let (filled, mut rivals) = tokio::join!(fill, list_staged(sftp, target, THOROUGH_SEARCH));
        rivals.retain(|rival| *rival != file.path);
        let error = match filled {
            Err(error) => with_storage_fault(sftp, &file.path, error).await,
            Ok(()) if !rivals.is_empty() && !options.impatient => temporary::overtaken(target),
            Ok(()) => return Ok(Some(Staged { file, carried: Carried::ALL, rivals })),
        };
        file.discard().await;
        Err(error)
    }

    async fn put_in_place(
        &mut self,
        target: &Target,
        expected: Option<&str>,
    ) -> Result<Vec<Unchecked>> {
        let (fs, sftp, settings, path) = (self.fs, &self.sftp, self.settings, &target.path);
        if let Some(((content, capability), old)) = self.overwrite.take().zip(target.existing) {
            sftp.in_time(in_place::overwrite(fs, sftp, path, old, content, settings)).await?;
            return Ok(Vec::from_iter(capability.restore().await));
        }
        let staged = self.staged.take().ok_or_else(|| err!(Io, "nothing is staged"))?;
        let is_mounted = staged.carried.is_mounted;
        let commit = staged.commit(fs, target, settings, expected);
        // A copy into a mounted file has a deadline of its own.
        if is_mounted {
            commit.await?
        } else {
            sftp.in_time(commit).await?
        };
        Ok(Vec::from_iter((!sftp.replaces_atomically()).then_some(Unchecked::Atomic)))
    }

    async fn clean_up(&mut self) {
        for file in
            self.backup.take().into_iter().chain(self.staged.take().map(|staged| staged.file))
        {
            file.discard().await;
        }
    }

    /// Gives the absolute form of `path`, and where it leads.
    pub async fn resolve(&mut self, path: &str) -> Result<(String, Target)> {
        let path = self.fs.absolute(&self.sftp, path).await?;
        // The shell starts while SFTP does its first steps.
        self.inspecting =
            (!self.options.in_place).then(|| Inspecting::start(self.fs, &path, self.options.size));
        let resolved = self.sftp.in_time(self.sftp.resolve(&path, true)).await?;
        self.sftp = self.fs.careful_if(resolved.is_exposed, &self.sftp);
        Ok((path, resolved.target))
    }

    /// The content of a target that exists.
    pub async fn read(&self, target: &Target) -> Result<Vec<u8>> {
        let size = target.existing.map_or(0, |old| old.size);
        if size <= MAX_IN_MEMORY {
            let read = async {
                self.sftp
                    .open(&target.path, OpenMode::Read)
                    .await?
                    .read(0, MAX_IN_MEMORY + 1, size)
                    .await
            };
            let old = self.sftp.in_time(read).await?;
            if old.len() as u64 <= MAX_IN_MEMORY {
                return Ok(old);
            }
        }
        Err(too_large(&target.path))
    }

    /// Whether the content of a target that exists is known to have this SHA-256.
    pub async fn holds(&mut self, target: &Target, sha256: &str) -> Result<bool> {
        if let Some(inspecting) = self.inspecting.take() {
            self.inspection = inspecting.finish().await?;
        }
        // The shell may see another file than SFTP does, so it is believed only if it says no.
        let by_shell = self.inspection.as_ref().and_then(|shell| shell.sha256.as_ref());
        if by_shell.is_some_and(|found| found != sha256) {
            return Ok(false);
        }
        match self.sha256(target).await {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
            found => Ok(found?.as_deref() == Some(sha256)),
        }
    }

    /// Puts the content where a validator can read it. Gives that path, and what it has of the old
    /// file.
    pub async fn stage(
        &mut self,
        target: &Target,
        source: Source<'_>,
        settings: Settings,
    ) -> Result<(String, Carried)> {
        self.settings = settings;
        let (fs, sftp, options) = (self.fs, &self.sftp.clone(), self.options);
        let (inspecting, inspection) = (self.inspecting.take(), self.inspection.take());
        let inspection = async {
            if let Some(inspecting) = inspecting {
                inspecting.finish().await
            } else {
                Ok(inspection)
            }
        };
        let is_small = options.size.is_some_and(|size| size < 1 << 20);
        let search = if is_small { QUICK_SEARCH } else { THOROUGH_SEARCH };
        let staging =
            Staging { fs, sftp, target, settings, search, unseen: Carried::without_shell() };
        let mut stale = None;
        self.staged = match (&source, target.existing) {
            (Source::Bytes(content), Some(_)) if options.in_place => {
                let capability;
                (capability, stale) = Capability::save(fs, sftp, &target.path).await?;
                self.overwrite = Some((content.clone(), capability));
                match options.validates || options.conditional {
                    true => sftp.in_time(self.stage_copy(&target.path, content.clone())).await?,
                    false => None,
                }
            }
            (Source::Bytes(_), _) => Some(sftp.in_time(staging.stage(source, inspection)).await?),
            (&Source::Stream(stream), _) => Some(
                stream
                    .watchdog()
                    .watch(fs, sftp, Box::pin(staging.stage(source, inspection)))
                    .await?,
            ),
        };
        let staged = self.staged.as_ref();
        let described = staged.map(|staged| (staged.file.path.clone(), staged.carried.clone()));
        let (path, mut carried) = described.unwrap_or((String::new(), Carried::ALL));
        carried.unchecked.extend(stale);
        Ok((path, carried))
    }

    /// From here on, no other write that has begun can replace the target. See [`temporary`].
    pub async fn remove_rivals(&self) -> Result<()> {
        let rivals = self.staged.as_ref().map_or(&[][..], |staged| &staged.rivals);
        self.sftp.in_time(async { Ok(remove_staged(&self.sftp, rivals).await) }).await.map(drop)
    }

    /// The target's SHA-256 at this moment. `None` if it is gone.
    pub async fn sha256(&self, target: &Target) -> Result<Option<String>> {
        let size = target.existing.map_or(0, |old| old.size);
        if_found(self.fs.digest(&self.sftp, &target.path, size).await)
    }

    /// Keeps the old file, whole, at `path`.
    pub async fn back_up(&mut self, target: &Target, path: &str) -> Result<()> {
        let (fs, sftp) = (self.fs, &self.sftp.clone());
        let Some(old) = target.existing else { return Ok(()) };
        self.backup = Some(Temporary::new(fs, sftp, path.to_owned()));
        // A second name for the old file keeps all its attributes, and costs no space.
        let link = async { Ok(sftp.hard_link(&target.path, path).await.is_ok()) };
        let is_mounted = self.staged.as_ref().is_some_and(|staged| staged.carried.is_mounted);
        if self.overwrite.is_none() && !is_mounted && sftp.in_time(link).await? {
            return Ok(());
        }
        backup::copy(fs, sftp, &target.path, old, path).await
    }

    /// The backup is removed again only if the target is known to be untouched. `expected` is the
    /// SHA-256 on which the write rests. Names what has turned out to be unchecked.
    pub async fn commit(
        mut self,
        target: &Target,
        expected: Option<&str>,
    ) -> Result<Vec<Unchecked>> {
        let (fs, sftp) = (self.fs, &self.sftp.clone());
        // From here on the backup may be the only old copy, even if this future is dropped.
        let backup = self.backup.take().map(|backup| {
            let path = backup.path.clone();
            backup.keep();
            path
        });
        let result = Box::pin(self.put_in_place(target, expected)).await;
        if result.as_ref().is_err_and(|error| error.effect() == Effect::Nothing) {
            self.backup = backup.map(|path| Temporary::new(fs, sftp, path));
        }
        // What stays after a time-out is removed in the background.
        let _ = sftp.in_time(self.clean_up().map(Ok)).await;
        result
    }

    /// Removes what was staged, and gives the error to report.
    pub async fn abandon(mut self, target: &Target, error: Error) -> Error {
        let (sftp, fallback) = (&self.sftp.clone(), error.clone());
        let abandon = async {
            let staged = self.staged.take();
            self.clean_up().await;
            Ok(match staged {
                Some(staged) => stage::abandon(staged.file, &target.path, error).await,
                None => error,
            })
        };
        sftp.in_time(abandon).await.unwrap_or(fallback)
    }
}
