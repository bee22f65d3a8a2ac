//! The steps of an upload.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use futures::stream::{self, StreamExt, TryStreamExt};

use super::copier::{Copier, MAX_UNSIZED, REQUESTS_AT_ONCE, SMALL, differs};
use super::local::{self, unreadable};
use super::plan::{Action, Step};
use crate::error::Result;
use crate::fs::attributes::{self, AclSurvey, Inspecting};
use crate::fs::backend::{Fill, Settings, Source};
use crate::fs::context::with_storage_fault;
use crate::fs::stage::{self, Staging, rename_into_place};
use crate::fs::temporary::{Temporary, new_staged_path, remove_staged};
use crate::fs::watchdog::Watchdog;
use crate::remote_path::{join, split};
use crate::sftp::{Attrs, Change, FileType, Handle, OpenMode, Sftp, Target};
use crate::sys;
use crate::util::{blocking, lock};

/// From this size on, a file is spread over all sessions.
const SPREAD: u64 = 4 << 20;
/// The search for what an earlier upload left behind may list one name for so many bytes of the
/// file, which keeps its cost below that of the copy.
const BYTES_PER_NAME: u64 = 1000;

impl Copier<'_> {
    pub(super) async fn remove_remote_leftovers(&self, actions: &[Action]) -> Result<()> {
        let leftovers = actions.iter().filter(|action| action.step == Step::RemoveLeftover);
        let paths: Vec<_> =
            leftovers.map(|action| join(&self.survey.remote, &action.name)).collect();
        for paths in paths.chunks(REQUESTS_AT_ONCE) {
            remove_staged(&self.sessions[0], paths).await;
            self.meter.watchdog.note_progress();
        }
        Ok(())
    }

    /// A shell for each file of a tree would cost more than the copying. So one shell looks whether
    /// any of the files to be replaced needs that.
    pub(super) async fn survey_acls(&self, files: &[&Action]) -> Result<AclSurvey> {
        let replaced = files.iter().filter(|file| file.existing.is_some() && !file.name.is_empty());
        let names = replaced.flat_map(|file| [&file.name, split(&file.name).0]);
        let paths: std::collections::BTreeSet<_> =
            names.map(|name| join(&self.survey.remote, name)).collect();
        if paths.is_empty() {
            return Ok(AclSurvey::Unknown);
        }
        let _pause = self.meter.watchdog.pause();
        attributes::survey_acls(self.fs, paths).await
    }

    pub(super) async fn make_remote_directory(
        &self,
        sftp: &Arc<Sftp>,
        action: &Action,
        remote: &str,
    ) -> Result<()> {
        match sftp.make_dir(remote, action.source.mode | 0o700).await {
            Ok(()) => Ok(()),
            // Another upload was quicker.
            Err(_) if sftp.lstat(remote).await.is_ok_and(|made| made.kind == FileType::Dir) => {
                Ok(())
            }
            Err(error) => Err(with_storage_fault(sftp, remote, error).await),
        }
    }

    pub(super) async fn finish_remote_directory(
        &self,
        sftp: &Sftp,
        action: &Action,
        remote: &str,
    ) -> Result<()> {
        let Attrs { mtime, mode, .. } = action.source;
        tokio::try_join!(
            sftp.change(remote, Change::Mtime(mtime)),
            sftp.change(remote, Change::Mode(mode))
        )
        .map(drop)
    }

    /// Says whether anything was to be done.
    pub(super) async fn upload_link(
        &self,
        sftp: &Arc<Sftp>,
        action: &Action,
        local: &Path,
        remote: &str,
    ) -> Result<bool> {
        let target = local::text(local.read_link().map_err(|error| unreadable(local, error))?);
        if action.existing.is_some() && sftp.read_link(remote).await? == target {
            return Ok(false);
        }
        let link = Temporary::new(self.fs, sftp, new_staged_path(remote));
        if let Err(error) = sftp.symlink(&target, &link.path).await {
            let error = with_storage_fault(sftp, remote, error).await;
            link.discard().await;
            return Err(error);
        }
        rename_into_place(link, remote).await.map(|()| true)
    }

    /// Gives the size copied.
    pub(super) async fn upload_file(
        &self,
        sftp: &Arc<Sftp>,
        action: &Action,
        local: &Path,
        remote: &str,
    ) -> Result<u64> {
        let alone = action.name.is_empty();
        let inspects = action.existing.is_some() && (alone || self.acls == AclSurvey::Found);
        let _shell = if inspects { self.shells.acquire().await.ok() } else { None };
        let inspecting = inspects.then(|| Inspecting::start(self.fs, remote, None));
        let target = &match alone {
            true => sftp.target(remote).await?,
            false => Target { path: remote.to_owned(), existing: action.existing },
        };
        let path = local.to_owned();
        let (attrs, opened) =
            blocking(move || open(&path)).await.map_err(|error| unreadable(local, error))?;
        let (stream, source, size);
        let mut streamed = None;
        match opened {
            Opened::Whole(content) => {
                (size, source) = (content.len() as u64, Source::Bytes(content.into()))
            }
            Opened::Large(file, stamp) => {
                stream = LocalFile {
                    copier: self,
                    file: Arc::new(file),
                    stamp,
                    path: local,
                    size: attrs.size,
                };
                (size, source, streamed) = (attrs.size, Source::Stream(&stream), Some(&stream));
            }
        }
        // Syncing protects what was there. A new file that a crash cut short is copied by the next
        // run.
        let replaces = target.existing.is_some();
        let mode = (!replaces).then_some(attrs.mode);
        let settings = Settings {
            mode,
            mtime: Some(attrs.mtime),
            sync: replaces,
            source_mode: Some(attrs.mode),
            ..Settings::default()
        };
        // A tree's leftovers are known from its listing.
        let search = if alone { (size / BYTES_PER_NAME).clamp(1, 1_000_000) as usize } else { 0 };
        let staging = Staging {
            fs: self.fs,
            sftp,
            target,
            settings,
            search,
            free_of_acl: self.acls == AclSurvey::NoneFound,
        };
        let inspection = async {
            if let Some(inspecting) = inspecting { inspecting.finish().await } else { Ok(None) }
        };
        let staged = staging.stage(source.clone(), inspection).await?;

        let checked = match (streamed, &source) {
            (Some(stream), _) => stream.check_copy(sftp, &staged.file.path).await,
            (None, Source::Bytes(content)) if self.verify => {
                self.verify_small(sftp, local, content, &staged.file.path).await
            }
            _ => Ok(()),
        };
        if let Err(error) = checked {
            return Err(stage::abandon(staged.file, &target.path, error).await);
        }
        remove_staged(sftp, &staged.rivals).await;
        rename_into_place(staged.file, &target.path).await?;
        lock(&self.unchecked).extend(staged.unchecked);
        self.meter.add(0, if streamed.is_some() { 0 } else { size });
        Ok(size)
    }

    async fn verify_small(
        &self,
        sftp: &Arc<Sftp>,
        local: &Path,
        content: &[u8],
        copy: &str,
    ) -> Result<()> {
        let _pause = self.meter.watchdog.pause();
        if self.fs.digest(sftp, copy, content.len() as u64).await?
            != crate::util::sha256_hex(content)
        {
            return Err(differs(&local::text(local)));
        }
        Ok(())
    }
}

