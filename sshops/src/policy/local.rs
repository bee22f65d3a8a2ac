//! Which files on this machine a transfer may touch.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Result, err};

/// The part of this machine that uploads and downloads may use. See
/// [`Rules::local_files`](super::Rules::local_files).
#[derive(Clone, Debug)]
#[must_use]
pub struct LocalFiles {
    roots: Vec<PathBuf>,
    /// The root's own dot-files, such as `.git`, can make programs run.
    spares_dot_files: bool,
    protected: Vec<PathBuf>,
}

impl LocalFiles {
    /// Everything below these directories, except `~/.ssh`.
    pub fn under(roots: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let real = |root: &Path| {
            root.canonicalize()
                .map_err(|error| err!(Config, "the local root {}: {error}", root.display()))
        };
        let roots = roots.into_iter().map(|root| real(root.as_ref())).collect::<Result<_>>()?;
        let mut files = Self { roots, spares_dot_files: false, protected: Vec::new() };
        if let Some(ssh_dir) = std::env::home_dir().map(|home| home.join(".ssh")) {
            // Its entries are often links into a dotfiles checkout.
            let entries =
                ssh_dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            files = entries.chain([ssh_dir]).fold(files, Self::protect);
        }
        Ok(files)
    }

    /// The working directory, unless that is `/` or the home directory. A download writes nothing
    /// into its own dot-files and dot-folders.
    pub fn working_directory() -> Result<Self> {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let root = std::env::current_dir()
            .ok()
            .filter(|root| root.parent().is_some() && Some(root) != home.as_ref());
        Ok(Self { spares_dot_files: true, ..Self::under(root)? })
    }

    /// Keeps transfers away from `path` and what is below it.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.protected.extend(real_path(path.as_ref()).map(|path| folded(&path)));
        self
    }

    pub(super) fn refusal(&self, path: &Path, writes: bool) -> Option<String> {
        let (shown, folded) = (path.display(), folded(path));
        let Some(below_root) = self.roots.iter().find_map(|root| path.strip_prefix(root).ok())
        else {
            let roots: Vec<_> = self.roots.iter().map(|root| root.to_string_lossy()).collect();
            let roots = if roots.is_empty() { "there is none".into() } else { roots.join(", ") };
            return Some(format!(
                "{shown} is outside the local root ({roots}). The owner can add one with \
                 --local-root"
            ));
        };
        if self.protected.iter().any(|protected| folded.starts_with(protected)) {
            Some(format!("{shown} belongs to the SSH setup, the policy or the audit log"))
        } else if writes
            && self.spares_dot_files
            && below_root.as_os_str().as_encoded_bytes().starts_with(b".")
        {
            Some(format!(
                "{shown} is among the working directory's own dot-files. Download into a \
                 subdirectory"
            ))
        } else {
            None
        }
    }
}

/// Some file systems ignore letter case.
fn folded(path: &Path) -> PathBuf {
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
