//! Carries out a plan: in which order, and how much at once.

use futures::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;

use super::copier::{Copier, SMALL};
use super::plan::{Action, SPECIAL, Step, by_depth};
use super::remote::{Need, Remote};
use super::side::{Place, Side};
use super::survey::Survey;
use super::tally::Tally;
use super::{download, upload};
use crate::error::{Effect, Error, ErrorKind, Result, err};
use crate::fs::skipped::{Skipped, UNCHANGED};
use crate::fs::temporary::is_contention;
use crate::remote_path::split;
use crate::util::paced;

const SMALL_FILES_PER_SESSION: usize = 128;
/// For steps that hold no file open while they wait. A longer backlog costs the host more than it saves.
const QUICK_STEPS_AT_ONCE: usize = 2560;
const LARGER_FILES_AT_ONCE: usize = 32;
const EXTRA_SESSIONS: usize = 3;
/// For one file, while other writes to it get in the way.
const ATTEMPTS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    CompareFiles,
    /// Finds the files that cannot be read, before anything is written.
    ProbeFiles,
    MakeDirectories,
    CopyFiles,
    CopyLinks,
    /// Sets a new directory's mode and time, once nothing more is written into it, and any mode that
    /// has changed.
    SetAttributes,
}

enum Outcome {
    /// With the bytes copied.
    Done(u64),
    Unchanged,
    /// A later phase has work to do.
    Pending,
}

