//! Looks at a few pieces of each file, to decide how it is read.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::dating::{Dating, Reach};
use super::query::Query;
use super::sources::{Found, Source};
use super::window::{EARLY, Probes, Window};
use super::zones::Clock;
use crate::error::{Result, err};
use crate::fs::Skipped;
use crate::script::{Record, source};
use crate::util::{blocking, built_in};

/// As `sample.sh` counts.
const BLOCK: u64 = 4096;
/// A smaller file is read whole in about a second, so no shortcut is worth its risk.
pub(super) const LARGE: u64 = 32 << 20;
const PROBES: u64 = 12;
const PROBE_BLOCKS: u64 = 2;
/// An edge of the window is sought until it is known this closely, or for this many rounds.
const CLOSE_ENOUGH: u64 = 8 << 20;
const MAX_ROUNDS: usize = 3;
const MAX_SAMPLED: usize = 64 << 20;

/// What the sample of a file has shown.
#[derive(Debug)]
pub(super) struct Sampled {
    pub dating: Dating,
    pub has_text: bool,
    /// Colour codes or CRs, which would keep a pattern from matching what is shown.
    pub has_controls: bool,
    /// Those that can hold the window.
    pub bytes: Range<u64>,
    /// Of its end, by which `follow.sh` tells a file that grows from one that is written anew.
    pub fingerprint: String,
}

pub(super) struct Log {
    pub source: Source,
    /// Only for a file, and not for one that was last written before the window.
    pub sampled: Option<Sampled>,
}

/// Bytes of a file, and where they start.
pub(super) struct Piece(pub u64, pub Vec<u8>);

impl Piece {
    /// The whole ones, each with its start.
    fn lines(&self, end_of_file: Option<u64>) -> Vec<(u64, Cow<'_, str>)> {
        let (mut at, mut lines) = (self.0, Vec::new());
        for line in self.1.split_inclusive(|&byte| byte == b'\n') {
            // A log that was truncated under its writer starts with NULs.
            let text =
                line.iter().rposition(|&byte| byte == 0).map_or(line, |nul| &line[nul + 1..]);
            let (start, end) = (at, at + line.len() as u64);
            let has_start = start == 0 || start > self.0 || text.len() < line.len();
            if has_start && (line.ends_with(b"\n") || start == 0 || Some(end) == end_of_file) {
                lines.push((start, String::from_utf8_lossy(text.trim_ascii_end())));
            }
            at = end;
        }
        lines.retain(|(_, line)| !line.is_empty());
        lines
    }

    /// By the marks of gzip, zip, xz, zstd and bzip2.
    fn is_packed(&self) -> bool {
        let marks: [&[u8]; 5] =
            [b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91AY"];
        self.0 == 0 && marks.iter().any(|mark| self.1.starts_with(mark))
    }

    fn is_binary(&self) -> bool {
        self.0 == 0 && self.1.iter().take(512).skip_while(|&&byte| byte == 0).any(|&byte| byte == 0)
    }
}

fn without_colours(line: &str) -> Cow<'_, str> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| built_in("\x1b\\[[0-9;?]*[A-Za-z]"));
    CODE.replace_all(line, "")
}

