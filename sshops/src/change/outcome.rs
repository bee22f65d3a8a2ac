//! How a change or an undo ended.

use serde::{Deserialize, Serialize};

use crate::error::{Effect, Error, ErrorKind, Result};
use crate::policy::{self, Ticket};

/// Where a change stands on one host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// It passed, and the watchdog is disarmed.
    Kept,
    /// There was nothing to do.
    Unchanged,
    /// A dry run, which changed nothing.
    Planned,
    /// The files are back and the undo command passed. Both were seen.
    Reverted,
    /// Nobody will confirm it, so the host reverts by itself, at the latest when its time is up.
    Reverting,
    /// The message says what is in which state, and where the copies are.
    RevertFailed,
    /// Nothing was done to this host.
    Untouched,
    /// Its watchdog died before either end, as in a power cut. It can be undone.
    Interrupted,
    /// In a list: a client is still at work on it.
    Armed,
    /// The host was lost just as it was told to keep or undo the change. It ends wholly old or
    /// wholly new, and its list of changes says which.
    Unknown,
    /// What the change had set aside has been deleted. Nothing else was touched.
    Dropped,
}

/// Something that a revert or an undo has moved out of the way. It stays until it is
/// [dropped](crate::Host::drop_set_aside).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SetAside {
    /// The change.
    pub id: String,
    /// Where it was.
    pub path: String,
    /// Where it is.
    pub kept_at: String,
}

/// A step of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// Matching the edits, copying the paths aside, and writing.
    Edit,
    /// The command.
    Command,
    /// A new login, with sudo if the change uses it.
    Login,
    /// The check.
    Check,
}

/// How a change or an undo ended on one host. A revert is an outcome, not an error: see
/// [`Outcome::check`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Names the change, on all its hosts.
    pub id: String,
    /// Where it stands.
    pub state: State,
    /// What the edits and the command did to the named paths, also if that has been reverted. For an
    /// undo, what the undo did.
    pub diff: String,
    /// The step that failed.
    pub failed_step: Option<Step>,
    /// The end of what the command, the check and the undo command printed.
    pub output: String,
    /// The paths that a revert restores, without links in their folders.
    #[serde(default)]
    pub covered: Vec<String>,
    /// What a revert or an undo of this change has moved out of the way.
    #[serde(default)]
    pub set_aside: Vec<SetAside>,
    /// After a failure, the telling log lines of the units and containers that failed since the change
    /// began, from before the revert.
    #[serde(default)]
    pub why: Vec<String>,
    /// The port that the SSH config has to give from now on, after a change with a
    /// [`login_port`](super::Change::login_port).
    #[serde(default)]
    pub new_port: Option<u16>,
    /// What was not looked at or is not covered, such as `login`, `acl`, `xattrs`, `diff` or a crash.
    pub unchecked: Vec<String>,
    /// What happened, and what is left to do.
    pub message: String,
    /// With [`State::Reverting`], when the time is up, in seconds since the epoch.
    pub reverts_at: Option<u64>,
    /// With [`State::Untouched`], why.
    pub error: Option<Error>,
    pub(super) succeeded: bool,
}

impl Outcome {
    pub(super) fn new(id: &str, state: State) -> Self {
        Self {
            id: id.to_owned(),
            state,
            diff: String::new(),
            failed_step: None,
            output: String::new(),
            covered: Vec::new(),
            set_aside: Vec::new(),
            why: Vec::new(),
            new_port: None,
            unchecked: Vec::new(),
            message: String::new(),
            reverts_at: None,
            error: None,
            succeeded: state.is_success(),
        }
    }

    /// For a host on which there is nothing to do, which is no failure.
    pub(super) fn without_work(id: &str, state: State, message: &str) -> Self {
        Self { message: message.to_owned(), succeeded: true, ..Self::new(id, state) }
    }

    pub(super) fn set(&mut self, state: State, message: impl Into<String>) {
        (self.state, self.succeeded) = (state, state.is_success());
        self.message = message.into();
    }

    pub(super) fn untouched(id: &str, failed_step: Option<Step>, error: Error) -> Self {
        let error = Some(error.with_effect(Effect::Nothing));
        Self { failed_step, error, ..Self::new(id, State::Untouched) }
    }

    /// Whether the host ended as asked: with the change, or after an undo without it.
    pub fn succeeded(&self) -> bool {
        self.succeeded
    }

