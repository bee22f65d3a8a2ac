//! The password of one login, whichever client makes it.

use super::Attempt;
use crate::config::HostConfig;
use crate::credentials::Credentials;
use crate::error::{ErrorKind, Result};
use crate::refusals::Use;
use crate::secret::Secret;

pub(super) const NOBODY_ANSWERS: &str = "nobody could answer; use a terminal, or set SSH_ASKPASS";

pub(super) struct Password<'a> {
    host: &'a HostConfig,
    credentials: &'a Credentials,
    pub was_sent: bool,
    /// Why there was none to send.
    pub missing: Option<String>,
    stored: Option<Secret>,
    typed: Option<Secret>,
}

impl<'a> Password<'a> {
    pub fn new(host: &'a HostConfig, credentials: &'a Credentials) -> Self {
        Self { host, credentials, was_sent: false, missing: None, stored: None, typed: None }
    }

    /// The password, at most once per login: a second try would only run towards a lock-out.
    pub async fn take(&mut self, prompt: &str, attempt: &Attempt) -> Result<Option<Secret>> {
        let Self { host, credentials, .. } = *self;
        if self.was_sent {
            return Ok(None);
        }
        let stored = attempt.pause(credentials.stored(host)).await;
        let mut password = stored.map_err(|error| error.with_kind(ErrorKind::Auth))?;
        let refusal =
            password.as_ref().and_then(|it| credentials.refusals.of(host, Use::Login, it));
        if refusal.is_some() {
            credentials.forget(host);
            password = None;
        }
        self.stored.clone_from(&password);
        if password.is_none() {
            password = attempt.pause(credentials.ask(host, prompt)).await;
            self.typed.clone_from(&password);
        }
        let why = refusal.map_or("there is none".to_owned(), |why| format!("it was refused {why}"));
        self.missing = password
            .is_none()
            .then(|| format!("the password was skipped: {why}; {}", credentials.advice(host)));
        self.was_sent = password.is_some();
        Ok(password)
    }

    /// Notes the refusal, unless the password has worked before: then it is more likely the account
    /// that is shut out, and may be let in again.
    pub fn refused(&mut self) {
        let (host, refusals) = (self.host, &self.credentials.refusals);
        if let Some(password) = self.stored.take()
            && !refusals.has_worked(host, Use::Login, &password)
        {
            refusals.refuse(host, Use::Login, &password);
        }
    }

    /// Lets a corrected password be picked up.
    pub fn login_failed(&self) {
        if self.was_sent {
            self.credentials.forget(self.host);
        }
    }

    pub fn login_worked(self) {
        if let Some(password) = &self.stored {
            self.credentials.refusals.accept(self.host, Use::Login, password);
        }
        if let Some(password) = self.typed {
            self.credentials.remember(self.host, password);
        }
    }
}

/// A one-time code or a new password must not get the stored password.
pub(super) fn asks_for_password(prompt: &str) -> bool {
    let prompt = prompt.to_lowercase();
    let before_name = prompt.split(" for ").next().unwrap_or_default();
    prompt.contains("passwor")
        && !["one-time", "one time", "otp", "code", "token", "new "]
            .iter()
            .any(|word| before_name.contains(word))
}
