//! Decides when a command is over whose shell has exited while its streams stay open.
//!
//! `ssh` would wait for the background process that holds them. We return, but only when all that
//! the command itself wrote has arrived. sshd sends the exit status ahead of output that it still
//! holds, which can be a whole window. While it holds some, it sends a full packet in each turn of
//! its loop. So it has caught up once two pings in a row pass with less than a packet of output.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use crate::transport::Connection;

/// EOF nearly always follows the exit status at once, and then no ping is needed.
const BEFORE_PINGS: Duration = Duration::from_millis(20);
const PING_LIMIT: Duration = Duration::from_secs(30);
/// The largest packet that every server can send (RFC 4253, 6.1).
const PACKET: usize = 32 << 10;
/// The most that Linux lets the two pipes between the command and sshd hold.
const PIPES: usize = 2 << 20;

/// How long output of background processes is taken, after the command's own.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// Until it pauses for this long,
    quiet: Duration,
    /// but no longer than this.
    most: Duration,
    /// More than this after the exit status cannot be the command's own.
    backlog: usize,
}

impl Patience {
    pub fn for_daemons(window: u32) -> Self {
        let backlog = 2 * window as usize + PIPES;
        Self { quiet: Duration::from_millis(150), most: Duration::from_secs(2), backlog }
    }

    /// For a command whose own output passes through a filter, as in `exec > >(tee log)`.
    pub fn for_filters(window: u32) -> Self {
        let (quiet, most) = (Duration::from_secs(1), Duration::from_secs(10));
        Self { quiet, most, ..Self::for_daemons(window) }
    }
}

pub(super) struct Tail {
    exited: Instant,
    last_output: Instant,
    /// Since the exit status.
    bytes: usize,
    /// The pings under way, and `bytes` as they began.
    pings: Option<(JoinHandle<bool>, usize)>,
    caught_up: Option<Instant>,
}

impl Tail {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { exited: now, last_output: now, bytes: 0, pings: None, caught_up: None }
    }

    pub fn has_caught_up(&self) -> bool {
        self.caught_up.is_some()
    }

    /// Counts output, and says whether it has gone on for too long.
    pub fn is_overdue_after(&mut self, bytes: usize, patience: Patience) -> bool {
        let now = Instant::now();
        (self.bytes, self.last_output) = (self.bytes.saturating_add(bytes), now);
        if self.bytes > patience.backlog {
            self.caught_up.get_or_insert(now);
        }
        self.caught_up.is_some_and(|since| now >= since + patience.most)
    }

    /// Safe to cancel. It may be polled only while no output waits to be read.
    pub async fn until_quiet(&mut self, connection: &Arc<Connection>, patience: Patience) {
        let caught_up = loop {
            if let Some(since) = self.caught_up {
                break since;
            }
            sleep_until(self.exited + BEFORE_PINGS).await;
            let (pings, bytes_before) = self.pings.get_or_insert_with(|| {
                let connection = connection.clone();
                let pings = async move {
                    connection.ping(PING_LIMIT).await && connection.ping(PING_LIMIT).await
                };
                (tokio::spawn(pings), self.bytes)
            });
            let (answered, bytes) = (pings.await.unwrap_or(false), self.bytes - *bytes_before);
            self.pings = None;
            self.caught_up = (answered && bytes < PACKET).then(Instant::now);
        };
        sleep_until(self.last_output.max(caught_up) + patience.quiet).await;
    }
}
