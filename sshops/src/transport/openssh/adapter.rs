//! Lets russh talk through a master in proxy mode, which relays channel packets and nothing else.
//!
//! To russh it plays a server that needs no encryption and no login. A global request would make
//! the master hang up, so a ping becomes a request on a channel.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{Buf, Bytes};
use russh::client::Handle;
use russh::{Limits, Preferred, cipher, compression, kex, mac};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;

use crate::sys::net::LocalStream;
use crate::transport::Link;
use crate::transport::frames::{Frames, Message, take_string};
use crate::transport::handler::{Handler, Listeners};
use crate::transport::handshake::channel_config;
use crate::transport::shared::Shared;
use crate::transport::wire::Wire;
use crate::util::lock;

// Message numbers, from RFC 4250.
const SERVICE_REQUEST: u8 = 5;
const SERVICE_ACCEPT: u8 = 6;
const KEXINIT: u8 = 20;
const NEWKEYS: u8 = 21;
const USERAUTH_REQUEST: u8 = 50;
const USERAUTH_SUCCESS: u8 = 52;
const GLOBAL_REQUEST: u8 = 80;
const REQUEST_FAILURE: u8 = 82;
const CHANNEL_OPEN: u8 = 90;
const OPEN_CONFIRMATION: u8 = 91;
const OPEN_FAILURE: u8 = 92;
const CHANNEL_CLOSE: u8 = 97;
const CHANNEL_REQUEST: u8 = 98;
const CHANNEL_SUCCESS: u8 = 99;
const CHANNEL_FAILURE: u8 = 100;

/// Our number for a channel that is asked for only as a ping. russh counts up from the start.
const PROBE: u32 = u32::MAX;
/// The master never frees a channel that the server has refused, and ends at 16,384 channels.
const MAX_REFUSED: usize = 8000;
const BUFFER: usize = 256 << 10;

/// russh on `proxy`, ready for channels.
pub(super) async fn connect(
    proxy: LocalStream,
    window: u32,
    shared: &Arc<Shared>,
) -> Result<Handle<Handler>, russh::Error> {
    let (ours, theirs) = tokio::io::duplex(BUFFER);
    tokio::spawn(shared.ended.clone().run_until_cancelled_owned(relay(
        ours,
        proxy,
        shared.clone(),
    )));
    let mut config = channel_config(window);
    config.preferred = Preferred {
        kex: vec![kex::NONE].into(),
        cipher: vec![cipher::NONE].into(),
        mac: vec![mac::NONE].into(),
        compression: vec![compression::NONE].into(),
        ..Preferred::default()
    };
    // There are no keys to renew here. `ssh` renews its own.
    config.limits = Limits {
        rekey_write_limit: usize::MAX,
        rekey_read_limit: usize::MAX,
        rekey_time_limit: Duration::from_secs(u32::MAX.into()),
    };
    let wire = Wire::new(Link::new(theirs), shared.pulse.clone(), shared.ended.clone());
    let handler = Handler { shared: shared.clone(), listeners: Listeners::default() };
    let mut handle = russh::client::connect_stream(Arc::new(config), wire, handler).await?;
    handle.authenticate_none("").await?;
    Ok(handle)
}

async fn relay(mut russh: DuplexStream, proxy: LocalStream, shared: Arc<Shared>) -> io::Result<()> {
    let software = lock(&shared.facts).software.clone();
    russh.write_all(format!("{software}\r\n").as_bytes()).await?;
    while russh.read_u8().await? != b'\n' {}
    let (to_master, for_master) = mpsc::unbounded_channel();
    let (to_russh, for_russh) = mpsc::unbounded_channel();
    let state = Mutex::new(State {
        to_master,
        to_russh,
        channels: HashMap::new(),
        // Other servers answer some requests late or never, which would confuse the count.
        pings_on_channels: software.contains("OpenSSH"),
        refused: 0,
        shared,
    });
    let ((from_russh, russh), (from_master, master)) =
        (tokio::io::split(russh), proxy.into_split());
    let up = pass(from_russh, for_master, master, |packet| lock(&state).sent(packet));
    let down = pass(from_master, for_russh, russh, |packet| lock(&state).received(packet));
    let up = async {
        // What the master has already sent is still to be read.
        let _ = up.await;
        std::future::pending().await
    };
    tokio::select! {
        ended = up => ended,
        ended = down => ended,
    }
}

