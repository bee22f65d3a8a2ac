//! Removing a file or a tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::{self, StreamExt};
use serde::{Deserialize, Serialize};

use super::context::{Fs, not_found};
use super::guard::WITH_TREE;
use crate::error::{Effect, Error, ErrorKind, Result, bail};
use crate::policy::{Action, Operation, Reach, Removal, Ticket};
use crate::remote_path::{is_within, join, split, without_final_slash};
use crate::sftp::{Attrs, FileType, Found, Sftp, Target, add_entry};
use crate::util::awaitable;

const REMOVALS_AT_ONCE: usize = 256;

/// What [`Fs::remove`] did.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    had_final_slash: bool,
    recursive: bool,
}

awaitable!(Remove => Removed);

impl Remove {
    pub(super) fn new(fs: Fs, path: String) -> Self {
        Self {
            fs,
            path: without_final_slash(&path),
            had_final_slash: path.ends_with('/'),
            recursive: false,
        }
    }

    /// Removes a directory with all that is in it. No symlink is followed, and a tree that
    /// holds a mount point is refused.
    pub fn recursive(self) -> Self {
        Self { recursive: true, ..self }
    }

    async fn run(self) -> Result<Removed> {
        let detail = self.recursive.then(|| WITH_TREE.to_owned());
        let operation = Operation { detail, ..self.fs.operation(Action::Remove, &self.path)? };
        self.fs.host.gated(operation, |ticket| Box::pin(self.admit_and_remove(ticket))).await
    }

    async fn admit_and_remove(&self, ticket: Ticket) -> Result<Removed> {
        let (fs, reach) = (&self.fs, Reach { follows: false, tree: self.recursive });
        fs.admit(&ticket, vec![ticket.operation.clone()], reach).await?;
        let sftp = &fs.sftp().await?;
        let path = fs.absolute(sftp, &self.path).await?;
        let resolved = fs.resolve_judged(&ticket, sftp, &path, false).await?;
        let plan = sftp.in_time(self.plan(sftp, &path, resolved.target)).await;
        let (levels, mut removed) = (plan.map_err(|error| error.with_effect(Effect::Nothing))?, 0);
        if self.recursive && ticket.wants_look(&ticket.operation) {
            Box::pin(self.look_again(&ticket, sftp, &path, &levels)).await?;
        }
        let holds_open = levels.values().flatten().any(|(_, attrs)| attrs.is_open_to_users());
        let sftp = &fs.careful_if(resolved.is_exposed || holds_open, sftp);
        let at_once = sftp.at_once(REMOVALS_AT_ONCE);
        for level in levels.into_values().rev() {
            let removals = stream::iter(level).map(|(path, Attrs { kind, .. })| async move {
                let result = match kind {
                    FileType::Dir => sftp.remove_dir(&path).await,
                    _ => sftp.remove_file(&path).await,
                };
                result.map_err(|error| (error, path, kind))
            });
            let mut removals = removals.buffer_unordered(at_once);
            let mut failure = None;
            while let Some(result) = sftp.in_time(async { Ok(removals.next().await) }).await? {
                removed += u64::from(result.is_ok());
                failure = failure.or(result.err());
            }
            let Some((error, path, kind)) = failure else { continue };
            let error =
                sftp.in_time(async { Ok(self.explain(sftp, error, &path, kind).await) }).await?;
            let effect = match error.kind() {
                ErrorKind::Disconnected => Effect::Unknown,
                _ if removed > 0 => Effect::Happened,
                _ => Effect::Nothing,
            };
            return Err(match removed {
                0 => error.with_effect(effect),
                _ => error
                    .with_effect(effect)
                    .context(format!("stopped after removing {removed} entries")),
            });
        }
        Ok(Removed { path, removed })
    }

