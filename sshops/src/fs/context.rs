//! [`Fs`] itself, and what every file operation needs from it: a session, deadlines and checks.

use std::sync::Arc;
use std::time::Duration;

use crate::Host;
use crate::container::own_user;
use crate::error::{Effect, Error, ErrorKind, Result, bail, err};
use crate::exec::{self, Elevation, sudo_and_user};
use crate::policy::Ticket;
use crate::pool::Peer;
use crate::remote_path::split;
use crate::script::{Script, Source, source};
use crate::sftp::{FileType, Resolved, Sftp};

/// The most that is read or written in one piece, in bytes. Larger files go by range, as streams
/// ([`Fs::open`], [`Fs::create`]), or by [`Fs::upload`] and [`Fs::download`].
pub const MAX_IN_MEMORY: u64 = 256 << 20;

/// The option that writes, edits and transfers have for files that a rename cannot serve.
pub(crate) const IN_PLACE: &str = "in_place";

/// The files of one host.
///
/// ```no_run
/// # async fn run(host: sshops::Host) -> Result<(), Box<dyn std::error::Error>> {
/// let fs = host.fs().sudo();
/// let old = fs.read("/etc/nginx/nginx.conf").await?;
/// // Not `old.text()`, which would replace the bytes that are not UTF-8.
/// let new = str::from_utf8(old.bytes())?.replace("connections 768", "connections 4096");
/// fs.write("/etc/nginx/nginx.conf", new).if_unchanged(&old).validate("nginx -t -c %s").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Fs {
    pub(crate) host: Host,
    pub(crate) elevation: Option<Elevation>,
}

impl Fs {
    pub(crate) fn new(host: Host) -> Self {
        Self { host, elevation: None }
    }

    sudo_and_user! {
        elevation;
        /// Acts as root, through sudo. `~` stays the login user's home.
        #[must_use]
        sudo;
        /// Acts as this user, who then owns new files. `~` stays the login user's home.
        #[must_use]
        user
    }

    pub(crate) fn peer(&self) -> &Arc<Peer> {
        &self.host.peer
    }

    pub(crate) fn limit(&self) -> Duration {
        self.peer().operation_timeout()
    }

    pub(crate) async fn sftp(&self) -> Result<Arc<Sftp>> {
        Sftp::get_retrying(self.peer(), self.elevation.as_ref()).await
    }

    /// The name of the user that this acts as.
    pub(crate) fn acting_user(&self) -> String {
        self.elevation.as_ref().map_or_else(|| own_user(self.peer()), |it| it.user.clone())
    }

    pub(crate) fn acts_as_root(&self) -> bool {
        self.acting_user() == "root"
    }

    /// The real path of the home of the user whom `sudo` or `user` has named.
    pub(crate) async fn acting_home(&self) -> Result<Option<String>> {
        if self.elevation.is_none() {
            return Ok(None);
        }
        if self.peer().inside().is_some() && exec::facts(self.peer()).await?.is_none() {
            return Ok(None);
        }
        let mut said = Box::pin(self.script("home", source!("home.sh")).run(self.peer())).await?;
        Ok(said.take("home").ok().map(|home| home.path(0)))
    }

    /// The session for changes at a path that `is_exposed` to other users.
    pub(crate) fn careful_if(&self, is_exposed: bool, sftp: &Arc<Sftp>) -> Arc<Sftp> {
        if is_exposed && self.acts_as_root() { sftp.pinning() } else { sftp.clone() }
    }

    /// Where a change to the absolute `path` takes effect, which must be where the policy saw it.
    pub(crate) async fn resolve_judged(
        &self,
        ticket: &Ticket,
        sftp: &Sftp,
        path: &str,
        follows: bool,
    ) -> Result<Resolved> {
        let resolved = sftp.in_time(sftp.resolve(path, follows)).await;
        let resolved = resolved.map_err(|error| error.with_effect(Effect::Nothing))?;
        ticket.require_judged(&resolved.target.path)?;
        Ok(resolved)
    }

    /// One of our scripts, to be run as the user that this acts as.
    pub(crate) fn script(&self, name: &str, source: &Source) -> Script {
        Script::new(name, source).elevated(self.elevation.clone())
    }

    pub(crate) async fn absolute(&self, sftp: &Arc<Sftp>, path: &str) -> Result<String> {
        sftp.in_time(sftp.absolute(path)).await
    }

    /// Runs `work` on the absolute form of `path`, and once more if the connection is lost.
    pub(crate) async fn reading<T, F: Future<Output = Result<T>>>(
        &self,
        path: &str,
        work: impl Fn(Arc<Sftp>, String) -> F,
    ) -> Result<T> {
        let mut retried = false;
        loop {
            let sftp = self.sftp().await?;
            let attempt = async { work(sftp.clone(), sftp.absolute(path).await?).await };
            match sftp.in_time(attempt).await {
                Err(error) if error.kind() == ErrorKind::Disconnected && !retried => retried = true,
                result => return result,
            }
        }
    }
}

/// Turns `not_found` into `None`.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn not_found(path: &str) -> Error {
    err!(NotFound, "cannot find {path:?}: no such file or directory. Check the path")
}

pub(crate) fn require_file(path: &str, kind: FileType) -> Result<()> {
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

pub(crate) fn validate_mode(mode: Option<u32>) -> Result<()> {
    match mode {
        Some(mode @ 0o10000..) => {
            bail!(InvalidInput, "{mode:o} is not a mode; the largest is 7777")
        }
        _ => Ok(()),
    }
}

pub(crate) fn too_large(path: &str) -> Error {
    err!(
        InvalidInput,
        "{path:?} is too large to handle in one piece. Use a range, a transfer or a command"
    )
}

/// `error`, with its cause named if that is a full or read-only file system at `path`.
pub(crate) async fn with_storage_fault(sftp: &Arc<Sftp>, path: &str, error: Error) -> Error {
    match sftp.storage_fault(split(path).0, &error).await {
        Some(fault) => err!(Io, "cannot write {path:?}. {fault}").with_effect(Effect::Nothing),
        None => error,
    }
}
