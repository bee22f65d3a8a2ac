//! Finds the blocks of a large file that its old copy has already, at the same offset.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use ring::digest::{SHA256, digest};

use super::courier::Courier;
use crate::error::{Error, Result, bail};
use crate::fs::watchdog::Watchdog;
use crate::sys;
use crate::util::blocking;

/// What `courier.sh` counts offsets in, and the smallest block.
pub(super) const UNIT: u64 = 32 << 10;
/// How many blocks a file has at most, where one process hashes them all and where each takes two.
const MOST: (u64, u64) = (16_384, 1024);
/// A host holds one block in memory.
const LARGEST: u64 = 16 << 20;
/// Local files are read in turns of about so many bytes, between which a cancel takes effect.
const TURN: u64 = 16 << 20;

/// The start of a block's SHA-256. The whole copy is checked in the end.
type Sum = [u8; 8];

/// Blocks of one size that follow each other.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    size: u64,
    first: u64,
    count: u64,
}

/// The parts of a file, in order.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Parts {
    /// The old copy has these.
    pub equal: Vec<Range<u64>>,
    pub missing: Vec<Range<u64>>,
}

impl Grid {
    /// The whole blocks within `length`.
    pub fn of(length: u64, is_cheap: bool) -> Self {
        let most = if is_cheap { MOST.0 } else { MOST.1 };
        let size = length.div_ceil(most).next_power_of_two().clamp(UNIT, LARGEST);
        Self { size, first: 0, count: length / size }
    }

    /// The first third, and the rest.
    pub fn split(self) -> (Self, Self) {
        let count = self.count / 3;
        (
            Self { count, ..self },
            Self { first: self.first + count, count: self.count - count, ..self },
        )
    }

    pub fn end(self) -> u64 {
        (self.first + self.count) * self.size
    }

    pub async fn remote_sums(self, courier: &mut Courier<'_>, path: &str) -> Result<Vec<Sum>> {
        let request = ("sums", path, format!("{} {} {}", self.size, self.first, self.count));
        let Some(printed) = courier.ask(request, &[], 80 * self.count as usize).await? else {
            bail!(Io, "the host cannot hash {path:?}");
        };
        Ok(sums_in(&printed))
    }

    pub async fn local_sums(self, file: &Arc<File>, watchdog: &Watchdog) -> Result<Vec<Sum>> {
        let (mut sums, step) = (Vec::new(), TURN / self.size);
        for first in (0..self.count).step_by(step as usize) {
            let file = file.clone();
            let read = move || {
                let mut block = vec![0; self.size as usize];
                let sum = |index| {
                    sys::fs::read_exact_at(&file, &mut block, (self.first + index) * self.size)?;
                    Ok(digest(&SHA256, &block).as_ref().first_chunk().copied().unwrap_or_default())
                };
                (first..self.count.min(first + step)).map(sum).collect::<io::Result<Vec<Sum>>>()
            };
            sums.extend(blocking(read).await.map_err(|error| Error::local("cannot hash", error))?);
            watchdog.note_progress();
        }
        Ok(sums)
    }

    /// The blocks in which both agree.
    pub fn equal(self, ours: &[Sum], theirs: &[Sum]) -> Vec<Range<u64>> {
        let blocks = (self.first..self.first + self.count)
            .zip(ours.iter().zip(theirs))
            .filter(|(_, (a, b))| a == b);
        blocks.map(|(index, _)| index * self.size..(index + 1) * self.size).collect()
    }
}

impl Parts {
    /// Divides `range`, given the `equal` blocks of the whole file.
    pub fn of(range: Range<u64>, equal: Vec<Range<u64>>) -> Self {
        let (mut parts, mut at) = (Self::default(), range.start);
        for block in equal.into_iter().filter(|it| it.start >= range.start && it.end <= range.end) {
            parts.missing.extend((at < block.start).then_some(at..block.start));
            at = block.end;
            match parts.equal.last_mut() {
                Some(last) if last.end == block.start => last.end = block.end,
                _ => parts.equal.push(block),
            }
        }
        parts.missing.extend((at < range.end).then_some(at..range.end));
        parts
    }
}

/// Up to the first line that is none.
pub(super) fn sums_in(printed: &[u8]) -> Vec<Sum> {
    let sum = |line: &[u8]| hex::FromHex::from_hex(line.get(..16)?).ok();
    printed.split(|&byte| byte == b'\n').map_while(sum).collect()
}

/// The same bytes, in pieces of at most `most`.
pub(super) fn pieces(ranges: &[Range<u64>], most: u64) -> Vec<Range<u64>> {
    let cut = |Range { start, end }: Range<u64>| {
        (start..end).step_by(most as usize).map(move |at| at..end.min(at + most))
    };
    ranges.iter().cloned().flat_map(cut).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_byte_is_in_one_part_and_none_that_differs_is_reused(
            same in prop::collection::vec(any::<bool>(), 0..12),
            (start, length) in (0..40_u64, 0..40_u64),
        ) {
            let grid = Grid { size: 4, first: 0, count: same.len() as u64 };
            let theirs = Vec::from_iter(same.iter().map(|&same| [same.into(); 8]));
            let parts = Parts::of(start..start + length, grid.equal(&[[1; 8]; 12], &theirs));
            let bytes = |ranges| Vec::from_iter(pieces(ranges, 3).into_iter().flatten());
            let (reused, mut all) = (bytes(&parts.equal), bytes(&parts.missing));
            assert!(reused.iter().all(|byte| same[*byte as usize / 4]));
            all.extend(reused);
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(start..start + length));
        }
    }
}