    async fn look_again(
        &self,
        ticket: &Ticket,
        sftp: &Arc<Sftp>,
        named: &str,
        levels: &BTreeMap<usize, Vec<(String, Attrs)>>,
    ) -> Result<()> {
        let mut all = levels.values().flatten();
        let Some((root, _)) = all.next() else { return Ok(()) };
        let below = |(path, attrs): &(String, Attrs)| Found {
            name: path[root.len() + 1..].to_owned(),
            attrs: *attrs,
        };
        let entries = &Vec::from_iter(all.map(below));
        let removal = Removal { sftp: Some(sftp), root, named, entries, destination: None };
        let look = ticket.look_at_removal(
            self.fs.elevation.as_ref(),
            (ticket.operation.clone(), false),
            removal,
        );
        sftp.in_time(look).await.map_err(|error| error.with_effect(Effect::Nothing))?;
        ticket.approve().await
    }

    async fn explain(&self, sftp: &Arc<Sftp>, error: Error, path: &str, kind: FileType) -> Error {
        if error.kind() != ErrorKind::Io {
            return error;
        }
        match sftp.read_only_fault(split(path).0, &error).await {
            Some(fault) => error.append(format!(". {fault}")),
            None if kind == FileType::Dir && !self.recursive => error
                .with_kind(ErrorKind::Conflict)
                .append(". If the directory is not empty, set recursive"),
            None => error,
        }
    }

    async fn holds_home(&self, sftp: &Arc<Sftp>, real: &str) -> Result<bool> {
        let (ours, acting) = tokio::try_join!(sftp.home(), self.fs.acting_home())?;
        Ok(real == "/" || acting.iter().chain([&ours]).any(|home| is_within(home, real)))
    }

    /// What to remove at each depth.
    async fn plan(
        &self,
        sftp: &Arc<Sftp>,
        path: &str,
        Target { path: real, existing }: Target,
    ) -> Result<BTreeMap<usize, Vec<(String, Attrs)>>> {
        let Some(attrs) = existing else { return Err(not_found(path)) };
        if attrs.kind == FileType::Dir && self.holds_home(sftp, &real).await? {
            bail!(
                InvalidInput,
                "{real:?} is or holds the root or the home directory, and is never removed. Name \
                 something inside it"
            );
        }
        if matches!(split(path).1, "." | "..") {
            bail!(InvalidInput, "{path:?} ends in a dot. Give the directory's own name");
        }
        if self.had_final_slash && !matches!(attrs.kind, FileType::Dir | FileType::Symlink) {
            bail!(
                InvalidInput,
                "{real:?} is not a directory. To remove it, leave the final slash out"
            );
        }
        // By the real path: removing a link inside the tree could break the given one.
        let mut levels = BTreeMap::from([(0, vec![(real.clone(), attrs)])]);
        if attrs.kind == FileType::Dir && self.recursive {
            for Found { name, attrs } in survey(sftp, &real).await? {
                let level = levels.entry(name.split('/').count()).or_default();
                level.push((join(&real, &name), attrs));
            }
        }
        Ok(levels)
    }
}

/// All that lies below `root`, if all of it can be removed and none of it belongs elsewhere.
async fn survey(sftp: &Arc<Sftp>, root: &str) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    let walk = sftp.walk(root, |entry| add_entry(&mut found, entry).map(|()| true));
    let (unreadable, mount_table) = tokio::join!(walk, sftp.mount_points());
    let mount = match mount_table {
        Some(mounts) => mounts.into_iter().find(|mount| is_within(mount, root)),
        None => {
            let directories = found.iter().filter(|entry| entry.attrs.kind == FileType::Dir);
            let paths = directories.map(|entry| join(root, &entry.name)).chain([root.to_owned()]);
            sftp.on_other_mounts(split(root).0, paths.collect()).await?.into_iter().next()
        }
    };
    if let Some(mount) = mount {
        bail!(
            Conflict,
            "nothing was removed: {mount:?} is a mount point, and its files may belong elsewhere \
             too. Unmount it first, or name what is inside it"
        );
    }
    if let Some(name) = unreadable?.first() {
        bail!(
            PermissionDenied,
            "nothing was removed: {name:?} below {root:?} cannot be entered. Use sudo"
        );
    }
    Ok(found)
}
