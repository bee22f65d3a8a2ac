//! Reads what `locate.sh` found, and tells a log's rotated files from other logs.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

use super::zones::Clock;
use crate::error::Result;
use crate::fs::Skipped;
use crate::remote_path;
use crate::script::Records;
use crate::util::built_in;

const UNPACKERS: [(&str, &str); 6] = [
    (".gz", "gzip"),
    (".Z", "gzip"),
    (".bz2", "bzip2"),
    (".xz", "xz"),
    (".zst", "zstd"),
    (".lz4", "lz4"),
];
/// These can start with nothing but NULs, as a truncated log does.
const BINARY: [&str; 4] = [".journal", ".journal~", "/lastlog", "/faillog"];
/// A dated file that was written at most this many seconds before the newest of its log may gain lines too.
const BUSY: i64 = 600;
const MAX_DATED: usize = 8;
pub(super) const DENIED: &str = "permission denied. Use sudo";
pub(super) const REFUSED: &str = "refused by the policy";
const BESIDE: &str = "the unit logs there too, past the journal. Give it as the path";
pub(super) const TOO_MANY: &str = "this and further files: only 400 are read. Narrow the path";

#[derive(Clone, Debug, Default)]
pub(super) struct Source {
    /// `file`, `journal`, or a container engine.
    pub kind: String,
    pub name: String,
    /// Where the log ended when it was found, in the words of the scripts.
    pub state: String,
    pub size: u64,
    /// When a file was last written.
    pub written: i64,
    /// The name before any rotation.
    pub family: String,
    /// It may still be written to.
    pub is_live: bool,
}

/// Older comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Age {
    Dated(Vec<u64>),
    Numbered(Reverse<u16>),
    Packed,
    Current,
}

impl Source {
    pub fn new(kind: &str, name: String, state: String, now: i64) -> Self {
        let mut facts = state.split(' ').skip(1);
        let size = facts.next().and_then(|size| size.parse().ok()).unwrap_or(0).min(1 << 43);
        let written = facts.next().and_then(|time| time.parse::<u32>().ok()).map_or(now, i64::from);
        Self {
            kind: kind.to_owned(),
            family: name.clone(),
            name,
            state,
            size,
            written,
            is_live: false,
        }
    }

    pub fn is_file(&self) -> bool {
        self.kind == "file"
    }

    pub fn inode(&self) -> &str {
        self.state.split(' ').next().unwrap_or_default()
    }

    pub fn label(&self) -> String {
        match &*self.kind {
            "file" => self.name.clone(),
            kind => format!("{kind} {}", self.name).trim_end().to_owned(),
        }
    }

