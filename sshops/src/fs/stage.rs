//! Builds the new file beside the old one, to be renamed over it.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;

use super::attributes::{ATTRIBUTES, HARD_LINKS, Probe};
use super::resolve::Target;
use super::{Fs, IN_PLACE, if_found};
use crate::error::{Error, ErrorKind, Result, err};
use crate::remote_path;
use crate::sftp::{Change, Handle, OpenMode, Sftp};
use crate::util::random_hex;

/// A user, a group, or both.
pub(super) type Owner = (Option<u32>, Option<u32>);

/// A file that is removed when this is dropped, unless it was kept.
pub(super) struct Temporary {
    fs: Fs,
    sftp: Arc<Sftp>,
    pub path: String,
    kept: bool,
}

impl Temporary {
    /// To be made before the file is, so that a cancel in between leaves nothing.
    pub fn new(fs: &Fs, sftp: &Arc<Sftp>, path: String) -> Self {
        Self { fs: fs.clone(), sftp: sftp.clone(), path, kept: false }
    }

    /// A hidden name beside `target`, which includes pass over. It keeps the ending for validators.
    pub fn name_beside(target: &str) -> String {
        let (directory, name) = remote_path::split(target);
        let ending = &name[name.ceil_char_boundary(name.len().saturating_sub(100))..];
        remote_path::join(directory, &format!(".sshops-{}-{ending}", random_hex(6)))
    }

    pub async fn create(
        fs: &Fs,
        sftp: &Arc<Sftp>,
        target: &str,
        mode: u32,
    ) -> Result<(Self, Handle)> {
        let mut temporary = Self::new(fs, sftp, Self::name_beside(target));
        // In a task, so that the removal cannot overtake the creation.
        let create = fs.peer().pool.clean_up.spawn(async move {
            let opened = temporary.sftp.open(&temporary.path, OpenMode::Create(mode)).await;
            temporary.kept =
                opened.as_ref().is_err_and(|error| error.kind() != ErrorKind::Disconnected);
            opened.map(|handle| (temporary, handle))
        });
        let directory = remote_path::split(target).0;
        let (temporary, mut handle) =
            create.await.map_err(|error| err!(Io, "{error}"))?.map_err(|error| {
                match error.kind() {
                    ErrorKind::NotFound => err!(
                        NotFound,
                        "cannot write {target:?}: the directory {directory:?} does not exist. \
                         Make it first"
                    ),
                    kind @ (ErrorKind::PermissionDenied | ErrorKind::Io) => Error::new(
                        kind,
                        format!(
                            "cannot write {target:?}: no file can be made in {directory:?}, which \
                             is read-only for this user or full. Use sudo or, for a file that \
                             exists, {IN_PLACE}"
                        ),
                    ),
                    _ => error,
                }
            })?;
        target.clone_into(&mut handle.path);
        Ok((temporary, handle))
    }

    pub fn keep(mut self) -> String {
        self.kept = true;
        std::mem::take(&mut self.path)
    }

    /// Removes the file now, so that an error is not reported while it still lies there.
    pub async fn discard(mut self) {
        self.kept = self.sftp.remove_file(&self.path).await.is_ok();
    }

    pub async fn rename_to(self, target: &str) -> Result<()> {
        let Err(error) = self.sftp.replace(&self.path, target).await else {
            self.keep();
            return Ok(());
        };
        self.discard().await;
        Err(match error.kind() {
            ErrorKind::Disconnected => err!(
                Disconnected,
                "{error}. The file is whole, but may be the old or the new one: read it"
            ),
            ErrorKind::Io => err!(
                Io,
                "{error}. The old file is untouched. If it is a mount point, as in a container, \
                 use {IN_PLACE}"
            ),
            _ => error,
        })
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if self.kept {
            return;
        }
        let (fs, sftp, path) = (self.fs.clone(), self.sftp.clone(), std::mem::take(&mut self.path));
        let remove = async move {
            if let Err(error) = if_found(sftp.remove_file(&path).await)
                && error.kind() == ErrorKind::Disconnected
            {
                fs.sftp().await?.remove_file(&path).await?;
            }
            Ok::<_, Error>(())
        };
        let limit = self.fs.limit();
        self.fs
            .peer()
            .pool
            .clean_up
            .spawn_on(async move { tokio::time::timeout(limit, remove).await }, &self.sftp.runtime);
    }
}

/// Content that is too large to hold.
pub(super) trait Fill: Sync {
    /// Writes it into `file`, which is open at `path`.
    fn fill<'a>(&'a self, file: &'a Handle, path: &'a str) -> BoxFuture<'a, Result<()>>;
}

pub(super) enum Source<'a> {
    Bytes(Bytes),
    Stream(&'a dyn Fill),
}

