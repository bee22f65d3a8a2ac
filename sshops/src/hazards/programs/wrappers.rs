//! Programs that start another.

use std::collections::HashMap;

use super::invocation::{Effects, Inner, Invocation, Stream};
use super::options::Options;
use crate::hazards::hazard::Runner;
use crate::hazards::tree::WORKING_DIRECTORY;
use crate::hazards::value::{Piece, Value};
use crate::hazards::world::Directory;
use crate::util::is_listed;

/// Each with its options that take a value, and the number of operands before the command.
const PLAIN: [(&str, &str, usize); 9] = [
    ("nohup setsid builtin busybox exec unbuffer chronic npx bunx eatmydata", "", 0),
    ("time", "-f -o --format --output", 0),
    ("nice", "-n --adjustment", 0),
    ("ionice", "-c -n --class --classdata", 0),
    ("stdbuf", "-i -o -e", 0),
    ("timeout", "-s -k --signal --kill-after", 1),
    ("taskset chrt", "", 1),
    ("sshpass", "-p -f -d -P", 0),
    (
        "systemd-run",
        "-u -p -E --unit --property --setenv --on-active --on-calendar --description",
        0,
    ),
];
const SUDO: &str = "-u -g -h -p -C -D -R -T -U --user --group --host --prompt --chdir";
const MAX_ITEMS: usize = 32;
const MAX_ITEM_SIZE: usize = 1024;
const MAX_MARKERS: usize = 8;

/// A value as the text of a script. What is unknown in it stays so when that is read.
pub(in crate::hazards) fn as_script(value: &Value) -> String {
    String::from_iter(value.pieces().iter().map(|piece| match piece {
        Piece::Text(text) | Piece::Wildcard(text) => text.clone(),
        Piece::Empty(_) | Piece::Astray | Piece::Listed(_) => String::new(),
        Piece::Unknown(unknown) if unknown.is_on_host && unknown.label == "~" => "${HOME}".into(),
        Piece::Unknown(unknown) if unknown.is_on_host => format!("${{{}}}", &unknown.label[1..]),
        Piece::Unknown(unknown) if unknown.may_be_empty => "$(unknown)".into(),
        Piece::Unknown(_) | Piece::Found(..) => "$$".into(),
    }))
}

pub(super) fn examine(
    it: &Invocation,
    name: &str,
    files: &HashMap<String, Value>,
    effects: &mut Effects,
) {
    let leading = |with_value| Options::leading(it.arguments(), with_value);
    let inner = match name {
        _ if it.words.first().is_some_and(|path| path.sketch().contains(".d/")) => None,
        "sudo" | "doas" | "pkexec" | "run0" => sudo(it, &leading(SUDO)),
        "su" | "runuser" => su(it),
        "sh" | "bash" | "dash" | "ash" | "zsh" | "ksh" | "mksh" => shell(it, files, effects),
        "env" => {
            let options = leading("-u -C --unset --chdir");
            Some(Inner::Program(with_assignments(
                entered(it, options.value("-C --chdir")),
                &options.operands,
            )))
        }
        "command" => Some(leading(""))
            .filter(|it| !it.has("-v -V"))
            .map(|options| Inner::Program(it.running(&options.operands))),
        "flock" => {
            let options = leading("-w -E --timeout");
            let is_script = options.texts().get(1).is_some_and(|word| word == "-c");
            Some(Inner::Program(if is_script {
                through_shell(it, options.after(2))
            } else {
                it.running(options.after(1))
            }))
        }
        "watch" => Some(Inner::Program(through_shell(it, &leading("-n --interval").operands))),
        "xargs" => return xargs(it, effects),
        "ssh" => {
            let options = leading("-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -R -S -W -w");
            let there = options.texts().first().map(|host| elsewhere(it, format!("on {host}")));
            there.map(|there| Inner::AtHome(through_shell(&there, options.after(1))))
        }
        "chroot" => {
            let options = leading("");
            let there =
                options.texts().first().map(|root| elsewhere(it, format!("in the chroot {root}")));
            there.map(|there| Inner::Program(there.running(options.after(1))))
        }
        "nsenter" => {
            let there = elsewhere(it, "in another namespace".to_owned());
            Some(Inner::Program(there.running(&leading("-t --target").operands)))
        }
        _ if let Some((_, with_value, before)) =
            PLAIN.iter().find(|row| is_listed(name, row.0)) =>
        {
            Some(Inner::Program(it.running(leading(with_value).after(*before))))
        }
        _ => it.words.first().and_then(|path| files.get(&it.path(path).shown())).map(|script| {
            Inner::Shell {
                script: as_script(script),
                options: Vec::new(),
                invocation: it.running(it.arguments()),
            }
        }),
    };
    effects.inner.extend(inner);
}

/// The same input, and nothing else, in a place that cannot be measured.
pub(super) fn elsewhere(it: &Invocation, place: String) -> Invocation {
    let directory = Directory { path: Value::unknown(WORKING_DIRECTORY, false), missed: None };
    Invocation {
        runner: Runner::Elsewhere(place),
        directory: directory.into(),
        environment: Default::default(),
        ..it.clone()
    }
}

pub(super) fn entered(it: &Invocation, directory: Option<&Value>) -> Invocation {
    let directory = directory.map_or(it.directory.clone(), |path| it.directory.enter(path).into());
    Invocation { directory, ..it.clone() }
}

/// Runs `words`, which may start with `NAME=value`.
fn with_assignments(mut it: Invocation, words: &[Value]) -> Invocation {
    let assignments = Vec::from_iter(words.iter().map_while(Value::as_assignment));
    it.words = words[assignments.len()..].to_vec();
    it.environment.extend(assignments);
    it
}

