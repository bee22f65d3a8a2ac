//! A change on one host, from the first look to its end.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::admit::Parts;
use super::outcome::{Outcome, State, Step};
use super::plan::{self, Plan};
use super::record::Record;
use super::request::Request;
use super::session::{Commands, SILENCE, Session, whole_seconds};
use super::target::Target;
use super::{diff, verify};
use crate::error::{Error, ErrorKind, Result, err};
use crate::exec::mask_password;
use crate::policy::Ticket;
use crate::text;
use crate::util::{deadline, epoch_seconds};

const LISTED_COMMAND: usize = 2000;
const TIDY_TIME: Duration = Duration::from_secs(5);

/// Dropping the future reverts the host.
pub(super) async fn run(target: Target, request: Arc<Request>, ticket: Ticket) -> Outcome {
    let (peer, id, span) = (target.peer().clone(), request.id.clone(), ticket.span.clone());
    let cancel = peer.closing().child_token();
    let _cancel_on_drop = cancel.clone().drop_guard();
    let work = async move {
        let (until, outcome) =
            (deadline(request.timeout), Outcome::new(&request.id, State::Untouched));
        let (plan, home, check_output) = Default::default();
        let mut run = Run {
            target,
            request,
            ticket,
            until,
            plan,
            home,
            check_output,
            outcome,
            has_pointer: false,
            has_begun: false,
        };
        Box::pin(run.complete(&cancel)).await;
        if !cancel.is_cancelled() {
            run.outcome.end(run.ticket);
        }
        run.outcome
    };
    peer.spawn(work.instrument(span)).await.unwrap_or_else(|error| Outcome {
        message: format!("the work on this host broke off: {error}"),
        ..Outcome::new(&id, State::Unknown)
    })
}

/// Why a change that has begun is not kept. Without a step, the host's record knows.
#[derive(Default)]
struct Failure {
    step: Option<Step>,
    why: Option<String>,
    /// The host could not be reached, however we tried.
    is_lost: bool,
    /// The host answers, and has no record of the change.
    lacks_record: bool,
    /// The host may have been told to keep it.
    may_be_kept: bool,
}

impl Failure {
    fn at(step: Step, why: impl ToString) -> Self {
        Self { step: Some(step), why: Some(why.to_string()), ..Self::default() }
    }

    fn lost(error: Error) -> Self {
        if error.kind() == ErrorKind::NotFound {
            return Self { lacks_record: true, ..Self::default() };
        }
        Self {
            is_lost: true,
            ..Self::at(Step::Login, format!("the host cannot be reached: {error}"))
        }
    }
}

struct Run {
    target: Target,
    request: Arc<Request>,
    ticket: Ticket,
    until: Instant,
    plan: Plan,
    home: String,
    check_output: String,
    outcome: Outcome,
    has_pointer: bool,
    /// The watchdog is known to have been told to make the change.
    has_begun: bool,
}

impl Run {
    async fn complete(&mut self, cancel: &CancellationToken) {
        let (limit, mut session) = (text::duration(self.request.timeout), None);
        let preparing = timeout_at(self.until, Box::pin(self.prepare(&mut session)));
        let prepared = match cancel.run_until_cancelled(preparing).await {
            Some(Ok(prepared)) => prepared,
            Some(Err(_)) => {
                Err(err!(Timeout, "the timeout of {limit} passed before anything was changed"))
            }
            None => Err(err!(Disconnected, "the change was cancelled before it began")),
        };
        match (prepared, &mut session) {
            (Err(error), _) => {
                let step = self.outcome.failed_step.or(Step::before(&error));
                let output = std::mem::take(&mut self.check_output);
                self.outcome =
                    Outcome { output, ..Outcome::untouched(&self.request.id, step, error) };
            }
            (Ok(()), Some(session)) => Box::pin(self.see_through(session, cancel)).await,
            (Ok(()), None) => {}
        }
        if let Some(session) = &mut session {
            session.close().await;
        }
        self.outcome.output = mask_password(self.target.peer(), &self.outcome.output);
        self.tidy_pointer().await;
    }

