//! Decides which parts of a text are replaced, and by what.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use memchr::memmem;

use super::masker::{Masker, Placeholders};
use super::placeholder::{ESCAPED_OPENING, Mark, OPENING, marks};
use super::recognise::{self, is_distinctive};
use super::vault::Keeping;

/// What a part of a file or log needs on each side to be masked as the whole would be.
pub(crate) const MARGIN: usize = 32 << 10;
/// Of a stream's earlier lines, which tell what the next ones are.
pub(super) const MAX_CONTEXT: usize = 64 << 10;
const STARS: &[u8] = b"********";
/// If a text went on with this, any secret that has begun in it would be whole.
const COMPLETION: &[u8] = b"Xy7Qp2Zk9Lm4Rt8Vb3Nc6Wd1Hs5Jf0Ga7Ue2Io9Ab4Cd8Ef3Gh6Ij1Kl5Mn0Op7Q@h\n";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Secret,
    /// The host's password where nothing shows it to be a setting, so that nobody needs it back.
    Password,
    /// Text that could be taken for a placeholder.
    LookAlike,
}

pub(super) struct Span {
    pub range: Range<usize>,
    pub kind: Kind,
}

pub(super) struct Scan {
    /// In order, and apart.
    pub spans: Vec<Span>,
    /// As in what the recogniser gives.
    pub context_from: usize,
    pub undecided_from: usize,
}

/// A piece of a text as it may leave.
#[derive(Default)]
pub(crate) struct Masked {
    pub bytes: Vec<u8>,
    /// The part of the text that it stands for.
    pub range: Range<usize>,
    /// For each replacement: where it stands in `bytes`, and what of the text it stands for.
    pub replaced: Vec<(Range<usize>, Range<usize>)>,
}

impl Masked {
    /// Where in `bytes` a position of the text is, which must lie outside any secret.
    pub fn position_of(&self, in_text: usize) -> usize {
        let passed = self.replaced.partition_point(|(_, source)| source.end <= in_text);
        let last = self.replaced[..passed].last();
        let (shown, source) = last.map_or((0, self.range.start), |it| (it.0.end, it.1.end));
        (shown + in_text - source).min(self.bytes.len())
    }
}

impl Masker {
    pub(super) fn password(&self) -> &[u8] {
        self.password.as_ref().map_or(b"", |password| password.expose().as_bytes())
    }

    /// What ends before `from` is only context.
    pub(super) fn scan(&self, text: &[u8], from: usize) -> Scan {
        let mut scan =
            Scan { spans: Vec::new(), context_from: text.len(), undecided_from: text.len() };
        let mut add = |range: Range<usize>, kind| scan.spans.push(Span { range, kind });
        let password = self.password();
        let in_file = self.placeholders.is_some() && is_distinctive(password);
        if !password.is_empty() && (!self.is_for_file || in_file) {
            let kind = if self.is_for_file { Kind::Secret } else { Kind::Password };
            memmem::find_iter(text, password).for_each(|at| add(at..at + password.len(), kind));
        }
        if let Some(Placeholders { vault, origin }) = &self.placeholders {
            let mut found = recognise::find(text, self.place);
            let new = found.values.iter().filter(|range| range.end > from);
            for value in new.map(|range| &text[range.clone()]) {
                // Elsewhere the password gets stars, which nobody can turn back.
                if is_distinctive(value) && value != password {
                    vault.note(value, Keeping::Everywhere, origin);
                    // A shell that reads it without quotes complains of its rest by name.
                    let rest = value.split(|byte| b"&;|".contains(byte)).skip(1);
                    for piece in rest.filter(|piece| recognise::is_random(piece)) {
                        vault.note(piece, Keeping::Everywhere, origin);
                    }
                }
            }
            vault.find_known(text, &mut found.values);
            found.values.into_iter().chain(found.guesses).for_each(|it| add(it, Kind::Secret));
            marks(text).for_each(|(range, mark)| match mark {
                Mark::File(_) => add(range.start..range.start + OPENING.len() + 1, Kind::LookAlike),
                _ => add(range, Kind::LookAlike),
            });
            (scan.context_from, scan.undecided_from) = (found.context_from, found.undecided_from);
        }
        scan.spans = merged(scan.spans, text);
        scan
    }

    /// The part `wanted` of `text`, whose rest is its context. A secret across its start is left
    /// out, and one across its end is taken in, so that pages add up to the whole. With `is_open`,
    /// more will follow `text`, and the part stops short of a secret that may have begun.
    pub fn part(&mut self, text: &[u8], wanted: Range<usize>, is_open: bool) -> Masked {
        let spans = self.scan(text, 0).spans;
        let across = |at| spans.iter().find(|span| span.range.start < at && at < span.range.end);
        let start = across(wanted.start).filter(|span| span.kind != Kind::Password);
        let start = start.map_or(wanted.start, |span| span.range.end);
        let mut end = wanted.end;
        if is_open {
            let begun = self.password_begun(text).min(self.secret_begun(text));
            end = end.min(across(begun).map_or(begun, |span| span.range.start));
        }
        match end > start {
            true => self.render(text, &spans, start..end),
            false => Masked { range: start..start, ..Masked::default() },
        }
    }

    /// Bytes that are whole.
    pub fn bytes(&mut self, text: &[u8]) -> Vec<u8> {
        self.part(text, 0..text.len(), false).bytes
    }

