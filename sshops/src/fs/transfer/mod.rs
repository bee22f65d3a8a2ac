//! Uploads and downloads of files and trees.

mod copier;
mod download;
mod local;
mod meter;
mod plan;
mod schedule;
mod survey;
mod upload;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use copier::Copier;
use meter::Meter;
pub use meter::Progress;
pub(super) use survey::Direction;
use survey::Survey;

use super::admit;
use super::context::Fs;
use super::skipped::Skipped;
use crate::error::{Effect, Result};
use crate::policy::{Action, Operation, Ticket, real_local_path};
use crate::util::{awaitable, epoch_seconds};

/// What a [`Transfer`] did.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    #[serde(deserialize_with = "super::serde_forms::unchecked")]
    pub unchecked: Vec<&'static str>,
}

/// See [`Fs::upload`] and [`Fs::download`].
///
/// Each file arrives whole or not at all. Modes, times, symlinks and empty directories are kept,
/// and a file that is replaced keeps its owner and mode. In a tree, files with equal size and time
/// are skipped. A single file is skipped only if its content is equal too.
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
        self.local = real_local_path(&local).map_err(|error| local::unusable(&local, error))?;
        let operation = Operation {
            local_path: Some(self.local.clone()),
            ..self.fs.operation(action, &self.remote)?
        };
        let meter = Meter::new(self.on_progress.take());
        self.fs
            .host
            .gated(operation, |ticket| Box::pin(self.transfer(ticket, &local, &meter)))
            .await
    }

    /// `given` is the local path before its links were followed.
    async fn transfer(&self, ticket: Ticket, given: &Path, meter: &Meter) -> Result<Transferred> {
        let (fs, started) = (&self.fs, Instant::now());
        let prepare = async {
            // A refusal that needs no look at the host comes before any connection.
            if !ticket.needs_paths(&ticket.operation) {
                ticket.check(&ticket.operation)?;
            }
            let sftp = fs.sftp().await?;
            let survey =
                Survey::take(&sftp, self.direction, given, &self.local, &self.remote, meter);
            let mut survey = meter.watchdog.watch(fs, &sftp, Box::pin(survey)).await?;
            let (source, destination) = survey.take_listings();
            let rules = plan::Rules { verify: self.verify, now: epoch_seconds() };
            let actions = plan::compare(source, &destination, rules);
            survey.require_root(&actions)?;
            self.admit(&ticket, &survey, &actions).await?;
            Ok::<_, crate::Error>((sftp, survey, actions))
        };
        let (sftp, survey, actions) =
            prepare.await.map_err(|error| error.with_effect(Effect::Nothing))?;

        let mut copier = Copier::new(fs, sftp.clone(), &survey, self.verify, meter);
        let mut tally =
            schedule::Tally { skipped: survey.unreadable.clone(), ..Default::default() };
        let copied =
            meter.watchdog.watch(fs, &sftp, Box::pin(copier.carry_out(&actions, &mut tally))).await;
        let (files, bytes) = (tally.files, tally.bytes);
        if let Err(error) = copied {
            let effect = match error.effect() {
                Effect::Nothing if tally.changed_something => Effect::Happened,
                // Other files were under way.
                Effect::Nothing
                    if actions.iter().filter(|action| action.step.changes()).count() > 1 =>
                {
                    Effect::Unknown
                }
                effect => effect,
            };
            return Err(match files {
                0 => error.with_effect(effect),
                _ => error
                    .with_effect(effect)
                    .context(format!("stopped after {files} whole files; run it again to go on")),
            });
        }
        let mut skipped = tally.skipped;
        skipped.sort_by(|a, b| (a.is_unchanged(), &a.path).cmp(&(b.is_unchanged(), &b.path)));
        let duration = started.elapsed().as_millis() as f64 / 1000.0;
        Ok(Transferred { files, bytes, duration, skipped, unchecked: copier.unchecked() })
    }

    async fn admit(
        &self,
        ticket: &Ticket,
        survey: &Survey,
        actions: &[plan::Action],
    ) -> Result<()> {
        if !ticket.has_policy() {
            return Ok(());
        }
        let mut root = Operation { path: Some(survey.remote.clone()), ..ticket.operation.clone() };
        self.fs.resolve_for(ticket, &mut root, true).await?;
        for action in actions.iter().filter(|action| action.step.concerns_source()) {
            let local_path = Some(survey.paths(&action.name)?.0);
            ticket.check(&Operation { local_path, ..admit::below(&root, &action.name) })?;
        }
        ticket.approve().await
    }
}
