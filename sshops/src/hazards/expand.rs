//! Expands words as the shell would, with a note in the place of what cannot be known.

use super::hazard::Runner;
use super::programs::Stream;
use super::syntax::{Modifier, Part, Word};
use super::tree::{HOME, WORKING_DIRECTORY};
use super::value::{Piece, Unknown, Value, with_wildcards};
use super::walk::{Frame, Walker};
use super::words::expand_braces;
use super::world::{Jump, World};

/// The shell or the login sets these.
const NEVER_EMPTY: [&str; 15] = [
    "0",
    "$",
    "#",
    "!",
    "?",
    "RANDOM",
    "SECONDS",
    "UID",
    "EUID",
    "PPID",
    "BASHPID",
    "HOSTNAME",
    "BASH_SOURCE",
    "LINENO",
    "OLDPWD",
];
const SET_BY_LOGIN: [&str; 4] = ["HOME", "PWD", "USER", "LOGNAME"];
const HANDING_ON: [&str; 7] = ["echo", "set", "export", "local", "declare", "typeset", "readonly"];
const TAKING_TEXT: [&str; 9] =
    ["cd", "pushd", "grep", "egrep", "fgrep", "sed", "basename", "dirname", "printf"];
const MAX_WANTED: usize = 200;
const MAX_FIELDS: usize = 4096;

/// The words that one word becomes.
#[derive(Default)]
struct Fields {
    done: Vec<Value>,
    last: Value,
    /// The last one counts even if it is empty.
    is_quoted: bool,
}

impl Fields {
    fn add_split(&mut self, value: &Value) {
        for piece in value.pieces() {
            let Piece::Text(text) = piece else {
                self.last.push(piece.clone());
                continue;
            };
            for (index, field) in text.split([' ', '\t', '\n']).enumerate() {
                if index > 0 {
                    self.end_field();
                }
                self.last.append(&with_wildcards(field));
            }
        }
    }

    /// A variable that is empty leaves its note even where it leaves no word: `cd $DIR` goes home.
    fn end_field(&mut self) {
        let (last, is_quoted) =
            (std::mem::take(&mut self.last), std::mem::take(&mut self.is_quoted));
        if (is_quoted || !last.pieces().is_empty()) && self.done.len() < MAX_FIELDS {
            self.done.push(last);
        }
    }
}

/// Settles for each listing among a command's words whether it stands for paths or for text.
pub(super) fn settle_listings(words: &mut [Value]) {
    let (mut takes_text, mut is_pattern) = (false, false);
    for (index, word) in words.iter_mut().enumerate() {
        let taken = std::mem::take(word);
        *word = if takes_text || is_pattern { taken.into_text() } else { taken.into_paths() };
        let text = word.sketch();
        if index == 0 && HANDING_ON.contains(&&*text) {
            return;
        }
        takes_text |= TAKING_TEXT.contains(&&*text);
        is_pattern = matches!(&*text, "-name" | "-iname" | "-path" | "-ipath" | "-wholename");
    }
}

impl Walker {
    pub fn expand_all(&mut self, words: &[Word], world: &mut World) -> Vec<Value> {
        let mut fields = Fields::default();
        for word in words.iter().flat_map(expand_braces) {
            self.expand(&word, world, &mut fields, true);
            fields.end_field();
        }
        fields.done
    }

    /// As in an assignment, which neither splits nor matches files.
    pub fn expand_whole(&mut self, word: &Word, world: &mut World) -> Value {
        let mut fields = Fields::default();
        self.expand(word, world, &mut fields, false);
        fields.last
    }

