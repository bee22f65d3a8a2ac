//! A command's channel, read as markers, output and an ending.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::marker::{Piece, Scanner};
use super::{Chunk, Status};
use crate::error::{Result, bail, err};
use crate::pool::{Lease, Peer, Session};
use crate::secret::Secret;
use crate::transport::{Event, Stream, Writer};
use crate::util::{deadline, random_hex};

/// After the end markers, a child such as `tee` may still be passing output on. It is waited for
/// until it has been quiet for the first time, but no longer than the second.
const LINGER: (Duration, Duration) = (Duration::from_millis(150), Duration::from_secs(2));
/// russh joins all that has piled up. In parts, a slow reader holds one such pile and not several.
const MAX_CHUNK: usize = 256 << 10;
const MAX_NOISE: usize = 4096;
const MAX_LINE: usize = 16 << 10;

pub(super) enum Item {
    Output(Chunk),
    Mark(String),
    Granted(bool),
    /// Repeats from then on.
    End(Status),
}

pub(crate) struct Process {
    pub(super) peer: Arc<Peer>,
    session: Session,
    pub(super) nonce: String,
    scanners: [Scanner; 2],
    queue: VecDeque<Item>,
    /// Per stream. What comes before the start is from rc files and sudo, not from the command.
    started: [bool; 2],
    pub(super) noise: Vec<u8>,
    line: Vec<u8>,
    end_marks: usize,
    pub(super) linger: (Duration, Duration),
    linger_until: Option<Instant>,
    /// The wait ended while something was still writing.
    pub(super) left_writing: bool,
    status: Option<Status>,
    at_eof: bool,
    ending: Option<Status>,
    /// The wrapper's shells. The command's processes descend from them.
    pub(super) pids: Vec<u32>,
    pub(super) raw: bool,
    /// The command itself has been sent, so it may have run.
    pub(super) dispatched: bool,
    pub(super) input_sent: bool,
    pub(super) sent_at: Instant,
    pub(super) as_root: bool,
    pub(super) password: Option<Secret>,
}

impl Process {
    pub(super) fn new(peer: Arc<Peer>, session: Session, raw: bool) -> Self {
        let nonce = random_hex(8);
        Self {
            peer,
            session,
            scanners: [Scanner::new(&nonce), Scanner::new(&nonce)],
            nonce,
            queue: VecDeque::new(),
            started: [raw; 2],
            noise: Vec::new(),
            line: Vec::new(),
            end_marks: 0,
            linger: LINGER,
            linger_until: None,
            left_writing: false,
            status: None,
            at_eof: false,
            ending: None,
            pids: Vec::new(),
            raw,
            dispatched: false,
            input_sent: false,
            sent_at: Instant::now(),
            as_root: false,
            password: None,
        }
    }

    pub fn writer(&self) -> &Writer {
        self.session.channel.writer()
    }

    pub fn lease(&self) -> &Lease {
        &self.session.lease
    }

    pub(super) fn unread(&mut self, chunk: Chunk) {
        self.queue.push_front(Item::Output(chunk));
    }

    /// For a program that says nothing until it is spoken to.
    pub fn into_stream(self) -> (Stream, Lease) {
        (Stream::new(self.session.channel), self.session.lease)
    }

