//! Copies of files and trees: to a host, from a host, and between two.

mod ajar;
mod archive;
mod attribute_shell;
mod batch;
mod blocks;
mod copier;
mod courier;
mod delete;
mod delta;
mod directories;
mod download;
mod extras;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod holes;
mod inodes;
mod inquiry;
mod intent;
mod links;
mod local;
mod local_tree;
mod masked_copy;
mod meter;
mod mounted;
mod pace;
mod permit;
mod plan;
mod protected;
mod prune;
mod query;
mod quick_check;
mod rebuild;
mod refine;
mod remarks;
mod remote;
mod resume;
mod run;
mod schedule;
mod side;
mod source;
mod stream;
mod survey;
mod tally;
mod tree;
mod unfit;
mod upload;
mod view;

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) use local_tree::list_local_tree;
pub use meter::Progress;

use crate::fs::context::Fs;
use crate::fs::skipped::Skipped;
use crate::util::awaitable;

impl Fs {
    /// Copies a file or a tree to the host. `remote` names the copy itself; only a file that is
    /// copied to an existing directory lands inside it.
    pub fn upload(&self, local: impl Into<PathBuf>, remote: impl Into<String>) -> Transfer {
        Transfer::new(End::Local(local.into()), End::Remote(self.clone(), remote.into()))
    }

    /// Copies a file or a tree from the host. `local` is read as `remote` is in [`Fs::upload`].
    pub fn download(&self, remote: impl Into<String>, local: impl Into<PathBuf>) -> Transfer {
        Transfer::new(End::Remote(self.clone(), remote.into()), End::Local(local.into()))
    }

    /// Copies a file or a tree from this host to another, through this machine's memory. The hosts
    /// need not reach each other. `to` is read as `remote` is in [`Fs::upload`].
    pub fn copy_to(&self, from: impl Into<String>, other: &Fs, to: impl Into<String>) -> Transfer {
        Transfer::new(End::Remote(self.clone(), from.into()), End::Remote(other.clone(), to.into()))
    }
}

/// What a [`Transfer`] did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Transferred {
    /// How many regular files were copied.
    pub files: u64,
    /// Their size together, less what a broken transfer had already brought.
    pub bytes: u64,
    /// The bytes that crossed the link for their content.
    #[serde(default)]
    pub sent: u64,
    /// The time taken, in seconds.
    pub duration: f64,
    /// What was left out. The unchanged files come last.
    pub skipped: Vec<Skipped>,
    /// What files may have lost, named as in [`Written`](crate::fs::Written), and `mtime`, `owner` and `holes`.
    #[serde(deserialize_with = "crate::unchecked::Unchecked::deserialize_names")]
    pub unchecked: Vec<&'static str>,
    /// A file is also mounted elsewhere, and was written as for [`Written`](crate::fs::Written).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mounted: bool,
    /// What is new, as paths below the copy. An empty directory is named with a final slash.
    #[serde(default)]
    pub added: Vec<String>,
    /// What was replaced, or got another mode.
    #[serde(default)]
    pub updated: Vec<String>,
    /// What was removed, named as in `added`.
    #[serde(default)]
    pub deleted: Vec<String>,
    /// How many names were excluded. A directory counts as one.
    #[serde(default)]
    pub excluded: u64,
    /// Nothing was changed, and all this is what a real run would do.
    #[serde(default)]
    pub dry_run: bool,
    /// How the copy differs from the source, and what else the caller should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// See [`Fs::upload`], [`Fs::download`] and [`Fs::copy_to`].
///
/// Each file arrives whole or not at all. Modes, times, symlinks and empty directories are kept,
/// and a file that is replaced keeps its owner and mode. A file with equal size and time is
/// skipped if that time can be trusted, or else if its content is equal. After a broken link, the
/// next run goes on where a large file stopped.
///
/// ```no_run
/// # async fn run(snow: sshops::Host) -> sshops::Result<()> {
/// let done = snow.fs().upload("site", "/srv/site").gitignore().exclude(["/uploads/"]).delete().await?;
/// println!("{:?} are new, and {:?} are gone", done.added, done.deleted);
/// # Ok(()) }
/// ```
#[must_use = "does nothing until awaited"]
pub struct Transfer {
    from: End,
    to: End,
    options: Options,
    on_progress: Option<meter::Listener>,
}

/// One end, as the caller gave it.
#[derive(Debug)]
pub(super) enum End {
    Local(PathBuf),
    Remote(Fs, String),
}

impl End {
    fn text(&self) -> String {
        match self {
            Self::Local(path) => local::text(path),
            Self::Remote(_, path) => path.clone(),
        }
    }
}

#[derive(Debug, Default)]
struct Options {
    verify: bool,
    exclude: Vec<String>,
    gitignore: bool,
    delete: bool,
    dry_run: bool,
    in_place: bool,
    modes: bool,
    owner: Option<String>,
}

awaitable!(Transfer => Transferred);

impl fmt::Debug for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfer")
            .field("from", &self.from)
            .field("to", &self.to)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

impl Transfer {
    pub(super) fn new(from: End, to: End) -> Self {
        Self { from, to, options: Options::default(), on_progress: None }
    }

    /// Compares each copy's SHA-256 with the source's before it takes its name, and skips only
    /// files whose content is equal.
    pub fn verify(mut self) -> Self {
        self.options.verify = true;
        self
    }

    /// Leaves out what matches, as if these were lines of a `.gitignore` at the top of the tree.
    /// They count before any real one.
    pub fn exclude(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.exclude.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Obeys the `.gitignore` files in the source, and leaves out `.git`.
    pub fn gitignore(mut self) -> Self {
        self.options.gitignore = true;
        self
    }

    /// Removes what the source lacks from the copy, once every file has been copied.
    ///
    /// It spares what is excluded, follows no symlink and crosses no mount. What it had to leave
    /// stands in [`Transferred::skipped`]. It refuses an empty or partly unreadable source, the
    /// system's directories and homes.
    pub fn delete(mut self) -> Self {
        self.options.delete = true;
        self
    }

    /// Changes nothing, and gives the result that a real run would have.
    pub fn dry_run(mut self) -> Self {
        self.options.dry_run = true;
        self
    }

    /// Writes into the files that exist, which keeps their inodes and is not atomic.
    pub fn in_place(mut self) -> Self {
        self.options.in_place = true;
        self
    }

    /// Gives the source's modes also to the files and directories that exist, even if nothing else
    /// differs.
    pub fn modes(mut self) -> Self {
        self.options.modes = true;
        self
    }

    /// Gives all that is copied to a host this owner: `user`, `user:group` or `:group`, by name or id.
    /// That includes what is there already under a name of the source.
    pub fn owner(mut self, owner: impl Into<String>) -> Self {
        self.options.owner = Some(owner.into());
        self
    }

    /// Calls `listener` as bytes arrive, and so often. It must not block.
    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Box::new(listener)), ..self }
    }
}
