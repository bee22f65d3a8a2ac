//! The destinations that nobody means to empty or to give away: the system's directories, homes, and the source.

use super::plan::Action;
use super::side::Side;
use super::{End, inquiry, local};
use crate::error::{Error, Result, bail, err};
use crate::places::{holds_a_home, is_placed_as_home, is_system_directory, parse_accounts};
use crate::remote_path::{from_bytes, is_within, join, normalise, split};
use crate::sftp::{Attrs, FileType, Found, MountTable};
use crate::sys;

/// Where the people of one side live.
pub(super) struct Homes {
    /// The text of `/etc/passwd`.
    accounts: String,
    /// The real paths of the login user's home and the acting user's.
    ours: Vec<String>,
}

impl Homes {
    pub async fn of(side: &Side) -> Result<Self> {
        let Some(host) = side.host() else {
            let home = std::env::home_dir().and_then(|home| sys::fs::canonical(&home).ok());
            let accounts = from_bytes(&std::fs::read("/etc/passwd").unwrap_or_default());
            return Ok(Self { accounts, ours: home.iter().map(local::text).collect() });
        };
        let (accounts, home, acting) =
            tokio::join!(host.sftp.accounts(), host.sftp.home(), host.fs.acting_home());
        let ours = [home?].into_iter().chain(acting?).collect();
        Ok(Self { accounts: accounts.unwrap_or_default(), ours })
    }
}

/// The destination's real path, the one that was `named`, which may be a link as /home is on some
/// systems, and each that a bind mount gives it.
fn all_paths(root: &str, named: &str, mounts: Option<&MountTable>) -> Vec<String> {
    let named = (named.starts_with('/') && !named.contains("..")).then(|| normalise(named));
    let others = mounts.map(|table| table.other_paths(root)).unwrap_or_default();
    [root.to_owned()].into_iter().chain(named).chain(others).collect()
}

/// Fails if the option `owner` would change that of a system directory, or take a home from its user.
pub(super) async fn refuse_giving_away(
    (to, named): (&Side, &str),
    actions: &[Action],
    owner: &str,
) -> Result<()> {
    let root = to.root();
    if actions.first().is_some_and(Action::changes_owner) && is_system_directory(&root) {
        bail!(
            InvalidInput,
            "owner would give away {root:?} itself. The second path names the copy: give a directory \
             inside it"
        );
    }
    let gets_other_user = |action: &&Action| {
        let old = action.existing.filter(|old| old.kind == FileType::Dir).and_then(|old| old.owner);
        old.is_some_and(|(user, _)| Some(user) != action.final_owner().0)
    };
    let given = Vec::from_iter(actions.iter().filter(gets_other_user));
    let Some(host) = to.host().filter(|_| !given.is_empty()) else { return Ok(()) };
    let (homes, mounts) = tokio::join!(Homes::of(to), host.sftp.mount_table());
    let (homes, roots) = (homes?, all_paths(&root, named, mounts.as_ref()));
    let accounts = Vec::from_iter(parse_accounts(&homes.accounts));
    for action in given {
        let paths = Vec::from_iter(roots.iter().map(|root| normalise(&join(root, &action.name))));
        let mut residents = accounts.iter().filter(|account| paths.contains(&account.home));
        let is_home = residents.clone().any(|account| account.can_log_in)
            || paths.iter().any(|path| is_placed_as_home(path) || homes.ours.contains(path));
        // An account of a directory service is not in the file.
        let is_theirs = residents.any(|account| account.uid == action.final_owner().0)
            || paths.iter().any(|path| owner.split(':').next() == Some(split(path).1));
        if is_home && !is_theirs {
            bail!(
                InvalidInput,
                "owner would give away the home directory {:?} itself. The second path names the \
                 copy: give a directory inside it",
                join(&root, &action.name).trim_end_matches('/')
            );
        }
    }
    Ok(())
}

/// Fails if the option `modes` would change that of a system directory. A closed `/etc` ends all logins.
pub(super) fn refuse_new_modes(to: &Side, actions: &[Action]) -> Result<()> {
    let changed =
        actions.iter().filter(|it| it.sets_mode && !it.is_ajar && it.source.kind == FileType::Dir);
    let root = to.root();
    match changed.map(|it| normalise(&join(&root, &it.name))).find(|it| is_system_directory(it)) {
        Some(path) => bail!(
            InvalidInput,
            "modes would change the mode of the system directory {path:?}. Give the source's that \
             mode, or leave modes out"
        ),
        None => Ok(()),
    }
}