    fn expand(&mut self, word: &Word, world: &mut World, fields: &mut Fields, splits: bool) {
        let is_plain = |part: &Part| matches!(part, Part::Plain(_));
        let runs = Vec::from_iter(word.chunk_by(|a, b| is_plain(a) && is_plain(b)));
        for (index, run) in runs.iter().enumerate() {
            let (values, is_quoted) = match &run[0] {
                Part::Plain(_) => {
                    let chars = run
                        .iter()
                        .filter_map(|it| if let Part::Plain(c) = it { Some(c) } else { None });
                    let text = String::from_iter(chars);
                    let user = text.strip_prefix('~').and_then(|rest| rest.split('/').next());
                    let user =
                        user.filter(|_| index == 0 && (runs.len() == 1 || text.contains('/')));
                    let home = user.and_then(|user| self.home_of(user, world));
                    let rest =
                        &text[user.filter(|_| home.is_some()).map_or(0, |it| it.len() + 1)..];
                    let rest = if splits { with_wildcards(rest) } else { Value::of(rest) };
                    (vec![home.unwrap_or_default().followed_by(&rest)], true)
                }
                Part::Quoted(text) => (vec![Value::of(text)], true),
                Part::Opaque(text) => {
                    self.process_substitution(run, world);
                    (vec![Value::unknown(text, false)], true)
                }
                Part::Parameter { name, modifier, is_quoted } => {
                    (self.parameter(name, modifier, world), *is_quoted)
                }
                Part::Substitution { script, is_quoted } => {
                    (self.substitute(script, world), *is_quoted)
                }
            };
            if !self.spend(values.iter().map(Value::size).sum()) {
                return;
            }
            let is_assigned = index == 1 && matches!(runs[0].last(), Some(Part::Plain('=')));
            let is_alone = index + 1 == runs.len() && (index == 0 || is_assigned);
            let values =
                if is_alone { values } else { values.into_iter().map(Value::into_text).collect() };
            for (index, value) in values.iter().enumerate() {
                match (index, splits) {
                    (0, _) => {}
                    (_, true) => fields.end_field(),
                    (_, false) => fields.last.append(&Value::of(" ")),
                }
                fields.is_quoted |= is_quoted;
                if is_quoted || !splits {
                    fields.last.append(value)
                } else {
                    fields.add_split(value)
                }
            }
        }
    }

    /// An empty `user` is the shell's own.
    pub fn home_of(&mut self, user: &str, world: &World) -> Option<Value> {
        if user.is_empty() {
            return self.variable("HOME", world).map(|elements| Value::join(&elements, ""));
        }
        let is_name = user.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        is_name.then(|| self.on_host(&format!("~{user}"), &world.shell.runner))?
    }

    /// `None` if the host says that it is not set.
    pub fn on_host(&mut self, name: &str, runner: &Runner) -> Option<Value> {
        let key = (runner.clone(), name.to_owned());
        if let Some(value) = self.known.as_ref().and_then(|known| known.get(&key)) {
            return value.as_ref().map(Value::of);
        }
        let is_on_host = self.known.is_none() && !matches!(runner, Runner::Elsewhere(_));
        if is_on_host && self.wanted.len() < MAX_WANTED {
            self.wanted.insert(key);
        }
        let is_home = name == "HOME" || name.starts_with('~');
        let label = match name {
            _ if is_home => HOME.to_owned(),
            "PWD" => WORKING_DIRECTORY.to_owned(),
            _ => format!("${name}"),
        };
        let may_be_empty = !is_home && !SET_BY_LOGIN.contains(&name);
        Some(Value::from_iter([Piece::Unknown(Unknown { label, may_be_empty, is_on_host })]))
    }

    /// Its elements, or `None` if it is not set.
    pub fn variable(&mut self, name: &str, world: &World) -> Option<Vec<Value>> {
        let shell = &world.shell;
        let value = match (name, name.parse::<usize>(), shell.variables.get(name)) {
            ("@" | "*", ..) => return Some(shell.arguments.to_vec()),
            ("?", ..) if let Some(status) = world.succeeded => {
                Value::of(if status { "0" } else { "1" })
            }
            ("PWD", ..) => shell.directory.printed(),
            (_, _, Some(elements)) => return Some(elements.clone()).filter(|it| !it.is_empty()),
            _ if NEVER_EMPTY.contains(&name) => Value::unknown(&format!("${name}"), false),
            (_, Ok(number), _) => shell.arguments.get(number.checked_sub(1)?)?.clone(),
            ("" | "-", ..) => Value::unknown("${…}", true),
            _ if shell.has_unseen_variables && !SET_BY_LOGIN.contains(&name) => {
                Value::unknown(&format!("${name}"), !shell.exits_on_unset)
            }
            _ => self.on_host(name, &shell.runner)?,
        };
        Some(vec![value])
    }

