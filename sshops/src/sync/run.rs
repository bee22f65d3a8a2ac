//! A transfer from start to end: the gate, the connections, the plan, the work and the result.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::time::Instant;

use super::copier::Copier;
use super::intent::Intent;
use super::meter::Meter;
use super::plan::Step;
use super::refine::Refined;
use super::remarks::Remarks;
use super::remote::{Need, Remote};
use super::side::Side;
use super::stream::{SHELLS, foresee, would_gain};
use super::survey::{Survey, Surveyor, list_source};
use super::tally::Tally;
use super::upload::MOUNTED;
use super::{End, Transfer, Transferred, local, masked_copy, permit, protected};
use crate::containers::Storage;
use crate::error::{Effect, Error, Result, bail};
use crate::fs::context::Fs;
use crate::fs::filter::Filter;
use crate::fs::owner::{self, SETGID};
use crate::policy::{Action, Operation, Outcome, Ticket, real_local_path};
use crate::unchecked::Unchecked;
use crate::{remote_path, sys};

/// One for each end that is on a host.
#[derive(Clone, Copy)]
struct Tickets<'a> {
    from: Option<&'a Ticket>,
    to: Option<&'a Ticket>,
}

impl Transfer {
    pub(super) async fn run(mut self) -> Result<Transferred> {
        let meter = &Meter::new(self.on_progress.take());
        match (&self.from, &self.to) {
            (End::Local(given), End::Remote(fs, path))
            | (End::Remote(fs, path), End::Local(given)) => {
                if self.options.modes && !sys::fs::HAS_MODES {
                    bail!(Unsupported, "files on this machine have no modes. Leave out modes");
                }
                let is_upload = matches!(self.from, End::Local(_));
                if self.options.owner.is_some() && !is_upload {
                    bail!(
                        InvalidInput,
                        "owner is for a copy on a host. Leave it out of a download"
                    );
                }
                if !is_upload && local::names_descriptor(given) {
                    bail!(
                        InvalidInput,
                        "{given:?} is an open descriptor, and a download would replace the file \
                         behind it. Read the file instead, or give a path"
                    );
                }
                let action = if is_upload { Action::Upload } else { Action::Download };
                let (this, local) = (&self, &real_path(fs, given)?);
                let operation = Operation {
                    local_path: Some(local.clone()),
                    ..self.operation(fs, action, path, None)?
                };
                let work = |ticket: Ticket| async move {
                    let ticket = Some(&ticket);
                    let (from, to) = if is_upload { (None, ticket) } else { (ticket, None) };
                    Box::pin(this.transfer(Tickets { from, to }, local, meter)).await
                };
                fs.host.gated(operation, work).await
            }
            (End::Remote(origin, source), End::Remote(fs, path)) => {
                let to = format!("to {}:{path}", fs.host.name());
                let from = format!("from {}:{source}", origin.host.name());
                let write = self.operation(fs, Action::Upload, path, Some(from))?;
                let read = self.operation(origin, Action::Download, source, Some(to))?;
                let (this, read) = (&self, origin.host.begin(read)?);
                let from = Some(&read);
                let work = |ticket: Ticket| async move {
                    let tickets = Tickets { from, to: Some(&ticket) };
                    Box::pin(this.transfer(tickets, Path::new(""), meter)).await
                };
                let result = fs.host.gated(write, work).await;
                let failed = |error: &Error| Outcome::Failed(error.kind());
                read.end_with(result.as_ref().map_or_else(failed, |_| Outcome::Done));
                result
                    .map_err(|error| error.context(format!("copying from {}", origin.host.name())))
            }
            (End::Local(_), End::Local(_)) => bail!(InvalidInput, "one end must be on a host"),
        }
    }

