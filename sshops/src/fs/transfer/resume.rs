//! Goes on with a large file where a broken transfer stopped.
//!
//! The staged file of a large source carries a mark in its name, made from the source's path, size
//! and time, and is kept when the link breaks. Only a transfer with the same mark takes it over, so a
//! writer that still has it open writes the same bytes. Pieces arrive out of order and anyone may
//! have touched the file since, so it is trusted only as far as its SHA-256 equals the source's, block
//! by block.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::local;
use super::source::{Large, Origin};
use crate::error::Result;
use crate::fs::digest::MIB;
use crate::fs::temporary::{MARK_DIGITS, TOKEN_DIGITS, staged_for, staged_path};
use crate::remote_path::{join, split};
use crate::sftp::Attrs;
use crate::util::sha256_hex;

/// A smaller file starts again.
pub(super) const WORTH_RESUMING: u64 = 8 << 20;
const MOST_BLOCKS: u64 = 64;

/// `None` for a file that is not worth resuming.
pub(super) fn mark(source: &str, attrs: Attrs) -> Option<String> {
    let digest = || sha256_hex(format!("1 {} {} {source}", attrs.size, attrs.mtime).as_bytes());
    (attrs.size >= WORTH_RESUMING).then(|| digest()[..MARK_DIGITS].to_owned())
}

/// What all staged files of `target` with this mark have in common.
pub(super) fn key(target: &str, mark: &str) -> String {
    staged_path(target, mark)
}

/// The [`key`] that the staged file at `path` has.
pub(super) fn key_of(path: &str) -> Option<String> {
    let (directory, name) = split(path);
    let ending = staged_for(name)?;
    let marked = &name[..name.len() - ending.len() - 1 - (TOKEN_DIGITS - MARK_DIGITS)];
    Some(join(directory, &format!("{marked}-{ending}")))
}

/// The blocks of a partial file that are compared, each a whole number of MiB.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub size: u64,
    pub count: u64,
}

impl Blocks {
    pub fn of(length: u64) -> Self {
        let size = (length / MIB).div_ceil(MOST_BLOCKS).max(1) * MIB;
        Self { size, count: length / size }
    }

    pub fn ranges(self) -> impl Iterator<Item = Range<u64>> {
        (0..self.count).map(move |index| index * self.size..(index + 1) * self.size)
    }

    pub async fn local_digests(self, file: &Arc<File>, path: &Path) -> Result<Vec<String>> {
        let mut digests = Vec::new();
        for range in self.ranges() {
            digests.push(local::digest_range(file, path, range).await?.unwrap_or_default());
        }
        Ok(digests)
    }

    /// How many bytes at the start of the partial file, whose digests are given, equal the source.
    pub async fn intact(
        self,
        source: &Large<'_>,
        partial: impl Future<Output = Result<Vec<String>>>,
    ) -> Result<u64> {
        let of_source = async {
            match &source.origin {
                Origin::Local { file, path, .. } => self.local_digests(file, path).await,
                // Without a shell, checking a block would cost as much as fetching it.
                Origin::Remote { host, handle, .. } => {
                    host.fs.block_digests_by_shell(&handle.path, self.size, self.count).await
                }
            }
        };
        let (source, partial) = tokio::try_join!(of_source, partial)?;
        let equal = source.iter().zip(&partial).take_while(|(a, b)| a == b && !a.is_empty());
        Ok(equal.count() as u64 * self.size)
    }
}