    /// All that comes before the host is changed. It leaves a session if there is something to do.
    async fn prepare(&mut self, session: &mut Option<Session>) -> Result<()> {
        let (target, request) = (self.target.clone(), self.request.clone());
        self.plan = Box::pin(plan::make(&target, &request)).await?;
        self.outcome.diff.clone_from(&self.plan.diff);
        self.outcome.unchecked.clone_from(&self.plan.unchecked);
        if self.plan.files.is_empty() && request.command.is_none() {
            return self.confirm_unchanged().await;
        }
        if request.dry_run {
            let message =
                request.command.as_ref().map(|_| "The diff lacks what the command would do");
            self.end(State::Planned, message.unwrap_or_default());
            return Ok(());
        }
        if request.login_check {
            if let Err(error) = Box::pin(verify::log_in(&target)).await {
                self.outcome.failed_step = Some(Step::Login);
                return Err(error
                    .context("a new login fails even before the change")
                    .append(". To mend that over the old connection, turn the login check off"));
            }
        } else {
            self.outcome.unchecked.push("login".to_owned());
        }
        self.home = Parts::new(&target, &self.ticket).home().await?;
        let commands = Commands {
            shell: target.login_shell().await?,
            command: request.command.clone(),
            undo_command: request.undo_command.clone(),
            timeout: request.timeout,
        };
        if let Some(user) = target.other_user() {
            let arguments = [&*user, &self.seconds_left().to_string(), &self.plan.roots.join("\n")];
            target.as_login_user().store("point", &request.id, &arguments).await?;
            self.has_pointer = true;
        }
        let session = session.insert(Session::new(&target, &request.id, commands, self.until));
        session.connect().await?;
        self.copy_aside(session).await?;
        session.launch(&format!("apply {}", self.seconds_left())).await
    }

    async fn confirm_unchanged(&mut self) -> Result<()> {
        if let Some(check) = self.request.check.clone().filter(|_| !self.request.dry_run) {
            self.outcome.failed_step = Some(Step::Check);
            let checked = self.check(&check, None).await;
            checked.map_err(|error| error.context("the files were as asked already, but"))?;
            self.outcome.failed_step = None;
            self.outcome.output = std::mem::take(&mut self.check_output);
        }
        self.end(State::Unchanged, "");
        Ok(())
    }

    async fn copy_aside(&mut self, session: &mut Session) -> Result<()> {
        let Request { command, undo_command, timeout, .. } = &*self.request;
        session.ask(&format!("create {}", self.seconds_left())).await?;
        let mut notes = format!("timeout {}\n", whole_seconds(*timeout));
        if let Some(command) = command {
            let start = &command[..command.floor_char_boundary(LISTED_COMMAND)];
            notes += &format!("command {}\n", serde_json::Value::from(start));
        }
        if let Some(undo_command) = undo_command {
            session.put("undo_command", undo_command.as_bytes()).await?;
            notes += "has_undo_command\n";
        }
        session.put("record", notes.as_bytes()).await?;
        let roots = String::from_iter(self.plan.roots.iter().flat_map(|root| [root, "\n"]));
        session.put("paths", roots.as_bytes()).await?;
        for (number, file) in (1..).zip(&self.plan.files) {
            let content = file.new.as_deref().unwrap_or_default();
            let edit = format!("{} {} {}\n", file.checksum, content.len(), file.path);
            session.put("edits", edit.as_bytes()).await?;
            session.put(&format!("new/{number}"), content).await?;
        }
        self.outcome.unchecked.extend(session.ask_within("snapshot", *timeout).await?);
        Ok(())
    }

    fn seconds_left(&self) -> u64 {
        whole_seconds(self.until - Instant::now())
    }

