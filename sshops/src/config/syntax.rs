//! Splits a config file into blocks of directives.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::keywords::{self, Handling};
use crate::error::{Error, Result, err};
use crate::pattern;

/// Where a directive stands. Line 0 is the command line.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    file: Arc<str>,
    line: usize,
}

impl Origin {
    pub fn is_command_line(&self) -> bool {
        self.line == 0
    }

    pub fn error(&self, message: impl fmt::Display) -> Error {
        match self.line {
            0 => err!(Config, "{}: {message}", self.file),
            line => err!(Config, "{} line {line}: {message}", self.file),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Directive {
    /// In the manual's spelling.
    pub keyword: &'static str,
    /// Never empty.
    pub args: Vec<String>,
    /// Everything after the keyword, as written.
    pub rest: String,
    pub origin: Origin,
}

impl Directive {
    /// Makes a directive as if `-o` had given it.
    pub fn given(keyword: &'static str, value: &str) -> Self {
        let origin = Origin { file: "the command line".into(), line: 0 };
        Self { keyword, args: vec![value.to_owned()], rest: value.to_owned(), origin }
    }

    pub fn from_option(option: &str) -> Result<Option<Self>> {
        let origin = Origin { file: format!("-o {option}").into(), line: 0 };
        match Self::parse(option, origin)? {
            Some(directive) if matches!(directive.keyword, "Host" | "Match" | "Include") => {
                Err(directive.origin.error("this keyword can only stand in a file"))
            }
            parsed => Ok(parsed),
        }
    }

    /// `None` for a blank line, a comment, or a keyword that makes no difference to us.
    fn parse(line: &str, origin: Origin) -> Result<Option<Self>> {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            return Ok(None);
        }
        let (word, rest) = line.split_at(line.find([' ', '\t', '=']).unwrap_or(line.len()));
        if let Some(odd) = word.chars().find(|c| !c.is_ascii_graphic()) {
            // Such as a no-break space: skipping the line could send us to another host.
            return Err(origin.error(format!(
                "the keyword holds the character {odd:?}. Save the file as UTF-8, with plain \
                 spaces"
            )));
        }
        let keyword = match keywords::find(word.trim_matches('"')) {
            Some((_, Handling::Ignored)) => return Ok(None),
            Some((keyword, _)) => keyword,
            None => {
                // Vendors add keywords of their own, so only a likely slip is worth a warning.
                let note = origin.error(format!("ignoring the unknown keyword {word}"));
                match keywords::near(word) {
                    Some(keyword) => tracing::warn!("{note}. Did you mean {keyword}?"),
                    None => tracing::info!("{note}"),
                }
                return Ok(None);
            }
        };
        let rest = rest.trim_start();
        let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
        let args = split(rest).ok_or_else(|| origin.error("a quote is not closed"))?;
        if args.first().is_none_or(String::is_empty) {
            return Err(origin.error(format!("{keyword} needs a value")));
        }
        Ok(Some(Self { keyword, args, rest: rest.to_owned(), origin }))
    }

    pub fn single(&self) -> Result<&str> {
        match &self.args[..] {
            [value] => Ok(value),
            _ => Err(self
                .origin
                .error(format!("{} takes one value; quote it if it holds spaces", self.keyword))),
        }
    }

    pub fn invalid(&self, expected: &str) -> Error {
        self.origin.error(format!("{} must be {expected}, not {:?}", self.keyword, self.rest))
    }
}

/// Splits arguments by OpenSSH's rules, which differ from a shell's. `None` for an open quote.
fn split(text: &str) -> Option<Vec<String>> {
    let mut args = Vec::new();
    let mut chars = text.chars().peekable();
    loop {
        while chars.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
        if matches!(chars.peek(), None | Some('#')) {
            return Some(args);
        }
        let (mut arg, mut quote) = (String::new(), None);
        while let Some(c) = chars.next() {
            match (c, quote) {
                ('\\', _) => {
                    let escapable =
                        |&c: &char| "'\"\\".contains(c) || (c == ' ' && quote.is_none());
                    arg.push(chars.next_if(escapable).unwrap_or('\\'));
                }
                (' ' | '\t', None) => break,
                ('"' | '\'', None) => quote = Some(c),
                _ if quote == Some(c) => quote = None,
                _ => arg.push(c),
            }
        }
        if quote.is_some() {
            return None;
        }
        args.push(arg);
    }
}

/// A `Host` or `Match` line and what follows it. A file's first block has no header.
#[derive(Default)]
pub(super) struct Block {
    pub header: Option<Directive>,
    pub body: Vec<Directive>,
}

/// Items in order, with a way to visit just those that can apply to one name.
///
/// Without it, listing N hosts would take N² steps.
pub(super) struct Indexed<T> {
    pub items: Vec<T>,
    by_name: HashMap<String, Vec<usize>>,
    for_any_name: Vec<usize>,
}

impl<T> Indexed<T> {
    /// `names` gives the only names that an item applies to, or `None` if it may apply to any.
    pub fn new(items: Vec<T>, names: impl Fn(&T) -> Option<Vec<String>>) -> Self {
        let (mut by_name, mut for_any_name) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (position, item) in items.iter().enumerate() {
            match names(item) {
                Some(names) => names
                    .into_iter()
                    .for_each(|name| by_name.entry(name).or_default().push(position)),
                None => for_any_name.push(position),
            }
        }
        Self { items, by_name, for_any_name }
    }

    pub fn only_names(&self) -> Option<Vec<String>> {
        self.for_any_name.is_empty().then(|| self.by_name.keys().cloned().collect())
    }

    pub fn candidates(&self, name: &str) -> Vec<&T> {
        let mut positions = self.for_any_name.clone();
        positions.extend(self.by_name.get(name).into_iter().flatten());
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|position| &self.items[position]).collect()
    }
}

pub(super) type File = Indexed<Block>;

pub(super) fn parse_file(name: &str, text: &str) -> Result<File> {
    let file: Arc<str> = name.into();
    let mut blocks: Vec<Block> = Vec::new();
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let origin = Origin { file: file.clone(), line: index + 1 };
        // A file with CR alone as its line ending would pass for one line, or for a comment.
        if let Some(odd) = line.trim_end().chars().find(|c| matches!(c, '\r' | '\0')) {
            return Err(origin.error(format!(
                "the line holds the character {odd:?}. Save the file as UTF-8, with LF or CRLF \
                 line endings"
            )));
        }
        let Some(directive) = Directive::parse(line, origin)? else { continue };
        match blocks.last_mut() {
            _ if matches!(directive.keyword, "Host" | "Match") => {
                blocks.push(Block { header: Some(directive), body: Vec::new() });
            }
            Some(block) => block.body.push(directive),
            None => blocks.push(Block { header: None, body: vec![directive] }),
        }
    }
    Ok(Indexed::new(blocks, |block| {
        let header = block.header.as_ref().filter(|header| header.keyword == "Host")?;
        (!header.args.iter().any(|arg| pattern::has_wildcard(arg))).then(|| header.args.clone())
    }))
}

