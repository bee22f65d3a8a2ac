//! A user's regular expression, in the words of the host's grep.
//!
//! grep takes much of what Perl and Rust have added for something else, and then matches nothing. So each
//! escape is either rewritten here or refused.

use std::sync::LazyLock;

use regex::Regex;

use super::brackets::Brackets;
use super::escape::{Escape, refusal};
use crate::error::Result;

/// What stands for one character of any kind, or depends on what a letter is.
const ON_CHARACTERS: [&str; 7] = [".", "[^", "[:", r"\b", r"\B", r"\<", r"\>"];

static INTERVAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^ *(?:[0-9]+ *(?:, *[0-9]* *)?|, *[0-9]+ *)\}").expect("it is valid")
});
static GROUP_LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\?(?::|P?<[A-Za-z_][0-9A-Za-z_]*>)").expect("it is valid"));

/// What `grep -E` is run with.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grep {
    pub pattern: String,
    pub locale: &'static str,
    pub case_flag: &'static str,
}

impl Grep {
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self> {
        Self::behind("", pattern, ignore_case)
    }

    /// `^` also matches behind `lead`, an extended expression without groups.
    pub fn behind(lead: &str, pattern: &str, ignore_case: bool) -> Result<Self> {
        let (ignore_case, pattern) =
            pattern.strip_prefix("(?i)").map_or((ignore_case, pattern), |rest| (true, rest));
        // To grep each line is a pattern, and an empty one matches everything.
        let pattern = &Vec::from_iter(pattern.lines().filter(|line| !line.is_empty())).join("\n");
        Ok(Self {
            locale: locale_for(&extended(pattern, "")?),
            pattern: extended(pattern, lead)?,
            case_flag: if ignore_case { "-i" } else { "" },
        })
    }
}

fn extended(pattern: &str, lead: &str) -> Result<String> {
    let (mut rest, mut written) = (pattern, String::new());
    // How many groups are written, and which of them the user's back-references count.
    let (mut groups, mut numbered) = (0, Vec::new());
    let mut is_at_edge = false;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let token = match c {
            '\\' => Escape::take(&mut rest)?,
            '\0' => Escape::Char(c),
            '^' => Escape::Edge("^"),
            '$' => Escape::Edge("$"),
            '{' if !INTERVAL.is_match(rest) => Escape::Char(c),
            _ => Escape::Syntax,
        };
        let follows_edge = std::mem::replace(&mut is_at_edge, matches!(token, Escape::Edge(_)));
        match (token, c) {
            (Escape::Char('\n'), _) => {
                return Err(refusal(r"has \n, but each line is matched by itself. Use $"));
            }
            (Escape::Char('\0'), _) => {
                return Err(refusal("has a NUL, which grep cannot be given. Use . for it"));
            }
            (Escape::Char(c), _) if r"\.[()*+?{|^$".contains(c) => written.extend(['\\', c]),
            (Escape::Char(c), _) => written.push(c),
            (Escape::Class { members, is_negated }, _) => {
                written += &format!("[{}{members}]", if is_negated { "^" } else { "" });
            }
            (Escape::Edge("^"), _) if !lead.is_empty() => {
                groups += 1;
                written += &format!("^({lead})?");
            }
            // To grep, the CR of a CRLF is a part of the line.
            (Escape::Edge("$"), _) => written += "\r?$",
            (Escape::Edge(edge), _) => written += edge,
            (Escape::Group(number), _) => match numbered.get(number - 1) {
                Some(group @ ..=9) => written += &format!(r"\{group}"),
                _ => {
                    return Err(refusal(format!(
                        r"has \{number}, but no such group among its first nine"
                    )));
                }
            },
            (_, '[') => {
                let brackets = Brackets::take(&mut rest, pattern)?.extended()?;
                groups += usize::from(brackets.starts_with('('));
                written += &brackets;
            }
            (_, '(') => {
                let label = GROUP_LABEL.find(rest).map_or("", |it| it.as_str());
                if label.is_empty() && rest.starts_with('?') {
                    return Err(refusal(format!(
                        "has ({rest:.2}, but grep has no look-around, and no flag except (?i) at the start. Use plain groups"
                    )));
                }
                rest = &rest[label.len()..];
                groups += 1;
                numbered.extend((label != "?:").then_some(groups));
                written.push(c);
            }
            (_, '*' | '+' | '?' | '{') if follows_edge => {
                return Err(refusal(format!(
                    r"has {c} behind an edge such as ^ or \b. Write \{c} for the character"
                )));
            }
            (_, '*' | '+' | '?' | '{') => {
                let counts = INTERVAL.find(rest).filter(|_| c == '{').map_or("", |it| it.as_str());
                rest = &rest[counts.len()..];
                // A lazy repeat matches the same lines.
                rest = rest.strip_prefix('?').unwrap_or(rest);
                written += &format!("{c}{counts}").replace(' ', "").replace("{,", "{0,");
            }
            _ => written.push(c),
        }
    }
    Ok(written)
}

