//! Lists a tree on either side, many directories at a time and without following a symlink.

use std::collections::{HashMap, HashSet, VecDeque};

use futures::FutureExt;
use futures::stream::{FuturesUnordered, StreamExt};

use super::local::UNSEEN;
use super::plan::Listing;
use super::query::Question;
use super::side::Side;
use crate::error::{ErrorKind, Result};
use crate::fs::filter::IsExcluded;
use crate::fs::filter::{Filter, IGNORE_FILE};
use crate::fs::watchdog::Watchdog;
use crate::remote_path::{from_bytes, join, split};
use crate::sftp::{Attrs, FileType, Found, add_entry, is_plain_name, require_room};

const LOCAL_AT_ONCE: usize = 2;
const REMOTE_AT_ONCE: usize = 512;

/// A source, less what is excluded.
#[derive(Default)]
pub(super) struct Tree {
    /// The root comes first.
    pub found: Vec<Found>,
    pub unreadable: Vec<String>,
    pub excluded: u64,
}

fn at_once(side: &Side) -> usize {
    if side.host().is_some() { REMOTE_AT_ONCE } else { LOCAL_AT_ONCE }
}

/// `None` for a directory below the root that cannot be read.
async fn list(
    side: &Side,
    name: &str,
    expected: usize,
    is_excluded: IsExcluded,
    watchdog: &Watchdog,
) -> Result<Option<Vec<(String, Attrs)>>> {
    match side.at(name)?.list(expected, is_excluded, watchdog).await {
        Ok(mut entries) => {
            entries.retain(|(part, _)| part != "." && part != "..");
            Ok(Some(entries))
        }
        Err(error)
            if name.is_empty()
                || matches!(error.kind(), ErrorKind::Disconnected | ErrorKind::InvalidInput) =>
        {
            Err(error)
        }
        Err(_) => Ok(None),
    }
}

/// What lies below the root, which is a directory. `filter` learns the `.gitignore` files on the way.
pub(super) async fn of_source(
    side: &Side,
    filter: &mut Filter,
    watchdog: &Watchdog,
) -> Result<Tree> {
    let (obeys_git, given) = (filter.obeys_git, &filter.given());
    let read = |directory: String| async move {
        let listed = async {
            let entries = list(side, &directory, 0, given.within(&directory), watchdog).await?;
            let mut rules = None;
            if let Some((_, file)) = entries.iter().flatten().find(|(part, _)| part == IGNORE_FILE)
                && obeys_git
                && file.kind == FileType::File
            {
                let place = side.at(&join(&directory, IGNORE_FILE))?;
                rules = Some(place.read_ignore_file(file.size).await?);
            }
            Result::Ok((entries, rules))
        };
        let listed = listed.await;
        (directory, listed)
    };
    let mut tree = Tree::default();
    let (mut waiting, mut reading) = (VecDeque::from([String::new()]), FuturesUnordered::new());
    // The answer for a directory that was foreseen counts only once its parent's has named it.
    let (mut due, mut asked) = (HashSet::from([String::new()]), HashSet::new());
    let (mut answers, mut early) = (Vec::new(), HashMap::new());
    let (mut foreseen, takes_all) = (Box::pin(foresee(side).fuse()), filter.is_empty());
    while !due.is_empty() {
        let room = waiting.len().min(at_once(side) - reading.len());
        reading.extend(waiting.drain(..room).map(read));
        let (directory, listed) = match answers.pop() {
            Some(answer) => answer,
            None => tokio::select! {
                biased;
                names = &mut foreseen, if takes_all && !asked.is_empty() => {
                    waiting.extend(names.into_iter().filter(|name| asked.insert(name.clone())));
                    continue;
                }
                next = reading.next() => if let Some(next) = next { next } else { break },
            },
        };
        if !due.remove(&directory) {
            early.insert(directory, listed);
            continue;
        }
        let (entries, rules) = listed?;
        rules.map_or(Ok(()), |rules| filter.add_file(&directory, &rules))?;
        let Some(entries) = entries else {
            tree.unreadable.push(directory);
            continue;
        };
        for (part, attrs) in entries {
            let name = join(&directory, &part);
            if !is_plain_name(&part, &name) {
                add_entry(&mut tree.unreadable, name)?;
            } else if filter.excludes(&name, attrs.kind == FileType::Dir) {
                tree.excluded += 1;
            } else {
                if attrs.kind == FileType::Dir && due.insert(name.clone()) {
                    answers.extend(early.remove_entry(&name));
                    waiting.extend(asked.insert(name.clone()).then(|| name.clone()));
                }
                add_entry(&mut tree.found, Found { name, attrs })?;
            }
        }
    }
    // A server that names a directory twice may leave the second without an answer.
    tree.unreadable.extend(due);
    tree.found.retain(|found| side.host().is_some() || found.attrs != UNSEEN);
    Ok(tree)
}

