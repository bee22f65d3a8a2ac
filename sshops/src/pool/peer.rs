//! The connections to one host.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, Shared};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Lane, Lease, Member, Pool};
use crate::config::Route;
use crate::error::{Result, err};
use crate::transport::{Channel, Endpoint, OpenError, Step};
use crate::util::lock;

pub(super) type Dial = Shared<BoxFuture<'static, Result<()>>>;

pub(super) struct State {
    pub members: Vec<Arc<Member>>,
    pub dial: Option<Dial>,
    /// When a session last began or ended, or a connection was made.
    pub last_movement: Instant,
}

pub(crate) struct Peer {
    pub pool: Arc<Pool>,
    pub route: Arc<Route>,
    pub(super) lane: Lane,
    pub(super) state: Mutex<State>,
    /// Fires when a session or a connection comes or goes.
    pub(super) changed: Notify,
    /// Held while taking two sessions, so that two takers cannot each wait with one.
    pub pairing: tokio::sync::Mutex<()>,
    /// Held while setting up a resident, so that concurrent callers share it.
    pub settling: tokio::sync::Mutex<()>,
    /// The account gave no POSIX shell, so optional shell steps are left out.
    pub lacks_shell: AtomicBool,
    /// How far the latest dial came.
    pub last_steps: Mutex<Vec<Step>>,
    needs_person: AtomicBool,
}

impl Peer {
    pub(super) fn new(pool: Arc<Pool>, route: Arc<Route>, lane: Lane) -> Arc<Self> {
        Arc::new(Self {
            pool,
            route,
            lane,
            state: Mutex::new(State {
                members: Vec::new(),
                dial: None,
                last_movement: Instant::now(),
            }),
            changed: Notify::new(),
            pairing: tokio::sync::Mutex::default(),
            settling: tokio::sync::Mutex::default(),
            lacks_shell: AtomicBool::new(false),
            last_steps: Mutex::default(),
            needs_person: AtomicBool::new(false),
        })
    }

    /// Whether its connections serve one tunnel alone.
    pub fn is_private(&self) -> bool {
        self.lane != 0
    }

    pub(super) fn needs_person(&self) -> bool {
        self.needs_person.load(Relaxed)
    }

    /// The connections that may take new work.
    pub fn members(&self) -> Vec<Arc<Member>> {
        let mut state = lock(&self.state);
        state.members.retain(|member| member.is_usable());
        state.members.clone()
    }

    /// A live connection, dialled if need be.
    pub async fn connection(self: &Arc<Self>) -> Result<Lease> {
        for _ in 0..8 {
            match self.members().first().map(Member::lease) {
                Some(lease) if lease.is_fresh().await => return Ok(lease),
                Some(_) => {}
                None => self.dial().await?,
            }
        }
        Err(err!(
            Disconnected,
            "the server closes each connection right after the login. Check its log"
        ))
    }

    /// A channel to `endpoint`, which keeps its connection open. `limit` applies to the host's
    /// own attempt to connect.
    pub async fn open_to(
        self: &Arc<Self>,
        endpoint: &Endpoint,
        limit: Duration,
    ) -> Result<Channel> {
        let mut redialled = false;
        loop {
            let lease = self.connection().await?;
            let opened = tokio::time::timeout(limit, lease.connection.open_to(endpoint)).await;
            match opened.map_err(|_| {
                err!(Connect, "timed out while {} was connecting to {endpoint}", self.route.label)
            })? {
                Ok(channel) => {
                    return Ok(
                        channel.with_guard(Box::new(|_| Box::pin(async move { drop(lease) })))
                    );
                }
                Err(OpenError::Lost) if !redialled => redialled = true,
                Err(error) => return Err(lease.connection.explain(error, endpoint)),
            }
        }
    }

    /// Adds a connection. Concurrent callers share the attempt, and its failure is not kept.
    pub(super) fn dial(self: &Arc<Self>) -> Dial {
        let mut state = lock(&self.state);
        let start = || {
            let task = tokio::spawn(self.clone().add_member());
            async { task.await.unwrap_or_else(|_| Err(closed())) }.boxed().shared()
        };
        state.dial.get_or_insert_with(start).clone()
    }

    /// Boxed, because dialling through a jump host comes back here.
    fn add_member(self: Arc<Self>) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            let connected = self.pool.closed.run_until_cancelled(self.connect()).await;
            let member = connected.unwrap_or_else(|| Err(closed())).map(|connection| {
                self.needs_person.store(connection.needs_person, Relaxed);
                Member::start(self.clone(), connection)
            });
            let mut state = lock(&self.state);
            state.dial = None;
            state.last_movement = Instant::now();
            self.changed.notify_waiters();
            member.map(|member| state.members.push(member))
        })
    }
}

fn closed() -> crate::Error {
    err!(Disconnected, "the client has been closed")
}

impl Drop for Peer {
    fn drop(&mut self) {
        // This very thread may hold the map. A dead entry that stays is replaced on next use.
        if let Ok(mut peers) = self.pool.peers.try_lock() {
            let key = (self.route.clone(), self.lane);
            if peers.get(&key).is_some_and(|peer| peer.strong_count() == 0) {
                peers.remove(&key);
            }
        }
    }
}
