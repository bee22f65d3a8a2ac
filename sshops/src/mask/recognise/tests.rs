//! `samples.txt` shows what is a secret, and what is none.

use super::{Place, find};

/// Gives the text with each secret between `«` and `»`.
fn marked(text: &str, place: Place) -> String {
    let found = find(text.as_bytes(), place);
    let is_secret = |at| found.values.iter().chain(&found.guesses).any(|value| value.contains(&at));
    let (mut marked, mut is_open) = (String::new(), false);
    for (at, character) in text.char_indices() {
        if is_secret(at) != is_open {
            marked.push(if is_open { '»' } else { '«' });
            is_open = !is_open;
        }
        marked.push(character);
    }
    marked
}

/// The samples stand between empty lines. A first line `@file PATH` or `@command TEXT` is the place.
/// `␣` stands for an empty line within a sample.
pub(in crate::mask) fn samples() -> impl Iterator<Item = (Place, String)> {
    include_str!("samples.txt").split("\n\n").map(|sample| {
        let sample = format!("{}\n", sample.trim_end().replace('␛', "\x1b").replace('␀', "\0"));
        let sample = sample.replace('␣', "");
        let (first, rest) = sample.split_once('\n').unwrap();
        match first.split_once(' ') {
            Some(("@file", path)) => (Place::of_file(path), rest.to_owned()),
            Some(("@excerpt", path)) => (Place::of_file(path).excerpt(), rest.to_owned()),
            Some(("@command", text)) => (Place::of_command(None, text), rest.to_owned()),
            _ => (Place::default(), sample.clone()),
        }
    })
}

fn differences(line_end: &str) -> Vec<String> {
    let mut differences = Vec::new();
    for (place, sample) in samples() {
        let sample = sample.replace('\n', line_end);
        let got = marked(&sample.replace(['«', '»'], ""), place);
        let lines = sample.lines().zip(got.lines()).filter(|(wanted, got)| wanted != got);
        differences.extend(lines.map(|(wanted, got)| format!("wanted {wanted}\n   got {got}")));
    }
    differences
}

#[test]
fn each_sample_is_marked_as_it_shows() {
    let differences = differences("\n");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn crlf_changes_nothing() {
    let differences = differences("\r\n");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn each_shape_has_a_sample() {
    let all = String::from_iter(samples().map(|(_, sample)| sample.replace(['«', '»'], "")));
    for shape in &super::shapes::ALL {
        assert!(shape.cues.split('|').all(|cue| cue.len() >= 3), "{}", shape.cues);
        assert!(all.lines().any(|line| shape.pattern.is_match(line.as_bytes())), "{}", shape.cues);
    }
}

/// A search gives the masker only the lines around those.
#[test]
fn each_line_that_makes_the_next_ones_secret_is_an_opening_one() {
    let opening = regex::Regex::new(&format!("(?i){}", super::opening_lines())).unwrap();
    let mut missed = Vec::new();
    for (_, sample) in samples() {
        let lines = Vec::from_iter(sample.split_inclusive('\n'));
        let is_marked_from = |first: usize, last: usize| {
            let text = lines[first..].concat().replace(['«', '»'], "");
            marked(&text, Place::default()).lines().nth(last - first).unwrap().contains('«')
        };
        for last in (0..lines.len()).filter(|&last| lines[last].contains('«')) {
            let first = (0..=last).rev().find(|&first| is_marked_from(first, last));
            let Some(first) = first.filter(|&first| first < last) else { continue };
            // A key's lines and `head`'s sections are not in the formats that get such lines.
            let is_other =
                ["-----", "«MII", "==> ", "+++ "].iter().any(|it| lines[first].contains(it));
            let is_secret_data = sample.contains("kind: Secret") && lines[first].contains("data:");
            if !is_other && !is_secret_data && !opening.is_match(lines[first].trim_end()) {
                missed.push(lines[first].to_owned());
            }
        }
    }
    assert_eq!(missed, [""; 0]);
}
