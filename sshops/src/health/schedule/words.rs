//! Splits a job's command into programs and their words.

use std::iter::Peekable;
use std::str::Chars;

/// Stands in a word for what only the shell knows.
pub(super) const UNKNOWN: char = '\0';
/// Stands for what `date` prints, if that holds no slash.
pub(super) const DATE: char = '\u{1}';
/// Stands for what another command prints.
pub(super) const OUTPUT: char = '\u{2}';
pub(super) const GAPS: [char; 3] = [UNKNOWN, DATE, OUTPUT];

/// One program with its words.
#[derive(Default)]
pub(super) struct Simple {
    pub words: Vec<String>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// What follows it, such as `&&`.
    pub operator: String,
}

/// `None` if a quote or a bracket is left open.
pub(super) fn split(command: &str) -> Option<Vec<Simple>> {
    let (mut all, mut simple, mut rest) =
        (Vec::new(), Simple::default(), command.chars().peekable());
    while let Some(&next) = rest.peek() {
        match next {
            '#' => break,
            ' ' | '\t' => drop(rest.next()),
            ';' | '&' | '|' | '(' | ')' => {
                simple.operator.extend(rest.next());
                simple.operator.extend(rest.next_if(|c| *c == next && next != ')'));
                all.push(std::mem::take(&mut simple));
            }
            '<' | '>' => {
                let sign = String::from_iter(std::iter::from_fn(|| {
                    rest.next_if(|c| "<>&| \t".contains(*c))
                }));
                let target = Some(word(&mut rest)?).filter(|it| !it.is_empty());
                match sign.trim_end() {
                    "<" => simple.inputs.extend(target),
                    ">" | ">>" | ">|" => simple.outputs.extend(target),
                    _ => {}
                }
            }
            _ => {
                let word = word(&mut rest)?;
                let is_descriptor =
                    word.parse::<u8>().is_ok() && rest.peek().is_some_and(|c| "<>".contains(*c));
                simple.words.extend((!is_descriptor).then_some(word));
            }
        }
    }
    all.push(simple);
    Some(all)
}

fn word(rest: &mut Peekable<Chars<'_>>) -> Option<String> {
    let (mut text, mut quote) = (String::new(), None);
    while let Some(c) = rest.next_if(|c| quote.is_some() || !" \t;&|()<>".contains(*c)) {
        match (quote, c) {
            (Some(end), _) if c == end => quote = None,
            (Some('\''), _) => text.push(c),
            (_, '\\') => text.extend(rest.next()),
            (_, '$') if text.is_empty() && rest.clone().take(5).eq("HOME/".chars()) => {
                rest.nth(3);
                text.push('~');
            }
            (_, '`') => text.push(substitution(rest, '`')?),
            (_, '$') if rest.next_if_eq(&'(').is_some() => text.push(substitution(rest, ')')?),
            (_, '$') => text.push(UNKNOWN),
            (Some(_), _) => text.push(c),
            (_, '\'' | '"') => quote = Some(c),
            (_, '*' | '?') => text.push(UNKNOWN),
            (_, '[' | '{') if !text.is_empty() && text != "[" => text.push(UNKNOWN),
            _ => text.push(c),
        }
    }
    if text.starts_with('~') && text != "~" && !text.starts_with("~/") {
        text.insert(0, UNKNOWN);
    }
    quote.is_none().then_some(text)
}

/// Reads up to `end`, and gives what stands for the output.
fn substitution(rest: &mut Peekable<Chars<'_>>, end: char) -> Option<char> {
    let (mut text, mut open) = (String::new(), vec![end]);
    while let Some(&end) = open.last() {
        let c = rest.next()?;
        match (end, c) {
            _ if c == end => drop(open.pop()),
            ('\'', _) => {}
            (_, '\\') => text.extend(rest.next()),
            (')', '(') => open.push(')'),
            (')', '\'' | '"') => open.push(c),
            _ => {}
        }
        text.push(c);
    }
    let format = text.trim_start_matches("/usr").trim_start_matches("/bin/").strip_prefix("date ");
    let is_date = format.is_some_and(|it| !it.contains(['/', 'D', ';', '|', '&', '$']));
    Some(if is_date { DATE } else { OUTPUT })
}
