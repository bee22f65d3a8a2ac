//! Keeps the holes of a sparse file, by not writing its blocks of zeros into a new one.

use std::collections::HashSet;
use std::ops::Range;

use super::copier::Copier;
use super::inquiry::{self, Listed};
use super::plan::Action;
use super::source::SMALL;
use crate::sys::fs::Inode;

const BLOCK: usize = 4096;
/// A piece may end within a block. Fewer zeros than this are no sign of a hole.
const SECTOR: usize = 512;

/// The parts of `data`, which lies at `offset` of its file, that are not blocks of zeros. `None` if
/// that is all of it.
pub(super) fn between_zeros(offset: u64, data: &[u8]) -> Option<Vec<Range<usize>>> {
    let (mut parts, mut start, mut has_zeros) = (Vec::<Range<usize>>::new(), 0, false);
    while start < data.len() {
        let within_block = (offset.wrapping_add(start as u64) % BLOCK as u64) as usize;
        let end = data.len().min(start + BLOCK - within_block);
        let is_zero = end - start >= SECTOR && data[start..end] == [0; BLOCK][..end - start];
        match parts.last_mut() {
            _ if is_zero => has_zeros = true,
            Some(last) if last.end == start => last.end = end,
            _ => parts.push(start..end),
        }
        start = end;
    }
    has_zeros.then_some(parts)
}

impl Copier<'_> {
    /// The parts of a piece to write, if the rest are holes. Zeros that take room in the source do so
    /// in the copy too, as a swap file or a database needs it. The source is asked once zeros are met.
    pub(super) async fn between_holes(
        &self,
        action: &Action,
        offset: u64,
        data: &[u8],
    ) -> Option<Vec<Range<usize>>> {
        let parts = between_zeros(offset, data)?;
        (!self.is_dense(action).await).then_some(parts)
    }

    /// Whether its source is known to have no holes.
    pub(super) async fn is_dense(&self, action: &Action) -> bool {
        self.dense.get_or_init(|| Box::pin(self.find_dense())).await.contains(&action.name)
    }

    async fn find_dense(&self) -> HashSet<String> {
        let large =
            self.actions.iter().filter(|it| it.step.copies_file() && it.source.size > SMALL);
        let files: Vec<Listed> = large.map(|action| (&*action.name, action.source)).collect();
        // A lost link fails the copying too.
        let inodes = inquiry::inodes(self.from, &files).await.unwrap_or_default();
        let dense = |((name, attrs), inode): (&Listed, Option<Inode>)| {
            (inode?.stored >= attrs.size).then(|| name.to_string())
        };
        files.iter().zip(inodes).filter_map(dense).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_zeros_are_left_out(
            offset in 0..10_000_u64,
            runs in prop::collection::vec((0..2_u8, 1..9000_usize), 1..6)
        ) {
            let data = Vec::from_iter(runs.iter().flat_map(|&(byte, length)| vec![byte; length]));
            let mut copy = vec![0; data.len()];
            match between_zeros(offset, &data) {
                Some(parts) => parts.into_iter().for_each(|it| copy[it.clone()].copy_from_slice(&data[it])),
                None => copy.clone_from(&data),
            }
            assert!(copy == data);
        }
    }
}
