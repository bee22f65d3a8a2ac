//! Removes what the source lacks, after the copying, and what earlier runs left, before it.

use std::collections::{BTreeSet, HashSet};

use futures::future::try_join_all;
use futures::stream::StreamExt;
use tokio::task::coop::unconstrained;

use super::copier::{Copier, REQUESTS_AT_ONCE};
use super::plan::{Action, Step, by_depth, parents};
use super::side::Side;
use super::tally::Tally;
use super::{local, resume};
use crate::error::{ErrorKind, Result, bail};
use crate::fs::skipped::{NOT_DELETED, Skipped};
use crate::fs::temporary::remove_staged;
use crate::remote_path::join;
use crate::sftp::{FileType, Found};
use crate::util::{blocking, lock, paced};

const REMOVALS_AT_ONCE: usize = 1024;

impl Copier<'_> {
    /// Removes the staged files of earlier runs, except those from which one of `files` can go on.
    pub(super) async fn sweep(&self, actions: &[Action], files: &[&Action]) -> Result<()> {
        let mut keys = HashSet::new();
        for file in files {
            keys.extend(self.resume_key(file)?);
        }
        let mut leftovers: Vec<String> = match self.to {
            Side::Remote(_, root) => {
                let leftovers = actions.iter().filter(|action| action.step == Step::RemoveLeftover);
                leftovers.map(|action| join(root, &action.name)).collect()
            }
            Side::Local(root) => {
                let mut directories = Vec::new();
                for action in actions {
                    if action.step == Step::KeepDirectory {
                        directories.push(local::below(root, &action.name)?);
                    } else if action.name.is_empty() && action.step.copies_file() {
                        directories.extend(root.parent().map(Into::into));
                    }
                }
                let _pause = self.meter.watchdog.pause();
                blocking(move || directories.iter().flat_map(|it| local::leftovers(it)).collect())
                    .await
            }
        };
        leftovers.retain(|path| {
            let key = resume::key_of(path).filter(|key| keys.remove(key));
            key.map(|key| lock(&self.partials).insert(key, path.clone())).is_none()
        });
        for paths in leftovers.chunks(REQUESTS_AT_ONCE) {
            match self.to {
                Side::Remote(host, _) => _ = remove_staged(&host.sftp, paths).await,
                Side::Local(_) => {
                    paths.iter().for_each(|path| _ = local::path(path).map(std::fs::remove_file))
                }
            }
            self.meter.watchdog.note_progress();
        }
        Ok(())
    }

    pub(super) async fn delete(&self, doomed: &[Found], tally: &mut Tally) -> Result<()> {
        if tally.is_incomplete {
            let why = format!("{NOT_DELETED}not every copy succeeded");
            tally.skipped.extend(doomed.iter().map(|found| Skipped::new(&found.name, &why)));
            return Ok(());
        }
        if self.options.dry_run {
            doomed.iter().for_each(|found| tally.deleted.add(&found.name, found.attrs.kind));
            return Ok(());
        }
        self.require_directories(doomed).await?;
        // The directories in which something could not be removed.
        let mut occupied = HashSet::new();
        for mut level in by_depth(doomed, |found| &found.name).into_iter().rev() {
            level.retain(|found| !occupied.contains(&*found.name));
            let level = &level;
            let remove = |index: usize| async move {
                let Found { name, attrs } = level[index];
                (index, async { self.to.at(name)?.remove(attrs.kind).await }.await)
            };
            let mut results = paced(level.len())
                .map(|index| unconstrained(remove(index)))
                .buffer_unordered(REMOVALS_AT_ONCE);
            while let Some((index, removed)) = results.next().await {
                let Found { name, attrs } = level[index];
                self.meter.watchdog.note_progress();
                match removed {
                    Ok(()) => {
                        tally.changed_something = true;
                        tally.deleted.add(name, attrs.kind);
                    }
                    Err(error) if error.kind() == ErrorKind::Disconnected => return Err(error),
                    Err(error) => {
                        occupied.extend(parents(name));
                        tally.skipped.push(Skipped::new(name, format!("{NOT_DELETED}{error}")));
                    }
                }
            }
        }
        Ok(())
    }

    /// The copying may have taken hours, in which a directory can have become a link.
    async fn require_directories(&self, doomed: &[Found]) -> Result<()> {
        let names: BTreeSet<_> = doomed.iter().flat_map(|found| parents(&found.name)).collect();
        for names in Vec::from_iter(names).chunks(REMOVALS_AT_ONCE) {
            let mut looks = Vec::new();
            for name in names {
                let place = self.to.at(name)?;
                looks.push(async move { place.look().await });
            }
            for (name, found) in names.iter().zip(try_join_all(looks).await?) {
                if found.is_some_and(|attrs| attrs.kind != FileType::Dir) {
                    bail!(Conflict, "nothing was deleted: {name:?} is no longer a directory");
                }
            }
            self.meter.watchdog.note_progress();
        }
        Ok(())
    }
}
