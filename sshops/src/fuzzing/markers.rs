//! The input is a packet size, and then a stream in which the byte 1 stands for a marker's start.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::exec::{Annotator, Piece, Scanner};
use crate::look::Notes;
use crate::mask::Masker;
use crate::script::Reply;
use crate::{Chunk, Status};

const NONCE: &str = "abab";
const START: &[u8] = b"\x1eabab ";

/// The data before each marker with that marker's body, and the data after the last.
type Parts = (Vec<(Vec<u8>, String)>, Vec<u8>);

/// The framing in its plainest form, which needs the whole stream.
fn expected(mut stream: &[u8]) -> Parts {
    let (mut marks, mut data) = (Vec::new(), Vec::new());
    while let Some((&first, rest)) = stream.split_first() {
        let body = stream.strip_prefix(START).unwrap_or_default();
        if let Some(length) = body.iter().take(64).position(|&byte| byte == 0x1f) {
            let mark = String::from_utf8_lossy(&body[..length]).into_owned();
            marks.push((std::mem::take(&mut data), mark));
            stream = &body[length + 1..];
        } else {
            data.push(first);
            stream = rest;
        }
    }
    (marks, data)
}

fn scan(stream: &[u8], packet: usize) -> Parts {
    let (mut scanner, mut marks, mut data) = (Scanner::new(NONCE), Vec::new(), Vec::new());
    for mut chunk in stream.chunks(packet).map(Bytes::copy_from_slice) {
        while let Some(piece) = scanner.next(&mut chunk) {
            match piece {
                Piece::Data(more) => data.extend(more),
                Piece::Mark(mark) => marks.push((std::mem::take(&mut data), mark)),
            }
        }
    }
    let held = scanner.flush();
    assert!(held.len() < START.len() + 64, "more than a marker was held back");
    data.extend(held);
    (marks, data)
}

/// What a look leaves of the stream as its stderr, and its notes. The first line is also its command.
fn look(stream: &[u8], packet: usize) -> (Vec<u8>, BTreeSet<String>) {
    let text = String::from_utf8_lossy(stream);
    let command = text.lines().next().unwrap_or_default();
    let (mut notes, mut left) = (Notes::new(NONCE, command, Masker::default()), Vec::new());
    for chunk in stream.chunks(packet).map(Bytes::copy_from_slice) {
        let (Chunk::Stdout(data) | Chunk::Stderr(data)) = notes.pass(Chunk::Stderr(chunk));
        left.extend(data);
    }
    let (notes, [_, held]) = notes.finish();
    left.extend(held);
    (left, notes.into_iter().map(|note| note.text).collect())
}

/// No byte is lost or invented wherever packets end, and only the record `succeed` is a success.
pub fn check(input: &[u8]) {
    let Some((&packet, input)) = input.split_first() else { return };
    let packet = usize::from(packet) + 1;
    let stream = Vec::from_iter(input.split(|&byte| byte == 1)).join(START);
    let parts = expected(&stream);
    assert_eq!(scan(&stream, packet), parts);

    let (left, notes) = look(&stream, packet);
    let data = parts.0.iter().flat_map(|(data, _)| data).chain(&parts.1);
    assert!(left.iter().eq(data), "a look has altered the command's output");
    assert!(!notes.iter().any(|note| note.contains(char::is_control)), "{notes:?}");
    assert_eq!(look(&stream, usize::MAX).1, notes);

    let read = |packet| {
        let mut reply = Reply::new("fuzz", NONCE);
        let mut chunks = stream.chunks(packet).map(Bytes::copy_from_slice);
        chunks.try_for_each(|chunk| reply.feed(Chunk::Stdout(chunk)))?;
        reply.result(&Status::Exited(0))
    };
    let result = read(packet);
    assert_eq!(result, read(usize::MAX));
    assert!(result.is_err() || memchr::memmem::find(&stream, b"\x1fsucceed\0").is_some());
    assert!(!result.is_err_and(|error| error.to_string().contains('\x1b')), "a raw escape");
}