impl Copier<'_> {
    pub(super) async fn carry_out(&self, survey: &Survey, tally: &mut Tally) -> Result<()> {
        let actions = &survey.actions;
        let with_step = |step| Vec::from_iter(actions.iter().filter(|action| action.step == step));
        for action in actions {
            match action.step {
                Step::Skip(reason) => {
                    tally.is_incomplete |= reason != SPECIAL;
                    tally.skipped.push(Skipped::new(&action.name, reason));
                }
                Step::KeepFile if !action.sets_mode => {
                    tally.skipped.push(Skipped::new(&action.name, UNCHANGED))
                }
                _ => {}
            }
        }
        let all_files = Vec::from_iter(actions.iter().filter(|action| action.step.copies_file()));
        self.meter.expect(all_files.len() as u64, total_size(&all_files));

        let doubtful = with_step(Step::CopyFileIfDifferent);
        self.provide_express(doubtful.len()).await;
        let mut files = with_step(Step::CopyFile);
        files.extend(self.each_file(&doubtful, Phase::CompareFiles, tally).await?);
        let doomed = &survey.pruning.doomed;
        if self.options.dry_run || !doomed.is_empty() {
            files = self.each(&files, QUICK_STEPS_AT_ONCE, Phase::ProbeFiles, tally).await?;
        }
        tally.has_begun = true;
        let new_directories = with_step(Step::MakeDirectory);
        if self.options.dry_run {
            self.each(&new_directories, 1, Phase::MakeDirectories, tally).await?;
        } else {
            self.prepare(actions, &files, &new_directories, tally).await?;
        }
        self.each_file(&files, Phase::CopyFiles, tally).await?;
        // Links come after all else, so that nothing is ever written through one.
        self.each(&with_step(Step::CopyLink), SMALL_FILES_PER_SESSION, Phase::CopyLinks, tally)
            .await?;

        let is_kept =
            |action: &&Action| matches!(action.step, Step::KeepFile | Step::KeepDirectory);
        let mut unfinished = new_directories;
        unfinished.extend(actions.iter().filter(is_kept).filter(|action| action.sets_mode));
        // Innermost first, since a mode may close a directory.
        for mut level in self.levels(&unfinished).into_iter().rev() {
            level.reverse();
            self.each(&level, QUICK_STEPS_AT_ONCE, Phase::SetAttributes, tally).await?;
        }
        self.delete(doomed, tally).await
    }

    fn hosts(&self) -> impl Iterator<Item = &Remote> {
        [self.from, self.to].into_iter().filter_map(Side::host)
    }

    /// Few files are not worth the wait.
    async fn provide_express(&self, files: usize) {
        if files > SMALL_FILES_PER_SESSION {
            futures::future::join_all(self.hosts().map(|host| host.provide(Need::Express))).await;
        }
    }

    /// Parents come first. A server that keeps the order of requests can take all levels at once.
    fn levels<'p>(&self, actions: &[&'p Action]) -> Vec<Vec<&'p Action>> {
        let levels = by_depth(actions.iter().copied(), |action| &action.name);
        match self.to.host().is_some_and(|host| host.sftp.is_openssh()) {
            true => vec![levels.concat()],
            false => levels,
        }
    }

    /// Makes room and directories for `files`, and gets the sessions that they need.
    async fn prepare(
        &self,
        actions: &[Action],
        files: &[&Action],
        directories: &[&Action],
        tally: &mut Tally,
    ) -> Result<()> {
        let make_directories = async {
            // This comes first, since the leftovers may be what fills the disk.
            self.sweep(actions, files).await?;
            for level in self.levels(directories) {
                self.each(&level, QUICK_STEPS_AT_ONCE, Phase::MakeDirectories, tally).await?;
            }
            Ok::<_, Error>(())
        };
        let sessions = async {
            self.provide_express(files.len()).await;
            let slow = Vec::from_iter(files.iter().copied().filter(|file| !self.is_quick(file)));
            let for_many = (slow.len() > SMALL_FILES_PER_SESSION).then_some(EXTRA_SESSIONS);
            let for_many = for_many.map_or(Need::Nothing, Need::Sessions);
            if let Some(host) = self.to.host() {
                host.provide(match Need::to_send(total_size(&slow)) {
                    // Shells need some of the connection's sessions too.
                    Need::Sessions(_) if files.len() > 1 => Need::Sessions(EXTRA_SESSIONS),
                    Need::Nothing => for_many,
                    need => need,
                })
                .await;
            } else if let Some(host) = self.from.host() {
                host.provide(for_many).await;
            }
        };
        let (acls, (), made) =
            tokio::join!(biased; self.survey_acls(files), sessions, make_directories);
        made?;
        let _ = self.acls.set(acls?);
        Ok(())
    }

    /// Whether the file is copied without a handle being held.
    fn is_quick(&self, file: &Action) -> bool {
        file.source.size <= SMALL
            && file.existing.is_none()
            && !self.options.verify
            && self.hosts().all(Remote::has_express)
    }

    async fn each_file<'p>(
        &self,
        files: &[&'p Action],
        phase: Phase,
        tally: &mut Tally,
    ) -> Result<Vec<&'p Action>> {
        let sessions = self.hosts().map(|host| host.sessions().count()).max().unwrap_or(1);
        let (mut quick, mut small, mut larger) = (Vec::new(), Vec::new(), Vec::new());
        for &file in files {
            match file.source.size <= SMALL {
                true if phase == Phase::CompareFiles || self.is_quick(file) => quick.push(file),
                true => small.push(file),
                false => larger.push(file),
            }
        }
        let mut pending = self.each(&quick, QUICK_STEPS_AT_ONCE, phase, tally).await?;
        pending.extend(self.each(&small, SMALL_FILES_PER_SESSION * sessions, phase, tally).await?);
        pending.extend(self.each(&larger, LARGER_FILES_AT_ONCE, phase, tally).await?);
        Ok(pending)
    }

    /// Gives the actions that are left to a later phase.
    async fn each<'p>(
        &self,
        actions: &[&'p Action],
        at_once: usize,
        phase: Phase,
        tally: &mut Tally,
    ) -> Result<Vec<&'p Action>> {
        let is_reachable = |action: &&Action| {
            tally.is_reachable(&action.name) && !tally.unmade.contains(&action.name)
        };
        let actions: Vec<_> = actions.iter().copied().filter(is_reachable).collect();
        let mut results = paced(actions.len())
            .map(|index| {
                let step = self.take_step(phase, actions[index], index);
                match actions[index].source.size <= SMALL {
                    true => unconstrained(step).left_future(),
                    false => step.right_future(),
                }
            })
            .buffer_unordered(at_once);
        let mut pending = Vec::new();
        while let Some((action, result)) = results.next().await {
            let is_file_done = action.step.copies_file() && !matches!(result, Ok(Outcome::Pending));
            self.meter.add(is_file_done.into(), 0);
            match result {
                Ok(Outcome::Done(bytes)) => self.note_done(action, phase, bytes, tally),
                Ok(Outcome::Pending) => pending.push(action),
                Ok(Outcome::Unchanged) => self.note_skipped(action, UNCHANGED.to_owned(), tally),
                Err(error) if action.name.is_empty() || !concerns_one_file(&error) => {
                    return Err(error);
                }
                Err(error) if phase == Phase::ProbeFiles && self.options.delete => {
                    let why = "delete needs the whole source. Make it readable, or exclude it";
                    return Err(err!(
                        PermissionDenied,
                        "{error}. Nothing was changed, since {why}"
                    )
                    .with_effect(Effect::Nothing));
                }
                Err(_) if !tally.is_reachable(&action.name) => {}
                Err(error) => {
                    tally.is_incomplete = true;
                    tally.changed_something |= self.is_in_place(action);
                    let is_directory = phase == Phase::MakeDirectories;
                    tally.unmade.extend(is_directory.then(|| action.name.clone()));
                    self.note_skipped(action, error.to_string(), tally);
                }
            }
        }
        Ok(pending)
    }

    fn note_done(&self, action: &Action, phase: Phase, bytes: u64, tally: &mut Tally) {
        tally.changed_something |= !self.options.dry_run;
        tally.files += u64::from(phase == Phase::CopyFiles);
        tally.bytes += bytes;
        let is_single_file =
            action.name.is_empty() && action.source.kind != crate::fs::FileType::Dir;
        let root = is_single_file.then(|| self.to.root());
        let name = root.as_deref().map_or(&*action.name, |root| split(root).1);
        match action.existing {
            Some(_) => tally.updated.add(name, action.source.kind),
            None if phase != Phase::SetAttributes => tally.added.add(name, action.source.kind),
            None => {}
        }
    }

    /// The root goes by the source's path.
    fn note_skipped(&self, action: &Action, reason: String, tally: &mut Tally) {
        let name = if action.name.is_empty() { self.from.root() } else { action.name.clone() };
        tally.skipped.push(Skipped::new(name, reason));
    }

    async fn take_step<'p>(
        &self,
        phase: Phase,
        action: &'p Action,
        index: usize,
    ) -> (&'p Action, Result<Outcome>) {
        // Directories rely on the order of one session.
        let turn =
            if matches!(phase, Phase::MakeDirectories | Phase::SetAttributes) { 0 } else { index };
        let mut attempts = 0;
        loop {
            let result = self.attempt(phase, action, turn, attempts == 0).await;
            attempts += 1;
            if attempts == ATTEMPTS || !result.as_ref().is_err_and(is_contention) {
                return (action, result);
            }
        }
    }

    async fn attempt(
        &self,
        phase: Phase,
        action: &Action,
        turn: usize,
        is_first: bool,
    ) -> Result<Outcome> {
        let (from, to) =
            (self.from.in_turn(&action.name, turn)?, self.to.in_turn(&action.name, turn)?);
        let (places, source, done) = ((&from, &to), action.source, |()| Outcome::Done(0));
        match phase {
            Phase::CompareFiles => Box::pin(self.compare(action, places)).await,
            Phase::ProbeFiles => Box::pin(from.require_readable()).await.map(|()| Outcome::Pending),
            Phase::CopyLinks => Box::pin(self.copy_link(action, places)).await,
            Phase::CopyFiles if self.options.dry_run => Ok(Outcome::Done(source.size)),
            _ if self.options.dry_run => Ok(Outcome::Done(0)),
            Phase::MakeDirectories => Box::pin(to.make_directory(source.mode)).await.map(done),
            Phase::CopyFiles => {
                Box::pin(self.copy_file(action, places, is_first)).await.map(Outcome::Done)
            }
            Phase::SetAttributes => {
                let unkept = Box::pin(to.set_attributes(source, action.existing.is_none())).await?;
                crate::util::lock(&self.unchecked).extend(unkept);
                Ok(Outcome::Done(0))
            }
        }
    }

    async fn compare(&self, action: &Action, places: (&Place<'_>, &Place<'_>)) -> Result<Outcome> {
        match self.agree(places, action.source).await {
            Ok(true) => self.meter.add(0, action.source.size),
            Err(error) if !concerns_one_file(&error) => return Err(error),
            // A copy that may be replaced need not be readable. A source that is not fails later.
            _ => return Ok(Outcome::Pending),
        }
        if action.sets_mode && !self.options.dry_run {
            places.1.set_attributes(action.source, false).await?;
        }
        Ok(if action.sets_mode { Outcome::Done(0) } else { Outcome::Unchanged })
    }

    async fn copy_link(
        &self,
        action: &Action,
        (from, to): (&Place<'_>, &Place<'_>),
    ) -> Result<Outcome> {
        let target = from.read_link().await?;
        if action.existing.is_some() && to.read_link().await? == target {
            return Ok(Outcome::Unchanged);
        }
        match to {
            _ if self.options.dry_run => {}
            Place::Local(path) => download::make_link(&target, path)?,
            Place::Remote(at) => upload::make_link(&target, at).await?,
        }
        Ok(Outcome::Done(0))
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
