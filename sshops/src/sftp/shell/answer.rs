//! Reads what `serve.sh` prints for a request, and turns it into a reply.

use std::time::UNIX_EPOCH;

use bytes::BytesMut;
use russh_sftp::protocol::FileAttributes;
use tokio::io::{AsyncReadExt, ReadHalf};

use super::command::Host;
use crate::exec::Chunk;
use crate::script::{self, Printed, Record, free_space};
use crate::sftp::attrs::{Attrs, mode_from_ls};
use crate::sftp::request::{OpenMode, Reply, Request, Usage, status};
use crate::transport::Stream;

/// It holds the listing of a million names.
const MAX_ANSWER: usize = 256 << 20;
/// How programs and shells word an error of the system, and what OpenSSH's server replies to it.
const STATUSES: [(u32, &[&str]); 4] = [
    (
        status::NO_SUCH_FILE,
        &[
            "no such file",
            "directory nonexistent",
            "nonexistent directory",
            "not a directory",
            "too many levels of symbolic links",
            "symbolic link loop",
        ],
    ),
    (status::PERMISSION_DENIED, &["permission denied", "operation not permitted"]),
    (status::BAD_MESSAGE, &["file name too long", "filename too long", "invalid argument"]),
    (status::UNSUPPORTED, &["operation not supported"]),
];
/// Why an entry may be missing from a listing: it has gone, or it is a mount that cannot be looked at,
/// which callers find in the mount table.
const LEFT_OUT: [&str; 5] =
    ["no such file", "not connected", "stale", "host is down", "permission denied"];

pub(super) struct Answers {
    reader: ReadHalf<Stream>,
    decoder: script::Reply,
    secret: String,
}

#[derive(Default)]
pub(super) struct Answer {
    output: Vec<u8>,
    pub records: Vec<Record>,
    /// Set if the request has failed.
    complaint: Option<String>,
}

impl Answers {
    pub fn new(reader: ReadHalf<Stream>, decoder: script::Reply, secret: String) -> Self {
        Self { reader, decoder, secret }
    }

    /// `None` once the shell has ended, or makes no sense.
    pub async fn next(&mut self) -> Option<Answer> {
        let (mut answer, mut size, mut buffer) = (Answer::default(), 0, BytesMut::new());
        while size < MAX_ANSWER {
            match self.decoder.printed.pop_front() {
                Some(Printed::Body(data)) => answer.output.extend_from_slice(&data),
                Some(Printed::Record(end)) if end.kind == "done" && end.text(0) == self.secret => {
                    answer.complaint = (end.bytes(1) != b"0").then(|| end.text(2));
                    return Some(answer);
                }
                Some(Printed::Record(record)) => answer.records.push(record),
                None => {
                    buffer.reserve(32 << 10);
                    size +=
                        self.reader.read_buf(&mut buffer).await.ok().filter(|&read| read > 0)?;
                    self.decoder.feed(Chunk::Stdout(buffer.split().freeze())).ok()?;
                }
            }
        }
        None
    }
}

impl Answer {
    pub fn into_reply(mut self, request: &Request, host: Host) -> Reply {
        match (self.complaint.take(), request) {
            (None, _) => self
                .understand(request, host)
                .unwrap_or_else(|| failure("its answer makes no sense")),
            // The shell's own complaint about an open is in the output.
            (Some(said), Request::Open(..)) if said.is_empty() => {
                failure(&String::from_utf8_lossy(&self.output))
            }
            // GNU's mv refuses two names of one file, where a rename does nothing.
            (Some(said), Request::Replace(from, to))
                if said.ends_with("are the same file")
                    && from.to_lowercase() != to.to_lowercase() =>
            {
                Reply::status(status::OK)
            }
            (Some(said), _) => failure(&said),
        }
    }

