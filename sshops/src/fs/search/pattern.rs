//! A pattern's second form, for a grep that works on bytes.
//!
//! In a UTF-8 locale, `.` does not match a byte that is not UTF-8, such as Latin-1's `é`. In the C
//! locale, which is all that some hosts have, a letter like `ä` is two bytes and has no case. So the
//! pattern is also translated for the C locale, into one that matches both encodings. It can match
//! a little too much, and is therefore used on a file only where the original will not do.

use std::fmt::Write;
use std::str::Chars;

use crate::error::{Result, bail};

const PERL_FORMS: [&str; 7] = [r"\d", r"\D", "(?i", "(?:", "(?=", "(?!", "(?<"];
const ANY_MULTIBYTE: &[u8] = b"[\xc2-\xf4][\x80-\xbf]+";
/// A larger range of characters stands for all that are not ASCII.
const MAX_RANGE: usize = 256;

/// When the script needs the original pattern, in a UTF-8 locale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LocaleUse {
    /// The two forms are the same.
    None,
    /// To pick the lines of a file in which the byte form has found something.
    Lines,
    /// To find the files too: the pattern has a class such as `\w`, which depends on the locale.
    Always,
}

impl LocaleUse {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Lines => "lines",
            Self::Always => "always",
        }
    }
}

pub(crate) struct BytePattern {
    bytes: Vec<u8>,
    pub(super) locale_use: LocaleUse,
    ignore_case: bool,
    /// A lone Latin-1 byte would also match inside many a UTF-8 character.
    with_latin1: bool,
}

impl BytePattern {
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self> {
        let unescaped = pattern.replace(r"\\", "").replace(r"\(", "");
        if let Some(form) = PERL_FORMS.iter().find(|form| unescaped.contains(**form)) {
            bail!(
                InvalidInput,
                "{form} is not part of extended regular expressions, and would match wrongly. Use \
                 [0-9], plain groups, or ignore_case"
            );
        }
        let with_latin1 = pattern.contains(|c: char| c.is_ascii_alphanumeric());
        let mut translated =
            Self { bytes: Vec::new(), locale_use: LocaleUse::None, ignore_case, with_latin1 };
        if translated.translate(pattern.chars()).is_none() {
            (translated.bytes, translated.locale_use) = (pattern.into(), LocaleUse::Always);
        }
        Ok(translated)
    }

    /// As `printf %b` reads it.
    pub fn escaped(&self) -> String {
        let mut text = String::new();
        for &byte in &self.bytes {
            match byte {
                b' '..=b'~' if byte != b'\\' => text.push(byte.into()),
                _ => _ = write!(text, "\\0{byte:03o}"),
            }
        }
        text
    }

    /// `None` for a pattern that is malformed, or whose back-references count its groups.
    fn translate(&mut self, mut rest: Chars<'_>) -> Option<()> {
        while let Some(c) = rest.next() {
            match c {
                '\\' => match rest.next()? {
                    '1'..='9' => return None,
                    c if c.is_ascii() => {
                        if "wWbBsS<>".contains(c) {
                            self.locale_use = LocaleUse::Always;
                        }
                        self.bytes.extend([b'\\', c as u8]);
                    }
                    c => self.one_of(self.forms(c)),
                },
                '.' if !rest.as_str().starts_with(['*', '+']) => {
                    self.one_of(vec![ANY_MULTIBYTE.into(), b".".into()])
                }
                '.' => {
                    self.bytes.push(b'.');
                    // `.+.+` can still take two halves of one character.
                    self.locale_use = self.locale_use.max(LocaleUse::Lines);
                }
                '[' => self.bracket(&mut rest)?,
                c if c.is_ascii() => self.bytes.push(c as u8),
                c => self.one_of(self.forms(c)),
            }
        }
        Some(())
    }

