//! Follows symlinks, also to a file that does not exist yet.

use super::{FileType, if_found};
use crate::error::{ErrorKind, Result, bail};
use crate::remote_path::{self, join, split};
use crate::sftp::{Attrs, Sftp};

/// As in Linux.
const MAX_LINKS: usize = 40;

/// Where a write to some path ends up.
pub(super) struct Target {
    /// Its last part is no symlink.
    pub path: String,
    pub existing: Option<Attrs>,
}

/// One round trip for each link on the way, and one more.
pub(super) async fn target(sftp: &Sftp, path: &str) -> Result<Target> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let (directory, name) = split(&path);
        let (existing, link, real_directory) =
            tokio::join!(sftp.lstat(&path), sftp.read_link(&path), sftp.real_path(directory));
        let existing = if_found(existing)?;
        let directory = real_directory
            .ok()
            .filter(|real| !crate::sftp::is_lossy(real))
            .unwrap_or_else(|| directory.to_owned());
        if existing.is_none_or(|attrs| attrs.kind != FileType::Symlink) {
            return Ok(Target { path: join(&directory, name), existing });
        }
        let link = link?;
        remote_path::validate(&link)?;
        path = if link.starts_with('/') { link } else { join(&directory, &link) };
    }
    bail!(InvalidInput, "{path:?} is in a loop of symlinks")
}

/// The path with every link followed, except one at its end unless `follows`.
pub(super) async fn real(sftp: &Sftp, path: &str, follows: bool) -> Result<String> {
    // The kernel follows a link before a final slash or dot whatever the call is.
    let follows = follows || path.ends_with('/') || matches!(split(path).1, "." | "..");
    let (mut existing, mut missing) = (path.to_owned(), String::new());
    let mut resolve = follows;
    for _ in 0..4096 {
        if resolve {
            match sftp.real_path(&existing).await {
                Ok(real) => return Ok(join(&real, &missing)),
                Err(error) if error.kind() == ErrorKind::Disconnected || existing == "/" => {
                    return Err(error);
                }
                Err(_) => {}
            }
            // A link to something that is missing.
            if sftp.read_link(existing.trim_end_matches('/')).await.is_ok() {
                existing = target(sftp, existing.trim_end_matches('/')).await?.path;
            }
        }
        let (directory, name) = split(&existing);
        match name {
            ".." => break,
            "." => {}
            _ => missing = join(name, &missing),
        }
        (existing, resolve) = (directory.to_owned(), true);
    }
    bail!(NotFound, "cannot resolve {path:?}: it leads through a directory that does not exist")
}
