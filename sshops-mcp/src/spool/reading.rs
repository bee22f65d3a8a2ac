//! Pages through a kept stream, and searches it.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use sshops::frontend::whole_head;

use super::blocks::Stream;

/// A longer line is searched piece by piece.
const MAX_LINE: u64 = 1 << 20;
const MAX_SHOWN_LINE: usize = 1000;

/// At most `cap` bytes from `offset` on, and where to go on.
pub fn page(stream: &Stream, offset: u64, cap: usize) -> io::Result<(String, Option<u64>)> {
    let (length, mut bytes) = (stream.length(), Vec::new());
    let offset = offset.min(length);
    stream.reader(offset).take((cap.max(4) as u64).min(length - offset)).read_to_end(&mut bytes)?;
    let more = offset + (bytes.len() as u64) < length;
    let page = if more { whole_head(&bytes) } else { &bytes };
    Ok((String::from_utf8_lossy(page).into_owned(), more.then_some(offset + page.len() as u64)))
}

/// The matching lines from the byte `from` on, numbered, and where to go on.
pub fn search(
    stream: &Stream,
    regex: &regex::bytes::Regex,
    from: u64,
    context: usize,
    cap: usize,
) -> io::Result<(String, Option<u64>)> {
    let mut reader = BufReader::with_capacity(64 << 10, stream.reader(0));
    let (mut content, mut line, mut before) = (String::new(), Vec::new(), VecDeque::new());
    let (mut number, mut position, mut after) = (1u64, 0, 0);
    loop {
        line.clear();
        if (&mut reader).take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
            return Ok((content, None));
        }
        let bare = line.strip_suffix(b"\n").unwrap_or(&line);
        let found = if position >= from { regex.find(bare) } else { None };
        let show = |separator: char| {
            // In a long line, the part round the match.
            let start = found
                .filter(|_| bare.len() > MAX_SHOWN_LINE)
                .map_or(0, |found| found.start().saturating_sub(MAX_SHOWN_LINE / 4));
            let end = bare.len().min(start + MAX_SHOWN_LINE);
            let dots = |cut: bool| if cut { "…" } else { "" };
            format!(
                "{number}{separator}{}{}{}\n",
                dots(start > 0),
                String::from_utf8_lossy(&bare[start..end]),
                dots(end < bare.len())
            )
        };
        if found.is_some() || after > 0 {
            let lines: String =
                before.drain(..).chain([show(if found.is_some() { ':' } else { '-' })]).collect();
            if content.len() + lines.len() > cap && !content.is_empty() {
                return Ok((content, Some(position)));
            }
            content += &lines;
            after = if found.is_some() { context } else { after - 1 };
        } else if context > 0 {
            before.drain(..(before.len() + 1).saturating_sub(context));
            before.push_back(show('-'));
        }
        number += u64::from(bare.len() < line.len());
        position += line.len() as u64;
    }
}
