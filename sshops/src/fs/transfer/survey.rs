//! Finds a transfer's two roots, lists both sides and makes the plan, before anything is written.

use std::collections::HashSet;
use std::path::Path;
use std::pin::Pin;

use futures::future::maybe_done;

use super::filter::Filter;
use super::local;
use super::plan::{self, Action, Listing, Step};
use super::prune::{self, Pruning};
use super::remote::Need;
use super::side::Side;
use super::source::trusted_mode;
use super::tree::{self, Tree, Visit};
use super::{End, Options, unfit};
use crate::error::{Result, bail};
use crate::fs::skipped::Skipped;
use crate::fs::temporary::staged_for;
use crate::fs::watchdog::Watchdog;
use crate::policy::real_local_path;
use crate::remote_path::{join, split};
use crate::sftp::{Attrs, FileType, Found};
use crate::sys::names::Naming;
use crate::util::{blocking, epoch_seconds};

pub(super) struct Survey {
    pub actions: Vec<Action>,
    pub pruning: Pruning,
    /// Parts of the source that could not be listed, or that the destination cannot hold.
    pub unreadable: Vec<Skipped>,
    pub excluded: u64,
}

pub(super) struct Surveyor<'a> {
    pub from: &'a End,
    pub to: &'a End,
    pub options: &'a Options,
    pub watchdog: &'a Watchdog,
}

impl Surveyor<'_> {
    /// `to` moves into the directory that it names, if the source is a single file.
    pub async fn survey(&self, from: &Side, to: &mut Side, mut filter: Filter) -> Result<Survey> {
        let (options, watchdog) = (self.options, self.watchdog);
        let list_source = list_source(from, &mut filter, watchdog);
        let ((root, mut source), mut existing) =
            tokio::try_join!(list_source, destination_root(to))?;
        let naming = if to.host().is_some() { Naming::Posix } else { Naming::HERE };
        let unfit = unfit::set_aside(&mut source.found, naming);
        let is_directory = existing.is_some_and(|attrs| attrs.kind == FileType::Dir);
        if options.delete {
            prune::require_source(from, &source)?;
        }
        if root.kind != FileType::Dir {
            existing = self.place_file(to, existing, is_directory).await?;
        }
        if options.dry_run && existing.is_none() {
            require_parent(to).await?;
        }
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
                pruning = prune::survey(from, to, &source, &filter, &mut listing, watchdog).await?;
                unfit::spare(&mut pruning.doomed, &unfit);
            } else if to.host().is_some() {
                list_destination(to, &source, &mut listing, watchdog).await?;
            }
        }
        let Tree { found, unreadable, excluded } = source;
        let rules =
            plan::Rules { verify: options.verify, modes: options.modes, now: epoch_seconds() };
        let actions = plan::compare(found, &listing, rules);
        // Within a tree an obstacle is a skip. At the root it is an error.
        if let Some(Action { step: Step::Skip(why), .. }) = actions.first() {
            bail!(InvalidInput, "cannot copy {:?}: {why}", from.root());
        }
        let unreadable = unreadable.into_iter().map(|name| Skipped::new(name, local::UNREADABLE));
        Ok(Survey { actions, pruning, unreadable: unreadable.chain(unfit).collect(), excluded })
    }

    /// Gives what stands where the single file is to go.
    async fn place_file(
        &self,
        to: &mut Side,
        existing: Option<Attrs>,
        is_directory: bool,
    ) -> Result<Option<Attrs>> {
        if !is_directory {
            if self.to.text().ends_with('/') {
                let place = if to.host().is_some() { "directory" } else { "local directory" };
                bail!(NotFound, "the {place} {:?} does not exist. Make it first", to.root());
            }
            return Ok(existing);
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
async fn list_source(
    side: &Side,
    filter: &mut Filter,
    watchdog: &Watchdog,
) -> Result<(Attrs, Tree)> {
    let mut below = maybe_done(Box::pin(tree::of_source(side, filter, watchdog)));
    // OpenSSH's server can safely be asked to list what may turn out to be no directory.
    let head_start = async {
        if side.host().is_some_and(|host| host.sftp.is_openssh()) {
            (&mut below).await;
        }
        std::future::pending().await
    };
    let root = tokio::select! {
        biased;
        root = source_root(side) => root?,
        never = head_start => never,
    };
    let mut tree = Tree::default();
    if root.kind == FileType::Dir {
        side.host().iter().for_each(|host| host.start(Need::Express));
        (&mut below).await;
        tree = Pin::new(&mut below).take_output().transpose()?.unwrap_or_default();
    }
    tree.found.insert(0, Found { name: String::new(), attrs: root });
    Ok((root, tree))
}

async fn source_root(side: &Side) -> Result<Attrs> {
    let attrs = match side {
        Side::Local(root) => {
            local::attrs(&root.metadata().map_err(|error| local::unusable(root, error))?)
        }
        Side::Remote(host, root) => host.sftp.stat(root).await?,
    };
    Ok(Attrs { mode: trusted_mode(side.host().is_some(), attrs.mode), ..attrs })
}

async fn destination_root(side: &Side) -> Result<Option<Attrs>> {
    match side {
        Side::Local(root) => local::look(root),
        Side::Remote(host, root) => Ok(host.sftp.target(root).await?.existing),
    }
}

/// A real run finds this out by trying.
async fn require_parent(side: &Side) -> Result<()> {
    let root = side.root();
    let parent = split(&root).0;
    let exists = match side {
        Side::Local(root) => root.parent().is_some_and(Path::is_dir),
        Side::Remote(host, _) => {
            host.sftp.target(parent).await?.existing.is_some_and(|it| it.kind == FileType::Dir)
        }
    };
    if !exists {
        bail!(NotFound, "the directory {parent:?} does not exist. Make it first");
    }
    Ok(())
}

/// Notes what has a name of the source, and the staged files beside it.
async fn list_destination(
    side: &Side,
    source: &Tree,
    listing: &mut Listing,
    watchdog: &Watchdog,
) -> Result<()> {
    let wanted: HashSet<_> = source.found.iter().map(|found| &*found.name).collect();
    let visit = |name: &str, _| match wanted.contains(name) {
        true => Visit::Enter,
        false if staged_for(split(name).1).is_some() => Visit::Note,
        false => Visit::Pass,
    };
    let unreadable = tree::of_destination(side, &source.found, listing, watchdog, visit).await?;
    plan::bar(listing, &unreadable);
    Ok(())
}
