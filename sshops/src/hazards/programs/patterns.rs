//! Patterns that choose more than was meant if a variable in them is empty.

use super::invocation::Invocation;
use super::options::Options;
use crate::hazards::value::{Piece, Value};
use crate::util::is_listed;

const FIND_PATTERNS: &str = "-name -iname -path -ipath -wholename -iwholename -regex -iregex";
const MAX_PIECES: usize = 16;
const GREP_VALUES: &str = "-e -f -m -A -B -C --regexp --file --max-count";

/// The variable without which `find`'s tests pass more files.
pub(super) fn widening_find(expression: &[Value]) -> Option<Piece> {
    let is = |at: usize, words| expression.get(at).is_some_and(|it| is_listed(&it.sketch(), words));
    (1..expression.len()).filter(|at| is(at - 1, FIND_PATTERNS)).find_map(|at| {
        let pattern = &expression[at];
        let spares = (at > 1 && is(at - 2, "! -not")) || is(at + 1, "-prune");
        let any = if is(at - 1, "-regex -iregex") { ".*" } else { "*" };
        let rest = pattern.at_its_emptiest().sketch();
        let is_all = !rest.is_empty() && rest.replace(any, "").trim_matches(['.', '/']).is_empty();
        let passes_all = if spares { rest.is_empty() } else { is_all };
        let pieces = pattern.pieces();
        let text =
            |part: &[Piece]| Value::from_iter(part.iter().cloned()).at_its_emptiest().sketch();
        let widens = |(index, piece): &(usize, &Piece)| {
            // What only the running command knows counts where all is at stake.
            let counts = passes_all || !matches!(piece, Piece::Unknown(it) if !it.is_on_host);
            let is_beside_star = || {
                text(&pieces[..*index]).ends_with(any) || text(&pieces[*index..]).starts_with(any)
            };
            piece.may_vanish() && counts && is_beside_star() != spares
        };
        pieces.iter().enumerate().take(MAX_PIECES).find(widens).map(|(_, piece)| piece.clone())
    })
}

/// The variable without which a filter passes every line.
pub(super) fn passing_all(it: &Invocation, name: &str) -> Option<Piece> {
    matching_all(it, name, false)
}

/// The variable without which a filter passes no line.
pub(super) fn passing_none(it: &Invocation, name: &str) -> Option<Piece> {
    if name != "sed" {
        return matching_all(it, name, true);
    }
    // sed fails on an empty address, and prints nothing.
    let options = Options::anywhere(it.arguments(), "-e --expression");
    let scripts = options.values("-e --expression").chain(options.operands.first());
    let lacks_address = |script: &&Value| match script.at_its_emptiest().sketch().as_bytes() {
        [b'/', b'/', ..] => true,
        [b'\\', open, close, ..] => open == close,
        _ => false,
    };
    scripts.filter(lacks_address).find_map(vanishing)
}

fn matching_all(it: &Invocation, name: &str, is_inverted: bool) -> Option<Piece> {
    if !is_listed(name, "grep egrep fgrep") {
        return None;
    }
    let options = Options::anywhere(it.arguments(), GREP_VALUES);
    if options.has("-v --invert-match") != is_inverted
        || options.has("-x -q -c --line-regexp --quiet --count")
    {
        return None;
    }
    let is_fixed = name == "fgrep" || options.has("-F --fixed-strings");
    let matches_all = |pattern: &&Value| {
        let text = pattern.at_its_emptiest().sketch();
        let is_open = |it: &str| matches!(&*it.replace(".*", ""), "" | "^" | "$");
        text.is_empty() || (!is_fixed && text.replace("\\|", "|").split('|').any(is_open))
    };
    let operand = options.operands.first().filter(|_| !options.has("-e -f --regexp --file"));
    options.values("-e --regexp").chain(operand).filter(matches_all).find_map(vanishing)
}

fn vanishing(pattern: &Value) -> Option<Piece> {
    pattern.pieces().iter().find(|piece| piece.may_vanish()).cloned()
}