/// Whether resolving a host from `text` runs no command, asks no DNS, and includes no file outside
/// `~/.ssh`.
#[cfg(any(fuzzing, test))]
pub(crate) fn is_self_contained(text: &str) -> bool {
    // Line by line, so that the answer also holds for a mended copy of a faulty file.
    let origin = Origin { file: "".into(), line: 0 };
    let mut lines = text.lines().filter_map(|line| Directive::parse(line, origin.clone()).ok()?);
    lines.all(|Directive { keyword, args, .. }| match keyword {
        "Match" => !args.iter().any(|arg| arg.to_ascii_lowercase().contains("exec")),
        "Include" => args.iter().all(|arg| !arg.contains(['/', '\\', '~', '%', '$', '.'])),
        _ => keyword != "CanonicalDomains",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_would_be_misread_is_refused() {
        for text in ["# hosts\rHost a\r  Port 2\r", "Host a\0\n"] {
            assert!(parse_file("f", text).is_err_and(|error| error.to_string().contains("UTF-8")));
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn quoted_arguments_come_back(args in proptest::collection::vec("[ -~é]{0,8}", 0..4)) {
            let quote = |arg: &String| format!("\"{}\"", arg.replace('\\', "\\\\").replace('"', "\\\""));
            let line: Vec<_> = args.iter().map(quote).collect();
            assert_eq!(split(&(line.join(" \t") + " # it's a comment")), Some(args));
        }

        #[test]
        fn any_text_parses_or_names_its_line(text in "(Host|Port|Match|[ =\"'#\\\\é\n\r\ta*]){0,20}") {
            if let Err(error) = parse_file("f", &text) {
                assert!(error.to_string().starts_with("f line "));
            }
        }
    }
}
