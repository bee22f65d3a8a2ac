//! A found line as it is shown: masked first, and cut afterwards.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::output::Match;
use crate::mask::{self, Masker};

const MAX_TEXT: usize = 500;

/// For the host's grep: a line that may make those near it secret.
pub(super) static ABOVE_SECRET: LazyLock<String> = LazyLock::new(mask::opening_lines);

/// `around` are further lines of the same files, which explain the matches and are not shown.
pub(super) fn mask_among(
    matches: &mut [Match],
    mut around: Vec<Match>,
    masker_for: impl Fn(&str) -> Masker,
) {
    mask_and_cut(&mut around, &masker_for);
    mask_and_cut(matches, &masker_for);
    let explained = HashMap::<_, _>::from_iter(around.iter().map(|it| ((&it.path, it.line), it)));
    for found in matches {
        if let Some(explained) = explained.get(&(&found.path, found.line)) {
            found.text.clone_from(&explained.text);
        }
    }
}

fn mask_and_cut(matches: &mut [Match], masker_for: impl Fn(&str) -> Masker) {
    // Neighbours explain each other, as a `name` does the `value` below it.
    let is_one_run = |a: &Match, b: &Match| a.path == b.path && a.line + 1 == b.line;
    for run in matches.chunk_by_mut(is_one_run) {
        let mut masker = masker_for(&run[0].path).for_excerpts();
        let together = masker
            .has_placeholders()
            .then(|| masker.text(&Vec::from_iter(run.iter().map(|it| &*it.text)).join("\n")));
        let mut together = together.iter().flat_map(|lines| lines.split('\n'));
        for Match { text, .. } in run {
            *text = match together.next() {
                Some(masked) if text.len() <= MAX_TEXT => masked.to_owned(),
                None if text.len() <= MAX_TEXT => continue,
                // What the neighbours have shown to be secret is known by now.
                _ => masker.line(text, MAX_TEXT),
            };
        }
    }
}
