//! Stops a command on a kept login whose run was killed before it could do so itself.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::elevation::Elevation;
use super::launch::Process;
use super::marker::{Piece, Scanner};
use super::spec::Spec;
use super::stop::{self, Whom};
use super::{framed, guess};
use crate::pool::Peer;
use crate::secret::Secret;
use crate::transport::{Channel, Event};

/// For a command that was sent, and has not started yet.
const START_LIMIT: Duration = Duration::from_secs(3);

/// What a run leaves with the keeper before it sends a command.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Will {
    /// `None` for a raw command.
    nonce: Option<String>,
    user: Option<String>,
    may_be_root: bool,
    hangs_up: bool,
    /// For the sudo that stops it.
    password: Option<String>,
}

impl Will {
    pub(super) fn leave(process: &Process, spec: &Spec, nonce: &str) {
        let Some(loan) = process.writer().loan() else { return };
        loan.leave_will(&Self {
            nonce: (!process.raw).then(|| nonce.to_owned()),
            user: process.elevation.as_ref().map(|elevation| elevation.user.clone()),
            may_be_root: spec.is_terminal || guess::mentions_sudo(spec.program.text()),
            hangs_up: spec.is_terminal,
            password: process.password.as_ref().map(|password| password.expose().to_owned()),
        });
    }
}

/// A command as the keeper follows it.
pub(crate) struct Ward {
    will: Will,
    /// For stdout and stderr, up to the start.
    scanners: Option<[Scanner; 2]>,
    pids: Vec<u32>,
    has_ended: bool,
}

impl Ward {
    pub fn new(will: Will) -> Self {
        let scanners =
            will.nonce.as_deref().map(|nonce| [Scanner::new(nonce), Scanner::new(nonce)]);
        Self { will, scanners, pids: Vec::new(), has_ended: false }
    }

    pub fn amend(&mut self, will: Will) {
        self.will = will;
    }

    pub fn observe(&mut self, event: &Event) {
        let (stream, mut data) = match event {
            Event::Stdout(data) => (0, data.clone()),
            Event::Stderr(data) => (1, data.clone()),
            Event::Eof | Event::Granted(_) => return,
            _ => return self.has_ended = true,
        };
        while let Some(piece) = self.scanners.as_mut().and_then(|it| it[stream].next(&mut data)) {
            match piece {
                Piece::Mark(mark) if mark == "start" => self.scanners = None,
                Piece::Mark(mark) => framed::note_pid(&mut self.pids, &mark),
                Piece::Data(_) => {}
            }
        }
    }

    pub async fn stop(mut self, peer: &Arc<Peer>, mut channel: Channel) {
        let start = async {
            while self.scanners.is_some() && !self.has_ended {
                self.observe(&channel.next().await);
            }
        };
        let has_started = timeout(START_LIMIT, start).await.is_ok();
        let Will { nonce, user, may_be_root, hangs_up, password } = self.will;
        // Closing the channel hangs a terminal up.
        if self.has_ended || (nonce.is_none() && hangs_up) {
            return;
        }
        let (writer, signalled) = (channel.writer().clone(), AtomicBool::new(false));
        let stop = async {
            if !has_started {
                // sudo would count the end of its input as a failed login.
                writer.signal("KILL").await;
            }
            if self.pids.is_empty() {
                return stop::ask_server(&writer, &signalled).await;
            }
            let elevation = user.filter(|_| has_started).map(Elevation::user);
            let whom = Whom { elevation, may_be_root, hangs_up };
            password.map(|it| peer.credentials().remember(peer.config(), Secret::new(it)));
            stop::stop_with_fallback(peer, self.pids, whom, &writer, &signalled).await;
        };
        let discard = async {
            while !matches!(channel.next().await, Event::Closed | Event::Lost) {
                tokio::task::coop::consume_budget().await;
            }
            std::future::pending().await
        };
        tokio::select! {
            _ = timeout(stop::limit(peer), stop) => {}
            () = discard => {}
        }
        peer.credentials().forget(peer.config());
    }
}
