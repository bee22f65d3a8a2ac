//! What went wrong, since when, and how often. Start at [`Host::logs`](crate::Host::logs).
//!
//! The host does the sifting, and only the answer travels.
//!
//! ```no_run
//! # async fn run(host: sshops::Host) -> sshops::Result<()> {
//! let hour = std::time::Duration::from_secs(3600);
//! let errors = host.logs().unit("nginx").since(hour).pattern("upstream").await?;
//! println!("{} times, first: {:?}\n{}", errors.matches, errors.first, errors.content);
//! # Ok(()) }
//! ```

mod count_by;
mod dating;
mod follow;
mod found;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod layouts;
mod moment;
mod places;
mod query;
mod read;
mod sample;
mod sifted;
mod sources;
mod unrated;
mod window;
mod zones;
mod zoning;

use std::time::Duration;

use count_by::CountBy;
pub use follow::NewLines;
pub use found::{Count, Kind, Logs};
pub(crate) use layouts::DAY;
pub use moment::Moment;
pub use query::Level;
use query::Query;
use read::Reading;
use sample::Log;
use sources::{Found, REFUSED};
use window::Window;
pub(crate) use zones::Clock;

use crate::error::{ErrorKind, Result, bail};
use crate::exec::sudo_and_user;
use crate::fs::Skipped;
use crate::policy::{Action, Operation, Reach, Ticket};
use crate::script::source;
use crate::search::Grep;
use crate::util::{awaitable, deadline};
use crate::{Host, container, remote_path};

const DEFAULT_LINES: usize = 30;
const MAX_LINES: usize = 10_000;
const MAX_CONTEXT: usize = 100;
const MAX_LOCATED: usize = 4 << 20;
/// What a policy's rules on paths know the journal by.
pub(crate) const JOURNAL: &str = "/var/log/journal";

