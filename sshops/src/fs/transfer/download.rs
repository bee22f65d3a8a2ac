//! The steps of a download. Every local path comes from the plan, which holds plain names only.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::stream::{self, StreamExt, TryStreamExt};
use tempfile::TempPath;
use tokio::sync::Mutex;

use super::copier::{Copier, MAX_UNSIZED, REQUESTS_AT_ONCE, SMALL, differs};
use super::local::{self, changed, unwritable};
use super::plan::Action;
use crate::error::{ErrorKind, Result};
use crate::fs::context::too_large;
use crate::fs::temporary::overtaken;
use crate::sftp::{Attrs, Handle, OpenMode, Sftp};
use crate::sys;
use crate::util::{blocking, epoch_seconds};

/// A host does not get to make setuid programs on this machine.
const KEPT_BITS: u32 = 0o1777;
/// A write in the same second as the one before it leaves a file's time as it was. The rest of this
/// margin, in seconds, is for a host whose clock is behind.
const SAME_SECOND: u64 = 2;

/// A local file under a hidden name.
struct Staged {
    file: Arc<File>,
    path: TempPath,
}

/// A source whose content has arrived.
struct Fetched {
    attrs: Attrs,
    size: u64,
    may_have_changed: bool,
}

impl Copier<'_> {
    pub(super) fn make_local_directory(&self, local: &Path) -> Result<()> {
        sys::fs::private_dir().create(local).map_err(|error| unwritable(local, error))
    }

    pub(super) fn finish_local_directory(&self, action: &Action, local: &Path) -> Result<()> {
        let finish = |directory: File| {
            directory.set_modified(mtime(action.source))?;
            sys::fs::set_mode(&directory, action.source.mode & KEPT_BITS)
        };
        sys::fs::open_dir(local).and_then(finish).map_err(|error| unwritable(local, error))
    }

    /// Says whether anything was to be done.
    pub(super) async fn download_link(
        &self,
        sftp: &Sftp,
        local: &Path,
        remote: &str,
    ) -> Result<bool> {
        let target = sftp.read_link(remote).await?;
        if local.read_link().is_ok_and(|old| local::text(old) == target) {
            return Ok(false);
        }
        let link = || {
            let staged = local::staged_path(local)?;
            sys::fs::symlink(local::path(&target)?, &staged)?;
            TempPath::try_from_path(staged)?.persist(local).map_err(|failure| failure.error)
        };
        link().map(|()| true).map_err(|error| unwritable(local, error))
    }

    /// Gives the size copied.
    pub(super) async fn download_file(
        &self,
        sftp: &Arc<Sftp>,
        action: &Action,
        local: &Path,
        remote: &str,
    ) -> Result<u64> {
        let (listed, existing) = (action.source, action.existing);
        let handle = sftp.open(remote, OpenMode::Read).await?;
        let small = if listed.size <= SMALL { fetch_small(&handle, listed).await? } else { None };
        // Made on this task, so that a cancel has removed it by the time the future is gone.
        let create = || {
            existing.map_or(Ok(()), |_| sys::fs::check_writable(local))?;
            let (file, path) = local::create_staged(local)?;
            small.iter().try_for_each(|(_, content)| sys::fs::write_all_at(&file, content, 0))?;
            Ok(Staged { file: Arc::new(file), path })
        };
        let staged = create().map_err(|error| unwritable(local, error))?;
        let fetched = match small {
            Some((attrs, content)) => {
                self.meter.add(0, content.len() as u64);
                Fetched { attrs, size: content.len() as u64, may_have_changed: false }
            }
            None => self.fetch_large(&handle, listed, &staged.file, local).await?,
        };
        if (fetched.may_have_changed || self.verify)
            && !self.source_begins_with(&handle, &staged, fetched.size).await?
        {
            return Err(if fetched.may_have_changed { changed(remote) } else { differs(remote) });
        }
        drop(handle);
        let finish = async {
            give_attributes(&staged.file, fetched.attrs, existing.map(|old| (local, old)))?;
            // Syncing protects what was there. A new file that a crash cut short is copied by the
            // next run.
            if existing.is_some() {
                let (file, _pause) = (staged.file.clone(), self.meter.watchdog.pause());
                blocking(move || file.sync_all()).await?;
            }
            staged.path.persist(local).map_err(|failure| failure.error)
        };
        match finish.await {
            Ok(()) => Ok(fetched.size),
            // Another download took the file for a leftover, in the moment before it was locked.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(overtaken(&local::text(local)))
            }
            Err(error) => Err(unwritable(local, error)),
        }
    }

    async fn fetch_large(
        &self,
        handle: &Handle,
        listed: Attrs,
        file: &Arc<File>,
        local: &Path,
    ) -> Result<Fetched> {
        let started = epoch_seconds();
        // The reads go by the listed size, so that they need not wait to hear the real one.
        let (mut opened, mut first_try) =
            (listed, Box::pin(self.fetch(handle, listed, file, local)));
        let fetched = tokio::select! {
            biased;
            attrs = current_attrs(handle, listed) => {
                opened = attrs?;
                None
            }
            fetched = &mut first_try => Some(fetched?),
        };
        let after = match fetched {
            Some(after) => after,
            None if opened.size == listed.size => first_try.await?,
            None => {
                drop(first_try);
                self.fetch(handle, opened, file, local).await?
            }
        };
        // A first try may have written further.
        file.set_len(opened.size).map_err(|error| unwritable(local, error))?;
        let is_recent = u64::from(opened.mtime) + SAME_SECOND >= started;
        let may_have_changed =
            is_recent || (after.size, after.mtime) != (opened.size, opened.mtime);
        Ok(Fetched { attrs: opened, size: opened.size, may_have_changed })
    }

    /// Copies `source.size` bytes, and gives the source's attributes after the last read.
    async fn fetch(
        &self,
        handle: &Handle,
        source: Attrs,
        file: &Arc<File>,
        local: &Path,
    ) -> Result<Attrs> {
        // Threads that write one file at once only spin on its lock in the kernel.
        let (size, chunk, file) =
            (source.size, handle.sftp.read_chunk as u64, &Mutex::new(file.clone()));
        // One step more than there are pieces. It queues behind them, and asks for the attributes.
        let steps = stream::iter(0..=size.div_ceil(chunk)).map(|index| async move {
            let offset = index.saturating_mul(chunk);
            let length = chunk.min(size.saturating_sub(offset));
            let _room = self.meter.reserve(length.max(1) as usize).await;
            if length == 0 {
                return current_attrs(handle, source).await.map(Some);
            }
            let data = handle.read_chunk(offset, length as usize).await?;
            if (data.len() as u64) < length {
                return Err(changed(&handle.path));
            }
            let turn = file.lock().await;
            let file = turn.clone();
            let written = blocking(move || sys::fs::write_all_at(&file, &data, offset)).await;
            written.map_err(|error| unwritable(local, error))?;
            self.meter.add(0, length);
            Ok(None)
        });
        let steps = steps.buffer_unordered(REQUESTS_AT_ONCE);
        steps.try_fold(source, |last, attrs| std::future::ready(Ok(attrs.unwrap_or(last)))).await
    }

    /// A log that has only grown still begins with what was copied.
    async fn source_begins_with(&self, source: &Handle, copy: &Staged, size: u64) -> Result<bool> {
        let _pause = self.meter.watchdog.pause();
        let (here, there) = tokio::try_join!(
            self.local_digest(&copy.file, &copy.path, size),
            self.fs.digest_by_shell(&source.path, size, true)
        )?;
        // The shell goes by the name, which may have passed to another file.
        Ok(here.is_some()
            && (here == there || here == Some(self.fs.digest_of_open(source, size, size).await?)))
    }
}

