//! The one error type.

use std::{fmt, io};

use crate::text::printable_lines;

/// The result of an sshops operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is. The CLI and the MCP server use the same kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is malformed or past a limit.
    InvalidInput,
    /// The SSH config or another settings file cannot be used.
    Config,
    /// The host could not be reached, or the handshake failed.
    Connect,
    /// The host's key is in no known_hosts file.
    HostKeyUnknown,
    /// The host's key differs from the recorded one.
    HostKeyChanged,
    /// The host's key is marked as revoked.
    HostKeyRevoked,
    /// The login failed.
    Auth,
    /// sudo is missing, refused the user, or refused the password.
    Sudo,
    /// A deadline passed.
    Timeout,
    /// The connection was lost.
    Disconnected,
    /// A command did not exit with 0.
    CommandFailed,
    /// A file, job, output or tunnel does not exist.
    NotFound,
    /// The host refused access.
    PermissionDenied,
    /// The target is not in the state that the call expects.
    Conflict,
    /// The `validate` command rejected the staged file.
    Validation,
    /// The policy refused the operation.
    Policy,
    /// The host cannot do this.
    Unsupported,
    /// Any other failure to read or write.
    Io,
}

impl ErrorKind {
    /// The stable name, such as `host_key_changed`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidInput => "invalid_input",
            Self::Config => "config",
            Self::Connect => "connect",
            Self::HostKeyUnknown => "host_key_unknown",
            Self::HostKeyChanged => "host_key_changed",
            Self::HostKeyRevoked => "host_key_revoked",
            Self::Auth => "auth",
            Self::Sudo => "sudo",
            Self::Timeout => "timeout",
            Self::Disconnected => "disconnected",
            Self::CommandFailed => "command_failed",
            Self::NotFound => "not_found",
            Self::PermissionDenied => "permission_denied",
            Self::Conflict => "conflict",
            Self::Validation => "validation",
            Self::Policy => "policy",
            Self::Unsupported => "unsupported",
            Self::Io => "io",
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A failure, with a message that names the host, the cause and the next step.
///
/// The message is safe to print: control characters from a host are escaped.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// Makes an error, for example in a [`SecretSource`](crate::SecretSource).
    pub fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        let message = printable_lines(message.as_ref());
        Self { kind, message }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts the host or the step in front of the message.
    pub(crate) fn context(self, context: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{context}: {}", self.message))
    }

    /// A failure on this machine.
    pub(crate) fn local(what: impl fmt::Display, error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
            io::ErrorKind::AddrInUse => ErrorKind::Conflict,
            _ => ErrorKind::Io,
        };
        Self::new(kind, format!("{what}: {error}"))
    }
}

/// `err!(Kind, "format", …)` makes an [`Error`].
macro_rules! err {
    ($kind:ident, $($format:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($format)+))
    };
}

/// `bail!(Kind, "format", …)` returns one.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::err!($($error)+))
    };
}

pub(crate) use {bail, err};
