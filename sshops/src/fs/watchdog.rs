//! A deadline for work of any size: it may go on for as long as it makes progress.

use std::pin::Pin;
use std::sync::{Arc, Mutex};

use tokio::time::{Instant, sleep};

use super::context::Fs;
use crate::error::Result;
use crate::sftp::Sftp;
use crate::util::lock;

pub(super) struct Watchdog {
    last_progress: Mutex<Instant>,
    /// Shared with each [`Watchdog::pause`] that is in force.
    pauses: Arc<()>,
}

impl Watchdog {
    pub fn new() -> Self {
        Self { last_progress: Mutex::new(Instant::now()), pauses: Arc::new(()) }
    }

    pub fn note_progress(&self) {
        *lock(&self.last_progress) = Instant::now();
    }

    /// Stops the clock until the result is dropped, for a step that has a deadline of its own or
    /// does not wait for the host.
    pub fn pause(&self) -> Arc<()> {
        self.pauses.clone()
    }

    pub async fn watch<T>(
        &self,
        fs: &Fs,
        sftp: &Sftp,
        work: Pin<Box<impl Future<Output = Result<T>>>>,
    ) -> Result<T> {
        self.note_progress();
        let stall = async {
            loop {
                sleep(fs.limit() / 8).await;
                if Arc::strong_count(&self.pauses) > 1 {
                    self.note_progress();
                } else if lock(&self.last_progress).elapsed() >= fs.limit() {
                    return;
                }
            }
        };
        tokio::select! {
            result = work => result,
            () = stall => Err(fs.timed_out(sftp)),
        }
    }
}
