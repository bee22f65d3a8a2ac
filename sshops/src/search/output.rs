//! Reads what `search.sh` says. This is a pure function of that.
//!
//! | Record | Meaning |
//! |---|---|
//! | `root PATH REAL` | The directory that the other names are below, and the same without links |
//! | `file NAME` | Its body has lines of `grep -n` or `grep -c` |
//! | `files FLAGS` | Likewise, each with its file in front. That ends in NUL, or without `--null` in a colon |
//! | `around NAME` | Lines of `grep -n` that only the masker needs |
//! | `link NAME`, `directory_link NAME` | A symlink to a file, or to a directory |
//! | `unreadable NAME` | A file that cannot be read |
//! | `problem` | find met one, which stderr must explain |

use serde::{Deserialize, Serialize};

use super::exclusion::Exclusion;
use crate::fs::list::NameGlob;
use crate::fs::skipped::Skipped;
use crate::policy::folder_of_copies;
use crate::remote_path;
use crate::script::{Printed, Record};

pub(super) const COMPRESSED: [&str; 10] =
    ["gz", "tgz", "bz2", "xz", "zst", "lz4", "lzma", "zip", "7z", "Z"];
const BINARY: &str = "(binary content)";
const MAX_LINE: usize = 16 << 10;
const MAX_NAMED: usize = 1000;

/// One line that [`Fs::search`](crate::fs::Fs::search) found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Match {
    /// The file.
    pub path: String,
    /// The line's number, from 1.
    pub line: u64,
    /// The line. One over 500 bytes is cut, and ends in `…`.
    pub text: String,
    /// The line does not match itself, but stands near one that does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub context: bool,
}

/// A file in which lines match.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct FileMatches {
    /// The file.
    pub path: String,
    /// How many of its lines match.
    pub count: u64,
}

/// What [`Fs::search`](crate::fs::Fs::search) found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Matches {
    /// The lines, file by file.
    pub matches: Vec<Match>,
    /// With [`Search::files_only`](crate::fs::Search::files_only), in place of the lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileMatches>,
    /// The search stopped early, at its limit of matches or of time.
    pub truncated: bool,
    /// Files and directories that could not be read, and so may hold more.
    pub unreadable: Vec<String>,
    /// Symlinks and compressed files, which were not searched and so may hold more.
    pub skipped: Vec<Skipped>,
    /// How many more were skipped than `skipped` names.
    pub more_skipped: u64,
}

pub(crate) struct Parser {
    glob: Option<NameGlob>,
    /// Matches still wanted.
    room: usize,
    /// Lines of context still allowed before the next match.
    context_room: usize,
    max_context: usize,
    /// The start of a line whose end has not come yet.
    line: Vec<u8>,
    /// Empty when a single file is searched.
    root: String,
    real_root: String,
    /// `None` within a file that is left out.
    file: Option<String>,
    /// That file's name as the script gives it.
    given_name: Vec<u8>,
    /// What ends the name in front of each line, if there is one.
    name_end: Option<u8>,
    pub(super) exclusion: Option<Exclusion>,
    /// The caller empties it as it fills.
    pub(super) around: Vec<Match>,
    /// The lines that are coming belong there.
    is_around: bool,
    had_problem: bool,
    found: Matches,
}

impl Parser {
    pub fn new(glob: Option<NameGlob>, max_matches: usize, context: usize) -> Self {
        let (line, root, file, found) = Default::default();
        // After one match, and before the next.
        let max_context = 2 * context;
        Self {
            glob,
            room: max_matches,
            context_room: max_context,
            max_context,
            line,
            root,
            real_root: String::new(),
            file,
            given_name: Vec::new(),
            name_end: None,
            exclusion: None,
            around: Vec::new(),
            is_around: false,
            had_problem: false,
            found,
        }
    }

    /// No more is wanted.
    pub fn is_full(&self) -> bool {
        self.found.truncated
    }

