//! Taking a change back later.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::Mutex;

use super::admit::{Parts, ended_unless};
use super::diff::{self, Entry};
use super::fleet::{self, Hosts, Named};
use super::lookup::{self, Located};
use super::outcome::{Outcome, Rollout, State};
use super::record::{self, Phase, Record};
use super::request::{DEFAULT_TIMEOUT, MAX_TIMEOUT, validate_id};
use super::session::{Commands, Session};
use super::target::Target;
use super::{list, mirrors, wording};
use crate::Host;
use crate::error::{Result, bail};
use crate::exec::{Elevation, asks_for_elevation, sudo_and_user};
use crate::policy::{Action, Decision, Operation, Ticket};
use crate::remote_path::is_within;
use crate::text::printable;
use crate::util::{awaitable, deadline};

const PATHS_NAMED: usize = 20;

/// See [`Host::undo`] and [`Client::undo`](crate::Client::undo). It acts as the user that the change was made as.
///
/// An `Err` from awaiting means that nothing was changed. Once it has begun, an undo runs to its end
/// on the host, whatever happens to this process.
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct Undo<On = Host> {
    on: On,
    request: Request,
}

#[derive(Debug)]
struct Request {
    id: String,
    force: bool,
    elevation: Option<Elevation>,
}

awaitable!(Undo<Host> => Outcome, async |it: Self| {
    it.request.run(fleet::single(&it.on)).await?.into_single()
});
awaitable!(Undo<Hosts> => Rollout, async |it: Self| {
    it.request.run(it.on.resolve().await?).await
});

impl<On> Undo<On> {
    pub(super) fn new(on: On, id: String) -> Self {
        Self { on, request: Request { id, force: false, elevation: None } }
    }

    /// Goes ahead although files have changed since. They are set aside.
    pub fn force(mut self) -> Self {
        self.request.force = true;
        self
    }

    sudo_and_user! {
        request.elevation;
        /// Also looks among the changes that other logins have made as root.
        sudo;
        /// Also looks among the changes that other logins have made as this user.
        user
    }
}

/// A host that has the change, and a ticket that the policy has not denied.
struct Found {
    target: Target,
    record: Record,
    undo_command: Option<String>,
    ticket: Ticket,
}

impl Request {
    async fn run(&self, hosts: Named) -> Result<Rollout> {
        validate_id(&self.id)?;
        let located = lookup::locate_all(hosts, &self.elevation, &self.id, "undo").await?;
        let mut found =
            fleet::admit_all(located, |it| self.admit(it), |it| Some(&it.as_ref()?.ticket)).await?;
        if found.iter().all(|(_, found)| matches!(found, Ok(None))) {
            let advice = ". For a change that was made in containers, give each as HOST/NAME";
            return Err(list::unknown(&self.id).append(advice));
        }
        // Containers of one host may share a volume, so they take turns, the last one first.
        let mut turns = HashMap::<_, Mutex<()>>::new();
        let machine = |found: &Found| Arc::as_ptr(found.target.peer()).addr();
        let recorded = found.iter().filter_map(|(_, found)| found.as_ref().ok()?.as_ref());
        for part in recorded.filter(|it| it.record.id != self.id) {
            turns.entry(machine(part)).or_default();
        }
        if !turns.is_empty() {
            found.reverse();
        }
        let turns = &turns;
        let undo = |found: Option<Found>| async move {
            let Some(found) = found else {
                let message = "The host has no record of this change";
                return Outcome::without_work(&self.id, State::Untouched, message);
            };
            let _turn = OptionFuture::from(turns.get(&machine(&found)).map(Mutex::lock)).await;
            let undone = self.undo(&found).await;
            let outcome = undone.unwrap_or_else(|it| Outcome::untouched(&self.id, None, it));
            outcome.end(found.ticket);
            outcome
        };
        Ok(fleet::work_off(&self.id, found, undo).await)
    }

    async fn admit(&self, located: Located) -> Result<Option<Found>> {
        let (target, store) = located.read().await?;
        let Some(record) = list::readable_record(store)? else { return Ok(None) };
        // The policy must see it under the container's name.
        if let Some(name) = record.note("container").filter(|_| target.host.peer.inside().is_none())
        {
            let (id, host) = (record.change_id(), target.host.name());
            bail!(
                InvalidInput,
                "{}",
                printable(&format!(
                    "change {id} was made in a container. Give {host}/{name} as the host"
                ))
            );
        }
        let undo_command = Some(String::from_utf8_lossy(record.file("undo_command")).into_owned());
        let undo_command = undo_command.filter(|command| !command.is_empty());
        let forced = if self.force { ", forced" } else { "" };
        let mut operation = Operation {
            command: undo_command.clone(),
            path: record.paths.first().cloned(),
            detail: Some(format!("change {}{forced}; paths: {}", self.id, record.paths.join(", "))),
            ..target.operation(Action::Undo)
        };
        operation.sudo |= undo_command.as_deref().is_some_and(asks_for_elevation);
        let ticket = target.host.begin(operation)?;
        let parts = Parts::new(&target, &ticket);
        let checked = async {
            undo_command.iter().try_for_each(|command| parts.check_command(command))?;
            for path in &record.paths {
                parts
                    .check_path(Action::Write, &mirrors::as_named(&target.host.peer, path), true)
                    .await?;
            }
            // What comes back is not there to be found.
            parts.learn_home().await?;
            // Only now are a volume's paths sure to be known by the container's names.
            let is_inside = target.host.peer.inside().is_some();
            let mut names =
                record.names.iter().filter(|it| is_inside || !record.paths.contains(it));
            names.try_for_each(|name| parts.check_recorded(name))
        };
        let ticket = ended_unless(checked.await, ticket)?;
        Ok(Some(Found { target, record, undo_command, ticket }))
    }