/// Judges the destination by all its paths.
pub(super) fn refuse_protected(
    root: &str,
    named: &str,
    homes: &Homes,
    mounts: Option<&MountTable>,
) -> Result<()> {
    let is_protected = |path: &String| {
        is_system_directory(path)
            || holds_a_home(path, &homes.accounts)
            || homes.ours.iter().any(|home| is_within(home, path))
    };
    match all_paths(root, named, mounts).into_iter().find(is_protected) {
        Some(path) if path != root => {
            Err(refusal(&path).context(format!("{root:?} leads to {path:?}")))
        }
        found => found.map_or(Ok(()), |path| Err(refusal(&path))),
    }
}

pub(super) fn refusal(root: &str) -> Error {
    err!(
        InvalidInput,
        "{root:?} is or holds a system directory or a home directory, where delete is refused. The \
         second path names the copy itself: give a directory inside it"
    )
}

/// To scp, cp and rsync, `site /srv/www/` means `/srv/www/site`. Taken our way with `delete`, it would
/// empty `/srv/www`. The destination is a directory that exists.
pub(super) fn refuse_ambiguous_slash(from: &End, to: &End) -> Result<()> {
    let (source, copy) = (from.text(), to.text());
    let name = split(&source).1;
    let means_content = source.ends_with('/') || matches!(name, "." | "..");
    if copy.ends_with('/') && !means_content && name != split(&copy).1 {
        bail!(
            InvalidInput,
            "delete would make {copy:?} itself equal to {source:?}, and remove all else in it. To \
             copy into it, give {:?}. To replace its content, give {:?}",
            format!("{copy}{name}"),
            copy.trim_end_matches('/')
        );
    }
    Ok(())
}

/// Fails if one side's root is among the directories of the other. Two names may lead to one machine,
/// and two paths to one directory, so this goes by what is found there.
pub(super) async fn refuse_overlap(
    (from, source): (&Side, &[Found]),
    (to, copy): (&Side, &[Found]),
) -> Result<()> {
    let (source_root, copy_root) = (real_root(from).await?, to.root());
    if holds((to, &copy_root, copy), (from, &source_root, source)).await? {
        bail!(
            InvalidInput,
            "the source lies in {copy_root:?}, so delete would remove it. Leave delete out"
        );
    }
    if holds((from, &source_root, source), (to, &copy_root, copy)).await? {
        bail!(
            InvalidInput,
            "{copy_root:?} lies in the source, so delete would remove a part of that. Exclude it"
        );
    }
    Ok(())
}

/// A source can also be read through a path that has no other form.
async fn real_root(side: &Side) -> Result<String> {
    match side {
        Side::Local(root) => Ok(local::text(root)),
        Side::Remote(host, root) => match host.sftp.real_path(root, true).await {
            Err(error) if error.kind() == crate::ErrorKind::InvalidInput => Ok(root.clone()),
            real => real,
        },
    }
}

/// A side, its real path, and its entries with the root first.
type Tree<'a> = (&'a Side, &'a str, &'a [Found]);

async fn holds(
    (outer, outer_root, entries): Tree<'_>,
    (inner, path, tree): Tree<'_>,
) -> Result<bool> {
    let Some(root) = tree.first().map(|found| found.attrs) else { return Ok(false) };
    let by_path = path.strip_prefix(outer_root).and_then(|rest| rest.strip_prefix('/'));
    let looks_alike = |attrs: Attrs| attrs == root;
    let suspects = entries.iter().skip(1).filter(|found| {
        found.attrs.kind == FileType::Dir
            && (Some(&*found.name) == by_path || looks_alike(found.attrs))
    });
    let suspects = Vec::from_iter(suspects.map(|found| (&*found.name, found.attrs)));
    if suspects.is_empty() {
        return Ok(false);
    }
    let listed = [("", root)];
    let (theirs, ours) =
        tokio::try_join!(inquiry::inodes(outer, &suspects), inquiry::inodes(inner, &listed))?;
    // A shared disk has the same inodes on every machine, under other device numbers.
    let number = |inode: Option<sys::fs::Inode>| Some(inode?.id?.1);
    let ours = ours.into_iter().find_map(number);
    Ok(suspects.iter().zip(theirs).any(|((name, _), theirs)| match number(theirs).zip(ours) {
        Some((theirs, ours)) => theirs == ours,
        None => split(name).1 == split(path).1,
    }))
}
