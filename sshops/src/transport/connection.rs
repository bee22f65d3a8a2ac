//! A connection that is logged in.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use russh::ChannelOpenFailure;
use russh::client::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use super::handler::{Handler, Listeners};
use super::shared::Shared;
use super::{Channel, Greeted};
use crate::config::HostConfig;
use crate::error::{Error, err};
use crate::known_hosts::ServerKey;
use crate::util::lock;

/// Version lines of servers whose commands do not go to a POSIX shell.
const NOT_POSIX: [&str; 10] = [
    "Windows",
    "WinSSHD",
    "FlowSsh",
    "Cisco",
    "ROSSSH",
    "HUAWEI",
    "Comware",
    "RomSShell",
    "Mocana",
    "ZTE_SSH",
];

/// Where a tunnel or a stream leads. `("127.0.0.1", 5432)` converts into one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Endpoint {
    /// A name or address, and a port. The side that connects resolves the name.
    Tcp(String, u16),
    /// The path of a Unix socket.
    Unix(String),
}

impl<S: Into<String>> From<(S, u16)> for Endpoint {
    fn from((host, port): (S, u16)) -> Self {
        Self::Tcp(host.into(), port)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => f.write_str(path),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OpenError {
    Forbidden,
    Refused,
    Lost,
}

impl From<russh::Error> for OpenError {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)
            | russh::Error::RequestDenied => Self::Forbidden,
            russh::Error::ChannelOpenFailure(_) => Self::Refused,
            _ => Self::Lost,
        }
    }
}

pub(crate) struct Connection {
    handle: Handle<Handler>,
    shared: Arc<Shared>,
    listeners: Listeners,
    _end_on_drop: DropGuard,
    pub key: ServerKey,
    /// Something vouches for the host key, so secrets may be sent.
    pub verified: bool,
    /// Logging in again would take another code or touch.
    pub needs_person: bool,
    /// The server's version line.
    pub software: String,
    /// Nothing in that line speaks against a POSIX shell.
    pub posix: bool,
}

impl Connection {
    pub(super) fn new(
        peer: Greeted,
        host: &HostConfig,
        verified: bool,
        needs_person: bool,
    ) -> Self {
        let Greeted { handle, shared, listeners, end_on_drop, key } = peer;
        let agent = host.forward_agent.clone().filter(|_| verified);
        *lock(&shared.forwarded_agent) =
            agent.map(|socket| (socket, handle.agent_session_binding().cloned()));
        let software = lock(&shared.facts).software.clone();
        let posix = !NOT_POSIX.iter().any(|name| software.contains(name));
        Self {
            handle,
            shared,
            listeners,
            _end_on_drop: end_on_drop,
            key,
            verified,
            needs_person,
            software,
            posix,
        }
    }

    pub fn is_dropbear(&self) -> bool {
        self.software.contains("dropbear")
    }

    /// russh leaks the channel if this is cancelled, so callers run it in a task.
    pub async fn open_session(&self) -> Result<Channel, OpenError> {
        Ok(Channel::new(self.handle.channel_open_session().await?, self.shared.clone()))
    }

    /// Safe to cancel.
    pub async fn open_to(self: &Arc<Self>, endpoint: &Endpoint) -> Result<Channel, OpenError> {
        let (this, endpoint) = (self.clone(), endpoint.clone());
        let open = tokio::spawn(async move {
            let channel = match endpoint {
                Endpoint::Tcp(host, port) => {
                    this.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await
                }
                Endpoint::Unix(path) => this.handle.channel_open_direct_streamlocal(path).await,
            };
            Ok(Channel::new(channel?, this.shared.clone()))
        });
        open.await.unwrap_or(Err(OpenError::Lost))
    }

    pub fn explain(&self, error: OpenError, endpoint: &Endpoint) -> Error {
        match error {
            OpenError::Forbidden => err!(
                PermissionDenied,
                "the server forbids forwarding to {endpoint}. See AllowTcpForwarding and \
                 PermitOpen in its sshd_config"
            ),
            OpenError::Refused => err!(
                Connect,
                "the host could not connect to {endpoint}: refused or unreachable. Check that the \
                 service listens there"
            ),
            OpenError::Lost => self.lost(),
        }
    }

    /// Has the host listen, and sends the connections that arrive there to `arrivals`.
    pub async fn listen(
        &self,
        address: &str,
        port: u16,
        arrivals: mpsc::Sender<Channel>,
    ) -> Result<u16, OpenError> {
        let granted = self.handle.tcpip_forward(address, port.into()).await?;
        let port =
            if port == 0 { u16::try_from(granted).map_err(|_| OpenError::Refused)? } else { port };
        lock(&self.listeners).insert(port.into(), arrivals);
        Ok(port)
    }

    pub async fn stop_listening(&self, address: &str, port: u16) {
        lock(&self.listeners).remove(&port.into());
        let _ = self.handle.cancel_tcpip_forward(address, port.into()).await;
    }

    /// Whether the peer answers within `limit`. The answer also shows that it has dealt with
    /// everything that we sent before.
    pub async fn ping(&self, limit: Duration) -> bool {
        matches!(timeout(limit, self.handle.send_ping()).await, Ok(Ok(()))) && !self.is_closed()
    }

    /// Ends the connection unless the peer sends something within `limit`.
    pub async fn prove_alive(&self, limit: Duration) -> bool {
        let heard = self.shared.pulse.last();
        if !self.ping(limit).await && self.shared.pulse.last() == heard {
            self.shared.end("the host stopped answering");
        }
        !self.is_closed()
    }

    pub fn silence(&self) -> Duration {
        self.shared.pulse.silence()
    }

    /// Bytes that all channels together hold unread.
    pub fn backlog(&self) -> usize {
        lock(&self.shared.channels)
            .values()
            .map(|state| state.backlog.load(Relaxed) as isize)
            .sum::<isize>()
            .max(0) as usize
    }

    pub fn is_closed(&self) -> bool {
        self.shared.ended.is_cancelled() || self.handle.is_closed()
    }

    pub async fn closed(&self) {
        self.shared.ended.cancelled().await;
    }

    pub fn lost(&self) -> Error {
        let reason = lock(&self.shared.facts).end_reason.clone();
        let reason = reason.as_deref().unwrap_or("the server closed it");
        self.shared.blame_link(err!(Disconnected, "the connection was lost: {reason}"))
    }

    pub async fn close(&self) {
        let goodbye = async {
            let _ = self.handle.disconnect(russh::Disconnect::ByApplication, "", "").await;
            self.closed().await;
        };
        let _ = timeout(Duration::from_millis(200), goodbye).await;
        self.shared.end("it was closed on this side");
    }
}
