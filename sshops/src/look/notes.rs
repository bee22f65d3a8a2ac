//! Says where the confinement has shaped a look's answer: from the host's remarks, from the command's
//! complaints, and from its text.

use bytes::Bytes;
use memchr::memmem;

use super::blind_spots::{
    self, DEVICES, FIREWALL, INSIDES, KERNEL, MOUNTS, SIGNALS, WRITABLE, note,
};
use crate::exec::{Annotator, Chunk, Piece, Scanner, chunk_of};
use crate::mask::Masker;
use crate::text::printable;
use crate::{Hint, Note};

const MAX_REMARKS: usize = 64;
const MAX_SOCKETS_NAMED: usize = 3;
/// Longer than any complaint, so that one is found across two chunks.
const OVERLAP: usize = 40;

const READ_ONLY: &str = "a look cannot write: every file system is read-only to it, whatever it is on \
                         the host. Its scratch space is $TMPDIR, not /tmp";
const DENIED: &str = "a look may not change anything, and cannot open password hashes, host keys, \
                      devices or the insides of other processes. So the refusal may be its own";
const NO_MESSAGE: &str = "a look sends no message to a daemon, a log or the kernel's audit system";
const SYSTEMD: &str = "systemd was not reached, so a unit that runs may be shown as stopped. Only \
                       systemctl by its bare name reaches it, not service or an init script";
const RESOURCES: &str = "a look's memory, processes and scratch space are bounded, so the shortage \
                         may be its own and not the host's";
const COMPLAINTS: [(&str, &str); 16] = [
    ("ead-only file system", READ_ONLY),
    ("unable to open database file", READ_ONLY),
    ("readonly database", READ_ONLY),
    ("read/write access", READ_ONLY),
    ("ermission denied", DENIED),
    ("peration not permitted", DENIED),
    ("must be root", DENIED),
    ("superuser", DENIED),
    ("are you root", DENIED),
    ("no new privileges", DENIED),
    ("No space left", RESOURCES),
    ("annot allocate", RESOURCES),
    ("MemoryError", RESOURCES),
    ("ut of memory", RESOURCES),
    ("memory exhausted", RESOURCES),
    ("fork: ", RESOURCES),
];

pub(crate) struct Notes {
    /// The host's remarks are markers on stderr, which an rc file may have joined with stdout.
    scanners: [Scanner; 2],
    remarks: Vec<String>,
    command: String,
    masker: Masker,
    /// Otherwise a complaint on stdout is a line of some log.
    joins_streams: bool,
    /// For stdout and stderr.
    ends: [Vec<u8>; 2],
    complaints: Vec<&'static str>,
    has_output: bool,
}

impl Notes {
    pub fn new(nonce: &str, command: &str, masker: Masker) -> Self {
        Self {
            scanners: [Scanner::new(nonce), Scanner::new(nonce)],
            remarks: Vec::new(),
            command: command.to_owned(),
            masker,
            joins_streams: command.contains("2>&1") || command.contains("|&"),
            ends: Default::default(),
            complaints: Vec::new(),
            has_output: false,
        }
    }

    fn find_complaints(&mut self, stream: usize, data: &[u8]) {
        let text = &mut self.ends[stream];
        text.extend_from_slice(data);
        for (words, meaning) in COMPLAINTS {
            if !self.complaints.contains(&meaning) && memmem::find(text, words.as_bytes()).is_some()
            {
                self.complaints.push(meaning);
            }
        }
        text.drain(..text.len().saturating_sub(OVERLAP));
    }

    fn sockets_note(&mut self) -> Option<Note> {
        let paths =
            Vec::from_iter(self.remarks.iter().filter_map(|it| it.strip_prefix("connect ")));
        let is_engine =
            |path: &&str| ["docker", "podman", "containerd"].iter().any(|it| path.contains(it));
        let topic = paths.iter().any(is_engine).then_some("service");
        let named = paths.get(..MAX_SOCKETS_NAMED).unwrap_or(&paths).join(", ");
        let named = printable(&self.masker.text(&named));
        let text = format!(
            "a look reaches no daemon, so {named} was refused. That says nothing about the daemon, \
             and what the answer says of it may be false"
        );
        (!paths.is_empty()).then(|| note(&text, topic))
    }
}

