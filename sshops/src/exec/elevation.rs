//! Acting as another user than the one who logged in.

use crate::pool::Peer;

/// The program that changes the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    Sudo,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Elevation {
    pub method: Method,
    pub user: String,
}

impl Elevation {
    pub fn root() -> Self {
        Self { method: Method::Sudo, user: "root".to_owned() }
    }

    /// What it takes on `peer` to act as `wanted` asks: nothing, if that user is the one logged in.
    pub fn needed(wanted: Option<&Self>, peer: &Peer) -> Option<Self> {
        wanted.filter(|wanted| wanted.user != peer.config().user).cloned()
    }
}
