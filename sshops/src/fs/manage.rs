//! Making directories, and moving.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::context::{Fs, if_found, not_found, validate_mode, with_storage_fault};
use crate::error::{Effect, ErrorKind, Result, bail};
use crate::policy::{Access, Action, Operation, Reach, Ticket};
use crate::remote_path::{split, without_final_slash};
use crate::sftp::{FileType, Sftp, Target};
use crate::util::awaitable;

/// What [`Fs::create_dir`] did.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
        let operation = self.fs.operation(Action::MakeDirectory, &self.path)?;
        self.fs.host.gated(operation, |ticket| Box::pin(self.admit_and_create(ticket))).await
    }

    async fn admit_and_create(&self, ticket: Ticket) -> Result<Created> {
        let fs = &self.fs;
        validate_mode(self.mode)?;
        let operation = ticket.operation.clone();
        fs.admit(&ticket, vec![operation.clone()], Reach::FILE).await?;
        let sftp = fs.sftp().await?;
        let path = fs.absolute(&sftp, &self.path).await?;
        let resolve = || fs.resolve_judged(&ticket, &sftp, &path, true);
        let (resolved, missing) = tokio::join!(resolve(), sftp.in_time(self.missing(&sftp, &path)));
        let (mut missing, mut resolved) = (missing?, resolved?);
        let parents = missing
            .iter()
            .skip(1)
            .map(|parent| Operation { path: Some(parent.clone()), ..operation.clone() });
        ticket.check_paths(fs.elevation.as_ref(), parents.collect(), Reach::FILE).await?;
        ticket.approve().await?;
        // A person may have taken minutes.
        if ticket.has_policy() {
            resolved = resolve().await?;
        }
        // The same directories, by paths that hold no link.
        let mut real = &*resolved.target.path;
        for path in &mut missing {
            real.clone_into(path);
            real = split(real).0;
        }
        let sftp = fs.careful_if(resolved.is_exposed, &sftp);
        sftp.in_time(self.create(&sftp, &missing)).await?;
        Ok(Created { path, changed: !missing.is_empty() })
    }

    /// The directories to make, deepest first.
    async fn missing(&self, sftp: &Sftp, mut path: &str) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        loop {
            let (found, link) = tokio::join!(sftp.stat(path), sftp.read_link(path));
            match if_found(found)? {
                Some(attrs) if attrs.kind == FileType::Dir => return Ok(missing),
                Some(_) => {
                    bail!(Conflict, "{path:?} exists and is not a directory. Move it away first")
                }
                None if link.is_ok() => {
                    bail!(Conflict, "{path:?} is a symlink that leads nowhere. Remove it first")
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

    async fn create(&self, sftp: &Arc<Sftp>, missing: &[String]) -> Result<()> {
        for (depth, path) in missing.iter().enumerate().rev() {
            let mode = self.mode.filter(|_| depth == 0);
            match sftp.make_dir(path, mode.unwrap_or(0o777)).await {
                // Someone else was quicker.
                Err(_) if sftp.stat(path).await.is_ok_and(|attrs| attrs.kind == FileType::Dir) => {}
                Err(error) => {
                    let error = with_storage_fault(sftp, path, error).await;
                    let made_parents =
                        depth + 1 < missing.len() && error.effect() == Effect::Nothing;
                    return Err(if made_parents {
                        error.with_effect(Effect::Happened)
                    } else {
                        error
                    });
                }
                Ok(()) => {
                    if let Some(mode) = mode {
                        let set = sftp.require_mode(path, mode).await;
                        set.map_err(|error| error.with_effect(Effect::Happened))?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// What [`Fs::rename`] did.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
        Self {
            fs,
            from: without_final_slash(&from),
            to: without_final_slash(&to),
            overwrite: false,
            names_directory,
        }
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
        let (operation, this) = (source.clone(), &self);
        let work = |ticket: Ticket| async move {
            fs.admit(
                &ticket,
                vec![source, reading, destination],
                Reach { follows: false, tree: true },
            )
            .await?;
            let sftp = fs.sftp().await?;
            sftp.in_time(this.rename(&ticket, &sftp)).await
        };
        fs.host.gated(operation, work).await
    }

    async fn rename(&self, ticket: &Ticket, sftp: &Arc<Sftp>) -> Result<Moved> {
        let (from, to) = (sftp.absolute(&self.from).await?, sftp.absolute(&self.to).await?);
        if let Some(path) = [&from, &to].into_iter().find(|it| matches!(split(it).1, "." | "..")) {
            bail!(InvalidInput, "{path:?} ends in a dot. Give the directory's own name");
        }
        let resolve = |path| self.fs.resolve_judged(ticket, sftp, path, false);
        let (old, new) = tokio::try_join!(biased; resolve(&from), resolve(&to))?;
        let sftp = &self.fs.careful_if(old.is_exposed || new.is_exposed, sftp);
        let (old, new) = (old.target, new.target);
        if old.existing.ok_or_else(|| not_found(&from))?.kind != FileType::Dir
            && self.names_directory
        {
            bail!(
                InvalidInput,
                "{:?} ends in a slash, but {from:?} is no directory. Give the full new name",
                self.to.clone() + "/"
            );
        }
        if old.path != new.path && new.existing.is_some() && leads_to(sftp, &old, &new.path).await {
            bail!(
                Conflict,
                "{from:?} is a symlink to {to:?}, and would replace the very file that it leads to"
            );
        }
        let renamed = match new.existing {
            Some(_) if !self.overwrite => {
                bail!(Conflict, "{to:?} exists. Give the full new name, or set overwrite")
            }
            Some(_) => sftp.replace(&old.path, &new.path).await,
            None => sftp.rename(&old.path, &new.path).await,
        };
        // A rename does nothing where both names are hard links to one file.
        if renamed.is_ok()
            && old.existing == new.existing
            && old.path.to_lowercase() != new.path.to_lowercase()
            && if_found(sftp.lstat(&old.path).await)? == old.existing
        {
            bail!(
                Conflict,
                "{from:?} and {to:?} are one file, so nothing was moved. Remove {from:?} instead"
            );
        }
        match renamed {
            Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::InvalidInput) => {
                let hint = sftp.storage_fault(split(&to).0, &error).await;
                let hint = hint.as_deref().unwrap_or(
                    "A move cannot cross file systems (use mv in a command), go into itself, or \
                     replace a directory that holds files",
                );
                Err(error
                    .with_kind(ErrorKind::Io)
                    .with_effect(Effect::Nothing)
                    .append(format!(". {hint}")))
            }
            Err(error) if error.kind() == ErrorKind::Unsupported && self.overwrite => {
                Err(error.with_effect(Effect::Nothing).append(". Remove it first"))
            }
            renamed => renamed.map(|()| Moved { from, to }),
        }
    }
}

async fn leads_to(sftp: &Sftp, link: &Target, path: &str) -> bool {
    link.existing.is_some_and(|found| found.kind == FileType::Symlink)
        && sftp.real_path(&link.path, true).await.is_ok_and(|real| real == path)
}
