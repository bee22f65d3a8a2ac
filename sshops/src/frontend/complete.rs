//! A host's paths, for completion in a shell.

use futures::stream::{self, StreamExt};

use crate::fs::{Entry, FileType};
use crate::{Host, Result};

const MAX_ENTRIES: usize = 5000;
const LINKS_AT_ONCE: usize = 64;

/// The paths that `start` is the start of, up to the next slash. A directory ends with one. Hidden
/// files come only after a dot, and names that a terminal could not show are left out.
pub async fn paths_starting_with(host: &Host, start: &str) -> Result<Vec<String>> {
    if start == "~" {
        return Ok(vec!["~/".to_owned()]);
    }
    let (directory, name) = start.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
    let fs = host.fs();
    let list = fs.list(if directory.is_empty() { "~" } else { directory }).limit(MAX_ENTRIES);
    // The limit then counts only names that may fit.
    let plain = name.split(['*', '?', '[', ']', '{', '}', '\\']).next().unwrap_or_default();
    let mut entries = list.pattern(format!("{plain}*")).await?.entries;
    entries.retain(|entry| {
        entry.name.starts_with(name)
            && (!name.is_empty() || !entry.name.starts_with('.'))
            && entry.exact_name.is_none()
            && !entry.name.contains(char::is_control)
    });
    let path = async |entry: Entry| {
        let path = format!("{directory}{}", entry.name);
        let kind = match entry.file_type {
            FileType::Symlink => fs.stat(&path).await.map_or(FileType::Symlink, |it| it.file_type),
            kind => kind,
        };
        if kind == FileType::Dir { path + "/" } else { path }
    };
    Ok(stream::iter(entries).map(path).buffered(LINKS_AT_ONCE).collect().await)
}