enum Opened {
    Whole(Vec<u8>),
    Large(File, sys::fs::Stamp),
}

/// Goes by the file that is there now, which may not be the one that was listed.
fn open(path: &Path) -> io::Result<(Attrs, Opened)> {
    // It was a regular file when the policy saw it, and must not have become a link or a FIFO.
    let file = sys::fs::open_no_follow(path)?;
    let mut metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    if metadata.len() <= SMALL {
        let mut content = Vec::with_capacity(metadata.len() as usize + 1);
        (&file).take(MAX_UNSIZED).read_to_end(&mut content)?;
        let before = std::mem::replace(&mut metadata, file.metadata()?);
        if sys::fs::stamp(&before) == sys::fs::stamp(&metadata) {
            if content.len() as u64 == MAX_UNSIZED {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            return Ok((local::attrs(&metadata), Opened::Whole(content)));
        }
    }
    Ok((local::attrs(&metadata), Opened::Large(file, sys::fs::stamp(&metadata))))
}

struct LocalFile<'a> {
    copier: &'a Copier<'a>,
    file: Arc<File>,
    /// From before the first read.
    stamp: sys::fs::Stamp,
    path: &'a Path,
    size: u64,
}

impl Fill for LocalFile<'_> {
    fn fill<'a>(&'a self, first: &'a Handle, path: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut opening = Vec::new();
            for sftp in &self.copier.sessions {
                if self.size >= SPREAD && !Arc::ptr_eq(sftp, &first.sftp) {
                    opening.push(sftp.open(path, OpenMode::Write));
                }
            }
            // The file may belong to its final owner by now. One session is then enough.
            let others = try_join_all(opening).await.unwrap_or_default();
            let handles: Vec<_> = others.iter().chain([first]).collect();
            let chunk = first.sftp.write_chunk;
            let writes =
                stream::iter((0..self.size).step_by(chunk).enumerate()).map(|(index, offset)| {
                    self.write(
                        handles[index % handles.len()],
                        offset,
                        (self.size - offset).min(chunk as u64) as usize,
                    )
                });
            writes.buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
            try_join_all(others.iter().map(Handle::close)).await.map(drop)
        })
    }

    fn watchdog(&self) -> &Watchdog {
        &self.copier.meter.watchdog
    }
}

impl LocalFile<'_> {
    async fn write(&self, handle: &Handle, offset: u64, length: usize) -> Result<()> {
        let _room = self.copier.meter.reserve(length).await;
        let (file, mut data) = (self.file.clone(), vec![0; length]);
        let data =
            blocking(move || sys::fs::read_exact_at(&file, &mut data, offset).map(|()| data)).await;
        let write = handle.write_once(offset, &data.map_err(|error| unreadable(self.path, error))?);
        write.await?;
        self.copier.meter.add(0, length as u64);
        Ok(())
    }

    /// A source that was touched meanwhile must still begin with what was sent, as a log does that
    /// has only grown.
    async fn check_copy(&self, sftp: &Arc<Sftp>, copy: &str) -> Result<()> {
        let metadata = self.file.metadata().map_err(|error| unreadable(self.path, error))?;
        let was_touched = sys::fs::stamp(&metadata) != self.stamp;
        let checks = was_touched || self.copier.verify;
        if checks && !self.copier.agrees(sftp, (&self.file, self.path), copy, self.size).await? {
            let path = local::text(self.path);
            return Err(if was_touched { local::changed(&path) } else { differs(&path) });
        }
        Ok(())
    }
}
