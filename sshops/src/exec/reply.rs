//! Reads what one of our scripts prints: its output, and then the marker that says how it went.

use std::collections::VecDeque;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};

use super::duplex::Chunk;
use super::marker::{Piece, Scanner};
use super::no_start::{is_out_of_processes, out_of_processes};
use crate::error::{Error, ErrorKind, Result, err};
use crate::output::Status;
use crate::text::LastBytes;

const MAX_MESSAGE: usize = 16 << 10;
/// File systems refuse writes a little before their last block is taken.
const NEARLY_FULL_KIB: i64 = 64;

pub(crate) struct Reply {
    /// Such as `the search script`.
    subject: String,
    scanner: Scanner,
    /// Not yet taken.
    pub output: VecDeque<Bytes>,
    pub stderr: LastBytes,
    /// The final marker, and the message behind it.
    verdict: Option<(String, Vec<u8>)>,
}

impl Reply {
    pub fn new(name: &str, nonce: &str) -> Self {
        Self {
            subject: format!("the {name} script on the host"),
            scanner: Scanner::new(nonce),
            output: VecDeque::new(),
            stderr: LastBytes::default(),
            verdict: None,
        }
    }

    pub fn feed(&mut self, chunk: Chunk) {
        let mut data = match chunk {
            Chunk::Stdout(data) => data,
            Chunk::Stderr(data) => return self.stderr.push(&data),
        };
        while let Some(piece) = self.scanner.next(&mut data) {
            match (piece, &mut self.verdict) {
                (Piece::Data(data), None) => self.output.push_back(data),
                (Piece::Mark(mark), None) => self.verdict = Some((mark, Vec::new())),
                (Piece::Data(data), Some((_, message))) => {
                    message.extend(data.iter().take(MAX_MESSAGE - message.len()))
                }
                (Piece::Mark(_), Some(_)) => {}
            }
        }
    }

    /// Once the script has ended. Only its own marker makes a success, whatever the status is.
    pub fn result(&self, status: &Status) -> Result<()> {
        let (said, subject) = (self.stderr.excerpt(), &self.subject);
        let detail = if said.is_empty() { String::new() } else { format!(": {said}") };
        let Some((mark, message)) = &self.verdict else {
            return Err(match status {
                Status::Lost => err!(Disconnected, "the connection was lost while {subject} ran"),
                Status::Cancelled => err!(Disconnected, "the client has been closed"),
                _ if is_out_of_processes(&said) => out_of_processes(&said),
                Status::TimedOut => err!(Timeout, "{subject} did not finish in time{detail}"),
                _ => err!(Io, "{subject} {status} before it had finished{detail}"),
            });
        };
        let message = String::from_utf8_lossy(message);
        let kind = ErrorKind::deserialize(StrDeserializer::<ValueError>::new(mark));
        Err(match (&**mark, kind) {
            ("ok", _) => return Ok(()),
            _ if is_out_of_processes(&said) => out_of_processes(&said),
            ("storage", _) => storage_failure(&message, &said),
            (_, Ok(ErrorKind::Io) | Err(_)) => err!(Io, "{message}{detail}"),
            (_, Ok(kind)) => Error::new(kind, message),
        })
    }
}

/// From what `fail_storage` printed: a message, and df's reports on blocks and on inodes.
fn storage_failure(printed: &str, said: &str) -> Error {
    let mut parts = printed.split('\0');
    let message = parts.next().unwrap_or_default();
    let (blocks, inodes) = (parts.next().and_then(free), parts.next().and_then(free));
    let at = blocks.map(|(_, mount)| format!(" mounted at {mount}")).unwrap_or_default();
    if said.contains("ead-only file system") {
        err!(Io, "{message}. The file system{at} is read-only. Remount it, or use another place")
    } else if said.contains("ermission denied") {
        err!(
            PermissionDenied,
            "{message}: permission denied. Check its mode and owner, or use sudo"
        )
    } else if said.contains("uota exceeded") {
        err!(Io, "{message}. The user's disk quota{at} is used up. Free some space")
    } else if inodes.is_some_and(|(free, _)| free <= 0) {
        err!(
            Io,
            "{message}. The disk is full: the file system{at} has no inodes left. Remove some files"
        )
    } else if said.contains("o space left")
        || blocks.is_some_and(|(free, _)| free < NEARLY_FULL_KIB)
    {
        err!(Io, "{message}. The disk is full: the file system{at} has no space left. Free some")
    } else {
        err!(Io, "{message}: {said}")
    }
}

/// What is available, and the mount point. Names may hold spaces, so the percentage is the anchor.
fn free(report: &str) -> Option<(i64, &str)> {
    let (before, mount) = report.lines().nth(1)?.split_once("% ")?;
    let words: Vec<_> = before.split_whitespace().collect();
    let [total, _, available, _] = words.last_chunk()?;
    // The BSDs add the inodes as further columns, so that what follows is no mount point.
    (*total != "0" && mount.trim().starts_with('/'))
        .then_some((available.parse().ok()?, mount.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(printed: &'static str, status: Status) -> Result<()> {
        let mut reply = Reply::new("test", "n");
        reply.feed(Chunk::Stdout(printed.into()));
        reply.result(&status)
    }

    #[test]
    fn exit_code_zero_without_the_marker_is_no_success() {
        assert_eq!(result("fine\n", Status::Exited(0)).unwrap_err().kind(), ErrorKind::Io);
    }

    #[test]
    fn the_marker_is_a_success_even_if_the_link_then_dies() {
        assert_eq!(result("\x1en ok\x1f", Status::Lost), Ok(()));
    }

    #[test]
    fn a_failure_has_the_kind_and_message_that_the_script_gave() {
        let error = result("\x1en not_found\x1fno such job", Status::Exited(1)).unwrap_err();
        assert_eq!(error, err!(NotFound, "no such job"));
    }
}
