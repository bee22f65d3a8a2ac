//! Searching files with the host's own grep. The host's side is `search.sh`.

use serde::Serialize;

use super::admit::Reach;
use super::list::NameGlob;
use super::{FileType, Fs, require_file};
use crate::error::{Result, bail};
use crate::exec::{self, Capture, Chunk, Status};
use crate::policy::Action;
use crate::util::awaitable;
use crate::{quote, remote_path, text};

const DEFAULT_MATCHES: usize = 1000;
const PERL_FORMS: [&str; 7] = [r"\d", r"\D", "(?i", "(?:", "(?=", "(?!", "(?<"];
const BINARY: &str = "(binary content)";
const MAX_CONTEXT: usize = 100;
/// Below what the script keeps of a line, so that we know when it cut one.
const MAX_TEXT: usize = 500;
const MAX_LINE: usize = 16 << 10;
const MAX_COMPLAINTS: usize = 256 << 10;

/// One line that [`Fs::search`] found.
#[derive(Clone, Debug, Serialize)]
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

/// What [`Fs::search`] found.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Matches {
    /// The lines, file by file.
    pub matches: Vec<Match>,
    /// The search stopped early, at its limit of matches or of time.
    pub truncated: bool,
    /// Files and directories that could not be read, and so may hold more.
    pub unreadable: Vec<String>,
}

/// See [`Fs::search`]. It follows no symlink below its path, and passes over binary files.
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct Search {
    fs: Fs,
    pattern: String,
    path: String,
    include: Option<String>,
    ignore_case: bool,
    context: usize,
    max_matches: usize,
}

awaitable!(Search => Matches);

impl Search {
    pub(super) fn new(fs: Fs, pattern: String, path: String) -> Self {
        Self {
            fs,
            pattern,
            path,
            include: None,
            ignore_case: false,
            context: 0,
            max_matches: DEFAULT_MATCHES,
        }
    }

    /// Searches only files that match this glob, read as in
    /// [`List::pattern`](super::List::pattern).
    pub fn include(self, glob: impl Into<String>) -> Self {
        Self { include: Some(glob.into()), ..self }
    }

    /// Ignores letter case.
    pub fn ignore_case(self) -> Self {
        Self { ignore_case: true, ..self }
    }

    /// Also gives this many lines before and after each match, at most 100.
    pub fn context(self, lines: usize) -> Self {
        Self { context: lines, ..self }
    }

    /// Stops after this many matches. The default is 1,000.
    pub fn max_matches(self, matches: usize) -> Self {
        Self { max_matches: matches, ..self }
    }

    async fn run(self) -> Result<Matches> {
        self.fs
            .guarded(Action::Search, &self.path, Reach { follows: true, tree: true }, self.search())
            .await
    }

