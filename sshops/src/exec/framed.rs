//! A wrapped command's channel: markers and noise up to the `start` marker, then plain output.
//!
//! `docs/architecture.md` describes the markers.

use std::collections::VecDeque;

use bytes::Bytes;

use super::doas;
use super::duplex::{Chunk, Duplex, Received};
use super::marker::{Piece, Scanner};
use crate::output::Status;
use crate::text::LastBytes;

/// russh joins all that has piled up. In parts, a slow reader holds one such pile and not several.
const MAX_CHUNK: usize = 256 << 10;
/// One for the login shell, and one each for `sudo` and `login`.
const MAX_SHELLS: usize = 3;

pub(crate) enum Item {
    Output(Chunk),
    Mark(String),
    Granted(bool),
    /// Repeats from then on.
    End(Status),
}

pub(crate) struct Framed {
    pub duplex: Duplex,
    /// For stdout and stderr. Each is dropped at the stream's last marker.
    scanners: [Option<Scanner>; 2],
    /// A terminal or an rc file can join the shell's two streams into either of the channel's.
    carries_stdout: [bool; 2],
    queue: VecDeque<Item>,
    /// What rc files and sudo printed before the start.
    pub noise: LastBytes,
    /// doas cannot be given a marker as its prompt, so its own words count as one.
    pub awaits_doas: bool,
    /// The wrapper's shells, outermost first. The command's processes descend from them.
    pub pids: Vec<u32>,
}

impl Framed {
    /// Without a nonce there is no wrapper, and everything is output.
    pub fn new(duplex: Duplex, nonce: Option<&str>) -> Self {
        Self {
            duplex,
            scanners: [nonce.map(Scanner::new), nonce.map(Scanner::new)],
            carries_stdout: [true, false],
            queue: VecDeque::new(),
            noise: LastBytes::default(),
            awaits_doas: false,
            pids: Vec::new(),
        }
    }

    pub fn unread(&mut self, chunk: Chunk) {
        self.queue.push_front(Item::Output(chunk));
    }

    /// As [`Duplex::end_early`], once everything received has been read.
    pub fn end_early(&mut self) -> Option<Status> {
        self.queue.is_empty().then(|| self.duplex.end_early()).flatten()
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Item {
        loop {
            if let Some(item) = self.queue.pop_front() {
                return item;
            }
            match self.duplex.next().await {
                Received::Output(Chunk::Stdout(data)) => self.scan(0, data),
                Received::Output(Chunk::Stderr(data)) => self.scan(1, data),
                Received::Granted(granted) => return Item::Granted(granted),
                Received::End(status) => return Item::End(status),
            }
        }
    }

    fn scan(&mut self, stream: usize, mut data: Bytes) {
        while let Some(scanner) = &mut self.scanners[stream] {
            match scanner.next(&mut data) {
                None => return,
                Some(Piece::Data(noise)) => {
                    self.noise.push(&noise);
                    if self.awaits_doas && doas::is_prompt(&self.noise) {
                        self.noise.clear();
                        self.queue.push_back(Item::Mark("password".to_owned()));
                    }
                }
                Some(Piece::Mark(mark)) => {
                    note_pid(&mut self.pids, &mark);
                    self.carries_stdout[stream] |= mark.starts_with("ready ");
                    if mark == "start" || (mark == "errors" && !self.carries_stdout[stream]) {
                        self.scanners[stream] = None;
                    }
                    self.queue.push_back(Item::Mark(mark));
                }
            }
        }
        let chunk = if stream == 0 { Chunk::Stdout } else { Chunk::Stderr };
        let parts = data.chunks(MAX_CHUNK).map(|part| Item::Output(chunk(data.slice_ref(part))));
        self.queue.extend(parts);
    }
}

/// Adds the process id that a `ready` marker names.
pub(super) fn note_pid(pids: &mut Vec<u32>, mark: &str) {
    let pid = mark.strip_prefix("ready ").and_then(|rest| rest.split(' ').next());
    let pid = pid.and_then(|pid| pid.parse::<u32>().ok());
    pids.extend(pid.filter(|&pid| pid > 1 && pids.len() < MAX_SHELLS));
}
