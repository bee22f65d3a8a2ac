//! An error as a frontend shows it, with the next step in that frontend's own terms.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::Error;

/// A frontend's words for what its user can do next. The library names no flag or tool itself.
pub struct Wording {
    /// A sentence on how to give a command more time.
    pub more_time: &'static str,
    /// Said after a very short time-out, whose unit may have been mistaken.
    pub timeout_unit: Option<&'static str>,
    /// A clause on how to load the user's profile.
    pub use_login: &'static str,
    /// A clause on how to run a whole command as root.
    pub use_sudo: &'static str,
}

impl Wording {
    pub fn report(&self, error: &Error) -> ErrorReport {
        ErrorReport { kind: error.kind().as_str(), message: error.to_string() }
    }
}

/// An error as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct ErrorReport {
    pub kind: &'static str,
    pub message: String,
}

impl fmt::Display for ErrorReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}", self.kind, self.message)
    }
}
