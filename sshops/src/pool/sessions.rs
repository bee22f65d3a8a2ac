//! Hands out session channels within the server's `MaxSessions`, which it learns from refusals.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::{Lease, Member, Peer};
use crate::error::{Result, bail, err};
use crate::text;
use crate::transport::{Channel, Connection, OpenError};
use crate::util::{deadline, lock};

/// sshd's default.
const ASSUMED_LIMIT: usize = 10;
/// A refusal can also mean that the server was slow to free a session, so it is not held for ever.
const LESSON_LASTS: Duration = Duration::from_secs(30);
/// For ordinary work. Stopping a command may open one more.
const MAX_CONNECTIONS: usize = 8;
/// How long a queue must stand still before another connection is worth its cost.
const PATIENCE: Duration = Duration::from_secs(1);
const SETTLE_LIMIT: Duration = Duration::from_secs(5);
const MAX_SETBACKS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Work,
    /// Stops or cleans up other work, so it must not queue behind that work.
    Control,
    /// Only speeds something up: not worth a wait or a dial.
    Extra,
}

pub(crate) struct Session {
    pub channel: Channel,
    pub lease: Lease,
}

type Opening = JoinHandle<Result<Channel, OpenError>>;

pub(super) struct Slots {
    /// What the limit is taken to be until a refusal says less.
    ceiling: usize,
    /// Sessions that are open, opening or closing.
    used: usize,
    learned: Option<(usize, Instant)>,
    /// Opened ahead, so that a command costs one round trip.
    pub spare: Option<Opening>,
    ever_opened: bool,
}

impl Slots {
    pub fn new(connection: &Connection) -> Self {
        // Whenever a command ends, dropbear closes the sessions that have not started yet, and
        // then dies of a request on one of them. So its sessions do not share a connection.
        let ceiling = if connection.is_dropbear() { 1 } else { ASSUMED_LIMIT };
        Self { ceiling, used: 0, learned: None, spare: None, ever_opened: false }
    }

    fn limit(&self) -> usize {
        self.learned
            .filter(|(_, when)| when.elapsed() < LESSON_LASTS)
            .map_or(self.ceiling, |(limit, _)| limit)
    }

    /// Where there are few sessions, none is held back: control gets a connection of its own.
    fn is_scarce(&self) -> bool {
        self.limit() <= 2
    }

    fn has_room(&self, purpose: Purpose) -> bool {
        self.used + usize::from(purpose != Purpose::Control && !self.is_scarce()) < self.limit()
    }
}

impl Member {
    fn take(self: &Arc<Self>, purpose: Purpose) -> Option<Opening> {
        let mut slots = lock(&self.slots);
        let opening = slots
            .spare
            .take()
            .or_else(|| slots.has_room(purpose).then(|| self.open(&mut slots)))?;
        self.top_up(&mut slots);
        Some(opening)
    }

    fn top_up(self: &Arc<Self>, slots: &mut Slots) {
        let connection = &self.connection;
        if slots.spare.is_none()
            && slots.has_room(Purpose::Work)
            && connection.posix
            && !connection.is_closed()
        {
            slots.spare = Some(self.open(slots));
        }
    }

    /// In a task, so that a caller who gives up leaves a channel that closes itself.
    fn open(self: &Arc<Self>, slots: &mut Slots) -> Opening {
        slots.used += 1;
        let member = self.clone();
        tokio::spawn(async move {
            let opened = member.connection.open_session().await;
            let mut slots = lock(&member.slots);
            match opened {
                Ok(channel) => {
                    slots.ever_opened = true;
                    let member = member.clone();
                    Ok(channel.with_guard(Box::new(|exited| Box::pin(member.release(exited)))))
                }
                Err(error) => {
                    slots.used -= 1;
                    slots.learned = Some((slots.used.clamp(1, slots.limit()), Instant::now()));
                    if slots.used == 0 {
                        member.retire();
                    }
                    member.peer.changed.notify_waiters();
                    Err(error)
                }
            }
        })
    }

    async fn release(self: Arc<Self>, exited: bool) {
        if !exited && self.connection.is_dropbear() {
            // Its process may end at any moment, and take the next session with it.
            self.retire();
        }
        // sshd frees a session a moment after its close, and would refuse the next one meanwhile.
        if self.connection.ping(SETTLE_LIMIT).await {
            self.outlives_sessions.store(true, Relaxed);
        }
        {
            let mut slots = lock(&self.slots);
            slots.used -= 1;
            self.top_up(&mut slots);
        }
        lock(&self.peer.state).last_movement = Instant::now();
        self.peer.changed.notify_waiters();
    }
}

impl Peer {
    /// A session channel on which nothing has been sent. `wait` bounds the queueing; dialling has
    /// its own limit.
    pub async fn session(self: &Arc<Self>, purpose: Purpose, wait: Duration) -> Result<Session> {
        let mut until = deadline(wait);
        let (mut setbacks, mut may_grow) = (0, true);
        let late = |why: &str| {
            err!(
                Timeout,
                "{why} for {}; nothing ran. Try again, or allow more time",
                text::duration(wait)
            )
        };
        loop {
            let changed = self.changed.notified();
            let members = self.members();
            if let Some((opening, lease)) =
                members.iter().find_map(|member| Some((member.take(purpose)?, member.lease())))
            {
                lock(&self.state).last_movement = Instant::now();
                if !lease.is_fresh().await {
                    continue;
                }
                let Ok(opened) =
                    timeout_at(until.max(deadline(Duration::from_secs(2))), opening).await
                else {
                    lease.doubt();
                    return Err(late("the host gave no answer"));
                };
                match opened {
                    Ok(Ok(channel)) if !channel.writer().closed().is_cancelled() => {
                        return Ok(Session { channel, lease });
                    }
                    Ok(Err(OpenError::Forbidden | OpenError::Refused))
                        if !lock(&lease.slots).ever_opened && !lease.is_usable() =>
                    {
                        bail!(
                            Unsupported,
                            "the server grants no session, so only tunnels can work. See \
                             MaxSessions in its sshd_config"
                        )
                    }
                    // Each connection that served someone is progress, even if it then closed.
                    _ if lock(&lease.slots).ever_opened && Instant::now() < until => {}
                    _ if setbacks < MAX_SETBACKS => setbacks += 1,
                    _ => return Err(lease.connection.lost()),
                }
                continue;
            }
            if purpose == Purpose::Extra {
                return Err(late("no session was free"));
            }
            let urgent = purpose == Purpose::Control;
            let scarce = members.iter().all(|member| lock(&member.slots).is_scarce());
            let stuck = lock(&self.state).last_movement.elapsed() >= PATIENCE;
            if scarce && self.needs_person() && members.iter().any(|member| member.evict()) {
                let _ = timeout_at(deadline(PATIENCE), changed).await;
                continue;
            }
            let room = may_grow && members.len() < MAX_CONNECTIONS + usize::from(urgent);
            if members.is_empty()
                || (room && (scarce || ((urgent || stuck) && !self.needs_person())))
            {
                let started = Instant::now();
                match self.dial().await {
                    Err(error) if members.is_empty() => return Err(error),
                    result => may_grow = result.is_ok(),
                }
                until += started.elapsed();
            } else if Instant::now() >= until {
                return Err(late("every session was busy"));
            } else {
                if scarce || stuck {
                    members.iter().any(|member| member.evict());
                }
                let _ = timeout_at(until.min(deadline(PATIENCE / 4)), changed).await;
            }
        }
    }
}
