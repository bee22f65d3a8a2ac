//! Secrets, and the traits through which a program supplies them.

use std::fmt;

use zeroize::Zeroizing;

use crate::Result;

/// A password, passphrase or code. It is wiped when dropped, and `Debug` does not show it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Zeroizing<String>);

impl Secret {
    /// Wraps `text`.
    pub fn new(text: impl Into<String>) -> Self {
        Self(Zeroizing::new(text.into()))
    }

    /// The first line of what a file holds or a program printed, unless it is empty.
    pub(crate) fn first_line(bytes: Vec<u8>) -> Option<Self> {
        let bytes = Zeroizing::new(bytes);
        let text = String::from_utf8_lossy(&bytes);
        let line = text.trim_start_matches('\u{feff}').lines().next()?;
        (!line.is_empty()).then(|| Self::new(line))
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

/// Looks up the password of a host, for its login and for sudo.
///
/// It is asked only about plain aliases from the SSH config and hosts built in code without a
/// password, and only once the host's key has been verified. It runs on a thread of its own and
/// may block for up to a minute.
pub trait SecretSource: Send + Sync + 'static {
    /// The password for `alias`, or `None` to fall back on `~/.ssh/<alias>.secret`.
    fn password(&self, alias: &str) -> Result<Option<Secret>>;
}

/// Puts questions to a person.
///
/// Questions come one at a time, on a thread of their own. An answer may take five minutes,
/// and that time does not count against the connection time-out.
pub trait Prompter: Send + Sync + 'static {
    /// Asks for a passphrase, password or one-time code. `None` declines.
    fn secret(&self, prompt: &str) -> Option<Secret>;

    /// Asks whether to trust and record a host key that is not known yet.
    fn trust(&self, host: &str, key_type: &str, fingerprint: &str) -> bool {
        let _ = (host, key_type, fingerprint);
        false
    }
}
