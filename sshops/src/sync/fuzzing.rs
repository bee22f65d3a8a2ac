//! What must hold of what a transfer reads from a host, whatever that is. See [`crate::fuzzing`].

use std::collections::HashMap;

use super::archive::{self, BLOCK};
use super::blocks::{Grid, Parts, UNIT, sums_in};
use super::extras::Findings;
use super::pace::gunzip;
use crate::script::Record;
use crate::sftp::{Attrs, FileType};

const LISTED: Attrs = Attrs { kind: FileType::File, size: 5, mode: 0o644, mtime: 1, owner: None };

/// Only what was listed is taken, once, and from behind a header.
pub(crate) fn archive(bytes: &[u8]) {
    let mut bytes = bytes.to_vec();
    // Otherwise hardly any altered header would be read.
    for block in bytes.chunks_exact_mut(BLOCK).filter(|it| it[257..].starts_with(b"ustar")) {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().copied().map(u32::from).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    let wanted = [(b"a".to_vec(), (0, LISTED)), (b"sub/b".to_vec(), (1, LISTED))];
    let found = archive::find(&bytes, HashMap::from(wanted));
    for (_, place) in &found {
        assert_eq!(bytes[place.clone()].len(), 5);
        assert!(place.start >= BLOCK && place.start.is_multiple_of(BLOCK), "{place:?}");
    }
    if let [(first, a), (second, b)] = &found[..] {
        assert!(first != second && a.end < b.start, "{found:?}");
    }
}

/// What is unpacked has its checksum, and is never cut to fit.
pub(crate) fn gzip(bytes: &[u8]) {
    if let Some(data) = gunzip(bytes, 4096) {
        assert!(memchr::memmem::find(bytes, &crc32fast::hash(&data).to_le_bytes()).is_some());
        assert!(data.is_empty() || gunzip(bytes, data.len() - 1).is_none());
    }
}

/// Each byte of a file is either sent, or in a block whose sum the host has printed in its place.
pub(crate) fn block_sums(printed: &[u8]) {
    let (size, ours) = (8 * UNIT + 1, [[0xab; 16]; 8]);
    let parts = Parts::of(0..size, Grid::fine(size, true).equal(&ours, &sums_in(printed)));
    let lines = Vec::from_iter(printed.split(|&byte| byte == b'\n'));
    for start in parts.equal.iter().flat_map(|range| range.clone().step_by(UNIT as usize)) {
        assert!(lines[(start / UNIT) as usize][..32].eq_ignore_ascii_case(&b"ab".repeat(16)));
    }
    let mut all = [parts.equal, parts.missing].concat();
    all.sort_by_key(|range| range.start);
    assert_eq!(all.iter().try_fold(0, |at, it| (it.start == at).then_some(it.end)), Some(size));
}

/// No ACL makes a mode wider.
pub(crate) fn extras(said: &[Record]) {
    for extras in Findings::parse(said, &["a", "b\nc"]).by_name.values() {
        assert_eq!(extras.narrow(0o640) & !0o640, 0);
    }
}
