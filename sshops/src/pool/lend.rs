//! The pool's two parts in kept logins: borrowing a connection, and lending one's sessions.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::timeout_at;

use super::{Member, Peer, Purpose};
use crate::error::Result;
use crate::transport::{Channel, Connection, OpenError, relay};
use crate::util::deadline;

/// The keeper's window, and room for what is on its way from there.
pub(super) const WINDOW: u32 = super::DEFAULT_WINDOW + 4 * relay::message::WINDOW as u32;

/// Gets connections from the processes that keep them.
pub(crate) trait Lender: Send + Sync {
    /// `None` leaves it to the pool to dial. An error is a login that has been tried and has failed.
    fn borrow<'a>(&'a self, peer: &'a Arc<Peer>) -> BoxFuture<'a, Result<Option<Borrowed>>>;

    /// Whether a keeper would lend `peer` a login that it has already.
    fn is_kept<'a>(&'a self, peer: &'a Peer) -> BoxFuture<'a, bool>;

    /// Called before a borrowed connection closes.
    fn hand_back<'a>(&'a self, member: &'a Arc<Member>) -> BoxFuture<'a, ()>;
}

pub(crate) struct Borrowed {
    pub connection: Connection,
    pub outlives_sessions: bool,
    /// Gives the member what earlier runs have learned.
    pub prepare: Box<dyn FnOnce(&Member) + Send>,
}

impl Peer {
    /// A kept connection, if this host has no connection and one is to be had.
    pub(super) async fn borrow(self: &Arc<Self>) -> Result<Option<Arc<Member>>> {
        let lender = self.pool.lender.as_ref();
        let lender =
            lender.filter(|_| self.members().is_empty() && !self.dials_itself.load(Relaxed));
        let Some(lender) = lender else { return Ok(None) };
        let Some(borrowed) = lender.borrow(self).await? else { return Ok(None) };
        self.has_borrowed.store(true, Relaxed);
        let member = Member::start(self.clone(), borrowed.connection);
        member.outlives_sessions.store(borrowed.outlives_sessions, Relaxed);
        (borrowed.prepare)(&member);
        Ok(Some(member))
    }

    /// Whether known_hosts still vouches for the jump host that this one is reached through.
    pub async fn jump_is_trusted(&self) -> bool {
        let Some(via) = &self.route.via else { return true };
        let jump = self.pool.peer_in(via, self.lane);
        if !jump.members().is_empty() {
            return true;
        }
        // A change to known_hosts retires a borrowed connection, and its keeper judges the key anew.
        match &self.pool.lender {
            Some(lender) => lender.is_kept(&jump).await,
            None => false,
        }
    }
}

impl Member {
    pub fn peer(&self) -> &Arc<Peer> {
        &self.peer
    }

    /// A session on this very connection for another process. `None` if there is no room for one
    /// within `wait`.
    pub async fn lend_session(
        self: &Arc<Self>,
        purpose: Purpose,
        wait: Duration,
    ) -> Option<Result<Channel, OpenError>> {
        let until = deadline(wait);
        while !self.connection.is_closed() && !self.connection.is_spent() {
            let changed = self.peer.changed.notified();
            // The process of a session that was given up would take the next one with it.
            if self.connection.is_dropbear() && !self.is_usable() {
                break;
            }
            let Some(opening) = self.take(purpose) else {
                self.release_idle_session();
                timeout_at(until, changed).await.ok()?;
                continue;
            };
            match opening.await.ok()? {
                Ok(channel) if !channel.writer().closed().is_cancelled() => {
                    return Some(Ok(channel));
                }
                Err(error) if !self.is_usable() => return Some(Err(error)),
                _ if deadline(Duration::ZERO) >= until => return None,
                _ => {}
            }
        }
        self.connection.is_closed().then_some(Err(OpenError::Lost))
    }

    /// Keeps the pool from borrowing this host's connection again, if this is it.
    pub(super) fn distrust_lender(&self) {
        if self.connection.relay().is_some() {
            self.peer.dials_itself.store(true, Relaxed);
        }
    }
}