/// The attributes and the content. `None` if the file does not have the size that was listed.
async fn fetch_small(handle: &Handle, listed: Attrs) -> Result<Option<(Attrs, Vec<u8>)>> {
    let length = if listed.size == 0 { MAX_UNSIZED } else { listed.size };
    let (content, attrs) = tokio::try_join!(biased; handle.read(0, length, listed.size), current_attrs(handle, listed))?;
    if attrs.size != listed.size {
        return Ok(None);
    }
    if content.len() as u64 == MAX_UNSIZED {
        return Err(too_large(&handle.path));
    }
    Ok(Some((attrs, content)))
}

/// A server that cannot describe an open file leaves us with the listing.
async fn current_attrs(handle: &Handle, listed: Attrs) -> Result<Attrs> {
    match handle.stat().await {
        Err(error) if error.kind() != ErrorKind::Disconnected => Ok(listed),
        attrs => attrs,
    }
}

/// A file that replaces another takes that one's owner, ACL and mode.
fn give_attributes(file: &File, source: Attrs, replaced: Option<(&Path, Attrs)>) -> io::Result<()> {
    if let Some((path, old)) = replaced {
        let owner = sys::fs::owner(&file.metadata()?);
        if let Some(old_owner) = old.owner.filter(|_| old.owner != owner) {
            sys::fs::set_owner(file, old_owner)?;
        }
        sys::fs::copy_acl(path, file)?;
    }
    sys::fs::set_mode(file, replaced.map_or(source.mode & KEPT_BITS, |(_, old)| old.mode))?;
    file.set_modified(mtime(source))
}

fn mtime(attrs: Attrs) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(attrs.mtime.into())
}
