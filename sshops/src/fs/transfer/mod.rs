//! Uploads and downloads of files and trees.

mod download;
mod meter;
mod plan;
mod upload;

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures::stream::{self, StreamExt};
use serde::Serialize;
use tokio::time::Instant;

use meter::Meter;
pub use meter::Progress;
pub(super) use plan::collect;
use plan::{Item, Plan};

use super::{FileType, Fs, admit};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::policy::{Action, Operation, Ticket, real_local_path};
use crate::sftp::Sftp;
use crate::util::{awaitable, blocking, lock};

/// Files up to this size are read in one piece, and hundreds of them are under way at once.
const SMALL: u64 = 64 << 10;
const SMALL_FILES_PER_SESSION: usize = 100;
const LARGER_FILES_AT_ONCE: usize = 32;
const EXTRA_SESSIONS: usize = 3;
const UNCHANGED: &str = "unchanged";

/// Something that a transfer left out.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Skipped {
    /// Its name below the source.
    pub path: String,
    /// Why. `unchanged` means that the copy has the same size and time already.
    pub reason: String,
}

impl Skipped {
    /// Whether it was left out only because the copy is up to date.
    pub fn is_unchanged(&self) -> bool {
        self.reason == UNCHANGED
    }
}

/// What a [`Transfer`] did.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Transferred {
    /// How many regular files were copied.
    pub files: u64,
    /// Their size together.
    pub bytes: u64,
    /// The time taken, in seconds.
    pub duration: f64,
    /// What was left out. The unchanged files come last.
    pub skipped: Vec<Skipped>,
    /// What replaced files may have lost, named as in [`Written`](super::Written).
    pub unchecked: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Direction {
    Up,
    Down,
}

/// See [`Fs::upload`] and [`Fs::download`].
///
/// Each file arrives whole or not at all. Modes, times, symlinks and empty directories are kept,
/// and a file that is replaced keeps its owner and mode. Files with equal size and time are
/// skipped.
#[must_use = "does nothing until awaited"]
pub struct Transfer {
    fs: Fs,
    direction: Direction,
    local: PathBuf,
    remote: String,
    verify: bool,
    on_progress: Option<meter::Listener>,
}

awaitable!(Transfer => Transferred);

impl fmt::Debug for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfer")
            .field("local", &self.local)
            .field("remote", &self.remote)
            .finish_non_exhaustive()
    }
}

/// A transfer under way.
struct Copier<'a> {
    fs: &'a Fs,
    /// Never empty.
    sessions: Vec<Arc<Sftp>>,
    plan: &'a Plan,
    verify: bool,
    meter: &'a Meter,
    unchecked: Mutex<BTreeSet<&'static str>>,
    /// Directories that could not be made. Nothing below them is tried.
    unmade: Mutex<HashSet<String>>,
}

impl Transfer {
    pub(super) fn new(fs: Fs, direction: Direction, local: PathBuf, remote: String) -> Self {
        Self { fs, direction, local, remote, verify: false, on_progress: None }
    }

    /// Compares each copy's SHA-256 with the source's before it takes its name, and skips only
    /// files whose SHA-256 is equal.
    pub fn verify(self) -> Self {
        Self { verify: true, ..self }
    }

