//! One command on many hosts.

use std::collections::HashSet;
use std::fmt;
use std::num::NonZeroUsize;

use futures::stream::{self, BoxStream, StreamExt};

use crate::error::{Result, bail};
use crate::inventory::is_visible;
use crate::policy::Ticket;
use crate::util::awaitable;
use crate::{Client, Command, Host, Output, pattern};

pub(crate) const DEFAULT_CONCURRENCY: usize = 32;
const MAX_CONCURRENCY: usize = 256;
/// Connections past this many are closed after use, so that a fleet does not exhaust descriptors.
const KEPT_WARM: usize = 256;

/// A command that the policy has let through, or why not.
pub(crate) type Admitted = Result<(Command, Ticket)>;

/// See [`Client::fan_out`]. Awaiting gives each host's result, in the order of the hosts.
///
/// A host that fails neither delays nor fails the others.
#[must_use = "does nothing until awaited"]
pub struct FanOut {
    client: Client,
    hosts: Vec<String>,
    command: Box<dyn Fn(&Host) -> Command + Send + Sync>,
    concurrency: usize,
    pub(crate) kept_warm: usize,
}

awaitable!(FanOut => Vec<(String, Result<Output>)>);

impl FanOut {
    pub(crate) fn new(
        client: Client,
        hosts: Vec<String>,
        command: Box<dyn Fn(&Host) -> Command + Send + Sync>,
    ) -> Self {
        Self { client, hosts, command, concurrency: DEFAULT_CONCURRENCY, kept_warm: KEPT_WARM }
    }

    /// Works on this many hosts at a time, from 1 to 256. The default is 32.
    pub fn concurrency(self, hosts: usize) -> Self {
        Self { concurrency: hosts, ..self }
    }

    async fn run(self) -> Result<Vec<(String, Result<Output>)>> {
        let (_, results) = self
            .start(|command, ticket| async { command.spawn_approved(ticket).await?.wait().await })
            .await?;
        let mut results: Vec<_> = results.collect().await;
        results.sort_by_key(|(index, ..)| *index);
        Ok(results.into_iter().map(|(_, host, result)| (host, result)).collect())
    }

    /// Gives the number of hosts, and each one's position, name and result as it finishes.
    pub(crate) async fn start<'a, T, F>(
        self,
        run: impl Fn(Command, Ticket) -> F + Send + 'a,
    ) -> Result<(usize, BoxStream<'a, (usize, String, Result<T>)>)>
    where
        T: Send + 'a,
        F: Future<Output = Result<T>> + Send + 'a,
    {
        let Some(concurrency) =
            NonZeroUsize::new(self.concurrency).filter(|hosts| hosts.get() <= MAX_CONCURRENCY)
        else {
            bail!(InvalidInput, "concurrency must be from 1 to {MAX_CONCURRENCY}");
        };
        let admitted = self.admit().await?;
        let (total, kept_warm) = (admitted.len(), self.kept_warm);
        let runs =
            stream::iter(admitted.into_iter().enumerate()).map(move |(index, (name, admitted))| {
                let started = admitted
                    .map(|(command, ticket)| (command.host.peer.clone(), run(command, ticket)));
                async move {
                    let result = async {
                        let (peer, running) = started?;
                        let result = running.await;
                        peer.members()
                            .iter()
                            .filter(|_| index >= kept_warm)
                            .for_each(|member| member.retire());
                        result
                    };
                    (index, name, result.await)
                }
            });
        Ok((total, runs.buffer_unordered(concurrency.get()).boxed()))
    }

    /// Every host is put to the policy before any runs, so that a person is asked once.
    async fn admit(&self) -> Result<Vec<(String, Admitted)>> {
        let mut config = self.client.config().snapshot()?;
        let given = self
            .hosts
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .filter(|host| !host.is_empty());
        let (excluded, included): (Vec<_>, Vec<_>) = given.partition(|host| host.starts_with('!'));
        let aliases = if included.iter().any(|host| pattern::has_wildcard(host)) {
            config.aliases()?
        } else {
            Default::default()
        };
        let mut names = Vec::new();
        for host in included {
            let before = names.len();
            match pattern::has_wildcard(host) {
                true => names.extend(aliases.iter().map(String::as_str).filter(|alias| {
                    pattern::host_list_matches(host, alias) && is_visible(&self.client, alias)
                })),
                false => names.push(crate::destination::Destination::parse(host).map(|_| host)?),
            }
            if names.len() == before {
                bail!(NotFound, "no alias in the SSH config matches {host:?}, so nothing ran");
            }
        }
        let mut seen = HashSet::new();
        names.retain(|name| {
            seen.insert(*name)
                && !excluded.iter().any(|host| pattern::host_list_matches(&host[1..], name))
        });
        if names.is_empty() {
            bail!(InvalidInput, "no host is left to run on. Give aliases or patterns");
        }
        let mut admitted = Vec::new();
        for name in names {
            let command =
                self.client.host_in(&mut config, name).await.map(|host| (self.command)(&host));
            admitted.push((
                name.to_owned(),
                command.and_then(|command| command.checked().map(|ticket| (command, ticket))),
            ));
        }
        let tickets: Vec<_> =
            admitted.iter().filter_map(|(_, admitted)| Some(&admitted.as_ref().ok()?.1)).collect();
        if let Err(refusal) = self.client.gate.approve(&tickets).await {
            for (_, ticket) in admitted.into_iter().filter_map(|(_, admitted)| admitted.ok()) {
                ticket.end_with(crate::policy::Outcome::Failed(refusal.kind()));
            }
            return Err(refusal);
        }
        Ok(admitted)
    }
}

impl fmt::Debug for FanOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FanOut").field("hosts", &self.hosts).finish_non_exhaustive()
    }
}
