//! Finds secrets in a text by their place and their shape. It keeps no state.
//!
//! No value holds a line end, so masking keeps a text's lines. No rule relies on a line's first
//! column, since `grep -n`, `diff` and loggers put something in front.

mod assignment;
mod colour;
mod cues;
mod found;
mod key_name;
mod lines;
mod named_file;
mod nested;
mod openers;
mod pattern;
mod place;
mod private_key;
mod shapes;
mod value;
mod yaml;

use std::sync::LazyLock;

use colour::Plain;
use cues::Cues;
use found::Found;
pub(crate) use openers::opening_lines;
pub(crate) use place::Place;
pub(super) use value::{is_distinctive, is_random};

/// Each is given the text and one of its cues there, and returns how far it has dealt with the text.
#[derive(Clone, Copy)]
enum Rule {
    Assignment,
    PrivateKey,
    KubernetesSecret,
    NamedFile,
    Shape(usize),
}

impl Rule {
    fn index(self) -> usize {
        match self {
            Self::Assignment => 0,
            Self::PrivateKey => 1,
            Self::KubernetesSecret => 2,
            Self::NamedFile => 3,
            Self::Shape(index) => 4 + index,
        }
    }
}

/// One pass finds the words without which no rule can apply, so most text is read only once.
static CUES: LazyLock<Cues<Rule>> = LazyLock::new(|| {
    let own = [
        (key_name::CUES, Rule::Assignment),
        (private_key::CUES, Rule::PrivateKey),
        (yaml::CUES, Rule::KubernetesSecret),
        (yaml::KINDS, Rule::KubernetesSecret),
        (named_file::CUES, Rule::NamedFile),
    ];
    let shapes = shapes::ALL.iter().enumerate().map(|(index, it)| (it.cues, Rule::Shape(index)));
    let cues = own.into_iter().chain(shapes);
    Cues::new(cues.flat_map(|(cues, rule)| cues.split('|').map(move |cue| (cue, rule))))
});

pub(super) fn find(text: &[u8], place: Place) -> Found {
    let Some(plain) = Plain::of(text) else { return find_in_plain(text, place) };
    let mut found = find_in_plain(&plain.text, place);
    plain.place_in_coloured(&mut found);
    found
}

fn find_in_plain(text: &[u8], place: Place) -> Found {
    let (values, guesses) = Default::default();
    let mut found = Found { values, guesses, context_from: text.len(), undecided_from: text.len() };
    let mut done = [0; 4 + shapes::COUNT];
    CUES.find(text, &mut |cue, rule| {
        let done = &mut done[rule.index()];
        if cue.start >= *done {
            *done = match rule {
                Rule::Assignment => assignment::read(text, cue, place.content, &mut found),
                Rule::PrivateKey => private_key::read(text, cue, &mut found),
                Rule::KubernetesSecret => yaml::read_secret(text, cue, &mut found),
                Rule::NamedFile => named_file::read_section(text, cue, &mut found),
                Rule::Shape(index) => shapes::read(index, text, cue.start, &mut found),
            };
        }
    });
    private_key::await_end(text, &mut found);
    place.read(text, &mut found);
    found
}

#[cfg(test)]
pub(super) mod tests;
