//! Carries out a plan: in which order, and how much at once.

use std::collections::HashSet;
use std::sync::Arc;

use futures::stream::{self, StreamExt};

use super::copier::{Copier, SMALL};
use super::local;
use super::plan::{Action, Step};
use super::survey::Direction;
use crate::error::{Error, ErrorKind, Result};
use crate::fs::skipped::{Skipped, UNCHANGED};
use crate::fs::temporary::is_contention;
use crate::remote_path::split;
use crate::sftp::Sftp;
use crate::sys;
use crate::util::blocking;

const SMALL_FILES_PER_SESSION: usize = 128;
const LARGER_FILES_AT_ONCE: usize = 32;
/// Each holds a local file open.
const COMPARISONS_AT_ONCE: usize = 128;
const EXTRA_SESSIONS: usize = 3;
/// For one file, while other writes to it get in the way.
const ATTEMPTS: usize = 16;

#[derive(Default)]
pub(super) struct Tally {
    pub files: u64,
    pub bytes: u64,
    pub skipped: Vec<Skipped>,
    pub changed_something: bool,
    /// Directories that could not be made. Nothing below them is tried.
    pub unmade: HashSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    MakeDirectories,
    CompareFiles,
    CopyFiles,
    CopyLinks,
    /// Sets a new directory's mode and time, once nothing more is written into it.
    FinishDirectories,
}

enum Outcome {
    /// With the bytes copied.
    Done(u64),
    Unchanged,
    Differs,
}

