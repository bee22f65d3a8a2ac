//! Requests by path. A request is sent when first polled, so `join!` pipelines them in order.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{Name, Packet, StatusCode};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::names::Names;
use super::{Attrs, Change};
use crate::error::{Error, ErrorKind, Result, err};
use crate::pool::{Lease, Member};

const POSIX_RENAME: &str = "posix-rename@openssh.com";

pub(crate) struct Sftp {
    pub(super) raw: RawSftpSession,
    pub member: Arc<Member>,
    pub(super) closed: CancellationToken,
    pub home: String,
    pub(super) extensions: HashMap<String, String>,
    pub read_chunk: usize,
    pub write_chunk: usize,
    pub(super) handles: Arc<Semaphore>,
    pub(super) names: Mutex<Names>,
    pub runtime: tokio::runtime::Handle,
    pub(super) _lease: Option<Lease>,
}

impl Sftp {
    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    /// Waits for a reply. A failure reads "cannot `verb` `path`: why".
    pub(super) async fn ask<T>(
        &self,
        verb: &str,
        path: &str,
        request: impl Future<Output = Result<T, SftpError>>,
    ) -> Result<T> {
        let failure = |kind, why: &str| Error::new(kind, format!("cannot {verb} {path:?}: {why}"));
        // A request that is sent just as the session ends would never be answered.
        let reply = tokio::select! {
            biased;
            reply = request => reply,
            () = self.closed.cancelled() => Err(SftpError::Timeout),
        };
        reply.map_err(|error| match error {
            SftpError::Status(status) => match status.status_code {
                StatusCode::NoSuchFile => {
                    failure(ErrorKind::NotFound, "no such file or directory. Check the path")
                }
                StatusCode::PermissionDenied => failure(
                    ErrorKind::PermissionDenied,
                    "permission denied. Check its mode and owner, or use sudo",
                ),
                StatusCode::OpUnsupported => {
                    failure(ErrorKind::Unsupported, "the SFTP server cannot do that")
                }
                StatusCode::BadMessage => {
                    failure(ErrorKind::InvalidInput, "the name is too long or not valid there")
                }
                _ if status.error_message == "Failure" => failure(
                    ErrorKind::Io,
                    "the server gave no reason; it gives none for a read-only or busy place",
                ),
                _ => failure(ErrorKind::Io, &format!("the server said {:?}", status.error_message)),
            },
            SftpError::UnexpectedPacket | SftpError::Limited(_) => {
                failure(ErrorKind::Io, &error.to_string())
            }
            _ if self.member.connection.is_closed() => {
                failure(ErrorKind::Disconnected, &self.member.connection.lost().to_string())
            }
            _ => failure(ErrorKind::Disconnected, "the SFTP session ended. Try again"),
        })
    }

    pub async fn stat(&self, path: &str) -> Result<Attrs> {
        Ok(self.ask("find", path, self.raw.stat(path)).await?.attrs.into())
    }

    pub async fn lstat(&self, path: &str) -> Result<Attrs> {
        Ok(self.ask("find", path, self.raw.lstat(path)).await?.attrs.into())
    }

    pub async fn read_link(&self, path: &str) -> Result<String> {
        only_name(self.ask("read the link", path, self.raw.readlink(path)).await?)
    }

    pub async fn real_path(&self, path: &str) -> Result<String> {
        only_name(self.ask("resolve", path, self.raw.realpath(path)).await?)
    }

    pub async fn change(&self, path: &str, change: Change) -> Result<()> {
        self.ask("set attributes of", path, self.raw.setstat(path, change.into())).await.map(drop)
    }

    pub async fn make_dir(&self, path: &str, mode: u32) -> Result<()> {
        self.ask("create", path, self.raw.mkdir(path, Change::Mode(mode).into())).await.map(drop)
    }

    pub async fn remove_dir(&self, path: &str) -> Result<()> {
        self.ask("remove", path, self.raw.rmdir(path)).await.map(drop)
    }

    pub async fn remove_file(&self, path: &str) -> Result<()> {
        self.ask("remove", path, self.raw.remove(path)).await.map(drop)
    }

    /// Fails if `to` exists.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.ask("rename to", to, self.raw.rename(from, to)).await.map(drop)
    }

    /// Replaces `to` in one step. Some servers without OpenSSH's extension refuse.
    pub async fn replace(&self, from: &str, to: &str) -> Result<()> {
        if !self.extensions.contains_key(POSIX_RENAME) {
            return self.rename(from, to).await;
        }
        let request = async {
            match self
                .raw
                .extended(POSIX_RENAME, strings(&[from.as_bytes(), to.as_bytes()]))
                .await?
            {
                Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
                Packet::Status(status) => Err(status.into()),
                _ => Err(SftpError::UnexpectedPacket),
            }
        };
        self.ask("replace", to, request).await
    }

    pub async fn hard_link(&self, existing: &str, new: &str) -> Result<()> {
        self.ask("create", new, self.raw.hardlink(existing, new)).await.map(drop)
    }

    pub async fn symlink(&self, target: &str, link: &str) -> Result<()> {
        // OpenSSH reads the two the other way round than the draft says, and servers follow it.
        self.ask("create the link", link, self.raw.symlink(target, link)).await.map(drop)
    }
}

fn only_name(mut name: Name) -> Result<String> {
    name.files
        .pop()
        .map(|file| file.filename)
        .ok_or_else(|| err!(Io, "the SFTP server sent an empty answer"))
}

/// The protocol's length-prefixed strings, one after the other.
pub(super) fn strings(parts: &[&[u8]]) -> Vec<u8> {
    parts
        .iter()
        .flat_map(|part| (part.len() as u32).to_be_bytes().into_iter().chain(part.iter().copied()))
        .collect()
}
