//! The input is a packet size and a limit, and then what a grep over many files prints.

use crate::fs::{Match, Matches};
use crate::remote_path;
use crate::script::{Printed, Record};
use crate::search::output::Parser;

fn parse(printed: &[u8], packet: usize, limit: usize) -> Matches {
    let mut parser = Parser::new(None, limit, 1);
    let fields = vec!["--null".into()];
    parser.feed(Printed::Record(Record { kind: "files".into(), fields, body: Vec::new() }));
    printed.chunks(packet).for_each(|chunk| parser.feed(Printed::Body(chunk.to_vec().into())));
    parser.finish(b"").0
}

fn hits(found: &Matches) -> Vec<String> {
    let hits = found.matches.iter().filter(|line| !line.context);
    hits.map(|Match { path, line, text, .. }| format!("{path:?}:{line}:{text}")).collect()
}

/// Packets make no difference, a cut is said, and no name or line can pose as another.
pub fn check(input: &[u8]) {
    let [packet, limit, printed @ ..] = input else { return };
    let (packet, limit) = (usize::from(*packet) + 1, usize::from(limit % 8));
    let (all, some) = (parse(printed, usize::MAX, usize::MAX), parse(printed, packet, limit));
    assert_eq!(format!("{:?}", parse(printed, packet, usize::MAX)), format!("{all:?}"));
    // A file's count takes the room of a line.
    let count = |found: &Matches| hits(found).len() + found.files.len();
    assert!(hits(&all).starts_with(&hits(&some)));
    assert_eq!((count(&some), some.truncated), (limit.min(count(&all)), count(&all) > limit));
    assert!(all.matches.iter().all(|line| !line.text.contains('\0')));

    let (found, failure) = Parser::new(None, 1, 0).finish(printed);
    assert!(failure.is_none() || !found.unreadable.is_empty(), "a failure names nothing");

    // Any name without NUL or a line break, and any line of a file, as grep would print them.
    let mut parts = printed.splitn(2, |&byte| byte == 0 || byte == b'\n');
    let name = [b"./x", parts.next().unwrap_or_default(), b".txt"].concat();
    let line = parts.next().unwrap_or_default().split(|&byte| byte == b'\n').next().unwrap();
    let found = parse(&[&name[..], b"\x007:", line, b"\n"].concat(), packet, 1);
    let [Match { path, line: 7, context: false, .. }] = &found.matches[..] else {
        panic!("not the one match: {found:?}");
    };
    assert_eq!(*path, remote_path::from_bytes(&name[2..]));
}