/// Copies the packets that `keeps` lets through, and adds those that are `inserted`. Neither side
/// needs padding.
async fn pass(
    from: impl AsyncRead + Unpin,
    mut inserted: mpsc::UnboundedReceiver<Message>,
    mut to: impl AsyncWrite + Unpin,
    keeps: impl Fn(Bytes) -> Option<bool>,
) -> io::Result<()> {
    let mut frames = Frames::new(from);
    loop {
        let payload = tokio::select! {
            biased;
            Some(message) = inserted.recv() => message.into_bytes(),
            frame = frames.next() => {
                let mut payload = frame?;
                let padding = payload.try_get_u8().map_err(io::Error::other)?;
                payload.truncate(payload.len().saturating_sub(padding.into()));
                // A packet that is cut short is for its receiver to complain of.
                if keeps(payload.clone()) == Some(false) {
                    continue;
                }
                payload
            }
        };
        let header = Message::default().u32(payload.len() as u32 + 1).bytes(&[0]).into_bytes();
        to.write_all_buf(&mut Buf::chain(header, payload)).await?;
    }
}

struct OpenChannel {
    remote_id: u32,
    is_closing: bool,
    /// For each request that awaits its answer, whether it is a ping.
    unanswered: VecDeque<bool>,
}

struct State {
    to_master: mpsc::UnboundedSender<Message>,
    to_russh: mpsc::UnboundedSender<Message>,
    /// By russh's number for them.
    channels: HashMap<u32, OpenChannel>,
    pings_on_channels: bool,
    refused: usize,
    shared: Arc<Shared>,
}

impl State {
    /// Whether a packet from russh goes on to the master.
    fn sent(&mut self, mut packet: Bytes) -> Option<bool> {
        match packet.try_get_u8().ok()? {
            KEXINIT => self.answer(key_exchange()),
            NEWKEYS => {}
            SERVICE_REQUEST => self.answer(message(SERVICE_ACCEPT).bytes(&packet)),
            USERAUTH_REQUEST => self.answer(message(USERAUTH_SUCCESS)),
            GLOBAL_REQUEST => self.ping(),
            kind @ (CHANNEL_REQUEST | CHANNEL_CLOSE) => {
                let id = packet.try_get_u32().ok()?;
                let channel =
                    self.channels.values_mut().find(|it| it.remote_id == id && !it.is_closing)?;
                if kind == CHANNEL_CLOSE {
                    channel.is_closing = true;
                } else if take_string(&mut packet).and(packet.first())? != &0 {
                    channel.unanswered.push_back(false);
                }
                return Some(true);
            }
            _ => return Some(true),
        }
        Some(false)
    }

    /// Whether a packet from the master goes on to russh.
    fn received(&mut self, mut packet: Bytes) -> Option<bool> {
        let (kind, id) = (packet.try_get_u8().ok()?, packet.try_get_u32().ok()?);
        let mut answers_ping = false;
        match kind {
            OPEN_CONFIRMATION if id == PROBE => {
                let _ = self.to_master.send(message(CHANNEL_CLOSE).u32(packet.try_get_u32().ok()?));
                answers_ping = true;
            }
            OPEN_CONFIRMATION => {
                let remote_id = packet.try_get_u32().ok()?;
                self.channels.insert(
                    id,
                    OpenChannel { remote_id, is_closing: false, unanswered: VecDeque::new() },
                );
            }
            OPEN_FAILURE => {
                self.refused += 1;
                self.shared.spent.fetch_or(self.refused >= MAX_REFUSED, Relaxed);
                answers_ping = id == PROBE;
            }
            CHANNEL_SUCCESS | CHANNEL_FAILURE if id != PROBE => {
                answers_ping = self.channels.get_mut(&id)?.unanswered.pop_front()?;
            }
            CHANNEL_CLOSE if id != PROBE => {
                // No answer will come on this channel, so its pings are sent again.
                let unanswered = self.channels.remove(&id)?.unanswered;
                unanswered.into_iter().filter(|&is_ping| is_ping).for_each(|_| self.ping());
            }
            _ => {}
        }
        if answers_ping {
            self.answer(message(REQUEST_FAILURE));
        }
        Some(!answers_ping && id != PROBE)
    }

    fn answer(&self, message: Message) {
        let _ = self.to_russh.send(message);
    }

    /// Asks for something that the server will refuse.
    fn ping(&mut self) {
        let channel = self.channels.values_mut().find(|it| !it.is_closing);
        let _ = self.to_master.send(match channel.filter(|_| self.pings_on_channels) {
            Some(channel) => {
                channel.unanswered.push_back(true);
                let wants_reply = 1;
                message(CHANNEL_REQUEST)
                    .u32(channel.remote_id)
                    .string("keepalive@openssh.com")
                    .bytes(&[wants_reply])
            }
            None => {
                let (window, packet_size) = (0, 32 << 10);
                message(CHANNEL_OPEN).string("ping@sshops").u32(PROBE).u32(window).u32(packet_size)
            }
        });
    }
}

fn message(kind: u8) -> Message {
    Message::default().bytes(&[kind])
}

/// A KEXINIT that offers `none` throughout (RFC 4253, 7.1).
fn key_exchange() -> Message {
    let lists = ["none", "ssh-ed25519", "none", "none", "none", "none", "none", "none", "", ""];
    lists.into_iter().fold(message(KEXINIT).bytes(&[0; 16]), Message::string).bytes(&[0]).u32(0)
}