/// How the new file is to differ from the old one, if at all.
#[derive(Clone, Copy, Default)]
pub(super) struct Settings {
    pub mode: Option<u32>,
    pub owner: Owner,
    pub mtime: Option<u32>,
    pub sync: bool,
}

/// Gives the finished file, and what could not be carried over from the old one.
pub(super) async fn stage(
    fs: &Fs,
    sftp: &Arc<Sftp>,
    target: &Target,
    source: Source<'_>,
    settings: Settings,
    probe: impl Future<Output = Result<Option<Probe>>>,
) -> Result<(Temporary, Vec<&'static str>)> {
    // A new file with no mode asked for is as readable from the start as it will be in the end.
    let mode = settings.mode.or(target.existing.map(|attrs| attrs.mode));
    let (temporary, file) =
        Temporary::create(fs, sftp, &target.path, if mode.is_some() { 0o600 } else { 0o666 })
            .await?;
    let build = async {
        let finish = async |mode: Option<u32>| {
            let sync = async { if settings.sync { file.sync().await } else { Ok(()) } };
            let (chmod, touch) = (
                file.change(mode.map(Change::Mode)),
                file.change(settings.mtime.map(Change::Mtime)),
            );
            tokio::try_join!(biased; chmod, touch, sync, file.close()).map(drop)
        };
        let (one_request, fill) = match source {
            Source::Bytes(bytes) => (
                bytes.len() <= sftp.write_chunk,
                Box::pin(file.write(0, bytes)) as BoxFuture<'_, _>,
            ),
            Source::Stream(source) => (false, source.fill(&file, &temporary.path)),
        };
        if target.existing.is_none() && settings.owner == (None, None) && one_request {
            return tokio::try_join!(biased; fill, finish(mode)).map(|_| Vec::new());
        }
        let (probe, (), ()) = tokio::try_join!(
            check_replaceable(sftp, target, probe),
            fill,
            give_owner(&file, target, settings.owner)
        )?;
        let (Some(old), Some(probe), Some(mode)) = (target.existing, probe, mode) else {
            finish(mode).await?;
            return Ok(target
                .existing
                .map_or(Vec::new(), |_| ATTRIBUTES.into_iter().chain([HARD_LINKS]).collect()));
        };
        let (copied, ()) =
            tokio::try_join!(probe.copy_to(&temporary.path, mode, mode == old.mode), finish(None))?;
        if copied.is_none() {
            sftp.change(&temporary.path, Change::Mode(mode)).await?;
        }
        Ok(if copied == Some(true) { Vec::new() } else { ATTRIBUTES.to_vec() })
    };
    match build.await {
        Ok(unchecked) => Ok((temporary, unchecked)),
        Err(error) => {
            temporary.discard().await;
            Err(error)
        }
    }
}

/// A rename asks only the directory's leave, and would part the file from its other names.
async fn check_replaceable(
    sftp: &Arc<Sftp>,
    target: &Target,
    probe: impl Future<Output = Result<Option<Probe>>>,
) -> Result<Option<Probe>> {
    if target.existing.is_none() {
        return Ok(None);
    }
    let (probe, path) = (probe.await?, &target.path);
    let writable = match &probe {
        Some(probe) => probe.writable,
        None => !sftp
            .open(path, OpenMode::Write)
            .await
            .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied),
    };
    if !writable {
        return Err(read_only(path));
    }
    match probe {
        Some(Probe { links: links @ 2.., .. }) => Err(hard_linked(path, links)),
        probe => Ok(probe),
    }
}

pub(super) fn read_only(path: &str) -> Error {
    err!(
        PermissionDenied,
        "{path:?} is not writable for this user. Use sudo, or change its mode first"
    )
}

pub(super) fn hard_linked(path: &str, links: u64) -> Error {
    err!(
        Conflict,
        "{path:?} has {links} hard links, and replacing it would change only this name. Use \
         {IN_PLACE}"
    )
}

pub(super) fn owner_lost(path: &str) -> Error {
    err!(
        PermissionDenied,
        "this user cannot give the new {path:?} its owner and group, so nothing was changed. To \
         keep them, use sudo or {IN_PLACE}"
    )
}

pub(super) async fn give_owner(file: &Handle, target: &Target, (user, group): Owner) -> Result<()> {
    let base = match target.existing {
        Some(old) => old.owner,
        None if (user, group) == (None, None) => None,
        None => file.stat().await?.owner,
    };
    let Some(owner) = base.map(|(uid, gid)| (user.unwrap_or(uid), group.unwrap_or(gid))) else {
        return Ok(());
    };
    // Only the result counts: some servers refuse even a change that changes nothing.
    let (_, attrs) = tokio::join!(biased; file.change(Some(Change::Owner(owner))), file.stat());
    if attrs?.owner != Some(owner) {
        return Err(owner_lost(&target.path));
    }
    Ok(())
}