/// Bytes are faster, and in UTF-8 `.*` stops at a byte that is no character. So bytes are taken
/// wherever the two mean the same.
fn locale_for(pattern: &str) -> &'static str {
    let on_bytes = [r"\\", r"\.", ".*", ".+", "[[:space:]]"];
    let rest = on_bytes.iter().fold(pattern.to_owned(), |it, part| it.replace(part, "x"));
    let needs_characters = !rest.is_ascii() || ON_CHARACTERS.iter().any(|it| rest.contains(it));
    if needs_characters { "C.UTF-8" } else { "C" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_means_the_same_on_bytes_is_matched_on_bytes() {
        assert_eq!(Grep::new(r"^err(or)?\d+\s.*out\.$", false).unwrap().locale, "C");
    }

    #[test]
    fn a_pattern_on_characters_is_matched_in_utf8() {
        for pattern in ["M.ller", "Müller", r"\w+", "[^a]b", r"\\."] {
            assert_eq!(Grep::new(pattern, false).unwrap().locale, "C.UTF-8", "{pattern}");
        }
    }

    #[test]
    fn what_grep_cannot_do_is_refused() {
        let patterns = r"a\n \p{L} \Qa\E a\K (?=a) (?<!a) a(?i)b (?s). [^\W_] [a&&b] [[a][b]] [\b] [\n]
            [z-a] [\] \x00 \xg \0 \1 a\ ^* \b{start}a";
        for pattern in patterns.split_whitespace() {
            assert!(Grep::new(pattern, false).is_err(), "{pattern}");
        }
    }

    #[test]
    fn what_only_extended_expressions_have_is_kept() {
        for pattern in [r"(a)\1", "[[]a]", "[][]", "[^]a-]", r"\<a\>", "[[:upper:]]{2,}", "a\nb"] {
            assert_eq!(Grep::new(pattern, false).unwrap().pattern, pattern);
        }
    }

    #[test]
    fn the_name_of_a_class_cannot_start_another_pattern() {
        assert!(Grep::new("[[:a]\n[b:]]", false).is_err());
    }

    #[test]
    fn a_nul_is_refused_as_its_escape_is() {
        assert_eq!(Grep::new("a\0", false).unwrap_err(), Grep::new(r"a\x00", false).unwrap_err());
    }

    #[test]
    fn blank_lines_and_crlf_add_no_pattern() {
        assert_eq!(Grep::new("\na\r\n\r\nb\n", false).unwrap().pattern, "a\nb");
    }

    #[test]
    fn a_back_reference_keeps_its_group() {
        assert_eq!(Grep::behind("x", r"^(?:a)(b)\1", false).unwrap().pattern, r"^(x)?(a)(b)\3");
    }

    #[test]
    fn a_brace_that_counts_nothing_is_a_character() {
        assert_eq!(Grep::new(r#"^{"a{,2}"#, false).unwrap().pattern, r#"^\{"a{0,2}"#);
    }

    #[cfg(target_os = "linux")]
    mod against_the_regex_crate {
        use std::io::Write;
        use std::process::Command;

        use proptest::prelude::*;

        use super::*;

        const CHARACTERS: &str = "aAbdstwx1_ \t.-]^[\\'/{é";

        fn one_of(words: &'static str) -> impl Strategy<Value = String> {
            prop::sample::select(Vec::from_iter(words.split(' ').map(str::to_owned)))
        }

        fn patterns() -> impl Strategy<Value = String> {
            let members = one_of(
                r"a b-t . _ \w \d \s \S \D \t \n \] \[ \\ \- \^ \x41 \[-\^ \t-\x20 [:digit:]",
            );
            let brackets = (one_of(" ^"), prop::collection::vec(members, 1..4), one_of("  -"))
                .prop_map(|(not, members, dash)| format!("[{not}{}{dash}]", members.concat()));
            let single = one_of(
                r"a é . \w \W \d \D \s \S \t \. \- \/ \' \\ \[ \] \{ \x61 \x{e9} \u0041 (?:a|\d) (\s|b)",
            );
            let repeat = one_of("    * + ? *? +? {2} {1,2}?");
            let item =
                (prop_oneof![single, brackets], repeat).prop_map(|(one, repeat)| one + &repeat);
            (one_of(r"  ^ \A (?i) (?i)^"), prop::collection::vec(item, 1..3), one_of(r"  $ \z"))
                .prop_map(|(start, items, end)| start + &items.concat() + &end)
        }

        /// Gives whether the pattern was taken.
        #[track_caller]
        fn assert_same_lines_or_refusal(pattern: &str) -> bool {
            let (Ok(grep), Ok(regex)) = (Grep::new(pattern, false), Regex::new(pattern)) else {
                return false;
            };
            let pairs =
                CHARACTERS.chars().flat_map(|a| CHARACTERS.chars().map(move |b| format!("{a}{b}")));
            let lines = Vec::from_iter(CHARACTERS.chars().map(String::from).chain(pairs));
            let mut file = tempfile::NamedTempFile::new().unwrap();
            writeln!(file, "{}", lines.join("\n")).unwrap();
            let mut command = Command::new("grep");
            command.env("LC_ALL", grep.locale).arg("-E").args(grep.case_flag.split_whitespace());
            let said = command.args(["-e", &grep.pattern]).arg(file.path()).output().unwrap();
            let expected = lines.iter().filter(|line| regex.is_match(line));
            let expected = String::from_iter(expected.flat_map(|line| [line, "\n"]));
            let said = String::from_utf8([said.stderr, said.stdout].concat()).unwrap();
            assert_eq!(said, expected, "{pattern} as {grep:?}");
            true
        }

        #[test]
        fn each_escape_matches_the_same_lines_or_is_refused() {
            let patterns = (' '..='~').flat_map(|c| [format!(r"a\{c}"), format!(r"[1\{c}]")]);
            let taken = patterns.filter(|it| assert_same_lines_or_refusal(it)).count();
            assert!(taken > 80, "{taken}");
        }

        proptest! {
            #![proptest_config(crate::seeded())]

            #[test]
            fn grep_matches_the_same_lines(pattern in patterns()) {
                prop_assume!(assert_same_lines_or_refusal(&pattern));
            }
        }
    }
}
