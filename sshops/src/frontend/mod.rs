//! What `sshops-mcp` and `sshops-cli` share: settings, and results as bounded, masked text.
//!
//! This is not part of the stable API. The objects that it serialises are.

#![allow(missing_docs, missing_debug_implementations)]

mod approvals;
mod cap;
mod change;
mod command_line;
mod complete;
mod error;
mod exec;
mod files;
mod gap;
mod grouped;
mod health;
mod highlights;
mod hosts;
mod inspection;
mod jobs;
mod logs;
mod many;
mod many_health;
mod many_logs;
mod odd_hosts;
mod record;
mod repeats;
mod runtime;
mod settings;
mod terminal;
mod transfer;
mod tunnels;

use std::path::PathBuf;

use serde::Serialize;

pub use crate::tunnel::spec::{Forward, Listen};
pub use approvals::{Approvals, Deferred, Given, Request, same_question};
pub use cap::Cap;
pub use change::{ChangeGroup, ChangeReport, changes_text, cut_diff, fit_changes};
pub use command_line::{CommandLine, script_as_command};
pub use complete::paths_starting_with;
pub use error::{ErrorReport, Wording};
pub use exec::{ExecReport, background_note, signal_text, stop_text, time_out_text};
pub use files::{Encoding, ListReport, ReadReport, metadata_lines, parse_mode, written_text};
pub use grouped::{Grouped, HostGroup, PerHost, names_many};
pub use health::health_text;
pub use highlights::{Highlight, highlights_text};
pub use hosts::{HostsReport, container_text, engine_sudo_note, for_call};
pub use inspection::inspection_text;
pub use jobs::{JobQuery, JobReport, JobsReport, job_summary};
pub use logs::{fit_logs, logs_notes, logs_text};
pub use many::{Group, ManyReport};
pub use many_health::many_health_text;
pub use many_logs::{merge_logs, merged_logs_notes, merged_logs_text};
pub use odd_hosts::{read_many, stdout_as_difference};
pub use record::{Published, Recorder, Store};
pub use runtime::run;
pub use settings::{MAX_OUTPUT, Settings, Variables};
pub use terminal::TerminalReport;
pub use transfer::TransferReport;
pub use tunnels::{TunnelsReport, tunnel_line};

use crate::fs::Fs;
pub use crate::quote::word as shell_word;
pub use crate::text::{duration, printable, printable_lines, size, timestamp, whole_head};
use crate::{Error, ErrorKind, Host, mask};

pub const MASKED_NOTE: &str = "the host's password was masked as ********";

pub const PLACEHOLDER_NOTE: &str = "[secret:…] stands for a secret, and equal placeholders for equal \
    values. Copy one exactly into file content, an edit, stdin or env, and the host gets the value; \
    it works in no command";

pub fn has_placeholder(text: &str) -> bool {
    mask::marks(text.as_bytes()).any(|(_, mark)| matches!(mark, mask::Mark::Placeholder(_)))
}

/// Fails if the argument `name` holds a placeholder, which would not turn back there.
pub fn refuse_placeholder(name: &str, text: &str) -> crate::Result<()> {
    mask::refuse_placeholder(text, name)
}

pub fn invalid(message: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// The name by which an enum appears in JSON.
pub fn name_of(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|name| name.as_str().map(str::to_owned))
        .unwrap_or_default()
}

/// Applies a builder's options where they are given.
pub trait Optional: Sized {
    fn with<T>(self, value: Option<T>, apply: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => apply(self, value),
            None => self,
        }
    }

    fn when(self, wanted: bool, apply: impl FnOnce(Self) -> Self) -> Self {
        if wanted { apply(self) } else { self }
    }
}

impl<T> Optional for T {}

pub fn files(host: &Host, sudo: bool, user: Option<&str>) -> Fs {
    host.fs().when(sudo, Fs::sudo).with(user, Fs::user)
}

/// Drops items from the end until they fit in `cap` bytes, and says whether it dropped any.
pub fn fit<T>(items: &mut Vec<T>, cap: usize, size: impl Fn(&T) -> usize) -> bool {
    let mut total = 0;
    let over = items.iter().position(|item| {
        total += size(item);
        total > cap
    });
    over.inspect(|&count| items.truncate(count)).is_some()
}

/// A file that a flag names, or else a variable. A blank variable is one that is not set.
pub fn flag_or(flag: &Option<PathBuf>, variable: &str) -> Option<PathBuf> {
    flag.clone().or_else(|| std::env::var_os(variable).filter(|it| !it.is_empty()).map(Into::into))
}