    /// A text that is whole.
    pub fn text(&mut self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    /// A line that may go on.
    pub fn begun_line(&mut self, line: &str) -> String {
        String::from_utf8_lossy(&self.part(line.as_bytes(), 0..line.len(), true).bytes).into_owned()
    }

    /// About `most` bytes of a line, with `…` for any rest. Scripts cut a line a little later than
    /// that, so a long one may lack its end already.
    pub fn line(&mut self, line: &str, most: usize) -> String {
        let (wanted, may_be_cut) =
            (0..line.floor_char_boundary(most), line.len() > most + most / 8);
        let Masked { bytes, range, .. } = self.part(line.as_bytes(), wanted, may_be_cut);
        let rest = if range.end < line.len() { "…" } else { "" };
        format!("{}{rest}", String::from_utf8_lossy(&bytes))
    }

    /// The parts of `text` that a reader does not get to see.
    pub fn hidden(&self, text: &[u8]) -> Vec<Range<usize>> {
        let spans = self.scan(text, 0).spans.into_iter();
        spans.filter(|span| span.kind != Kind::LookAlike).map(|span| span.range).collect()
    }

    /// A span that reaches into `range` is replaced whole.
    pub(super) fn render(&mut self, text: &[u8], spans: &[Span], range: Range<usize>) -> Masked {
        let (mut bytes, mut replaced) = (Vec::with_capacity(range.len()), Vec::new());
        let first = spans.partition_point(|span| span.range.end <= range.start);
        let mut from = range.start;
        for Span { range: span, kind } in
            spans[first..].iter().take_while(|it| it.range.start < range.end)
        {
            if *kind == Kind::LookAlike && (self.keeps_marks || span.start < from) {
                continue;
            }
            bytes.extend_from_slice(&text[from..span.start.max(from)]);
            let start = bytes.len();
            match (kind, &self.placeholders) {
                (Kind::Secret, _) if self.may_be_cut(text, span.end) => {
                    bytes.extend_from_slice(STARS)
                }
                (Kind::Secret, Some(Placeholders { vault, origin })) => {
                    let id = vault.note(&text[span.clone()], Keeping::Restorable, origin);
                    bytes.extend_from_slice(id.to_string().as_bytes());
                }
                (Kind::LookAlike, _) => {
                    bytes.extend_from_slice(ESCAPED_OPENING);
                    bytes.extend_from_slice(&text[span.start + OPENING.len()..span.end]);
                }
                _ => {
                    bytes.extend_from_slice(STARS);
                    self.has_starred = true;
                }
            }
            self.has_masked |= *kind != Kind::LookAlike;
            replaced.push((start..bytes.len(), span.start.max(from)..span.end));
            from = span.end;
        }
        bytes.extend_from_slice(&text[from.min(range.end)..range.end]);
        if let Some(placeholders) = self.placeholders.as_ref().filter(|_| !self.is_aside) {
            placeholders.vault.has_altered.fetch_or(!replaced.is_empty(), Relaxed);
        }
        Masked { bytes, range: range.start..from.max(range.end), replaced }
    }

    /// Where the password may have begun that the end of `text` cuts off, or else that end.
    pub(super) fn password_begun(&self, text: &[u8]) -> usize {
        let password = self.password();
        let begun = (1..password.len()).rfind(|&length| text.ends_with(&password[..length]));
        let after_last =
            memmem::find_iter(text, password).last().map_or(0, |at| at + password.len());
        match begun {
            Some(length) if text.len() - length >= after_last => text.len() - length,
            Some(_) => after_last + self.password_begun(&text[after_last..]),
            None => text.len(),
        }
    }

    /// Where any other secret may have begun that the end of `text` cuts off, or else that end.
    pub(super) fn secret_begun(&self, text: &[u8]) -> usize {
        let line = memchr::memrchr2(b'\n', b'\r', text).map_or(0, |at| at + 1);
        let Some(placeholders) = self.placeholders.as_ref().filter(|_| line < text.len()) else {
            return text.len();
        };
        let context = text.len().saturating_sub(MAX_CONTEXT);
        let whole = [&text[context..], COMPLETION].concat();
        let completed = recognise::find(&whole, self.place).values.into_iter();
        let as_it_is = recognise::find(&text[context..], self.place).values.into_iter();
        let end = text.trim_ascii_end().len().max(line + 1);
        let reaching = completed.chain(as_it_is).filter(|value| context + value.end >= end);
        let known = placeholders.vault.contents().known.begun_in(&text[line..]);
        let starts = reaching.map(|value| context + value.start).chain(known.map(|at| line + at));
        starts.fold(text.len(), usize::min)
    }
}

/// Spans that overlap become one secret. A look-alike that is touched looks like nothing any more,
/// unless the other span starts behind its colon.
fn merged(mut spans: Vec<Span>, text: &[u8]) -> Vec<Span> {
    spans.sort_by_key(|span| (span.range.start, span.kind != Kind::LookAlike));
    let mut merged = Vec::<Span>::with_capacity(spans.len());
    for span in spans {
        let Some(last) = merged.last_mut().filter(|last| span.range.start < last.range.end) else {
            merged.push(span);
            continue;
        };
        match (last.kind, span.kind) {
            (Kind::LookAlike, _) if span.range.end <= last.range.end => {}
            (Kind::LookAlike, _) if text[last.range.start..span.range.start].contains(&b':') => {
                last.range.end = span.range.start;
                merged.push(span);
            }
            (Kind::LookAlike, _) => *last = span,
            (_, Kind::LookAlike) => {}
            _ => {
                last.range.end = last.range.end.max(span.range.end);
                last.kind = if span.kind == Kind::Secret { span.kind } else { last.kind };
            }
        }
    }
    merged
}