    fn understand(self, request: &Request, host: Host) -> Option<Reply> {
        let Self { output, records, .. } = self;
        Some(match request {
            Request::Open(_, OpenMode::Directory { .. }) => listing(&records)?,
            Request::Open(path, _) => {
                Reply::Handle(host.handle(records.first()?.number(0).ok()?, path))
            }
            Request::Usage(_) => Reply::Usage(usage(records.first()?)),
            // A file's content has passed for a record.
            _ if !records.is_empty() => return None,
            Request::Stat(_) | Request::Lstat(_) | Request::Fstat(_) => {
                Reply::Attrs(attrs(&String::from_utf8_lossy(&output))?)
            }
            Request::ReadLink(_) => {
                let target = crate::remote_path::from_bytes(output.strip_suffix(b"\n")?);
                Reply::Names(vec![(target, FileAttributes::empty().into())])
            }
            Request::Read(..) => Reply::Data(output.into()),
            _ => Reply::status(status::OK),
        })
    }
}

/// The system's words end a complaint. What stands before them may be a name, which can hold any words.
fn cause(complaint: &str) -> &str {
    let last = complaint.trim_end().rsplit(": ").next().unwrap_or_default();
    // uutils adds the number.
    last.split(" (os error").next().unwrap_or_default()
}

pub(in crate::sftp) fn failure(complaint: &str) -> Reply {
    let cause = cause(complaint);
    let lower = cause.to_lowercase();
    let is_meant = |words: &&str| lower.trim_end_matches(" or directory") == *words;
    let known = STATUSES.iter().find(|(_, wordings)| wordings.iter().any(is_meant));
    let code = known.map_or(status::FAILURE, |(code, _)| *code);
    // As in "sh: dd: not found".
    let message = if lower.ends_with("not found") { complaint.trim_end() } else { cause };
    Reply::Status { code, message: format!("{message:.400}") }
}

/// From records `entries LINES NAME...` and `unseen COMPLAINT`.
pub(in crate::sftp) fn listing(records: &[Record]) -> Option<Reply> {
    let mut names = Vec::new();
    for record in records {
        let text = record.text(0);
        if record.kind == "unseen" {
            let cause = cause(&text).to_lowercase();
            if !LEFT_OUT.iter().any(|words| cause.contains(words)) {
                return Some(Reply::Status {
                    code: status::FAILURE,
                    message: format!("{text:.400}"),
                });
            }
            continue;
        }
        let mut paths = Vec::from_iter((1..record.fields.len()).map(|index| record.path(index)));
        // ls sorts what it is given, where stat keeps the order.
        let is_sorted = text.starts_with("ls:") && paths.len() > 1;
        if is_sorted {
            paths.sort();
        }
        if text.lines().count() != paths.len() {
            return None;
        }
        for (path, line) in paths.iter().zip(text.lines()) {
            let name = path.strip_prefix("./").filter(|_| !is_sorted || line.ends_with(path))?;
            names.push((name.to_owned(), attrs(line)?));
        }
    }
    Some(Reply::Names(names))
}

/// From `usage BLOCKS INODES`, with df's reports.
fn usage(record: &Record) -> Usage {
    let (blocks, inodes) = (record.text(0), record.text(1));
    let (blocks, inodes) = (free_space(&blocks), free_space(&inodes));
    let count = |(free, _): (i64, &str)| free.try_into().unwrap_or(0u64);
    Usage {
        id: blocks.map(|(_, mount)| mount.to_owned()).unwrap_or_default(),
        is_read_only: false,
        free_bytes: blocks.map(count).map(|kib| kib.saturating_mul(1024)),
        free_inodes: inodes.map(count),
    }
}

