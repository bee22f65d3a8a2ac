//! Commands that outlive the connection and the client. Start one with
//! [`Command::detach`](crate::Command::detach).
//!
//! A job's record and log live on the host, under `~/.local/state/sshops/jobs`, so any sshops
//! process can find it. Ended jobs are removed after seven days, when another one starts.
//!
//! ```no_run
//! # use std::time::Duration;
//! # async fn run(host: sshops::Host) -> sshops::Result<()> {
//! let job = host.shell("make world").detach().await?;
//! let status = job.status().wait(Duration::from_secs(3600)).await?;
//! println!("{:?}: {}", status.info.exit_code, String::from_utf8_lossy(&status.output));
//! # Ok(()) }
//! ```

mod inside;
pub(crate) mod record;
mod script;
mod secrets;
mod start;

use std::time::Duration;

use tokio::time::Instant;

#[cfg(feature = "frontend")]
pub(crate) use record::ENDS_AT_LOGOUT;
pub use record::{JobInfo, JobState, JobStatus};
use script::Store;
pub(crate) use secrets::recall_if_named;
pub(crate) use start::start;

use crate::Host;
use crate::error::{Effect, ErrorKind, Result, bail, err};
use crate::exec::{self, Elevation, Sudo, Whom};
use crate::mask::MARGIN;
use crate::policy::{Action, Operation, Ticket};
#[cfg(feature = "frontend")]
use crate::script::{Script, source};
use crate::util::{awaitable, deadline};

#[cfg(feature = "frontend")]
pub(crate) const ROOT: &str = "~/.local/state/sshops/jobs";
const DEFAULT_OUTPUT: usize = 64 << 10;
const MAX_OUTPUT: usize = 64 << 20;
/// Enough to see a password that lies across the edge of a page.
const PASSWORD_MARGIN: usize = 256;
/// A wait is made of such turns, so that one whose client has died does not linger on the host.
const TURN: Duration = Duration::from_secs(30);

/// How much of the log is searched for `wait_for` at a time, and how much of one line.
const SCAN_PAGE: usize = 4 << 20;
const SCAN_LINE: usize = 64 << 10;

pub(crate) fn line_pattern(pattern: &str) -> Result<regex::bytes::Regex> {
    regex::bytes::Regex::new(pattern)
        .map_err(|error| err!(InvalidInput, "wait_for is not a regular expression: {error}"))
}

/// A job on a host. Dropping the handle does nothing to the job.
#[derive(Clone, Debug)]
pub struct Job {
    pub(crate) host: Host,
    id: String,
}

impl Job {
    pub(crate) fn new(host: Host, id: String) -> Self {
        Self { host, id }
    }

    /// The id by which [`Host::job`] finds it again.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its state and the end of its output.
    pub fn status(&self) -> GetStatus {
        GetStatus {
            job: self.clone(),
            wait: Duration::ZERO,
            offset: None,
            max_output: DEFAULT_OUTPUT,
            until_output: false,
            wait_for: None,
            margin: 0,
        }
    }

    /// Ends all its processes: TERM, then KILL, then a check. A job that has ended stays as it is.
    pub fn stop(&self) -> StopJob {
        StopJob(self.clone())
    }

    /// See `sample.sh`. The caller has just read the job's status, so the policy allows this.
    #[cfg(feature = "frontend")]
    pub(crate) async fn sample(&self, bytes: std::ops::Range<u64>, words: &str) -> Result<Vec<u8>> {
        let script = Script::new("job", source!("sample.sh")).path("~").arg(self.folder().await?);
        let script = script.args([bytes.start, bytes.end]).arg(words);
        Ok(script.run_for(self.host.peer.machine(), 8 << 20).await?.take("sample")?.body)
    }

    /// Below [`ROOT`] on the host.
    #[cfg(feature = "frontend")]
    pub(crate) async fn folder(&self) -> Result<String> {
        Ok(Store::of(&self.host.peer).await?.folder + &self.id)
    }

    fn operation(&self, action: Action) -> Operation {
        Operation { detail: Some(format!("job {}", self.id)), ..self.host.operation(action) }
    }
}

/// See [`Job::stop`].
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct StopJob(Job);

awaitable!(StopJob => JobInfo);

impl StopJob {
    async fn run(self) -> Result<JobInfo> {
        let Self(job @ Job { host, .. }) = &self;
        let work = async |ticket: Ticket| {
            ticket.admit().await?;
            let info = self.info().await.map_err(|error| error.with_effect(Effect::Nothing))?;
            let is_inside = host.peer.inside().is_some();
            if info.state == JobState::Lost && is_inside {
                // Its runner on the host may have been killed alone.
                Box::pin(inside::stop(&host.peer, &job.id, info.user.clone(), false)).await?;
            }
            if info.state != JobState::Running {
                return Ok(info);
            } else if info.sudo == Sudo::Never || is_inside {
                return self.stop(info).await;
            }
            // Only the record shows that this takes sudo, so that is a call of its own.
            let with_sudo =
                Operation { sudo: true, user: info.user.clone(), ..job.operation(Action::JobStop) };
            let stop = async |with_sudo: Ticket| {
                if with_sudo.decide(&with_sudo.operation) != ticket.decide(&ticket.operation) {
                    with_sudo.admit().await?;
                }
                self.stop(info).await
            };
            host.gated(with_sudo, stop).await
        };
        host.gated(job.operation(Action::JobStop), work).await
    }

