//! The private directory that holds the sockets and files which we share with an `ssh`.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::sys;

/// A socket's path has 104 bytes on some systems, and `ssh` first binds a longer name.
const MAX_PARENT: usize = 56;

/// Makes the directory in the first place where `prepare` succeeds.
pub(super) fn create(prepare: impl Fn(&Path) -> io::Result<()>) -> io::Result<TempDir> {
    let places = [
        Some(std::env::temp_dir()),
        std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from),
        Some("/tmp".into()),
        std::env::home_dir(),
    ];
    // The path goes into arguments in which `ssh` gives other characters a meaning.
    let is_plain = |path: &str| path.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    let fits = |path: &PathBuf| {
        path.is_absolute()
            && path.to_str().is_some_and(|path| path.len() <= MAX_PARENT && is_plain(path))
    };
    let mut failure = io::Error::other("no temporary directory has a short and plain path");
    for parent in places.into_iter().flatten().filter(fits) {
        let made = sys::fs::private_temp_dir_in(&parent, "sshops-ssh-");
        match made.and_then(|directory| prepare(directory.path()).map(|()| directory)) {
            Ok(directory) => return Ok(directory),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
