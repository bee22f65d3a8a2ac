//! Writes a transfer's files on this machine. Every path comes from the plan, which holds plain
//! names only.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use tempfile::TempPath;
use tokio::sync::Mutex;

use super::copier::{Copier, Copy};
use super::extras::ACCESS_ACL;
use super::local::{self, unwritable};
use super::rebuild::{self, Sink};
use super::resume::{self, Arrived, Blocks};
use super::source::{Content, Large};
use crate::error::{Effect, Error, Result};
use crate::fs::in_place::torn;
use crate::fs::temporary::overtaken;
use crate::sftp::{Attrs, Sftp};
use crate::sys;
use crate::sys::fs::Attribute;
use crate::unchecked::Unchecked;
use crate::util::{blocking, lock};

/// A local file under a hidden name. It is removed when dropped, unless it can be resumed.
struct Staged {
    file: Arc<File>,
    path: Option<TempPath>,
    kept_if_broken: Vec<Arc<Sftp>>,
    /// Only of a source whose time would show a change.
    arrived: Option<Arc<std::sync::Mutex<Arrived>>>,
}

impl Drop for Staged {
    fn drop(&mut self) {
        if self.kept_if_broken.iter().any(|sftp| sftp.is_broken()) {
            self.path.iter_mut().for_each(|path| path.disable_cleanup(true));
            // Unsealed, it still serves where the host has a shell.
            let _ = self.seal();
        }
    }
}

impl Staged {
    fn seal(&self) -> Option<()> {
        let (path, mut arrived) = (self.path.as_ref()?, lock(self.arrived.as_ref()?));
        arrived.is_final = true;
        self.file.set_len(arrived.length).ok()?;
        std::fs::rename(path, local::path(&arrived.sealed(&local::text(path))?).ok()?).ok()
    }
}