    fn operation(
        &self,
        fs: &Fs,
        action: Action,
        path: &str,
        other: Option<String>,
    ) -> Result<Operation> {
        let options = &self.options;
        let flags = [
            (options.delete, "with delete"),
            (options.in_place, "in place"),
            (options.dry_run, "dry run"),
        ];
        let flags =
            flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, word)| word.to_owned());
        let owner = options.owner.iter().map(|owner| format!("owner {owner}"));
        let detail = other.into_iter().chain(flags).chain(owner).reduce(|a, b| format!("{a}, {b}"));
        Ok(Operation { detail, dry_run: options.dry_run, ..fs.operation(action, path)? })
    }

    /// `local` is the real path of the end on this machine, if there is one.
    async fn transfer(
        &self,
        tickets: Tickets<'_>,
        local: &Path,
        meter: &Meter,
    ) -> Result<Transferred> {
        let started = Instant::now();
        let remarks = &Remarks::default();
        let prepared = async {
            let (from, mut to, mut survey) =
                Box::pin(self.prepare(tickets, local, meter, remarks)).await?;
            let refined =
                Box::pin(self.refine((&from, &mut to), &mut survey, meter, remarks)).await?;
            Ok::<_, Error>((from, to, survey, refined))
        };
        let (from, to, mut survey, refined) =
            prepared.await.map_err(|error| error.with_effect(Effect::Nothing))?;
        let mut tally =
            Tally { skipped: std::mem::take(&mut survey.unreadable), ..Tally::default() };
        tally.skipped.append(&mut survey.pruning.spared);
        let plan = (&*survey.actions, &refined);
        let copier = Copier::new((&from, &to), &self.options, meter, plan, remarks);
        let work = Box::pin(copier.carry_out(&survey.pruning.extraneous, &mut tally));
        if let Err(error) = meter.watchdog.watch_all(&watched(&from, &to), work).await {
            return Err(self.explain(error, &survey, &tally));
        }
        let Tally { files, bytes, added, updated, deleted, mut skipped, .. } = tally;
        skipped
            .sort_unstable_by(|a, b| (a.is_unchanged(), &a.path).cmp(&(b.is_unchanged(), &b.path)));
        let mut notes = remarks.notes(&survey.named);
        if let End::Remote(fs, path) = &self.to
            && let Some(remote) = to.host().filter(|_| fs.peer().inside().is_some())
        {
            let sftp = remote.sftp.unpinned();
            let real =
                sftp.in_time(async { sftp.real_path(&sftp.absolute(path).await?, true).await });
            if let Ok(real) = Box::pin(real).await {
                let note = Storage::of(fs.peer(), &real).await.note();
                notes.extend(note.map(|note| format!("{real:?}: {note}")));
            }
            remarks.add_unchecked((!sftp.replaces_atomically()).then_some(Unchecked::Atomic));
        }
        Ok(Transferred {
            files,
            bytes,
            sent: meter.sent(),
            duration: started.elapsed().as_millis() as f64 / 1000.0,
            skipped,
            mounted: remarks.has_note(MOUNTED),
            unchecked: remarks.unchecked(),
            notes,
            added: added.brief(),
            updated: updated.sorted(),
            deleted: deleted.brief(),
            excluded: survey.excluded,
            dry_run: self.options.dry_run,
        })
    }

    /// Lists both sides, and puts the plan to the policy.
    async fn prepare(
        &self,
        tickets: Tickets<'_>,
        local: &Path,
        meter: &Meter,
        remarks: &Remarks,
    ) -> Result<(Side, Side, Survey)> {
        let both = Vec::from_iter(tickets.from.into_iter().chain(tickets.to));
        let name = match &self.from {
            End::Local(path) => path.file_name().map(local::text).unwrap_or_default(),
            End::Remote(_, path) => remote_path::split(path).1.to_owned(),
        };
        let ends = [(tickets.from, &self.from), (tickets.to, &self.to)];
        let ends = Vec::from_iter(ends.into_iter().filter_map(|end| match end {
            (Some(ticket), End::Remote(fs, _)) => Some((ticket, fs)),
            _ => None,
        }));
        for (ticket, fs) in &ends {
            let checked = Box::pin(permit::check_ahead(ticket, fs, &name)).await;
            checked.map_err(|error| error.on_host(&ticket.operation.host))?;
        }
        // Otherwise the question can wait for the plan, and show that.
        if ends.iter().any(|(_, fs)| fs.elevation.is_some()) {
            Ticket::approve_together(&both).await?;
        }
        let mut filter = Filter::new(&self.options.exclude, self.options.gitignore)?;
        if let (End::Remote(fs, _), End::Local(_), true) =
            (&self.from, &self.to, self.options.delete)
            && real_path(fs, Path::new("~"))?.starts_with(local)
        {
            return Err(protected::refusal(&local::text(local)));
        }
        let need = self.first_need(local);
        let (options, watchdog) = (&self.options, &meter.watchdog);
        let source = async {
            let from = connect(&self.from, local, need).await?;
            // A local source is listed during the login.
            let listed = match from.host() {
                None => Some(Box::pin(list_source(&from, &mut filter, watchdog)).await?),
                Some(_) => None,
            };
            Ok((from, listed))
        };
        let (mut to, (from, listed)) = tokio::try_join!(connect(&self.to, local, need), source)?;
        let surveyor = Surveyor { from: &self.from, to: &self.to, options, watchdog, remarks };
        let sessions = watched(&from, &to);
        let survey = watchdog
            .watch_all(&sessions, Box::pin(surveyor.survey((&from, listed), &mut to, filter)));
        let survey = survey.await?;
        for (ticket, here, other) in [(tickets.from, &from, &to), (tickets.to, &to, &from)] {
            if let Some(ticket) = ticket {
                let checked = permit::check(ticket, here, other, &survey).await;
                checked.map_err(|error| error.on_host(&ticket.operation.host))?;
            }
        }
        if let (Side::Local(root), End::Remote(fs, _)) = (&from, &self.to) {
            masked_copy::refuse(&fs.host.client, root, &survey.actions).await?;
        }
        if let Some(ticket) = tickets.to.or(tickets.from).filter(|_| self.options.delete) {
            ticket.identify(|| format!("{:?}", (self.from.text(), self.to.text(), options)));
            watchdog
                .watch_all(&sessions, Box::pin(permit::look_again(ticket, &to, &survey)))
                .await?;
        }
        Ticket::approve_together(&both).await?;
        ends.iter().for_each(|(ticket, fs)| fs.announce(&ticket.operation));
        // A person may have taken minutes.
        if let (Some(ticket), Side::Remote(host, root)) = (tickets.to, &to)
            && ticket.needs_paths(&ticket.operation)
        {
            host.fs.resolve_judged(ticket, &host.sftp, root, true).await?;
        }
        Ok((from, to, survey))
    }

    /// The rest of what comes before the first change.
    async fn refine(
        &self,
        (from, to): (&Side, &mut Side),
        survey: &mut Survey,
        meter: &Meter,
        remarks: &Remarks,
    ) -> Result<Refined> {
        let (options, parent) = (&self.options, survey.parent);
        let owner = match to.host() {
            Some(host) => owner::look_up(&host.fs, options.owner.as_deref()).await?,
            None => (None, None),
        };
        let intent =
            Intent { from, to, options, remarks, owner, parent, watchdog: &meter.watchdog };
        let sessions = watched(from, to);
        let (is_many, mut samples) = foresee(from, to, &survey.actions);
        samples.retain(|_| !options.dry_run);
        let hosts = || [from, &*to].into_iter().filter_map(Side::host);
        if is_many {
            // A source's host is asked one question first.
            let wanted = SHELLS + usize::from(from.host().is_some());
            hosts().for_each(|it| it.query_shells.top_up(&it.fs, wanted));
        }
        let refine = Box::pin(async {
            let (refined, small_files_gain) =
                tokio::join!(intent.refine(&mut survey.actions), would_gain(from, &samples));
            Ok(Refined { small_files_gain, ..refined? })
        });
        let refined = meter.watchdog.watch_all(&sessions, refine).await?;
        // Those that are left can serve as couriers.
        let is_one_file = survey.actions.len() == 1;
        let kept = if is_many || refined.small_files_gain { SHELLS } else { is_one_file.into() };
        hosts().for_each(|it| it.query_shells.keep(kept));
        let owner = options.owner.as_deref().unwrap_or_default();
        Box::pin(protected::refuse_giving_away((to, &self.to.text()), &survey.actions, owner))
            .await?;
        if options.modes {
            protected::refuse_new_modes(to, &survey.actions)?;
        }
        let opens_to_users = survey.actions.iter().any(|action| {
            let is_shared =
                action.mode & 0o002 != 0 || action.mode & (SETGID | 0o020) == SETGID | 0o020;
            let is_given_away = action.owner.0.is_some_and(|user| user != 0)
                || (action.owner.1.is_some_and(|group| group != 0) && action.mode & 0o020 != 0)
                || refined.given.get(&action.name).is_some_and(|extras| extras.has_acl);
            action.step == Step::MakeDirectory && (is_shared || is_given_away)
        });
        if let Side::Remote(host, _) = to {
            host.sftp = host.fs.careful_if(survey.is_exposed || opens_to_users, &host.sftp);
        }
        Ok(refined)
    }

    /// Sessions that start beside the first one cost no round trips of their own.
    fn first_need(&self, local: &Path) -> Need {
        match &self.from {
            End::Local(_) => match local.metadata() {
                Ok(source) if source.is_dir() => Need::Express,
                Ok(source) if !self.options.dry_run => Need::to_send(source.len()),
                _ => Need::Nothing,
            },
            // Both ends' sessions would fill the connection, and the next one cost a login.
            End::Remote(fs, _) if matches!(&self.to, End::Remote(to, _) if Arc::ptr_eq(to.peer(), fs.peer())) => {
                Need::Nothing
            }
            // It may be a tree, and beside a login they cost little.
            End::Remote(fs, _) if fs.peer().members().is_empty() => Need::Express,
            End::Remote(..) => Need::Nothing,
        }
    }

    /// Says how far the work had come.
    fn explain(&self, error: Error, survey: &Survey, tally: &Tally) -> Error {
        if self.options.dry_run {
            return error.with_effect(Effect::Nothing);
        }
        let changes = survey.actions.iter().filter(|action| action.step.changes()).count();
        let effect = match error.effect() {
            Effect::Nothing if tally.changed_something => Effect::Happened,
            // Other files were under way.
            Effect::Nothing if changes > 1 && tally.has_begun => Effect::Unknown,
            effect => effect,
        };
        let error = error.with_effect(if tally.has_begun || tally.changed_something {
            effect
        } else {
            Effect::Nothing
        });
        let effect = error.effect();
        let error = match self.options.in_place && effect != Effect::Nothing {
            true => error.context("files that were being written in place may be torn"),
            false => error,
        };
        match (tally.files, tally.deleted.len()) {
            (0, 0) => error,
            (files, 0) => {
                error.context(format!("stopped after {files} whole files; run it again to go on"))
            }
            (files, deleted) => error.context(format!(
                "stopped after {files} whole files and {deleted} deletions; run it again to go on"
            )),
        }
    }
}

fn real_path(fs: &Fs, given: &Path) -> Result<PathBuf> {
    let path = fs.host.client.local_path(given)?;
    real_local_path(&path).map_err(|error| local::unusable(&path, error))
}

async fn connect(end: &End, local: &Path, need: Need) -> Result<Side> {
    let End::Remote(fs, path) = end else { return Ok(Side::Local(local.to_owned())) };
    let side = async {
        let host = Remote::connect(fs, need).await?;
        let root = fs.absolute(&host.sftp, path).await?;
        Ok(Side::Remote(host, root))
    };
    Box::pin(side).await.map_err(|error: Error| error.on_host(fs.host.name()))
}

fn watched(from: &Side, to: &Side) -> Vec<(Fs, std::sync::Arc<crate::sftp::Sftp>)> {
    let hosts = [from, to].into_iter().filter_map(Side::host);
    hosts.map(|host| (host.fs.clone(), host.sftp.clone())).collect()
}
