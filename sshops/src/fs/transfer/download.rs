//! The steps of a download. Every local path comes from the plan, which holds plain names only.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::stream::{self, StreamExt, TryStreamExt};
use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use super::{Copier, Item, SMALL, Step, shrank};
use crate::error::{Error, Result, bail};
use crate::fs::read::too_large;
use crate::sftp::{Attrs, Handle, OpenMode, Sftp, is_lossy};
use crate::util::blocking;

const REQUESTS_AT_ONCE: usize = 256;
/// For a file that claims to be empty, as those in /proc do.
const MAX_UNSIZED: u64 = 32 << 20;
/// A host does not get to make setuid programs on this machine.
const KEPT_BITS: u32 = 0o1777;

impl Copier<'_> {
    pub(super) async fn download(
        &self,
        step: Step,
        sftp: &Arc<Sftp>,
        item: &Item,
    ) -> Result<Option<u64>> {
        let ((local, remote), source) = (self.plan.paths(item), item.source);
        let done = match step {
            Step::CopyFile => {
                return self.download_file(sftp, item, &local, &remote).await.map(Some);
            }
            Step::MakeDirectory => fs::DirBuilder::new().mode(0o700).create(&local),
            Step::FinishDirectory => File::open(&local).and_then(|directory| {
                directory.set_modified(mtime(source))?;
                directory.set_permissions(Permissions::from_mode(source.mode & KEPT_BITS))
            }),
            Step::CopyLink => {
                let target = sftp.read_link(&remote).await?;
                if is_lossy(&target) {
                    bail!(Conflict, "its target is not UTF-8");
                }
                if local.read_link().is_ok_and(|old| old.as_os_str() == &*target) {
                    return Ok(None);
                }
                let link = hidden()
                    .make_in(directory(&local), |path| std::os::unix::fs::symlink(&target, path));
                link.and_then(|link| Ok(link.persist(&local)?))
            }
        };
        done.map(|()| Some(0)).map_err(|error| unwritable(&local, error))
    }

    async fn download_file(
        &self,
        sftp: &Arc<Sftp>,
        item: &Item,
        local: &Path,
        remote: &str,
    ) -> Result<u64> {
        let (source, existing) = (item.source, item.existing);
        let handle = sftp.open(remote, OpenMode::Read).await?;
        let mut content = Vec::new();
        if source.size <= SMALL {
            content = handle
                .read(0, if source.size == 0 { MAX_UNSIZED } else { source.size }, source.size)
                .await?;
            if content.len() as u64 == MAX_UNSIZED {
                return Err(too_large(remote));
            }
        }
        let size = if source.size <= SMALL { content.len() as u64 } else { source.size };
        // Made on this task, so that a cancel has removed it by the time the future is gone.
        let create = || {
            existing.map_or(Ok(()), |_| access(local, AccessFlags::W_OK))?;
            let staged = hidden().tempfile_in(directory(local))?;
            staged.as_file().write_all_at(&content, 0)?;
            Ok(staged)
        };
        let (file, path) = create().map_err(|error| unwritable(local, error))?.into_parts();
        let file = Arc::new(file);
        if source.size <= SMALL {
            self.meter.add(0, size);
        } else {
            // Threads that write one file at once only spin on its lock in the kernel.
            let (chunk, file) = (sftp.read_chunk as u64, Mutex::new(file.clone()));
            let reads = stream::iter((0..size).step_by(sftp.read_chunk))
                .map(|offset| self.fetch(&handle, &file, local, offset, chunk.min(size - offset)));
            reads.buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        }
        drop(handle);
        self.verify_copy(sftp, path.to_path_buf(), remote, item).await?;
        let finish = async {
            give_attributes(&file, source, existing)?;
            // Syncing protects what was there. A new file that a crash cut short is copied by the
            // next run.
            if existing.is_some() {
                let _busy = self.meter.busy();
                blocking(move || file.sync_all()).await?;
            }
            Ok(NamedTempFile::from_parts((), path).persist(local)?)
        };
        finish.await.map(|()| size).map_err(|error| unwritable(local, error))
    }

    async fn fetch(
        &self,
        handle: &Handle,
        file: &Mutex<Arc<File>>,
        local: &Path,
        offset: u64,
        length: u64,
    ) -> Result<()> {
        let _room = self.meter.reserve(length as usize).await;
        let data = handle.read(offset, length, offset + length).await?;
        if (data.len() as u64) < length {
            return Err(shrank(&handle.path));
        }
        let turn = file.lock().await;
        let file = turn.clone();
        blocking(move || file.write_all_at(&data, offset))
            .await
            .map_err(|error| unwritable(local, error))?;
        self.meter.add(0, length);
        Ok(())
    }
}

fn give_attributes(file: &File, source: Attrs, existing: Option<Attrs>) -> io::Result<()> {
    if let Some((uid, gid)) = existing.and_then(|old| old.owner) {
        let metadata = file.metadata()?;
        if (metadata.uid(), metadata.gid()) != (uid, gid) {
            std::os::unix::fs::fchown(file, Some(uid), Some(gid))?;
        }
    }
    file.set_permissions(Permissions::from_mode(
        existing.map_or(source.mode & KEPT_BITS, |old| old.mode),
    ))?;
    file.set_modified(mtime(source))
}

fn hidden() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".sshops-");
    builder
}

fn directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn mtime(attrs: Attrs) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(attrs.mtime.into())
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    // tempfile's own text would name the hidden file.
    let error = if error.get_ref().is_some() { error.kind().into() } else { error };
    Error::local(
        format!("cannot write the local path {path:?}; its directory must exist and be writable"),
        error,
    )
}
