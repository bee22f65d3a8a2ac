//! Searching files with the host's own grep. The host's side is `search.sh`.

mod brackets;
mod escape;
mod exclusion;
pub(crate) mod output;
mod pattern;
mod shown;

use exclusion::Exclusion;
use output::{COMPRESSED, Parser};
pub use output::{FileMatches, Match, Matches};
pub(crate) use pattern::Grep;

use crate::error::{ErrorKind, Result, bail};
use crate::fs::context::Fs;
use crate::fs::list::NameGlob;
use crate::jobs;
use crate::policy::{Action, Reach};
use crate::script::source;
use crate::util::awaitable;

const DEFAULT_MATCHES: usize = 1000;
const MAX_CONTEXT: usize = 100;

impl Fs {
    /// Searches the text files at or below `path` for an extended regular expression, on the host.
    pub fn search(&self, pattern: impl Into<String>, path: impl Into<String>) -> Search {
        Search::new(self.clone(), pattern.into(), path.into())
    }
}

/// See [`Fs::search`]. It names the symlinks and compressed files below its path as skipped.
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct Search {
    fs: Fs,
    pattern: String,
    path: String,
    include: Option<String>,
    exclude: Vec<String>,
    gitignore: bool,
    files_only: bool,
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
            exclude: Vec::new(),
            gitignore: false,
            files_only: false,
            ignore_case: false,
            context: 0,
            max_matches: DEFAULT_MATCHES,
        }
    }

    /// Searches only files that match this glob, read as in
    /// [`List::pattern`](crate::fs::List::pattern).
    pub fn include(self, glob: impl Into<String>) -> Self {
        Self { include: Some(glob.into()), ..self }
    }

    /// Leaves out what these patterns match, in gitignore's syntax.
    pub fn exclude(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.exclude.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Obeys the `.gitignore` files at and below the path, and leaves out `.git`.
    pub fn gitignore(self) -> Self {
        Self { gitignore: true, ..self }
    }

    /// Gives each file's count of matches in [`Matches::files`], and no lines. The limit on matches
    /// is then one on files.
    pub fn files_only(self) -> Self {
        Self { files_only: true, ..self }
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
        self.fs.peer().refuse_placeholder(&self.pattern, "a pattern")?;
        let grep = Grep::new(&self.pattern, self.ignore_case)?;
        let exclusion =
            Exclusion::load(&self.fs, &self.path, &self.exclude, self.gitignore).await?;
        let glob = self.include.as_deref().map(NameGlob::new).transpose()?;
        // find can narrow the search only by a plain glob on the last part.
        let plain_glob =
            self.include.as_deref().filter(|glob| !glob.contains(['/', '{'])).unwrap_or("*");
        let needs_surroundings = self.fs.peer().vault().is_some() && !self.files_only;
        let script = self.fs.script("search", source!("search.sh")).path(&self.path);
        let script =
            script.args([source!("worker.sh").text(), &grep.pattern, grep.locale, plain_glob]);
        let script = script.arg(grep.case_flag);
        let script = script
            .args([self.max_matches.min(1 << 30) + 1, self.context])
            .arg(COMPRESSED.join(" "))
            .arg(if self.files_only { "counts" } else { "" })
            .arg(if needs_surroundings { shown::ABOVE_SECRET.as_str() } else { "" })
            .args(&exclusion.pruned);

        let mut running = script.spawn(self.fs.peer()).await?;
        let mut parser = Parser::new(glob, self.max_matches, self.context);
        parser.exclusion = Some(exclusion);
        let (mut explained, masker_for) =
            (shown::Explained::default(), |path: &str| self.fs.peer().file_masker(path));
        let ended = loop {
            match running.next().await {
                Ok(Some(printed)) => parser.feed(printed),
                ended => break ended.map(drop),
            }
            explained.read_if_many(&mut parser.around, masker_for);
            if parser.is_full() || explained.is_full() {
                break Ok(());
            }
        };
        let around = std::mem::take(&mut parser.around);
        let (mut found, failure) = parser.finish(&running.stderr);
        found.truncated |= running.is_stderr_cut || explained.is_full();
        let paths = String::from_iter(found.matches.iter().map(|it| &*it.path));
        jobs::recall_if_named(self.fs.peer(), &paths).await;
        explained.mask(&mut found.matches, &around, masker_for);
        let is_empty = found.matches.is_empty() && found.files.is_empty();
        let cannot = format!("cannot search {:?}", self.path);
        match (ended, failure) {
            (Err(error), _) if error.kind() != ErrorKind::Timeout => {
                return Err(error.context(cannot));
            }
            (Err(_), _) if is_empty => bail!(
                Timeout,
                "the search found nothing before its time ran out. Narrow the path or include"
            ),
            (Err(_), _) => found.truncated = true,
            (Ok(()), Some(failure)) if is_empty => bail!(Io, "{cannot}: {failure}"),
            (Ok(()), _) => {}
        }
        Ok(found)
    }
}
