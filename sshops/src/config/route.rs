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
