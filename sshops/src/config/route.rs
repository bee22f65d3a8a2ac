//! A host together with the jump hosts that lead to it.

use std::sync::Arc;

use super::host_config::HostConfig;

/// Everything that decides a connection. Equal routes can share one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    /// The destination as given, for messages.
    pub label: String,
    pub host: HostConfig,
    pub via: Option<Arc<Route>>,
}

impl Route {
    /// The same route, on which no login asks a question or waits for a touch.
    pub fn unattended(&self) -> Arc<Self> {
        let mut host = HostConfig { batch_mode: true, unattended: true, ..self.host.clone() };
        // Even starting it can send a push message, or count as a failed login.
        host.methods.retain(|method| *method != "keyboard-interactive");
        host.user_key_types.retain(|name| !name.starts_with("sk-"));
        let via = self.via.as_deref().map(Self::unattended);
        Arc::new(Self { label: self.label.clone(), host, via })
    }
}