impl Copier<'_> {
    pub(super) async fn carry_out(&mut self, actions: &[Action], tally: &mut Tally) -> Result<()> {
        let with_step = |step| Vec::from_iter(actions.iter().filter(|action| action.step == step));
        tally.skipped.extend(actions.iter().filter_map(|action| match action.step {
            Step::Skip(reason) => Some(Skipped::new(&action.name, reason)),
            Step::KeepFile => Some(Skipped::new(&action.name, UNCHANGED)),
            _ => None,
        }));
        let all_files = Vec::from_iter(actions.iter().filter(|action| action.step.copies_file()));
        self.meter.expect(all_files.len() as u64, total_size(&all_files));
        self.remove_leftovers(actions).await?;

        let mut files = with_step(Step::CopyFile);
        let doubtful = with_step(Step::CopyFileIfDifferent);
        files.extend(self.each(&doubtful, COMPARISONS_AT_ONCE, Phase::CompareFiles, tally).await?);

        let levels = by_depth(with_step(Step::MakeDirectory));
        let is_upload = self.survey.direction == Direction::Up;
        let wants_more =
            files.len() > SMALL_FILES_PER_SESSION || (is_upload && total_size(&files) > 4 << 20);
        let extra = if wants_more { EXTRA_SESSIONS } else { 0 };
        let make_directories = async {
            for level in &levels {
                self.each(level, SMALL_FILES_PER_SESSION, Phase::MakeDirectories, tally).await?;
            }
            Ok::<_, Error>(())
        };
        let (acls, more, made) = tokio::join!(
            biased;
            self.survey_acls(if is_upload { &files } else { &[] }),
            Sftp::more(self.fs.peer(), self.fs.elevation.as_ref(), extra),
            make_directories
        );
        made?;
        self.acls = acls?;
        self.sessions.extend(more);

        let (small, larger): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.source.size <= SMALL);
        self.each(&small, SMALL_FILES_PER_SESSION * self.sessions.len(), Phase::CopyFiles, tally)
            .await?;
        self.each(&larger, LARGER_FILES_AT_ONCE, Phase::CopyFiles, tally).await?;
        // Links come after all else, so that nothing is ever written through one.
        self.each(&with_step(Step::CopyLink), SMALL_FILES_PER_SESSION, Phase::CopyLinks, tally)
            .await?;
        for level in levels.iter().rev() {
            self.each(level, SMALL_FILES_PER_SESSION, Phase::FinishDirectories, tally).await?;
        }
        Ok(())
    }

    /// This comes first, since the leftovers may be what fills the disk.
    async fn remove_leftovers(&self, actions: &[Action]) -> Result<()> {
        if self.survey.direction == Direction::Up {
            return self.remove_remote_leftovers(actions).await;
        }
        let mut directories = Vec::new();
        for action in actions {
            if action.step == Step::KeepDirectory {
                directories.push(self.survey.paths(&action.name)?.0);
            } else if action.name.is_empty() && action.step.copies_file() {
                directories.extend(self.survey.local.parent().map(Into::into));
            }
        }
        let _pause = self.meter.watchdog.pause();
        blocking(move || directories.iter().for_each(|path| local::remove_leftovers(path))).await;
        Ok(())
    }

    /// Gives the actions whose files were found to differ.
    async fn each<'p>(
        &self,
        actions: &[&'p Action],
        at_once: usize,
        phase: Phase,
        tally: &mut Tally,
    ) -> Result<Vec<&'p Action>> {
        let is_reachable = |action: &&Action| {
            let mut names = std::iter::successors(Some(&*action.name), |name| Some(split(name).0));
            !names
                .by_ref()
                .take_while(|name| !name.is_empty())
                .any(|name| tally.unmade.contains(name))
        };
        let actions: Vec<_> = actions.iter().copied().filter(is_reachable).collect();
        let mut results = stream::iter(0..actions.len())
            .map(|index| self.take_step(phase, actions[index], index))
            .buffer_unordered(at_once);
        let mut differing = Vec::new();
        while let Some((action, result)) = results.next().await {
            let is_file_done = action.step.copies_file() && !matches!(result, Ok(Outcome::Differs));
            self.meter.add(is_file_done.into(), 0);
            let reason = match result {
                Ok(Outcome::Done(bytes)) => {
                    tally.changed_something = true;
                    tally.files += u64::from(phase == Phase::CopyFiles);
                    tally.bytes += bytes;
                    continue;
                }
                Ok(Outcome::Differs) => {
                    differing.push(action);
                    continue;
                }
                Ok(Outcome::Unchanged) => UNCHANGED.to_owned(),
                Err(error) if !action.name.is_empty() && concerns_one_file(&error) => {
                    tally
                        .unmade
                        .extend((phase == Phase::MakeDirectories).then(|| action.name.clone()));
                    error.to_string()
                }
                Err(error) => return Err(error),
            };
            tally.skipped.push(Skipped::new(self.survey.shown(&action.name), reason));
        }
        Ok(differing)
    }

    async fn take_step<'p>(
        &self,
        phase: Phase,
        action: &'p Action,
        index: usize,
    ) -> (&'p Action, Result<Outcome>) {
        let sftp = &self.sessions[index % self.sessions.len()];
        let mut attempts = 0;
        loop {
            let result = Box::pin(self.attempt(phase, sftp, action)).await;
            attempts += 1;
            if attempts == ATTEMPTS || !result.as_ref().is_err_and(is_contention) {
                return (action, result);
            }
        }
    }

    async fn attempt(&self, phase: Phase, sftp: &Arc<Sftp>, action: &Action) -> Result<Outcome> {
        use Direction::{Down, Up};
        let (local, remote) = self.survey.paths(&action.name)?;
        let (local, remote, done) = (&*local, &*remote, |()| Outcome::Done(0));
        let done_if = |changed| if changed { Outcome::Done(0) } else { Outcome::Unchanged };
        match (phase, self.survey.direction) {
            (Phase::CompareFiles, _) => self.compare(sftp, action, local, remote).await,
            (Phase::MakeDirectories, Up) => {
                self.make_remote_directory(sftp, action, remote).await.map(done)
            }
            (Phase::MakeDirectories, Down) => self.make_local_directory(local).map(done),
            (Phase::CopyFiles, Up) => {
                self.upload_file(sftp, action, local, remote).await.map(Outcome::Done)
            }
            (Phase::CopyFiles, Down) => {
                self.download_file(sftp, action, local, remote).await.map(Outcome::Done)
            }
            (Phase::CopyLinks, Up) => {
                self.upload_link(sftp, action, local, remote).await.map(done_if)
            }
            (Phase::CopyLinks, Down) => self.download_link(sftp, local, remote).await.map(done_if),
            (Phase::FinishDirectories, Up) => {
                self.finish_remote_directory(sftp, action, remote).await.map(done)
            }
            (Phase::FinishDirectories, Down) => {
                self.finish_local_directory(action, local).map(done)
            }
        }
    }

    async fn compare(
        &self,
        sftp: &Arc<Sftp>,
        action: &Action,
        local: &std::path::Path,
        remote: &str,
    ) -> Result<Outcome> {
        let size = action.source.size;
        // A copy that may be replaced need not be readable. A source that is not fails later.
        let Ok(file) = sys::fs::open_no_follow(local) else { return Ok(Outcome::Differs) };
        match self.agrees(sftp, (&Arc::new(file), local), remote, size).await {
            Ok(true) => {
                self.meter.add(0, size);
                Ok(Outcome::Unchanged)
            }
            Err(error) if !concerns_one_file(&error) => Err(error),
            _ => Ok(Outcome::Differs),
        }
    }
}

/// Such an error need not fail the rest of a tree.
fn concerns_one_file(error: &Error) -> bool {
    use ErrorKind::{Conflict, NotFound, PermissionDenied, Unsupported};
    matches!(error.kind(), Conflict | NotFound | PermissionDenied | Unsupported)
}

fn total_size(files: &[&Action]) -> u64 {
    files.iter().fold(0, |sum, file| sum.saturating_add(file.source.size))
}

fn by_depth(directories: Vec<&Action>) -> Vec<Vec<&Action>> {
    let mut levels: Vec<Vec<&Action>> = Vec::new();
    for directory in directories {
        let depth = directory.name.split('/').count() - usize::from(directory.name.is_empty());
        levels.resize(levels.len().max(depth + 1), Vec::new());
        levels[depth].push(directory);
    }
    levels
}
