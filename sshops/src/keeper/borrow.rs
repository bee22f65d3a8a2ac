//! A run's way to a kept login: find its keeper, or start one and answer its questions.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::process::Command;
use tokio::time::timeout;

use super::greeting::{Hello, Reply, Setup, Start, Welcome};
use super::place::{self, StartLock};
use crate::error::{Result, err};
use crate::exec::Memo;
use crate::pool::{Borrowed, Lender, Member, Peer};
use crate::secret::Secret;
use crate::sftp::Sftp;
use crate::sys::{self, net::LocalStream};
use crate::transport::relay::message::{receive, send};
use crate::transport::{Connection, PASSPHRASE_PROMPT};

/// A keeper that has said nothing by then is stopped or stuck, and another takes its place.
pub(super) const ANSWER_LIMIT: Duration = Duration::from_secs(2);
const PROOF_LIMIT: Duration = Duration::from_secs(6);
/// For another run's login, which may wait for a person at a terminal out of sight.
const OTHER_RUN_LIMIT: Duration = Duration::from_secs(10);
/// Past every limit that a login has of its own.
const LOGIN_LIMIT: Duration = Duration::from_secs(3600);
/// A jump host's login is kept for the logins that lead through it, and hardly longer.
const JUMP_IDLE_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Borrower {
    setup: Setup,
    /// In a keeper, its own socket. It borrows only its jump host's login.
    own_socket: Option<PathBuf>,
    /// By prompt, so that many keepers which need one key cause one question.
    passphrases: tokio::sync::Mutex<HashMap<String, Secret>>,
}

impl Borrower {
    pub fn new(setup: Setup, own_socket: Option<PathBuf>) -> Self {
        Self { setup, own_socket, passphrases: Default::default() }
    }

    async fn find_or_start(
        &self,
        peer: &Peer,
        idle_time: Option<Duration>,
    ) -> io::Result<Result<(LocalStream, Welcome)>> {
        let Some(start_time) = idle_time.filter(|_| self.setup.keep.may_log_in) else {
            return join(&self.setup.socket(peer.route())?, idle_time).await.map(Ok);
        };
        place::prepare()?;
        let socket = self.setup.socket(peer.route())?;
        if self.own_socket.as_ref() == Some(&socket) {
            return Err(io::Error::other("this is its keeper"));
        }
        let is_stuck = match join(&socket, idle_time).await {
            Ok(joined) => return Ok(Ok(joined)),
            Err(error) => error.kind() == io::ErrorKind::TimedOut,
        };
        let wait = if self.own_socket.is_some() { LOGIN_LIMIT } else { OTHER_RUN_LIMIT };
        let _lock = StartLock::acquire(&socket, wait).await?;
        if !is_stuck && let Ok(joined) = join(&socket, idle_time).await {
            return Ok(Ok(joined));
        }
        let (setup, destination) = (self.setup.clone(), peer.label().to_owned());
        let start = Start { setup, destination, socket: socket.into(), idle_time: start_time };
        timeout(LOGIN_LIMIT, self.start(peer, &start)).await?
    }

    /// The keeper has this run's environment, directory and terminal until it has logged in.
    async fn start(
        &self,
        peer: &Peer,
        start: &Start,
    ) -> io::Result<Result<(LocalStream, Welcome)>> {
        let mut command = Command::new(&self.setup.keep.program);
        let mut keeper = sys::net::attach_stdio(command.args(&self.setup.keep.arguments))?;
        // glibc otherwise raises this by itself, and then holds on to the memory of a burst.
        command.env("MALLOC_MMAP_THRESHOLD_", "131072").spawn()?;
        drop(command);
        send(&mut keeper, start).await?;
        let mut asked = HashSet::new();
        loop {
            match receive(&mut keeper).await?.0 {
                Reply::AskSecret(prompt) => {
                    let is_retry = !asked.insert(prompt.clone());
                    let secret = self.ask(peer, prompt, is_retry).await;
                    send(&mut keeper, &secret.as_ref().map(Secret::expose)).await?;
                }
                Reply::AskTrust(host, key_type, fingerprint) => {
                    let answer = peer.credentials().ask_to_trust(&host, key_type, fingerprint);
                    send(&mut keeper, &answer.await).await?;
                }
                Reply::Failed(error) => return Ok(Err(error)),
                Reply::Welcome(welcome) => return Ok(Ok((keeper, welcome))),
                Reply::Wait | Reply::Login(_) => {}
            }
        }
    }

