//! Serves the password to a `sudo` anywhere inside a command. The host's side is `askpass.sh`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout, timeout_at};

use super::approach::{Approach, Entry};
use super::guess;
use super::script::{Dialog, Script};
use super::spec::Spec;
use super::sudo::{self, Offer};
use super::wrapper::compact;
use crate::error::{Effect, Error, ErrorKind, Result, err};
use crate::pool::{Kept, Peer, Purpose};
use crate::secret::Secret;
use crate::text;
use crate::util::{deadline, lock, random_hex};

const STRAGGLER_WAIT: Duration = Duration::from_millis(700);
const MAX_STRAGGLERS: usize = 8;
/// A sudo that has not asked again by then has taken the password. PAM waits about 3 s to refuse.
pub(crate) const VERDICT_TIME: Duration = Duration::from_secs(5);
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(1);
const REMEMBERED_ASKERS: usize = 100;

/// Held while a command and its helper each take a session, so that two commands cannot both wait
/// for their second one.
#[derive(Default)]
struct TwoSessions(Arc<tokio::sync::Mutex<()>>);

impl Kept for TwoSessions {}

pub(crate) struct Askpass {
    peer: Arc<Peer>,
    helper: Dialog,
    has_sudo: bool,
    is_serving: bool,
    /// The latest sudos that got the password. One that asks again has refused it.
    askers: VecDeque<String>,
    /// The password that has gone out, and when it counts as accepted.
    offer: Option<(Offer, Instant)>,
    /// Why a request that could go unanswered did.
    declined: Option<Error>,
    pub(super) supplied: Arc<Mutex<Option<Secret>>>,
}

impl Askpass {
    pub fn is_wanted(peer: &Peer, spec: &Spec) -> bool {
        let mentions_sudo = guess::mentions_sudo(spec.program.text());
        spec.has_sudo_served(peer) && !spec.raw && mentions_sudo
    }

    /// Starts a helper if the command needs one, and points `spec` to it. Hold the guard until the
    /// command has its own session.
    pub async fn start(
        peer: &Arc<Peer>,
        spec: &mut Spec,
    ) -> Result<(Option<Self>, Option<OwnedMutexGuard<()>>)> {
        if !Self::is_wanted(peer, spec) || !peer.connection().await?.connection.posix {
            return Ok((None, None));
        }
        // A person at the remote terminal can answer sudo there.
        if spec.pty.as_ref().is_some_and(|pty| pty.interactive)
            && !matches!(peer.credentials().stored(peer.config()).await, Ok(Some(_)))
        {
            return Ok((None, None));
        }
        let limit = spec.timeout.unwrap_or(peer.operation_timeout());
        let until = *spec.queue_until.insert(deadline(limit));
        let turn = timeout_at(until, peer.state::<TwoSessions>().0.clone().lock_owned()).await;
        let turn = turn.map_err(|_| {
            let waited = text::duration(limit);
            err!(
                Timeout,
                "every session was busy for {waited}; nothing ran. Try again, or allow more time"
            )
            .with_effect(Effect::Nothing)
        })?;
        let programs = [include_str!("askpass-program.sh"), include_str!("sudo-stand-in.sh")];
        let mut script = Script::new("askpass", include_str!("askpass.sh"))
            .arg(random_hex(6))
            .args(programs.map(compact))
            .timeout(limit);
        script.spec.queue_until = Some(until);
        let nothing_ran = |error: Error| error.with_effect(Effect::Nothing);
        let mut helper = match script.talk(peer).await {
            Err(_) if Approach::of(peer).entry == Entry::Confined => return Ok((None, None)),
            helper => helper.map_err(nothing_ran)?,
        };
        let place = helper.line().await.map_err(|error| {
            let kind = if error.kind() == ErrorKind::Io { ErrorKind::Sudo } else { error.kind() };
            nothing_ran(error.with_kind(kind))
                .context("cannot set up sudo's password helper, so nothing ran")
                .append(". Set the sudo option to true, which needs no helper")
        })?;
        spec.askpass = place.strip_prefix("dir ").map(str::to_owned);
        let askpass = Self {
            peer: peer.clone(),
            helper,
            has_sudo: place != "none",
            is_serving: spec.askpass.is_some(),
            askers: VecDeque::new(),
            offer: None,
            declined: None,
            supplied: Arc::default(),
        };
        Ok((Some(askpass), Some(turn)))
    }

