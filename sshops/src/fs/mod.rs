//! Files on a host. Start at [`Host::fs`](crate::Host::fs).
//!
//! A remote path is absolute, relative to the login user's home, `~` or `~/…`. Everything else in
//! it is literal. Each method returns a builder, which does nothing until it is awaited.

mod admit;
mod attributes;
mod backup;
mod digest;
mod edit;
mod in_place;
mod list;
mod locks;
mod manage;
mod read;
mod resolve;
mod search;
mod stage;
mod stat;
mod transfer;
mod without_sftp;
mod write;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use edit::{Edit, Edited};
pub use list::{Entry, List, Listing};
pub(crate) use locks::PathLocks;
pub use manage::{CreateDir, Created, Moved, Remove, Removed, Rename};
pub use read::{Content, Read};
pub use search::{Match, Matches, Search};
pub use stat::{Metadata, Stat};
pub use transfer::{Progress, Skipped, Transfer, Transferred};
pub use write::{Write, Written};

use crate::error::{ErrorKind, Result, bail, err};
use crate::exec::Spec;
use crate::pool::Peer;
pub use crate::sftp::FileType;
use crate::sftp::Sftp;
use crate::{Host, remote_path, text};

/// The most that is read or written in one piece, in bytes. Larger files go by range, or by
/// [`Fs::upload`] and [`Fs::download`].
pub const MAX_IN_MEMORY: u64 = 256 << 20;

/// A hint that names its operations, since an upload meets the same errors and lacks the option.
const IN_PLACE: &str = "a write or an edit with in_place";

/// The files of one host.
///
/// ```no_run
/// # async fn run(host: sshops::Host) -> sshops::Result<()> {
/// let fs = host.fs().sudo();
/// let old = fs.read("/etc/nginx/nginx.conf").await?;
/// let new = old.text().replace("worker_connections 768", "worker_connections 4096");
/// fs.write("/etc/nginx/nginx.conf", new).if_unchanged(&old).validate("nginx -t -c %s").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Fs {
    host: Host,
    as_root: bool,
}

impl Fs {
    pub(crate) fn new(host: Host) -> Self {
        Self { host, as_root: false }
    }

    /// Acts as root, through sudo. `~` stays the login user's home.
    #[must_use]
    pub fn sudo(self) -> Self {
        Self { as_root: true, ..self }
    }

    /// Reads a regular file, or a part of it.
    pub fn read(&self, path: impl Into<String>) -> Read {
        Read::new(self.clone(), path.into())
    }

    /// Replaces or creates a file, whole or not at all. It keeps its mode, owner and attributes,
    /// and a symlink is followed. No parent directory is created.
    pub fn write(&self, path: impl Into<String>, content: impl Into<Vec<u8>>) -> Write {
        Write::new(self.clone(), path.into(), content.into())
    }

    /// Replaces the one place where `old` stands with `new`, and saves as [`Fs::write`] does.
    pub fn edit(
        &self,
        path: impl Into<String>,
        old: impl Into<Vec<u8>>,
        new: impl Into<Vec<u8>>,
    ) -> Edit {
        Edit::new(self.write(path, []), old.into(), new.into())
    }

    /// Reads a file's type, size, mode, owner and time.
    pub fn stat(&self, path: impl Into<String>) -> Stat {
        Stat::new(self.clone(), path.into())
    }

    /// Lists a directory, sorted by name.
    pub fn list(&self, path: impl Into<String>) -> List {
        List::new(self.clone(), path.into())
    }

    /// Searches the text files at or below `path` for an extended regular expression, on the host.
    pub fn search(&self, pattern: impl Into<String>, path: impl Into<String>) -> Search {
        Search::new(self.clone(), pattern.into(), path.into())
    }

    /// Makes a directory. One that exists already is no error.
    pub fn create_dir(&self, path: impl Into<String>) -> CreateDir {
        CreateDir::new(self.clone(), path.into())
    }