    pub fn unpacker(&self) -> Option<&'static str> {
        let unpacker = UNPACKERS.iter().find(|(end, _)| self.is_file() && self.name.ends_with(end));
        unpacker.map(|(_, program)| *program)
    }

    pub fn is_named_as_binary(&self) -> bool {
        self.is_file() && BINARY.iter().any(|end| self.name.ends_with(end))
    }

    /// The name before any rotation, and what the rotation has added.
    pub fn rotation(&self, others: &[Self]) -> (String, Age) {
        static DATED: LazyLock<Regex> = LazyLock::new(|| {
            built_in(
                r"(?s)^(.*?)(?:__|[-._]|(/))((?:19|20)[0-9]{2}[-._]?[01][0-9](?:[-._]?[0-3][0-9](?:[-._T]?[0-9]+)*)?|1[0-9]{9})(\.(?:log|jsonl?|txt|out|err))?$",
            )
        });
        static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
            built_in(
                r"(?s)^(?:(.*)[-._]([0-9]{1,4})|(.*)\.([0-9]{1,3})\.log|(.*\.log)([0-9]{1,3}))$",
            )
        });
        // log4j2's manual has `app-12-30-2026-1.log.gz`.
        static YEAR_LAST: LazyLock<Regex> = LazyLock::new(|| {
            built_in(
                r"([-._])([0-3][0-9])-([0-3][0-9])-(20[0-9]{2})((?:[-._][0-9]+)*(?:\.[a-z]+)?)$",
            )
        });
        let packed = UNPACKERS.iter().find_map(|(end, _)| self.name.strip_suffix(end));
        let name = packed.unwrap_or(&self.name);
        if let Some(live) = name.strip_suffix(".old") {
            return (live.to_owned(), Age::Numbered(Reverse(1)));
        }
        let year_first = YEAR_LAST.replace(name, |parts: &regex::Captures<'_>| {
            let (_, [mark, first, second, year, rest]) = parts.extract();
            let (month, day) = if first > "12" { (second, first) } else { (first, second) };
            format!("{mark}{year}-{month}-{day}{rest}")
        });
        if let Some(parts) = DATED.captures(&year_first) {
            let family =
                [1, 2, 4].map(|index| parts.get(index).map_or("", |part| part.as_str())).concat();
            let numbers =
                parts[3].split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
            return (family, Age::Dated(numbers.collect()));
        }
        if let Some((_, [stem, number])) = NUMBERED.captures(name).map(|parts| parts.extract()) {
            // `worker.1.log` and `10.0.0.1` are logs of their own, unless what they were rotated from is there.
            let is_inside = name.ends_with(".log");
            let family = if is_inside { format!("{stem}.log") } else { stem.to_owned() };
            let is_origin =
                |it: &Self| it.name == family && (!is_inside || it.written + 2 >= self.written);
            if !is_inside && (family.ends_with(".log") || packed.is_some())
                || others.iter().any(is_origin)
            {
                return (family, Age::Numbered(Reverse(number.parse().unwrap_or(0))));
            }
        }
        (name.to_owned(), if packed.is_some() { Age::Packed } else { Age::Current })
    }
}

pub(super) struct Found {
    pub clock: Clock,
    /// The path that was given, as the host spells it.
    pub named: String,
    /// Family by family, the oldest of each first.
    pub sources: Vec<Source>,
    pub skipped: Vec<Skipped>,
    /// The files that are left out, each with the one that has the same lines.
    pub copies: Vec<(String, String)>,
}

impl Found {
    pub fn new(mut said: Records) -> Result<Self> {
        let clock = Clock::new(&said.take("clock")?)?;
        let (mut named, mut sources, mut skipped) = (String::new(), Vec::new(), Vec::new());
        for record in said {
            let (name, state) = (record.path(0), record.text(1));
            match (&*record.kind, &*state) {
                ("named", _) => named = name,
                ("skip", "many") => skipped.push(Skipped::new(name, TOO_MANY)),
                ("skip", "denied") => skipped.push(Skipped::new(name, DENIED)),
                ("skip", "beside") => skipped.push(Skipped::new(name, BESIDE)),
                ("skip", "folder") => {
                    skipped.push(Skipped::new(name, "a folder further down. Name it to read it"))
                }
                ("skip", _) => skipped.push(Skipped::new(name, "not a regular file")),
                ("file", _)
                    if state.split(' ').nth(1).is_none_or(|size| size.parse::<u64>().is_err()) =>
                {
                    skipped.push(Skipped::new(name, "its size could not be found"))
                }
                ("file" | "journal" | "docker" | "podman", _) => {
                    sources.push(Source::new(&record.kind, name, state, clock.now))
                }
                _ => return Err(record.not_understood()),
            }
        }
        let binary = sources.extract_if(.., |source| source.is_named_as_binary());
        skipped.extend(binary.map(|source| Skipped::new(source.name, "not text")));
        Ok(Self { clock, named, sources: in_families(sources), skipped, copies: Vec::new() })
    }

    /// A link such as `current.log` would have its file's lines counted twice.
    pub fn drop_second_names(&mut self) {
        let mut sources = self.sources.clone();
        // A link that is moved on to each new file is the one to follow.
        sources.sort_by_key(|it| (it.name != it.family, !it.is_live));
        let mut kept = Vec::<Source>::new();
        for source in sources {
            // The time tells apart the files of two file systems.
            let is_same = |it: &&Source| {
                it.inode() == source.inode() && (it.written - source.written).abs() <= 2
            };
            match kept.iter().find(is_same).filter(|it| it.is_file() && it.inode() != "0") {
                Some(first) => self.copies.push((source.name, first.name.clone())),
                None => kept.push(source),
            }
        }
        self.sources.retain(|it| self.copies.iter().all(|(copy, _)| *copy != it.name));
    }
}

