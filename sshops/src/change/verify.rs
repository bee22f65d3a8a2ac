//! The new login and the check, which decide whether a change is kept.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::record::MAX_OUTPUT;
use super::target::Target;
use crate::Output;
use crate::error::{ErrorKind, Result};
use crate::exec::{Child, Plumbing, Program, Script, Spec};
use crate::pool::Lease;
use crate::refusals::Use;
use crate::util::deadline;

/// An sshd that is being restarted refuses connections for a moment.
const RESTART_TIME: Duration = Duration::from_secs(3);

/// A new connection, on which a shell starts, through sudo if the change uses that.
pub(super) async fn log_in(target: &Target) -> Result<Lease> {
    let lease = target.peer().log_in_anew().await?;
    let mut script = Script::new("login check", "succeed").elevated(target.elevation.clone());
    script.spec.only_on = Some(Arc::clone(&lease));
    script.run(target.peer(), 0).await.map(|_| lease)
}

pub(super) async fn log_in_after_change(target: &Target) -> Result<Lease> {
    let give_up = deadline(RESTART_TIME);
    loop {
        match Box::pin(log_in(target)).await {
            Err(error)
                if matches!(error.kind(), ErrorKind::Connect | ErrorKind::Disconnected)
                    && Instant::now() < give_up =>
            {
                sleep(Duration::from_millis(200)).await
            }
            result => return result,
        }
    }
}

/// A password that the changed host has refused is right again once the change is gone.
pub(super) fn pardon_passwords(target: &Target) {
    let peer = target.peer();
    for used_for in [Use::Login, Use::Sudo] {
        peer.credentials().refusals.pardon(peer.config(), used_for);
    }
}

pub(super) async fn check(
    target: &Target,
    command: &str,
    login: Option<&Lease>,
    until: Instant,
) -> Result<Output> {
    let spec = Spec {
        elevation: target.elevation.clone(),
        serves_sudo: target.other_user().is_none(),
        timeout: Some((until - Instant::now()).max(Duration::from_millis(1))),
        only_on: login.map(|lease| Arc::clone(lease)),
        ..Spec::new(Program::Shell(command.to_owned()))
    };
    let plumbing = Plumbing { max_output: MAX_OUTPUT, ..Plumbing::default() };
    Child::spawn(target.peer(), spec, plumbing, None).await?.wait().await
}