/// Takes the sources out of `found`, and adds those that are no text to its `skipped`.
pub(super) async fn sample(
    query: &Query,
    found: &mut Found,
    window: Window,
    follows: bool,
) -> Result<Vec<Log>> {
    let sources = std::mem::take(&mut found.sources);
    let is_wanted = |source: &Source| {
        let is_old = window.since.is_some_and(|since| source.written + EARLY < since);
        source.is_file() && (!is_old || follows && source.is_live)
    };
    let wanted = Vec::from_iter((0..sources.len()).filter(|&index| is_wanted(&sources[index])));
    let blocks = (256 / wanted.len().max(1) as u64).clamp(2, 16);
    let asked = wanted
        .iter()
        .map(|&index| (&sources[index], first_pieces(&sources[index], blocks, window)));
    let taken = take(query, asked.collect()).await?;

    let heads = wanted
        .iter()
        .zip(&taken)
        .filter_map(|(&at, (_, pieces))| Some((&sources[at], &*pieces.first()?.1)));
    let copies = packed_copies(&Vec::from_iter(heads));
    let (clock, named) = (found.clock.clone(), found.named.clone());
    let (mut logs, mut probes, binary) = blocking(move || {
        let mut logs =
            Vec::from_iter(sources.into_iter().map(|source| Log { source, sampled: None }));
        let (mut probes, mut binary) = (Vec::new(), Vec::new());
        for (index, (fingerprint, pieces)) in wanted.into_iter().zip(taken).rev() {
            let source = &logs[index].source;
            if pieces.iter().any(|it| it.is_packed() || source.name != named && it.is_binary()) {
                binary.push(source.name.clone());
                continue;
            }
            let mut sampled = judge(source, fingerprint, &pieces, 4 * blocks * BLOCK, &clock);
            let newer = logs[index + 1..].iter().take_while(|it| it.source.family == source.family);
            for newer in newer.filter_map(|newer| newer.sampled.as_ref()) {
                sampled.dating.adopt_zones(&newer.dating);
            }
            if is_searched(source, window) && !sampled.dating.lacks_dates() {
                probes.push((index, add_probes(Probes::default(), &pieces, &sampled.dating)));
            }
            logs[index].sampled = Some(sampled);
        }
        (logs, probes, binary)
    })
    .await;
    narrow(query, &mut logs, &mut probes, window).await?;
    logs.retain(|log| !binary.contains(&log.source.name));
    logs.retain(|log| copies.iter().all(|(copy, _)| *copy != log.source.name));
    found.copies.extend(copies);
    found.skipped.extend(binary.into_iter().map(|name| Skipped::new(name, "not text")));
    Ok(logs)
}

/// Each packed file that starts as the plain one of its name does, with that one. The name alone does not
/// tell, since a change to the rotation can leave an old `a.log.1.gz` beside a new `a.log.1`.
fn packed_copies(heads: &[(&Source, &[u8])]) -> Vec<(String, String)> {
    let copies = heads.iter().filter_map(|&(packed, head)| {
        let name = packed.unpacker().and(packed.name.rsplit_once('.'))?.0;
        let &(plain, plain_head) = heads.iter().find(|(it, _)| it.name == name)?;
        let shared = head.len().min(plain_head.len());
        let is_copy =
            shared > 0 && plain.size >= head.len() as u64 && head[..shared] == plain_head[..shared];
        is_copy.then(|| (packed.name.clone(), plain.name.clone()))
    });
    copies.collect()
}

fn is_searched(source: &Source, window: Window) -> bool {
    !window.is_open() && source.size > LARGE && source.unpacker().is_none()
}

/// The first block of each, and how many.
fn first_pieces(source: &Source, blocks: u64, window: Window) -> Vec<(u64, u64)> {
    let all = source.size.div_ceil(BLOCK);
    if source.unpacker().is_some() || all <= 4 * blocks {
        return vec![(0, 4 * blocks)];
    }
    let mut pieces = vec![(0, blocks), (all - blocks, blocks)];
    if is_searched(source, window) {
        // Most windows are near the end.
        let near_end = (9..13).map(|power| (all - (1 << power), PROBE_BLOCKS));
        pieces.extend(spread(&(0..source.size), PROBES).chain(near_end));
    } else {
        pieces.extend(spread(&(blocks * BLOCK..(all - blocks) * BLOCK), blocks / 4));
    }
    pieces.sort_unstable();
    pieces
}

fn spread(bytes: &Range<u64>, count: u64) -> impl Iterator<Item = (u64, u64)> + use<> {
    let (start, step) = (bytes.start, (bytes.end - bytes.start) / (count + 1));
    (1..=count).map(move |n| ((start + n * step) / BLOCK, PROBE_BLOCKS))
}

