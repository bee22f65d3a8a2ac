//! Everything that describes one run of a command.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::AsyncRead;
use tokio::time::Instant;

use super::elevation::Elevation;
use crate::error::{Result, bail};
use crate::pool::{Member, Peer, Purpose};

/// Linux allows one argument 128 KiB, and a command may have to be passed as one.
const MAX_COMMAND: usize = 120 << 10;

/// How a command gets along with sudo.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sudo {
    /// If the command's text holds the word `sudo`, each sudo in it gets the password on request.
    #[default]
    Auto,
    /// The whole command runs as root.
    Always,
    /// No password is supplied.
    Never,
}

/// A pseudo-terminal for a command. Its stderr then arrives on stdout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pty {
    pub(crate) term: String,
    pub(crate) columns: u16,
    pub(crate) rows: u16,
    pub(crate) interactive: bool,
}

impl Pty {
    /// For a program that insists on a terminal. It is a `dumb` one, and pagers are turned off.
    pub fn unattended() -> Self {
        Self { term: "dumb".to_owned(), columns: 200, rows: 50, interactive: false }
    }

    /// For a person at a terminal of type `term`.
    pub fn interactive(term: impl Into<String>, columns: u16, rows: u16) -> Self {
        Self { term: term.into(), columns, rows, interactive: true }
    }
}

#[derive(Clone)]
pub(crate) enum Program {
    /// In the language of the user's shell.
    Shell(String),
    /// In POSIX syntax, whatever the user's shell is.
    Posix(String),
    /// The line that starts one of our own scripts.
    Script(String),
    /// What `ssh` without a command gives.
    LoginShell,
}

impl Program {
    pub fn text(&self) -> &str {
        match self {
            Self::Shell(text) | Self::Posix(text) | Self::Script(text) => text,
            Self::LoginShell => "",
        }
    }
}

pub(super) type Reader = Box<dyn AsyncRead + Send + Unpin>;

#[derive(Clone)]
pub(crate) enum Input {
    Bytes(Bytes),
    Reader(Arc<Mutex<Option<Reader>>>),
    /// The caller talks to the process itself.
    Open,
}

#[derive(Clone)]
pub(crate) struct Spec {
    pub program: Program,
    /// The program's name, if the text is just that and its arguments.
    pub executable: Option<String>,
    /// What sudo's log shows.
    pub label: Option<String>,
    pub cwd: Option<String>,
    pub env: Vec<(String, String)>,
    pub input: Input,
    /// Who runs all of it, if not the login user.
    pub elevation: Option<Elevation>,
    /// A sudo inside the command gets its password.
    pub serves_sudo: bool,
    pub pty: Option<Pty>,
    pub login: bool,
    pub raw: bool,
    pub timeout: Option<Duration>,
    /// Bounds the start alone.
    pub start_limit: Option<Duration>,
    /// It may be an interactive shell, which ignores TERM and can have a sudo anywhere.
    pub is_terminal: bool,
    /// A person types the input, so nothing waits for its start.
    pub is_input_typed: bool,
    /// When to stop waiting for a session, if sooner than after `timeout`.
    pub queue_until: Option<Instant>,
    pub purpose: Purpose,
    /// The connection to use, where any other would not do.
    pub only_on: Option<Arc<Member>>,
    /// It does not matter who gets to see it, or whether it ran. So it need not wait for the shell.
    pub is_safe_to_send_early: bool,
    /// The directory of an askpass helper that serves this command.
    pub askpass: Option<String>,
}

impl Spec {
    pub fn columns(&self) -> Option<usize> {
        self.pty.as_ref().map(|pty| pty.columns.into())
    }

    pub fn new(program: Program) -> Self {
        Self {
            program,
            executable: None,
            label: None,
            cwd: None,
            env: Vec::new(),
            input: Input::Bytes(Bytes::new()),
            elevation: None,
            serves_sudo: true,
            pty: None,
            login: false,
            raw: false,
            timeout: None,
            start_limit: None,
            is_terminal: false,
            is_input_typed: false,
            queue_until: None,
            purpose: Purpose::Work,
            only_on: None,
            is_safe_to_send_early: false,
            askpass: None,
        }
    }

    pub fn set_sudo(&mut self, mode: Sudo) {
        if self.other_user().is_none() {
            self.elevation = (mode == Sudo::Always).then(Elevation::root);
        }
        self.serves_sudo = mode == Sudo::Auto;
    }

    pub fn set_user(&mut self, name: String) {
        self.elevation = Some(Elevation::user(name));
    }

    /// Who runs it, if that is named and is not root.
    pub fn other_user(&self) -> Option<&str> {
        self.elevation.as_ref()?.other_user()
    }

    /// Whether a sudo inside it is to get the login user's password. That never enters a container.
    pub fn has_sudo_served(&self, peer: &Peer) -> bool {
        self.serves_sudo
            && peer.inside().is_none()
            && Elevation::needed(self.elevation.as_ref(), peer).is_none()
            && Elevation::needed(Some(&Elevation::root()), peer).is_some()
    }

    /// The first option in use that only a POSIX shell can provide.
    pub fn wrapper_option(&self) -> Option<&'static str> {
        let env = (!self.env.is_empty()).then_some("env");
        let program = matches!(self.program, Program::Posix(_)).then_some("this operation");
        self.option_needing_sh().or(env).or(program)
    }

    /// The first option in use that a restricted shell cannot provide by itself.
    pub fn option_needing_sh(&self) -> Option<&'static str> {
        let options = [
            (self.cwd.is_some(), "cwd"),
            (self.elevation.is_some(), "sudo"),
            (self.login, "login"),
            (matches!(self.program, Program::Script(_)), "this operation"),
        ];
        options.into_iter().find_map(|(used, name)| used.then_some(name))
    }

    pub fn validate(&self) -> Result<()> {
        let text = self.program.text();
        let texts = || {
            self.env
                .iter()
                .flat_map(|(name, value)| [&**name, value])
                .chain(self.cwd.as_deref())
                .chain([text])
        };
        self.elevation.iter().try_for_each(Elevation::validate)?;
        if text.trim().is_empty() && !matches!(self.program, Program::LoginShell) {
            bail!(InvalidInput, "the command is empty");
        }
        if texts().map(str::len).sum::<usize>() > MAX_COMMAND {
            bail!(
                InvalidInput,
                "the command and its environment exceed 120 KiB. Pass the bulk on stdin, or write \
                 it to a file"
            );
        }
        if texts().any(|text| text.contains('\0')) {
            bail!(
                InvalidInput,
                "a command, directory or variable cannot hold a NUL byte. Pass such data on stdin"
            );
        }
        if self.timeout.is_some_and(|limit| limit.is_zero()) {
            bail!(InvalidInput, "the timeout must be more than 0");
        }
        for (name, _) in &self.env {
            let starts_well = name.starts_with(|c: char| !c.is_ascii_digit());
            if !starts_well || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                bail!(InvalidInput, "{name:?} is not a variable name. Use letters, digits and _");
            }
        }
        match self.wrapper_option() {
            Some(option) if self.raw => bail!(
                InvalidInput,
                "raw sends the command byte for byte, so {option} cannot go with it"
            ),
            _ => Ok(()),
        }
    }
}
