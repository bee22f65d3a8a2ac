//! Surveys both sides of a transfer before anything is written.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Direction, Meter, Skipped};
use crate::error::{Error, Result, bail};
use crate::fs::{FileType, if_found, resolve};
use crate::policy::real_local_path;
use crate::remote_path::{self, join, split};
use crate::sftp::{Attrs, Found, Sftp, is_lossy};
use crate::util::blocking;

const MAX_ENTRIES: usize = 1_000_000;
const NOT_UTF8: &str = "its name is not UTF-8";

/// Adds one entry of a tree to a list that has a bound.
pub(in crate::fs) fn collect<T>(entries: &mut Vec<T>, entry: T) -> Result<()> {
    if entries.len() >= MAX_ENTRIES {
        bail!(
            InvalidInput,
            "the tree has more than {MAX_ENTRIES} entries. Take it in parts, or use a command"
        );
    }
    entries.push(entry);
    Ok(())
}

pub(super) struct Item {
    /// Below the roots. Empty for the root itself.
    pub name: String,
    pub source: Attrs,
    /// What is at the destination now. It is of the same kind.
    pub existing: Option<Attrs>,
}

impl Item {
    pub fn looks_unchanged(&self) -> bool {
        self.existing
            .is_some_and(|copy| (copy.size, copy.mtime) == (self.source.size, self.source.mtime))
    }
}

pub(super) struct Plan {
    pub direction: Direction,
    pub local: PathBuf,
    pub remote: String,
    /// Each directory comes before what is in it.
    pub items: Vec<Item>,
    pub skipped: Vec<Skipped>,
}

impl Plan {
    /// `given` is the local path before its links were followed.
    pub async fn survey(
        sftp: &Arc<Sftp>,
        direction: Direction,
        given: &Path,
        local: &Path,
        remote: &str,
        meter: &Meter,
    ) -> Result<Self> {
        let remote = remote_path::absolute(&sftp.home, remote);
        let mut plan = Self {
            direction,
            local: local.to_owned(),
            remote,
            items: Vec::new(),
            skipped: Vec::new(),
        };
        let (mut sources, existing) = match direction {
            Direction::Up => plan.survey_upload(sftp, given, meter).await?,
            Direction::Down => plan.survey_download(sftp, given, meter).await?,
        };
        sources.sort();
        // A server may send one name twice, as a link and as a directory.
        sources.dedup_by(|a, b| a.name == b.name && !is_lossy(&a.name));
        let mut directories = HashSet::new();
        for Found { name, attrs: source } in sources {
            if !name.is_empty() && !directories.contains(split(&name).0) {
                continue;
            }
            let item = Item { existing: existing.get(&name).copied(), name, source };
            let obstacle = match item.existing.filter(|there| there.kind != source.kind) {
                _ if is_lossy(&item.name) => Some(NOT_UTF8),
                _ if source.kind == FileType::Other => Some("it is a FIFO, device or socket"),
                Some(there) if there.kind == FileType::Symlink => {
                    Some("a symlink stands at the destination")
                }
                Some(there) if there.kind == FileType::Dir => {
                    Some("a directory stands at the destination")
                }
                Some(_) => Some("another kind of file stands at the destination"),
                None => None,
            };
            match obstacle {
                Some(why) if item.name.is_empty() => {
                    bail!(InvalidInput, "cannot copy {:?}: {why}", plan.skip(&item, why).path)
                }
                Some(why) => plan.skipped.push(plan.skip(&item, why)),
                None => {
                    directories.extend((source.kind == FileType::Dir).then(|| item.name.clone()));
                    plan.items.push(item);
                }
            }
        }
        Ok(plan)
    }

    async fn survey_upload(
        &mut self,
        sftp: &Arc<Sftp>,
        given: &Path,
        meter: &Meter,
    ) -> Result<(Vec<Found>, HashMap<String, Attrs>)> {
        let (root, busy) = (self.local.clone(), meter.busy());
        let sources;
        (sources, self.skipped) = blocking(move || walk_local(&root)).await?;
        drop(busy);
        let is_tree = sources.first().is_some_and(|root| root.attrs.kind == FileType::Dir);
        let mut target = resolve::target(sftp, &self.remote).await?;
        if !is_tree && target.existing.is_some_and(|attrs| attrs.kind == FileType::Dir) {
            let name = given.file_name().unwrap_or_default().to_string_lossy();
            remote_path::validate(&name)?;
            self.remote = join(&self.remote, &name);
            target = resolve::target(sftp, &self.remote).await?;
        } else if !is_tree && self.remote.ends_with('/') {
            bail!(NotFound, "the directory {:?} does not exist. Make it first", self.remote);
        }
        let mut existing: HashMap<_, _> =
            target.existing.map(|attrs| (String::new(), attrs)).into_iter().collect();
        if is_tree && target.existing.is_some_and(|attrs| attrs.kind == FileType::Dir) {
            let wanted: HashSet<_> = sources.iter().map(|found| &*found.name).collect();
            let unreadable = sftp.walk(&self.remote, |Found { name, attrs }| {
                meter.tick();
                Ok(wanted.contains(&*name) && existing.insert(name, attrs).is_none())
            });
            // What is in there cannot be known, so it must not be overwritten.
            for name in unreadable.await? {
                existing.entry(name).and_modify(|attrs| attrs.kind = FileType::Other);
            }
        }
        Ok((sources, existing))
    }