    /// Moves or renames within one file system. `to` is the new name itself.
    pub fn rename(&self, from: impl Into<String>, to: impl Into<String>) -> Rename {
        Rename::new(self.clone(), from.into(), to.into())
    }

    /// Removes a file, a link or an empty directory. It refuses `/` and the home directory.
    pub fn remove(&self, path: impl Into<String>) -> Remove {
        Remove::new(self.clone(), path.into())
    }

    /// Copies a file or a tree to the host. `remote` names the copy itself; only a file that is
    /// copied to an existing directory lands inside it.
    pub fn upload(&self, local: impl Into<PathBuf>, remote: impl Into<String>) -> Transfer {
        Transfer::new(self.clone(), transfer::Direction::Up, local.into(), remote.into())
    }

    /// Copies a file or a tree from the host. `local` is read as `remote` is in [`Fs::upload`].
    pub fn download(&self, remote: impl Into<String>, local: impl Into<PathBuf>) -> Transfer {
        Transfer::new(self.clone(), transfer::Direction::Down, local.into(), remote.into())
    }

    fn peer(&self) -> &Arc<Peer> {
        &self.host.peer
    }

    fn limit(&self) -> Duration {
        self.peer().pool.timeouts.operation
    }

    async fn sftp(&self) -> Result<Arc<Sftp>> {
        match Sftp::get(self.peer(), self.as_root).await {
            Err(error) if error.kind() == ErrorKind::Disconnected => {
                Sftp::get(self.peer(), self.as_root).await
            }
            sftp => sftp,
        }
    }

    /// `None` on a host without working SFTP.
    async fn sftp_if_any(&self) -> Result<Option<Arc<Sftp>>> {
        match self.sftp().await {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            sftp => sftp.map(Some),
        }
    }

    fn script(&self, name: &str, script: &str, args: &str) -> Spec {
        Spec::script(name, script, args, self.as_root, self.limit())
    }

    async fn in_time<T>(&self, sftp: &Sftp, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.limit(), work).await.unwrap_or_else(|_| Err(self.late(sftp)))
    }

    fn late(&self, sftp: &Sftp) -> crate::Error {
        // The link may be dead, or the SFTP server stuck on a file system.
        sftp.member.doubt();
        err!(
            Timeout,
            hint = crate::Hint::RaiseOperationTimeout,
            "the file operation did not finish within {}. The link may have died: check what was \
             done, and try again. If the work is large, narrow it",
            text::duration(self.limit())
        )
    }

    /// Runs `work` on the absolute form of `path`, and once more if the connection is lost.
    async fn reading<T, F: Future<Output = Result<T>>>(
        &self,
        path: &str,
        work: impl Fn(Arc<Sftp>, String) -> F,
    ) -> Result<T> {
        let mut retried = false;
        loop {
            let sftp = self.sftp().await?;
            match self
                .in_time(&sftp, work(sftp.clone(), remote_path::absolute(&sftp.home, path)))
                .await
            {
                Err(error) if error.kind() == ErrorKind::Disconnected && !retried => retried = true,
                result => return result,
            }
        }
    }
}

/// Turns `not_found` into `None`.
fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn require_file(path: &str, kind: FileType) -> Result<()> {
    match kind {
        FileType::File => Ok(()),
        FileType::Dir => {
            bail!(InvalidInput, "{path:?} is a directory. List it, or name a file in it")
        }
        _ => bail!(
            InvalidInput,
            "{path:?} is a FIFO, device or socket, not a regular file. Use a command for it"
        ),
    }
}

fn validate_mode(mode: Option<u32>) -> Result<()> {
    match mode {
        Some(mode @ 0o10000..) => {
            bail!(InvalidInput, "{mode:o} is not a mode; the largest is 7777")
        }
        _ => Ok(()),
    }
}

fn octal<S: serde::Serializer>(mode: &u32, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{mode:03o}"))
}
