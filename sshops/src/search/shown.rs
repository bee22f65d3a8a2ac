//! A found line as it is shown: masked first, and cut afterwards.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::output::Match;
use crate::mask::{self, Masker};

const MAX_TEXT: usize = 500;
const LINES_AT_ONCE: usize = 10_000;
/// The host gives 100 lines on each side of a telling one.
const OVERLAP: usize = 200;
const MAX_EXPLAINED: usize = 50_000;

/// For the host's grep: a line that may make those near it secret.
pub(super) static ABOVE_SECRET: LazyLock<String> = LazyLock::new(mask::opening_lines);

/// What further lines of the same files, which are not shown, have made of those that a search may find.
#[derive(Default)]
pub(super) struct Explained(HashMap<(String, u64), String>);

impl Explained {
    /// Takes the lines once there are many. The last ones stay, to explain those that follow.
    pub fn read_if_many(&mut self, around: &mut Vec<Match>, masker_for: impl Fn(&str) -> Masker) {
        if around.len() >= LINES_AT_ONCE {
            self.read(around, masker_for);
            around.drain(..around.len() - OVERLAP);
        }
    }

    /// The search must then stop, since a later match could not be masked.
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_EXPLAINED
    }

    pub fn mask(
        mut self,
        matches: &mut [Match],
        around: &[Match],
        masker_for: impl Fn(&str) -> Masker,
    ) {
        self.read(around, &masker_for);
        mask_and_cut(matches, &masker_for);
        for found in matches {
            if let Some(text) = self.0.get(&(found.path.clone(), found.line)) {
                found.text.clone_from(text);
            }
        }
    }

    fn read(&mut self, around: &[Match], masker_for: impl Fn(&str) -> Masker) {
        let mut masked = around.to_vec();
        mask_and_cut(&mut masked, masker_for);
        for (line, _) in masked.into_iter().zip(around).filter(|(new, old)| new.text != old.text) {
            self.0.entry((line.path, line.line)).or_insert(line.text);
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
