//! Tells options from operands, as getopt does.

use crate::hazards::value::Value;
use crate::util::is_listed;

#[derive(Default)]
pub(super) struct Options {
    /// Each as `-x` or `--name`.
    given: Vec<(String, Option<Value>)>,
    pub operands: Vec<Value>,
}

impl Options {
    /// `with_value` lists the options that take one, such as `-u --user`.
    pub fn anywhere(words: &[Value], with_value: &str) -> Self {
        Self::read(words, with_value, false)
    }

    /// For a program whose first operand ends its options.
    pub fn leading(words: &[Value], with_value: &str) -> Self {
        Self::read(words, with_value, true)
    }

    fn read(words: &[Value], with_value: &str, stops: bool) -> Self {
        let (mut options, mut words) = (Self::default(), words.iter());
        let takes_value = |name: &str| is_listed(name, with_value);
        while let Some(word) = words.next() {
            let text = word.sketch();
            if text == "--" {
                break;
            } else if !text.starts_with('-') || text == "-" {
                options.operands.push(word.clone());
                if stops {
                    break;
                }
            } else if text.starts_with("--") {
                let name = text.split('=').next().unwrap_or_default();
                let value = word.strip_prefix(&format!("{name}="));
                let value = value.or_else(|| takes_value(name).then(|| words.next().cloned())?);
                options.given.push((name.to_owned(), value));
            } else {
                for (at, letter) in text.char_indices().skip(1).take(32) {
                    let name = format!("-{letter}");
                    if takes_value(&name) {
                        let rest = word.strip_prefix(&text[..at + letter.len_utf8()]);
                        let rest = rest.filter(|rest| !rest.pieces().is_empty());
                        options.given.push((name, rest.or_else(|| words.next().cloned())));
                        break;
                    }
                    options.given.push((name, None));
                }
            }
        }
        options.operands.extend(words.cloned());
        options
    }

    /// `names` is a list such as `-r --recursive`.
    pub fn has(&self, names: &str) -> bool {
        self.given.iter().any(|(name, _)| is_listed(name, names))
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = &Value> {
        self.given.iter().filter(move |(name, _)| is_listed(name, names)).flat_map(|(_, it)| it)
    }

    pub fn value(&self, names: &str) -> Option<&Value> {
        self.values(names).last()
    }

    /// The operands, for a person or for a comparison.
    pub fn texts(&self) -> Vec<String> {
        self.operands.iter().map(Value::shown).collect()
    }

    pub fn after(&self, count: usize) -> &[Value] {
        self.operands.get(count..).unwrap_or_default()
    }
}
