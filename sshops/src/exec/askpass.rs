//! Serves the password to a `sudo` anywhere inside a command. The host's side is `askpass.sh`.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Input, Process, Spec, Sudo, launch, sudo};
use crate::error::{Error, Result, err};
use crate::pool::{Peer, Purpose};
use crate::secret::Secret;
use crate::util::lock;

const STRAGGLER_WAIT: Duration = Duration::from_millis(700);
const MAX_STRAGGLERS: usize = 8;

pub(crate) struct Askpass {
    helper: Process,
    /// `None` if the host has no sudo.
    pub directory: Option<String>,
    /// A sudo that asks twice has refused the password.
    askers: HashSet<String>,
    pub(super) supplied: Arc<Mutex<Option<Secret>>>,
}

impl Askpass {
    /// `None` if the command needs no helper. The caller holds `peer.pairing`.
    pub async fn start(peer: &Arc<Peer>, spec: &Spec) -> Result<Option<Self>> {
        if !Self::is_wanted(peer, spec) || !peer.connection().await?.connection.posix {
            return Ok(None);
        }
        let (host, credentials) = (&peer.route.host, &peer.pool.credentials);
        // A person at the remote terminal can answer sudo there.
        if spec.pty.as_ref().is_some_and(|pty| pty.interactive)
            && !matches!(credentials.stored(host).await, Ok(Some(_)))
        {
            return Ok(None);
        }
        let limit = spec.timeout.unwrap_or(peer.pool.timeouts.operation);
        let script = Spec::script("askpass", include_str!("askpass.sh"), "", false, limit)
            .with_input(Input::Open);
        let mut helper = launch::start(peer, &script).await?;
        let directory = helper.line(limit).await.map_err(|error| {
            err!(
                Sudo,
                "cannot set up sudo's password helper, so nothing ran: {error}. Set the sudo \
                 option to true or false"
            )
        })?;
        let directory = directory.strip_prefix("dir ").map(str::to_owned);
        Ok(Some(Self { helper, directory, askers: HashSet::new(), supplied: Arc::default() }))
    }

    pub fn is_wanted(peer: &Peer, spec: &Spec) -> bool {
        spec.sudo == Sudo::Auto
            && !spec.raw
            && peer.route.host.user != "root"
            && sudo::mentions_sudo(spec.program.text())
    }

    /// Answers requests, and returns only when one cannot be answered.
    pub(super) async fn serve(&mut self) -> Error {
        while let Ok(line) = self.helper.line(Duration::MAX).await {
            if let Err(error) = self.answer(&line).await {
                return error;
            }
        }
        std::future::pending().await
    }

    /// Goes on for a moment after the command, for a sudo that it has left in the background.
    pub(super) async fn serve_stragglers(&mut self) -> Result<()> {
        for _ in 0..MAX_STRAGGLERS {
            let Ok(line) = self.helper.line(STRAGGLER_WAIT).await else { break };
            self.answer(&line).await?;
        }
        Ok(())
    }

    async fn answer(&mut self, line: &str) -> Result<()> {
        let Some((asker, id)) =
            line.strip_prefix("ask ").and_then(|request| request.split_once(' '))
        else {
            return Ok(());
        };
        if self.askers.len() > 1000 {
            self.askers.clear();
        }
        if !self.askers.insert(asker.to_owned()) {
            return Err(sudo::rejected(&self.helper.peer));
        }
        let password =
            sudo::password(&self.helper.peer, &self.helper.lease().connection, Purpose::Work)
                .await?;
        *lock(&self.supplied) = Some(password.clone());
        self.helper.writer().data(format!("{id} {}\n", password.expose())).await;
        Ok(())
    }

    /// Has sudo ask now, for a job that will need the password after we have gone.
    pub async fn prime(&mut self, limit: Duration) -> Result<()> {
        if self.directory.is_none() {
            return Ok(());
        }
        self.helper.writer().data("prime\n").await;
        loop {
            match &*self.helper.line(limit).await? {
                "primed" => return Ok(()),
                request => self.answer(request).await.map_err(|error| {
                    err!(
                        Sudo,
                        "{error}. Nothing ran. If the job does not run sudo, set sudo to false"
                    )
                })?,
            }
        }
    }

    /// Leaves the helper running on the host for as long as the process `pid` lives.
    pub async fn keep_for(mut self, pid: u32, limit: Duration) -> Result<()> {
        if self.directory.is_some() {
            self.helper.writer().data(format!("keep {pid}\n")).await;
            self.helper.line(limit).await?;
        }
        Ok(())
    }

    /// Waits until the helper has removed its files.
    pub(super) async fn finish(mut self) {
        self.helper.finish().await;
    }
}
