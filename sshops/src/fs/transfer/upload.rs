//! Writes a transfer's files on a host.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};

use super::copier::{Copier, Copy};
use super::plan::Action;
use super::remote::Remote;
use super::resume::{self, Blocks};
use super::side::{RemotePlace, Side};
use super::source::{Content, Large};
use crate::error::{ErrorKind, Result};
use crate::fs::attributes::{self, AclSurvey, Inspecting};
use crate::fs::backend::{Fill, Settings, Source};
use crate::fs::context::with_storage_fault;
use crate::fs::in_place::{Parts, rewrite, torn};
use crate::fs::stage::{self, Staging, rename_into_place};
use crate::fs::temporary::{Temporary, list_staged, marked_path, new_staged_path, remove_staged};
use crate::fs::watchdog::Watchdog;
use crate::remote_path::{join, split};
use crate::sftp::{Attrs, Change, Express, FileType, Handle, OpenMode, Target, Wanted};
use crate::util::lock;

/// From this size on, a file is spread over all sessions.
const SPREAD: u64 = 4 << 20;
/// The search for what an earlier upload left behind may list one name for so many bytes of the
/// file, which keeps its cost below that of the copy.
const BYTES_PER_NAME: u64 = 1000;

pub(super) async fn make_link(target: &str, at: &RemotePlace<'_>) -> Result<()> {
    let link = Temporary::new(&at.host.fs, at.sftp, new_staged_path(&at.path));
    if let Err(error) = at.sftp.symlink(target, &link.path).await {
        let error = with_storage_fault(at.sftp, &at.path, error).await;
        link.discard().await;
        return Err(error);
    }
    rename_into_place(link, &at.path).await
}

/// Makes a new small file in two round trips, and says whether that worked.
async fn store(express: &Express, at: &RemotePlace<'_>, attrs: Attrs, data: &[u8]) -> Result<bool> {
    let staged = Temporary::new(&at.host.fs, express.session(), new_staged_path(&at.path));
    let is_stored = express.store(&staged.path, attrs, data).await?
        && express.replace(&staged.path, &at.path).await?;
    match is_stored {
        true => staged.keep(),
        false => _ = Box::pin(staged.discard()).await,
    }
    Ok(is_stored)
}

