//! The changes that a host has on record.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::admit::Parts;
use super::diff;
use super::outcome::State;
use super::record::Record;
use super::request::validate_id;
use super::target::Target;
use crate::Host;
use crate::error::{Error, Result, bail, err};
use crate::exec::{Elevation, mask_password};
use crate::policy::{Action, Decision, Operation, Ticket};
use crate::util::awaitable;

/// One change on one host.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ChangeInfo {
    /// Names the change, on all its hosts.
    pub id: String,
    /// Where it stands.
    pub state: State,
    /// When it started, in seconds since the epoch by the host's clock.
    pub started: u64,
    /// The files and folders that it covers, with links followed.
    pub paths: Vec<String>,
    /// The first 2,000 bytes of its command.
    pub command: Option<String>,
    /// Whom it was made as, if not the login user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// While it is armed, when its time is up, by the host's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverts_at: Option<u64>,
    /// Why it failed, and for a single change what is in which state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// What [`Host::changes`] found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Changes {
    /// Oldest first.
    pub changes: Vec<ChangeInfo>,
    /// With [`ListChanges::id`], what that change did to its paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The records that could not be read, and why.
    pub unchecked: Vec<String>,
}

/// See [`Host::changes`]. The record of a change that was made with sudo is read with sudo.
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct ListChanges {
    host: Host,
    id: Option<String>,
    elevation: Option<Elevation>,
}

awaitable!(ListChanges => Changes);

impl ListChanges {
    pub(super) fn new(host: Host) -> Self {
        Self { host, id: None, elevation: None }
    }

    /// Gives this change alone, with its diff.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Also looks at the changes that other logins have made as root.
    pub fn sudo(self) -> Self {
        Self { elevation: Some(Elevation::root()), ..self }
    }

    /// Also looks at the changes that other logins have made as this user.
    pub fn user(self, name: impl Into<String>) -> Self {
        Self { elevation: Some(Elevation::user(name)), ..self }
    }

    async fn run(self) -> Result<Changes> {
        let target = Target::new(self.host.clone(), self.elevation);
        let operation =
            Operation { detail: self.id.clone(), ..target.operation(Action::ChangeRead) };
        let work = async |ticket: Ticket| {
            ticket.admit().await?;
            match &self.id {
                Some(id) => one(&target, &ticket, id).await,
                None => all(&target, &ticket).await,
            }
        };
        self.host.gated(operation, work).await
    }
}

/// Reading as another user is put to the policy too.
async fn admit_as(target: &Target, ticket: &Ticket) -> Result<()> {
    let question = Parts::new(target, ticket).part(Action::ChangeRead);
    if ticket.operation.sudo || target.host.client.gate.decide(&question) == Decision::Allow {
        return Ok(());
    }
    ticket.check(&question)?;
    ticket.approve().await
}

async fn all(target: &Target, ticket: &Ticket) -> Result<Changes> {
    let (login, mut found) = (target.as_login_user(), Changes::default());
    let own = login.store("list", "", &[]).await?;
    found.add(&login, &own.records);
    let users = own.pointers.iter().map(|(_, user)| user.clone()).chain(target.other_user());
    for user in BTreeSet::from_iter(users) {
        let other = target.as_user(&user);
        let read = async {
            admit_as(&other, ticket).await?;
            other.store("list", "", &[]).await
        };
        match read.await {
            Ok(mut theirs) => {
                let is_ours = |id: &String| own.pointers.iter().any(|(ours, _)| ours == id);
                let wants_all = target.other_user().as_ref() == Some(&user);
                theirs.records.retain(|record| wants_all || is_ours(&record.id));
                found.add(&other, &theirs.records);
            }
            Err(error) => found.unchecked.push(format!("the changes made as {user}: {error}")),
        }
    }
    found.changes.sort_by_key(|change| change.started);
    Ok(found)
}

async fn one(target: &Target, ticket: &Ticket, id: &str) -> Result<Changes> {
    validate_id(id)?;
    let admit = async |other: &Target| admit_as(other, ticket).await;
    let (target, record) =
        find(target, id, "difference", admit).await?.ok_or_else(|| unknown(id))?;
    let parts = Parts::new(&target, ticket);
    let home = parts.home().await?;
    let mut asks = false;
    for entry in &record.entries {
        if let Decision::Confirm(_) = parts.may_read(&entry.path, &home) {
            asks = true;
            ticket.check(&parts.part(Action::Read).with_path(&entry.path, &home))?;
        }
    }
    if asks {
        ticket.approve().await?;
    }
    let may_show =
        |entry: &diff::Entry| !matches!(parts.may_read(&entry.path, &home), Decision::Deny(_));
    let diff = record.entry_count.map(|total| diff::render(&record.entries, total, may_show));
    let mut found = Changes { diff, ..Changes::default() };
    found.unchecked.extend(found.diff.is_none().then(|| "diff".to_owned()));
    found.add(&target, std::slice::from_ref(&record));
    for change in &mut found.changes {
        if matches!(change.state, State::Reverted | State::RevertFailed) {
            let why = change.message.take().map(|why| why + ". ").unwrap_or_default();
            change.message = Some(why + &record.revert_text());
        }
    }
    Ok(found)
}

pub(super) fn unknown(id: &str) -> Error {
    err!(NotFound, "there is no change {id}. Records are kept for 7 days: list the host's changes")
}

/// The record of a change, and whom it was made as. `part` is for the verb `show` of `store.sh`.
pub(super) async fn find(
    target: &Target,
    id: &str,
    part: &str,
    admit: impl AsyncFnOnce(&Target) -> Result<()>,
) -> Result<Option<(Target, Record)>> {
    let mut owner = target.as_login_user();
    let mut store = owner.store("show", id, &[part]).await?;
    if store.records.is_empty()
        && let Some(user) = store.pointers.pop().map(|(_, user)| user).or(target.other_user())
    {
        owner = target.as_user(&user);
        admit(&owner).await?;
        store = owner.store("show", id, &[part]).await?;
    }
    match store.records.pop() {
        Some(record) if !record.is_readable() => {
            bail!(Unsupported, "change {id} was recorded by a newer sshops. Use that one")
        }
        record => Ok(record.filter(|record| record.state().is_some()).map(|it| (owner, it))),
    }
}

impl Changes {
    fn add(&mut self, target: &Target, records: &[Record]) {
        for record in records {
            let Some(state) = record.state() else { continue };
            if !record.is_readable() {
                self.unchecked.push(format!("change {}, recorded by a newer sshops", record.id));
                continue;
            }
            let is_armed = matches!(&*record.state, "armed" | "applied");
            self.changes.push(ChangeInfo {
                id: record.id.clone(),
                state,
                started: record.number("started").unwrap_or_default(),
                paths: record.paths.clone(),
                command: record.text("command").map(|text| mask_password(target.peer(), &text)),
                user: target.other_user(),
                reverts_at: record
                    .number("until")
                    .filter(|_| is_armed)
                    .map(|at| at.saturating_add(1)),
                message: record.failure().map(|(_, why)| why),
            });
        }
    }
}
