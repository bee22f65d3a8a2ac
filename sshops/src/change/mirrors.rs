//! What a container calls the paths that a change has covered on its host. See `inside.rs`.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;

use super::outcome::Outcome;
use crate::container::{self, Mount};
use crate::pool::Peer;
use crate::remote_path::{is_within, join, normalise, split};
use crate::util::{built_in, sha256_hex};

/// Between the folder of changes' records and a mirror's `ENGINE.NAME@MACHINE/files/PATH`.
const MIRRORS: &str = "/mirrors/";

/// A mirror goes by the path of its file.
pub(super) fn shown(path: &str) -> &str {
    let mirrored = path.split_once(MIRRORS).filter(|(base, _)| split(base).1.starts_with("sshops"));
    let file = mirrored.and_then(|(_, rest)| rest.split_once('/')?.1.strip_prefix("files"));
    file.filter(|file| file.starts_with('/')).unwrap_or(path)
}

/// The same for all that an outcome says.
pub(super) fn rename_in(outcome: &mut Outcome) {
    static FOLDER: LazyLock<Regex> = LazyLock::new(|| {
        built_in(r#"/[^\s"]*/sshops(-[0-9]+)?/mirrors/(docker|podman)\.[^/]+/files/"#)
    });
    let rename = |text: &str| FOLDER.replace_all(text, "/").into_owned();
    for entry in &mut outcome.set_aside {
        entry.path = shown(&entry.path).to_owned();
    }
    for text in outcome.unchecked.iter_mut().chain([&mut outcome.message]) {
        *text = rename(text);
    }
    outcome.error = outcome.error.take().map(|error| error.map_message(rename));
}

/// A host has one record for each id. This is a container's, where a change is made on several.
pub(super) fn record_id(change: &str, container: &str) -> String {
    format!("{:.8}", sha256_hex(format!("{change} {container}").as_bytes()))
}

pub(super) fn all_shown(paths: &[String]) -> Vec<String> {
    paths.iter().map(|path| shown(path).to_owned()).collect()
}

/// What a container calls a path that its host has named. The policy knows it by that.
pub(super) fn as_named(peer: &Peer, path: &str) -> String {
    let Some(container) = container::known(peer) else { return path.to_owned() };
    let holders = container
        .mounts
        .iter()
        .filter(|it| it.source.starts_with('/') && is_within(path, &it.source));
    match holders.max_by_key(|mount| mount.source.len()).filter(|_| shown(path) == path) {
        Some(Mount { source, destination, .. }) => normalise(&join(
            destination,
            path.get(source.len()..).unwrap_or("").trim_start_matches('/'),
        )),
        None => shown(path).to_owned(),
    }
}

/// The name by which records know the container that `peer` is. One that is gone keeps its records.
pub(super) async fn name(peer: &Arc<Peer>) -> Option<String> {
    let given = &peer.inside()?.name;
    let found = Box::pin(container::find(peer, Duration::MAX)).await;
    Some(found.map_or_else(|_| given.clone(), |container| container.name.clone()))
}
