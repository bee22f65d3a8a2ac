//! A class in brackets. In grep's, a backslash escapes nothing, and some characters have fixed places.

use super::escape::{Escape, refusal};
use crate::error::Result;

/// Each is itself only in some places, or cannot be passed on at all.
const AWKWARD: &str = "][^-\n\0";

#[derive(Default)]
pub(super) struct Brackets {
    is_negated: bool,
    /// Those that may stand anywhere.
    members: String,
    awkward: String,
    /// The members of each class such as `\S`.
    all_but: Vec<&'static str>,
}

impl Brackets {
    /// `rest` starts behind the opening bracket, in `pattern`.
    pub fn take(rest: &mut &str, pattern: &str) -> Result<Self> {
        let mut brackets = Self { is_negated: rest.starts_with('^'), ..Self::default() };
        *rest = &rest[usize::from(brackets.is_negated)..];
        let whole = rest.len();
        while !rest.starts_with(']') || rest.len() == whole {
            if let Some(end) = rest.strip_prefix("[:").and_then(|name| name.find(":]")) {
                let (class, behind) = rest.split_at(end + 4);
                if !class[2..end + 2].bytes().all(|byte| byte.is_ascii_lowercase()) {
                    return Err(refusal(
                        "has a class that grep lacks. Use one such as [[:alpha:]]",
                    ));
                }
                brackets.members += class;
                *rest = behind;
                continue;
            }
            let is_rusts_operator = ["[", "&&", "--", "~~"].iter().any(|it| rest.starts_with(it));
            if is_rusts_operator && regex_syntax::ast::parse::Parser::new().parse(pattern).is_ok() {
                return Err(refusal(
                    "has [, &&, -- or ~~ within brackets, which has two readings. Put a backslash before the character",
                ));
            }
            match take_member(rest)? {
                Escape::Char(first) if rest.starts_with('-') && !rest.starts_with("-]") => {
                    *rest = &rest[1..];
                    match take_member(rest)? {
                        Escape::Char(last) if first <= last => brackets.add(first, last),
                        _ => {
                            return Err(refusal(
                                r"has a range that does not ascend. Write \- for a dash",
                            ));
                        }
                    }
                }
                Escape::Char(c) => brackets.add(c, c),
                Escape::Class { members, is_negated: false } => brackets.members += members,
                Escape::Class { members, .. } => brackets.all_but.push(members),
                Escape::Edge(r"\<") => brackets.add('<', '<'),
                Escape::Edge(r"\>") => brackets.add('>', '>'),
                _ => {
                    return Err(refusal(
                        "has an edge or a back-reference within brackets. Use (a|b)",
                    ));
                }
            }
        }
        *rest = &rest[1..];
        Ok(brackets)
    }

    fn add(&mut self, first: char, last: char) {
        let is_plain = |c: &char| !AWKWARD.contains(*c);
        self.awkward.extend(AWKWARD.chars().filter(|c| (first..=last).contains(c)));
        match ((first..=last).find(is_plain), (first..=last).rfind(is_plain)) {
            (Some(first), Some(last)) if first < last => self.members.extend([first, '-', last]),
            (first, _) => self.members.extend(first),
        }
    }

    /// It is a group if it starts with a parenthesis.
    pub fn extended(&self) -> Result<String> {
        let placed =
            |these: &str| String::from_iter(these.chars().filter(|c| self.awkward.contains(*c)));
        let listed = placed("]") + &self.members + &placed("[^-");
        let mut choices =
            Vec::from_iter(self.all_but.iter().map(|members| format!("[^{members}]")));
        match (self.is_negated, &*listed, &self.all_but[..]) {
            (true, "", []) => return Ok(".".to_owned()),
            (true, _, []) => return Ok(format!("[^{listed}]")),
            (true, "", [members]) => return Ok(format!("[{members}]")),
            (true, ..) => {
                return Err(refusal(
                    r"has \D, \S or \W among others in [^…]. List what is to match",
                ));
            }
            (false, "", []) => {
                return Err(refusal("has brackets that match nothing within a line. Use $"));
            }
            (false, "", _) => {}
            (false, "^", _) => choices.push(r"\^".to_owned()),
            (false, "^-", _) => choices.push("[-^]".to_owned()),
            (false, ..) => choices.push(format!("[{listed}]")),
        }
        Ok(if choices.len() == 1 { choices.concat() } else { format!("({})", choices.join("|")) })
    }
}

fn take_member(rest: &mut &str) -> Result<Escape> {
    let c = rest.chars().next();
    let c = c.ok_or_else(|| {
        refusal(r"has a [ without its ]. Write \[ for a bracket, and [\\] for a backslash")
    })?;
    *rest = &rest[c.len_utf8()..];
    if c == '\\' { Escape::take(rest) } else { Ok(Escape::Char(c)) }
}