    async fn survey_download(
        &mut self,
        sftp: &Arc<Sftp>,
        given: &Path,
        meter: &Meter,
    ) -> Result<(Vec<Found>, HashMap<String, Attrs>)> {
        let root = sftp.stat(&self.remote).await?;
        let mut sources = vec![Found { name: String::new(), attrs: root }];
        if root.kind == FileType::Dir {
            let unreadable = sftp.walk(&self.remote, |found| {
                meter.tick();
                collect(&mut sources, found).map(|()| true)
            });
            let unreadable = unreadable.await?.into_iter().filter(|name| !is_lossy(name));
            self.skipped.extend(
                unreadable.map(|path| Skipped { path, reason: "it cannot be read".to_owned() }),
            );
        } else if self.local.is_dir() {
            self.local = real_local_path(&self.local.join(split(&self.remote).1))
                .map_err(|error| unusable(&self.local, error))?;
        } else if given.as_os_str().as_encoded_bytes().ends_with(b"/") {
            bail!(NotFound, "the local directory {given:?} does not exist. Make it first");
        }
        let (local, _busy) = (self.local.clone(), meter.busy());
        blocking(move || {
            let mut existing = HashMap::new();
            for Found { name, .. } in &sources {
                let path = below(&local, name);
                let attrs = path.symlink_metadata().map(|metadata| local_attrs(&metadata));
                // Below something that is no directory, nothing will be copied anyway.
                let attrs = attrs.map_err(|error| {
                    if error.kind() == io::ErrorKind::NotADirectory {
                        io::ErrorKind::NotFound.into()
                    } else {
                        error
                    }
                });
                existing.extend(
                    if_found(attrs.map_err(|error| unusable(&path, error)))?
                        .map(|attrs| (name.clone(), attrs)),
                );
            }
            Ok((sources, existing))
        })
        .await
    }

    pub fn paths(&self, item: &Item) -> (PathBuf, String) {
        (below(&self.local, &item.name), join(&self.remote, &item.name))
    }

    pub fn skip(&self, item: &Item, reason: &str) -> Skipped {
        let path = match self.direction {
            _ if !item.name.is_empty() => item.name.clone(),
            Direction::Up => self.local.to_string_lossy().into_owned(),
            Direction::Down => self.remote.clone(),
        };
        Skipped { path, reason: reason.to_owned() }
    }
}

fn below(root: &Path, name: &str) -> PathBuf {
    if name.is_empty() { root.to_owned() } else { root.join(name) }
}

fn unusable(path: &Path, error: io::Error) -> Error {
    Error::local(format!("cannot use the local path {path:?}"), error)
}

fn local_attrs(metadata: &std::fs::Metadata) -> Attrs {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => FileType::File,
        kind if kind.is_dir() => FileType::Dir,
        kind if kind.is_symlink() => FileType::Symlink,
        _ => FileType::Other,
    };
    let mtime = metadata.mtime().clamp(0, u32::MAX.into()) as u32;
    Attrs {
        kind,
        size: metadata.len(),
        mode: metadata.mode() & 0o7777,
        mtime,
        owner: Some((metadata.uid(), metadata.gid())),
    }
}

/// The root comes first.
fn walk_local(root: &Path) -> Result<(Vec<Found>, Vec<Skipped>)> {
    let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
    let (mut found, mut skipped) = (Vec::new(), Vec::new());
    for entry in walkdir::WalkDir::new(root) {
        match entry.and_then(|entry| {
            Ok(Found { name: name(entry.path()), attrs: local_attrs(&entry.metadata()?) })
        }) {
            Ok(entry) => collect(&mut found, entry)?,
            Err(error) if error.depth() == 0 => {
                return Err(unusable(
                    root,
                    error.into_io_error().unwrap_or(io::ErrorKind::Other.into()),
                ));
            }
            Err(error) => skipped.push(Skipped {
                path: name(error.path().unwrap_or(root)),
                reason: "it cannot be read".to_owned(),
            }),
        }
    }
    Ok((found, skipped))
}
