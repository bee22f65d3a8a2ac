//! For a host's `grep`: the lines that may make those near them secret.

use super::{key_name, shapes, yaml};

/// How a line ends behind a telling word, if the value is yet to come.
const OPEN_ENDING: &str =
    r#"[^ ]*( *[:=>]+ *((\[|\{|\(|\||>)?[-+0-9]*|&[^ ]+( [|>][-+0-9]*)?)( +#.*)?|[",]*| +\\).?$"#;

/// An extended regular expression, to be matched in any letter case. It has the rules' own cues.
pub(crate) fn opening_lines() -> String {
    let commands = shapes::ALL.iter().filter(|shape| shape.is_command).map(|shape| shape.cues);
    let commands = any_of(&Vec::from_iter(commands).join("|"));
    let (names, kinds) = (any_of(key_name::CUES), any_of(yaml::KINDS));
    // A command goes on behind a backslash or a comma, and in the next item of a list.
    format!(r"{names}{OPEN_ENDING}|{kinds}|{commands}.*[\\,].?$|- [^ ]*{commands}[^ ]*$")
}

fn any_of(cues: &str) -> String {
    let escaped = |c: char| r"\.[({*+?^$".contains(c).then_some('\\').into_iter().chain([c]);
    format!("({})", String::from_iter(cues.chars().flat_map(escaped)))
}
