//! Keeps an upload from putting placeholders where a host's secrets were.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::local;
use super::plan::Action;
use crate::Client;
use crate::error::Result;
use crate::mask::{self, Id, Key};
use crate::util::blocking;

const FILES_PER_TURN: usize = 2048;
const BLOCK: u64 = 256 << 10;
/// Longer than a placeholder.
const OVERLAP: usize = 32;

pub(super) async fn refuse(client: &Client, root: &Path, actions: &[Action]) -> Result<()> {
    let copied = actions.iter().filter(|action| action.step.copies_file());
    refuse_among(client, Box::new(copied.filter_map(|it| local::below(root, &it.name).ok()))).await
}

pub(super) async fn refuse_among(
    client: &Client,
    mut paths: Box<dyn Iterator<Item = PathBuf> + Send + '_>,
) -> Result<()> {
    while let Some(key) = client.placeholder_key() {
        let turn = Vec::from_iter(paths.by_ref().take(FILES_PER_TURN));
        if turn.is_empty() {
            break;
        }
        let refuse = move |path: PathBuf| match first_placeholder(&path, &key) {
            Some(id) => Err(mask::masked_copy(format!("{path:?}"), id)),
            None => Ok(()),
        };
        blocking(move || turn.into_iter().try_for_each(refuse)).await?;
    }
    Ok(())
}

/// Gives up on a file that is not text. One that cannot be read is left for the copy to report.
fn first_placeholder(path: &Path, key: &Key) -> Option<Id> {
    let (file, mut block) = (File::open(path).ok()?, Vec::new());
    while (&file).take(BLOCK).read_to_end(&mut block).ok()? > 0 && !block.contains(&0) {
        if let Some(id) = key.find_own(&block) {
            return Some(id);
        }
        block.drain(..block.len().saturating_sub(OVERLAP));
    }
    None
}