    async fn search(&self) -> Result<Matches> {
        if self.context > MAX_CONTEXT {
            bail!(InvalidInput, "context can be at most {MAX_CONTEXT} lines");
        }
        let unescaped = self.pattern.replace(r"\\", "").replace(r"\(", "");
        if let Some(form) = PERL_FORMS.iter().find(|form| unescaped.contains(**form)) {
            bail!(
                InvalidInput,
                "{form} is not part of extended regular expressions, and would match wrongly. Use \
                 [0-9], plain groups, or ignore_case"
            );
        }
        // find can narrow the search only by a plain glob on the last part.
        let plain_glob =
            self.include.as_deref().filter(|glob| !glob.contains(['/', '{'])).unwrap_or("*");
        let flags = if self.ignore_case { "-E -i" } else { "-E" };
        let line_flags = format!("-m {} -C {}", self.max_matches.min(1 << 30) + 1, self.context);
        let args = format!(
            "{} {}",
            quote::path(&self.path),
            quote::words([&self.pattern, plain_glob, flags, &line_flags])
        );
        let spec = self.fs.script("search", include_str!("search.sh"), &args);
        spec.validate()?;
        let glob = self.include.as_deref().map(NameGlob::new).transpose()?;
        let mut parser = Parser {
            glob,
            room: self.max_matches,
            root: String::new(),
            file: None,
            found: Matches::default(),
        };

        let mut child = exec::spawn(self.fs.peer(), spec, 0, || None).await?;
        let (mut pending, mut complaints) = (Vec::new(), Capture::new(MAX_COMPLAINTS));
        while !parser.found.truncated
            && let Some(chunk) = child.next().await
        {
            match chunk {
                Chunk::Stderr(data) => complaints.push(&data),
                Chunk::Stdout(data) => {
                    pending.extend_from_slice(&data);
                    let whole = memchr::memrchr(b'\n', &pending).map_or(0, |at| at + 1);
                    pending
                        .drain(..whole)
                        .as_slice()
                        .split(|&byte| byte == b'\n')
                        .for_each(|line| parser.read(line));
                    pending.truncate(MAX_LINE);
                }
            }
        }
        let complaints = complaints.finish().0;
        String::from_utf8_lossy(&complaints).lines().for_each(|line| parser.read_complaint(line));
        let (mut found, path) = (parser.found, &self.path);
        found.unreadable.sort();
        found.unreadable.dedup();
        if found.truncated {
            return Ok(found);
        }
        let output = child.wait().await?;
        match output.status() {
            Status::Exited(70) => bail!(
                InvalidInput,
                "the pattern is not an extended regular expression: {}",
                text::excerpt(&complaints)
            ),
            Status::Exited(71) => {
                bail!(NotFound, "cannot search {path:?}: no such file or directory. Check the path")
            }
            Status::Exited(73) => require_file(path, FileType::Other)?,
            Status::Exited(74) => {
                bail!(PermissionDenied, "cannot search {path:?}: permission denied. Use sudo")
            }
            Status::TimedOut if !found.matches.is_empty() => found.truncated = true,
            Status::TimedOut => bail!(
                Timeout,
                "the search found nothing before its time ran out. Narrow the path or include"
            ),
            _ => output.failure("the search").map_or(Ok(()), Err)?,
        }
        Ok(found)
    }
}

struct Parser {
    glob: Option<NameGlob>,
    /// Matches still wanted.
    room: usize,
    /// Empty when a single file is searched.
    root: String,
    /// `None` within a file that the glob leaves out.
    file: Option<String>,
    found: Matches,
}

impl Parser {
    fn path(&self, name: &str) -> String {
        remote_path::join(&self.root, name.strip_prefix("./").unwrap_or(name))
    }

    fn read(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        match line.split_at_checked(2) {
            _ if self.found.truncated => {}
            Some(("R ", root)) => root.clone_into(&mut self.root),
            Some(("U ", name)) => self.found.unreadable.push(self.path(name)),
            Some(("F ", name)) => {
                let included = name
                    .strip_prefix("./")
                    .zip(self.glob.as_ref())
                    .is_none_or(|(name, glob)| glob.matches(name));
                self.file = included.then(|| self.path(name));
            }
            _ => {
                let (Some(path), Some(at)) = (&self.file, line.find([':', '-'])) else { return };
                let (Ok(number), context) = (line[..at].parse(), line[at..].starts_with('-'))
                else {
                    return;
                };
                if !context {
                    let Some(room) = self.room.checked_sub(1) else {
                        return self.found.truncated = true;
                    };
                    self.room = room;
                }
                let text = line[at + 1..].trim_end_matches('\r').trim_matches('\0');
                if text.contains('\0') {
                    // One such line says enough of a binary file. In a log, text may follow.
                    let last = self.found.matches.last();
                    if context || last.is_some_and(|last| last.path == *path && last.text == BINARY)
                    {
                        self.room += usize::from(!context);
                        return;
                    }
                }
                let text = if text.contains('\0') { BINARY } else { text };
                let text = if text.len() > MAX_TEXT {
                    format!("{}…", &text[..text.floor_char_boundary(MAX_TEXT)])
                } else {
                    text.to_owned()
                };
                self.found.matches.push(Match { path: path.clone(), line: number, text, context });
            }
        }
    }

    /// Takes the name from a line such as `find: './a': Permission denied`. A line of another
    /// shape is passed on whole, so that no failure goes unsaid.
    fn read_complaint(&mut self, line: &str) {
        if line.split(": ").nth(1) == Some("warning") || line.is_empty() {
            return;
        }
        let name = line
            .split_once(": ")
            .and_then(|(_, rest)| rest.rsplit_once(": "))
            .map(|(name, _)| name.trim_matches(['\'', '`', '‘', '’']));
        let entry = name
            .filter(|name| name.starts_with("./"))
            .map_or_else(|| line.to_owned(), |name| self.path(name));
        self.found.unreadable.push(entry);
    }
}
