//! The steps of an upload.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use futures::stream::{self, StreamExt, TryStreamExt};
use nix::fcntl::OFlag;

use super::{Copier, Item, SMALL, Step, shrank};
use crate::error::{Error, Result, err};
use crate::fs::attributes::Probing;
use crate::fs::resolve::{self, Target};
use crate::fs::stage::{self, Fill, Settings, Source, Temporary};
use crate::sftp::{Change, Handle, OpenMode, Sftp};
use crate::util::{blocking, lock};

/// From this size on, a file is spread over all sessions.
const SPREAD: u64 = 4 << 20;
const REQUESTS_AT_ONCE: usize = 256;

impl Copier<'_> {
    pub(super) async fn upload(
        &self,
        step: Step,
        sftp: &Arc<Sftp>,
        item: &Item,
    ) -> Result<Option<u64>> {
        let (local, remote) = self.plan.paths(item);
        match step {
            Step::CopyFile => return self.upload_file(sftp, item, local, remote).await.map(Some),
            Step::MakeDirectory => sftp.make_dir(&remote, item.source.mode | 0o700).await?,
            Step::FinishDirectory => {
                let Item { source, .. } = item;
                tokio::try_join!(
                    sftp.change(&remote, Change::Mtime(source.mtime)),
                    sftp.change(&remote, Change::Mode(source.mode))
                )?;
            }
            Step::CopyLink => {
                let target = local.read_link().map_err(|error| unreadable(&local, error))?;
                let target =
                    target.to_str().ok_or_else(|| err!(Conflict, "its target is not UTF-8"))?;
                if item.existing.is_some() && sftp.read_link(&remote).await? == target {
                    return Ok(None);
                }
                let link = Temporary::new(self.fs, sftp, Temporary::name_beside(&remote));
                sftp.symlink(target, &link.path).await?;
                link.rename_to(&remote).await?;
            }
        }
        Ok(Some(0))
    }

    async fn upload_file(
        &self,
        sftp: &Arc<Sftp>,
        item: &Item,
        local: PathBuf,
        remote: String,
    ) -> Result<u64> {
        let (alone, mut size) = (item.name.is_empty(), item.source.size);
        // A shell for each file of a tree would cost more than the copying.
        let probing =
            (alone && item.existing.is_some()).then(|| Probing::start(self.fs, &remote, size));
        let target = if alone {
            resolve::target(sftp, &remote).await?
        } else {
            Target { path: remote, existing: item.existing }
        };
        let (path, large) = (local.clone(), size > SMALL);
        let open = blocking(move || {
            // It was a regular file when the policy saw it, and must not have become a link or a
            // FIFO.
            let file = File::options()
                .read(true)
                .custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits())
                .open(path)?;
            let mut content = Vec::new();
            if !large {
                (&file).take(2 * SMALL).read_to_end(&mut content)?;
            }
            Ok((large.then_some(file), content))
        });
        let (file, content) = open.await.map_err(|error| unreadable(&local, error))?;
        let stream =
            file.map(|file| LocalFile { copier: self, file: Arc::new(file), path: &local, size });
        let source = match &stream {
            Some(stream) => Source::Stream(stream),
            None => {
                size = content.len() as u64;
                Source::Bytes(content.into())
            }
        };
        // Syncing protects what was there. A new file that a crash cut short is copied by the next
        // run.
        let replaces = target.existing.is_some();
        let settings = Settings {
            mode: (!replaces).then_some(item.source.mode),
            mtime: Some(item.source.mtime),
            sync: replaces,
            ..Settings::default()
        };
        let probe =
            async { if let Some(probing) = probing { probing.finish().await } else { Ok(None) } };
        let (staged, unchecked) =
            stage::stage(self.fs, sftp, &target, source, settings, probe).await?;
        lock(&self.unchecked).extend(unchecked);
        if let Err(error) = self.verify_copy(sftp, local.clone(), &staged.path, item).await {
            staged.discard().await;
            return Err(error);
        }
        staged.rename_to(&target.path).await?;
        self.meter.add(0, if large { 0 } else { size });
        Ok(size)
    }
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => shrank(&path),
        _ => Error::local(format!("cannot read {path:?}"), error),
    }
}

struct LocalFile<'a> {
    copier: &'a Copier<'a>,
    file: Arc<File>,
    path: &'a Path,
    size: u64,
}

impl Fill for LocalFile<'_> {
    fn fill<'a>(&'a self, first: &'a Handle, path: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut opening = Vec::new();
            for sftp in self
                .copier
                .sessions
                .iter()
                .filter(|sftp| self.size >= SPREAD && !Arc::ptr_eq(sftp, &first.sftp))
            {
                opening.push(sftp.open(path, OpenMode::Write));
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
}

impl LocalFile<'_> {
    async fn write(&self, handle: &Handle, offset: u64, length: usize) -> Result<()> {
        let _room = self.copier.meter.reserve(length).await;
        let (file, mut data) = (self.file.clone(), vec![0; length]);
        let data = blocking(move || file.read_exact_at(&mut data, offset).map(|()| data)).await;
        handle.write_once(offset, data.map_err(|error| unreadable(self.path, error))?).await?;
        self.copier.meter.add(0, length as u64);
        Ok(())
    }
}
