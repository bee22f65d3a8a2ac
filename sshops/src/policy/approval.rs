//! The last step before a call has an effect.

use std::sync::Arc;

use futures::stream::{self, StreamExt};

use super::Outcome;
use super::gate::Ticket;
use crate::error::{Error, ErrorKind, Result};
use crate::util::lock;

const HOSTS_AT_ONCE: usize = 32;

impl Ticket {
    /// Checks and approves a call that consists of just its own operation.
    pub async fn admit(&self) -> Result<()> {
        self.check(&self.operation)?;
        self.approve().await
    }

    /// Asks about what has been noted since the last time.
    pub async fn approve(&self) -> Result<()> {
        Self::approve_together(&[self]).await
    }

    /// As [`Ticket::approve_each`], for a call that needs all its hosts.
    pub async fn approve_together(tickets: &[&Self]) -> Result<()> {
        if let [only] = tickets
            && let Some(answer) = only.attend_meeting().await
        {
            return answer;
        }
        Self::approve_each(tickets).await?.into_iter().collect()
    }

    /// Puts one question for a call on several hosts, unless their clients ask different people. A
    /// second one follows only if sudo then shows something that the first did not cover.
    ///
    /// A refusal is for all. Otherwise it says of each host whether it could be looked at.
    pub async fn approve_each(tickets: &[&Self]) -> Result<Vec<Result<()>>> {
        Box::pin(Self::look_together(tickets, false)).await?;
        Self::ask_together(tickets).await?;
        let checks = Vec::from_iter(tickets.iter().map(|it| Box::pin(it.check_postponed())));
        let checked: Vec<_> = stream::iter(checks).buffered(HOSTS_AT_ONCE).collect().await;
        let mut failures = checked.iter().filter_map(|it| it.as_ref().err());
        if let Some(denial) = failures.find(|error| error.kind() == ErrorKind::Policy) {
            return Err(denial.clone());
        }
        Box::pin(Self::look_together(tickets, true)).await?;
        Self::ask_together(tickets).await?;
        let looked = tickets.iter().map(|it| lock(&it.state).failure.take().map_or(Ok(()), Err));
        Ok(checked.into_iter().zip(looked).map(|(checked, looked)| checked.and(looked)).collect())
    }

    /// As [`Ticket::approve_each`], for named hosts of which some have failed already. A host that
    /// cannot be looked at gets its error. With a `denial`, all are refused and nobody is asked.
    pub async fn approve_hosts<T>(
        hosts: &mut [(String, Result<T>)],
        ticket_of: fn(&T) -> Option<&Self>,
        denial: Option<Error>,
    ) -> Result<()> {
        let fail =
            |ticket: &Self, error: &Error| ticket.clone().end_with(Outcome::Failed(error.kind()));
        let tickets =
            Vec::from_iter(hosts.iter().filter_map(|(_, host)| ticket_of(host.as_ref().ok()?)));
        let verdict = match denial {
            Some(denial) => Err(denial),
            None => Self::approve_each(&tickets).await,
        };
        let verdict =
            verdict.inspect_err(|refusal| tickets.iter().for_each(|it| fail(it, refusal)));
        let mut looked = verdict?.into_iter();
        for (_, host) in hosts {
            if let Some(ticket) = host.as_ref().ok().and_then(ticket_of)
                && let Some(Err(error)) = looked.next()
            {
                fail(ticket, &error);
                *host = Err(error);
            }
        }
        Ok(())
    }

    async fn ask_together(tickets: &[&Self]) -> Result<()> {
        Self::hold_together(tickets)?;
        let person =
            |ticket: &Self| ticket.gate.confirmer.as_ref().map(|it| Arc::as_ptr(it).addr());
        let groups: Vec<_> = tickets.chunk_by(|a, b| person(a) == person(b)).collect();
        for group in groups {
            group[0].gate.ask(group).await?;
        }
        Ok(())
    }
}
