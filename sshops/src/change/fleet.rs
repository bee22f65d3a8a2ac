//! The hosts of a call, and the one approval for all of them.

use futures::stream::{self, StreamExt};

use super::mirrors;
use super::outcome::{Outcome, Rollout};
use crate::error::{ErrorKind, Result};
use crate::fan_out::resolve_hosts;
use crate::policy::Ticket;
use crate::pool::budget::DEFAULT_CONCURRENCY;
use crate::{Client, Host};

pub(super) type Named = Vec<(String, Result<Host>)>;

/// The aliases and patterns that [`Client::change`] or [`Client::undo`] was given.
#[derive(Debug)]
pub struct Hosts {
    pub(super) client: Client,
    patterns: Vec<String>,
}

impl Hosts {
    pub(super) fn new(client: &Client, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { client: client.clone(), patterns: hosts.into_iter().map(Into::into).collect() }
    }

    pub(super) async fn resolve(&self) -> Result<Named> {
        resolve_hosts(&self.client, &self.patterns).await
    }
}

pub(super) fn single(host: &Host) -> Named {
    vec![(host.name().to_owned(), Ok(host.clone()))]
}

/// Puts every host to the policy, and then asks once. A denial on one host refuses the whole call.
pub(super) async fn admit_all<H, T, F: Future<Output = Result<T>>>(
    hosts: Vec<(String, Result<H>)>,
    admit: impl Fn(H) -> F,
    ticket_of: fn(&T) -> Option<&Ticket>,
) -> Result<Vec<(String, Result<T>)>> {
    let each = Vec::from_iter(hosts.into_iter().map(|(name, host)| {
        let admitting = host.map(|host| Box::pin(admit(host)));
        async move { (name, async { admitting?.await }.await) }
    }));
    let mut admitted: Vec<_> = stream::iter(each).buffered(DEFAULT_CONCURRENCY).collect().await;
    let denial = admitted.iter().find_map(|(name, result)| {
        let error = result.as_ref().err().filter(|error| error.kind() == ErrorKind::Policy)?;
        Some(error.clone().on_host(name))
    });
    Ticket::approve_hosts(&mut admitted, ticket_of, denial).await?;
    Ok(admitted)
}

/// Does the work on all admitted hosts side by side. A host that was not admitted is untouched.
pub(super) async fn work_off<T, F: Future<Output = Outcome>>(
    id: &str,
    admitted: Vec<(String, Result<T>)>,
    work: impl Fn(T) -> F,
) -> Rollout {
    let each = Vec::from_iter(admitted.into_iter().map(|(name, admitted)| {
        let working = admitted.map(|admitted| Box::pin(work(admitted)));
        async move {
            match working {
                Ok(working) => (name, working.await),
                Err(error) => (name, Outcome::untouched(id, None, error)),
            }
        }
    }));
    let (mut outcomes, mut rollout) =
        (stream::iter(each).buffered(DEFAULT_CONCURRENCY), Rollout::new(id));
    while let Some((name, mut outcome)) = outcomes.next().await {
        mirrors::rename_in(&mut outcome);
        rollout.add(name, outcome);
    }
    rollout
}