/// The fingerprint and the pieces of each file.
async fn take(
    query: &Query,
    asked: Vec<(&Source, Vec<(u64, u64)>)>,
) -> Result<Vec<(String, Vec<Piece>)>> {
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    let script = asked.iter().fold(
        query.script(source!("files.sh", "sample.sh")),
        |script, (source, pieces)| {
            let pieces =
                String::from_iter(pieces.iter().map(|(block, count)| format!("{block}:{count} ")));
            script
                .path(&source.name)
                .arg(source.unpacker().unwrap_or(""))
                .arg(source.size)
                .arg(pieces)
        },
    );
    let said = script.run_for(&query.host.peer, MAX_SAMPLED).await?;
    let files = said.0.chunk_by(|_, next| next.kind == "piece");
    let taken = files.zip(&asked).map(|(records, (source, _))| {
        let piece = |record: &Record| {
            let start = u64::from(record.number::<u32>(0)?) * BLOCK;
            // What was added since the file was found is not part of this look at it.
            let most = if source.unpacker().is_some() {
                u64::MAX
            } else {
                source.size.saturating_sub(start)
            };
            Ok(Piece(start, record.body[..(record.body.len() as u64).min(most) as usize].to_vec()))
        };
        Ok((records[0].text(0), records[1..].iter().map(piece).collect::<Result<_>>()?))
    });
    let taken = taken.collect::<Result<Vec<_>>>()?;
    let is_whole = taken.len() == asked.len();
    is_whole.then_some(taken).ok_or_else(|| err!(Io, "the host gave samples of too few logs"))
}

/// Of a packed file, the first `unpacked` bytes were asked for.
pub(super) fn judge(
    source: &Source,
    fingerprint: String,
    pieces: &[Piece],
    unpacked: u64,
    clock: &Clock,
) -> Sampled {
    const ENDS: usize = 100;
    let end_of_file = match source.unpacker() {
        None => Some(source.size),
        Some(_) => pieces.first().map(|it| it.1.len() as u64).filter(|&size| size < unpacked),
    };
    let reach = match end_of_file {
        None => Reach::Start,
        Some(_) if source.is_live => Reach::LiveEnd,
        Some(_) => Reach::OldEnd,
    };
    let mut lines = Vec::from_iter(pieces.iter().flat_map(|piece| piece.lines(end_of_file)));
    // Both ends, and an even choice of what lies between.
    let (count, mut index) = (lines.len(), 0);
    lines.retain(|_| {
        index += 1;
        index <= ENDS || index + ENDS > count || index % count.div_ceil(2 * ENDS) == 0
    });
    let plain = Vec::from_iter(lines.iter().map(|(_, line)| without_colours(line)));
    let plain = Vec::from_iter(plain.iter().map(|line| &**line));
    Sampled {
        dating: Dating::new(&plain, reach, source.written, clock),
        has_text: !lines.is_empty(),
        has_controls: pieces.iter().any(|it| it.1.contains(&0x1b) || it.1.contains(&b'\r')),
        bytes: 0..source.size,
        fingerprint,
    }
}

fn add_probes(mut probes: Probes, pieces: &[Piece], dating: &Dating) -> Probes {
    for piece in pieces {
        let lines = piece.lines(None);
        let dated = lines
            .iter()
            .filter_map(|(at, line)| Some((*at, dating.time_of(&without_colours(line))?)));
        probes.add(dated.take(8));
    }
    probes
}

/// Closes in on the window in each large file.
async fn narrow(
    query: &Query,
    logs: &mut [Log],
    probes: &mut [(usize, Probes)],
    window: Window,
) -> Result<()> {
    for round in 0.. {
        let mut unsure = Vec::new();
        for (index, probes) in probes.iter_mut() {
            let Log { source, sampled: Some(sampled) } = &mut logs[*index] else { continue };
            let part = probes.part(window.widened(&sampled.dating.shifts()), source.size);
            let wide = part.edges.iter().filter(|edge| edge.end - edge.start > CLOSE_ENOUGH);
            let pieces = Vec::from_iter(wide.flat_map(|edge| spread(edge, PROBES)));
            sampled.bytes = part.bytes;
            if !pieces.is_empty() && sampled.dating.has_form() {
                unsure.push((*index, probes, pieces));
            }
        }
        if unsure.is_empty() || round == MAX_ROUNDS {
            break;
        }
        let asked = unsure.iter().map(|(index, _, pieces)| (&logs[*index].source, pieces.clone()));
        let taken = take(query, asked.collect()).await?;
        for ((index, probes, _), (_, pieces)) in unsure.into_iter().zip(taken) {
            let Some(sampled) = &logs[index].sampled else { continue };
            *probes = add_probes(std::mem::take(probes), &pieces, &sampled.dating);
        }
    }
    Ok(())
}