impl Copier<'_> {
    /// Gives the number of bytes that were there from a broken transfer.
    pub(super) async fn download(&self, copy: &Copy<'_>, local: &Path) -> Result<u64> {
        let (existing, failed) = (copy.action.existing, |error| unwritable(local, error));
        if let Some(old) = existing.filter(|_| self.options.in_place) {
            return Box::pin(self.download_in_place(copy, local, old)).await.map(|()| 0);
        }
        if existing.is_some() && !copy.action.replaces_read_only() {
            sys::fs::check_writable(local).map_err(failed)?;
        }
        // Made on this task, so that a cancel has removed it by the time the future is gone.
        let (file, path) = local::create_staged(local, copy.mark.as_deref()).map_err(failed)?;
        let kept_if_broken = if copy.mark.is_some() { self.sessions() } else { Vec::new() };
        let is_settled = matches!(&copy.content, Content::Large(source) if !source.is_recent());
        let arrived = (is_settled && copy.mark.is_some()).then(Arc::default);
        let mut staged = Staged { file: Arc::new(file), path: Some(path), kept_if_broken, arrived };
        let mut kept = 0;
        if let (Content::Large(source), Some(partial)) = (&copy.content, &copy.partial) {
            kept = Box::pin(self.take_over(&mut staged, partial, copy, source, local)).await?;
        }
        let (file, size) = (&staged.file, copy.content.size());
        // What lies beyond the part that is kept would show through a hole.
        copy.partial.iter().try_for_each(|_| file.set_len(kept)).map_err(failed)?;
        let path = staged.path.as_deref().unwrap_or(local);
        let sink = Filling::new(self, copy, (file, path), local, staged.arrived.as_ref());
        let was_touched = match &copy.content {
            Content::Large(source) if self.fill_by_delta(copy, source, &sink, kept).await? => {
                source.was_touched().await?
            }
            _ => sink.write(kept..size).await?,
        };
        if matches!(copy.content, Content::Large(_)) {
            file.set_len(size).map_err(failed)?;
        }
        self.check(copy, was_touched, local::digest(file, local, size)).await?;
        let finish = async {
            existing.map_or(Ok(()), |old| self.succeed(&staged.file, local, old))?;
            staged.file.set_modified(local::time(copy.attrs.mtime))?;
            sys::fs::set_mode(&staged.file, copy.mode)?;
            // Syncing protects what was there. A new file that a crash cut short is copied by the
            // next run.
            if existing.is_some() {
                self.sync(&staged.file).await?;
            }
            let persist = |path: TempPath| path.persist(local).map_err(|failure| failure.error);
            staged.path.take().map_or(Ok(()), persist)
        };
        match finish.await {
            Ok(()) => Ok(kept),
            // Another download took the file for a leftover, in the moment before it was locked.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(overtaken(&local::text(local)))
            }
            Err(error) => Err(failed(error)),
        }
    }

    /// Gives `file` the owner and the attributes of the one at `path`, which it is to replace.
    fn succeed(&self, file: &File, path: &Path, old: Attrs) -> io::Result<()> {
        let owner = sys::fs::owner(&file.metadata()?);
        if let Some(old_owner) = old.owner.filter(|_| old.owner != owner) {
            sys::fs::set_owner(file, old_owner)?;
        }
        let mut attributes = sys::fs::attributes(path)?;
        let acl = attributes.extract_if(.., |(name, _)| name == ACCESS_ACL.as_bytes()).next();
        self.restore(file, &attributes);
        // Without its ACL, or with one that it has inherited, it could be open to more users.
        sys::fs::set_attribute(file, ACCESS_ACL.as_bytes(), acl.as_ref().map(|(_, acl)| &acl[..]))
    }

    fn restore(&self, file: &File, attributes: &[Attribute]) {
        for (name, value) in attributes {
            let is_lost = sys::fs::set_attribute(file, name, Some(value)).is_err();
            self.remarks.add_unchecked(is_lost.then_some(Unchecked::Xattrs));
        }
    }

    async fn sync(&self, file: &Arc<File>) -> io::Result<()> {
        let (file, _pause) = (file.clone(), self.meter.watchdog.pause());
        blocking(move || file.sync_all()).await
    }

    /// Puts the `partial` file in the place of the new one, and gives how much of it is right.
    async fn take_over(
        &self,
        staged: &mut Staged,
        partial: &str,
        copy: &Copy<'_>,
        source: &Large<'_>,
        local: &Path,
    ) -> Result<u64> {
        let key = copy.mark.as_ref().map(|mark| resume::key(&local::text(local), mark));
        let Some((file, path, length)) = local::open_partial(partial, &staged.file) else {
            return Ok(0);
        };
        if resume::key_of(partial) != key || length > source.size {
            return Ok(0);
        }
        (staged.file, staged.path) = (Arc::new(file), Some(path));
        let (blocks, _pause) = (Blocks::of(length), self.meter.watchdog.pause());
        let tracked = staged.arrived.take();
        let intact = blocks.intact(source, blocks.local_digests(&staged.file, local)).await?;
        let file = staged.file.clone();
        let arrived = blocking(move || Arrived::read(&file, intact.unwrap_or(length))).await;
        let mut arrived = arrived.map_err(|error| unwritable(local, error))?;
        if intact.is_none() && arrived.sealed(partial).as_deref() != Some(partial) {
            arrived = Arrived::default();
        }
        let kept = arrived.length;
        staged.arrived = tracked.map(|_| Arc::new(arrived.into()));
        self.meter.add(0, kept);
        Ok(kept)
    }

    async fn download_in_place(&self, copy: &Copy<'_>, local: &Path, old: Attrs) -> Result<()> {
        let failed = |error| unwritable(local, error);
        let file = Arc::new(sys::fs::open_to_update(local).map_err(failed)?);
        let (size, old_size) = (copy.content.size(), file.metadata().map_err(failed)?.len());
        let shared = size.min(old_size);
        // A write clears it, also one that then fails.
        let mut capability = sys::fs::attributes(local).map_err(failed)?;
        capability.retain(|(name, _)| name == b"security.capability");
        let _restore = OnDrop(|| self.restore(&file, &capability));
        let sink = Filling::new(self, copy, (&file, local), local, None);
        // The growth goes first: if the disk is full, the old content can still be had back whole.
        let grew_touched = match sink.write(shared..size).await {
            Ok(was_touched) => was_touched,
            Err(error) => {
                let undone = file.set_len(old_size).map_err(|_| torn(error.clone()));
                return undone.and(Err(error.with_effect(Effect::Nothing)));
            }
        };
        let rest = async {
            let was_touched = sink.write(0..shared).await?;
            file.set_len(size).map_err(failed)?;
            self.check(copy, grew_touched || was_touched, local::digest(&file, local, size))
                .await?;
            if copy.mode != old.mode || old.mode & 0o6000 != 0 {
                sys::fs::set_mode(&file, copy.mode).map_err(failed)?;
            }
            // Only the owner may set the time. Without it, the next run copies the file again.
            let _ = file.set_modified(local::time(copy.attrs.mtime));
            self.sync(&file).await.map_err(failed)
        };
        rest.await.map_err(|error: Error| torn(error))
    }
}

