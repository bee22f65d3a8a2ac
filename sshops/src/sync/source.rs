//! Reads a file that is being copied, and notices if it changes meanwhile.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::local::{self, changed, unreadable};
use super::remote::Remote;
use super::side::{Place, RemotePlace};
use crate::error::{Error, ErrorKind, Result, err};
use crate::fs::context::too_large;
use crate::fs::temporary::Contention;
use crate::sftp::{Attrs, Handle, OpenMode};
use crate::sys;
use crate::util::{blocking, epoch_seconds};

/// Files up to this size are read in one piece, and hundreds of them are under way at once.
pub(super) const SMALL: u64 = 64 << 10;
/// For a file that claims to be empty, as those in /proc do.
const MAX_UNSIZED: u64 = 32 << 20;
/// A write in the same second as the one before it leaves a file's time as it was. The rest of this
/// margin, in seconds, is for a host whose clock is behind.
const SAME_SECOND: u64 = 2;

pub(super) enum Content<'a> {
    Whole(Bytes),
    Large(Large<'a>),
}

pub(super) struct Large<'a> {
    pub size: u64,
    pub origin: Origin<'a>,
}

pub(super) enum Origin<'a> {
    /// The stamp is from before the first read.
    Local {
        file: Arc<File>,
        stamp: sys::fs::Stamp,
        path: PathBuf,
    },
    Remote {
        host: &'a Remote,
        handle: Handle,
        opened: Attrs,
        started: u64,
        is_assumed: bool,
    },
}

/// Goes by the file that is there now, which may not be the one that was `listed`. With `assumes`, a
/// large remote file is taken to be that one until [`Large::confirm`], which saves a round trip.
pub(super) async fn open<'a>(
    place: &Place<'a>,
    listed: Attrs,
    assumes: bool,
) -> Result<(Attrs, Content<'a>)> {
    match place {
        Place::Local(path) => open_local(path).map_err(|error| unreadable(path, error)),
        Place::Remote(at) => {
            let quickly = match at.host.express().filter(|_| listed.size <= SMALL) {
                Some(express) => express.fetch(&at.path, listed.size).await?,
                None => None,
            };
            match quickly {
                Some((attrs, content)) => Ok((attrs, Content::Whole(content))),
                None => Box::pin(open_remote(at, listed, assumes)).await,
            }
        }
    }
}

fn open_local<'a>(path: &Path) -> io::Result<(Attrs, Content<'a>)> {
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
            return Ok((local::attrs(&metadata), Content::Whole(content.into())));
        }
    }
    let stamp = sys::fs::stamp(&metadata);
    let origin = Origin::Local { file: Arc::new(file), stamp, path: path.to_owned() };
    Ok((local::attrs(&metadata), Content::Large(Large { size: metadata.len(), origin })))
}

/// All of a local file, if it is the one that was `listed` and stays so meanwhile.
pub(super) fn read_as_listed(path: &Path, listed: Attrs) -> Option<Vec<u8>> {
    let file = sys::fs::open_no_follow(path).ok()?;
    let before = file.metadata().ok().filter(|it| local::attrs(it) == listed)?;
    let mut content = Vec::with_capacity(listed.size as usize + 1);
    (&file).take(listed.size + 1).read_to_end(&mut content).ok()?;
    let is_unchanged = sys::fs::stamp(&before) == sys::fs::stamp(&file.metadata().ok()?);
    (is_unchanged && content.len() as u64 == listed.size).then_some(content)
}

/// At most `most` bytes of a file, to see what kind of data it has.
pub(super) async fn start_of(place: &Place<'_>, listed: Attrs, most: u64) -> Result<Vec<u8>> {
    let length = listed.size.min(most);
    match place {
        Place::Local(path) => {
            let mut start = Vec::new();
            let read = |file: File| file.take(length).read_to_end(&mut start);
            sys::fs::open_no_follow(path).and_then(read).map_err(|it| unreadable(path, it))?;
            Ok(start)
        }
        Place::Remote(at) => match at.host.express() {
            Some(express) => Ok(express.peek(&at.path, length as usize).await?.to_vec()),
            None => at.sftp.open(&at.path, OpenMode::Read).await?.read(0, length, length).await,
        },
    }
}