/// From stat's `MODE SIZE UID GID MTIME`, with the mode in hex, or from `ls:` and what ls prints.
pub(in crate::sftp) fn attrs(line: &str) -> Option<Attrs> {
    let (mode, size, uid, gid, mtime) = match line.strip_prefix("ls:") {
        Some(listed) => from_ls(listed)?,
        None => {
            let [mode, size, uid, gid, mtime] = Vec::from_iter(line.split_whitespace())[..] else {
                return None;
            };
            (u32::from_str_radix(mode, 16).ok()?, size.parse().ok()?, uid, gid, mtime.parse().ok()?)
        }
    };
    let found = FileAttributes {
        permissions: Some(mode),
        size: Some(size),
        uid: Some(uid.parse().ok()?),
        gid: Some(gid.parse().ok()?),
        mtime: Some(mtime.clamp(0, u32::MAX.into()) as u32),
        ..FileAttributes::empty()
    };
    Some(found.into())
}

/// The line begins with the time in seconds, unless ls gives that in full.
fn from_ls(line: &str) -> Option<(u32, u64, &str, &str, i64)> {
    let (seconds, line) = line.split_once(' ')?;
    let mut words = line.split_whitespace();
    let (permissions, _links, uid, gid) =
        (words.next()?, words.next()?, words.next()?, words.next()?);
    let kind = permissions.as_bytes().first()?;
    let mode = mode_from_ls(permissions)?
        | match kind {
            b'-' => 0o100_000,
            b'd' => 0o040_000,
            b'l' => 0o120_000,
            _ => 0,
        };
    // A device has its two numbers in the place of a size.
    let size =
        if b"bc".contains(kind) { words.nth(1).map(|_| 0)? } else { words.next()?.parse().ok()? };
    let full_time = humantime::parse_rfc3339_weak(&format!("{} {}", words.next()?, words.next()?));
    let full_time = full_time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let mtime = seconds.parse().ok().or(full_time.map(|time| time.as_secs() as i64));
    Some((mode, size, uid, gid, mtime.unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sftp::FileType;

    fn code(complaint: &str) -> Option<u32> {
        if let Reply::Status { code, .. } = failure(complaint) { Some(code) } else { None }
    }

    #[test]
    fn all_twelve_bits_of_a_mode_are_read_from_ls() {
        for (letters, mode) in
            [("-rw-r-----+", 0o640), ("-rwsr-S--t.", 0o7741), ("---S--s--T", 0o7010)]
        {
            assert_eq!(attrs(&format!("ls:9 {letters} 1 0 0 5 Jan 1 1970 /f")).unwrap().mode, mode);
        }
    }

    #[test]
    fn ls_and_stat_describe_a_file_alike() {
        let listed = attrs("ls: lrwxrwxrwx  1 7  8  3 2001-09-09 01:46:40 +0000 /a b -> c d");
        assert_eq!(listed.unwrap(), attrs("a1ff 3 7 8 1000000000").unwrap());
    }

    #[test]
    fn a_device_is_read_from_ls() {
        let listed =
            attrs("ls: crw-rw-rw- 1 0 0 1,   3 1970-01-01 00:00:09.5 +0000 /dev/null").unwrap();
        assert_eq!((listed.kind, listed.mtime), (FileType::Other, 9));
    }

    #[test]
    fn a_missing_program_is_no_missing_file() {
        assert_eq!(code("sh: exec: line 3: stat: not found"), Some(status::FAILURE));
    }

    #[test]
    fn an_entry_that_fails_for_no_known_reason_fails_the_listing() {
        let unseen = Record { kind: "unseen".into(), fields: vec!["".into()], body: Vec::new() };
        assert!(matches!(listing(&[unseen]), Some(Reply::Status { code: status::FAILURE, .. })));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_does_not_change_the_cause(name in "(No such file or directory|: |\n|'| \\(os error){0,6}") {
            let complaint = format!("stat: can't stat '{name}': Permission denied");
            assert_eq!(code(&complaint), Some(status::PERMISSION_DENIED));
        }

        #[test]
        fn no_line_causes_a_panic(line in "(ls:)?([0-9a-frwxl:.,-]{0,11} ){0,9}") {
            assert!(attrs(&line).is_none_or(|attrs| attrs.mode <= 0o7777));
        }
    }
}
