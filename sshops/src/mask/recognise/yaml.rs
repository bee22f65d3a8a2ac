//! Values that YAML puts on lines of their own, and the entries of a Kubernetes Secret.

use std::ops::Range;

use super::found::Found;
use super::lines::{self, Gutter, indent, trimmed};
use super::pattern::{gutter, pattern};
use super::value;

pub(super) const CUES: &str = "data:|data\":";
pub(super) const KINDS: &str = "kind: secret|kind\": \"secret";
/// How far a document's `kind` may stand in front of its `data`.
const MAX_HEAD: usize = 4 << 10;
/// How many lines below its key an entry `value` may stand.
const MAX_ENTRIES: usize = 16;

/// The lines below a key, without their gutter.
pub(super) struct Below<'a> {
    text: &'a [u8],
    gutter: Gutter,
    /// Where the key's line starts, where the key does, and how far that is indented.
    pub start: usize,
    key: usize,
    pub column: usize,
}

impl<'a> Below<'a> {
    pub fn new(text: &'a [u8], key: usize) -> Self {
        let start = lines::start(text, key);
        let gutter = Gutter::of(&text[start..key]);
        let lead = &text[gutter.strip(text, start..key)];
        Self { text, gutter, start, key, column: lead.strip_suffix(b"\"").unwrap_or(lead).len() }
    }

    pub fn lines(&self) -> impl Iterator<Item = Range<usize>> {
        lines::after(self.text, self.key).map(|line| self.gutter.strip(self.text, line))
    }

    /// Those that are indented past the key, without that indent, and the line that ends them.
    fn block(&self) -> (Vec<Range<usize>>, Option<Range<usize>>) {
        let mut block = Vec::new();
        for line in self.lines() {
            match indent(&self.text[line.clone()]) {
                all if all == line.len() => {}
                deeper if deeper > self.column => block.push(line.start + deeper..line.end),
                _ => return (block, Some(line)),
            }
        }
        (block, None)
    }
}

/// An anchor or a type in front of a value is no part of it.
pub(super) fn behind_properties(text: &[u8], at: usize) -> usize {
    let properties = pattern!(r"^(?:(?:&[\w.-]+|!!\w+|!unsafe)[ \t]+){1,2}");
    at + properties.find(&text[at..]).map_or(0, |it| it.end())
}

/// For a telling key, whose line goes on at `at`. Says where a value below it ends.
pub(super) fn read_value_below(
    text: &[u8],
    key: usize,
    at: usize,
    found: &mut Found,
) -> Option<usize> {
    let (below, rest) = (Below::new(text, key), text[at..lines::end(text, at)].trim_ascii());
    let is_scalar = pattern!(r"^[|>][+\d-]{0,2}(?:\s+#|$)").is_match(rest);
    let first = below.lines().map(|line| &text[line]).find(|line| !line.trim_ascii().is_empty());
    let is_nested = |it: &[u8]| pattern!(r":(?:\s|$)|^[-#{\[]").is_match(&it[indent(it)..]);
    if !is_scalar && (!rest.is_empty() || first.is_some_and(is_nested)) {
        return None;
    }
    let (block, next) = below.block();
    if next.is_none() {
        found.needs_context_from(below.start);
    }
    let end = block.last().map_or(at, |line| line.end);
    for value in block.into_iter().map(|line| trimmed(text, line)) {
        let line = &text[value.clone()];
        let is_text = value::is_reference(line) || !is_scalar && value::is_prose(line);
        if !line.starts_with(b"-----") && !is_text {
            found.add(value);
        }
    }
    Some(end)
}

