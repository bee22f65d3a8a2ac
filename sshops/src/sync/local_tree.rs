//! A local file or tree as a transfer would take it, for a change to upload.

use std::path::{Path, PathBuf};

use super::side::Side;
use super::{local, masked_copy, tree};
use crate::Client;
use crate::error::{Result, bail};
use crate::fs::filter::Filter;
use crate::fs::watchdog::Watchdog;
use crate::sftp::{FileType, Found};

/// Each entry with its path here, sorted by name. The root comes first, and its name is empty.
/// It fails unless all that `filter` leaves can be copied.
pub(crate) async fn list_local_tree(
    client: &Client,
    root: &Path,
    filter: &mut Filter,
) -> Result<Vec<(Found, PathBuf)>> {
    let attrs = local::attrs(&root.metadata().map_err(|error| local::unusable(root, error))?);
    let mut found = vec![Found { name: String::new(), attrs }];
    if attrs.kind == FileType::Dir {
        let side = Side::Local(root.to_owned());
        let tree = tree::of_source(&side, filter, &Watchdog::new()).await?;
        if let Some(name) = tree.unreadable.iter().min() {
            bail!(
                PermissionDenied,
                "{name:?} in {root:?} cannot be read. Allow that, or exclude it"
            );
        }
        found.extend(tree.found);
    }
    found.sort();
    let mut entries = Vec::new();
    for entry in found {
        let path = local::below(root, &entry.name)?;
        if entry.attrs.kind == FileType::Other {
            bail!(InvalidInput, "{path:?} is a FIFO, device or socket. Exclude it");
        }
        entries.push((entry, path));
    }
    let files = entries.iter().filter(|(entry, _)| entry.attrs.kind == FileType::File);
    masked_copy::refuse_among(client, Box::new(files.map(|(_, path)| path.clone()))).await?;
    Ok(entries)
}