impl Copier<'_> {
    /// A shell for each file of a tree would cost more than the copying. So one shell looks whether
    /// any of the files to be replaced needs that.
    pub(super) async fn survey_acls(&self, files: &[&Action]) -> Result<AclSurvey> {
        let Side::Remote(host, root) = self.to else { return Ok(AclSurvey::Unknown) };
        let replaced = files.iter().filter(|file| file.existing.is_some() && !file.name.is_empty());
        let names = replaced.flat_map(|file| [&file.name, split(&file.name).0]);
        let paths: BTreeSet<_> = names.map(|name| join(root, name)).collect();
        if paths.is_empty() || self.options.in_place {
            return Ok(AclSurvey::Unknown);
        }
        let _pause = self.meter.watchdog.pause();
        attributes::survey_acls(&host.fs, paths).await
    }

    /// Gives the number of bytes that were there from a broken transfer.
    pub(super) async fn upload(&self, copy: &Copy<'_>, at: &RemotePlace<'_>) -> Result<u64> {
        let Action { existing, name, .. } = copy.action;
        if let (Content::Whole(data), None, false) = (&copy.content, existing, name.is_empty())
            && let Some(express) = at.host.express().filter(|_| !self.options.verify)
            && store(express, at, copy.attrs, data).await?
        {
            return Ok(0);
        }
        match existing.filter(|_| self.options.in_place) {
            Some(old) => Box::pin(self.upload_in_place(copy, at, old)).await.map(|()| 0),
            None => Box::pin(self.upload_staged(copy, at)).await,
        }
    }

    async fn upload_staged(&self, copy: &Copy<'_>, at: &RemotePlace<'_>) -> Result<u64> {
        let (fs, sftp, action, size) = (&at.host.fs, at.sftp, copy.action, copy.content.size());
        let (alone, acls) = (action.name.is_empty(), self.acls.get().copied());
        let inspects = action.existing.is_some() && (alone || acls == Some(AclSurvey::Found));
        let _shell = if inspects { self.shells.acquire().await.ok() } else { None };
        let inspecting = inspects.then(|| Inspecting::start(fs, &at.path, None));
        let target = &match alone {
            true => sftp.target(&at.path).await?,
            false => Target { path: at.path.clone(), existing: action.existing },
        };
        // Syncing protects what was there. A new file that a crash cut short is copied by the next
        // run.
        let replaces = target.existing.is_some();
        let changes_mode = |old: Attrs| self.options.modes && old.mode != copy.attrs.mode;
        let settings = Settings {
            mode: target.existing.is_none_or(changes_mode).then_some(copy.attrs.mode),
            mtime: Some(copy.attrs.mtime),
            sync: replaces,
            source_mode: Some(copy.attrs.mode),
            ..Settings::default()
        };
        // A tree's leftovers are known from its listing.
        let search = if alone { (size / BYTES_PER_NAME).clamp(1, 1_000_000) as usize } else { 0 };
        let free_of_acl = acls == Some(AclSurvey::NoneFound);
        let staging = Staging { fs, sftp, target, settings, search, free_of_acl };
        let inspection = async {
            if let Some(inspecting) = inspecting { inspecting.finish().await } else { Ok(None) }
        };
        let (mut kept, mut begun) = (0, None);
        if let (Content::Large(source), Some(mark)) = (&copy.content, &copy.mark) {
            let begin = staging.begin(marked_path(&target.path, mark));
            let find = async {
                if alone {
                    list_staged(sftp, &target.path, search).await
                } else {
                    Vec::from_iter(copy.partial.clone())
                }
            };
            let (begin, found) = tokio::join!(begin, find);
            let (mut file, mut handle) = begin?;
            file.kept_if_broken = self.sessions();
            let key = Some(resume::key(&target.path, mark));
            if let Some(partial) =
                found.iter().find(|it| **it != file.path && resume::key_of(it) == key)
            {
                let take_over =
                    self.take_over_remote(at, partial, (&file, &mut handle), copy, source);
                kept = Box::pin(take_over).await?;
            }
            begun = Some((file, handle));
        }
        let sending = Sending::new(self, at.host, copy, kept);
        let source = match &copy.content {
            Content::Whole(bytes) => Source::Bytes(bytes.clone()),
            Content::Large(_) => Source::Stream(&sending),
        };
        let staged = staging.stage_in(begun, source, inspection).await?;
        let digest = async { Box::pin(fs.digest(sftp, &staged.file.path, size)).await.map(Some) };
        if let Err(error) = self.check(copy, sending.was_touched.load(Relaxed), digest).await {
            return Err(stage::abandon(staged.file, &target.path, error).await);
        }
        remove_staged(sftp, &staged.rivals).await;
        rename_into_place(staged.file, &target.path).await?;
        let is_told = |name: &&str| alone || *name != attributes::MOUNTED;
        lock(&self.unchecked).extend(staged.unchecked.into_iter().filter(is_told));
        Ok(kept)
    }

    /// Puts the `partial` file in the place of the new one, and gives how much of it is right.
    async fn take_over_remote(
        &self,
        at: &RemotePlace<'_>,
        partial: &str,
        (file, handle): (&Temporary, &mut Handle),
        copy: &Copy<'_>,
        source: &Large<'_>,
    ) -> Result<u64> {
        let (fs, sftp) = (&at.host.fs, at.sftp);
        let (ours, found) = tokio::join!(handle.stat(), sftp.lstat(partial));
        // A file of another user's could be changed under us, and would stay theirs.
        let owners = [ours.ok(), copy.action.existing].map(|attrs| Some(attrs?.owner?.0));
        let is_usable = |found: &Attrs| {
            (found.kind, found.mode) == (FileType::File, 0o600)
                && found.size <= source.size
                && owners.contains(&found.owner.map(|(user, _)| user))
        };
        let Some(found) = found.ok().filter(is_usable) else { return Ok(0) };
        match sftp.replace(partial, &file.path).await {
            Err(error) if error.kind() != ErrorKind::Disconnected => {
                remove_staged(sftp, &[partial.to_owned()]).await;
                return Ok(0);
            }
            replaced => replaced?,
        }
        *handle = sftp.open(&file.path, OpenMode::Write).await?;
        handle.path.clone_from(&at.path);
        let (blocks, _pause) = (Blocks::of(found.size), self.meter.watchdog.pause());
        let digests = fs.block_digests(sftp, &file.path, blocks.size, blocks.count);
        let kept = blocks.intact(source, digests).await?.unwrap_or(0);
        self.meter.add(0, kept);
        Ok(kept)
    }

    async fn upload_in_place(
        &self,
        copy: &Copy<'_>,
        at: &RemotePlace<'_>,
        old: Attrs,
    ) -> Result<()> {
        let (sftp, path, size) = (at.sftp, &*at.path, copy.content.size());
        let sending = Sending::new(self, at.host, copy, 0);
        let file = Box::pin(rewrite(sftp, path, old, &sending, (None, None))).await?;
        let finish = async {
            let mode = if self.options.modes { copy.attrs.mode } else { old.mode };
            // A write clears setuid and setgid.
            let mode = (mode != old.mode || mode & 0o6000 != 0).then_some(mode);
            // Only the owner may set the time. Without it, the next run copies the file again.
            let unkept = file.finish(Wanted { mode, mtime: Some(copy.attrs.mtime) }, true).await?;
            let digest = async { Box::pin(at.host.fs.digest(sftp, path, size)).await.map(Some) };
            let checked = self.check(copy, sending.was_touched.load(Relaxed), digest).await;
            if checked.is_err() {
                // So that the next run does not take it for a good copy.
                let _ = sftp.change(path, Change::Mtime(copy.attrs.mtime.wrapping_sub(2))).await;
            }
            lock(&self.unchecked).extend(unkept);
            checked
        };
        match finish.await {
            Ok(()) => Ok(()),
            Err(error) => Err(torn(with_storage_fault(sftp, path, error).await)),
        }
    }
}

