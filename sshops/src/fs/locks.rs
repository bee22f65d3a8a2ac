//! Lets one client's writes to one file take turns, so that no edit overwrites another.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use crate::config::HostConfig;
use crate::util::lock;

type Turn = tokio::sync::RwLock<()>;

#[derive(Default)]
pub(crate) struct PathLocks(Mutex<HashMap<(String, u16, String), Weak<Turn>>>);

impl PathLocks {
    /// A write that does not know its file's real path takes this alone. The others share it.
    pub(super) fn whole_host(&self, host: &HostConfig) -> Arc<Turn> {
        self.get(host, "")
    }

    pub(super) fn get(&self, host: &HostConfig, path: &str) -> Arc<Turn> {
        let mut locks = lock(&self.0);
        locks.retain(|_, turn| turn.strong_count() > 0);
        let entry = locks.entry((host.hostname.clone(), host.port, path.to_owned())).or_default();
        let turn = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&turn);
        turn
    }
}
