//! One host, the user that a change acts as there, and the way into our scripts.

use std::sync::Arc;

use super::record::{self, Store};
use super::request::MAX_SNAPSHOT_BYTES;
use crate::Host;
use crate::error::Result;
use crate::exec::{Elevation, Script};
use crate::policy::{Action, Operation};
use crate::pool::Peer;

const MAX_PRINTED: usize = 64 << 20;

/// The functions that our scripts share.
pub(super) fn functions() -> String {
    let max_kib = MAX_SNAPSHOT_BYTES >> 10;
    format!("max_kib={max_kib}\n{}{}", include_str!("record.sh"), include_str!("tree.sh"))
}

#[derive(Clone)]
pub(super) struct Target {
    pub host: Host,
    /// As it was asked for.
    pub elevation: Option<Elevation>,
}

impl Target {
    pub fn new(host: Host, elevation: Option<Elevation>) -> Self {
        Self { host, elevation }
    }

    pub fn as_user(&self, user: &str) -> Self {
        Self::new(self.host.clone(), Some(Elevation::user(user)))
    }

    pub fn as_login_user(&self) -> Self {
        Self::new(self.host.clone(), None)
    }

    pub fn peer(&self) -> &Arc<Peer> {
        &self.host.peer
    }

    /// Who it acts as, if that is not the login user.
    pub fn other_user(&self) -> Option<String> {
        Elevation::needed(self.elevation.as_ref(), self.peer()).map(|elevation| elevation.user)
    }

    pub fn operation(&self, action: Action) -> Operation {
        self.host.operation(action).elevated(self.elevation.as_ref())
    }

    /// A script whose first argument is the home with this user's records. Another user's is left
    /// for the script to look up.
    pub fn script(&self, label: &str, text: &str) -> Script {
        let mut script = Script::new("change", text).elevated(self.elevation.clone());
        script.spec.label = Some(format!("sshops change {label}"));
        if self.other_user().is_some() { script.arg("") } else { script.path("~") }
    }

    /// Runs a verb of `store.sh`.
    pub async fn store(&self, verb: &str, id: &str, arguments: &[&str]) -> Result<Store> {
        let text = concat!(include_str!("record.sh"), include_str!("store.sh"));
        let script = self.script(&format!("{verb} {id}"), text).args([verb, id]).args(arguments);
        let printed = script.run(self.peer(), MAX_PRINTED).await?;
        Ok(record::parse(String::from_utf8_lossy(&printed).split('\n')))
    }

    /// The login user's shell, in which the commands run whoever runs them.
    pub async fn login_shell(&self) -> Result<String> {
        let script = Script::new("shell", r#"printf %s "${SHELL:-/bin/sh}"; succeed"#);
        Ok(String::from_utf8_lossy(&script.run(self.peer(), 4096).await?).into_owned())
    }
}
