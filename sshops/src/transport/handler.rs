//! What russh reports about a connection, and the channels that a server may open to us.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use russh::client::{ChannelOpenHandle, DisconnectReason, Msg, Session};
use russh::keys::PublicKeyOrCertificate;
use russh::keys::agent::client::AgentClient;
use russh::{ChannelId, Error};
use tokio::sync::mpsc;

use super::shared::Shared;
use super::{Channel, Stream};
use crate::known_hosts::ServerKey;
use crate::sys;
use crate::util::lock;

/// The remote forwardings that we asked for, by port.
pub(super) type Listeners = Arc<Mutex<HashMap<u32, mpsc::Sender<Channel>>>>;

/// russh refuses each kind of channel that has no method here.
pub(super) struct Handler {
    pub shared: Arc<Shared>,
    pub listeners: Listeners,
}

impl russh::client::Handler for Handler {
    type Error = Error;

    /// Only notes the key. `verify` judges it before anything is sent, where a person can be asked
    /// without holding up russh.
    async fn check_server_key(
        &mut self,
        presented: &PublicKeyOrCertificate,
    ) -> Result<bool, Error> {
        lock(&self.shared.facts).key = Some(match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => {
                ServerKey { key: key.key_data().clone(), certificate: None }
            }
            PublicKeyOrCertificate::Certificate(certificate) => {
                ServerKey::certified(certificate.clone())
            }
        });
        Ok(true)
    }

    async fn kex_done(
        &mut self,
        _: Option<&[u8]>,
        names: &russh::Names,
        session: &mut Session,
    ) -> Result<(), Error> {
        let mut facts = lock(&self.shared.facts);
        facts.software = String::from_utf8_lossy(session.remote_sshid()).into_owned();
        facts.algorithms = format!("{}, {}", names.kex.as_ref(), names.client_cipher.as_ref());
        Ok(())
    }

    async fn auth_banner(&mut self, banner: &str, _: &mut Session) -> Result<(), Error> {
        lock(&self.shared.facts).banner = crate::text::excerpt(banner.as_bytes());
        Ok(())
    }

    async fn channel_open_confirmation(
        &mut self,
        id: ChannelId,
        _: u32,
        _: u32,
        _: &mut Session,
    ) -> Result<(), Error> {
        self.shared.channel_state(id);
        Ok(())
    }

    async fn data(&mut self, id: ChannelId, data: &[u8], _: &mut Session) -> Result<(), Error> {
        if let Some(state) = lock(&self.shared.channels).get(&id) {
            state.backlog.fetch_add(data.len(), Relaxed);
        }
        Ok(())
    }

    async fn channel_close(&mut self, id: ChannelId, _: &mut Session) -> Result<(), Error> {
        if let Some(state) = lock(&self.shared.channels).get(&id) {
            state.closed.cancel();
        }
        Ok(())
    }

    async fn server_channel_open_forwarded_tcpip(
        &mut self,
        channel: russh::Channel<Msg>,
        _: &str,
        port: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        let listener = lock(&self.listeners).get(&port).cloned();
        if let Some(room) = listener.and_then(|listener| listener.try_reserve_owned().ok()) {
            reply.accept().await;
            room.send(Channel::new(channel, self.shared.clone()));
        }
        Ok(())
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: russh::Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        let Some((socket, binding)) = lock(&self.shared.forwarded_agent).clone() else {
            return Ok(());
        };
        reply.accept().await;
        let mut remote = Stream::new(Channel::new(channel, self.shared.clone()));
        let ended = self.shared.ended.clone();
        tokio::spawn(ended.run_until_cancelled_owned(async move {
            let mut agent = sys::net::connect_local(socket).await?;
            if let Some(binding) = binding {
                // Tells the agent that these requests are forwarded. Older agents decline.
                let _ = AgentClient::connect(&mut agent).bind_session(&binding, true).await;
            }
            tokio::io::copy_bidirectional(&mut remote, &mut agent).await
        }));
        Ok(())
    }

    async fn disconnected(&mut self, reason: DisconnectReason<Error>) -> Result<(), Error> {
        if let DisconnectReason::Error(Error::IO(error)) = &reason
            && !self.shared.ended.is_cancelled()
        {
            lock(&self.shared.facts).end_source = Some(error.kind());
        }
        lock(&self.shared.facts).unreadable =
            matches!(reason, DisconnectReason::Error(Error::SshEncoding(_)));
        self.shared.end(match reason {
            DisconnectReason::ReceivedDisconnect(info) => {
                format!("the server disconnected: {}", info.message)
            }
            DisconnectReason::Error(error) => describe(&error),
        });
        Ok(())
    }
}

pub(super) fn describe(error: &Error) -> String {
    match error {
        Error::IO(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => error.to_string(),
        Error::IO(_) | Error::Disconnect | Error::HUP => {
            "the server closed the connection".to_owned()
        }
        Error::Version => "the peer does not speak SSH 2".to_owned(),
        Error::SshEncoding(_) => {
            "the server sent a malformed message, or text that is not UTF-8".to_owned()
        }
        other => other.to_string(),
    }
}