    /// The members that are not ASCII become alternatives beside the bracket.
    fn bracket(&mut self, rest: &mut Chars<'_>) -> Option<()> {
        let negated = rest.as_str().starts_with('^') && rest.next().is_some();
        let (mut ascii, mut others, mut is_first) = (String::new(), Vec::new(), true);
        loop {
            let c = rest.next()?;
            let range_end = rest.as_str().strip_prefix('-').and_then(|after| after.chars().next());
            match (c, range_end.filter(|&end| end != ']')) {
                (']', _) if !is_first => break,
                ('[', _) if rest.as_str().starts_with([':', '=', '.']) => {
                    let (class, after) = rest.as_str().split_once(']')?;
                    _ = write!(ascii, "[{class}]");
                    (*rest, self.locale_use) = (after.chars(), LocaleUse::Always);
                }
                (start, Some(end)) if !end.is_ascii() => {
                    rest.nth(1);
                    if start.is_ascii() {
                        return None;
                    } else if (start..=end).count() > MAX_RANGE {
                        others.push(ANY_MULTIBYTE.into());
                    } else {
                        others.extend((start..=end).flat_map(|c| self.forms(c)));
                    }
                }
                (c, _) if c.is_ascii() => ascii.push(c),
                (c, _) => others.extend(self.forms(c)),
            }
            is_first = false;
        }
        let bracket = match (negated, &*ascii) {
            (true, "") => ".".to_owned(),
            (true, _) => format!("[^{ascii}]"),
            (false, _) if ascii.starts_with('^') => return None,
            (false, _) => format!("[{ascii}]"),
        };
        if negated {
            others = vec![ANY_MULTIBYTE.into()];
        } else if others.is_empty() && !ascii.is_empty() {
            self.bytes.extend(bracket.bytes());
            return Some(());
        }
        others.extend((negated || !ascii.is_empty()).then(|| bracket.into_bytes()));
        (!others.is_empty()).then(|| self.one_of(others))
    }

    /// The ways in which a file can hold `c`, which is not ASCII.
    fn forms(&self, c: char) -> Vec<Vec<u8>> {
        let mut cases = vec![c.to_string()];
        if self.ignore_case {
            cases.extend([c.to_lowercase().to_string(), c.to_uppercase().to_string()]);
        }
        let letters = || cases.iter().filter_map(|case| case.parse::<char>().ok());
        let latin1 = letters().filter(|_| self.with_latin1).filter_map(|c| u8::try_from(c).ok());
        let mut forms: Vec<_> = letters().map(|c| c.to_string().into_bytes()).collect();
        forms.extend(latin1.map(|byte| vec![byte]));
        forms.sort();
        forms.dedup();
        forms
    }

    fn one_of(&mut self, alternatives: Vec<Vec<u8>>) {
        self.bytes.extend([b"(", &alternatives.join(&b'|')[..], b")"].concat());
        self.locale_use = self.locale_use.max(LocaleUse::Lines);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_ascii_pattern_needs_no_locale() {
        let pattern = BytePattern::new(r"^err(or)?[]0-9-]+\.$", true).unwrap();
        assert_eq!(pattern.bytes, br"^err(or)?[]0-9-]+\.$");
        assert_eq!(pattern.locale_use, LocaleUse::None);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_byte_form_matches_all_that_the_original_does(
            pattern in r"\^?((a|ä|Ö|世|\.|\[aä\]|\[\^a\]|\[ä-ü\])[*+?]?){1,3}\$?",
            line in "[aäÄöÖ世]{0,4}",
            ignore_case: bool,
        ) {
            let original = regex::RegexBuilder::new(&pattern).case_insensitive(ignore_case).build().unwrap();
            let bytes = BytePattern::new(&pattern, ignore_case).unwrap().bytes;
            let escape = |&byte: &u8| if byte.is_ascii() { char::from(byte).into() } else { format!(r"\x{byte:x}") };
            let escaped: String = bytes.iter().map(escape).collect();
            let by_bytes = regex::bytes::RegexBuilder::new(&escaped).unicode(false).build().unwrap();
            assert!(by_bytes.is_match(line.as_bytes()) || !original.is_match(&line));
        }
    }
}