    /// Calls `listener` as bytes arrive, and so often. It must not block.
    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Box::new(listener)), ..self }
    }

    async fn run(mut self) -> Result<Transferred> {
        let action =
            if self.direction == Direction::Up { Action::Upload } else { Action::Download };
        let given = std::mem::take(&mut self.local);
        let local = given
            .strip_prefix("~")
            .map_or(given.clone(), |rest| self.fs.host.client.home().join(rest));
        self.local = real_local_path(&local)
            .map_err(|error| Error::local(format!("cannot use the local path {local:?}"), error))?;
        let operation = Operation {
            local_path: Some(self.local.clone()),
            ..self.fs.operation(action, &self.remote)?
        };
        let mut ticket = self.fs.host.begin(operation)?;
        let meter = Meter::new(self.on_progress.take());
        let result = self.transfer(&mut ticket, &local, &meter).await;
        ticket.end(result)
    }

    async fn transfer(
        &self,
        ticket: &mut Ticket,
        given: &std::path::Path,
        meter: &Meter,
    ) -> Result<Transferred> {
        let (fs, started) = (&self.fs, Instant::now());
        // A refusal that needs no look at the host comes before any connection.
        let mut operation = ticket.operation.clone();
        if !ticket.needs_paths(&operation) {
            ticket.check(&operation)?;
        }
        let sftp = fs.sftp().await?;
        let survey = Plan::survey(&sftp, self.direction, given, &self.local, &self.remote, meter);
        let plan = meter.watch(fs, &sftp, survey).await?;
        if ticket.has_policy() {
            (operation.path, operation.local_path) =
                (Some(plan.remote.clone()), Some(plan.local.clone()));
            fs.resolve_for(ticket, &mut operation, true).await?;
            plan.items
                .iter()
                .try_for_each(|item| ticket.check(&admit::below(&operation, &item.name)))?;
            ticket.approve().await?;
        }
        let mut copier = Copier {
            fs,
            sessions: vec![sftp.clone()],
            plan: &plan,
            verify: self.verify,
            meter,
            unchecked: Mutex::default(),
            unmade: Mutex::default(),
        };
        let mut done = Transferred {
            files: 0,
            bytes: 0,
            duration: 0.0,
            skipped: plan.skipped.clone(),
            unchecked: Vec::new(),
        };
        let copied = meter.watch(fs, &sftp, copier.copy(&mut done)).await;
        if let Err(error) = copied {
            return Err(if done.files > 0 {
                error.context(format!(
                    "stopped after {} whole files; run it again to go on",
                    done.files
                ))
            } else {
                error
            });
        }
        done.unchecked.extend(lock(&copier.unchecked).iter());
        done.skipped.sort_by(|a, b| (a.is_unchanged(), &a.path).cmp(&(b.is_unchanged(), &b.path)));
        Ok(Transferred { duration: started.elapsed().as_millis() as f64 / 1000.0, ..done })
    }
}

