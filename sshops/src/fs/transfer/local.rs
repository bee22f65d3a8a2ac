//! This machine's side of a transfer. Everything here blocks.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};
use tempfile::TempPath;

use super::plan::Listing;
use crate::error::{Effect, Error, ErrorKind, Result};
use crate::fs::skipped::Skipped;
use crate::fs::temporary::{new_staged_path, staged_for};
use crate::sftp::{Attrs, FileType, Found, add_entry};
use crate::{remote_path, sys};

pub(super) const UNREADABLE: &str = "it cannot be read";

/// A local name in the form that remote ones have.
pub(super) fn text(name: impl AsRef<std::ffi::OsStr>) -> String {
    remote_path::from_bytes(sys::fs::name_to_bytes(name.as_ref()))
}

pub(super) fn path(text: &str) -> io::Result<PathBuf> {
    sys::fs::name_from_bytes(remote_path::to_bytes(text).into_owned()).map(PathBuf::from)
}

pub(super) fn below(root: &Path, name: &str) -> Result<PathBuf> {
    match name {
        "" => Ok(root.to_owned()),
        _ => Ok(root.join(path(name).map_err(|error| unusable(&root.join(name), error))?)),
    }
}

pub(super) fn attrs(metadata: &Metadata) -> Attrs {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => FileType::File,
        kind if kind.is_dir() => FileType::Dir,
        kind if kind.is_symlink() => FileType::Symlink,
        _ => FileType::Other,
    };
    let mtime = sys::fs::mtime(metadata).clamp(0, u32::MAX.into()) as u32;
    let (mode, owner) = (sys::fs::mode(metadata), sys::fs::owner(metadata));
    Attrs { kind, size: metadata.len(), mode, mtime, owner }
}

/// The root comes first. Also gives what could not be read.
pub(super) fn walk(root: &Path) -> Result<(Vec<Found>, Vec<Skipped>)> {
    let name = |path: &Path| text(path.strip_prefix(root).unwrap_or(path));
    let (mut found, mut unreadable) = (Vec::new(), Vec::new());
    for entry in walkdir::WalkDir::new(root) {
        match entry.and_then(|entry| {
            Ok(Found { name: name(entry.path()), attrs: attrs(&entry.metadata()?) })
        }) {
            Ok(entry) => add_entry(&mut found, entry)?,
            Err(error) if error.depth() == 0 => {
                return Err(unusable(
                    root,
                    error.into_io_error().unwrap_or(io::ErrorKind::Other.into()),
                ));
            }
            Err(error) => {
                unreadable.push(Skipped::new(name(error.path().unwrap_or(root)), UNREADABLE))
            }
        }
    }
    Ok((found, unreadable))
}

/// What lies below `root` under the names of `source`.
pub(super) fn look_up(root: &Path, source: &[Found]) -> Result<Listing> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let mut listing = Listing::new();
    for Found { name, .. } in source {
        let path = below(root, name)?;
        match path.symlink_metadata() {
            Ok(metadata) => _ = listing.insert(name.clone(), attrs(&metadata)),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {}
            Err(error) => return Err(unusable(&path, error)),
        }
    }
    Ok(listing)
}

/// The SHA-256 of the first `length` bytes. `None` if the file is shorter.
pub(super) fn digest(file: &File, length: u64) -> io::Result<Option<String>> {
    let (mut context, mut block) = (Context::new(&SHA256), vec![0; 64 << 10]);
    for offset in (0..length).step_by(block.len()) {
        let size = (length - offset).min(block.len() as u64) as usize;
        match sys::fs::read_exact_at(file, &mut block[..size], offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        }
        context.update(&block[..size]);
    }
    Ok(Some(hex::encode(context.finish())))
}

/// A hidden name beside `target`.
pub(super) fn staged_path(target: &Path) -> io::Result<PathBuf> {
    let name = new_staged_path(&text(target.file_name().unwrap_or_default()));
    Ok(target.with_file_name(path(&name)?))
}

/// A private file beside `target`. It is locked while it is open, which tells it from a leftover.
pub(super) fn create_staged(target: &Path) -> io::Result<(File, TempPath)> {
    let path = staged_path(target)?;
    let file = sys::fs::private_file().read(true).write(true).create_new(true).open(&path)?;
    // A file system without locks keeps its leftovers.
    let _ = file.try_lock();
    Ok((file, TempPath::try_from_path(path)?))
}

/// Removes the staged files in `directory` whose process has ended.
pub(super) fn remove_leftovers(directory: &Path) {
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        if staged_for(&text(entry.file_name())).is_some()
            && sys::fs::open_no_follow(&entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

pub(super) fn unusable(path: &Path, error: io::Error) -> Error {
    Error::local(format!("cannot use the local path {path:?}"), error)
}

pub(super) fn unreadable(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => changed(&text(path)),
        _ => Error::local(format!("cannot read {path:?}"), error).with_effect(Effect::Nothing),
    }
}

pub(super) fn unwritable(path: &Path, error: io::Error) -> Error {
    let fault = match error.kind() {
        io::ErrorKind::StorageFull => format!(
            ". The disk is full: the file system mounted at {} has no room left",
            mount_point(path).display()
        ),
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
            "; its directory must exist and be writable".to_owned()
        }
        _ => String::new(),
    };
    Error::local(format!("cannot write the local path {path:?}{fault}"), error)
        .with_effect(Effect::Nothing)
}

fn mount_point(path: &Path) -> &Path {
    let mut directories = path.ancestors().skip(1).map(|path| (path, sys::fs::device(path)));
    let Some((first, device)) = directories.next() else { return path };
    directories.take_while(|(_, other)| *other == device).last().map_or(first, |(path, _)| path)
}

pub(super) fn changed(path: &str) -> Error {
    let message =
        format!("{path:?} changed while it was being copied, so the copy was discarded. Try again");
    Error::new(ErrorKind::Conflict, message)
}
