//! Finds a transfer's two roots, lists both sides and makes the plan, before anything is written.

use std::collections::HashSet;
use std::pin::Pin;

use futures::future::maybe_done;

use super::local;
use super::plan::{self, Action, Listing, Step};
use super::prune::{self, Pruning};
use super::remarks::Remarks;
use super::remote::Need;
use super::side::Side;
use super::tree::{self, Tree, Visit};
use super::{End, Options, protected, unfit};
use crate::error::{Result, bail};
use crate::fs::filter::Filter;
use crate::fs::skipped::Skipped;
use crate::fs::temporary::staged_for;
use crate::fs::watchdog::Watchdog;
use crate::policy::real_local_path;
use crate::remote_path::{join, split};
use crate::sftp::{Attrs, FileType, Found, Resolved, Target};
use crate::sys::names::Naming;
use crate::util::{blocking, epoch_seconds};

const UNMATCHED: &str = "exclude matches nothing on either side";

pub(super) struct Survey {
    pub actions: Vec<Action>,
    pub pruning: Pruning,
    /// Parts of the source that could not be listed, or that the destination cannot hold.
    pub unreadable: Vec<Skipped>,
    pub excluded: u64,
    /// The destination's absolute path, before any link in it was followed.
    pub named: String,
    /// The directory in which the destination lies.
    pub parent: Option<Attrs>,
    /// A user other than root could put a link in the way of a change.
    pub is_exposed: bool,
}

pub(super) struct Surveyor<'a> {
    pub from: &'a End,
    pub to: &'a End,
    pub options: &'a Options,
    pub watchdog: &'a Watchdog,
    pub remarks: &'a Remarks,
}

impl Surveyor<'_> {
    /// `to` gets its real path. It moves into the directory that it names, if the source is a single
    /// file.
    pub async fn survey(
        &self,
        (from, listed): (&Side, Option<(Attrs, Tree)>),
        to: &mut Side,
        mut filter: Filter,
    ) -> Result<Survey> {
        let (options, watchdog) = (self.options, self.watchdog);
        let list_source = async {
            if let Some(listed) = listed {
                Ok(listed)
            } else {
                list_source(from, &mut filter, watchdog).await
            }
        };
        let ((root, mut source), mut there) = tokio::try_join!(list_source, destination_root(to))?;
        let naming = if to.host().is_some() { Naming::Posix } else { Naming::HERE };
        let unfit = unfit::set_aside(&mut source.found, naming);
        let is_directory = there.target.existing.is_some_and(|attrs| attrs.kind == FileType::Dir);
        if options.delete {
            prune::require_source(from, &source).await?;
        }
        if root.kind != FileType::Dir {
            there = self.place_file(to, there, is_directory).await?;
        }
        let Resolved { target: Target { path, existing }, parent, is_exposed } = there;
        if existing.is_none() && parent.is_none_or(|parent| parent.kind != FileType::Dir) {
            bail!(NotFound, "the directory {:?} does not exist. Make it first", split(&path).0);
        }
        let named = match to {
            Side::Remote(_, root) => std::mem::replace(root, path),
            Side::Local(_) => path,
        };
        let (to, mut listing) = (&*to, Listing::new());
        listing.extend(existing.map(|attrs| (String::new(), attrs)));
        let mut pruning = Pruning::default();
        if root.kind == FileType::Dir && is_directory {
            if let Side::Local(root) = to {
                let (root, _pause) = (root.clone(), watchdog.pause());
                let look_up = move || local::look_up(&root, &source.found).map(|at| (at, source));
                (listing, source) = blocking(look_up).await?;
            }
            if options.delete {
                let to = (to, &*named);
                pruning = prune::survey(from, to, &source, &filter, &mut listing, watchdog).await?;
                protected::refuse_ambiguous_slash(self.from, self.to)?;
                unfit::spare(&mut pruning.extraneous, &unfit);
            } else if to.host().is_some() {
                list_destination(to, &source, &filter, &mut listing, watchdog).await?;
            } else if !filter.unmatched().is_empty() {
                // It is listed only to be shown to the filter, and need not be readable.
                let _ = list_destination(to, &source, &filter, &mut Listing::new(), watchdog).await;
            }
        }
        filter.unmatched().iter().for_each(|pattern| self.remarks.note(UNMATCHED, pattern));
        let is_exposed = is_exposed || listing.values().any(|attrs| attrs.is_open_to_users());
        let Tree { found, unreadable, excluded } = source;
        let rules =
            plan::Rules { verify: options.verify, delete: options.delete, now: epoch_seconds() };
        let actions = plan::compare(found, &listing, rules);
        // Within a tree an obstacle is a skip. At the root it is an error.
        if let Some(Action { step: Step::Skip(why), .. }) = actions.first() {
            bail!(InvalidInput, "cannot copy {:?}: {why}", from.root());
        }
        let unreadable = unreadable.into_iter().map(|name| Skipped::new(name, local::UNREADABLE));
        let unreadable = unreadable.chain(unfit).collect();
        Ok(Survey { actions, pruning, unreadable, excluded, named, parent, is_exposed })
    }

    /// Gives what stands where the single file is to go.
    async fn place_file(
        &self,
        to: &mut Side,
        there: Resolved,
        is_directory: bool,
    ) -> Result<Resolved> {
        if !is_directory {
            if self.to.text().ends_with('/') {
                let place = if to.host().is_some() { "directory" } else { "local directory" };
                bail!(NotFound, "the {place} {:?} does not exist. Make it first", to.root());
            }
            return Ok(there);
        }
        let source = self.from.text();
        let name = split(&source).1;
        match to {
            Side::Remote(_, root) => *root = join(root, name),
            Side::Local(root) => {
                *root = real_local_path(&local::below(root, name)?)
                    .map_err(|error| local::unusable(root, error))?
            }
        }
        destination_root(to).await
    }
}