    async fn ask(&self, peer: &Peer, prompt: String, is_retry: bool) -> Option<Secret> {
        if !prompt.starts_with(PASSPHRASE_PROMPT) {
            return peer.credentials().ask(peer.config(), &prompt).await;
        }
        let mut known = self.passphrases.lock().await;
        if is_retry || !known.contains_key(&prompt) {
            known.remove(&prompt);
            known.insert(prompt.clone(), peer.credentials().ask(peer.config(), &prompt).await?);
        }
        known.get(&prompt).cloned()
    }
}

async fn join(socket: &Path, idle_time: Option<Duration>) -> io::Result<(LocalStream, Welcome)> {
    let mut keeper = timeout(ANSWER_LIMIT, sys::background::connect(socket)).await??;
    send(&mut keeper, &Hello::Borrow(idle_time)).await?;
    for limit in [ANSWER_LIMIT, PROOF_LIMIT] {
        if let Reply::Welcome(welcome) = timeout(limit, receive(&mut keeper)).await??.0 {
            return Ok((keeper, welcome));
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

impl Lender for Borrower {
    fn borrow<'a>(&'a self, peer: &'a Arc<Peer>) -> BoxFuture<'a, Result<Option<Borrowed>>> {
        Box::pin(async move {
            let (host, label) = (peer.config(), peer.label());
            let wanted = self.setup.keep.idle_time.or(host.persist);
            let idle_time = if self.own_socket.is_some() { Some(JUMP_IDLE_TIME) } else { wanted };
            let none = || match self.setup.keep.may_log_in {
                true => Ok(None),
                false => Err(err!(Connect, "no login is kept")),
            };
            if idle_time == Some(Duration::ZERO) || host.in_memory.is_some() {
                return none();
            }
            let (keeper, welcome) = match self.find_or_start(peer, idle_time).await {
                Ok(joined) => joined?,
                Err(why) => {
                    if self.own_socket.is_none() && idle_time.is_some() {
                        tracing::debug!("{label}: the login is not kept: {why}");
                    }
                    return none();
                }
            };
            tracing::debug!("{label}: using the kept login");
            let Welcome { traits, outlives_sessions, memo, password } = welcome;
            password.map(|password| peer.credentials().remember(host, Secret::new(password)));
            let memo = serde_json::from_value::<Memo>(memo).ok();
            Ok(Some(Borrowed {
                connection: Connection::kept(keeper, traits),
                outlives_sessions,
                prepare: Box::new(|member| memo.into_iter().for_each(|memo| memo.apply(member))),
            }))
        })
    }

    fn is_kept<'a>(&'a self, peer: &'a Peer) -> BoxFuture<'a, bool> {
        Box::pin(async {
            let Ok(socket) = self.setup.socket(peer.route()) else { return false };
            join(&socket, Some(Duration::ZERO)).await.is_ok()
        })
    }

    fn hand_back<'a>(&'a self, member: &'a Arc<Member>) -> BoxFuture<'a, ()> {
        Box::pin(async {
            // A tunnel learns nothing, and its memo may be hours old.
            if let Some(relay) = member.connection.relay().filter(|_| !member.peer().is_private()) {
                relay.leave_memo(&Memo::of(member));
                Sftp::park_all(member).await;
            }
        })
    }
}
