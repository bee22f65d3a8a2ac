//! Making directories, moving and removing.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::{self, StreamExt};
use serde::Serialize;

use super::admit::Reach;
use super::{FileType, Fs, if_found, resolve, transfer, validate_mode};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::policy::{Access, Action, Operation};
use crate::remote_path::{self, absolute, split};
use crate::sftp::{Change, Found, Sftp, is_lossy};
use crate::util::awaitable;

const REMOVALS_AT_ONCE: usize = 256;

/// What [`Fs::create_dir`] did.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Created {
    /// The absolute path.
    pub path: String,
    /// `false` if the directory existed, and was left as it is.
    pub changed: bool,
}

/// See [`Fs::create_dir`].
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct CreateDir {
    fs: Fs,
    path: String,
    parents: bool,
    mode: Option<u32>,
}

awaitable!(CreateDir => Created);

impl CreateDir {
    pub(super) fn new(fs: Fs, path: String) -> Self {
        Self { fs, path, parents: false, mode: None }
    }

    /// Also makes missing parents, with the umask's mode.
    pub fn parents(self) -> Self {
        Self { parents: true, ..self }
    }

    /// The new directory's mode, whatever the umask.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }

    async fn run(self) -> Result<Created> {
        let fs = &self.fs;
        let mut ticket = fs.host.begin(fs.operation(Action::MakeDirectory, &self.path)?)?;
        let result = async {
            validate_mode(self.mode)?;
            let operation = ticket.operation.clone();
            fs.check(&mut ticket, vec![operation.clone()], Reach::FILE).await?;
            let sftp = fs.sftp().await?;
            let path = absolute(&sftp.home, &self.path);
            let missing = fs.in_time(&sftp, self.missing(&sftp, &path)).await?;
            let parents = missing
                .iter()
                .skip(1)
                .map(|parent| Operation { path: Some(parent.clone()), ..operation.clone() });
            fs.check(&mut ticket, parents.collect(), Reach::FILE).await?;
            ticket.approve().await?;
            fs.in_time(&sftp, self.create(&sftp, &missing)).await?;
            Ok(Created { path, changed: !missing.is_empty() })
        };
        let result = result.await;
        ticket.end(result)
    }

