//! What a call on a terminal returns.

use serde::{Deserialize, Serialize};

use crate::output::Cut;

/// Why a wait on a terminal ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TerminalState {
    /// The shell has finished the command, and the exit code is that command's.
    Prompt,
    /// The pattern that was waited for has appeared.
    Matched,
    /// Something runs and has stopped printing. It may be asking: read the last line.
    Quiet,
    /// The wait ran out while output kept coming, or before the pattern appeared.
    Running,
    /// The terminal's program has ended, or the terminal was closed.
    Exited,
    /// The connection ended. What ran in the terminal may still be running.
    Lost,
}

/// What has happened on a terminal since the last call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Seen {
    /// Why the wait ended.
    pub state: TerminalState,
    /// At a prompt, the command's. Once the terminal has exited, its program's.
    pub exit_code: Option<u32>,
    /// The new text, without echo, escape codes, or what has been drawn over.
    pub output: String,
    /// The gap in `output`, if more than 8 MiB were unread.
    pub output_cut: Option<Cut>,
    /// What a full-screen program shows now.
    pub screen: Option<String>,
    /// After a close or the idle time-out: a check on the host saw the processes gone.
    pub stopped: bool,
    /// The host's password was hidden in the text.
    pub masked: bool,
    /// What else the reader should know.
    pub notes: Vec<String>,
}
