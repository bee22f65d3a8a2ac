//! The values in a map under a secret's name, as in `db_password: {prod: …, staging: …}`.

use std::ops::Range;

use super::found::Found;
use super::key_name::describes;
use super::lines::{indent, trimmed};
use super::pattern::pattern;
use super::yaml::Below;

const MAX_LINES: usize = 100;
const MAX_TOKENS: usize = 400;

/// A value, and whether it has quotes.
type Leaf = (Range<usize>, bool);

/// For a telling key, whose line goes on at `at`. Entries that only describe the secret are left out.
pub(super) fn values(text: &[u8], key: usize, at: usize, found: &mut Found) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    if pattern!(r"^(?:\{|&\S+)?[ \t]*(?:#|[\r\n]|$)").is_match(&text[at..]) {
        read_block(text, key, &mut leaves, found);
    } else if text[at..].starts_with(b"{") {
        read_brackets(text, at, false, &mut leaves);
    }
    leaves
}

fn read_block(text: &[u8], key: usize, leaves: &mut Vec<Leaf>, found: &mut Found) {
    let below = Below::new(text, key);
    // How far the first entry is indented, and the one that is being passed over.
    let (mut first, mut passed) = (None, None);
    let mut lines = below.lines();
    for line in lines.by_ref().take(MAX_LINES) {
        let depth = indent(&text[line.clone()]);
        let (start, rest) = (line.start + depth, &text[line.start + depth..line.end]);
        let is_passed = |it| depth > it || depth == it && rest.starts_with(b"- ");
        if matches!(rest, [] | [b'#', ..] | [b'{']) || passed.is_some_and(is_passed) {
            continue;
        } else if depth <= below.column {
            return;
        }
        let entry = pattern!(r#"^(?:- +)?(?:["']?([\w.@/*-]+)["']?(?::|[ \t]+=)(?:[ \t]+|$))?"#);
        let Some(entry) = entry.captures(rest) else { continue };
        let name = entry.get(1).map(|name| name.as_bytes());
        passed = name.filter(|name| describes(name)).map(|_| depth);
        first = first.or(name.map(|_| depth));
        if first.is_some() && passed.is_none() && !rest.starts_with(b"-----") {
            read_value(text, start + entry[0].len()..line.end, leaves);
        }
    }
    if lines.next().is_none() {
        found.needs_context_from(below.start);
    }
}

fn read_value(text: &[u8], rest: Range<usize>, leaves: &mut Vec<Leaf>) {
    let value = pattern!(
        r#"^(?:"((?:[^"\\]|\\.)*)|'([^']*)|([^\s#|>*&!{\[](?:.*?[^\s,])??),?(?:\s+#.*|\s*)$)"#
    );
    if matches!(text[rest.clone()], [b'{' | b'[', ..]) {
        read_brackets(text, rest.start, true, leaves);
    } else if let Some(groups) = value.captures(&text[rest.clone()])
        && let Some(value) = groups.iter().skip(1).flatten().next()
    {
        let range = trimmed(text, rest.start + value.start()..rest.start + value.end());
        leaves.push((range, groups.get(3).is_none()));
    }
}

/// Reads to the closing bracket, or the end of the line. With `is_named`, the brackets are an entry's value.
fn read_brackets(text: &[u8], mut at: usize, is_named: bool, leaves: &mut Vec<Leaf>) {
    let token = pattern!(
        r#"^[ \t,]*(?:(\$?\{\{[^}\r\n]*\}\}|\$\{[^}\r\n]*\})|([{\[])|([}\]])"#,
        r#"|(?:\\"([^\\\r\n]*)(?:\\")?|"((?:[^"\\\r\n]|\\.)*)"?|'([^'\r\n]*)'?|([^\s,:{}\[\]"']+))"#,
        r"([ \t]*(?::|=[> ]))?)",
    );
    // For each open bracket, whether it is the value of an entry that only describes the secret.
    let (mut open, mut is_named, mut is_passed) = (Vec::new(), is_named, false);
    for _ in 0..MAX_TOKENS {
        let Some(groups) = token.captures(&text[at..]) else { return };
        let word = (4..=7).find_map(|group| groups.get(group));
        if groups.get(2).is_some() {
            open.push(is_passed);
        } else if groups.get(3).is_some() {
            is_passed = open.pop() == Some(true);
        } else if let Some(name) = word.filter(|_| groups.get(8).is_some()) {
            (is_named, is_passed) = (true, open.contains(&true) || describes(name.as_bytes()));
        } else if let Some(value) = word.filter(|_| is_named && !is_passed) {
            let range = trimmed(text, at + value.start()..at + value.end());
            leaves.push((range, groups.get(7).is_none()));
        }
        if open.is_empty() {
            return;
        }
        at += groups[0].len();
    }
}
