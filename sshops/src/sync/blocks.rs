//! Finds the blocks of a large file that its old copy has already, at the same offset.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use ring::digest::{SHA256, digest};

use super::courier::Courier;
use crate::error::{Error, Result};
use crate::fs::watchdog::Watchdog;
use crate::sys;
use crate::util::blocking;

/// What `courier.sh` counts offsets in, and the smallest block.
pub(super) const UNIT: u64 = 32 << 10;
/// How many blocks a file has at most, where one process hashes them all and where each takes two.
const MOST: (u64, u64) = (8192, 1024);
/// A host holds one block in memory.
const LARGEST: u64 = 16 << 20;
/// Local files are read in turns of about so many bytes, between which a cancel takes effect.
const TURN: u64 = 16 << 20;

/// A file has so many sections at most, of at least so many bytes.
const SECTIONS: (u64, u64) = (4, 32 << 20);

/// The start of a block's SHA-256.
pub(super) type Sum = [u8; 16];

/// A part of a file, in blocks of one size. The file's last block may be shorter.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    size: u64,
    pub start: u64,
    pub end: u64,
}

/// The parts of a file, in order.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Parts {
    /// The old copy has these.
    pub equal: Vec<Range<u64>>,
    pub missing: Vec<Range<u64>>,
}

impl Grid {
    /// For comparing a file of `length` bytes.
    pub fn fine(length: u64, is_cheap: bool) -> Self {
        let most = if is_cheap { MOST.0 } else { MOST.1 };
        let size = length.div_ceil(most).next_power_of_two().clamp(UNIT, LARGEST);
        Self { size, start: 0, end: length }
    }

    /// For only checking it.
    pub fn coarse(length: u64) -> Self {
        Self { size: LARGEST, start: 0, end: length }
    }

    /// From the block that holds `offset` on. While one is compared, others can be sent and checked.
    pub fn sections(self, offset: u64) -> Vec<Self> {
        let first = offset / self.size * self.size;
        let step = (self.end - first).div_ceil(SECTIONS.0).max(SECTIONS.1);
        let rest = first..self.end;
        let ranges = pieces(&[rest], step.next_multiple_of(self.size));
        ranges.into_iter().map(|Range { start, end }| Self { start, end, ..self }).collect()
    }

    /// The whole blocks that lie before `offset`.
    pub fn before(self, offset: u64) -> Self {
        Self { end: (self.end.min(offset) / self.size * self.size).max(self.start), ..self }
    }

    pub fn count(self) -> usize {
        (self.end - self.start).div_ceil(self.size) as usize
    }

    pub async fn remote_sums(self, courier: &Courier<'_>, path: &str) -> Result<Vec<Sum>> {
        let request = ("sums", path, format!("{} {} {}", self.size, self.start, self.end));
        let printed = courier.demand(request, Vec::new(), 80 * self.count()).await?;
        Ok(sums_in(&printed))
    }

    pub async fn local_sums(self, file: &Arc<File>, watchdog: &Watchdog) -> Result<Vec<Sum>> {
        let (mut sums, all) = (Vec::new(), self.start..self.end);
        for turn in pieces(&[all], TURN) {
            let file = file.clone();
            let read = move || {
                let mut buffer = vec![0; self.size.min(turn.end - turn.start) as usize];
                let sum = |Range { start, end }| {
                    let block = &mut buffer[..(end - start) as usize];
                    sys::fs::read_exact_at(&file, block, start)?;
                    Ok(digest(&SHA256, block).as_ref().first_chunk().copied().unwrap_or_default())
                };
                pieces(&[turn], self.size).into_iter().map(sum).collect::<io::Result<Vec<Sum>>>()
            };
            sums.extend(blocking(read).await.map_err(|error| Error::local("cannot hash", error))?);
            watchdog.note_progress();
        }
        Ok(sums)
    }

    /// The blocks in which both agree.
    pub fn equal(self, ours: &[Sum], theirs: &[Sum]) -> Vec<Range<u64>> {
        let blocks =
            (self.start..self.end).step_by(self.size as usize).zip(ours.iter().zip(theirs));
        blocks.filter(|(_, (a, b))| a == b).map(|(start, _)| start..start + self.size).collect()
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
    let sum = |line: &[u8]| hex::FromHex::from_hex(line.get(..2 * size_of::<Sum>())?).ok();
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
            let grid = Grid { size: 4, start: 0, end: 4 * same.len() as u64 };
            let theirs = Vec::from_iter(same.iter().map(|&same| [same.into(); 16]));
            let parts = Parts::of(start..start + length, grid.equal(&[[1; 16]; 12], &theirs));
            let bytes = |ranges| Vec::from_iter(pieces(ranges, 3).into_iter().flatten());
            let (reused, mut all) = (bytes(&parts.equal), bytes(&parts.missing));
            assert!(reused.iter().all(|byte| same[*byte as usize / 4]));
            all.extend(reused);
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(start..start + length));
        }

        #[test]
        fn the_sections_hold_all_from_the_offset_on(offset in 0..1_u64 << 32, more in 1..1_u64 << 32) {
            let grid = Grid::fine(offset + more, true);
            let mut at = offset - offset % grid.size;
            for section in grid.sections(offset) {
                assert_eq!((section.start, section.start % grid.size), (at, 0));
                at = section.end;
            }
            assert_eq!(at, offset + more);
        }
    }
}