/// A file to be written.
struct Sending<'a> {
    copier: &'a Copier<'a>,
    host: &'a Remote,
    content: &'a Content<'a>,
    /// As a [`Fill`], it leaves out what lies before this offset.
    start: u64,
    was_touched: AtomicBool,
}

impl<'a> Sending<'a> {
    fn new(copier: &'a Copier, host: &'a Remote, copy: &'a Copy, start: u64) -> Self {
        Self { copier, host, content: &copy.content, start, was_touched: false.into() }
    }
}

impl Parts for Sending<'_> {
    fn size(&self) -> u64 {
        self.content.size()
    }

    fn write<'a>(
        &'a self,
        first: &'a Handle,
        path: &'a str,
        range: Range<u64>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Range { start, end } = range;
            let source = match self.content {
                Content::Large(source) => source,
                Content::Whole(bytes) => return Parts::write(bytes, first, path, range).await,
            };
            let mut opening = Vec::new();
            for sftp in self.host.sessions() {
                if end - start >= SPREAD && !Arc::ptr_eq(sftp, &first.sftp) {
                    opening.push(sftp.open(path, OpenMode::Write));
                }
            }
            // The file may belong to its final owner by now. One session is then enough.
            let others = try_join_all(opening).await.unwrap_or_default();
            let handles: Vec<_> = others.iter().chain([first]).collect();
            let write = |index: usize, offset, data: Bytes| {
                handles[index % handles.len()].write_once(offset, &data)
            };
            let pump = self.copier.pump(source, start..end, first.sftp.write_chunk, write);
            self.was_touched.fetch_or(pump.await?, Relaxed);
            try_join_all(others.iter().map(Handle::close)).await.map(drop)
        })
    }
}

impl Fill for Sending<'_> {
    fn fill<'a>(&'a self, file: &'a Handle, path: &'a str) -> BoxFuture<'a, Result<()>> {
        self.write(file, path, self.start..self.size())
    }

    fn watchdog(&self) -> &Watchdog {
        &self.copier.meter.watchdog
    }
}