fn in_families(sources: Vec<Source>) -> Vec<Source> {
    let mut placed =
        Vec::from_iter(sources.iter().map(|source| (source.rotation(&sources), source)));
    placed.sort_by(|(a, one), (b, other)| (a, &one.name).cmp(&(b, &other.name)));
    let mut sources = Vec::new();
    for family in placed.chunk_by(|a, b| a.0.0 == b.0.0) {
        let plain = family.iter().rev().filter(|(_, it)| it.unpacker().is_none());
        let last = plain.clone().next().map(|(_, it)| it);
        // Workers can each have a dated file, and an undated one can be a leftover. A numbered file is not
        // followed, since each rotation gives its name to old lines.
        let dated = plain.filter(|((_, age), it)| {
            matches!(age, Age::Dated(_))
                && last.is_some_and(|last| it.written + BUSY >= last.written)
        });
        let live =
            Vec::from_iter(dated.take(MAX_DATED).map(|(_, it)| it).chain(last).map(|it| &it.name));
        sources.extend(family.iter().map(|((family, _), source)| Source {
            family: family.clone(),
            is_live: live.contains(&&source.name),
            ..(*source).clone()
        }));
    }
    sources
}

/// Where several logs are mixed, each line starts with the name of its own.
pub(super) fn prefixes<'a>(sources: impl Iterator<Item = &'a Source>) -> Vec<String> {
    let sources = Vec::from_iter(sources);
    let families = Vec::from_iter(sources.iter().map(|source| &*source.family));
    let is_mixed = families.iter().any(|family| *family != families[0]);
    let mut shared = families.first().map_or("", |first| remote_path::split(first).0);
    while shared.len() > 1 && !families.iter().all(|family| remote_path::is_within(family, shared))
    {
        shared = remote_path::split(shared).0;
    }
    let name = |family: &str| {
        format!("{}: ", family.strip_prefix(shared).unwrap_or(family).trim_start_matches('/'))
    };
    let prefix = |source: &&Source| match sources.iter().any(|it| it.name == source.family) {
        _ if !is_mixed => String::new(),
        true => name(&source.family),
        false => name(&source.name),
    };
    sources.iter().map(prefix).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(names: &[&str]) -> Vec<Source> {
        in_families(
            names
                .iter()
                .rev()
                .map(|name| Source::new("file", (*name).into(), "1 1 1".into(), 1))
                .collect(),
        )
    }

    #[test]
    fn rotated_files_come_oldest_first() {
        for names in [
            ["/l/a.log.10.gz", "/l/a.log.2.gz", "/l/a.log.1", "/l/a.log"],
            ["/l/a__2026-01-01_00-00-00.log", "/l/a.log10", "/l/a.log2", "/l/a.log"],
            [
                "/l/a-12-30-2025-2.log.gz",
                "/l/a-12-30-2025-10.log",
                "/l/a-01-02-2026-1.log",
                "/l/a.log",
            ],
            ["/l/php8-20251231.gz", "/l/php8-20260101", "/l/php8-20260102", "/l/php8"],
            ["/l/a-2025-12-31.log.gz", "/l/a-2026-01-01.log", "/l/a.1.log", "/l/a.log"],
            [
                "/l/a-2026-01-01.2.log",
                "/l/a-2026-01-01.10.log",
                "/l/a-2026-01-02.1.log",
                "/l/a.log",
            ],
        ] {
            assert_eq!(Vec::from_iter(found(&names).into_iter().map(|source| source.name)), names);
        }
    }

    #[test]
    fn a_number_in_a_name_does_not_make_it_a_rotation() {
        for names in [
            ["/l/10.0.0.1.log", "/l/10.0.0.2.log"],
            ["/l/10.0.0.1", "/l/10.0.0.2"],
            ["/l/worker.1.log", "/l/worker.2.log"],
            ["/l/worker-1.log", "/l/worker.log"],
            ["/l/worker.31337.log", "/l/worker.log"],
        ] {
            assert_eq!(
                Vec::from_iter(found(&names).into_iter().map(|source| source.family)),
                names
            );
        }
    }
}
