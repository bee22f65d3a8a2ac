//! The words of a command line that is still being typed.

/// The words without their quotes, and the quote that is still open. The last word may be empty.
pub fn split(line: &str) -> (Vec<String>, Option<char>) {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        if quote.is_none() && c.is_ascii_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if c == open => quote = None,
            (None, '\\') => word.extend(chars.next()),
            (Some('"'), '\\') => word.push(chars.next_if(|c| "\"\\$`".contains(*c)).unwrap_or(c)),
            _ => word.push(c),
        }
    }
    words.push(word.unwrap_or_default());
    (words, quote)
}

pub fn unquote(word: &str) -> String {
    split(word).0.join(" ")
}

/// `text` as bash must see it behind the open `quote`. `None` if it cannot stand there.
pub fn quote_for_bash(text: &str, quote: Option<char>) -> Option<String> {
    let is_plain = |c: char| !c.is_ascii() || c.is_alphanumeric() || "%+,-./:=@_".contains(c);
    let escaped = |c: char| (!is_plain(c)).then_some('\\').into_iter().chain([c]);
    match quote {
        None => Some(text.chars().flat_map(escaped).collect()),
        Some('\'') => (!text.contains('\'')).then(|| text.to_owned()),
        Some(_) => (!text.contains(['"', '\\', '$', '`', '!'])).then(|| text.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_taken_off_and_an_open_one_is_named() {
        let (words, quote) = split(r#"a\ b 'c "d' "e\"\f" ''  'g h"#);
        assert_eq!(words, ["a b", "c \"d", "e\"\\f", "", "g h"]);
        assert_eq!(quote, Some('\''));
    }

    #[test]
    fn bash_reads_back_every_character() {
        let text = String::from_iter((' '..='~').chain(['é']));
        let line = format!("printf %s {}", quote_for_bash(&text, None).unwrap());
        let printed = std::process::Command::new("bash").args(["-c", &line]).output().unwrap();
        assert_eq!(printed.stdout, text.as_bytes());
    }
}