/// A local file that is being written, at `path`, for the target `local`.
struct Filling<'a> {
    copier: &'a Copier<'a>,
    copy: &'a Copy<'a>,
    file: &'a Arc<File>,
    path: &'a Path,
    local: &'a Path,
    arrived: Option<&'a Arc<std::sync::Mutex<Arrived>>>,
    /// Threads that write one file at once only spin on its lock in the kernel.
    turn: Mutex<()>,
}

impl<'a> Filling<'a> {
    fn new(
        copier: &'a Copier,
        copy: &'a Copy,
        (file, path): (&'a Arc<File>, &'a Path),
        local: &'a Path,
        arrived: Option<&'a Arc<std::sync::Mutex<Arrived>>>,
    ) -> Self {
        Self { copier, copy, file, path, local, arrived, turn: Mutex::new(()) }
    }

    /// Says whether the source may have changed meanwhile.
    async fn write(&self, range: Range<u64>) -> Result<bool> {
        match &self.copy.content {
            Content::Large(source) => {
                let write = |_, offset, data| self.write_piece(offset, data);
                Box::pin(self.copier.pump(source, range, 1 << 20, write)).await
            }
            Content::Whole(bytes) => {
                let part = &bytes[range.start as usize..range.end as usize];
                let written = sys::fs::write_all_at(self.file, part, range.start);
                written.map(|()| false).map_err(|error| unwritable(self.local, error))
            }
        }
    }

    async fn write_piece(&self, offset: u64, data: Bytes) -> Result<()> {
        let (copier, action) = (self.copier, self.copy.action);
        let mut parts = copier.between_holes(action, offset, &data).await;
        if copier.is_in_place(action) && parts.take().is_some() {
            copier.remarks.add_unchecked([Unchecked::Holes]);
        }
        let _turn = self.turn.lock().await;
        let (file, arrived) = (self.file.clone(), self.arrived.cloned());
        let write = move || {
            let mut arrived = arrived.as_deref().map(lock);
            // This thread can outlive the download, and would spoil the seal.
            if arrived.as_ref().is_some_and(|arrived| arrived.is_final) {
                return Ok(());
            }
            for part in parts.unwrap_or_else(|| std::iter::once(0..data.len()).collect()) {
                sys::fs::write_all_at(&file, &data[part.clone()], offset + part.start as u64)?;
            }
            arrived.iter_mut().for_each(|arrived| arrived.add(offset, &data));
            Ok(())
        };
        blocking(write).await.map_err(|error| unwritable(self.local, error))
    }
}

impl Sink for Filling<'_> {
    fn staged(&self) -> rebuild::Staged<'_> {
        rebuild::Staged::Local { file: self.file, path: self.path, target: self.local }
    }

    fn send(&self, range: Range<u64>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move { self.write(range).await.map(drop) })
    }

    fn put(&self, offset: u64, data: Bytes) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.write_piece(offset, data))
    }
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
