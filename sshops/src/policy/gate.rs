//! The one place where operations meet the policy, the person and the observer.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Confirmer, Decision, Observer, Operation, Outcome, Policy};
use crate::error::{Result, bail};

/// A tree can need approval for thousands of paths. The person sees this many, and a count.
const MAX_SHOWN: usize = 20;

#[derive(Clone, Default)]
pub(crate) struct Gate {
    pub policy: Option<Arc<dyn Policy>>,
    pub observer: Option<Arc<dyn Observer>>,
    pub confirmer: Option<Arc<dyn Confirmer>>,
}

impl Gate {
    pub fn decide(&self, operation: &Operation) -> Decision {
        self.policy.as_ref().map_or(Decision::Allow, |policy| policy.decide(operation))
    }

    pub fn begin(&self, operation: Operation) -> Result<Ticket> {
        if let Some(observer) = &self.observer {
            observer.before(&operation).map_err(|error| error.context(&operation.host))?;
        }
        Ok(Ticket {
            gate: self.clone(),
            operation,
            questions: Vec::new(),
            unshown: 0,
            outcome: Outcome::Cancelled,
        })
    }

    /// Puts one question for all `tickets`, so that a call on many hosts is approved once.
    pub async fn approve(&self, tickets: &[&Ticket]) -> Result<()> {
        let mut hosts_by_deed = BTreeMap::<_, Vec<_>>::new();
        for ticket in tickets {
            for question in &ticket.questions {
                hosts_by_deed.entry(question).or_default().push(&*ticket.operation.host);
            }
        }
        let Some((_, reason)) = hosts_by_deed.keys().next() else { return Ok(()) };
        let Some(confirmer) = &self.confirmer else {
            bail!(Policy, "this needs a person's approval ({reason}), and nobody can be asked");
        };
        let mut question = "Allow this?".to_owned();
        for ((deed, reason), hosts) in &hosts_by_deed {
            question += &format!("\n\nOn {}: {deed}\nAsked because of {reason}", hosts.join(", "));
        }
        if let unshown @ 1.. = tickets.iter().map(|ticket| ticket.unshown).sum::<usize>() {
            question += &format!("\n\nAnd {unshown} more below these paths.");
        }
        if !confirmer.confirm(&question).await? {
            bail!(
                Policy,
                "the person did not approve this ({reason}). Do not try another way round"
            );
        }
        Ok(())
    }
}

/// One call on one host. The observer hears of its end when this is dropped.
pub(crate) struct Ticket {
    gate: Gate,
    pub operation: Operation,
    /// What needs approval, and why.
    questions: Vec<(String, String)>,
    unshown: usize,
    outcome: Outcome,
}

impl Ticket {
    pub fn has_policy(&self) -> bool {
        self.gate.policy.is_some()
    }

    pub fn needs_paths(&self, operation: &Operation) -> bool {
        self.gate.policy.as_ref().is_some_and(|policy| policy.needs_paths(operation))
    }

    /// Fails on a denial, and notes what [`Ticket::approve`] must ask.
    pub fn check(&mut self, operation: &Operation) -> Result<()> {
        match self.gate.decide(operation) {
            Decision::Allow => {}
            Decision::Deny(reason) => {
                let local = operation.local_path.as_ref().map(|path| path.to_string_lossy());
                let subject =
                    operation.path.as_deref().or(local.as_deref()).map(|path| format!("{path:?} "));
                bail!(Policy, "{}refused: {reason}", subject.unwrap_or_default())
            }
            // A command is always shown.
            Decision::Confirm(_)
                if self.questions.len() >= MAX_SHOWN && operation.command.is_none() =>
            {
                self.unshown += 1
            }
            Decision::Confirm(reason) => {
                let question = (operation.deed(), reason);
                if !self.questions.contains(&question) {
                    self.questions.push(question);
                }
            }
        }
        Ok(())
    }

    pub async fn approve(&self) -> Result<()> {
        self.gate.approve(&[self]).await
    }

    /// Checks and approves a call that consists of just its own operation.
    pub async fn admit(&mut self) -> Result<()> {
        self.check(&self.operation.clone())?;
        self.approve().await
    }

    /// Records the result, and puts the host in front of an error.
    pub fn end<T>(self, result: Result<T>) -> Result<T> {
        let result = result.map_err(|error| error.context(&self.operation.host));
        self.end_with(
            result.as_ref().map_or_else(|error| Outcome::Failed(error.kind()), |_| Outcome::Done),
        );
        result
    }

    pub fn end_with(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(observer) = &self.gate.observer {
            observer.after(&self.operation, &self.outcome);
        }
    }
}
