//! One command on many hosts.

use std::collections::HashSet;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures::stream::{self, BoxStream, Stream, StreamExt};
use tokio::task::coop::consume_budget;
use tokio_util::task::AbortOnDropHandle;

use crate::config::Snapshot;
use crate::error::{Result, bail, err};
use crate::inventory::is_visible;
use crate::policy::Ticket;
use crate::pool::budget::{self, DEFAULT_CONCURRENCY};
use crate::util::{awaitable, joined};
use crate::{Client, Command, Host, Output, containers, pattern};

const MAX_CONCURRENCY: usize = 256;
const MAX_NAMES: usize = 100_000;
/// Hosts past this many are disconnected after use, since each connection holds buffers.
const KEPT_CONNECTED: usize = 256;

/// A command that the policy has let through, or why not.
type Admitted = Result<(Command, Ticket)>;

/// See [`Client::fan_out`]. Awaiting gives each host's result, in the order of the hosts.
/// [`FanOut::stream`] gives them as they come, and holds on to none.
///
/// A host that fails neither delays nor fails the others, unless [`FanOut::fail_fast`] is set.
#[must_use = "does nothing until awaited or streamed"]
pub struct FanOut {
    client: Client,
    hosts: Vec<String>,
    command: Box<dyn Fn(&Host) -> Command + Send + Sync>,
    concurrency: usize,
    fail_fast: bool,
    kept_connected: usize,
}

awaitable!(FanOut => Vec<(String, Result<Output>)>);

/// How a [`FanOut`] went on one host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HostResult<T = Output> {
    /// The host's position among all, from 0.
    pub index: usize,
    /// The host's name.
    pub host: String,
    /// What awaiting the command on this host alone would give.
    pub result: Result<T>,
}

/// A [`Stream`] of one [`HostResult`] per host, in the order in which they finish.
///
/// Further hosts start only while it is read. Dropping it stops the commands that are running.
#[must_use = "no host starts until it is read"]
pub struct HostResults<T = Output> {
    total: usize,
    results: BoxStream<'static, HostResult<T>>,
}

impl<T> HostResults<T> {
    /// The number of hosts, finished or not.
    pub fn total(&self) -> usize {
        self.total
    }

    /// The next host to finish, or `None` after the last. Safe to cancel.
    pub async fn next(&mut self) -> Option<HostResult<T>> {
        self.results.next().await
    }
}

impl<T> Stream for HostResults<T> {
    type Item = HostResult<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.results.poll_next_unpin(cx)
    }
}

impl FanOut {
    pub(crate) fn new(
        client: Client,
        hosts: Vec<String>,
        command: Box<dyn Fn(&Host) -> Command + Send + Sync>,
    ) -> Self {
        Self {
            client,
            hosts,
            command,
            concurrency: DEFAULT_CONCURRENCY,
            fail_fast: false,
            kept_connected: KEPT_CONNECTED,
        }
    }

    /// Works on this many hosts at a time, from 1 to 256. The default is 32. It works on fewer
    /// if the limit on open files has no room for that many connections.
    pub fn concurrency(self, hosts: usize) -> Self {
        Self { concurrency: hosts, ..self }
    }

    /// Starts no further host once one has failed, by an error or by any end but exit code 0.
    ///
    /// Hosts that have started run to their end. The rest fail with
    /// [`ErrorKind::Skipped`](crate::ErrorKind::Skipped).
    pub fn fail_fast(self) -> Self {
        Self { fail_fast: true, ..self }
    }

    /// Disconnects from each host once it is done, for a program that will not come back to it.
    pub fn disconnect(self) -> Self {
        Self { kept_connected: 0, ..self }
    }

    /// Gives each host's result as soon as it is there. Memory holds the output of only as many
    /// hosts as run at a time.
    ///
    /// An error here means that nothing ran on any host.
    ///
    /// ```no_run
    /// # async fn run(client: sshops::Client) -> sshops::Result<()> {
    /// let upgrade = client.fan_out(["web*"], |host| host.shell("apt-get -y upgrade").sudo());
    /// let mut results = upgrade.concurrency(4).fail_fast().stream().await?;
    /// while let Some(done) = results.next().await {
    ///     match done.result {
    ///         Ok(output) => println!("{} {}", done.host, output.status()),
    ///         Err(error) => println!("{error}"),
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn stream(self) -> Result<HostResults> {
        self.stream_with(
            |command, ticket| async { command.spawn_approved(ticket).await?.wait().await },
            |output| output.status().success(),
        )
        .await
    }

    /// As [`Command::dry_run`], with one answer and one token for all hosts.
    pub async fn dry_run(self) -> Result<()> {
        let admitted = self.admit(true).await?.into_iter();
        let ended = Vec::from_iter(admitted.map(|(_, admitted)| admitted?.1.end(Ok(()))));
        ended.into_iter().collect()
    }

    async fn run(self) -> Result<Vec<(String, Result<Output>)>> {
        let mut results: Vec<_> = self.stream().await?.collect().await;
        results.sort_by_key(|done| done.index);
        Ok(results.into_iter().map(|done| (done.host, done.result)).collect())
    }

