//! Picks, from output that is too long to show, the lines that a reader would look for: those that
//! report an error, and those that stand out from a repetitive rest.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Serialize;

use crate::text::{printable_lines, whole_head};

/// How much of a line is looked at, and how much is shown.
const MAX_LINE: usize = 1000;
const MAX_SHOWN: usize = 240;
const MAX_SHAPES: usize = 4096;
/// Past either, only errors are looked for, which is many times faster.
const SHAPED_BYTES: u64 = 32 << 20;
const SHAPED_LINES: u64 = 500_000;
/// A shape that comes no more often than this is rare.
const RARE: u64 = 2;
/// With more rare shapes than this, none of them stands out.
const MAX_RARE: usize = 40;
const MAX_CANDIDATES: usize = 200;
pub(super) const MAX_HIGHLIGHTS: usize = 10;
const HIGHLIGHT_BYTES: usize = 1100;

/// Each error line holds one of these in some letter case. A job's host sifts by them too.
pub(super) const ERROR_HINTS: &str = "error|err!|fail|fatal|panic|exception|traceback|denied|\
    refused|cannot|can't|could not|unable to|not found|no such|no space|undefined|killed|\
    segmentation|out of memory|timed out|abort";

fn regex(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).unicode(false).build().ok()
}

/// For text in lower case. With `(?i)` there would be too many words for a vectorised search.
static HINT: LazyLock<Option<Regex>> = LazyLock::new(|| regex(ERROR_HINTS));
/// The forms in which compilers, test runners and loggers announce an error.
static ANNOUNCED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    regex(
        r"(?i:(^|[\s:\[])(error|fatal|panic)( ?\[?[a-z]*\d+\]?)?[:\]])|\b(ERROR|FATAL|FAIL|FAILED)\b|ERR!|\w(Error|Exception):|panicked at|undefined reference|Segmentation fault|(?i:no space left|out of memory)",
    )
});
/// A word of its own, and not a part of a name such as `error.c` or `-Werror`.
static MENTIONED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    regex(&format!(r#"(?i)(^|[\s\[("'=])({ERROR_HINTS})(s|ed|ure|ures)?([\s:,;!\])"']|\.?$|\. )"#))
});
static HARMLESS: LazyLock<Option<Regex>> =
    LazyLock::new(|| regex(r"(?i)\b(0|no) (errors?|fail\w*)|(errors?|fail\w*)[:=] ?0\b"));

fn holds(regex: &Option<Regex>, line: &[u8]) -> bool {
    regex.as_ref().is_some_and(|regex| regex.is_match(line))
}

/// Sets the bit of lower case in every byte, 16 at a time. Each character of the hints has that bit,
/// so none is missed, and a false find costs only a look at its line.
fn roughly_lowered(data: &[u8]) -> Vec<u8> {
    let mut lowered = data.to_vec();
    let (blocks, rest) = lowered.as_chunks_mut();
    for block in blocks {
        *block = (u128::from_ne_bytes(*block) | u128::from_ne_bytes([0x20; 16])).to_ne_bytes();
    }
    rest.make_ascii_lowercase();
    lowered
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Highlight {
    /// The line's number in its stream, from 1.
    pub line: u64,
    pub text: String,
    /// Set if the line is on stderr.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stderr: bool,
}

/// Why a line is of interest. The first is the best reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    AnnouncesError,
    MentionsError,
    StandsOut,
    RepeatedError,
}

#[derive(Clone)]
pub(super) struct Candidate {
    reason: Reason,
    /// Where the line starts and ends in its stream.
    pub span: (u64, u64),
    pub highlight: Highlight,
}

/// The first line of each shape, and how many there were.
#[derive(Default)]
struct Shapes(HashMap<u64, (u64, Candidate)>);

impl Shapes {
    fn count(&mut self, shape: u64, first: impl FnOnce() -> Candidate) {
        if let Some((count, _)) = self.0.get_mut(&shape) {
            *count += 1;
        } else if self.0.len() < MAX_SHAPES {
            self.0.insert(shape, (1, first()));
        }
    }

    fn standing_out(self, lines: u64) -> Option<Vec<Candidate>> {
        let rare = self.0.into_values().filter(|(count, _)| *count <= RARE);
        let rare = Vec::from_iter(rare.map(|(_, first)| first));
        (rare.len() <= MAX_RARE && rare.len() as u64 * 10 <= lines).then_some(rare)
    }
}