    /// The directories to make, deepest first.
    async fn missing(&self, sftp: &Sftp, mut path: &str) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        loop {
            match if_found(sftp.stat(path).await)? {
                Some(attrs) if attrs.kind == FileType::Dir => return Ok(missing),
                Some(_) => {
                    bail!(Conflict, "{path:?} exists and is not a directory. Move it away first")
                }
                None if path == "/" || (!self.parents && !missing.is_empty()) => {
                    bail!(
                        NotFound,
                        "the parent directory {path:?} does not exist. Set parents to make it too"
                    )
                }
                None => missing.push(path.to_owned()),
            }
            path = split(path).0;
        }
    }

    async fn create(&self, sftp: &Sftp, missing: &[String]) -> Result<()> {
        for (depth, path) in missing.iter().enumerate().rev() {
            let mode = self.mode.filter(|_| depth == 0);
            match sftp.make_dir(path, mode.unwrap_or(0o777)).await {
                // Someone else was quicker.
                Err(_) if sftp.stat(path).await.is_ok_and(|attrs| attrs.kind == FileType::Dir) => {}
                Err(error) => return Err(error),
                Ok(()) => {
                    if let Some(mode) = mode {
                        sftp.change(path, Change::Mode(mode)).await?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// What [`Fs::rename`] did.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Moved {
    /// The old absolute path.
    pub from: String,
    /// The new absolute path.
    pub to: String,
}

/// See [`Fs::rename`].
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct Rename {
    fs: Fs,
    from: String,
    to: String,
    overwrite: bool,
    /// `to` was given with a final slash.
    names_directory: bool,
}

awaitable!(Rename => Moved);

impl Rename {
    pub(super) fn new(fs: Fs, from: String, to: String) -> Self {
        let names_directory = to.ends_with('/');
        Self { fs, from: itself(from), to: itself(to), overwrite: false, names_directory }
    }

    /// Replaces what is at the new name, where that would be an error.
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    async fn run(self) -> Result<Moved> {
        let fs = &self.fs;
        let overwrite = if self.overwrite { ", overwriting" } else { "" };
        let source = Operation {
            detail: Some(format!("from {} to {}{overwrite}", self.from, self.to)),
            ..fs.operation(Action::Move, &self.from)?
        };
        let destination =
            Operation { path: fs.operation(Action::Move, &self.to)?.path, ..source.clone() };
        // Under its new name the content might be readable.
        let reading = Operation { access: Access::Read, ..source.clone() };
        let mut ticket = fs.host.begin(source.clone())?;
        let result = async {
            fs.check(
                &mut ticket,
                vec![source, reading, destination],
                Reach { follows: false, tree: true },
            )
            .await?;
            ticket.approve().await?;
            let sftp = fs.sftp().await?;
            fs.in_time(&sftp, self.rename(&sftp)).await
        };
        let result = result.await;
        ticket.end(result)
    }

    async fn rename(&self, sftp: &Sftp) -> Result<Moved> {
        let (from, to) = (absolute(&sftp.home, &self.from), absolute(&sftp.home, &self.to));
        let (source, existing) = tokio::join!(sftp.lstat(&from), sftp.lstat(&to));
        if source?.kind != FileType::Dir && self.names_directory {
            bail!(
                InvalidInput,
                "{:?} ends in a slash, but {from:?} is no directory. Give the full new name",
                self.to.clone() + "/"
            );
        }
        let renamed = match if_found(existing)? {
            Some(_) if !self.overwrite => {
                bail!(Conflict, "{to:?} exists. Give the full new name, or set overwrite")
            }
            Some(_) => sftp.replace(&from, &to).await,
            None => sftp.rename(&from, &to).await,
        };
        match renamed {
            Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::InvalidInput) => {
                bail!(
                    Io,
                    "{error}. A move cannot cross file systems (use mv in a command), go into \
                     itself, or replace a directory that holds files"
                )
            }
            renamed => renamed.map(|()| Moved { from, to }),
        }
    }
}

/// Without a final slash, which would make the host follow a symlink.
fn itself(path: String) -> String {
    let (directory, name) = split(&path);
    remote_path::join(directory, name)
}

/// What [`Fs::remove`] did.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Removed {
    /// The absolute path.
    pub path: String,
    /// How many files, links and directories were removed.
    pub removed: u64,
}

/// See [`Fs::remove`].
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct Remove {
    fs: Fs,
    path: String,
    recursive: bool,
}

awaitable!(Remove => Removed);

impl Remove {
    pub(super) fn new(fs: Fs, path: String) -> Self {
        Self { fs, path: itself(path), recursive: false }
    }

    /// Removes a directory with all that is in it. No symlink is followed.
    pub fn recursive(self) -> Self {
        Self { recursive: true, ..self }
    }

    async fn run(self) -> Result<Removed> {
        self.fs
            .guarded(
                Action::Remove,
                &self.path,
                Reach { follows: false, tree: self.recursive },
                self.remove(),
            )
            .await
    }

    async fn remove(&self) -> Result<Removed> {
        let (fs, sftp) = (&self.fs, &self.fs.sftp().await?);
        let path = absolute(&sftp.home, &self.path);
        let (levels, mut removed) = (fs.in_time(sftp, self.plan(sftp, &path)).await?, 0);
        for level in levels.into_values().rev() {
            let removals = stream::iter(level).map(|(path, is_dir): (String, bool)| async move {
                match is_dir {
                    true => sftp
                        .remove_dir(&path)
                        .await
                        .map_err(|error| not_empty(error, self.recursive)),
                    false => sftp.remove_file(&path).await,
                }
            });
            let mut removals = removals.buffer_unordered(REMOVALS_AT_ONCE);
            let mut failure = None;
            while let Some(result) = fs.in_time(sftp, async { Ok(removals.next().await) }).await? {
                removed += u64::from(result.is_ok());
                failure = failure.or(result.err());
            }
            match failure {
                Some(error) if removed > 0 => {
                    return Err(error.context(format!("stopped after removing {removed} entries")));
                }
                Some(error) => return Err(error),
                None => {}
            }
        }
        Ok(Removed { path, removed })
    }

    /// What to remove at each depth, and whether it is a directory.
    async fn plan(
        &self,
        sftp: &Arc<Sftp>,
        path: &str,
    ) -> Result<BTreeMap<usize, Vec<(String, bool)>>> {
        let (attrs, real) =
            tokio::try_join!(biased; sftp.lstat(path), resolve::real(sftp, path, false))?;
        if real == "/" || format!("{}/", sftp.home).starts_with(&format!("{real}/")) {
            bail!(
                InvalidInput,
                "{real:?} is or holds the root or the home directory, and is never removed. Name \
                 something inside it"
            );
        }
        if matches!(split(path).1, "." | "..") {
            bail!(InvalidInput, "{path:?} ends in a dot. Give the directory's own name");
        }
        let is_dir = attrs.kind == FileType::Dir;
        let (mut levels, mut found) =
            (BTreeMap::from([(0, vec![(path.to_owned(), is_dir)])]), Vec::new());
        if is_dir && self.recursive {
            let unreadable = sftp
                .walk(path, |entry| transfer::collect(&mut found, entry).map(|()| true))
                .await?;
            if let Some(Found { name, .. }) = found.iter().find(|entry| is_lossy(&entry.name)) {
                bail!(
                    Unsupported,
                    "nothing was removed: the name {name:?} is not UTF-8, and SFTP cannot address \
                     it here. Use rm in a command"
                );
            }
            if let Some(name) = unreadable.first() {
                bail!(
                    PermissionDenied,
                    "nothing was removed: {name:?} below {path:?} cannot be entered. Use sudo"
                );
            }
        }
        for Found { name, attrs } in found {
            levels
                .entry(name.split('/').count())
                .or_default()
                .push((remote_path::join(path, &name), attrs.kind == FileType::Dir));
        }
        Ok(levels)
    }
}

fn not_empty(error: Error, recursive: bool) -> Error {
    match error.kind() {
        ErrorKind::Io if !recursive => Error::new(
            ErrorKind::Conflict,
            format!("{error}. If the directory is not empty, set recursive"),
        ),
        _ => error,
    }
}