/// For a telling key that holds a map, as in Helm's values and Terraform's outputs. Gives where the
/// value of its entry `value` starts, and that entry's key if it leads a line.
fn entry_named_value(
    text: &[u8],
    key: usize,
    at: usize,
    found: &mut Found,
) -> Option<(usize, Option<usize>)> {
    let in_line =
        pattern!(r#"^\{(?:(?:[^{}\r\n]|\{[^{}\r\n]*\})*?,)?[ \t]*["']?value["']?[ \t]*:[ \t]*"#);
    if let Some(entry) = in_line.find(&text[at..]) {
        return Some((at + entry.end(), None));
    }
    pattern!(r"^(?:\{|&\S+)?[ \t]*(?:#|[\r\n]|$)").find(&text[at..])?;
    let below = Below::new(text, key);
    let (mut lines, mut column) = (below.lines(), None);
    for _ in 0..MAX_ENTRIES {
        let Some(line) = lines.next() else { break };
        let depth = indent(&text[line.clone()]);
        let (start, rest) = (line.start + depth, &text[line.start + depth..line.end]);
        if matches!(rest, [] | [b'#', ..] | [b'{']) {
            continue;
        } else if depth <= below.column {
            return None;
        } else if *column.get_or_insert(depth) == depth
            && let Some(entry) = pattern!(r#"^["']?value["']?:[ \t]*"#).find(rest)
        {
            let key = start + usize::from(lines::is_quote(rest[0]));
            return Some((start + entry.end(), Some(key)));
        }
    }
    if lines.next().is_none() {
        found.needs_context_from(below.start);
    }
    None
}

/// Gives that entry's value or items. A block below it is read only if it `is_surely_secret`.
pub(super) fn read_entry_named_value(
    text: &[u8],
    (key, at): (usize, usize),
    is_surely_secret: bool,
    found: &mut Found,
) -> Vec<Range<usize>> {
    let Some((at, entry)) = entry_named_value(text, key, at, found) else { return Vec::new() };
    let is_block = |entry| is_surely_secret && read_value_below(text, entry, at, found).is_some();
    let mut values =
        if entry.is_some_and(is_block) { Vec::new() } else { items(text, at, at, found) };
    // What goes on below needs the telling key too.
    if found.context_from <= at {
        found.needs_context_from(lines::start(text, key));
    }
    let value = match entry {
        Some(_) => pattern!(r#"^(?:"(?:[^"\\\r\n]|\\.)*"|'[^'\r\n]*'|[^\s#|>{\[](?:\S*[^\s,])?)"#),
        None => pattern!(r#"^(?:"(?:[^"\\\r\n]|\\.)*"|'[^'\r\n]*'|[^\s,{}\[]+)"#),
    };
    values.extend(value.find(&text[at..]).map(|value| trimmed(text, at..at + value.end())));
    values
}

/// The single words of a list that starts at `at`, in brackets or with dashes.
pub(super) fn items(text: &[u8], key: usize, at: usize, found: &mut Found) -> Vec<Range<usize>> {
    let item = pattern!(
        r#"^(?:[\[(,]|\r?\n"#,
        gutter!(),
        r"[ \t]*- )[ \t]*(?:\r?\n",
        gutter!(),
        r"[ \t]*)?",
        r#"["']?([^\s"',\[\](){}]*[^\s"',:\[\](){}])["']?(?:[ \t]+#.*)?[ \t]*([,\])\r\n]|$)"#,
    );
    let (mut items, mut at) = (Vec::new(), at);
    while let Some((word, end)) = item.captures(&text[at..]).and_then(|it| it.get(1).zip(it.get(2)))
    {
        items.push(at + word.start()..at + word.end());
        at += end.start();
    }
    if pattern!(r"^[\[(,]?\s*$").is_match(&text[at..]) {
        found.needs_context_from(lines::start(text, key));
    }
    items
}

/// As kubectl's annotation `last-applied-configuration` has it.
fn read_secret_in_line(text: &[u8], line: Range<usize>, found: &mut Found) -> usize {
    let json = &text[line.clone()];
    if pattern!(r#""kind":"Secret""#).is_match(json) {
        let maps = pattern!(r#""(?:data|stringData)":\{(?:"[^"]*":"(?:[^"\\]|\\.)*",?)*"#);
        for map in maps.find_iter(json) {
            let (entry, at) = (pattern!(r#"":"((?:[^"\\]|\\.)*)""#), line.start + map.start());
            let values = entry.captures_iter(map.as_bytes()).filter_map(|it| it.get(1));
            values.for_each(|value| found.add(at + value.start()..at + value.end()));
        }
    }
    line.end
}

/// kubectl prints `kind` behind `data`, and people write it in front.
pub(super) fn read_secret(text: &[u8], cue: Range<usize>, found: &mut Found) -> usize {
    let start = lines::start(text, cue.start);
    if text[cue.start].eq_ignore_ascii_case(&b'k') {
        if cue.start + MAX_HEAD > text.len() {
            found.needs_context_from(start);
        }
        return cue.end;
    }
    if text[cue.end..].starts_with(b"{\"") {
        return read_secret_in_line(text, start..lines::end(text, cue.end), found);
    }
    let key = cue.start - if text[..cue.start].ends_with(b"string") { "string".len() } else { 0 };
    let below = Below::new(text, key);
    let line = &text[below.gutter.strip(text, start..key).start..text.len().min(cue.end + 5)];
    if !pattern!(r#"^[ +-]*"?(?:data|stringData)"?:(?: \{)?\r?(?:\n|$)"#).is_match(line) {
        return cue.end;
    }
    let (block, next) = below.block();
    let end = next.map_or(text.len(), |line| lines::start(text, line.start));
    let stripped = |line| &text[below.gutter.strip(text, line)];
    let kind = |line: &[u8]| {
        let kind = pattern!(r#"^[ +-]*"?kind"?: "?(\w+)|^---"#).captures(line)?;
        Some(kind.get(1).is_some_and(|kind| kind.as_bytes() == b"Secret"))
    };
    let mut behind = lines::from(text, end).map(stripped);
    let following = behind.find(|line| !line.trim_ascii().starts_with(b"}"));
    if following.is_none() {
        found.is_undecided_from(start);
    }
    let head = start.saturating_sub(MAX_HEAD)..start;
    let in_front = || lines::backwards(text, head).map(stripped).find_map(kind);
    let behind = following.filter(|line| !line.starts_with(b"---")).and_then(kind);
    if behind.or_else(in_front) == Some(true) {
        for line in block {
            let entry = pattern!(r#"^\s*(?:"?[\w.-]+"?:(?:\s+|$))?(.*?),?$"#);
            let Some(value) = entry.captures(&text[line.clone()]).and_then(|it| it.get(1)) else {
                continue;
            };
            let end = line.start + value.end();
            let value =
                trimmed(text, behind_properties(&text[..end], line.start + value.start())..end);
            if !value::is_reference(&text[value.clone()]) && !text[value.clone()].starts_with(b"#")
            {
                found.add(value);
            }
        }
    }
    end
}
