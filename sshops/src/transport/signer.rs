//! Has the agent sign a login.

use std::time::Duration;

use russh::keys::HashAlg;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::{SendError, Signer};
use tokio::time::{Instant, timeout};

use super::Attempt;
use crate::sys::net::LocalStream;

/// An agent may wait for a touch or a confirmation.
const SIGN_LIMIT: Duration = Duration::from_secs(120);

/// No signature came.
pub(super) struct Unsigned;

impl From<SendError> for Unsigned {
    fn from(_: SendError) -> Self {
        Self
    }
}

pub(super) struct AgentSigner<'a> {
    pub agent: Option<(&'a mut AgentClient<LocalStream>, &'a AgentIdentity)>,
    pub attempt: &'a Attempt,
    /// A person seems to have been involved.
    pub slow: bool,
}

impl Signer for AgentSigner<'_> {
    type Error = Unsigned;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, Unsigned> {
        let (agent, held) = self.agent.as_mut().ok_or(Unsigned)?;
        let started = Instant::now();
        let signed =
            self.attempt.pause(timeout(SIGN_LIMIT, agent.sign_request(held, hash, data))).await;
        self.slow = started.elapsed() > Duration::from_secs(1)
            || held.public_key().algorithm().as_str().starts_with("sk-");
        signed.ok().and_then(Result::ok).ok_or(Unsigned)
    }
}
