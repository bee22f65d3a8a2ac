//! For an edit that found nothing: the text that was most likely meant, and how it differs.

use std::collections::HashSet;

/// How much of a line, and how many lines of the wanted text, are compared.
const MAX_LINE: usize = 200;
const MAX_LINES: usize = 40;
const LINES_SHOWN: usize = 8;
/// Bounds the work: the lines of the file, times those of the wanted text.
const MAX_COMPARISONS: usize = 200_000;

/// The pairs of neighbouring letters, whatever their case and the white space between them.
fn pairs(line: &str) -> HashSet<(char, char)> {
    let letters = line.chars().filter(|c| !c.is_whitespace()).take(MAX_LINE);
    let letters = Vec::from_iter(letters.map(|c| c.to_ascii_lowercase()));
    letters.windows(2).map(|pair| (pair[0], pair[1])).collect()
}

/// A sentence to append, if anything is near.
pub(super) fn describe(content: &[u8], wanted: &[u8]) -> Option<String> {
    let (content, wanted) = (String::from_utf8_lossy(content), String::from_utf8_lossy(wanted));
    let wanted = Vec::from_iter(wanted.trim_matches(['\r', '\n']).lines().take(MAX_LINES));
    let lines = Vec::from_iter(content.lines().take(MAX_COMPARISONS / wanted.len().max(4)));
    let wanted_pairs = Vec::from_iter(wanted.iter().map(|line| pairs(line)));
    // For each start, the pairs that are shared, and those that only the file has.
    let mut scores = vec![(0, 0); lines.len()];
    for (index, line) in lines.iter().enumerate() {
        let own = pairs(line);
        for (row, other) in wanted_pairs.iter().enumerate().take(index + 1) {
            let shared = own.intersection(other).count();
            scores[index - row].0 += shared;
            scores[index - row].1 += own.len() - shared;
        }
    }
    let best = scores.iter().enumerate();
    let (start, &(shared, _)) =
        best.min_by_key(|(_, (shared, extra))| (usize::MAX - shared, *extra))?;
    if shared == 0 || shared * 2 < wanted_pairs.iter().map(HashSet::len).sum() {
        return None;
    }
    let near = &lines[start..lines.len().min(start + wanted.len())];
    let squeezed = |lines: &[&str]| lines.concat().replace(char::is_whitespace, "");
    let (has, wants) = (squeezed(near), squeezed(&wanted));
    let differing = near.iter().zip(&wanted).position(|(has, wants)| !has.contains(wants));
    let how = if has.contains(&wants) {
        "only in white space (tabs, spaces or line ends)".to_owned()
    } else if has.to_lowercase().contains(&wants.to_lowercase()) {
        "in letter case".to_owned()
    } else {
        format!("first on line {}", start + differing.unwrap_or(near.len()) + 1)
    };
    let skipped = differing.unwrap_or(0).saturating_sub(LINES_SHOWN / 2);
    let shown = near.iter().skip(skipped).take(LINES_SHOWN);
    let shown = String::from_iter(shown.map(|line| format!("\n{line:.MAX_LINE$}")));
    Some(format!(". The nearest text differs {how}. From line {}:{shown}", start + skipped + 1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_difference_is_named() {
        let file = b"a = 1\nserver {\n\tlisten 8080;\n}\n";
        let describe = |wanted: &str| super::describe(file, wanted.as_bytes()).unwrap_or_default();
        assert!(describe("server {\n    listen 8080;").contains("white space"));
        assert!(describe("Listen 8080").contains("letter case"));
        assert!(
            describe("server {\n\tlisten 9090;")
                .ends_with("line 3. From line 2:\nserver {\n\tlisten 8080;")
        );
        assert_eq!(describe("nothing like it"), "");
    }
}
