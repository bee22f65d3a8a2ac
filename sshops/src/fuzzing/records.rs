//! The first line of the input names a parser. For most, the rest is what a script says: each record
//! is a line `== KIND`, with tabs before its fields, and then its body.

use super::job_record;
use crate::container::{Container, Mount};
use crate::exec::Engine;
use crate::remote_path::{is_within, normalise};
use crate::script::Record;
use crate::search::Grep;
use crate::{change, logs, sftp, sync};

fn first_line(input: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\n', input).map_or((input, &[]), |at| (&input[..at], &input[at + 1..]))
}

/// In a field, the byte 1 stands for a line break.
fn parse(text: &[u8]) -> Vec<Record> {
    let mut said = Vec::<Record>::new();
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        if let Some(head) = line.strip_prefix(b"== ") {
            let head = first_line(head).0.iter().filter(|byte| **byte != 0);
            let head = Vec::from_iter(head.map(|&byte| if byte == 1 { b'\n' } else { byte }));
            let mut fields = head.split(|&byte| byte == b'\t');
            let kind = String::from_utf8_lossy(fields.next().unwrap()).into_owned();
            said.push(Record {
                kind,
                fields: fields.map(|it| it.to_vec().into()).collect(),
                body: vec![],
            });
        } else if let Some(last) = said.last_mut() {
            last.body.extend(line);
        }
    }
    said
}

/// What the scripts for jobs, changes, containers, files and transfers print.
pub fn records(input: &[u8]) {
    match first_line(input) {
        (b"job", rest) => job_record::check(rest),
        (b"change", rest) => change::fuzzing::records(parse(rest)),
        (b"survey", rest) => change::fuzzing::survey(parse(rest)),
        (b"edit", rest) => parse(rest).iter().for_each(change::fuzzing::edit),
        (b"container", rest) => container(first_line(rest)),
        (b"shell", rest) => sftp::fuzzing::shell_answer(&parse(rest)),
        (b"listing", rest) => sftp::fuzzing::tar_listing(rest),
        (b"mounts", rest) => sftp::fuzzing::mount_table(rest),
        (b"tar", rest) => sync::fuzzing::archive(rest),
        (b"gzip", rest) => sync::fuzzing::gzip(rest),
        (b"sums", rest) => sync::fuzzing::block_sums(rest),
        (b"extras", rest) => sync::fuzzing::extras(&parse(rest)),
        _ => {}
    }
}

/// Logs, what the host has sifted from them, and a caller's times and patterns.
pub fn logs(input: &[u8]) {
    match first_line(input) {
        (b"files", rest) => logs::fuzzing::files(parse(rest)),
        (b"sifted", rest) => logs::fuzzing::sifted(&parse(rest)),
        (b"argument", rest) => {
            let text = String::from_utf8_lossy(rest);
            logs::fuzzing::argument(&text);
            let Ok(Grep { pattern, .. }) = Grep::behind("[a-z]: ", &text, false) else { return };
            assert!(!pattern.contains('\0'));
            let has_blank = pattern.split('\n').any(str::is_empty);
            assert!(pattern.is_empty() || !has_blank, "{pattern:?} matches every line");
        }
        _ => {}
    }
}

/// No path of a container leads out of its volume on the host.
fn container((path, described): (&[u8], &[u8])) {
    let Some(container) = Container::parse(described, Engine::Docker, false) else { return };
    let _ = container.address_of(80);
    let path = normalise(&format!("/{}", String::from_utf8_lossy(path)));
    if let Some((mount, on_host)) = Mount::holding(&container.mounts, &path) {
        assert!(is_within(&on_host, &normalise(&mount.source)), "{path:?} is {on_host:?}");
    }
}