#[derive(Default)]
pub(super) struct Highlighter {
    /// The start of a line whose end has not come yet.
    partial: Vec<u8>,
    line_start: u64,
    bytes: u64,
    lines: u64,
    announced: Shapes,
    mentioned: Shapes,
    by_words: Shapes,
    by_first_word: Shapes,
}

impl Highlighter {
    pub fn feed(&mut self, mut data: &[u8]) {
        let mut lowered = None;
        while let Some(end) = memchr::memchr(b'\n', data) {
            self.extend(&data[..=end]);
            self.end_line();
            data = &data[end + 1..];
            if self.bytes > SHAPED_BYTES || self.lines > SHAPED_LINES {
                let lowered = lowered.get_or_insert_with(|| roughly_lowered(data));
                data = self.skip_to_hint(data, &lowered[lowered.len() - data.len()..]);
            }
        }
        self.extend(data);
    }

    fn skip_to_hint<'a>(&mut self, data: &'a [u8], lowered: &[u8]) -> &'a [u8] {
        let hint = HINT.as_ref().and_then(|hint| hint.find(lowered));
        let before = &data[..hint.map_or(data.len(), |hint| hint.start())];
        let (passed, rest) = data.split_at(memchr::memrchr(b'\n', before).map_or(0, |at| at + 1));
        self.lines += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.bytes += passed.len() as u64;
        self.line_start = self.bytes;
        rest
    }

    fn extend(&mut self, data: &[u8]) {
        self.bytes += data.len() as u64;
        self.partial.extend_from_slice(&data[..data.len().min(MAX_LINE - self.partial.len())]);
    }

    fn end_line(&mut self) {
        let mut line = std::mem::take(&mut self.partial);
        self.add_line(self.lines + 1, (self.line_start, self.bytes), &line);
        line.clear();
        (self.partial, self.line_start) = (line, self.bytes);
    }

    /// For lines that were picked out elsewhere. They must come in order.
    pub fn add_line(&mut self, number: u64, span: (u64, u64), line: &[u8]) {
        self.lines = number;
        let stripped =
            memchr::memchr(0x1b, line).map(|_| anstream::adapter::strip_bytes(line).into_vec());
        let line = stripped.as_deref().unwrap_or(line).trim_ascii();
        if line.is_empty() {
            return;
        }
        let candidate = |reason| {
            let shown = String::from_utf8_lossy(whole_head(&line[..line.len().min(MAX_SHOWN)]));
            let text = printable_lines(&shown) + if line.len() > MAX_SHOWN { "…" } else { "" };
            Candidate { reason, span, highlight: Highlight { line: number, text, stderr: false } }
        };
        let (words, first_word) = shape(line);
        if holds(&HINT, &line.to_ascii_lowercase()) {
            if holds(&ANNOUNCED, line) {
                self.announced.count(words, || candidate(Reason::AnnouncesError));
            } else if holds(&MENTIONED, line) && !holds(&HARMLESS, line) {
                self.mentioned.count(words, || candidate(Reason::MentionsError));
            }
        }
        self.by_words.count(words, || candidate(Reason::StandsOut));
        self.by_first_word.count(first_word, || candidate(Reason::StandsOut));
    }

    pub fn finish(mut self) -> Vec<Candidate> {
        if !self.partial.is_empty() {
            self.end_line();
        }
        let lines = self.lines;
        let mut all = Vec::new();
        for shapes in [self.announced, self.mentioned] {
            let mut errors = Vec::from_iter(shapes.0.into_values().map(|(count, first)| {
                // Many of one shape are noise, unless they are all that there is.
                let reason = if count > RARE { Reason::RepeatedError } else { first.reason };
                Candidate { reason, ..first }
            }));
            errors.sort_by_key(Candidate::rank);
            errors.truncate(MAX_CANDIDATES);
            all.append(&mut errors);
        }
        let rare = self.by_words.standing_out(lines);
        all.extend(rare.or_else(|| self.by_first_word.standing_out(lines)).unwrap_or_default());
        all
    }
}

impl Candidate {
    fn rank(&self) -> (Reason, u64) {
        (self.reason, self.highlight.line)
    }
}

