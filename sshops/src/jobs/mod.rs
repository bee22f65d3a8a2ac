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

mod record;
mod start;

use std::time::Duration;

use tokio::time::Instant;

use record::Fields;
pub use record::{JobInfo, JobState};
pub(crate) use start::start;

use crate::error::{ErrorKind, Result, bail, err};
use crate::exec::{self, Spec, Sudo};
use crate::policy::{Action, Operation};
use crate::util::{awaitable, deadline};
use crate::{Host, Output, quote};

pub(crate) const ROOT: &str = "~/.local/state/sshops/jobs";
const DEFAULT_OUTPUT: usize = 64 << 10;
const MAX_OUTPUT: usize = 64 << 20;
/// Room for a record and its command.
const OVERHEAD: usize = 256 << 10;
/// A wait is made of such turns, so that one whose client has died does not linger on the host.
const TURN: Duration = Duration::from_secs(30);

fn script(host: &Host, verb: &str, id: &str, args: &[&str], as_root: bool) -> Spec {
    let args = format!("{} {verb} {}", quote::path(ROOT), quote::words([id].iter().chain(args)));
    Spec::script(
        &format!("job {verb} {id}"),
        include_str!("jobs.sh"),
        &args,
        as_root,
        host.peer.pool.timeouts.operation,
    )
}

fn succeeded(id: &str, output: Output) -> Result<Output> {
    if output.status().code() == Some(71) {
        bail!(NotFound, "there is no job {id:?}. List the host's jobs to see which there are");
    }
    match output.failure("the job helper") {
        Some(error) if error.kind() == ErrorKind::CommandFailed => bail!(Io, "{error}"),
        failure => failure.map_or(Ok(output), Err),
    }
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
        }
    }

    /// Ends all its processes: TERM, then KILL, then a check. A job that has ended stays as it is.
    pub fn stop(&self) -> StopJob {
        StopJob(self.clone())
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
        let Self(job @ Job { host, id }) = &self;
        let stop = async {
            let info = job.status().max_output(0).fetch(Duration::ZERO).await?.info;
            if info.state != JobState::Running {
                return Ok(info);
            }
            let as_root = info.sudo == Sudo::Always;
            let marked = succeeded(
                id,
                exec::run(&host.peer, script(host, "stopping", id, &[], as_root), 4096).await?,
            )?;
            if let Ok(pid @ 2..) = String::from_utf8_lossy(marked.stdout()).trim().parse() {
                if !exec::stop_processes(&host.peer, vec![pid], as_root, info.sudo == Sudo::Auto)
                    .await?
                {
                    bail!(
                        CommandFailed,
                        "some processes of job {id} outlived TERM and KILL. Look at them with ps"
                    );
                }
                succeeded(
                    id,
                    exec::run(&host.peer, script(host, "stopped", id, &[], false), 4096).await?,
                )?;
            }
            Ok(job.status().max_output(0).fetch(Duration::ZERO).await?.info)
        };
        host.guarded(job.operation(Action::JobStop), stop).await
    }
}

/// A job's state, with a part of its log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobStatus {
    /// The state.
    pub info: JobInfo,
    /// A part of the log, which holds both streams.
    pub output: Vec<u8>,
    /// Where in the log `output` starts.
    pub offset: u64,
    /// The size of the whole log so far.
    pub log_size: u64,
}

impl JobStatus {
    /// Where in the log `output` ends.
    pub fn next_offset(&self) -> u64 {
        self.offset.saturating_add(self.output.len() as u64)
    }
}

/// See [`Job::status`].
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct GetStatus {
    job: Job,
    wait: Duration,
    offset: Option<u64>,
    max_output: usize,
    until_output: bool,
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

    /// Gives the log from this byte on, where the default is its end.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset: Some(offset.min(i64::MAX as u64)), ..self }
    }

    /// Gives at most this many bytes of the log. The default is 64 KiB, and the most is 64 MiB.
    pub fn max_output(self, bytes: usize) -> Self {
        Self { max_output: bytes.min(MAX_OUTPUT), ..self }
    }

    async fn run(self) -> Result<JobStatus> {
        let wait = async {
            let (until, mut retried) = (deadline(self.wait), false);
            loop {
                let status = match self
                    .fetch(until.saturating_duration_since(Instant::now()).min(TURN))
                    .await
                {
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
        };
        self.job.host.guarded(self.job.operation(Action::JobRead), wait).await
    }

    async fn fetch(&self, wait: Duration) -> Result<JobStatus> {
        let Job { host, id } = &self.job;
        if id.is_empty()
            || id.len() > 64
            || !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        {
            bail!(InvalidInput, "{id:?} is not a job id. Starting or listing jobs gives them");
        }
        let offset = self.offset.map_or("-1".to_owned(), |offset| offset.to_string());
        let args = [
            offset,
            self.max_output.to_string(),
            wait.as_millis().div_ceil(100).to_string(),
            self.until_output.to_string(),
        ];
        let mut spec = script(host, "show", id, &args.each_ref().map(String::as_str), false);
        spec.timeout = spec.timeout.map(|limit| limit.saturating_add(wait * 2));
        let shown = succeeded(id, exec::run(&host.peer, spec, self.max_output + OVERHEAD).await?)?;
        let mut parts = shown.stdout().splitn(3, |&byte| byte == 0);
        let (Some(header), Some(command), Some(output)) =
            (parts.next(), parts.next(), parts.next())
        else {
            return Err(err!(Io, "the host gave no record for job {id}"));
        };
        let header = String::from_utf8_lossy(header);
        let fields = Fields::parse(&header);
        let number = |key| fields.number(key, 0).unwrap_or(0);
        Ok(JobStatus {
            info: fields.info(command)?,
            output: output.to_vec(),
            offset: number("offset"),
            log_size: number("size"),
        })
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
            let listed = succeeded(
                "",
                exec::run(&host.peer, script(host, "list", "", &[], false), MAX_OUTPUT).await?,
            )?;
            let parts: Vec<_> = listed.stdout().split(|&byte| byte == 0).collect();
            let infos = parts
                .chunks_exact(2)
                .map(|job| Fields::parse(&String::from_utf8_lossy(job[0])).info(job[1]));
            let mut jobs: Vec<_> = infos
                .filter_map(|info| {
                    info.inspect_err(|error| tracing::warn!("{}: {error}", host.name())).ok()
                })
                .collect();
            jobs.sort_by_key(|job| job.started);
            Ok(jobs)
        };
        host.guarded(host.operation(Action::JobRead), list).await
    }
}
