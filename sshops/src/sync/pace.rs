//! Finds out whether the link is a transfer's limit, and whether its data would gain by compression.

use std::io::{self, Read, Write};
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tokio::time::Instant;

use super::remote::Remote;
use crate::error::{Error, Result};

/// Rates are in bytes per second. From this one on, nothing is quicker than to send a file as it is.
pub(super) const FAST: u64 = 100_000_000;
/// Below this, gzip keeps ahead of the link.
pub(super) const WORTH_PACKING: u64 = 15_000_000;
/// The least that measuring waits for, beyond a round trip.
pub(super) const PATIENCE: Duration = Duration::from_millis(30);
const PROBES: [usize; 4] = [128 << 10, 512 << 10, 2 << 20, 8 << 20];
/// So many are sent before a link counts as fast: a stall here can hide the cost of one.
const LEAST_PROBES: usize = 2;

/// The link's rate, by how long ever more bytes take to `cross` it behind none at all. It spends little
/// beside the `bytes` that are to follow, and stops once a probe takes `patience`.
pub(super) async fn measure<F: Future<Output = Result<()>>>(
    bytes: u64,
    patience: Duration,
    cross: impl Fn(usize) -> F,
) -> Result<u64> {
    let (mut rate, cross) = (0, &cross);
    let arrival = |size| async move { cross(size).await.map(|()| Instant::now()) };
    for (index, size) in PROBES.into_iter().enumerate() {
        if index >= LEAST_PROBES && (rate >= FAST || size as u64 > bytes / 8) {
            break;
        }
        let (first, last) = tokio::try_join!(biased; arrival(0), arrival(size))?;
        rate = (size as f64 / (last - first).as_secs_f64()) as u64;
        if last - first > patience {
            break;
        }
    }
    Ok(rate)
}

/// Bytes that no compression on the way makes fewer.
pub(super) fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::fill(&mut bytes);
    bytes
}

/// `Compression yes` has SSH do it, and `no` forbids it.
pub(super) fn may_pack(host: &Remote) -> bool {
    host.fs.peer().config().is_compression_unset
}

pub(super) fn gains(sample: &[u8]) -> bool {
    deflate(sample, Compression::fast()).is_ok_and(|packed| packed.len() < sample.len() / 4 * 3)
}

pub(super) fn gzip(data: &[u8]) -> Result<Vec<u8>> {
    deflate(data, Compression::default()).map_err(|error| Error::local("cannot compress", error))
}

fn deflate(data: &[u8], level: Compression) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(data)?;
    encoder.finish()
}

/// `None` unless it is whole, has its checksum, and holds at most `most` bytes.
pub(super) fn gunzip(packed: &[u8], most: usize) -> Option<Vec<u8>> {
    let mut data = Vec::new();
    GzDecoder::new(packed).take(most as u64 + 1).read_to_end(&mut data).ok()?;
    (data.len() <= most).then_some(data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_gains() {
        assert!(gains("let total = count + offset;\n".repeat(100).as_bytes()));
    }

    #[test]
    fn noise_does_not_gain() {
        assert!(!gains(&noise(4096)));
    }

    #[test]
    fn more_than_was_asked_for_is_not_inflated() {
        assert_eq!(gunzip(&gzip(&[0; 101]).unwrap(), 100), None);
    }

    #[test]
    fn a_cut_archive_is_not_inflated() {
        let packed = gzip(&[7; 100]).unwrap();
        assert_eq!(gunzip(&packed[..packed.len() - 1], 100), None);
    }
}