/// The directories that a host's shell sees, so that they need not be listed level by level.
async fn foresee(side: &Side) -> Vec<String> {
    let Side::Remote(host, root) = side else { return Vec::new() };
    if !host.query_shells.are_standing_by() {
        return Vec::new();
    }
    host.query_shells.stand_by(&host.fs, 1);
    let question = Question { topic: "directories", root, names: &["."], bytes: 0, answer_size: 0 };
    let said = host.ask(question).await.ok().and_then(|mut said| said.take("directories").ok());
    let printed = from_bytes(&said.unwrap_or_default().body);
    let names = printed.lines().filter_map(|line| line.strip_prefix("./"));
    let is_plain = |name: &&str| name.split('/').all(|part| is_plain_name(part, name));
    names.filter(is_plain).map(str::to_owned).collect()
}

/// Adds those of the `mounts` below a host's root that its server could not list.
pub(super) async fn add_dead_mounts(
    side: &Side,
    mut mounts: Vec<String>,
    filter: &Filter,
    tree: &mut Tree,
) -> Result<()> {
    let (Side::Remote(host, root), false) = (side, mounts.is_empty()) else { return Ok(()) };
    let found: HashSet<_> = tree.found.iter().map(|found| &*found.name).collect();
    mounts.retain(|name| {
        let directory = split(name).0;
        (directory.is_empty() || found.contains(directory))
            && !found.contains(&**name)
            && !filter.excludes(name, true)
    });
    tree.unreadable.extend(host.sftp.unlistable(root, mounts).await?);
    Ok(())
}

/// What becomes of an entry of the destination.
pub(super) enum Visit {
    Pass,
    Note,
    /// Note it, and list it if it is a directory.
    Enter,
}

/// Adds what lies below the destination's root to `listing`, and gives the directories that could
/// not be read.
///
/// The directories of `source` are all asked for at once, and not level by level. An answer counts
/// only once its parent's shows that the name is a directory, and no link.
pub(super) async fn of_destination(
    side: &Side,
    source: &[Found],
    listing: &mut Listing,
    watchdog: &Watchdog,
    mut visit: impl FnMut(&str, Attrs) -> Visit,
) -> Result<Vec<String>> {
    let mut sizes: HashMap<&str, usize> = HashMap::from([("", 0)]);
    source.iter().skip(1).for_each(|found| *sizes.entry(split(&found.name).0).or_default() += 1);
    let mut waiting = Vec::from_iter(sizes.keys().map(|&name| name.to_owned()));
    waiting.sort();
    let mut waiting = VecDeque::from(waiting);
    let read = |name: String| {
        let expected = sizes.get(&*name).copied().unwrap_or(0);
        async move {
            list(side, &name, expected, Box::new(|_| false), watchdog)
                .await
                .map(|entries| (name, entries))
        }
    };
    let (mut reading, mut unreadable) = (FuturesUnordered::new(), Vec::new());
    let (mut entered, mut early) = (HashSet::from([String::new()]), HashMap::new());
    loop {
        let room = waiting.len().min(at_once(side) - reading.len());
        reading.extend(waiting.drain(..room).map(read));
        let Some(next) = reading.next().await else { return Ok(unreadable) };
        let mut answers = vec![next?];
        while let Some((directory, entries)) = answers.pop() {
            if !entered.contains(&directory) {
                early.insert(directory, entries);
                continue;
            }
            let Some(entries) = entries else {
                unreadable.push(directory);
                continue;
            };
            for (part, attrs) in entries {
                let name = join(&directory, &part);
                match is_plain_name(&part, &name).then(|| visit(&name, attrs)) {
                    None | Some(Visit::Pass) => continue,
                    Some(Visit::Enter)
                        if attrs.kind == FileType::Dir && entered.insert(name.clone()) =>
                    {
                        answers.extend(early.remove_entry(&name));
                        waiting.extend((!sizes.contains_key(&*name)).then(|| name.clone()));
                    }
                    Some(_) => {}
                }
                require_room(listing.len())?;
                listing.insert(name, attrs);
            }
        }
    }
}
