//! Writes a transfer's files on a host.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};

use super::copier::{Copier, Copy};
use super::plan::Action;
use super::rebuild::{self, Sink};
use super::refine::NOT_CARRIED;
use super::resume::{self, Blocks};
use super::side::RemotePlace;
use super::source::{Content, Large};
use crate::error::{ErrorKind, Result, bail};
use crate::fs::attributes::{Acl, Carried, Inspecting, Inspection};
use crate::fs::capability::Capability;
use crate::fs::context::{if_found, with_storage_fault};
use crate::fs::in_place::{Parts, rewrite, torn};
use crate::fs::new_file::{Fill, Settings, Source};
use crate::fs::stage::{self, Staged, Staging};
use crate::fs::temporary::{Temporary, list_staged, marked_path, new_staged_path, remove_staged};
use crate::fs::watchdog::Watchdog;
use crate::sftp::{Attrs, Change, Express, FileType, Handle, OpenMode, Target, Wanted};
use crate::unchecked::Unchecked;

pub(super) const MOUNTED: &str =
    "also mounted elsewhere, as in a container, and written so that the mount sees it";
const STRIPPED: &str =
    "replaced, and not all of its ACL, capabilities and attributes could be kept";

/// From this size on, a file is spread over all sessions.
const SPREAD: u64 = 4 << 20;
/// The search for what an earlier upload left behind may list one name for so many bytes of the
/// file, which keeps its cost below that of the copy.
const BYTES_PER_NAME: u64 = 1000;

