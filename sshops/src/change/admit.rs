//! Puts a change to the policy as what it is made of: writes, reads and commands.

use super::alteration::Verb;
use super::diff::Entry;
use super::edit::{Edit, Kind};
use super::mirrors;
use super::plan::Plan;
use super::request::Request;
use super::target::Target;
use crate::error::Result;
use crate::exec::{Program, Spec, asks_for_elevation};
use crate::logs::JOURNAL;
use crate::policy::{Access, Action, Decision, Launch, Operation, Outcome, Reach, Removal, Ticket};
use crate::remote_path::is_within;
use crate::sftp::Found;

/// A ticket that the policy has not denied. It may still need approval.
pub(super) async fn change(target: &Target, request: &Request) -> Result<Ticket> {
    let paths = Vec::from_iter(request.named_paths().map(String::as_str));
    let details = [
        Some(format!("change {}", request.id)),
        request.dry_run.then(|| "dry run".to_owned()),
        (paths.len() > 1).then(|| format!("paths: {}", paths.join(", "))),
        request.login_port.map(|port| format!("login on port {port}")),
        request.check.as_ref().map(|check| format!("check: {check}")),
        request.undo_command.as_ref().map(|undo| format!("undo command: {undo}")),
    ];
    let mut operation = Operation {
        command: request.command.clone(),
        path: paths.first().map(|&path| path.to_owned()),
        detail: Some(Vec::from_iter(details.into_iter().flatten()).join("; ")),
        local_path: request.edits.iter().find_map(|edit| Some(edit.upload()?.local.clone())),
        dry_run: request.dry_run,
        ..target.operation(Action::Change)
    };
    operation.sudo |= request.commands().any(|command| asks_for_elevation(command));
    let ticket = target.host.begin(operation)?;
    let parts = Parts::new(target, &ticket);
    let checked = async {
        for command in request.commands().filter(|_| !request.dry_run) {
            parts.check_command(command)?;
        }
        // One token must fit all that would be lost, and only the plan shows what the edits remove.
        if !request.removes() {
            parts.intend_commands(request);
        }
        ticket.identify(|| request.identity());
        for edit in &request.edits {
            parts.check_edit(edit).await?;
        }
        for path in &request.paths {
            parts.check_path(Action::Write, path, true).await?;
        }
        Ok(())
    };
    ended_unless(checked.await, ticket)
}

/// Puts to the policy what only the plan shows: each entry of an upload, and what is removed.
pub(super) async fn plan(
    target: &Target,
    ticket: &Ticket,
    request: &Request,
    plan: &Plan,
) -> Result<()> {
    let parts = Parts::new(target, ticket);
    parts.refuse_plan_if_denied(plan).await?;
    if request.removes() {
        parts.intend_commands(request);
    }
    for (index, (edit, place)) in request.edits.iter().zip(&plan.survey.places).enumerate() {
        let name = |path: &str| path[place.real.len()..].trim_start_matches('/').to_owned();
        let removals = plan.alterations.iter().filter(|it| matches!(it.verb, Verb::Remove(..)));
        let removed = removals.filter(|it| is_within(&it.path, &place.real));
        let removed = removed.flat_map(|it| plan.survey.within(&it.path));
        let removed = Vec::from_iter(
            removed.map(|(path, seen)| Found { name: name(path), attrs: seen.attrs }),
        );
        if let Some(source) =
            edit.upload().and_then(|it| it.source.get()).filter(|_| ticket.has_policy())
        {
            let [write, read] = parts.resolved(Action::Upload, &edit.path).await?;
            let removal = parts.resolved(Action::Remove, &edit.path).await?;
            // First, so that a person is shown them even if the question is cut short.
            for found in &removed {
                removal.iter().try_for_each(|it| ticket.check(&it.below(&found.name)))?;
            }
            for item in &source.items {
                ticket.check(&Operation {
                    local_path: Some(item.path.clone()),
                    ..write.below(&item.name)
                })?;
                ticket.check(&read.below(&item.name))?;
            }
            // These are copied aside with a folder, and a revert may put them back.
            let covered = plan.covered.iter().filter(|path| is_within(path, &place.real));
            for (path, _) in covered.flat_map(|path| plan.survey.within(path)) {
                [&write, &read].iter().try_for_each(|it| ticket.check(&it.below(&name(path))))?;
            }
        }
        let operation = Operation { path: Some(edit.path.clone()), ..parts.part(Action::Remove) };
        let entries = &Vec::from_iter(removed.into_iter().filter(|found| !found.name.is_empty()));
        if edit.removes() && !entries.is_empty() && ticket.wants_look(&operation) {
            let (sftp, is_upload) = (target.fs().sftp().await?, edit.upload().is_some());
            let destination =
                is_upload.then(|| plan.survey.within(&place.real).map(|it| it.1.attrs).collect());
            let root = target.places.as_ref().map_or(&place.real, |it| &it.edited_inside[index]);
            let removal = Removal { sftp: Some(&sftp), root, named: root, entries, destination };
            let look =
                ticket.look_at_removal(target.elevation.as_ref(), (operation, is_upload), removal);
            sftp.in_time(look).await?;
        }
    }
    Ok(())
}

/// Tells the observer if the ticket goes no further.
pub(super) fn ended_unless(checked: Result<()>, ticket: Ticket) -> Result<Ticket> {
    checked.inspect_err(|error| ticket.clone().end_with(Outcome::Failed(error.kind())))?;
    Ok(ticket)
}

/// Makes and checks the parts of one call.
pub(super) struct Parts<'a> {
    target: &'a Target,
    ticket: &'a Ticket,
}

