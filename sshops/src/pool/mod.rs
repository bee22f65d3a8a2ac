//! Connections: who dials, who shares, who waits for a session, and when one closes.

pub(crate) mod budget;
mod connect;
mod detours;
mod lend;
mod member;
mod peer;
mod schedule;
mod sessions;
mod state;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use lend::{Borrowed, Lender};
pub(crate) use member::{Lease, Member};
pub(crate) use peer::Peer;
pub(crate) use schedule::Purpose;
pub(crate) use sessions::Session;
pub(crate) use state::Kept;

use crate::config::Route;
use crate::credentials::Credentials;
use crate::transport::Keyring;
use crate::util::lock;

/// How long `close` waits for commands to be stopped and temporary files to be removed.
const CLEAN_UP_LIMIT: Duration = Duration::from_millis(2300);

/// Large, so that one channel can fill a long link.
pub(crate) const DEFAULT_WINDOW: u32 = 16 << 20;

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Timeouts {
    /// `None` leaves it to the host's `ConnectTimeout`.
    pub connect: Option<Duration>,
    pub operation: Duration,
    pub idle: Duration,
}

/// Operations share lane 0. Each tunnel has a lane, and so a chain of connections, of its own.
type Lane = u64;

pub(crate) struct Pool {
    pub credentials: Credentials,
    pub timeouts: Timeouts,
    /// What a channel may hold unread.
    window: u32,
    /// Work that must end before the connections close, such as stopping a command.
    pub clean_up: TaskTracker,
    /// How much longer than usual that work takes on the slowest host.
    clean_up_extra: Mutex<Duration>,
    /// Tells commands and tunnels to wind up.
    pub closing: CancellationToken,
    /// No handle is left that could start new work, so no connection is kept for it.
    pub abandoned: AtomicBool,
    closed: CancellationToken,
    connections: TaskTracker,
    budget: budget::Budget,
    keyring: Keyring,
    lender: Option<Box<dyn Lender>>,
    /// A peer lives while a handle or a connection needs it.
    peers: Mutex<HashMap<PeerKey, Weak<Peer>>>,
    lanes: AtomicU64,
}

type PeerKey = (Arc<Route>, Lane);

impl Pool {
    pub fn new(
        credentials: Credentials,
        timeouts: Timeouts,
        window: u32,
        lender: Option<Box<dyn Lender>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            credentials,
            timeouts,
            window,
            lender,
            clean_up: TaskTracker::new(),
            clean_up_extra: Mutex::default(),
            closing: CancellationToken::new(),
            abandoned: AtomicBool::new(false),
            closed: CancellationToken::new(),
            connections: TaskTracker::new(),
            budget: Default::default(),
            keyring: Keyring::default(),
            peers: Mutex::default(),
            lanes: AtomicU64::new(1),
        })
    }

    pub fn peer(self: &Arc<Self>, route: &Arc<Route>) -> Arc<Peer> {
        self.peer_in(route, 0)
    }

    /// A peer whose traffic holds up nobody else's.
    pub fn private_peer(self: &Arc<Self>, route: &Arc<Route>) -> Arc<Peer> {
        self.peer_in(route, self.lanes.fetch_add(1, Relaxed))
    }

    fn peer_in(self: &Arc<Self>, route: &Arc<Route>, lane: Lane) -> Arc<Peer> {
        let mut peers = lock(&self.peers);
        let find = |lane| peers.get(&(route.clone(), lane)).and_then(Weak::upgrade);
        // Nobody is asked for another code or touch just to give a tunnel its own connection.
        if let Some(peer) = find(lane).or_else(|| find(0).filter(|shared| shared.needs_person())) {
            return peer;
        }
        let peer = Peer::new(self.clone(), route.clone(), lane);
        peers.insert((route.clone(), lane), Arc::downgrade(&peer));
        peer
    }

    /// Winds up what is running, then closes every connection.
    pub async fn close(&self) {
        self.closing.cancel();
        self.clean_up.close();
        let limit = CLEAN_UP_LIMIT + *lock(&self.clean_up_extra);
        let _ = tokio::time::timeout(limit, self.clean_up.wait()).await;
        self.closed.cancel();
        self.connections.close();
        self.connections.wait().await;
    }
}
