//! Asks one side about many files at once, for what SFTP cannot tell.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ring::digest::{Context, SHA256};
use tokio::time::timeout;

use super::query::{Question, name_of, operand};
use super::side::Side;
use super::{local, view};
use crate::error::Result;
use crate::remote_path::{from_bytes, to_bytes};
use crate::sftp::Attrs;
use crate::sys;
use crate::sys::fs::Inode;
use crate::util::{blocking, epoch_seconds, lock};

/// A question and its answer take several hundred bytes of memory for each file.
pub(super) const FILES_PER_QUESTION: usize = 1 << 14;
/// What a line of an answer may take beside the name, in bytes.
const LINE: usize = 200;
/// Local files are read in turns of about so many bytes, between which a cancel takes effect.
const TURN: u64 = 16 << 20;
const BLOCK: usize = 64 << 10;

/// A name below a side's root, and the file that was listed there.
pub(super) type Listed<'a> = (&'a str, Attrs);

/// One for each of `files`, if it is still as it was listed, with times by this machine's clock. So a
/// shell that sees other files than SFTP does, as outside a chroot, is not believed.
pub(super) async fn inodes(side: &Side, files: &[Listed<'_>]) -> Result<Vec<Option<Inode>>> {
    let (host, root) = match side {
        Side::Remote(host, root) => (host, root),
        Side::Local(root) => {
            let look = |path: PathBuf, listed: Attrs| {
                let metadata = path.metadata().ok()?;
                let now = local::attrs(&metadata);
                ((now.size, now.mtime) == (listed.size, listed.mtime))
                    .then(|| sys::fs::inode(&metadata))
            };
            return Ok(each_local(root, files, look).await);
        }
    };
    let names = &Vec::from_iter(files.iter().map(|it| it.0));
    let mut said =
        host.ask(Question { topic: "inodes", root, names, bytes: 0, answer_size: LINE }).await?;
    let host_time = said.take("now").and_then(|now| now.number::<i64>(0));
    let (Ok(inodes), Ok(host_time)) = (said.take("inodes"), host_time) else {
        return Ok(vec![None; files.len()]);
    };
    Ok(parse_inodes(&inodes.body, root, files, (epoch_seconds() as i64).saturating_sub(host_time)))
}

/// What `look` makes of each file. It works in turns, which bounds the memory and lets a cancel take effect.
async fn each_local<T: Send + 'static>(
    root: &Path,
    mut files: &[Listed<'_>],
    mut look: impl FnMut(PathBuf, Attrs) -> Option<T> + Send + 'static,
) -> Vec<Option<T>> {
    let mut found = Vec::with_capacity(files.len());
    while !files.is_empty() {
        let (mut turn, mut bytes) = (Vec::new(), 0_u64);
        while bytes < TURN
            && let Some(&(name, attrs)) = files.split_off_first()
        {
            bytes = bytes.saturating_add(attrs.size).saturating_add(8192);
            turn.push((local::below(root, name).ok(), attrs));
        }
        let work = move || {
            let seen = Vec::from_iter(turn.into_iter().map(|(path, attrs)| look(path?, attrs)));
            (seen, look)
        };
        let seen;
        (seen, look) = blocking(work).await;
        found.extend(seen);
    }
    found
}

/// A name may hold line breaks, so each line is read for the name that is expected next.
fn parse_inodes(
    printed: &[u8],
    root: &str,
    files: &[Listed<'_>],
    behind: i64,
) -> Vec<Option<Inode>> {
    let mut rest = printed;
    let parse = |&(name, listed): &Listed| {
        let (fields, tail) = rest.split_at(memchr::memchr(b'|', rest)?);
        rest = tail.strip_prefix(&*to_bytes(&format!("|{}\n", operand(root, name))))?;
        parse_inode(str::from_utf8(fields).ok()?, listed, behind)
    };
    files.iter().map(parse).collect()
}

fn parse_inode(fields: &str, listed: Attrs, behind: i64) -> Option<Inode> {
    let mut fields = fields.split(' ');
    let numbers: Option<Vec<u64>> = fields.by_ref().take(8).map(|it| it.parse().ok()).collect();
    let [size, mtime, changed, links, device, number, blocks, block_size] = numbers?[..] else {
        return None;
    };
    let fraction = fields.nth(1)?.split_once('.').map_or("", |(_, fraction)| fraction);
    ((size, mtime) == (listed.size, listed.mtime.into())).then_some(Inode {
        changed: i64::try_from(changed).ok()?.saturating_add(behind),
        has_exact_time: fraction.bytes().any(|digit| digit != b'0'),
        links,
        id: Some((device, number)),
        stored: blocks.saturating_mul(block_size),
    })
}

/// The SHA-256 of those `files` for which it can be had without fetching them.
pub(super) async fn digests(side: &Side, files: &[Listed<'_>]) -> Result<HashMap<String, String>> {
    let (host, root) = match side {
        Side::Remote(host, root) => (host, root),
        Side::Local(root) => {
            let mut block = vec![0; BLOCK];
            let digest = move |path: PathBuf, listed: Attrs| {
                let mut context = Context::new(&SHA256);
                feed(&mut context, &path, listed.size, &mut block).ok()?;
                Some(hex::encode(context.finish()))
            };
            let digests = files.iter().zip(each_local(root, files, digest).await);
            return Ok(digests
                .filter_map(|((name, _), it)| Some((name.to_string(), it?)))
                .collect());
        }
    };
    let bytes = total_size(files);
    // Programs differ in how they print these.
    let names = files.iter().map(|it| it.0).filter(|name| !name.contains(['\n', '\r', '\\']));
    let names = &Vec::from_iter(names);
    let question = Question { topic: "digests", root, names, bytes, answer_size: LINE };
    let printed = from_bytes(&host.ask(question).await?.take("digests").unwrap_or_default().body);
    let entry = |(digest, path): (&str, &str)| (name_of(path).to_owned(), digest.to_owned());
    let lines = printed.lines().filter_map(|line| line.split_once("  "));
    Ok(lines.filter(|(digest, _)| digest.len() == 64).map(entry).collect())
}

/// The SHA-256 of all `files`, one after the other.
pub(super) async fn joint_digest(side: &Side, files: &[Listed<'_>]) -> Result<Option<String>> {
    let (host, root) = match side {
        Side::Remote(host, root) => (host, root),
        Side::Local(root) => {
            let (context, mut block) =
                (Arc::new(Mutex::new(Context::new(&SHA256))), vec![0; BLOCK]);
            let fed = context.clone();
            let add = move |path: PathBuf, listed: Attrs| {
                let length = feed(&mut lock(&fed), &path, listed.size, &mut block).ok()?;
                (length == listed.size).then_some(())
            };
            let is_whole = !each_local(root, files, add).await.contains(&None);
            return Ok(is_whole.then(|| hex::encode(lock(&context).clone().finish())));
        }
    };
    let (names, bytes) = (&Vec::from_iter(files.iter().map(|it| it.0)), total_size(files));
    let question = Question { topic: "contents", root, names, bytes, answer_size: 0 };
    let (said, view) =
        tokio::join!(host.ask(question), timeout(host.fs.limit(), view::of_sftp(host)));
    let (mut said, view) = (said?, view.ok().flatten());
    let is_seen =
        view.zip(said.take("view").ok()).is_some_and(|(view, shell)| view.is_shown_in(&shell.body));
    let digest = said.take("contents").ok().filter(|_| is_seen);
    Ok(digest.and_then(|it| Some(from_bytes(it.body.get(..64)?))))
}

pub(super) fn total_size(files: &[Listed<'_>]) -> u64 {
    files.iter().fold(0, |sum, (_, attrs)| sum.saturating_add(attrs.size))
}

/// Gives how much it has read. A file that has grown gives another digest, and is not read to its end.
fn feed(context: &mut Context, path: &Path, size: u64, block: &mut [u8]) -> io::Result<u64> {
    let most = size.saturating_add(1);
    let mut file = sys::fs::open_no_follow(path)?.take(most);
    loop {
        match file.read(block)? {
            0 => return Ok(most - file.limit()),
            length => context.update(&block[..length]),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sftp::FileType;

    const FILE: Attrs = Attrs { kind: FileType::File, size: 3, mode: 0o644, mtime: 9, owner: None };

    fn record(name: &str, links: usize) -> String {
        format!("3 9 100 {links} 1 2 8 512 1970-01-01 00:00:09.250000000 +0000|./{name}\n")
    }

    #[test]
    fn times_are_moved_to_our_clock() {
        let printed = record("f", 1);
        assert_eq!(
            parse_inodes(printed.as_bytes(), "/", &[("f", FILE)], 500)[0].unwrap().changed,
            600
        );
    }

    #[test]
    fn a_file_that_is_not_the_listed_one_is_not_believed() {
        let (printed, listed) = (record("f", 1), Attrs { size: 4, ..FILE });
        assert!(parse_inodes(printed.as_bytes(), "/", &[("f", listed)], 0)[0].is_none());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_record_goes_to_its_own_name(
            names in prop::collection::btree_set("[a| \n]{1,4}", 1..8)
        ) {
            let records = names.iter().enumerate().map(|(index, name)| record(name, index));
            let printed = String::from_iter(records);
            let gone = [("gone", FILE)].into_iter();
            let files = Vec::from_iter(gone.chain(names.iter().map(|name| (&**name, FILE))));
            let inodes = parse_inodes(printed.as_bytes(), "/", &files, 0);
            for index in 0..names.len() {
                assert_eq!(inodes[index + 1].unwrap().links, index as u64);
            }
        }

        #[test]
        fn no_answer_causes_a_panic(printed in "([0-9]{1,20}[ .]|\\|\\./f\n|\n){0,40}") {
            assert_eq!(parse_inodes(printed.as_bytes(), "/", &[("f", FILE)], 0).len(), 1);
        }
    }
}
