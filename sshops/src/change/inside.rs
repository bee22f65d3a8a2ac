//! A change on a container is a change on its host, where its commands run and its watchdog lives.
//!
//! A path in a volume is changed at its place on the host. Any other file has a mirror there, on which
//! the change works, and which `host/mirror.sh` keeps equal to the file whenever the paths are looked at.

use std::sync::Arc;
use std::time::Duration;

use super::edit::Kind;
use super::request::Request;
use super::target::{Places, Target};
use super::{mirrors, scripts};
use crate::container::{self, Container, Mount};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::exec::{Elevation, Engine};
use crate::pool::Peer;
use crate::remote_path::{is_within, split};
use crate::script::{Script, source};
use crate::sftp::{FileType, Sftp};

/// A path of the container, with no link on the way to it.
struct Real {
    path: String,
    kind: Option<FileType>,
    has_folder: bool,
}

/// Makes `target` the one by which a container's host makes the change, and gives what the result
/// should say. Any other stays as it is.
pub(super) async fn move_to_host(target: &mut Target, request: &Request) -> Result<Vec<String>> {
    let peer = target.host.peer.clone();
    if peer.inside().is_none() {
        return Ok(Vec::new());
    } else if target.elevation.as_ref().and_then(Elevation::other_user).is_some() {
        bail!(
            InvalidInput,
            "a change on a container runs on its host, so leave out user. Files keep their owners"
        );
    } else if request.login_port.is_some() {
        bail!(InvalidInput, "login_port is for a change that moves sshd. Make that on the host");
    }
    let container = container::find(&peer, Duration::ZERO).await?;
    let sftp = Sftp::get_retrying(&peer, Some(&Elevation::root())).await?;
    let mut finder = Finder { container: &container, sftp, items: Vec::new(), notes: Vec::new() };
    let mut edited_inside = Vec::new();
    for edit in &request.edits {
        let follows = !matches!(edit.kind, Kind::Link(_) | Kind::Remove);
        let real = finder.resolve(&edit.path, follows).await?;
        let is_tree = edit.upload().and_then(|it| it.source.get()).is_some_and(|it| it.is_tree());
        let path = &real.path;
        if Mount::holding(&container.mounts, path).is_none()
            && (is_tree || edit.owner.is_some() || matches!(edit.kind, Kind::Link(_)))
        {
            bail!(
                Unsupported,
                "{path:?} is in no volume, where a change can set only a file's content and mode, \
                 and no link, folder or owner. Do that outside a change"
            );
        } else if !follows && container.mounts.iter().any(|it| it.destination == *path) {
            bail!(Conflict, "{path:?} is a mount point, which cannot be removed or replaced");
        }
        edited_inside.push(path.clone());
        finder.add(real).await?;
    }
    let mut links = Vec::new();
    for name in &request.paths {
        let (own, real) = (finder.resolve(name, false).await?, finder.resolve(name, true).await?);
        // As on a host, a link to a folder stands for itself alone.
        if own.path == real.path || real.kind != Some(FileType::Dir) {
            finder.add(real).await?;
        }
        links.extend(Some(own).filter(|it| it.kind == Some(FileType::Symlink)));
    }
    let first_link = finder.items.len();
    for link in links {
        match Mount::holding(&container.mounts, &link.path) {
            Some(_) => finder.add(link).await?,
            None => finder.notes.push(format!("the link {}, which is in no volume", link.path)),
        }
    }
    let Finder { items, mut notes, .. } = finder;
    if request.edits.iter().any(|edit| edit.owner.is_some()) {
        refuse_mapped_ids(target, &container).await?;
    }
    // Root on the host would not see the containers of a rootless podman.
    let asked = target.elevation.clone().filter(|_| container.engine == Engine::Docker);
    target.elevation = container.elevation().or(asked);
    target.record_id =
        target.shares_machine.then(|| mirrors::record_id(&request.id, &container.name));
    let script = target.script("mirror", &scripts::prepare_mirror());
    let script = script.arg(format!("{}.{}", container.engine.program(), container.name));
    let said = script.args(items.iter().flatten()).run(target.peer()).await?;
    let mut edits = Vec::from_iter(said.into_iter().map(|record| record.path(0)));
    if edits.len() != items.len() {
        bail!(Io, "the host did not say where it has the container's files");
    }
    let (links, paths) = (edits.split_off(first_link), edits.split_off(request.edits.len()));
    target.places = Some(Arc::new(Places { edits, edited_inside, paths, links }));
    notes.sort();
    notes.dedup();
    Ok(notes)
}