/// See [`Host::logs`]. Without a path, unit or container it reads the system's log, or on a
/// container that one's own.
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct ReadLogs {
    query: Query,
    /// Kinds and names, as `locate.sh` takes them. More than one is an error.
    named: Vec<(&'static str, String)>,
    since: Option<Moment>,
    until: Option<Moment>,
    lines: usize,
    context: usize,
    summary: bool,
    count_by: Option<String>,
    wait: Duration,
}

awaitable!(ReadLogs => Logs);

impl ReadLogs {
    pub(crate) fn new(host: Host) -> Self {
        Self {
            query: Query {
                host,
                elevation: None,
                pattern: String::new(),
                ignore_case: false,
                level: None,
            },
            named: Vec::new(),
            since: None,
            until: None,
            lines: DEFAULT_LINES,
            context: 0,
            summary: false,
            count_by: None,
            wait: Duration::ZERO,
        }
    }

    fn name(mut self, kind: &'static str, name: String) -> Self {
        self.named.push((kind, name));
        self
    }

    /// A file with its rotated and compressed siblings, a glob, or a folder.
    pub fn path(self, path: impl Into<String>) -> Self {
        self.name("path", path.into())
    }

    /// A systemd unit, with its instances and the units that do its work.
    pub fn unit(self, unit: impl Into<String>) -> Self {
        self.name("unit", unit.into())
    }

    /// A docker or podman container.
    pub fn container(self, container: impl Into<String>) -> Self {
        self.name("container", container.into())
    }

    /// Only lines that match this extended regular expression. Perl's `\d`, `\w` and the like work.
    pub fn pattern(self, pattern: impl Into<String>) -> Self {
        Self { query: Query { pattern: pattern.into(), ..self.query }, ..self }
    }

    /// Ignores letter case.
    pub fn ignore_case(self) -> Self {
        Self { query: Query { ignore_case: true, ..self.query }, ..self }
    }

    /// Only entries of this level or worse, with the lines that continue them. Those whose level cannot be
    /// read are counted in [`Logs::unrated`].
    pub fn level(self, level: Level) -> Self {
        Self { query: Query { level: Some(level), ..self.query }, ..self }
    }

    /// Only lines from this moment on. A line without a time belongs to the one before it.
    pub fn since(self, moment: impl Into<Moment>) -> Self {
        Self { since: Some(moment.into()), ..self }
    }

    /// Only lines up to this moment.
    pub fn until(self, moment: impl Into<Moment>) -> Self {
        Self { until: Some(moment.into()), ..self }
    }

    /// Gives this many of the newest matches. The default is 30, and the most is 10,000.
    pub fn lines(self, lines: usize) -> Self {
        Self { lines, ..self }
    }

    /// Also gives this many lines before and after each match, at most 100.
    pub fn context(self, lines: usize) -> Self {
        Self { context: lines, ..self }
    }

    /// Also counts the lines of each shape, in [`Logs::kinds`].
    pub fn summary(self) -> Self {
        Self { summary: true, ..self }
    }

    /// Also counts the matching lines by a value, in [`Logs::counts`]. Give the name of a JSON or logfmt
    /// field, or a regular expression with one group.
    pub fn count_by(self, field_or_regex: impl Into<String>) -> Self {
        Self { count_by: Some(field_or_regex.into()), ..self }
    }

    /// Waits up to `limit` for a new line that matches, across a rotation too. With
    /// [`since`](Self::since), a match from then on counts as new. It is an error if a log could not be
    /// watched to the end.
    pub fn wait(self, limit: Duration) -> Self {
        Self { wait: limit, ..self }
    }

    sudo_and_user! {
        query.elevation;
        /// Reads as root.
        sudo;
        /// Reads as this user.
        user
    }

    /// What is in the log now, and then each line that it gains.
    pub async fn follow(mut self) -> Result<(Logs, NewLines)> {
        let (host, operation) = (self.query.host.clone(), self.operation(true)?);
        let work = async |ticket: Ticket| {
            self.leave_container(&ticket).await?;
            let (reading, logs, found) = Box::pin(self.prepare(&ticket, true)).await?;
            let mut result = reading.run(&logs, &found).await?;
            let new = self.watch(&logs, &found, &mut result.skipped).await?;
            Ok((result, new))
        };
        host.gated(operation, work).await
    }

    /// A container's own log is with its engine, on the host.
    async fn leave_container(&mut self, ticket: &Ticket) -> Result<()> {
        if self.named.is_empty() && self.query.host.peer.inside().is_some() {
            ticket.admit().await?;
            let container =
                Box::pin(container::find(&self.query.host.peer, Duration::ZERO)).await?;
            (self.query.host, self.query.elevation) =
                (self.query.host.machine(), container.elevation());
            self.named.push((container.engine.program(), container.handle.clone()));
        }
        Ok(())
    }

    async fn run(mut self) -> Result<Logs> {
        let waits = !self.wait.is_zero();
        let (host, operation) = (self.query.host.clone(), self.operation(waits)?);
        let work = async |ticket: Ticket| {
            self.leave_container(&ticket).await?;
            let until = deadline(self.wait);
            let (reading, logs, found) = Box::pin(self.prepare(&ticket, waits)).await?;
            let mut result = match !waits || self.since.is_some() {
                true => reading.run(&logs, &found).await?,
                false => {
                    let live = logs.iter().filter(|log| log.source.is_live);
                    let sources = live.map(|log| log.source.label()).collect();
                    Logs { sources, skipped: found.skipped.clone(), ..Logs::default() }
                }
            };
            if !waits || result.matches > 0 {
                return Ok(result);
            }
            let mut new = self.watch(&logs, &found, &mut result.skipped).await?;
            let lines = new.next_until(until).await?;
            let gained = Vec::from_iter(new.sources().filter(|it| !result.sources.contains(it)));
            result.sources.extend(gained);
            let shown = lines.iter().take(self.lines);
            let mut result = Logs {
                content: shown.flat_map(|line| [line, "\n"]).collect(),
                matches: lines.len() as u64,
                first: lines.first().cloned(),
                truncated: lines.len() > self.lines,
                timed_out: lines.is_empty(),
                ..result
            };
            unrated::report(
                &mut result,
                new.unrated(),
                "new lines",
                !self.query.pattern.is_empty(),
            );
            Ok(result)
        };
        host.gated(operation, work).await
    }

    fn operation(&self, waits: bool) -> Result<Operation> {
        if self.lines == 0 || self.lines > MAX_LINES || self.context > MAX_CONTEXT {
            bail!(
                InvalidInput,
                "lines must be from 1 to {MAX_LINES}, and context at most {MAX_CONTEXT}"
            );
        }
        if waits && self.until.is_some() {
            bail!(InvalidInput, "until cannot be combined with waiting for new lines");
        }
        if !self.wait.is_zero() && self.count_by.is_some() {
            bail!(InvalidInput, "count_by cannot be combined with wait");
        }
        let mut operation =
            self.query.host.operation(Action::Logs).elevated(self.query.elevation.as_ref());
        match &self.named[..] {
            [] => operation.detail = Some("the system's log".to_owned()),
            [("path", path)] => {
                remote_path::validate(path)?;
                operation.path = Some(path.clone());
            }
            [(kind, name)] => {
                validate_name(kind, name)?;
                operation.detail = Some(format!("{kind} {name}"));
            }
            _ => bail!(InvalidInput, "give only one of path, unit and container"),
        }
        Ok(operation)
    }

    /// Finds the logs, and decides how each is read.
    async fn prepare(
        &self,
        ticket: &Ticket,
        follows: bool,
    ) -> Result<(Reading<'_>, Vec<Log>, Found)> {
        let mut patterns = self.count_by.iter().chain([&self.query.pattern]);
        patterns.try_for_each(|it| self.query.host.peer.refuse_placeholder(it, "a pattern"))?;
        Grep::new(&self.query.pattern, false)?;
        let count_by =
            self.count_by.as_ref().map(|text| CountBy::new(text, self.query.ignore_case));
        let count_by = count_by.transpose()?;
        let mut found = self.locate(ticket).await?;
        let path = ticket.operation.path.as_deref().unwrap_or_default();
        crate::jobs::recall_if_named(&self.query.host.peer, path).await;
        let [since, until] = [self.since, self.until].map(|it| Some(it?.resolve(&found.clock)));
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            bail!(InvalidInput, "since is later than until");
        }
        let window = Window { since, until };
        let logs = sample::sample(&self.query, &mut found, window, follows).await?;
        let Self { ref query, lines, context, summary, .. } = *self;
        Ok((Reading { query, window, lines, context, summary, count_by }, logs, found))
    }

    /// Finds the logs, and puts each file to the policy.
    async fn locate(&self, ticket: &Ticket) -> Result<Found> {
        let check = async |path: Option<&str>| {
            let operation = Operation { path: path.map(str::to_owned), ..ticket.operation.clone() };
            ticket.check_paths(self.query.elevation.as_ref(), vec![operation], Reach::FILE).await
        };
        check(ticket.operation.path.as_deref()).await?;
        ticket.approve().await?;
        let script = self.query.script(source!("files.sh", "locate.sh"));
        let script = script.label(ticket.operation.label());
        let script = match self.named.first() {
            Some(("path", path)) => script.arg("path").path(path),
            Some((kind, name)) => script.args([kind, &**name]),
            None => script.args(["system", ""]),
        };
        let mut found = Found::new(script.run_for(&self.query.host.peer, MAX_LOCATED).await?)?;
        for source in std::mem::take(&mut found.sources) {
            let checked = match &*source.kind {
                "file" => check(Some(&source.name)).await,
                "journal" => Ok(check(Some(JOURNAL)).await?),
                _ => Ok(()),
            };
            match checked {
                Ok(()) => found.sources.push(source),
                Err(error) if error.kind() == ErrorKind::Policy => {
                    found.skipped.push(Skipped::new(source.name, REFUSED));
                }
                Err(error) => return Err(error),
            }
        }
        ticket.approve().await?;
        found.drop_second_names();
        Ok(found)
    }

    async fn watch(
        &self,
        logs: &[Log],
        found: &Found,
        skipped: &mut Vec<Skipped>,
    ) -> Result<NewLines> {
        let query = self.query.clone();
        let admit: follow::Admit = Box::new(move |path| Box::pin(admit(query.clone(), path)));
        NewLines::start(&self.query, logs, found, skipped, !self.wait.is_zero(), admit).await
    }
}

/// A file that appears while logs are followed is a call of its own to the policy.
async fn admit(Query { host, elevation, .. }: Query, path: String) -> Result<()> {
    let operation = host.operation(Action::Logs).elevated(elevation.as_ref());
    let work = async |ticket: Ticket| {
        ticket.check_paths(elevation.as_ref(), vec![ticket.operation.clone()], Reach::FILE).await?;
        ticket.approve().await
    };
    host.gated(Operation { path: Some(path), ..operation }, work).await
}

/// The name of a unit or a container must not read as an option.
pub(crate) fn validate_name(kind: &str, name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@:\\*".contains(c));
    if !is_plain || name.is_empty() || name.len() > 255 || name.starts_with('-') {
        bail!(InvalidInput, "{name:.60?} is not the name of a {kind}, such as nginx");
    }
    Ok(())
}