/// With no words, the shell reads its input.
fn through_shell(it: &Invocation, words: &[Value]) -> Invocation {
    let shell = [Value::of("sh"), Value::of("-c"), Value::join(words, " ")];
    it.running(&shell[..if words.is_empty() { 1 } else { 3 }])
}

fn as_user(it: &Invocation, user: Option<&Value>, keeps_environment: bool) -> Invocation {
    let runner = match (&it.runner, user.map_or(Some("root".to_owned()), Value::literal)) {
        (Runner::Elsewhere(_), _) => it.runner.clone(),
        (_, Some(user)) => Runner::User(user),
        (_, None) => Runner::Elsewhere("as a user who is not known".to_owned()),
    };
    let environment = if keeps_environment { it.environment.clone() } else { Default::default() };
    let has_unseen_variables = keeps_environment && it.has_unseen_variables;
    Invocation { runner, environment, has_unseen_variables, ..it.clone() }
}

fn sudo(it: &Invocation, options: &Options) -> Option<Inner> {
    if options.has("-l -v -e -V --list --validate --edit") {
        return None;
    }
    let other = as_user(it, options.value("-u --user"), options.has("-E --preserve-env"));
    let mut inner =
        with_assignments(entered(&other, options.value("-D --chdir")), &options.operands);
    if inner.words.is_empty() && options.has("-i -s --login --shell") {
        inner = through_shell(&inner, &[]);
    }
    Some(if options.has("-i --login") { Inner::AtHome(inner) } else { Inner::Program(inner) })
}

fn su(it: &Invocation) -> Option<Inner> {
    let with_value = "-c -s -g -G -u --command --shell --group --user";
    let leading = Options::leading(it.arguments(), with_value);
    if let Some(user) = leading.value("-u --user") {
        return Some(Inner::Program(as_user(it, Some(user), true).running(&leading.operands)));
    }
    let options = Options::anywhere(it.arguments(), with_value);
    let is_login = options.has("-l --login") || options.texts().contains(&"-".to_owned());
    let other = as_user(it, options.operands.iter().find(|it| it.sketch() != "-"), !is_login);
    let inner = through_shell(&other, options.value("-c --command").cloned().as_slice());
    Some(if is_login { Inner::AtHome(inner) } else { Inner::Program(inner) })
}

fn shell(it: &Invocation, files: &HashMap<String, Value>, effects: &mut Effects) -> Option<Inner> {
    let options = Options::leading(it.arguments(), "-o -O --rcfile");
    let first = options.operands.first().filter(|word| !options.has("-s") && word.sketch() != "-");
    let (script, invocation) = match first {
        _ if options.has("-n") => return None,
        Some(script) if options.has("-c") => (script, it.running(options.after(2))),
        Some(path) => (files.get(&it.path(path).shown())?, it.running(options.after(1))),
        None => (
            it.commands_on_input(effects)?,
            Invocation { input: Stream::Unknown, ..it.running(&options.operands) },
        ),
    };
    let flags = it.texts().into_iter().take(it.arguments().len() - options.operands.len());
    let mut invocation = invocation;
    // The outer shell has expanded these, so they are not the inner one's to look up.
    for unknown in script.unknowns().filter(|it| it.is_on_host && it.label.starts_with('$')) {
        let value = Value::from_iter([Piece::Unknown(unknown.clone())]);
        invocation.environment.insert(unknown.label[1..].to_owned(), value);
    }
    let mut text = String::new();
    for piece in script.pieces() {
        let single = Value::from_iter([piece.clone()]);
        match piece {
            // So that a path in the script is still known to have lost a part.
            Piece::Empty(label)
                if label[1..].starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') =>
            {
                invocation.environment.insert(label[1..].to_owned(), single);
                text += &format!("${{{}}}", &label[1..]);
            }
            _ => text += &as_script(&single),
        }
    }
    Some(Inner::Shell { script: text, options: flags.collect(), invocation })
}

fn xargs(it: &Invocation, effects: &mut Effects) {
    let options = Options::leading(
        it.arguments(),
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs",
    );
    let items = match &it.input {
        Stream::Paths(paths) => paths.clone(),
        Stream::Text(text) if let Some(text) = text.literal() => {
            text.split_whitespace().take(MAX_ITEMS).map(Value::of).collect()
        }
        Stream::Text(text) => vec![text.clone().into_paths()],
        _ => vec![Value::unknown("{}", false)],
    };
    let it = Invocation { input: Stream::Unknown, ..it.clone() };
    let marker = options.value("-I --replace").map(Value::sketch);
    match marker.or(options.has("-i --replace").then(|| "{}".to_owned())) {
        Some(marker) => {
            let each =
                items.iter().take(MAX_ITEMS).map(|item| replaced(&options.operands, &marker, item));
            effects.inner.extend(each.map(|words| Inner::Program(it.running(&words))));
        }
        None if options.operands.is_empty() => {}
        None => effects.inner.push(Inner::Program(it.running(&[options.operands, items].concat()))),
    }
}

/// `words` with `item` in the place of each `marker`.
pub(super) fn replaced(words: &[Value], marker: &str, item: &Value) -> Vec<Value> {
    let replace = |piece: &Piece| match piece {
        Piece::Text(text) if !marker.is_empty() && item.size() < MAX_ITEM_SIZE => {
            let mut parts = text.splitn(MAX_MARKERS, marker).map(Value::of);
            let first = parts.next().unwrap_or_default();
            parts.fold(first, |before, part| before.followed_by(item).followed_by(&part))
        }
        piece => Value::from_iter([piece.clone()]),
    };
    words
        .iter()
        .map(|word| Value::join(&Vec::from_iter(word.pieces().iter().map(replace)), ""))
        .collect()
}