    /// An error means that nothing was changed.
    async fn undo(
        &self,
        Found { target, record, undo_command, ticket }: &Found,
    ) -> Result<Outcome> {
        self.refuse_if_succeeded(target, record).await?;
        let parts = Parts::new(target, ticket);
        let shell = target.login_shell().await?;
        let timeout = record
            .number("timeout")
            .map_or(DEFAULT_TIMEOUT, |it| Duration::from_secs(it).min(MAX_TIMEOUT));
        let commands =
            Commands { shell, command: None, undo_command: undo_command.clone(), timeout };
        let words = record.paths.iter().chain(undo_command).map(String::as_str);
        let label = format!("undo {}", Vec::from_iter(words).join("; "));
        let mut session = Session::new(target, &record.id, label, commands, deadline(timeout));
        let here = target.peer().config().dialled_port();
        let mut ports = record.notes("port").filter_map(|port| port.parse().ok());
        if let Some(port) = ports.find(|&port| port != here) {
            session.other_port = target.on_port(port).await.ok();
        }
        session.connect().await?;
        session.ask("open").await?;
        let answer =
            session.ask_within("preview", timeout.max(target.peer().operation_timeout())).await?;
        let now = record::parse(answer);
        let now = now.records.into_iter().next().unwrap_or_default();

        let phase = Phase::said_in(session.ask("claim").await?)?;
        if phase == Phase::Reverted {
            session.close().await;
            let message = "The change had been reverted already";
            let outcome = Outcome::without_work(&self.id, State::Unchanged, message);
            let outcome = Outcome { set_aside: record.aside.entries.clone(), ..outcome };
            target.end_pointer(&self.id, State::Reverted, &outcome.set_aside).await;
            return Ok(outcome);
        }
        // A watchdog that is still at work does the revert itself.
        if !phase.has_watchdog() {
            self.refuse_if_changed(&now)?;
            session.launch_revert().await?;
        }
        let mut entries = Vec::from_iter(now.entries.into_iter().map(Entry::reversed));
        let may_show = |entry: &Entry| !matches!(parts.may_read(&entry.path), Decision::Deny(_));
        let unlisted = now.entry_count.unwrap_or_default().saturating_sub(entries.len());

        let mut outcome = Outcome {
            covered: mirrors::all_shown(&record.paths),
            ..Outcome::new(&self.id, State::Unknown)
        };
        let ended = async {
            // If the answer is lost, the state says whether it began.
            _ = session.ask(if phase.has_watchdog() { "revert " } else { "go" }).await;
            session.ask_reconnecting("release").await?;
            session.await_revert().await?;
            session.report().await
        };
        match ended.await {
            Ok(mut record) => {
                record.aside.show_as(&self.id);
                outcome.state = record.state().unwrap_or(State::Unknown);
                outcome.output = record.output("undo_output", target.peer().masker());
                outcome.message = match outcome.state {
                    State::Reverted | State::RevertFailed => wording::revert(&record),
                    State::Reverting => "The revert is still under way".to_owned(),
                    _ => "The undo did not run to its end. Try it again".to_owned(),
                };
                for left in record.left().filter(|_| outcome.state == State::RevertFailed) {
                    entries.retain(|entry| !is_within(&entry.path, &left.path));
                }
                outcome.unchecked = wording::unchecked(&record);
                outcome.set_aside = record.aside.entries;
            }
            Err(error) => {
                outcome.message = format!(
                    "the host was lost during the undo: {error}. An undo that has begun runs to its \
                     end, and the host's list of changes will say how"
                );
            }
        }
        session.close().await;
        outcome.diff = diff::render(
            &entries,
            entries.len() + unlisted,
            &target.host.peer.result_masker(),
            may_show,
        );
        if matches!(outcome.state, State::Reverted | State::RevertFailed) {
            session.target.end_pointer(&self.id, outcome.state, &outcome.set_aside).await;
        }
        let old_port = record.note("port").and_then(|port| port.parse().ok());
        outcome.new_port =
            old_port.filter(|&port| port != here && outcome.state == State::Reverted);
        outcome.succeeded = outcome.state == State::Reverted;
        Ok(outcome)
    }

    async fn refuse_if_succeeded(&self, target: &Target, record: &Record) -> Result<()> {
        if record.phase != Phase::RevertFailed || self.force {
            return Ok(());
        }
        match target.request("list", "", &[]).await?.successor_of(record) {
            Some(later) => bail!(
                Conflict,
                "change {} has been kept since, on the same paths or with the same command, and this \
                 undo would take back its work too. Leave it, or undo that one first",
                printable(later.change_id())
            ),
            None => Ok(()),
        }
    }

    fn refuse_if_changed(&self, Record { changed, is_unmeasured, .. }: &Record) -> Result<()> {
        if changed.is_empty() || self.force {
            return Ok(());
        }
        let mut named = Vec::from_iter(
            changed.iter().take(PATHS_NAMED).map(|it| printable(mirrors::shown(it))),
        );
        named.extend((changed.len() > PATHS_NAMED).then(|| "and more".to_owned()));
        let (id, named) = (&self.id, named.join(", "));
        if *is_unmeasured {
            bail!(
                Conflict,
                "change {id} was cut off, so its work cannot be told from what others did later \
                 to {named}. Force the undo to put them back, which sets aside what is there now"
            );
        }
        bail!(
            Conflict,
            "changed since change {id}: {named}. Undo later changes first, or force the undo, \
             which sets aside what is there now"
        )
    }
}