/// The host's remarks. The sockets that they name share a note of their own.
fn remark_note(remark: &str) -> Option<Note> {
    let words = Vec::from_iter(remark.split(' '));
    let plain = |text: &str| Note { text: text.to_owned(), hint: None };
    Some(match words[..] {
        // A datagram, as for syslog, and the kernel's audit log.
        ["socket", "1", _] | ["socket", "16", "9"] => note(NO_MESSAGE, None),
        ["connect", "/run/systemd/private"] => plain(SYSTEMD),
        ["insides"] => note(INSIDES, Some("processes")),
        ["write"] => note(READ_ONLY, None),
        ["secret"] => note(
            "a look cannot read password hashes, host keys or swap. Such a file was refused, so \
             the answer lacks what is in it",
            None,
        ),
        ["device"] => note(DEVICES, None),
        ["kernel"] => note(KERNEL, None),
        ["mounts"] => note(MOUNTS, None),
        ["writable"] => note(WRITABLE, None),
        ["signal"] => note(SIGNALS, None),
        ["call", name] => note(
            &format!("a look may not call {}, so that failure is its own", printable(name)),
            None,
        ),
        ["socket", "16", "12"] => note(FIREWALL, Some("security")),
        ["socket", "16", _] => note(
            "of the kernel's network state, a look sees only links, addresses, routes and sockets",
            None,
        ),
        ["socket", ..] => note(
            "a look reaches no network, not even localhost or DNS, so a socket was refused. That \
             says nothing about the host or its services",
            Some("network"),
        ),
        ["arguments", "sudo"] => {
            note("a look cannot act as another user, or ask sudo's rules", None)
        }
        ["arguments", "systemctl"] => note(
            "systemctl did not run: a look has only status, show, cat, is-*, list-* and \
             get-default, with their common options",
            None,
        ),
        ["arguments", name @ ("ss" | "mount" | "findmnt")] => note(
            &format!("{name} did not run: a look has it only with the common options that list"),
            None,
        ),
        ["zone"] => plain("TZ is no zone's name or rule, so systemctl and its like did not get it"),
        ["background"] => plain("processes that the command left behind were ended with it"),
        ["memory"] => note("the command reached a look's limit on memory, and was killed", None),
        ["processes"] => note(RESOURCES, None),
        ["time"] => plain("the host ended the command, since its time was over"),
        ["unkillable"] => plain(
            "a process of the command waits in the kernel, as for a dead disk, and ends when that \
             wait does",
        ),
        _ => return None,
    })
}

impl Annotator for Notes {
    fn pass(&mut self, chunk: Chunk) -> Chunk {
        let (stream, mut data) = match chunk {
            Chunk::Stdout(data) => (0, data),
            Chunk::Stderr(data) => (1, data),
        };
        let mut own = Vec::new();
        while let Some(piece) = self.scanners[stream].next(&mut data) {
            match piece {
                Piece::Data(data) => own.extend_from_slice(&data),
                Piece::Mark(remark) if self.remarks.len() < MAX_REMARKS => {
                    self.remarks.push(remark)
                }
                Piece::Mark(_) => {}
            }
        }
        self.has_output |= stream == 0 && !own.is_empty();
        if stream == 1 || self.joins_streams {
            self.find_complaints(stream, &own);
        }
        chunk_of(stream, own.into())
    }

    fn finish(&mut self) -> (Vec<Note>, [Bytes; 2]) {
        let mut found = blind_spots::of(&self.command);
        found.extend(self.sockets_note());
        found.extend(self.remarks.iter().filter_map(|remark| remark_note(remark)));
        // A more exact note has explained the refusal.
        let is_explained = found.iter().any(|note| note.hint.is_some() && note.text != NO_MESSAGE);
        let complaints = self.complaints.iter().filter(|&&it| !is_explained || it != DENIED);
        found.extend(
            complaints.map(|text| Note { text: (*text).to_owned(), hint: Some(Hint::UseExec) }),
        );
        // Many programs log in passing.
        if found.iter().any(|note| note.text != NO_MESSAGE) {
            found.retain(|note| note.text != NO_MESSAGE);
        }
        if found.is_empty() && !self.has_output && blind_spots::discards_errors(&self.command) {
            let text = "the command discards its errors, so a refusal by the look's confinement \
                        would not show. Before you trust the empty answer, run it with them";
            found.push(Note { text: text.to_owned(), hint: None });
        }
        let mut notes = Vec::new();
        for note in found {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        (notes, self.scanners.each_mut().map(Scanner::flush))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn stderr_stays_whole_and_is_understood_however_it_is_split(end in "[\x1ea ]{0,6}", size in 1usize..12) {
            let stream = format!("x: Read-only \x1eabc background\x1ffile system{end}");
            let (mut notes, mut seen) = (Notes::new("abc", "x", Masker::default()), Vec::new());
            for part in stream.as_bytes().chunks(size) {
                let (Chunk::Stdout(own) | Chunk::Stderr(own)) = notes.pass(Chunk::Stderr(part.to_vec().into()));
                seen.extend(own);
            }
            let (notes, [_, rest]) = notes.finish();
            seen.extend(rest);
            assert_eq!(String::from_utf8(seen).unwrap(), format!("x: Read-only file system{end}"));
            assert_eq!(notes, [remark_note("background").unwrap(), note(READ_ONLY, None)]);
        }
    }
}