/// Also gives the root's attributes.
pub(super) async fn list_source(
    side: &Side,
    filter: &mut Filter,
    watchdog: &Watchdog,
) -> Result<(Attrs, Tree)> {
    let mut below = maybe_done(Box::pin(tree::of_source(side, filter, watchdog)));
    // A trusted session can safely be asked to list what may turn out to be no directory.
    let head_start = async {
        if side.host().is_some_and(|host| host.sftp.is_trusted()) {
            (&mut below).await;
        }
        std::future::pending().await
    };
    let root = tokio::select! {
        biased;
        root = source_root(side) => root?,
        never = head_start => never,
    };
    let (mut tree, mut mounts) = (Tree::default(), Vec::new());
    if root.kind == FileType::Dir {
        side.host().iter().for_each(|host| host.start(Need::Express));
        let find_mounts = async {
            let Side::Remote(host, root) = side else { return Vec::new() };
            Box::pin(host.sftp.mounts_below(root)).await
        };
        ((), mounts) = tokio::join!(&mut below, find_mounts);
        tree = Pin::new(&mut below).take_output().transpose()?.unwrap_or_default();
    }
    drop(below);
    tree::add_dead_mounts(side, mounts, filter, &mut tree).await?;
    tree.found.insert(0, Found { name: String::new(), attrs: root });
    Ok((root, tree))
}

async fn source_root(side: &Side) -> Result<Attrs> {
    match side {
        Side::Local(root) => {
            Ok(local::attrs(&root.metadata().map_err(|error| local::unusable(root, error))?))
        }
        Side::Remote(host, root) => host.sftp.stat(root).await,
    }
}

async fn destination_root(side: &Side) -> Result<Resolved> {
    match side {
        Side::Local(root) => Ok(Resolved {
            target: Target { path: local::text(root), existing: local::look(root)? },
            parent: root.parent().map_or(Ok(None), local::look)?,
            is_exposed: false,
        }),
        Side::Remote(host, root) => host.sftp.resolve(root, true).await,
    }
}

/// Notes what has a name of the source, and the staged files beside it.
async fn list_destination(
    side: &Side,
    source: &Tree,
    filter: &Filter,
    listing: &mut Listing,
    watchdog: &Watchdog,
) -> Result<()> {
    let wanted: HashSet<_> = source.found.iter().map(|found| &*found.name).collect();
    let visit = |name: &str, attrs: Attrs| match wanted.contains(name) {
        true => Visit::Enter,
        false if staged_for(split(name).1).is_some() => Visit::Note,
        false => {
            // The filter notes which of its patterns match.
            filter.excludes(name, matches!(attrs.kind, FileType::Dir | FileType::Symlink));
            Visit::Pass
        }
    };
    let unreadable = tree::of_destination(side, &source.found, listing, watchdog, visit).await?;
    plan::mark_unreadable(listing, &unreadable);
    Ok(())
}