    async fn info(&self) -> Result<JobInfo> {
        Ok(self.0.status().max_output(0).fetch(Duration::ZERO).await?.info)
    }

    async fn stop(&self, info: JobInfo) -> Result<JobInfo> {
        let Self(Job { host: Host { peer, .. }, id }) = self;
        let elevation = (info.sudo == Sudo::Always).then(Elevation::root);
        let store = Store::of(peer).await?;
        let stopping = || store.script("stopping", id).elevated(elevation.clone());
        if let Ok(pid @ 2..) =
            stopping().run(store.host).await?.take("stopping").and_then(|it| it.number(0))
        {
            let (mut gone, mut user) = (Ok(true), info.user);
            if peer.inside().is_some() {
                gone = match Box::pin(inside::stop(peer, id, user.take(), true)).await {
                    // Only the end of its runner then shows that it has ended.
                    Ok(None) => stopping().run(store.host).await.map(|it| !it.has("stopping")),
                    gone => gone.map(|gone| gone == Some(true)),
                };
            }
            let elevation = elevation.or(user.map(Elevation::user));
            let whom = Whom { elevation, may_be_root: info.sudo == Sudo::Auto, hangs_up: false };
            if gone == Ok(true) {
                gone = exec::stop_processes(store.host, vec![pid], whom).await;
            }
            let verb = if gone == Ok(true) { "stopped" } else { "stop_failed" };
            let recorded = store.script(verb, id).run(store.host).await;
            if !gone? {
                let left = err!(
                    CommandFailed,
                    "some processes of job {id} outlived TERM and KILL. Look at them with ps"
                );
                return Err(left.with_effect(Effect::Unknown));
            }
            recorded?;
        }
        self.info().await
    }
}

/// See [`Job::status`].
#[derive(Clone, Debug)]
#[must_use = "does nothing until awaited"]
pub struct GetStatus {
    job: Job,
    wait: Duration,
    offset: Option<u64>,
    max_output: usize,
    until_output: bool,
    wait_for: Option<String>,
    /// The output is fetched with so much more on each side.
    margin: usize,
}

awaitable!(GetStatus => JobStatus);

impl GetStatus {
    /// Waits up to `limit`, and returns as soon as the job ends.
    pub fn wait(self, limit: Duration) -> Self {
        Self { wait: limit, ..self }
    }

    /// Also ends the wait when the log has grown past the offset. That is how to follow a log.
    pub fn until_output(self) -> Self {
        Self { until_output: true, offset: self.offset.or(Some(0)), ..self }
    }

    /// Also ends the wait when a line matches this regular expression, even one that was there
    /// already. With an offset, only what follows it counts. See [`JobStatus::matched`].
    pub fn wait_for(self, pattern: impl Into<String>) -> Self {
        Self { wait_for: Some(pattern.into()), ..self }
    }

    /// Gives the output with a margin on each side, and unmasked: see [`JobStatus::narrow`].
    pub(crate) fn with_margin(self) -> Self {
        let margin = if self.job.host.peer.vault().is_some() { MARGIN } else { PASSWORD_MARGIN };
        Self { margin, ..self }
    }