/// Makes a new small file in two round trips, and says whether that worked.
async fn store(
    express: &Express,
    at: &RemotePlace<'_>,
    attrs: Attrs,
    data: &Bytes,
) -> Result<bool> {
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
    /// Whether it is new, and needs no more than its content, mode and time.
    pub(super) fn is_plain(&self, action: &Action) -> bool {
        action.existing.is_none()
            && action.owner == (None, None)
            && !self.options.verify
            && !self.refined.given.contains_key(&action.name)
    }

    /// Gives the number of bytes that were there from a broken transfer.
    pub(super) async fn upload(&self, copy: &Copy<'_>, at: &RemotePlace<'_>) -> Result<u64> {
        let Action { existing, name, .. } = copy.action;
        if let (Content::Whole(data), false) = (&copy.content, name.is_empty())
            && let Some(express) = at.host.express().filter(|_| self.is_plain(copy.action))
            && store(&express, at, Attrs { mode: copy.mode, ..copy.attrs }, data).await?
        {
            return Ok(0);
        }
        match existing.filter(|_| self.options.in_place) {
            Some(old) => Box::pin(self.upload_in_place(copy, at, old)).await.map(|()| 0),
            None => Box::pin(self.upload_staged(copy, at)).await,
        }
    }

    async fn upload_staged(&self, copy: &Copy<'_>, at: &RemotePlace<'_>) -> Result<u64> {
        let (fs, sftp, action) = (&at.host.fs, at.sftp, copy.action);
        let (alone, size) = (action.name.is_empty(), copy.content.size());
        let inspecting =
            (alone && action.existing.is_some()).then(|| Inspecting::start(fs, &at.path, None));
        let existing = if alone { if_found(sftp.lstat(&at.path).await)? } else { action.existing };
        if existing.is_some_and(|found| found.kind != FileType::File) {
            bail!(Conflict, "{:?} is no longer a regular file, and was left alone", at.path);
        }
        let target = &Target { path: at.path.clone(), existing };
        let settings = Settings {
            mode: (existing.is_none() || action.sets_mode).then_some(copy.mode),
            owner: action.owner,
            mtime: Some(copy.attrs.mtime),
            // Syncing protects what was there. A new file that a crash cut short is copied by the
            // next run.
            sync: existing.is_some(),
            source_mode: Some(copy.attrs.mode),
            replaces_read_only: action.replaces_read_only(),
        };
        let succeeds =
            existing.filter(|old| self.refined.replaced.needs_shell(&action.name, old.size));
        let succeeds = succeeds.filter(|_| !alone);
        // Until it has its own ACL, its mode could open it to more users.
        let is_private = succeeds.is_some() || self.refined.given.contains_key(&action.name);
        let staging = Staging {
            fs,
            sftp,
            target,
            settings: Settings { mode: is_private.then_some(0o600).or(settings.mode), ..settings },
            // A tree's leftovers are known from its listing.
            search: if alone { (size / BYTES_PER_NAME).clamp(1, 1_000_000) as usize } else { 0 },
            unseen: if succeeds.is_some() { Carried::ALL } else { self.unseen(action) },
        };
        let inspection = async {
            if let Some(inspecting) = inspecting { inspecting.finish().await } else { Ok(None) }
        };
        let (mut staged, kept, was_touched) = self.send(copy, at, &staging, inspection).await?;
        let complete = async {
            let digest =
                async { Box::pin(fs.digest(sftp, &staged.file.path, size)).await.map(Some) };
            self.check(copy, was_touched, digest).await?;
            match succeeds {
                Some(old) => self
                    .take_attributes(copy, at, &staged.file.path, (old, settings))
                    .await
                    .map(Some),
                None => self.give_extras(action, at, &staged.file.path).await.map(|()| None),
            }
        };
        match Box::pin(complete).await {
            Ok(carried) => {
                self.remarks.add_unchecked(staged.carried.unchecked.iter().copied());
                staged.carried = carried.unwrap_or(staged.carried);
            }
            Err(error) => return Err(stage::abandon(staged.file, &target.path, error).await),
        }
        remove_staged(sftp, &staged.rivals).await;
        let Carried { is_mounted, unchecked, .. } = staged.carried.clone();
        // A copy into a mounted file takes a shell, and has a deadline of its own.
        let _shell = if is_mounted {
            Some((self.shells.acquire().await, self.meter.watchdog.pause()))
        } else {
            None
        };
        staged.commit(fs, target, settings, None).await?;
        if is_mounted {
            self.remarks.note(MOUNTED, &action.name);
        }
        self.remarks.add_unchecked(unchecked);
        Ok(kept)
    }

    /// What a file has of the one that it replaces, if no shell sees to it.
    fn unseen(&self, action: &Action) -> Carried {
        let (found, mut carried) = (&self.refined.replaced, Carried::without_shell());
        let Some(old) = action.existing.filter(|_| !action.name.is_empty()) else { return carried };
        carried.acl = if found.sees_acls { Acl::Kept } else { Acl::Unseen };
        carried.unchecked.retain(|name| match *name {
            Unchecked::Acl => !found.sees_acls,
            // The plan has looked at those.
            Unchecked::HardLinks => false,
            _ => !found.knows_xattrs(old.size),
        });
        carried
    }

    /// Gives the private `staged` file the attributes of the old one, and its mode.
    async fn take_attributes(
        &self,
        copy: &Copy<'_>,
        at: &RemotePlace<'_>,
        staged: &str,
        (old, settings): (Attrs, Settings),
    ) -> Result<Carried> {
        let mounted = self.refined.replaced.may_be_mounted(&copy.action.name);
        let mode = (copy.mode, copy.mode == old.mode);
        let seen = self.attribute_shell.keep(at.host, (staged, &at.path), mode, mounted).await?;
        let carried = seen.clone().unwrap_or_else(Carried::without_shell);
        carried
            .refuse_if_wider(&Target { path: at.path.clone(), existing: Some(old) }, settings)?;
        let had = self.refined.replaced.by_name.get(&copy.action.name);
        if had.is_some()
            && carried
                .unchecked
                .iter()
                .any(|name| [Unchecked::Acl, Unchecked::Xattrs].contains(name))
        {
            self.remarks.note(STRIPPED, &copy.action.name);
        }
        if seen.is_none() {
            at.sftp.require_mode(staged, copy.mode).await?;
        }
        Ok(carried)
    }

    /// Gives the new entry at `staged` what the plan has for it, with its mode.
    pub(super) async fn give_extras(
        &self,
        action: &Action,
        at: &RemotePlace<'_>,
        staged: &str,
    ) -> Result<()> {
        let Some(extras) = self.refined.given.get(&action.name) else { return Ok(()) };
        let unchecked = self.attribute_shell.give(at.host, staged, action.mode, extras).await?;
        if !unchecked.is_empty() && extras.is_more_than_a_label() {
            self.remarks.note(NOT_CARRIED, &action.name);
        }
        self.remarks.add_unchecked(unchecked);
        Ok(())
    }

    /// Fills the staged file. Also gives how much of it was there from a broken transfer, and whether
    /// the source may have changed meanwhile.
    async fn send(
        &self,
        copy: &Copy<'_>,
        at: &RemotePlace<'_>,
        staging: &Staging<'_>,
        inspection: impl Future<Output = Result<Option<Inspection>>>,
    ) -> Result<(Staged, u64, bool)> {
        let (sftp, target, search) = (at.sftp, staging.target, staging.search);
        let alone = copy.action.name.is_empty();
        let (mut kept, mut begun) = (0, None);
        if let (Content::Large(source), Some(mark)) = (&copy.content, &copy.mark) {
            let begin = staging.begin(marked_path(&target.path, mark), true);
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
        let sending = Sending::new(self, at, copy, kept);
        let source = match &copy.content {
            Content::Whole(bytes) => Source::Bytes(bytes.clone()),
            Content::Large(_) => Source::Stream(&sending),
        };
        let staged = staging.stage_in(begun, source, inspection).await?;
        Ok((staged, kept, sending.was_touched.load(Relaxed)))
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
        let owners = [ours.ok().and_then(|ours| Some(ours.owner?.0)), copy.action.final_owner().0];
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
        // What lies beyond would show through a hole.
        handle.change(sftp.is_trusted().then_some(Change::Size(kept))).await?;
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
        let sending = Sending::new(self, at, copy, 0);
        let (found, name) = (&self.refined.replaced, &copy.action.name);
        let is_asked = name.is_empty() || found.needs_shell(name, old.size);
        let _shell = if is_asked { self.shells.acquire().await.ok() } else { None };
        let (capability, stale) = match is_asked {
            true => Capability::save(&at.host.fs, sftp, path).await?,
            false if found.knows_xattrs(old.size) => (Capability::None, None),
            false => (Capability::Unseen, None),
        };
        self.remarks.add_unchecked(stale);
        let file = Box::pin(rewrite(sftp, path, old, &sending, copy.action.owner)).await?;
        let finish = async {
            let mode = copy.mode;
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
            self.remarks.add_unchecked(unkept.into_iter().chain(capability.restore().await));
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
    at: &'a RemotePlace<'a>,
    copy: &'a Copy<'a>,
    action: &'a Action,
    content: &'a Content<'a>,
    /// As a [`Fill`], it leaves out what lies before this offset.
    start: u64,
    was_touched: AtomicBool,
}

impl<'a> Sending<'a> {
    fn new(copier: &'a Copier, at: &'a RemotePlace, copy: &'a Copy, start: u64) -> Self {
        let (action, content) = (copy.action, &copy.content);
        Self { copier, at, copy, action, content, start, was_touched: false.into() }
    }

    async fn write_piece(
        &self,
        file: &Handle,
        offset: u64,
        data: Bytes,
        has_holes: &AtomicBool,
    ) -> Result<()> {
        let between_holes = || self.copier.between_holes(self.action, offset, &data);
        let write_once = |offset, data: Bytes| {
            let is_upload = self.copier.from.host().is_none();
            self.copier.meter.count_sent(if is_upload { data.len() } else { 0 });
            file.write_once(offset, data)
        };
        // Other servers may take writes only in order and without a gap.
        if !file.sftp.is_trusted() || self.copier.is_in_place(self.action) {
            write_once(offset, data.clone()).await?;
            self.copier.remarks.add_unchecked(between_holes().await.map(|_| Unchecked::Holes));
            return Ok(());
        }
        let Some(parts) = between_holes().await else {
            return write_once(offset, data).await;
        };
        has_holes.store(true, Relaxed);
        let write = |part: Range<usize>| write_once(offset + part.start as u64, data.slice(part));
        try_join_all(parts.into_iter().map(write)).await.map(drop)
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
            let others = self.at.host.sessions().filter(|it| !Arc::ptr_eq(it, &first.sftp));
            let others = others.filter(|_| end - start >= SPREAD);
            let others =
                others.map(|it| if first.sftp.is_pinning() { it.pinning() } else { it.clone() });
            let others = Vec::from_iter(others);
            let opening =
                Vec::from_iter(others.iter().map(|sftp| sftp.open(path, OpenMode::Write)));
            // The file may belong to its final owner by now. One session is then enough.
            let others = try_join_all(opening).await.unwrap_or_default();
            let handles = &Vec::from_iter(others.iter().chain([first]));
            let has_holes = &AtomicBool::new(false);
            let write = |index: usize, offset, data: Bytes| {
                self.write_piece(handles[index % handles.len()], offset, data, has_holes)
            };
            let pump = self.copier.pump(source, start..end, first.sftp.write_chunk, write);
            self.was_touched.fetch_or(pump.await?, Relaxed);
            let may_end_in_hole = has_holes.load(Relaxed) && end == source.size;
            first.change(may_end_in_hole.then_some(Change::Size(end))).await?;
            try_join_all(others.iter().map(Handle::close)).await.map(drop)
        })
    }
}

impl Fill for Sending<'_> {
    fn fill<'a>(&'a self, file: &'a Handle, path: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let sink = Filling { sending: self, file, path };
            if let Content::Large(source) = self.content
                && self.copier.fill_by_delta(self.copy, source, &sink, self.start).await?
            {
                self.was_touched.fetch_or(source.was_touched().await?, Relaxed);
                return Ok(());
            }
            self.write(file, path, self.start..self.size()).await
        })
    }

    fn watchdog(&self) -> &Watchdog {
        &self.copier.meter.watchdog
    }
}

/// The staged file of a [`Sending`].
struct Filling<'a> {
    sending: &'a Sending<'a>,
    file: &'a Handle,
    path: &'a str,
}

impl Sink for Filling<'_> {
    fn staged(&self) -> rebuild::Staged<'_> {
        rebuild::Staged::Remote {
            handle: self.file,
            path: self.path,
            target: &self.sending.at.path,
        }
    }

    fn send(&self, range: Range<u64>) -> BoxFuture<'_, Result<()>> {
        self.sending.write(self.file, self.path, range)
    }

    fn put(&self, offset: u64, data: Bytes) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.file.write(offset, data))
    }
}
