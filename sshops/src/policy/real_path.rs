//! The forms in which local paths are compared.

use std::io;
use std::path::{Path, PathBuf};

/// Some file systems ignore letter case.
pub(super) fn folded(path: &Path) -> PathBuf {
    path.as_os_str().to_ascii_lowercase().into()
}

/// `path` made absolute, with symlinks followed. Its last part need not exist.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            match path.read_link() {
                Ok(target) => real_path(&parent.join(target)),
                Err(_) => Ok(real_path(parent)?.join(name)),
            }
        }
        (real, ..) => real,
    }
}
