//! Works out what `delete` removes, and refuses where that could be a disaster.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::filter::Filter;
use super::plan::{self, Listing, parents};
use super::side::Side;
use super::tree::{self, Tree, Visit};
use super::{local, remote::Remote};
use crate::error::{Result, bail};
use crate::fs::skipped::Skipped;
use crate::fs::temporary::staged_for;
use crate::fs::watchdog::Watchdog;
use crate::remote_path::{is_within, join, split};
use crate::sftp::{Attrs, FileType, Found, mount_points_in};
use crate::sys;

const MOUNT: &str = "it is a mount point, and nothing in it is deleted";
const UNREADABLE: &str = "not deleted: it cannot be read";

#[derive(Default)]
pub(super) struct Pruning {
    /// Sorted by name.
    pub doomed: Vec<Found>,
    /// What stays although it is neither in the source nor excluded.
    pub spared: Vec<Skipped>,
}

pub(super) fn require_source(side: &Side, source: &Tree) -> Result<()> {
    let root = side.root();
    if source.found.first().is_some_and(|root| root.attrs.kind != FileType::Dir) {
        bail!(InvalidInput, "delete is for trees, and {root:?} is no directory. Leave it out");
    }
    if let Some(name) = source.unreadable.iter().min() {
        bail!(
            PermissionDenied,
            "delete needs the whole source, and {name:?} in {root:?} cannot be read. Make it \
             readable, or exclude it"
        );
    }
    if source.found.iter().all(|found| found.attrs.kind == FileType::Dir) {
        bail!(
            InvalidInput,
            "the source {root:?} is empty, or all its files are excluded, so delete would empty \
             the destination. Check the path, or remove the destination instead"
        );
    }
    Ok(())
}

/// Lists the whole destination into `listing`, except what is excluded.
pub(super) async fn survey(
    from: &Side,
    to: &Side,
    source: &Tree,
    filter: &Filter,
    listing: &mut Listing,
    watchdog: &Watchdog,
) -> Result<Pruning> {
    let (root, table) = tokio::try_join!(safe_root(from, to), async { Ok(mount_table(to).await) })?;
    let below_root = |path: &String| Some(path.strip_prefix(&root)?.strip_prefix('/')?.to_owned());
    let mut mounts: BTreeSet<_> = table.iter().flatten().filter_map(below_root).collect();
    let wanted: HashSet<_> = source.found.iter().map(|found| &*found.name).collect();
    // The directories that hold something which stays.
    let mut occupied = HashSet::new();
    let visit = |name: &str, attrs: Attrs| {
        let (directory, part) = split(name);
        // `storage/` is meant to spare a link to a directory as well.
        let is_excluded = || {
            filter.excludes(name, attrs.kind == FileType::Dir)
                || (attrs.kind == FileType::Symlink && filter.excludes(name, true))
        };
        if wanted.contains(name) {
            Visit::Enter
        } else if staged_for(part).is_some() && wanted.contains(directory) {
            Visit::Note
        } else if is_excluded() {
            occupied.insert(directory.to_owned());
            Visit::Pass
        } else if mounts.contains(name) {
            Visit::Note
        } else {
            Visit::Enter
        }
    };
    let unreadable = tree::of_destination(to, &source.found, listing, watchdog, visit).await?;
    if table.is_none() {
        let directories = listing.iter().filter(|(_, attrs)| attrs.kind == FileType::Dir);
        mounts =
            find_mounts(to, &root, directories.map(|(name, _)| name.clone()).collect()).await?;
    }

    let (mut doomed, mut spared) = (Vec::new(), HashMap::new());
    for (name, &attrs) in listing.iter().filter(|(name, _)| !wanted.contains(&***name)) {
        let (directory, part) = split(name);
        let mount = parents(name).chain([&**name]).filter(|name| mounts.contains(*name));
        if let Some(outermost) = mount.min() {
            spared.insert(outermost, MOUNT);
        } else if staged_for(part).is_none() || !wanted.contains(directory) {
            doomed.push(Found { name: name.clone(), attrs });
        }
    }
    let closed = unreadable.iter().filter(|name| !wanted.contains(&***name));
    closed.for_each(|name| _ = spared.entry(name).or_insert(UNREADABLE));
    let stays = occupied.iter().map(String::as_str).chain(spared.keys().copied());
    let stays: HashSet<_> = stays.flat_map(|name| parents(name).chain([name])).collect();
    doomed.retain(|found| !stays.contains(&*found.name));
    doomed.sort();
    let spared = spared.into_iter().map(|(name, why)| Skipped::new(name, why)).collect();
    refuse_other_case(to, &doomed, source, listing).await?;
    plan::bar(listing, &unreadable);
    Ok(Pruning { doomed, spared })
}