    /// As [`FanOut::stream`], with `run` to see each command to its end.
    pub(crate) async fn stream_with<T, F>(
        self,
        run: impl Fn(Command, Ticket) -> F + Send + 'static,
        succeeded: fn(&T) -> bool,
    ) -> Result<HostResults<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        if !(1..=MAX_CONCURRENCY).contains(&self.concurrency) {
            bail!(InvalidInput, "concurrency must be from 1 to {MAX_CONCURRENCY}");
        }
        let admitted = self.admit(false).await?;
        let commands = admitted.iter().filter_map(|(_, admitted)| admitted.as_ref().ok());
        let routes = commands.map(|(command, _)| &**command.host.peer.route());
        let concurrency = self.concurrency.min(budget::hosts_at_a_time(routes));
        let (total, fail_fast, kept_connected) =
            (admitted.len(), self.fail_fast, self.kept_connected);
        let first_failure = Arc::new(OnceLock::<String>::new());

        let start = move |(index, (host, admitted)): (usize, (String, Admitted))| {
            let first_failure = first_failure.clone();
            let started = admitted.and_then(|(command, ticket)| match first_failure.get() {
                Some(failed) if fail_fast => {
                    ticket.end(Err(err!(Skipped, "nothing ran here, because {failed} had failed")))
                }
                _ => Ok((command.host.peer.clone(), run(command, ticket))),
            });
            if started.is_err() {
                first_failure.get_or_init(|| host.clone());
            }
            // In a task, so that a slow reader of the stream cannot make a command time out.
            joined(AbortOnDropHandle::new(tokio::spawn(async move {
                let result = match started {
                    Ok((peer, running)) => {
                        let result = running.await;
                        if index >= kept_connected {
                            peer.members().iter().for_each(|member| member.retire());
                        }
                        result
                    }
                    Err(error) => Err(error),
                };
                if !result.as_ref().is_ok_and(succeeded) {
                    first_failure.get_or_init(|| host.clone());
                }
                HostResult { index, host, result }
            })))
        };
        let runs = stream::iter(admitted.into_iter().enumerate()).map(start);
        Ok(HostResults { total, results: runs.buffer_unordered(concurrency).boxed() })
    }

    /// Every host is put to the policy before any runs, so that a person is asked once.
    async fn admit(&self, dry_run: bool) -> Result<Vec<(String, Admitted)>> {
        let mut config = self.client.config().snapshot()?;
        let mut admitted = Vec::new();
        for name in host_names(&self.client, &self.hosts, &mut config).await? {
            let command =
                self.client.host_in(&mut config, &name).await.map(|host| (self.command)(&host));
            admitted.push((
                name,
                command
                    .and_then(|command| command.checked(dry_run).map(|ticket| (command, ticket))),
            ));
            consume_budget().await;
        }
        Ticket::approve_hosts(&mut admitted, |(_, ticket)| Some(ticket), None).await?;
        Ok(admitted)
    }
}

/// Each host that `patterns` name, or why it cannot be used.
pub(crate) async fn resolve_hosts(
    client: &Client,
    patterns: &[String],
) -> Result<Vec<(String, Result<Host>)>> {
    let (mut config, mut hosts) = (client.config().snapshot()?, Vec::new());
    for name in host_names(client, patterns, &mut config).await? {
        let host = client.host_in(&mut config, &name).await;
        hosts.push((name, host));
    }
    Ok(hosts)
}

/// The hosts in order, with patterns expanded and exclusions and repeats left out.
pub(crate) async fn host_names(
    client: &Client,
    hosts: &[String],
    config: &mut Snapshot<'_>,
) -> Result<Vec<String>> {
    let given = hosts.iter().flat_map(|list| list.split(',')).map(str::trim);
    let given = given.filter(|host| !host.is_empty());
    if given.clone().count() > MAX_NAMES {
        bail!(InvalidInput, "at most {MAX_NAMES} hosts can be named. Use a pattern");
    }
    let (excluded, included): (Vec<_>, Vec<_>) = given.partition(|host| host.starts_with('!'));
    let aliases = if included.iter().any(|host| pattern::has_wildcard(host)) {
        config.aliases()?
    } else {
        Default::default()
    };
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    let is_excluded =
        |name: &str| excluded.iter().any(|host| pattern::host_list_matches(&host[1..], name));
    for host in included {
        let containers = Box::pin(containers::names(client, config, host, is_excluded)).await?;
        let matching: Vec<_> = if let Some(containers) = containers {
            containers
        } else if pattern::has_wildcard(host) {
            let matches = |alias: &&String| {
                pattern::host_list_matches(host, alias) && is_visible(client, alias)
            };
            aliases.iter().filter(matches).cloned().collect()
        } else {
            vec![config.destination(host).map(|_| host.to_owned())?]
        };
        if matching.is_empty() {
            bail!(NotFound, "no alias in the SSH config matches {host:?}, so nothing ran");
        }
        for name in matching.into_iter().filter(|name| seen.insert(name.clone())) {
            if !is_excluded(&name) {
                names.push(name);
            }
            // A long list must not hold up the runtime's other tasks.
            consume_budget().await;
        }
        consume_budget().await;
    }
    if names.is_empty() {
        bail!(InvalidInput, "no host is left to run on. Give aliases or patterns");
    }
    Ok(names)
}

impl fmt::Debug for FanOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FanOut").field("hosts", &self.hosts).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for HostResults<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostResults").field("total", &self.total).finish_non_exhaustive()
    }
}
