//! Replacing text in a file, and nothing else.

use std::time::Duration;

use memchr::memmem;
use serde::Serialize;

use super::{Content, Write, Written};
use crate::error::{Result, bail};
use crate::policy::Action;
use crate::util::awaitable;

const LINES_NAMED: usize = 20;
const DIFF_LIMIT: Duration = Duration::from_secs(1);
const DIFF_CONTEXT: usize = 3;

/// What [`Fs::edit`](super::Fs::edit) did.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Edited {
    /// As for a write.
    #[serde(flatten)]
    pub written: Written,
    /// How many places were replaced.
    pub replacements: usize,
    /// The change as a unified diff.
    pub diff: String,
}

/// See [`Fs::edit`](super::Fs::edit).
///
/// Every other byte stays as it is. Text with LF matches a file with CRLF, and gets CRLF there.
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct Edit {
    write: Write,
    old: Vec<u8>,
    new: Vec<u8>,
    all: bool,
}

awaitable!(Edit => Edited);

impl Edit {
    pub(super) fn new(write: Write, old: Vec<u8>, new: Vec<u8>) -> Self {
        Self { write, old, new, all: false }
    }

    /// Replaces every match, where more than one would be an error.
    pub fn replace_all(self) -> Self {
        Self { all: true, ..self }
    }

    /// As [`Write::backup`].
    pub fn backup(self) -> Self {
        Self { write: self.write.backup(), ..self }
    }

    /// As [`Write::validate`].
    pub fn validate(self, command: impl Into<String>) -> Self {
        Self { write: self.write.validate(command), ..self }
    }

    /// As [`Write::if_sha256`].
    pub fn if_sha256(self, hex: impl Into<String>) -> Self {
        Self { write: self.write.if_sha256(hex), ..self }
    }

    /// As [`Write::if_unchanged`].
    pub fn if_unchanged(self, old: &Content) -> Self {
        Self { write: self.write.if_unchanged(old), ..self }
    }

    /// As [`Write::in_place`].
    pub fn in_place(self) -> Self {
        Self { write: self.write.in_place(), ..self }
    }

    async fn run(self) -> Result<Edited> {
        let path = &self.write.path;
        let (mut replacements, mut diff) = (0, String::new());
        let mut transform = |before: &[u8]| {
            let after;
            (after, replacements) = replace(before, &self.old, &self.new, self.all)
                .map_err(|error| error.context(format!("{path:?}")))?;
            let (old, new) = (String::from_utf8_lossy(before), String::from_utf8_lossy(&after));
            let lines = similar::TextDiff::configure().timeout(DIFF_LIMIT).diff_lines(&old, &new);
            diff = lines.unified_diff().context_radius(DIFF_CONTEXT).header(path, path).to_string();
            Ok(after)
        };
        let written = self.write.save(Action::Edit, Some(&mut transform)).await?;
        Ok(Edited { written, replacements, diff })
    }
}

fn with_crlf(text: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(text.len());
    for &byte in text {
        if byte == b'\n' && converted.last() != Some(&b'\r') {
            converted.push(b'\r');
        }
        converted.push(byte);
    }
    converted
}

fn replace(content: &[u8], old: &[u8], new: &[u8], all: bool) -> Result<(Vec<u8>, usize)> {
    if old.is_empty() {
        bail!(InvalidInput, "old_text is empty. To replace the whole file, write it");
    }
    if content.len() > 32 << 20 {
        bail!(
            InvalidInput,
            "the file is larger than 32 MiB. Change it with a command, such as sed"
        );
    }
    let line_ends = memchr::memchr_iter(b'\n', content).count();
    let all_crlf = line_ends > 0 && memmem::find_iter(content, b"\r\n").count() == line_ends;
    let (old, new) = match all_crlf || memmem::find(content, old).is_none() {
        true => (with_crlf(old), with_crlf(new)),
        false => (old.to_vec(), new.to_vec()),
    };
    let mut places: Vec<_> = memmem::find_iter(content, &old).collect();
    // A second match that overlaps the first is just as ambiguous.
    if let (&[only], false) = (&places[..], all) {
        places.extend(memmem::find(&content[only + 1..], &old).map(|offset| only + 1 + offset));
    }
    match places.len() {
        0 => bail!(
            Conflict,
            "old_text has 0 matches, so nothing was changed. Read the file, and copy the text \
             exactly, white space included"
        ),
        count @ 2.. if !all => {
            let line =
                |&at: &usize| (memchr::memchr_iter(b'\n', &content[..at]).count() + 1).to_string();
            let lines: Vec<_> = places.iter().take(LINES_NAMED).map(line).collect();
            let more = if count > LINES_NAMED { ", …" } else { "" };
            bail!(
                Conflict,
                "old_text has {count} matches, on lines {}{more}, so nothing was changed. Add the \
                 text around one, or set replace_all",
                lines.join(", ")
            )
        }
        count if count.saturating_mul(new.len()) as u64 > super::MAX_IN_MEMORY => {
            bail!(InvalidInput, "the result would be larger than 256 MiB")
        }
        _ => {}
    }
    let (mut edited, mut from) = (Vec::with_capacity(content.len()), 0);
    for &at in &places {
        edited.extend_from_slice(&content[from..at]);
        edited.extend_from_slice(&new);
        from = at + old.len();
    }
    edited.extend_from_slice(&content[from..]);
    Ok((edited, places.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlapping_match_is_ambiguous() {
        assert!(replace(b"aaa", b"aa", b"b", false).unwrap_err().to_string().contains("2 matches"));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_crlf_file_is_edited_as_its_lf_twin_is(text in "[ab\n]{0,16}\n", old in "[ab\n]{1,3}", new in "[c\n]{0,3}") {
            let edit = |content: &[u8]| replace(content, old.as_bytes(), new.as_bytes(), true).ok().map(|(edited, _)| edited);
            let expected = text.contains(&old).then(|| text.replace(&old, &new).into_bytes());
            assert_eq!(edit(text.as_bytes()), expected);
            assert_eq!(edit(&with_crlf(text.as_bytes())), expected.as_deref().map(with_crlf));
        }
    }
}
