//! Removing a file or a tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::{self, StreamExt};
use serde::{Deserialize, Serialize};

use super::admit::Reach;
use super::context::Fs;
use crate::error::{Effect, Error, ErrorKind, Result, bail};
use crate::policy::Action;
use crate::remote_path::{is_within, join, split, without_final_slash};
use crate::sftp::{FileType, Found, Sftp, add_entry};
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
    recursive: bool,
}

awaitable!(Remove => Removed);

impl Remove {
    pub(super) fn new(fs: Fs, path: String) -> Self {
        Self { fs, path: without_final_slash(&path), recursive: false }
    }

    /// Removes a directory with all that is in it. No symlink is followed, and a tree that
    /// holds a mount point is refused.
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
        let path = fs.absolute(sftp, &self.path).await?;
        let plan = fs.in_time(sftp, self.plan(sftp, &path)).await;
        let (levels, mut removed) = (plan.map_err(|error| error.with_effect(Effect::Nothing))?, 0);
        for level in levels.into_values().rev() {
            let removals = stream::iter(level).map(|(path, kind): (String, FileType)| async move {
                let result = match kind {
                    FileType::Dir => sftp.remove_dir(&path).await,
                    _ => sftp.remove_file(&path).await,
                };
                result.map_err(|error| (error, path, kind))
            });
            let mut removals = removals.buffer_unordered(REMOVALS_AT_ONCE);
            let mut failure = None;
            while let Some(result) = fs.in_time(sftp, async { Ok(removals.next().await) }).await? {
                removed += u64::from(result.is_ok());
                failure = failure.or(result.err());
            }
            let Some((error, path, kind)) = failure else { continue };
            let error = fs
                .in_time(sftp, async { Ok(self.explain(sftp, error, &path, kind).await) })
                .await?;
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

    async fn explain(&self, sftp: &Arc<Sftp>, error: Error, path: &str, kind: FileType) -> Error {
        if error.kind() != ErrorKind::Io {
            return error;
        }
        match sftp.read_only_fault(split(path).0).await {
            Some(fault) => error.append(format!(". {fault}")),
            None if kind == FileType::Dir && !self.recursive => error
                .with_kind(ErrorKind::Conflict)
                .append(". If the directory is not empty, set recursive"),
            None => error,
        }
    }

    /// What to remove at each depth.
    async fn plan(
        &self,
        sftp: &Arc<Sftp>,
        path: &str,
    ) -> Result<BTreeMap<usize, Vec<(String, FileType)>>> {
        let (attrs, real) =
            tokio::try_join!(biased; sftp.lstat(path), sftp.real_path(path, false))?;
        if attrs.kind == FileType::Dir && (real == "/" || is_within(&sftp.home().await?, &real)) {
            bail!(
                InvalidInput,
                "{real:?} is or holds the root or the home directory, and is never removed. Name \
                 something inside it"
            );
        }
        if matches!(split(path).1, "." | "..") {
            bail!(InvalidInput, "{path:?} ends in a dot. Give the directory's own name");
        }
        // By the real path: removing a link inside the tree could break the given one.
        let mut levels = BTreeMap::from([(0, vec![(real.clone(), attrs.kind)])]);
        if attrs.kind == FileType::Dir && self.recursive {
            for Found { name, attrs } in survey(sftp, &real).await? {
                let level = levels.entry(name.split('/').count()).or_default();
                level.push((join(&real, &name), attrs.kind));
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