    async fn see_through(&mut self, session: &mut Session, cancel: &CancellationToken) {
        let reverts_at = epoch_seconds() + self.seconds_left() + 1;
        let tried = cancel.run_until_cancelled(Box::pin(self.try_out(session))).await;
        let cancelled =
            || Failure { why: Some("the change was cancelled".into()), ..Failure::default() };
        let failure = match tried.unwrap_or_else(|| Err(cancelled())) {
            Ok(()) => match keep(session).await {
                Ok(()) => return self.conclude_kept(session).await,
                Err(failure) => failure,
            },
            Err(failure) => failure,
        };
        let reverted = if failure.lacks_record {
            Ok(Record::default())
        } else if failure.is_lost {
            Err(None)
        } else {
            match revert(session, failure.step).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(Record::default()),
                reverted => reverted.map_err(Some),
            }
        };
        if failure.step == Some(Step::Login) {
            verify::pardon_passwords(&self.target);
        }
        match reverted {
            Ok(record) => self.conclude_failed(&record, failure),
            Err(error) => self.conclude_lost(failure, error, reverts_at),
        }
    }

    /// Lets the watchdog make the change, and then looks at the result from outside.
    async fn try_out(&mut self, session: &mut Session) -> Result<(), Failure> {
        // If the answer is lost, the state says whether it began.
        self.has_begun = session.ask_within("go", SILENCE).await.is_ok();
        let late = format!("the timeout of {} passed", text::duration(self.request.timeout));
        loop {
            match &*session.next_state("armed").await.map_err(Failure::lost)? {
                "armed" if Instant::now() < self.until => {}
                "armed" => {
                    return Err(Failure::at(
                        Step::Command,
                        format!("{late} while the command ran"),
                    ));
                }
                "applied" => break,
                _ => return Err(Failure::default()),
            }
        }
        let mut login = None;
        if self.request.login_check {
            let logged_in = timeout_at(self.until, verify::log_in_after_change(&self.target)).await;
            let logged_in = logged_in.unwrap_or_else(|_| Err(err!(Timeout, "{late}")));
            let failed = |error: Error| match error.kind() {
                // Its advice is about our own keys, which worked a moment ago.
                ErrorKind::Auth => Failure::at(Step::Login, "a new login was refused"),
                _ => Failure::at(Step::Login, error.context("a new login failed")),
            };
            login = Some(logged_in.map_err(failed)?);
        }
        if let Some(check) = self.request.check.clone() {
            let checked = Box::pin(self.check(&check, login.as_ref())).await;
            checked.map_err(|error| Failure::at(Step::Check, error))?;
        }
        Ok(())
    }

    async fn check(&mut self, command: &str, login: Option<&crate::pool::Lease>) -> Result<()> {
        let output = verify::check(&self.target, command, login, self.until).await;
        let output = output.map_err(|error| error.context("the check could not run"))?;
        self.check_output =
            String::from_utf8_lossy(&[output.stdout(), output.stderr()].concat()).into();
        if output.stdout_cut().or(output.stderr_cut()).is_some() {
            self.check_output += "\n[the middle of the check's output is left out]\n";
        }
        match output.status() {
            status if status.success() => Ok(()),
            status => Err(err!(CommandFailed, "the check {status}")),
        }
    }

    fn end(&mut self, state: State, message: impl Into<String>) {
        let succeeded = Outcome::new("", state).succeeded;
        (self.outcome.state, self.outcome.succeeded) = (state, succeeded);
        self.outcome.message = message.into();
    }

    async fn conclude_kept(&mut self, session: &mut Session) {
        self.end(State::Kept, "");
        // The check, or a service that has restarted, may have written there since.
        let may_differ = self.request.commands().next().is_some() && !self.plan.roots.is_empty();
        let report = async {
            if may_differ {
                session.insist("measure").await?;
            }
            session.report().await
        };
        let record = report.await.unwrap_or_default();
        self.describe(&record);
    }

    fn conclude_failed(&mut self, record: &Record, failure: Failure) {
        let (step, why) = match (record.failure(), failure.step) {
            (Some((step, why)), None) => (Some(step), failure.why.unwrap_or(why)),
            (_, step) => {
                (step, failure.why.unwrap_or_else(|| "the watchdog was killed".to_owned()))
            }
        };
        let why = why.trim_end_matches('.');
        match record.state() {
            Some(state @ (State::Reverted | State::RevertFailed)) => {
                self.end(state, format!("{why}. {}", record.revert_text()))
            }
            Some(State::Reverting) => {
                self.end(State::Reverting, format!("{why}. The revert is still under way"))
            }
            Some(state) => self.end(state, format!("{why}. It has not been reverted: undo it")),
            None if self.has_begun => {
                let message = "the record of the change has been removed from the host, with its \
                               copies. Nothing was put back";
                self.end(State::RevertFailed, message)
            }
            None => {
                let error =
                    err!(Disconnected, "the change was called off before it began. Try again");
                return self.outcome = Outcome::untouched(&self.request.id, None, error);
            }
        }
        self.outcome.failed_step = step;
        self.describe(record);
    }

    fn conclude_lost(&mut self, failure: Failure, error: Option<Error>, reverts_at: u64) {
        let lost = error.map(|error| format!("the host cannot be reached: {error}"));
        let why = Vec::from_iter(failure.why.into_iter().chain(lost)).join(". Now ");
        let why = why.trim_end_matches('.');
        self.outcome.output = std::mem::take(&mut self.check_output);
        if failure.may_be_kept {
            let next = "It passed its checks, and was told to keep the change. If that did not \
                        arrive, it reverts by itself. Its list of changes will say which";
            return self.end(State::Unknown, format!("{why}. {next}"));
        }
        let next = "It will revert by itself, unless a crash or a hard reboot ends the watchdog \
                    first. Then look at its list of changes";
        self.end(State::Reverting, format!("{why}. {next}"));
        (self.outcome.failed_step, self.outcome.reverts_at) = (failure.step, Some(reverts_at));
    }

    /// Fills in the diff and the output.
    fn describe(&mut self, record: &Record) {
        let parts = Parts::new(&self.target, &self.ticket);
        match record.entry_count {
            Some(total) => {
                let may_show = |entry: &_| parts.may_show(entry, &self.plan.roots, &self.home);
                self.outcome.diff = diff::render(&record.entries, total, may_show);
            }
            None => self.outcome.unchecked.push("diff".to_owned()),
        }
        let outputs =
            [record.output("output"), self.check_output.clone(), record.output("undo_output")];
        for output in outputs.iter().filter(|output| !output.is_empty()) {
            self.outcome.output += output.strip_suffix('\n').unwrap_or(output);
            self.outcome.output.push('\n');
        }
    }

    /// Lets changes of other users have the paths again. Failing that, they can after the time-out.
    async fn tidy_pointer(&self) {
        let Some(user) = self.target.other_user().filter(|_| self.has_pointer) else { return };
        let verb = match self.outcome.state {
            State::Untouched => "forget",
            State::Reverting | State::Unknown => return,
            _ => "free",
        };
        let login = self.target.as_login_user();
        _ = timeout(TIDY_TIME, login.store(verb, &self.request.id, &[&user])).await;
    }
}

/// Disarms the watchdog, unless its time has run out first.
async fn keep(session: &mut Session) -> Result<(), Failure> {
    match session.insist("keep").await {
        Ok(answer) if answer == ["kept"] => Ok(()),
        Ok(_) => Err(Failure::default()),
        Err(error) => Err(Failure { may_be_kept: true, ..Failure::lost(error) }),
    }
}

/// Has the change reverted now, and gives its record afterwards.
async fn revert(session: &mut Session, step: Option<Step>) -> Result<Record> {
    let step = serde_json::json!(step);
    session.insist(&format!("revert {}", step.as_str().unwrap_or_default())).await?;
    if session.await_revert().await? == "interrupted" {
        session.launch("revert").await?;
        session.ask("go").await?;
        session.await_revert().await?;
    }
    session.report().await
}