/// The destination's real path, if things may be deleted below it.
async fn safe_root(from: &Side, to: &Side) -> Result<String> {
    let (root, is_vital) = match to {
        Side::Local(root) => {
            let home = std::env::home_dir().and_then(|home| sys::fs::canonical(&home).ok());
            let holds_home = home.is_some_and(|home| home.starts_with(root));
            (local::text(root), root.parent().is_none() || holds_home)
        }
        Side::Remote(host, root) => {
            let (root, home) = tokio::try_join!(host.sftp.real_path(root, true), host.sftp.home())?;
            let is_vital =
                root == "/" || is_within(&home, &root) || holds_acting_home(host, &root).await?;
            (root, is_vital)
        }
    };
    if is_vital {
        return Err(vital(&root));
    }
    if let (Side::Remote(origin, source), Side::Remote(host, _)) = (from, to)
        && is_same_machine(origin, host)
        && is_within(&origin.sftp.real_path(source, true).await?, &root)
    {
        bail!(InvalidInput, "the source lies in {root:?}, so delete would remove it. Leave it out");
    }
    Ok(root)
}

/// Whether `root` is or holds the home of the user that `sudo` or `user` has named.
async fn holds_acting_home(host: &Remote, root: &str) -> Result<bool> {
    if host.fs.elevation.is_none() {
        return Ok(false);
    }
    let script = host.fs.script("home", "! cd 2>/dev/null || pwd -P; succeed");
    let home = Box::pin(script.run(host.fs.peer(), 8192)).await?;
    let home = String::from_utf8_lossy(&home);
    Ok(root == "/root" || (!home.is_empty() && is_within(home.trim_end_matches('\n'), root)))
}

pub(super) fn vital(root: &str) -> crate::Error {
    crate::error::err!(
        InvalidInput,
        "{root:?} is or holds the root or the home directory, where delete is refused. Copy to a \
         directory inside it"
    )
}

fn is_same_machine(a: &Remote, b: &Remote) -> bool {
    let (a, b) = (a.fs.peer().config(), b.fs.peer().config());
    (&a.hostname, a.port) == (&b.hostname, b.port)
}

async fn mount_table(side: &Side) -> Option<Vec<String>> {
    match side {
        Side::Local(_) => mount_points_in(&std::fs::read("/proc/self/mountinfo").ok()?),
        Side::Remote(host, _) => host.sftp.mount_points().await,
    }
}

/// Those of the directories `names` that are not on the mount of `root`.
async fn find_mounts(side: &Side, root: &str, names: Vec<String>) -> Result<BTreeSet<String>> {
    match side {
        Side::Local(root) => {
            let device = |name: &str| sys::fs::device(&root.join(Path::new(name)));
            let ours = device("");
            Ok(names.into_iter().filter(|name| device(name) != ours).collect())
        }
        Side::Remote(host, _) => {
            let paths = names.iter().map(|name| join(root, name)).collect();
            let others = host.sftp.on_other_mounts(root, paths).await?;
            Ok(others
                .iter()
                .map(|path| path[root.len()..].trim_start_matches('/').into())
                .collect())
        }
    }
}

/// Where the destination ignores letter case, `README` may be the very file that `readme` is about
/// to be copied to.
async fn refuse_other_case(
    side: &Side,
    doomed: &[Found],
    source: &Tree,
    listing: &Listing,
) -> Result<()> {
    let folded: HashMap<_, _> = doomed.iter().map(|old| (old.name.to_lowercase(), old)).collect();
    for Found { name, .. } in source.found.iter().filter(|_| !folded.is_empty()) {
        if let Some(old) = folded.get(&name.to_lowercase())
            && (side.host().is_none() || !listing.contains_key(name))
            && side.at(name)?.look().await? == Some(old.attrs)
            && side.at(&name.to_uppercase())?.look().await? == Some(old.attrs)
            && side.at(&name.to_lowercase())?.look().await? == Some(old.attrs)
        {
            bail!(
                Conflict,
                "the destination takes {:?} and {name:?} for one name, so delete would remove the \
                 copy. Rename it there first",
                old.name
            );
        }
    }
    Ok(())
}
