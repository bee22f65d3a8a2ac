//! Finds the SFTP session that the pool keeps, or starts one.

use std::sync::Arc;

use russh_sftp::client::RawSftpSession;
use tokio::sync::Semaphore;

use super::Sftp;
use crate::error::{Error, ErrorKind, Result, err};
use crate::exec::{self, Input, Spec};
use crate::pool::{Peer, Purpose, Session};
use crate::transport::Stream;

/// russh-sftp corrupts OpenSSH's 129th handle, which is not valid UTF-8.
const MAX_HANDLES: usize = 120;
/// What every server must take.
const SAFE_CHUNK: u64 = 32 << 10;
/// With its header, a reply must fit russh-sftp's limit of 256 KiB.
const MAX_CHUNK: u64 = 255 << 10;

/// Marks a connection on which SFTP does not work.
struct Unavailable(Error);

impl Sftp {
    /// `unsupported` means that the host has no working SFTP.
    pub async fn get(peer: &Arc<Peer>, as_root: bool) -> Result<Arc<Self>> {
        let as_root = as_root && peer.route.host.user != "root";
        let key = if as_root { "sftp as root" } else { "sftp" };
        let mut settling = None;
        loop {
            for member in peer.members() {
                if let Some(unavailable) = member.resident::<Unavailable>(key) {
                    return Err(unavailable.0.clone());
                }
                if let Some(sftp) = member.resident::<Self>(key).filter(|sftp| !sftp.is_closed())
                    && member.is_fresh().await
                {
                    return Ok(sftp);
                }
            }
            if settling.is_some() {
                let sftp = Self::start(peer, as_root, Purpose::Work, key).await?;
                sftp.member.settle(key, sftp.clone());
                return Ok(sftp);
            }
            // A failed dial is shared here, not repeated by each caller in turn.
            peer.connection().await?;
            settling = Some(peer.settling.lock().await);
        }
    }

    /// Up to `count` more sessions, as far as they can be had without a wait. sshd lets one
    /// channel have only 2 MiB under way, so on a long link more channels carry more.
    pub async fn more(peer: &Arc<Peer>, as_root: bool, count: usize) -> Vec<Arc<Self>> {
        let starts = (0..count).map(|_| {
            Self::start(peer, as_root && peer.route.host.user != "root", Purpose::Extra, "extra")
        });
        futures::future::join_all(starts).await.into_iter().flatten().collect()
    }

    async fn start(
        peer: &Arc<Peer>,
        as_root: bool,
        purpose: Purpose,
        key: &str,
    ) -> Result<Arc<Self>> {
        let limit = peer.pool.timeouts.operation;
        let (closed, stream, lease);
        if as_root {
            let spec = Spec::script("sftp", include_str!("server.sh"), "", true, limit)
                .with_input(Input::Open);
            let process =
                exec::start(peer, &Spec { purpose, cwd: Some("~".to_owned()), ..spec }).await?;
            closed = process.writer().closed().clone();
            (stream, lease) = process.into_stream();
        } else {
            let Session { channel, lease: held } = peer.session(purpose, limit).await?;
            closed = channel.writer().closed().clone();
            let _ = tokio::time::timeout(limit, channel.writer().subsystem("sftp")).await;
            (stream, lease) = (Stream::new(channel), held);
        }
        let raw = RawSftpSession::new(stream);
        // Deadlines are the callers': a request may rightly queue behind megabytes of others.
        raw.set_timeout(86_400);
        let greet = async {
            let extensions = raw.init().await?.extensions;
            let limits = async {
                if extensions.contains_key("limits@openssh.com") {
                    raw.limits().await.ok()
                } else {
                    None
                }
            };
            let (home, limits) = tokio::join!(raw.realpath("."), limits);
            Ok((extensions, home?.files.pop(), limits))
        };
        let greeted: Result<_, russh_sftp::client::error::Error> =
            tokio::time::timeout(limit, greet).await.map_err(|_| {
                lease.doubt();
                err!(Timeout, "the SFTP server gave no answer in time")
            })?;
        let Ok((extensions, Some(home), limits)) = greeted else {
            if lease.connection.is_closed() {
                return Err(lease.connection.lost());
            }
            let cause = match as_root {
                true => "sudo found no sftp-server program to run",
                false => {
                    "the server offers none, or a shell start-up file such as ~/.bashrc prints \
                     something"
                }
            };
            let message = format!(
                "SFTP does not work on this host: {cause}. Whole files can still be read, written \
                 and edited; use a command for the rest"
            );
            let error = Error::new(ErrorKind::Unsupported, message);
            lease.settle(key, Arc::new(Unavailable(error.clone())));
            return Err(error);
        };
        let chunk = |limit: Option<u64>| {
            limit.filter(|&limit| limit > 0).unwrap_or(SAFE_CHUNK).min(MAX_CHUNK) as usize
        };
        Ok(Arc::new(Self {
            raw,
            member: Arc::clone(&lease),
            closed,
            home: home.filename,
            extensions,
            read_chunk: chunk(limits.as_ref().map(|limits| limits.max_read_len)),
            write_chunk: chunk(limits.as_ref().map(|limits| limits.max_write_len)),
            handles: Arc::new(Semaphore::new(MAX_HANDLES)),
            names: Default::default(),
            runtime: tokio::runtime::Handle::current(),
            // The pool does not know an extra session, so it must keep its connection itself.
            _lease: (purpose == Purpose::Extra).then_some(lease),
        }))
    }
}