    /// Gives the log from this byte on, where the default is its end.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset: Some(offset.min(i64::MAX as u64)), ..self }
    }

    /// Gives at most this many bytes of the log. The default is 64 KiB, and the most is 64 MiB.
    pub fn max_output(self, bytes: usize) -> Self {
        Self { max_output: bytes.min(MAX_OUTPUT), ..self }
    }

    async fn run(self) -> Result<JobStatus> {
        let Job { host, .. } = &self.job;
        let work = async {
            match host.peer.vault().is_some() && self.margin == 0 {
                true => Box::pin(self.masked()).await,
                false => self.unmasked().await,
            }
        };
        host.guarded(self.job.operation(Action::JobRead), work).await
    }

    async fn unmasked(&self) -> Result<JobStatus> {
        let Some(pattern) = &self.wait_for else { return self.await_news().await };
        self.job.host.peer.refuse_placeholder(pattern, "a pattern")?;
        let matched = self.await_line(&line_pattern(pattern)?).await?;
        Ok(JobStatus { matched, ..self.fetch(Duration::ZERO).await? })
    }

    async fn masked(&self) -> Result<JobStatus> {
        let (until, mut seen) = (deadline(self.wait), self.offset.unwrap_or(0));
        loop {
            let mut wait = until.saturating_duration_since(Instant::now());
            // With a margin in front, there would always be output already.
            if self.until_output && self.wait_for.is_none() {
                let news = self.job.status().offset(seen).max_output(1).until_output();
                news.wait(std::mem::take(&mut wait)).await_news().await?;
            }
            let asked = Self { wait, until_output: false, ..self.clone() }.with_margin();
            let mut status = asked.unmasked().await?;
            let mut masker = self.job.host.peer.masker().for_command(&status.info.command);
            status.narrow(self.offset, self.max_output, &mut masker);
            status.matched = status.matched.map(|line| status.info.masked_line(&line, &mut masker));
            // The end of the log is held back while it may be the start of a secret.
            let is_held = status.output.is_empty() && status.info.state == JobState::Running;
            if !self.until_output || !is_held || Instant::now() >= until {
                return Ok(status);
            }
            seen = status.log_size;
        }
    }

    async fn await_line(&self, pattern: &regex::bytes::Regex) -> Result<Option<String>> {
        let (until, mut offset) = (deadline(self.wait), self.offset.unwrap_or(0));
        // Starts with the last line so far, which may have had no end yet.
        let mut text = Vec::new();
        loop {
            let next = self.job.status().offset(offset).max_output(SCAN_PAGE).until_output();
            let next = next.wait(until.saturating_duration_since(Instant::now()));
            let page = next.await_news().await?;
            text.extend_from_slice(&page.output);
            let lines = text.split_inclusive(|&byte| byte == b'\n');
            let mut lines = lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line));
            let is_match =
                |line: &&[u8]| pattern.is_match(line.strip_suffix(b"\r").unwrap_or(line));
            if let Some(line) = lines.find(is_match) {
                return Ok(Some(String::from_utf8_lossy(line).trim_end().to_owned()));
            }
            offset = page.next_offset();
            let has_ended = page.info.state != JobState::Running && offset >= page.log_size;
            if has_ended || Instant::now() >= until {
                return Ok(None);
            }
            let line_start = memchr::memrchr(b'\n', &text).map_or(0, |at| at + 1);
            text.drain(..line_start.max(text.len().saturating_sub(SCAN_LINE)));
        }
    }

    async fn await_news(&self) -> Result<JobStatus> {
        let (until, mut retried) = (deadline(self.wait), false);
        loop {
            let status =
                match self.fetch(until.saturating_duration_since(Instant::now()).min(TURN)).await {
                    Err(error)
                        if error.kind() == ErrorKind::Disconnected
                            && !std::mem::replace(&mut retried, true) =>
                    {
                        continue;
                    }
                    status => status?,
                };
            let has_news = status.info.state != JobState::Running
                || (self.until_output && !status.output.is_empty());
            if has_news || Instant::now() >= until {
                return Ok(status);
            }
            retried = false;
        }
    }

    async fn fetch(&self, wait: Duration) -> Result<JobStatus> {
        let Job { host, id } = &self.job;
        if id.is_empty()
            || id.len() > 64
            || !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        {
            bail!(InvalidInput, "{id:?} is not a job id. Starting or listing jobs gives them");
        }
        let offset = self.offset.map_or("-1".to_owned(), |offset| {
            offset.saturating_sub(self.margin as u64).to_string()
        });
        let most = self.max_output + 2 * self.margin;
        let store = Store::of(&host.peer).await?;
        let show = store.script("show", id).arg(offset).arg(most);
        let show = show.arg(wait.as_millis().div_ceil(100)).arg(self.until_output);
        let show = show.timeout(host.peer.operation_timeout().saturating_add(wait * 2));
        let said = show.run_for(store.host, most).await?;
        let jobs = said.0.iter().filter(|it| it.kind == "job");
        jobs.for_each(|job| secrets::recall(&host.peer, &job.text(3)));
        let mut status = record::status(said)?;
        status.info.command = host.peer.result_masker().for_messages().text(&status.info.command);
        Ok(status)
    }
}

/// See [`Host::jobs`].
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct ListJobs {
    host: Host,
}

awaitable!(ListJobs => Vec<JobInfo>);

impl ListJobs {
    pub(crate) fn new(host: Host) -> Self {
        Self { host }
    }

    async fn run(self) -> Result<Vec<JobInfo>> {
        let host = &self.host;
        let list = async {
            let store = Store::of(&host.peer).await?;
            let listed = store.script("list", "").run_for(store.host, MAX_OUTPUT).await?;
            let warn = |error: &_| tracing::warn!("{}: {error}", host.name());
            let mut jobs: Vec<_> = listed
                .0
                .iter()
                .filter_map(|job| record::info(job).inspect_err(warn).ok())
                .collect();
            jobs.sort_by_key(|job| job.started);
            let mut masker = host.peer.result_masker().for_messages();
            jobs.iter_mut().for_each(|job| job.command = masker.text(&job.command));
            Ok(jobs)
        };
        host.guarded(host.operation(Action::JobRead), list).await
    }
}
