//! Keeps output that was cut, in files that have no name and so are private and gone at exit.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::invalid;
use crate::error::{Error, Result, err};
use crate::text;
use crate::util::{blocking, lock};

const MAX_STREAM: u64 = 256 << 20;
const MAX_TOTAL: u64 = 1 << 30;
/// Each holds up to two descriptors.
const MAX_OUTPUTS: usize = 100;
/// A longer line is searched piece by piece.
const MAX_LINE: u64 = 1 << 20;
const MAX_SHOWN_LINE: usize = 1000;
const MAX_CONTEXT: usize = 100;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StreamName {
    Stdout,
    Stderr,
}

/// One stream on disk.
pub(super) struct Kept {
    file: File,
    length: AtomicU64,
    incomplete: AtomicBool,
}

#[derive(Default)]
struct Outputs {
    count: u64,
    /// Oldest first: the id, the stream that was cut, and both streams.
    finished: VecDeque<(String, StreamName, [Arc<Kept>; 2])>,
    /// Every file, those still being written too.
    files: Vec<Weak<Kept>>,
}

#[derive(Default)]
pub(super) struct Spool(Mutex<Outputs>);

impl Spool {
    pub fn create(&self, start: &[u8]) -> Option<Arc<Kept>> {
        let file = tempfile::tempfile()
            .inspect_err(|error| tracing::warn!("cannot keep cut output: {error}"))
            .ok()?;
        let kept =
            Arc::new(Kept { file, length: AtomicU64::new(0), incomplete: AtomicBool::new(false) });
        {
            let files = &mut lock(&self.0).files;
            files.retain(|file| file.strong_count() > 0);
            files.push(Arc::downgrade(&kept));
        }
        self.append(&kept, start);
        Some(kept)
    }

    pub fn append(&self, kept: &Kept, data: &[u8]) {
        if kept.incomplete.load(Relaxed) {
            return;
        }
        let length = kept.length.load(Relaxed);
        let fitting = &data[..data.len().min((MAX_STREAM - length) as usize)];
        let written =
            self.make_room(fitting.len() as u64) && kept.file.write_all_at(fitting, length).is_ok();
        kept.length.fetch_add(if written { fitting.len() as u64 } else { 0 }, Relaxed);
        kept.incomplete.store(!written || fitting.len() < data.len(), Relaxed);
    }

    fn make_room(&self, bytes: u64) -> bool {
        let mut outputs = lock(&self.0);
        while outputs
            .files
            .iter()
            .filter_map(Weak::upgrade)
            .map(|kept| kept.length.load(Relaxed))
            .sum::<u64>()
            + bytes
            > MAX_TOTAL
        {
            if outputs.finished.pop_front().is_none() {
                return false;
            }
        }
        true
    }

    pub fn register(&self, cut: StreamName, streams: [Arc<Kept>; 2]) -> String {
        let mut outputs = lock(&self.0);
        outputs.count += 1;
        let id = format!("output-{}", outputs.count);
        if outputs.finished.len() >= MAX_OUTPUTS {
            outputs.finished.pop_front();
        }
        outputs.finished.push_back((id.clone(), cut, streams));
        id
    }

    pub async fn query(&self, query: OutputQuery, cap: usize) -> Result<OutputPage> {
        let found = lock(&self.0)
            .finished
            .iter()
            .find(|(id, ..)| *id == query.id)
            .map(|(_, cut, streams)| (*cut, streams.clone()));
        let (cut, streams) = found.ok_or_else(|| {
            err!(
                NotFound,
                "no output is kept as {:?}. Only cut output gets an id, and the oldest gives way \
                 to the newest",
                query.id
            )
        })?;
        let stream = query.stream.unwrap_or(cut);
        let kept = streams[stream as usize].clone();
        let regex = query.pattern.as_deref().map(regex::bytes::Regex::new).transpose();
        let regex = regex.map_err(|error| {
            invalid(format!("the pattern is not a regular expression: {error}"))
        })?;
        if query.context > MAX_CONTEXT {
            return Err(invalid(format!("context can be at most {MAX_CONTEXT} lines")));
        }
        blocking(move || {
            let (content, next_offset) = match regex {
                Some(regex) => kept.search(&regex, query.offset, query.context, cap),
                None => kept.page(query.offset, cap),
            }
            .map_err(|error| Error::local("cannot read the kept output", error))?;
            Ok(OutputPage {
                content,
                next_offset,
                stream,
                size: kept.length.load(Relaxed),
                incomplete: kept.incomplete.load(Relaxed),
            })
        })
        .await
    }
}

pub struct OutputQuery {
    pub id: String,
    pub stream: Option<StreamName>,
    pub offset: u64,
    pub pattern: Option<String>,
    pub context: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct OutputPage {
    /// A page, or with a pattern the lines as `NUMBER:match` and `NUMBER-context`.
    pub content: String,
    /// Where to go on, unless this is the end.
    pub next_offset: Option<u64>,
    pub stream: StreamName,
    /// The bytes kept of this stream.
    pub size: u64,
    /// The stream went on past what was kept.
    pub incomplete: bool,
}

/// Reads without moving the file's own position, which calls share.
struct Cursor<'a>(&'a File, u64);

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&length| self.1 += length as u64)
    }
}

impl Kept {
    pub fn is_incomplete(&self) -> bool {
        self.incomplete.load(Relaxed)
    }

    fn page(&self, offset: u64, cap: usize) -> io::Result<(String, Option<u64>)> {
        let (length, mut bytes) = (self.length.load(Relaxed), Vec::new());
        let offset = offset.min(length);
        Cursor(&self.file, offset)
            .take((cap.max(4) as u64).min(length - offset))
            .read_to_end(&mut bytes)?;
        let more = offset + (bytes.len() as u64) < length;
        let page = if more { text::whole_head(&bytes) } else { &bytes };
        Ok((String::from_utf8_lossy(page).into_owned(), more.then_some(offset + page.len() as u64)))
    }

    fn search(
        &self,
        regex: &regex::bytes::Regex,
        from: u64,
        context: usize,
        cap: usize,
    ) -> io::Result<(String, Option<u64>)> {
        let mut reader = BufReader::with_capacity(64 << 10, Cursor(&self.file, 0));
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
                let lines: String = before
                    .drain(..)
                    .chain([show(if found.is_some() { ':' } else { '-' })])
                    .collect();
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
}