    /// Answers requests, and returns only when one cannot be answered.
    pub(super) async fn serve(&mut self) -> Error {
        loop {
            let until = self.offer.as_ref().map_or(deadline(Duration::MAX), |&(_, until)| until);
            match self.helper.line_until(until).await {
                Ok(line) => {
                    if let Err(error) = self.answer(&line).await {
                        return error;
                    }
                }
                Err(error) if error.kind() == ErrorKind::Timeout => self.accept(),
                Err(_) => return std::future::pending().await,
            }
        }
    }

    /// Goes on for a moment after the command, for a sudo that it has left in the background.
    pub(super) async fn serve_stragglers(&mut self) -> Result<()> {
        for _ in 0..MAX_STRAGGLERS {
            let Ok(line) = self.helper.line_until(deadline(STRAGGLER_WAIT)).await else { break };
            self.answer(&line).await?;
        }
        Ok(())
    }

    fn accept(&mut self) {
        self.offer.take().into_iter().for_each(|(offer, _)| offer.accepted());
    }

    async fn answer(&mut self, line: &str) -> Result<()> {
        let [verb @ ("ask" | "try"), asker, id] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Ok(());
        };
        let offer = match self.offer.take() {
            Some((offer, _)) => Ok(offer),
            None => Offer::new(&self.peer, &self.helper.lease().connection, Purpose::Work).await,
        };
        let offer = match offer {
            Ok(offer) if self.askers.iter().any(|known| known == asker) => {
                return Err(offer.refused());
            }
            Ok(offer) => offer,
            Err(error) if verb == "try" => {
                self.declined = Some(error);
                return self.helper.send(format!("{id} \n")).await;
            }
            Err(error) => return Err(error),
        };
        self.askers.truncate(REMEMBERED_ASKERS);
        self.askers.push_front(asker.to_owned());
        *lock(&self.supplied) = Some(offer.password.clone());
        let line = format!("{id} {}\n", offer.password.expose());
        self.offer = Some((offer, deadline(VERDICT_TIME)));
        self.helper.send(line).await
    }

    /// Has sudo ask now, for a job that will need the password after we have gone.
    pub async fn prime(&mut self) -> Result<()> {
        if !self.is_serving {
            return Ok(());
        }
        self.helper.send("prime\n").await?;
        loop {
            match &*self.helper.line().await? {
                "primed" => break,
                request => self.answer(request).await.map_err(|error| {
                    error.append(". Nothing ran. If the job does not run sudo, set sudo to false")
                })?,
            }
        }
        self.accept();
        Ok(())
    }

    /// Leaves the helper running on the host for as long as the process `pid` lives.
    pub async fn keep_for(mut self, pid: u32) -> Result<()> {
        if self.is_serving {
            self.helper.send(format!("keep {pid}\n")).await?;
        }
        self.helper.finish().await.map(drop)
    }

    /// Waits until the helper has removed its files. Gives sudo's own refusal, if that is what the
    /// command's exit `code` and the end of its error output show.
    pub(super) async fn finish(mut self, code: Option<u32>, said: &str) -> Option<Error> {
        let refusal = match self.offer.take_if(|_| sudo::says_wrong_password(said)) {
            Some((offer, _)) => Some(offer.refused()),
            None if code.is_none_or(|code| code == 0) => None,
            None if !self.has_sudo => {
                (code == Some(127) && said.contains("sudo")).then(sudo::missing)
            }
            None if self.declined.is_some() && said.contains("sudo-rs: ") => self.declined.take(),
            None => sudo::refusal(said, &self.peer.config().user),
        };
        if code.is_some() {
            self.accept();
        }
        self.offer = None;
        let _ = timeout(CLEAN_UP_LIMIT, self.helper.finish()).await;
        refusal
    }
}
