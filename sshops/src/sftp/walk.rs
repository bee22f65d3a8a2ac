//! Reads directories, many at a time, without following a symlink.

use std::sync::Arc;

use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use russh_sftp::protocol::File;

use super::handle::until_eof;
use super::{Attrs, FileType, Handle, OpenMode, Sftp, is_lossy};
use crate::error::{ErrorKind, Result};
use crate::remote_path;

const OPEN_DIRECTORIES: usize = 16;
/// One reply holds a small directory and the second confirms its end. Large ones get more.
const FIRST_BATCH: usize = 2;
const LARGEST_BATCH: usize = 32;
/// A server could otherwise invent directories without end.
const MAX_PATH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Found {
    /// Below the root. It has no empty, `.` or `..` part.
    pub name: String,
    pub attrs: Attrs,
}

struct Reading {
    name: String,
    handle: Option<Handle>,
    batch: usize,
}

impl Sftp {
    /// Shows `visit` each entry below `root`, and enters the directories for which it says `true`.
    /// Gives the names that could not be read.
    pub async fn walk(
        self: &Arc<Self>,
        root: &str,
        mut visit: impl FnMut(Found) -> Result<bool> + Send,
    ) -> Result<Vec<String>> {
        let (mut waiting, mut unreadable) = (vec![String::new()], Vec::new());
        let mut reading = FuturesUnordered::new();
        loop {
            while reading.len() < OPEN_DIRECTORIES
                && let Some(name) = waiting.pop()
            {
                reading.push(
                    self.read_batch(root, Reading { name, handle: None, batch: FIRST_BATCH }),
                );
            }
            let Some((directory, files)) = reading.next().await else { break };
            let files = match files {
                Ok(files) => files,
                Err(error)
                    if directory.name.is_empty() || error.kind() == ErrorKind::Disconnected =>
                {
                    return Err(error);
                }
                Err(_) => {
                    unreadable.push(directory.name);
                    continue;
                }
            };
            for file in files.into_iter().filter(|file| !matches!(&*file.filename, "." | "..")) {
                let name = remote_path::join(&directory.name, &file.filename);
                if file.filename.is_empty()
                    || file.filename.contains(['/', '\0'])
                    || name.len() > MAX_PATH
                {
                    unreadable.push(name);
                    continue;
                }
                let attrs = Attrs::from(file.attrs);
                if visit(Found { name: name.clone(), attrs })? && attrs.kind == FileType::Dir {
                    if is_lossy(&name) { unreadable.push(name) } else { waiting.push(name) }
                }
            }
            if directory.handle.is_some() {
                reading.push(self.read_batch(root, directory));
            }
        }
        unreadable.sort();
        Ok(unreadable)
    }

    async fn require_entry(&self, directory: &str) -> Result<()> {
        match self.lstat(&remote_path::join(directory, ".")).await {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
            _ => Ok(()),
        }
    }

    /// Leaves no handle in the `Reading` once the directory is at its end.
    async fn read_batch(
        self: &Arc<Self>,
        root: &str,
        mut directory: Reading,
    ) -> (Reading, Result<Vec<File>>) {
        let read = async {
            let handle = match directory.handle.take() {
                Some(handle) => handle,
                None => {
                    self.open(&remote_path::join(root, &directory.name), OpenMode::Directory)
                        .await?
                }
            };
            let requests = (0..directory.batch)
                .map(|_| self.ask("list", &handle.path, until_eof(self.raw.readdir(&handle.id))));
            let mut files = Vec::new();
            for reply in join_all(requests).await {
                let Some(names) = reply? else {
                    if files.is_empty() && directory.batch == FIRST_BATCH {
                        // Not even `.` came. The server drops the names that it cannot look up, as
                        // in a directory that may be read but not entered.
                        self.require_entry(&handle.path).await?;
                    }
                    return Ok(files);
                };
                files.extend(names.files);
            }
            (directory.handle, directory.batch) =
                (Some(handle), (directory.batch * 4).min(LARGEST_BATCH));
            Ok(files)
        };
        let files = read.await;
        (directory, files)
    }
}
