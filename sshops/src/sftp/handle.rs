//! An open file or directory. It closes when dropped.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use futures::stream::{self, StreamExt, TryStreamExt};
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};
use tokio::sync::OwnedSemaphorePermit;

use super::{Attrs, Change, Sftp};
use crate::error::{ErrorKind, Result, bail, err};

/// Requests in flight for one file.
const DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub(crate) enum OpenMode {
    Read,
    /// Neither creates nor truncates.
    Write,
    /// With these permissions, less the umask. Fails if the name exists.
    Create(u32),
    Directory,
}

pub(crate) struct Handle {
    pub sftp: Arc<Sftp>,
    pub(super) id: String,
    /// For messages.
    pub path: String,
    /// `None` once closed.
    slot: std::sync::Mutex<Option<OwnedSemaphorePermit>>,
}

impl Sftp {
    /// Safe to cancel. Opening a FIFO would block the whole session, so check the type first.
    pub async fn open(self: &Arc<Self>, path: &str, mode: OpenMode) -> Result<Handle> {
        let slot = self.handles.clone().acquire_owned().await.ok();
        let (sftp, path) = (self.clone(), path.to_owned());
        let open = tokio::spawn(async move {
            let file = |flags, attrs| sftp.raw.open(&path, flags, attrs);
            let opened = match mode {
                OpenMode::Read => {
                    sftp.ask("read", &path, file(OpenFlags::READ, FileAttributes::empty())).await
                }
                OpenMode::Write => {
                    sftp.ask("write", &path, file(OpenFlags::WRITE, FileAttributes::empty())).await
                }
                OpenMode::Create(mode) => {
                    let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
                    sftp.ask("create", &path, file(flags, Change::Mode(mode).into())).await
                }
                OpenMode::Directory => sftp.ask("list", &path, sftp.raw.opendir(&path)).await,
            };
            Ok(Handle { id: opened?.handle, sftp, path, slot: slot.into() })
        });
        open.await.map_err(|error| err!(Io, "the SFTP task failed: {error}"))?
    }
}

/// Turns the end-of-file status into `None`.
pub(super) async fn until_eof<T>(
    request: impl Future<Output = Result<T, SftpError>>,
) -> Result<Option<T>, SftpError> {
    match request.await {
        Err(SftpError::Status(status)) if status.status_code == StatusCode::Eof => Ok(None),
        reply => reply.map(Some),
    }
}

impl Handle {
    /// One request. Empty at the end of the file.
    async fn read_once(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let request = until_eof(self.sftp.raw.read(&self.id, offset, length as u32));
        let data = self
            .sftp
            .ask("read", &self.path, request)
            .await?
            .map(|reply| reply.data)
            .unwrap_or_default();
        if data.len() > length {
            bail!(Io, "the SFTP server sent more of {:?} than was asked for", self.path);
        }
        Ok(data)
    }

    /// `length` bytes from `offset`, or fewer at the end of the file.
    ///
    /// `size` only shapes the requests: files in /proc claim 0, and logs grow.
    pub async fn read(&self, offset: u64, length: u64, size: u64) -> Result<Vec<u8>> {
        let (chunk, end) = (self.sftp.read_chunk as u64, offset.saturating_add(length));
        let mut content = Vec::new();
        loop {
            let (mut spans, mut next) = (Vec::new(), offset + content.len() as u64);
            while next < end && spans.len() < DEPTH {
                let known = size.saturating_sub(next);
                let span = (end - next).min(chunk).min(if known == 0 { chunk } else { known });
                spans.push((next, span as usize));
                next += span;
                if known == 0 {
                    break;
                }
            }
            if spans.is_empty() {
                return Ok(content);
            }
            let replies =
                join_all(spans.iter().map(|&(offset, span)| self.read_once(offset, span))).await;
            for (reply, (_, span)) in replies.into_iter().zip(spans) {
                let data = reply?;
                let received = data.len();
                if content.is_empty() {
                    content = data
                } else {
                    content.extend(data)
                }
                match received {
                    0 => return Ok(content),
                    // The later replies would leave a gap.
                    _ if received < span => break,
                    _ => {}
                }
            }
        }
    }

    /// At most `write_chunk` bytes.
    pub async fn write_once(&self, offset: u64, data: Vec<u8>) -> Result<()> {
        match self.sftp.ask("write", &self.path, self.sftp.raw.write(&self.id, offset, data)).await
        {
            // SFTP has no status for it.
            Err(error) if error.kind() == ErrorKind::Io => {
                bail!(Io, "{error}. The disk may be full, or a quota reached")
            }
            written => written.map(drop),
        }
    }

    pub async fn write(&self, offset: u64, data: Bytes) -> Result<()> {
        let chunk = self.sftp.write_chunk;
        let writes = stream::iter((0..data.len()).step_by(chunk));
        let writes = writes.map(|at| {
            self.write_once(offset + at as u64, data[at..data.len().min(at + chunk)].to_vec())
        });
        writes.buffer_unordered(DEPTH).try_collect().await
    }

    pub async fn stat(&self) -> Result<Attrs> {
        Ok(self.sftp.ask("find", &self.path, self.sftp.raw.fstat(&self.id)).await?.attrs.into())
    }

    pub async fn change(&self, change: Option<Change>) -> Result<()> {
        let Some(change) = change else { return Ok(()) };
        self.sftp
            .ask("set attributes of", &self.path, self.sftp.raw.fsetstat(&self.id, change.into()))
            .await
            .map(drop)
    }

    /// Does nothing on a server that cannot sync.
    pub async fn sync(&self) -> Result<()> {
        if self.sftp.extensions.contains_key(russh_sftp::extensions::FSYNC) {
            self.sftp.ask("sync", &self.path, self.sftp.raw.fsync(&self.id)).await?;
        }
        Ok(())
    }

    /// A write can fail as late as this.
    pub async fn close(&self) -> Result<()> {
        let _slot = crate::util::lock(&self.slot).take();
        self.sftp.ask("finish writing", &self.path, self.sftp.raw.close(&self.id)).await.map(drop)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(slot) = crate::util::lock(&self.slot).take() {
            let (sftp, id) = (self.sftp.clone(), std::mem::take(&mut self.id));
            self.sftp.runtime.spawn(async move {
                let _ = sftp.ask("close", "", sftp.raw.close(id)).await;
                drop(slot);
            });
        }
    }
}