    /// The next line on stdout of one of our own scripts. Safe to cancel.
    pub async fn line(&mut self, limit: Duration) -> Result<String> {
        let until = deadline(limit);
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.line) {
                let line: Vec<_> = self.line.drain(..=end).collect();
                return Ok(String::from_utf8_lossy(&line[..end]).into_owned());
            }
            match timeout_at(until, self.next())
                .await
                .map_err(|_| err!(Timeout, "the host's shell gave no answer in time"))?
            {
                Item::Output(Chunk::Stdout(data)) if self.line.len() < MAX_LINE => {
                    self.line.extend(data)
                }
                Item::Output(Chunk::Stdout(data) | Chunk::Stderr(data)) => self.keep_noise(&data),
                Item::End(Status::Lost) => return Err(self.lease().connection.lost()),
                Item::End(_) => bail!(
                    Io,
                    "a helper on the host ended early: {}",
                    crate::text::excerpt(&self.noise)
                ),
                Item::Mark(_) | Item::Granted(_) => {}
            }
        }
    }

    /// Ends one of our own scripts by ending its input, lets it clean up, and gives its stderr.
    pub async fn finish(&mut self) -> String {
        const LIMIT: Duration = Duration::from_secs(1);
        let _ = timeout(LIMIT, self.writer().eof()).await;
        while self.line(LIMIT).await.is_ok() {}
        crate::text::excerpt(&self.noise)
    }

    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Item {
        loop {
            if let Some(item) = self.queue.pop_front() {
                return item;
            }
            if let Some(status) = &self.ending {
                return Item::End(status.clone());
            }
            let event = match self.linger_until {
                Some(until) => {
                    let next = timeout(self.linger.0, self.session.channel.next());
                    let event = next.await.unwrap_or(Event::Closed);
                    if Instant::now() >= until
                        && matches!(event, Event::Stdout(_) | Event::Stderr(_))
                    {
                        self.left_writing = true;
                        self.absorb(event);
                        Event::Closed
                    } else {
                        event
                    }
                }
                None => self.session.channel.next().await,
            };
            self.absorb(event);
        }
    }

    fn absorb(&mut self, event: Event) {
        let mut over = false;
        match event {
            Event::Stdout(data) => self.scan(0, data),
            Event::Stderr(data) => self.scan(1, data),
            Event::Granted(granted) => self.queue.push_back(Item::Granted(granted)),
            Event::Exited(code) => self.status = Some(Status::Exited(code)),
            Event::Signalled(name) => self.status = Some(Status::Signalled(name)),
            Event::Eof => self.at_eof = true,
            Event::Closed => over = true,
            Event::Lost => {
                over = true;
                // An exit status can overtake output, so alone it does not make a whole result.
                self.status.take_if(|_| self.end_marks < 2);
            }
        }
        if over || (self.at_eof && self.status.is_some()) {
            for stream in 0..2 {
                let held = self.scanners[stream].flush();
                self.deliver(stream, held);
            }
            self.ending = Some(self.status.take().unwrap_or(Status::Lost));
        } else if self.status.is_some() && self.end_marks >= 2 {
            self.linger_until.get_or_insert(deadline(self.linger.1));
        }
    }

    fn scan(&mut self, stream: usize, data: bytes::Bytes) {
        for piece in self.scanners[stream].feed(data) {
            match piece {
                Piece::Data(data) => self.deliver(stream, data),
                Piece::Mark(mark) if mark == "end" => self.end_marks += 1,
                Piece::Mark(_) if self.started[stream] => {}
                Piece::Mark(mark) => {
                    self.started[stream] = mark == "start";
                    let pid = mark
                        .strip_prefix("ready ")
                        .and_then(|rest| rest.split(' ').next()?.parse::<u32>().ok());
                    self.pids.extend(pid.filter(|&pid| pid > 1 && self.pids.len() < 4));
                    self.queue.push_back(Item::Mark(mark));
                }
            }
        }
    }

    fn deliver(&mut self, stream: usize, data: bytes::Bytes) {
        if !self.started[stream] {
            self.keep_noise(&data);
            return;
        }
        let chunk = if stream == 0 { Chunk::Stdout } else { Chunk::Stderr };
        let parts = data.chunks(MAX_CHUNK).map(|part| Item::Output(chunk(data.slice_ref(part))));
        self.queue.extend(parts);
    }

    pub(super) fn keep_noise(&mut self, data: &[u8]) {
        self.noise.extend_from_slice(&data[data.len().saturating_sub(MAX_NOISE)..]);
        self.noise.drain(..self.noise.len().saturating_sub(MAX_NOISE));
    }
}
