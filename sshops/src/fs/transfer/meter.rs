//! Counts a transfer's progress, bounds its memory, and notices when it stalls.

use std::sync::{Arc, Mutex};

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

use crate::error::Result;
use crate::fs::Fs;
use crate::sftp::Sftp;
use crate::util::lock;

/// Bytes of large files that may be under way: enough for 240 MiB/s at a 50 ms round trip.
const IN_FLIGHT: usize = 12 << 20;

/// How far a [`Transfer`](super::Transfer) has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Files dealt with.
    pub files: u64,
    /// Files to deal with in all.
    pub total_files: u64,
    /// Bytes that have arrived.
    pub bytes: u64,
    /// Bytes to copy in all.
    pub total_bytes: u64,
}

pub(super) type Listener = Box<dyn Fn(Progress) + Send + Sync>;

pub(super) struct Meter {
    state: Mutex<(Progress, Instant)>,
    listener: Option<Listener>,
    in_flight: Semaphore,
    /// Shared with each step that has a deadline of its own.
    busy: Arc<()>,
}

impl Meter {
    pub fn new(listener: Option<Listener>) -> Self {
        let state = Mutex::new((Progress::default(), Instant::now()));
        Self { state, listener, in_flight: Semaphore::new(IN_FLIGHT), busy: Arc::new(()) }
    }

    pub fn expect(&self, files: u64, bytes: u64) {
        lock(&self.state).0 =
            Progress { total_files: files, total_bytes: bytes, ..Progress::default() };
        self.add(0, 0);
    }

    pub fn add(&self, files: u64, bytes: u64) {
        let progress = {
            let (progress, last) = &mut *lock(&self.state);
            (progress.files, progress.bytes, *last) =
                (progress.files + files, progress.bytes + bytes, Instant::now());
            *progress
        };
        self.listener.iter().for_each(|listener| listener(progress));
    }

    /// A sign of life that moved no bytes.
    pub fn tick(&self) {
        lock(&self.state).1 = Instant::now();
    }

    pub fn busy(&self) -> Arc<()> {
        self.busy.clone()
    }

    pub async fn reserve(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        self.in_flight.acquire_many(bytes as u32).await.ok()
    }

    /// Runs `work` for as long as it makes progress.
    pub async fn watch<T>(
        &self,
        fs: &Fs,
        sftp: &Sftp,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.tick();
        let stall = async {
            loop {
                sleep(fs.limit() / 8).await;
                if Arc::strong_count(&self.busy) > 1 {
                    self.tick();
                } else if lock(&self.state).1.elapsed() >= fs.limit() {
                    return;
                }
            }
        };
        tokio::select! {
            result = work => result,
            () = stall => Err(fs.late(sftp)),
        }
    }
}
