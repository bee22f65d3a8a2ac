//! Why an attempt to connect failed, in the terms that decide what to try next.

use crate::error::Error;

pub(crate) enum Failure {
    Final(Error),
    /// The server dropped us before the key exchange, as a busy one does (`MaxStartups`).
    TurnedAway(Error),
    /// The built-in client lacks something that `ssh` may have. No host key and no password has
    /// been refused.
    Lacks {
        what: String,
        error: Error,
    },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl Failure {
    pub fn into_error(self) -> Error {
        let (Self::Final(error) | Self::TurnedAway(error) | Self::Lacks { error, .. }) = self;
        error
    }
}