    pub fn feed(&mut self, printed: Printed) {
        match printed {
            _ if self.is_full() => {}
            Printed::Record(record) => self.read_record(&record),
            Printed::Body(bytes) => self.read_body(&bytes),
        }
    }

    fn read_record(&mut self, record: &Record) {
        self.line.clear();
        (self.name_end, self.is_around) = (None, record.kind == "around");
        match &*record.kind {
            "root" => (self.root, self.real_root) = (record.path(0), record.path(1)),
            "problem" => self.had_problem = true,
            "files" => {
                self.name_end = Some(if record.text(0).contains("--null") { 0 } else { b':' })
            }
            kind => self.read_name(kind, &record.path(0)),
        }
    }

    fn read_body(&mut self, bytes: &[u8]) {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let whole = part.strip_suffix(b"\n");
            self.line.extend(whole.unwrap_or(part).iter().take(MAX_LINE - self.line.len()));
            if whole.is_some() && !self.is_full() {
                let line = std::mem::take(&mut self.line);
                match self.name_end {
                    Some(name_end) => self.read_named_line(&line, name_end),
                    None => self.read_line(&String::from_utf8_lossy(&line)),
                }
            }
        }
    }

    /// Gives what was found, and any failure in `stderr` that is not about one file.
    pub fn finish(mut self, stderr: &[u8]) -> (Matches, Option<String>) {
        let (stderr, mut failure) = (remote_path::from_bytes(stderr), None);
        let is_warning = |line: &&str| line.split(": ").take(2).any(|part| part == "warning");
        for line in stderr.lines().filter(|line| !line.is_empty() && !is_warning(line)) {
            // As in `find: './a': Permission denied`.
            let name = line.split_once(": ").and_then(|(_, rest)| rest.rsplit_once(": "));
            let name = name.map(|(name, _)| name.trim_matches(['\'', '"', '`', '‘', '’']));
            match name.filter(|name| name.starts_with("./")) {
                Some(name) if self.is_excluded(name, true) => self.had_problem = false,
                Some(name) => self.found.unreadable.push(self.path(name)),
                None => {
                    self.found.unreadable.push(line.to_owned());
                    failure.get_or_insert_with(|| line.to_owned());
                }
            }
        }
        if self.had_problem && self.found.unreadable.is_empty() {
            failure = Some("find failed, and gave no reason".to_owned());
        }
        self.found.unreadable.sort();
        self.found.unreadable.dedup();
        self.found.skipped.sort_by(|a, b| a.path.cmp(&b.path));
        (self.found, failure)
    }

    fn path(&self, name: &str) -> String {
        remote_path::join(&self.root, name.strip_prefix("./").unwrap_or(name))
    }

    fn is_excluded(&self, name: &str, is_directory: bool) -> bool {
        let below_root = name.strip_prefix("./").zip(self.exclusion.as_ref());
        below_root.is_some_and(|(name, exclusion)| exclusion.excludes(name, is_directory))
    }

    fn read_named_line(&mut self, line: &[u8], name_end: u8) {
        let Some(at) = memchr::memchr(name_end, line).filter(|_| line.starts_with(b"./")) else {
            return;
        };
        if self.given_name != line[..at] {
            self.read_name("file", &remote_path::from_bytes(&line[..at]));
            self.given_name = line[..at].to_vec();
        }
        self.read_line(&String::from_utf8_lossy(&line[at + 1..]));
    }

    fn read_name(&mut self, kind: &str, name: &str) {
        let below_root = name.strip_prefix("./").zip(self.glob.as_ref());
        let is_included = below_root.is_none_or(|(name, glob)| glob.matches(name));
        let is_compressed = name.rsplit_once('.').is_some_and(|(_, end)| COMPRESSED.contains(&end));
        (self.file, self.context_room) = (None, self.max_context);
        self.given_name.clear();
        match kind {
            _ if self.is_excluded(name, false) => {}
            _ if self.skips_as_copy(name) => {}
            "directory_link" => {
                self.skip(name, "a symlink to a directory; search it by its own path")
            }
            _ if !is_included => {}
            "link" => self.skip(name, "a symlink; search it by its own path"),
            "unreadable" if self.found.unreadable.len() < MAX_NAMED => {
                self.found.unreadable.push(self.path(name))
            }
            "unreadable" => self.found.more_skipped += 1,
            "file" if is_compressed => self.skip(name, "compressed; use a command such as zgrep"),
            "file" | "around" => self.file = Some(self.path(name)),
            _ => {}
        }
    }

    /// Old copies are not what a search means, unless it has named them. Notes each such folder once.
    fn skips_as_copy(&mut self, name: &str) -> bool {
        let real = remote_path::join(&self.real_root, name.strip_prefix("./").unwrap_or(name));
        let is_below_root =
            |folder: &&str| name.starts_with("./") && folder.len() >= self.real_root.len();
        let Some(folder) = folder_of_copies(&real).filter(is_below_root) else { return false };
        if !self.found.skipped.iter().any(|it| it.path == folder) {
            self.found.skipped.push(Skipped::new(folder, "copies that changes have made"));
        }
        true
    }

    fn skip(&mut self, name: &str, reason: &str) {
        match self.found.skipped.len() {
            MAX_NAMED.. => self.found.more_skipped += 1,
            _ => self.found.skipped.push(Skipped::new(self.path(name), reason)),
        }
    }

    fn read_line(&mut self, line: &str) {
        if let (Some(path), Ok(count @ 1..)) = (&self.file, line.parse()) {
            match self.room.checked_sub(1) {
                Some(room) => self.room = room,
                None => return self.found.truncated = true,
            }
            return self.found.files.push(FileMatches { path: path.clone(), count });
        }
        let (Some(path), Some(at)) = (&self.file, line.find([':', '-'])) else { return };
        let (Ok(number), context) = (line[..at].parse(), line[at..].starts_with('-')) else {
            return;
        };
        let mut text = line[at + 1..].trim_end_matches('\r').trim_matches('\0');
        if self.is_around {
            let line = Match { path: path.clone(), line: number, text: text.to_owned(), context };
            return self.around.push(line);
        }
        if text.contains('\0') {
            // One such line says enough of a binary file. In a log, text may follow.
            let last = self.found.matches.last();
            if context || last.is_some_and(|last| last.path == *path && last.text == BINARY) {
                self.context_room = self.max_context;
                return;
            }
            text = BINARY;
        }
        match context {
            true if self.context_room == 0 => return,
            true => self.context_room -= 1,
            false if self.room == 0 => return self.found.truncated = true,
            false => (self.room, self.context_room) = (self.room - 1, self.max_context),
        }
        let text = text.to_owned();
        self.found.matches.push(Match { path: path.clone(), line: number, text, context });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pieces: &[&[u8]]) -> String {
        let mut parser = Parser::new(None, 3, 1);
        parser.name_end = Some(0);
        pieces.iter().for_each(|piece| parser.read_body(piece));
        format!("{:?}", parser.finish(b""))
    }

    #[test]
    fn a_failure_that_names_no_file_is_reported() {
        let (_, failure) = Parser::new(None, 1, 0).finish(b"sh: 1: Cannot fork\n");
        assert_eq!(failure.as_deref(), Some("sh: 1: Cannot fork"));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_result_does_not_depend_on_how_the_output_is_cut(
            output in "(\\./[a/]{0,2}\0[0-9][:-][a \0]{0,3}\n|[a\0\n]){0,10}",
            at in 0usize..60,
        ) {
            let (first, second) = output.as_bytes().split_at(at.min(output.len()));
            assert_eq!(parse(&[first, second]), parse(&[output.as_bytes()]));
        }
    }
}
