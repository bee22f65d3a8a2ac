//! Lets one client's writes to one file take turns, so that they need not undo each other's work.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use crate::config::HostConfig;
use crate::util::lock;

type FileLock = tokio::sync::Mutex<()>;

#[derive(Default)]
pub(crate) struct PathLocks(Mutex<HashMap<(String, u16, String), Weak<FileLock>>>);

impl PathLocks {
    pub(super) fn get(&self, host: &HostConfig, path: &str) -> Arc<FileLock> {
        let mut locks = lock(&self.0);
        locks.retain(|_, file| file.strong_count() > 0);
        let entry = locks.entry((host.hostname.clone(), host.port, path.to_owned())).or_default();
        let file = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&file);
        file
    }
}