impl Copier<'_> {
    async fn copy(&mut self, done: &mut Transferred) -> Result<()> {
        let plan = self.plan;
        let of_kind =
            |kind| plan.items.iter().filter(|item| item.source.kind == kind).collect::<Vec<_>>();
        let (mut files, mut unchanged) = (of_kind(FileType::File), Vec::new());
        if !self.verify {
            (unchanged, files) = files.into_iter().partition(|item| item.looks_unchanged());
        }
        done.skipped.extend(unchanged.into_iter().map(|item| plan.skip(item, UNCHANGED)));
        let bytes = files.iter().fold(0, |sum: u64, item| sum.saturating_add(item.source.size));
        self.meter.expect(files.len() as u64, bytes);

        let mut levels: Vec<Vec<&Item>> = Vec::new();
        for item in of_kind(FileType::Dir).into_iter().filter(|item| item.existing.is_none()) {
            let depth = item.name.split('/').count() - usize::from(item.name.is_empty());
            levels.resize(levels.len().max(depth + 1), Vec::new());
            levels[depth].push(item);
        }
        let wants_more = files.len() > SMALL_FILES_PER_SESSION
            || (plan.direction == Direction::Up && bytes > 4 << 20);
        let more = Sftp::more(
            self.fs.peer(),
            self.fs.as_root,
            if wants_more { EXTRA_SESSIONS } else { 0 },
        );
        let make_directories = async {
            for level in &levels {
                self.each(level, SMALL_FILES_PER_SESSION, Step::MakeDirectory, done).await?;
            }
            Ok::<_, Error>(())
        };
        let (more, made) = tokio::join!(more, make_directories);
        made?;
        self.sessions.extend(more);

        let (small, larger): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|item| item.source.size <= SMALL);
        self.each(&small, SMALL_FILES_PER_SESSION * self.sessions.len(), Step::CopyFile, done)
            .await?;
        self.each(&larger, LARGER_FILES_AT_ONCE, Step::CopyFile, done).await?;
        // Links come after all else, so that nothing is ever written through one.
        self.each(&of_kind(FileType::Symlink), SMALL_FILES_PER_SESSION, Step::CopyLink, done)
            .await?;
        for level in levels.iter().rev() {
            self.each(level, SMALL_FILES_PER_SESSION, Step::FinishDirectory, done).await?;
        }
        Ok(())
    }

    async fn each(
        &self,
        items: &[&Item],
        at_once: usize,
        step: Step,
        done: &mut Transferred,
    ) -> Result<()> {
        let is_reachable = |item: &&Item| {
            let unmade = lock(&self.unmade);
            let ends = item.name.match_indices('/').map(|(at, _)| at).chain([item.name.len()]);
            !ends.into_iter().any(|end| unmade.contains(&item.name[..end]))
        };
        let items: Vec<_> = items.iter().copied().filter(is_reachable).collect();
        let mut results = stream::iter(0..items.len())
            .map(|index| self.step(step, items[index], index))
            .buffer_unordered(at_once);
        while let Some((item, result)) = results.next().await {
            self.meter.add(u64::from(step == Step::CopyFile), 0);
            match result {
                Ok(Some(bytes)) if step == Step::CopyFile => {
                    (done.files, done.bytes) = (done.files + 1, done.bytes + bytes)
                }
                Ok(Some(_)) => {}
                Ok(None) => done.skipped.push(self.plan.skip(item, UNCHANGED)),
                // One file of a tree need not fail the others.
                Err(error)
                    if !item.name.is_empty()
                        && matches!(
                            error.kind(),
                            ErrorKind::PermissionDenied | ErrorKind::NotFound | ErrorKind::Conflict
                        ) =>
                {
                    lock(&self.unmade)
                        .extend((step == Step::MakeDirectory).then(|| item.name.clone()));
                    done.skipped.push(self.plan.skip(item, &error.to_string()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Gives the bytes copied, or `None` if there was nothing to do.
    async fn step<'i>(
        &self,
        step: Step,
        item: &'i Item,
        index: usize,
    ) -> (&'i Item, Result<Option<u64>>) {
        let sftp = &self.sessions[index % self.sessions.len()];
        let result = async {
            if step == Step::CopyFile && item.looks_unchanged() {
                let (local, remote) = self.plan.paths(item);
                if self.digests_agree(sftp, local, &remote, item.source.size).await? {
                    self.meter.add(0, item.source.size);
                    return Ok(None);
                }
            }
            match self.plan.direction {
                Direction::Up => self.upload(step, sftp, item).await,
                Direction::Down => self.download(step, sftp, item).await,
            }
        };
        (item, result.await)
    }

    async fn digests_agree(
        &self,
        sftp: &Arc<Sftp>,
        local: PathBuf,
        remote: &str,
        size: u64,
    ) -> Result<bool> {
        let _busy = self.meter.busy();
        let here = blocking(move || {
            local_digest(&local)
                .map_err(|error| Error::local(format!("cannot read {local:?}"), error))
        });
        let (here, there) = tokio::try_join!(here, self.fs.digest(sftp, remote, size))?;
        Ok(here == there)
    }

    async fn verify_copy(
        &self,
        sftp: &Arc<Sftp>,
        local: PathBuf,
        remote: &str,
        item: &Item,
    ) -> Result<()> {
        if self.verify && !self.digests_agree(sftp, local, remote, item.source.size).await? {
            bail!(
                Io,
                "the copy of {:?} differs from its source, and was discarded. The source may have \
                 changed meanwhile",
                self.plan.skip(item, "").path
            );
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    MakeDirectory,
    CopyFile,
    CopyLink,
    /// Sets a new directory's mode and time, once nothing more is written into it.
    FinishDirectory,
}

fn local_digest(path: &std::path::Path) -> std::io::Result<String> {
    use std::io::Read;
    let (mut file, mut context) =
        (std::fs::File::open(path)?, ring::digest::Context::new(&ring::digest::SHA256));
    let mut block = vec![0; 64 << 10];
    loop {
        match file.read(&mut block)? {
            0 => return Ok(hex::encode(context.finish())),
            length => context.update(&block[..length]),
        }
    }
}

fn shrank(path: &dyn fmt::Debug) -> Error {
    Error::new(ErrorKind::Conflict, format!("{path:?} shrank while it was being copied. Try again"))
}
