//! Which names a transfer leaves out, by git's rules.

use std::collections::HashMap;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::local;
use crate::error::{Result, err};
use crate::remote_path::split;

pub(super) const IGNORE_FILE: &str = ".gitignore";
/// In bytes.
pub(crate) const MAX_IGNORE_FILE: u64 = 1 << 20;

/// git knows these in brackets, and the `ignore` crate does not.
const CLASSES: [(&str, &str); 9] = [
    ("[:alnum:]", "a-zA-Z0-9"),
    ("[:alpha:]", "a-zA-Z"),
    ("[:blank:]", " \t"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", "a-z"),
    ("[:punct:]", ":-@!-/[-`{-~"),
    ("[:space:]", " \t-\r"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9a-fA-F"),
];

pub(crate) struct Filter {
    exclude: Gitignore,
    pub obeys_git: bool,
    /// The source's `.gitignore` files, by their directory.
    files: HashMap<String, Gitignore>,
}

impl Filter {
    pub fn new(exclude: &[String], obeys_git: bool) -> Result<Self> {
        let mut rules = GitignoreBuilder::new(".");
        rules.allow_unclosed_class(false);
        for pattern in exclude.iter().flat_map(|patterns| patterns.lines()) {
            // To git this matches nothing, which would let `delete` take what was to be spared.
            let anchored = pattern.strip_prefix('.').filter(|rest| rest.starts_with('/'));
            rules.add_line(None, &as_glob(anchored.unwrap_or(pattern))).map_err(|error| {
                err!(InvalidInput, "exclude: {error}. Write it as a line of a .gitignore")
            })?;
        }
        let exclude = rules.build().map_err(|error| err!(InvalidInput, "exclude: {error}"))?;
        Ok(Self { exclude, obeys_git, files: HashMap::new() })
    }

    pub fn add_file(&mut self, directory: &str, content: &[u8]) -> Result<()> {
        let mut rules = GitignoreBuilder::new(".");
        rules.allow_unclosed_class(false);
        for line in String::from_utf8_lossy(content).trim_start_matches('\u{feff}').lines() {
            // As in git, a malformed line matches nothing.
            let _ = rules.add_line(None, &as_glob(line));
        }
        let rules = rules.build().map_err(|error| {
            err!(InvalidInput, "the {IGNORE_FILE} in {directory:?} cannot be used: {error}")
        })?;
        self.files.insert(directory.to_owned(), rules);
        Ok(())
    }

    /// `exclude` decides first, and then the nearest file with a line that matches. The caller must
    /// not ask about what lies in an excluded directory.
    pub fn excludes(&self, name: &str, is_directory: bool) -> bool {
        if self.obeys_git && split(name).1 == ".git" {
            return true;
        }
        let parents = name.rmatch_indices('/').map(|(at, _)| (&name[..at], &name[at + 1..]));
        let files = parents
            .chain([("", name)])
            .filter_map(|(directory, rest)| Some((self.files.get(directory)?, rest)));
        let verdict = |(rules, rest): (&Gitignore, &str)| {
            let found = rules.matched(local::path(rest).unwrap_or(rest.into()), is_directory);
            (!found.is_none()).then(|| found.is_ignore())
        };
        let mut all = [(&self.exclude, name)].into_iter().chain(files);
        all.by_ref().filter(|(rules, _)| !rules.is_empty()).find_map(verdict).unwrap_or(false)
    }
}

/// A line of git's in the crate's dialect, where braces would be alternatives.
fn as_glob(line: &str) -> String {
    let line = CLASSES.iter().fold(line.to_owned(), |line, (name, set)| line.replace(name, set));
    let (mut glob, mut escaped, mut in_brackets) = (String::new(), false, false);
    for character in line.chars() {
        match character {
            '{' | '}' if !escaped && !in_brackets => glob.push('\\'),
            '[' | ']' if !escaped => in_brackets = character == '[',
            _ => {}
        }
        escaped = !escaped && character == '\\';
        glob.push(character);
    }
    glob
}