/// Hashes of the line's words, and of the first alone. What holds a digit or a `/` is no word.
fn shape(line: &[u8]) -> (u64, u64) {
    let (mut all, mut first, mut word, mut is_word) = (0u64, 0, 0u64, true);
    let mut rest = line;
    loop {
        let (byte, after) = match rest {
            [byte, after @ ..] => (*byte, Some(after)),
            [] => (b' ', None),
        };
        match byte {
            b' ' | b'\t' => {
                if is_word && word != 0 {
                    all = all.wrapping_mul(0x100_0000_01b3) ^ word;
                    first = if first == 0 { word } else { first };
                }
                (word, is_word) = (0, true);
            }
            b'0'..=b'9' | b'/' => is_word = false,
            b'A'.. => word = (word ^ byte as u64).wrapping_mul(0x100_0000_01b3),
            _ => {}
        }
        let Some(after) = after else { return (all, first) };
        rest = after;
    }
}

/// The best few, in the order of the output. No one reason takes all the room from the others.
pub(super) fn choose(mut candidates: Vec<Candidate>, most: usize) -> Vec<Highlight> {
    candidates.sort_by_key(Candidate::rank);
    let mut turns = Vec::new();
    for alike in candidates.chunk_by(|a, b| a.reason == b.reason) {
        // The first errors are often the cause, and the last ones what ended the run.
        let turn = |index: usize| index.min((alike.len() - 1 - index) * 2 + 1) / 2;
        turns.extend(alike.iter().enumerate().map(|(index, it)| (turn(index), &it.highlight)));
    }
    turns.sort_by_key(|(turn, _)| *turn);
    let (mut chosen, mut room) = (Vec::<Highlight>::new(), HIGHLIGHT_BYTES);
    for (_, highlight) in turns {
        let size = highlight.text.len() + 16;
        if chosen.len() < most && size <= room && !chosen.contains(highlight) {
            room -= size;
            chosen.push(highlight.clone());
        }
    }
    chosen.sort_by_key(|highlight| (highlight.stderr, highlight.line));
    chosen
}

pub fn highlights_text(highlights: &[Highlight]) -> Option<String> {
    let lines = highlights.iter().map(|Highlight { line, text, stderr }| {
        format!("\n{}{line}: {text}", if *stderr { "stderr " } else { "" })
    });
    (!highlights.is_empty())
        .then(|| format!("highlights of what is left out, by line:{}", String::from_iter(lines)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn highlights(noise: impl Fn(usize) -> String, needle: &str) -> Vec<String> {
        let line = |n| if n == 3000 { needle.to_owned() } else { noise(n) } + "\n";
        let mut highlighter = Highlighter::default();
        let output = String::from_iter((1..6000).map(line));
        output.as_bytes().chunks(777).for_each(|chunk| highlighter.feed(chunk));
        let chosen = choose(highlighter.finish(), MAX_HIGHLIGHTS).into_iter();
        chosen.map(|highlight| format!("{}: {}", highlight.line, highlight.text)).collect()
    }

    fn name(n: usize) -> String {
        n.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect()
    }

    #[test]
    fn names_that_hold_the_word_error_are_not_errors() {
        let noise = |n| format!("cc -Werror -c {}_error.c error.h", name(n));
        assert_eq!(highlights(noise, "cc a.c: error: no"), ["3000: cc a.c: error: no"]);
    }

    #[test]
    fn an_odd_line_stands_out_without_any_error_word() {
        assert_eq!(highlights(|n| format!("INFO step {n} ok"), "INFO over quota").len(), 1);
        let noise = |n| format!("Compiling {} v1.0", name(n));
        assert_eq!(highlights(noise, "licence ran out"), ["3000: licence ran out"]);
    }

    #[test]
    fn repeated_errors_do_not_crowd_out_a_single_one() {
        let noise = |n| format!("ERROR retry {n} of {}", name(n % 50));
        let found = highlights(noise, "\x1b[31merror[E0308]\x1b[0m: mismatched types");
        assert!(found.contains(&"3000: error[E0308]: mismatched types".to_owned()), "{found:?}");
    }

    #[test]
    fn rough_lowering_keeps_every_hint() {
        assert_eq!(roughly_lowered(ERROR_HINTS.to_uppercase().as_bytes()), ERROR_HINTS.as_bytes());
    }

    #[test]
    fn errors_are_still_found_past_the_part_that_is_shaped() {
        let mut highlighter = Highlighter { lines: SHAPED_LINES, ..Default::default() };
        highlighter.feed(b"\nb\nc\nFatal: no\nd\n");
        assert_eq!(choose(highlighter.finish(), 1)[0].line, SHAPED_LINES + 4);
    }
}
