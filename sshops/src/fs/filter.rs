//! Which names a transfer leaves out, by git's rules.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::local_names;
use crate::error::{Result, err};
use crate::remote_path::{join, split};
use crate::util::lock;

pub(crate) const IGNORE_FILE: &str = ".gitignore";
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
    /// Each pattern of `exclude` that has matched nothing so far, on its own.
    unmatched: Mutex<Vec<(String, Gitignore)>>,
    pub obeys_git: bool,
    /// The source's `.gitignore` files, by their directory.
    files: HashMap<String, Gitignore>,
}

/// Says of a directory, by its last part, that nobody will ask about it.
pub(crate) type IsExcluded = Box<dyn Fn(&str) -> bool + Send>;

/// The patterns of `exclude` alone, for another thread.
pub(crate) struct Given(Arc<Gitignore>);

impl Given {
    pub fn within(&self, directory: &str) -> IsExcluded {
        let (rules, directory) = (self.0.clone(), directory.to_owned());
        Box::new(move |part| {
            local_names::path(&join(&directory, part))
                .is_ok_and(|name| rules.matched(name, true).is_ignore())
        })
    }
}

impl Filter {
    pub(crate) fn given(&self) -> Given {
        Given(Arc::new(self.exclude.clone()))
    }

    pub fn new(exclude: &[String], obeys_git: bool) -> Result<Self> {
        let patterns = exclude.iter().flat_map(|patterns| patterns.lines());
        let patterns = Vec::from_iter(patterns.filter(|pattern| !pattern.trim().is_empty()));
        let alone = |&pattern: &&str| Ok((pattern.to_owned(), compile(&[pattern])?));
        let unmatched = Mutex::new(patterns.iter().map(alone).collect::<Result<_>>()?);
        Ok(Self { exclude: compile(&patterns)?, unmatched, obeys_git, files: HashMap::new() })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.exclude.is_empty() && !self.obeys_git
    }

    /// The patterns of `exclude` that have matched none of the names asked about.
    pub fn unmatched(&self) -> Vec<String> {
        lock(&self.unmatched).iter().map(|(pattern, _)| pattern.clone()).collect()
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
        let parents = name.rmatch_indices('/').map(|(at, _)| (&name[..at], &name[at + 1..]));
        let files = parents
            .chain([("", name)])
            .filter_map(|(directory, rest)| Some((self.files.get(directory)?, rest)));
        let verdict = |(rules, rest): (&Gitignore, &str)| {
            let found = rules.matched(local_names::path(rest).unwrap_or(rest.into()), is_directory);
            (!found.is_none()).then(|| found.is_ignore())
        };
        let given = (!self.exclude.is_empty()).then(|| verdict((&self.exclude, name))).flatten();
        if given.is_some() {
            lock(&self.unmatched).retain(|(_, rules)| verdict((rules, name)).is_none());
        }
        let by_git = || files.filter(|(rules, _)| !rules.is_empty()).find_map(verdict);
        (self.obeys_git && split(name).1 == ".git") || given.or_else(by_git).unwrap_or(false)
    }
}

/// To git, a line that begins with `./` matches nothing and one with `#` is a comment. Either would
/// let `delete` take what was to be spared.
fn compile(patterns: &[&str]) -> Result<Gitignore> {
    let mut rules = GitignoreBuilder::new(".");
    rules.allow_unclosed_class(false);
    for pattern in patterns {
        let anchored = pattern.strip_prefix('.').filter(|rest| rest.starts_with('/'));
        let escape = if pattern.starts_with('#') { "\\" } else { "" };
        let line = escape.to_owned() + &as_glob(anchored.unwrap_or(pattern));
        rules.add_line(None, &line).map_err(|error| {
            err!(InvalidInput, "exclude: {error}. Write it as a line of a .gitignore")
        })?;
    }
    rules.build().map_err(|error| err!(InvalidInput, "exclude: {error}"))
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