    /// Turns any other end into an error.
    pub fn check(&self) -> Result<&Self> {
        if self.succeeded {
            return Ok(self);
        }
        Err(self.error.clone().unwrap_or_else(|| {
            let (kind, effect) = match self.state {
                State::Reverting | State::Unknown => (ErrorKind::Disconnected, Effect::Unknown),
                _ => (ErrorKind::CommandFailed, Effect::Happened),
            };
            let why = String::from_iter(self.why.iter().flat_map(|line| ["\n", line]));
            Error::new(kind, format!("change {}: {}{why}", self.id, self.message))
                .with_effect(effect)
        }))
    }

    /// Tells the observer.
    pub(super) fn end(&self, ticket: Ticket) {
        ticket.end_with(match self.check() {
            Ok(_) => policy::Outcome::Done,
            Err(error) => policy::Outcome::Failed(error.kind()),
        });
    }
}

/// Hosts with an equal outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Group {
    /// In the order in which they were named.
    pub hosts: Vec<String>,
    /// What they share. [`Outcome::reverts_at`] is the latest among them.
    pub outcome: Outcome,
}

/// How a change or an undo ended on many hosts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rollout {
    /// Names the change, on all its hosts.
    pub id: String,
    /// In the order of each group's first host.
    pub groups: Vec<Group>,
    /// Set if a change has ended with some hosts that have it and some that do not.
    #[serde(default)]
    pub split: Option<Split>,
}

/// The sides of a fleet that a change has left divided.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Split {
    /// These have kept it. An undo takes it back there.
    pub kept: Vec<String>,
    /// These were as asked before it.
    pub unchanged: Vec<String>,
    /// These may have it in whole or in part. An undo settles that.
    pub unsure: Vec<String>,
    /// These did not get it, have reverted, or will.
    pub without: Vec<String>,
}

impl Rollout {
    pub(super) fn new(id: &str) -> Self {
        Self { id: id.to_owned(), groups: Vec::new(), split: None }
    }

    pub(super) fn note_split(&mut self) {
        let mut split = Split::default();
        for Group { hosts, outcome } in &self.groups {
            let side = match (outcome.state, outcome.failed_step) {
                (State::Kept, _) => &mut split.kept,
                // Without a change, a check runs only where the files are as asked.
                (State::Unchanged, _) | (State::Untouched, Some(Step::Check)) => {
                    &mut split.unchanged
                }
                (State::Untouched | State::Reverted | State::Reverting, _) => &mut split.without,
                _ => &mut split.unsure,
            };
            side.extend_from_slice(hosts);
        }
        let Split { kept, unchanged, unsure, without } = &split;
        let sides =
            usize::from(kept.len() + unchanged.len() > 0) + usize::from(!without.is_empty());
        self.split = (sides + unsure.len() > 1).then_some(split);
    }

    /// Whether every host ended as asked.
    pub fn succeeded(&self) -> bool {
        self.groups.iter().all(|group| group.outcome.succeeded)
    }

    pub(super) fn add(&mut self, host: String, mut outcome: Outcome) {
        let reverts_at = outcome.reverts_at;
        let alike = self.groups.iter_mut().find(|group| {
            outcome.reverts_at = group.outcome.reverts_at;
            group.outcome == outcome
        });
        match alike {
            Some(group) => {
                group.hosts.push(host);
                group.outcome.reverts_at = group.outcome.reverts_at.max(reverts_at);
            }
            None => {
                let outcome = Outcome { reverts_at, ..outcome };
                self.groups.push(Group { hosts: vec![host], outcome });
            }
        }
    }

    /// For a call on one host, where a host that was left untouched is an error.
    pub(super) fn into_single(mut self) -> Result<Outcome> {
        let Some(Group { hosts, outcome }) = self.groups.pop() else {
            return Err(Error::new(ErrorKind::InvalidInput, "no host was named"));
        };
        match outcome.error {
            Some(error) => Err(error.on_host(&hosts.concat())),
            None => Ok(outcome),
        }
    }
}

impl State {
    /// For a change. An undo that ends reverted has succeeded too.
    fn is_success(self) -> bool {
        matches!(self, Self::Kept | Self::Unchanged | Self::Planned | Self::Dropped)
    }
}

impl Step {
    /// The step that an error belongs to which came before anything was changed.
    pub(super) fn before(error: &Error) -> Option<Self> {
        use ErrorKind::*;
        match error.kind() {
            Connect | Auth | Sudo | HostKeyUnknown | HostKeyChanged | HostKeyRevoked => {
                Some(Self::Login)
            }
            Config | Disconnected | Timeout => None,
            _ => Some(Self::Edit),
        }
    }
}