impl<'a> Parts<'a> {
    pub fn new(target: &'a Target, ticket: &'a Ticket) -> Self {
        Self { target, ticket }
    }

    pub fn part(&self, action: Action) -> Operation {
        let Operation { id, dry_run, .. } = self.ticket.operation;
        Operation { id, dry_run, ..self.target.operation(action) }
    }

    fn launch(&self, command: &str) -> Launch {
        let elevation = self.target.elevation.clone();
        let spec = Spec { elevation, ..Spec::new(Program::Shell(command.to_owned())) };
        Launch {
            is_in_change: true,
            ..Launch::new(self.part(Action::Exec).with_command(command), spec)
        }
    }

    fn intend_commands(&self, request: &Request) {
        for command in request.commands().filter(|_| !request.dry_run) {
            self.ticket.intend(|| self.launch(command));
        }
    }

    pub fn check_command(&self, command: &str) -> Result<()> {
        self.ticket.check(&self.part(Action::Exec).with_command(command))
    }

    /// It is read and written. With `tree` so is all below it, and a symlink as well as where that leads.
    pub async fn check_path(&self, action: Action, path: &str, tree: bool) -> Result<()> {
        let operations = self.writing_and_reading(action, path).to_vec();
        for follows in [false, true].into_iter().filter(|&follows| follows || tree) {
            let (elevation, reach) = (self.target.elevation.as_ref(), Reach { follows, tree });
            self.ticket.check_paths(elevation, operations.clone(), reach).await?;
        }
        Ok(())
    }

    async fn check_edit(&self, edit: &Edit) -> Result<()> {
        let (action, follows, tree) = match edit.kind {
            Kind::Replace { .. } => (Action::Edit, true, false),
            Kind::Write { .. } => (Action::Write, true, false),
            // The plan shows which entries of a tree it concerns.
            Kind::Upload(_) => (Action::Upload, true, false),
            Kind::Link(_) => (Action::Write, false, false),
            Kind::Remove => (Action::Remove, false, true),
            Kind::Attributes => (Action::Write, true, true),
        };
        let [mut write, read] = self.writing_and_reading(action, &edit.path);
        write.local_path = edit.upload().map(|upload| upload.local.clone());
        let link = if let Kind::Link(target) = &edit.kind {
            Some(format!("link to {target}"))
        } else {
            None
        };
        let details = [
            link,
            edit.mode.map(|it| format!("mode {it:o}")),
            edit.owner.as_ref().map(|it| format!("owner {it}")),
        ];
        write.detail = details.into_iter().flatten().reduce(|all, next| format!("{all}, {next}"));
        let read = Operation { detail: write.detail.clone(), ..read };
        self.ticket
            .check_paths(self.target.elevation.as_ref(), vec![write, read], Reach { follows, tree })
            .await
    }

    fn writing_and_reading(&self, action: Action, path: &str) -> [Operation; 2] {
        let write = Operation { path: Some(path.to_owned()), ..self.part(action) };
        [write.clone(), Operation { access: Access::Read, ..write }]
    }

    async fn resolved(&self, action: Action, path: &str) -> Result<[Operation; 2]> {
        let mut operations = self.writing_and_reading(action, path);
        for operation in &mut operations {
            self.ticket.resolve(self.target.elevation.as_ref(), operation, true).await?;
        }
        Ok(operations)
    }

    /// For the real paths, which may not be those that were named.
    pub async fn refuse_plan_if_denied(&self, plan: &Plan) -> Result<()> {
        self.learn_home().await?;
        let mut paths = plan.covered.iter().chain(plan.alterations.iter().map(|it| &it.path));
        paths.try_for_each(|path| self.refuse_if_denied(path))
    }

    /// Whether logs may be shown, with nobody asked.
    pub async fn may_read_logs(&self) -> bool {
        let logs = self.part(Action::Logs);
        self.ticket.learn_home(std::slice::from_ref(&logs)).await.is_ok()
            && [logs, self.at(Action::Logs, JOURNAL)]
                .iter()
                .all(|it| self.ticket.decide(it) == Decision::Allow)
    }

    /// Comes before any of the methods for paths that the host has named.
    pub async fn learn_home(&self) -> Result<()> {
        self.ticket
            .learn_home(&[Action::Read, Action::Write, Action::Remove].map(|it| self.part(it)))
            .await
    }

    pub fn at(&self, action: Action, path: &str) -> Operation {
        let named = || mirrors::as_named(&self.target.host.peer, path);
        self.ticket.at(self.part(action), &self.ticket.name_in_volume(path).unwrap_or_else(named))
    }

    /// For paths from a record, which have no links in them.
    pub fn check_recorded(&self, path: &str) -> Result<()> {
        let write = self.at(Action::Write, path);
        self.ticket.check(&write)?;
        self.ticket.check(&Operation { access: Access::Read, ..write })
    }

    /// For a path that a named one leads to, such as a link in the middle of a chain.
    fn refuse_if_denied(&self, path: &str) -> Result<()> {
        let write = self.at(Action::Write, path);
        match self.ticket.decide(&write) {
            Decision::Deny(_) if self.ticket.needs_paths(&write) => self.ticket.check(&write),
            _ => Ok(()),
        }
    }

    pub fn may_read(&self, path: &str) -> Decision {
        self.ticket.decide(&self.at(Action::Read, path))
    }

    /// Whether a diff may show an entry. One that a command has created was not in the question.
    pub fn may_show(&self, entry: &Entry, roots: &[String]) -> bool {
        match self.may_read(&entry.path) {
            Decision::Allow => true,
            Decision::Confirm(_) => entry.old.is_some() || roots.contains(&entry.path),
            Decision::Deny(_) => false,
        }
    }
}
