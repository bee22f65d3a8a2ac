//! Makes one connection: directly, through a proxy, or through the pool's jump connection.

use std::sync::Arc;
use std::time::Duration;

use super::Peer;
use crate::error::{Effect, Error, Result};
use crate::known_hosts::{KnownHosts, ServerKey};
use crate::transport::{self, Attempt, Connection, Endpoint, Greeted, Link, Stream};

const DEFAULT_LIMIT: Duration = Duration::from_secs(10);
/// How often a server that turns us away before the handshake is tried.
const KNOCKS: u32 = 10;
/// Less than the default, because a tunnel has many channels and does not control how fast they are read.
const TUNNEL_WINDOW: u32 = 8 << 20;

impl Peer {
    fn limit(&self) -> Duration {
        self.pool.timeouts.connect.or(self.route.host.connect_timeout).unwrap_or(DEFAULT_LIMIT)
    }

    pub(super) async fn connect(self: &Arc<Self>) -> Result<Connection> {
        let (host, pool) = (&self.route.host, &self.pool);
        let _room = pool.budget.reserve(self).await;
        let attempt = Attempt::new(&self.route.label, self.limit());
        let connect = async {
            let known = KnownHosts::load(host)?;
            let greeted = self.greet(&known, &attempt).await?;
            let verified =
                transport::verify(&self.route, &known, &greeted.key, &pool.credentials, &attempt)
                    .await?;
            greeted.log_in(host, verified, &pool.credentials, &pool.keyring, &attempt).await
        };
        let connection = connect.await;
        *crate::util::lock(&self.last_steps) = attempt.steps();
        connection.map_err(|error| error.with_effect(Effect::Nothing)).map_err(|error| match &host
            .near_alias
        {
            Some(alias) => error.append(format!(". Did you mean {alias}?")),
            None => error,
        })
    }

    /// The key that the host shows. Nobody logs in.
    pub async fn host_key(self: &Arc<Self>, known: &KnownHosts) -> Result<ServerKey> {
        Ok(self.greet(known, &Attempt::new(&self.route.label, self.limit())).await?.key)
    }

    async fn greet(&self, known: &KnownHosts, attempt: &Attempt) -> Result<Greeted> {
        transport::find_pinned_key(known, |known| self.knock(known, attempt)).await
    }

    async fn knock(&self, known: KnownHosts, attempt: &Attempt) -> Result<Greeted> {
        let mut knocks = 1;
        let window = if self.is_private() { TUNNEL_WINDOW } else { self.pool.window };
        loop {
            match transport::greet(
                self.link(attempt).await?,
                &self.route.host,
                &known,
                window,
                attempt,
            )
            .await
            {
                Ok(greeted) => return Ok(greeted),
                Err(failure) if failure.turned_away && knocks < KNOCKS => {}
                Err(failure) => return Err(failure.error),
            }
            // Random, so that a crowd that was turned away together does not return together.
            let pause = (25 << knocks).min(1000);
            tokio::time::sleep(Duration::from_millis(fastrand::u64(pause / 2..pause))).await;
            knocks += 1;
        }
    }

    async fn link(&self, attempt: &Attempt) -> Result<Link> {
        let host = &self.route.host;
        let Some(via) = &self.route.via else { return transport::dial(host, attempt).await };
        let jump = self.pool.peer_in(via, self.lane);
        let at_jump = |error: Error| error.context(format!("jump host {}", via.label));
        // The jump host's login has a time limit of its own.
        let _lease = attempt.pause(jump.connection()).await.map_err(at_jump)?;
        let endpoint = Endpoint::Tcp(host.hostname.clone(), host.port);
        let channel = jump.open_to(&endpoint, self.limit()).await;
        let channel =
            channel.map_err(|error| at_jump(error.with_kind(crate::ErrorKind::Connect)))?;
        attempt.done("connect", &format!("{endpoint} through {}", via.label));
        Ok(Link::new(Stream::new(channel)))
    }
}