struct Finder<'a> {
    container: &'a Container,
    sftp: Arc<Sftp>,
    /// For `prepare_mirror.sh`.
    items: Vec<[String; 3]>,
    notes: Vec<String>,
}

impl Finder<'_> {
    async fn resolve(&self, name: &str, follows: bool) -> Result<Real> {
        let resolve = async { self.sftp.resolve(&self.sftp.absolute(name).await?, follows).await };
        let resolved = self.sftp.in_time(resolve).await?;
        Ok(Real {
            path: resolved.target.path,
            kind: resolved.target.existing.map(|it| it.kind),
            has_folder: resolved.parent.is_some_and(|it| it.kind == FileType::Dir),
        })
    }

    async fn add(&mut self, Real { path, kind, has_folder }: Real) -> Result<()> {
        let mounts = &self.container.mounts;
        let mut mount_points = Vec::from_iter(mounts.iter().map(|it| it.destination.clone()));
        mount_points.extend(self.sftp.mount_points().await.into_iter().flatten());
        mount_points.extend(self.container.made_at_start.iter().cloned());
        let holders = mount_points.iter().filter(|it| *it != "/" && is_within(&path, it));
        let holder = holders.max_by_key(|it| it.len());
        let volume = Mount::holding(mounts, &path).map(|it| it.0);
        if holder != volume.map(|it| &it.destination) {
            bail!(
                Unsupported,
                "{path:?} is made anew whenever the container starts, so a change cannot cover it"
            );
        } else if path.contains('\n') {
            bail!(InvalidInput, "{path:?} holds a line break, which a change cannot record");
        } else if let Some(Mount { source, destination, .. }) = volume {
            // On the host, the folder has something else in that place.
            if let Some(inner) = mount_points.iter().find(|it| **it != path && is_within(it, &path))
            {
                bail!(Unsupported, "{path:?} holds the mount {inner:?}. Name what is in each");
            }
            self.items.push(["volume", source, &path[destination.len()..]].map(String::from));
            return Ok(());
        } else if let Some(kind) = kind.filter(|&it| it != FileType::File) {
            let next =
                if kind == FileType::Dir { "Name each file" } else { "Do that outside a change" };
            bail!(
                Unsupported,
                "{path:?} is in no volume, where a change covers only regular files. {next}"
            );
        } else if !has_folder {
            bail!(
                NotFound,
                "the folder {:?} does not exist, and a change makes one only in a volume. Make it first",
                split(&path).0
            );
        }
        self.notes
            .push(format!("{path} is in no volume, so it is lost when the container is recreated"));
        self.items.push(["mirror", "-", &path].map(String::from));
        Ok(())
    }
}

async fn ids(peer: &Arc<Peer>) -> Result<Vec<u8>> {
    let mut said = Box::pin(Script::new("ids", source!("host/ids.sh")).run(peer)).await?;
    Ok(said.take("ids")?.body)
}

/// An owner is looked up inside and set from the host, so a number must mean the same on both.
async fn refuse_mapped_ids(target: &Target, container: &Container) -> Result<()> {
    let inside = ids(&target.host.peer).await.map_err(|it| it.context("owner needs a shell"))?;
    if inside != ids(target.peer()).await? {
        bail!(
            Unsupported,
            "the users of {} have other ids on its host, so a change cannot set an owner. Run chown in it",
            container.name
        );
    }
    Ok(())
}

/// sudo is no help with a rootless podman, whose volume belongs to one of the container's other users.
pub(super) fn advised(target: &Target, error: Error) -> Error {
    let is_rootless = container::known(&target.host.peer)
        .is_some_and(|it| it.engine == Engine::Podman && !it.needs_sudo);
    if !is_rootless || error.kind() != ErrorKind::PermissionDenied {
        return error;
    }
    error.map_message(|message| match message.split_once(". Use sudo") {
        Some((cause, _)) => format!(
            "{cause}. Under a rootless podman a change has only the login user's rights. Write or \
             edit it with sudo, outside a change"
        ),
        None => message.to_owned(),
    })
}

/// Fails if the host has followed a link of the container's, which would lead to a file of its own.
pub(super) fn confine<'a>(
    target: &Target,
    paths: impl IntoIterator<Item = &'a String>,
) -> Result<()> {
    let Some(Places { edits, paths: named, links, .. }) = target.places.as_deref() else {
        return Ok(());
    };
    let is_placed =
        |path: &str| edits.iter().chain(named).chain(links).any(|place| is_within(path, place));
    match paths.into_iter().find(|path| !is_placed(path)) {
        Some(path) => bail!(Conflict, "a link has come in the way to {path:?}. Try again"),
        None => Ok(()),
    }
}