async fn open_remote<'a>(
    at: &RemotePlace<'a>,
    listed: Attrs,
    assumes: bool,
) -> Result<(Attrs, Content<'a>)> {
    let (started, handle) = (epoch_seconds(), at.sftp.open(&at.path, OpenMode::Read).await?);
    // A log that is being written has grown since, and a second attempt would take no shortcut.
    let is_assumed = assumes && listed.size > SMALL && !is_recent(listed, started);
    let opened = if listed.size <= SMALL {
        let length = if listed.size == 0 { MAX_UNSIZED } else { listed.size };
        let read = handle.read(0, length, listed.size);
        let (content, attrs) = tokio::try_join!(biased; read, current_attrs(&handle, listed))?;
        if attrs.size == listed.size {
            if content.len() as u64 == MAX_UNSIZED {
                return Err(too_large(&at.path));
            }
            return Ok((attrs, Content::Whole(content.into())));
        }
        attrs
    } else if is_assumed {
        listed
    } else {
        current_attrs(&handle, listed).await?
    };
    let origin = Origin::Remote { host: at.host, handle, opened, started, is_assumed };
    Ok((opened, Content::Large(Large { size: opened.size, origin })))
}

fn is_recent(file: Attrs, now: u64) -> bool {
    u64::from(file.mtime) + SAME_SECOND >= now
}

/// A server that cannot describe an open file leaves us with the listing.
async fn current_attrs(handle: &Handle, listed: Attrs) -> Result<Attrs> {
    match handle.stat().await {
        Err(error) if error.kind() != ErrorKind::Disconnected => Ok(listed),
        attrs => attrs,
    }
}

impl Content<'_> {
    pub fn size(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.len() as u64,
            Self::Large(large) => large.size,
        }
    }
}

impl Large<'_> {
    fn name(&self) -> String {
        match &self.origin {
            Origin::Local { path, .. } => local::text(path),
            Origin::Remote { handle, .. } => handle.path.clone(),
        }
    }

    /// The most that one [`Large::read`] should ask for.
    pub fn chunk(&self) -> usize {
        match &self.origin {
            Origin::Local { .. } => usize::MAX,
            Origin::Remote { handle, .. } => handle.sftp.read_chunk,
        }
    }

    /// Fails, in a way that starts the copy again, if the file is not what it was assumed to be.
    pub async fn confirm(&self) -> Result<()> {
        if let Origin::Remote { handle, opened, is_assumed: true, .. } = &self.origin {
            let now = current_attrs(handle, *opened).await?;
            if now != *opened {
                return Err(changed(&handle.path).with_source(Contention));
            }
        }
        Ok(())
    }

    pub async fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        match &self.origin {
            Origin::Local { file, path, .. } => {
                let (file, mut data) = (file.clone(), vec![0; length]);
                let read = move || sys::fs::read_exact_at(&file, &mut data, offset).map(|()| data);
                blocking(read).await.map(Bytes::from).map_err(|error| unreadable(path, error))
            }
            Origin::Remote { handle, .. } => match handle.read_chunk(offset, length).await? {
                data if data.len() < length => Err(changed(&handle.path)),
                data => Ok(data),
            },
        }
    }

    /// Whether it is on a host, and so new that another write might leave its time as it is.
    pub fn is_recent(&self) -> bool {
        matches!(&self.origin, Origin::Remote { opened, started, .. }
            if is_recent(*opened, *started))
    }

    /// Whether it may have been written to since it was opened. To be asked behind the last read.
    pub async fn was_touched(&self) -> Result<bool> {
        match &self.origin {
            Origin::Local { file, stamp, path } => {
                let now = file.metadata().map_err(|error| unreadable(path, error))?;
                Ok(sys::fs::stamp(&now) != *stamp)
            }
            Origin::Remote { handle, opened, .. } => {
                let now = current_attrs(handle, *opened).await?;
                Ok(self.is_recent() || (now.size, now.mtime) != (opened.size, opened.mtime))
            }
        }
    }

    /// Fails unless the source begins with the bytes whose SHA-256 `copy` gives, as a log does that
    /// has only grown.
    pub async fn check(
        &self,
        copy: impl Future<Output = Result<Option<String>>>,
        was_touched: bool,
    ) -> Result<()> {
        let size = self.size;
        let agrees = match &self.origin {
            Origin::Local { file, path, .. } => {
                let (here, copy) = tokio::try_join!(local::digest(file, path, size), copy)?;
                copy.is_some() && here == copy
            }
            Origin::Remote { host, handle, .. } => {
                let by_shell = host.fs.digest_by_shell(&handle.path, size, true);
                let (there, copy) = tokio::try_join!(by_shell, copy)?;
                // The shell goes by the name, which may have passed to another file.
                copy.is_some()
                    && (copy == there
                        || copy == Some(host.fs.digest_of_open(handle, size, size).await?))
            }
        };
        match agrees {
            true => Ok(()),
            false if was_touched => Err(changed(&self.name())),
            false => Err(differs(&self.name())),
        }
    }
}

pub(super) fn differs(path: &str) -> Error {
    err!(Io, "the copy of {path:?} differs from its source, and was discarded")
        .with_effect(crate::Effect::Nothing)
}