    fn parameter(&mut self, name: &str, modifier: &Modifier, world: &mut World) -> Vec<Value> {
        let (elements, label) = (self.variable(name, world), format!("${name}"));
        if let Some(all) = &elements
            && (matches!(name, "@" | "*") || *modifier == Modifier::Elements)
        {
            return all.clone();
        }
        let is_unset = elements.is_none();
        let mut value = elements.and_then(|all| all.into_iter().next()).unwrap_or_default();
        if world.filled.contains(name) {
            value = value.filled();
        }
        let lacks = |if_empty: bool| is_unset || (if_empty && value.is_empty() == Some(true));
        let value = match modifier {
            Modifier::Default { word, if_empty, assigns } => {
                let default = self.expand_whole(word, world);
                let value = match default.is_empty() {
                    _ if lacks(*if_empty) => default,
                    Some(false) => value.filled(),
                    _ => value,
                };
                if *assigns {
                    world.set(name, vec![value.clone()]);
                }
                value
            }
            Modifier::Required { if_empty } if !lacks(*if_empty) => {
                world.filled.extend(if_empty.then(|| name.to_owned()));
                if *if_empty { value.filled() } else { value }
            }
            _ if matches!(modifier, Modifier::Required { .. })
                || (is_unset && world.shell.exits_on_unset) =>
            {
                world.shell.jump = Some(Jump::Exit);
                value
            }
            Modifier::WithoutSuffix(suffix) if let Some(text) = value.literal() => {
                Value::of(text.strip_suffix(suffix).unwrap_or(&text))
            }
            Modifier::WithoutSuffix(suffix) if suffix == "/" => value,
            Modifier::WithoutSuffix(_) | Modifier::Other
                if value.unknowns().all(|it| !it.is_on_host) =>
            {
                Value::unknown(&format!("${{{name}…}}"), value.is_empty() != Some(false))
            }
            _ => value,
        };
        vec![if value.pieces().is_empty() {
            Value::from_iter([Piece::Empty(label)])
        } else {
            value
        }]
    }

    /// What `word` gives to its reader, if it is `<(…)`.
    pub fn process_substitution(&mut self, word: &[Part], world: &World) -> Option<Stream> {
        let [Part::Opaque(text)] = word else { return None };
        let script = text.strip_prefix("<(")?.strip_suffix(')')?;
        self.source(script, world.clone(), Frame { input: &Stream::Unknown, is_tested: true });
        Some(std::mem::take(&mut self.output))
    }

    fn substitute(&mut self, script: &str, world: &World) -> Vec<Value> {
        let frame = Frame { input: &Stream::Unknown, is_tested: true };
        let ends = self.source(script, world.clone(), frame);
        // As in `$(cd dir && pwd)`.
        if ends.iter().any(|end| end.succeeded == Some(false)) {
            self.output = Stream::Unknown;
        }
        // Only the program's name is shown, since its arguments may hold a secret.
        let program = script.split_whitespace().next().unwrap_or_default();
        let label = format!("$({}…)", program.split('=').next().unwrap_or_default());
        match std::mem::take(&mut self.output) {
            Stream::Text(text) => match text.literal() {
                Some(literal) if !literal.trim().is_empty() => {
                    vec![Value::of(literal.trim_end_matches('\n'))]
                }
                _ => vec![text],
            },
            Stream::Paths(paths) => paths.iter().map(|path| path.listed_by(&label)).collect(),
            output => vec![Value::unknown(&label, output != Stream::Something)],
        }
    }
}
