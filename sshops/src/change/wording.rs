//! Puts a record into words.

use super::diff::Entry;
use super::outcome::{State, Step};
use super::record::{Record, first_word};
use crate::text::{self, printable};

/// What the host knows of why the change failed.
pub(super) fn failure(record: &Record) -> Option<(Option<Step>, String)> {
    let (step, why) = match (record.note("failed").map(first_word), record.note("expired")) {
        (Some(("edit", _)), _) => (
            Step::Edit,
            match record.note("conflict") {
                Some(path) => format!("{path:?} has changed since it was read"),
                None => format!("an edit could not be written: {}", errors(record)),
            },
        ),
        (Some(("command", "")), _) | (_, Some("armed")) => {
            (Step::Command, "the command had not ended when the change was given up".into())
        }
        (Some(("command", code)), _) => {
            (Step::Command, format!("the command exited with {}", printable(code)))
        }
        (Some(("login", _)), _) => (Step::Login, "a new login failed".into()),
        (Some(("check", _)), _) => (Step::Check, "the check failed".into()),
        (Some(("fleet", _)), _) => {
            return Some((None, "it passed here, but not on all hosts".into()));
        }
        (None, Some(_)) if record.note("passed").is_some() => {
            return Some((None, "it passed here, but nobody confirmed it for all hosts".into()));
        }
        (None, Some(_)) => (Step::Login, "nobody confirmed the change in time".into()),
        (None, None) if record.note("passed").and(record.note("booted")) == Some("applied") => {
            return Some((None, "it passed here, but went down before all hosts had".into()));
        }
        (None, None) => {
            let step = match record.note("booted")? {
                "armed" if record.note("commanded").is_some() => Step::Command,
                "armed" => Step::Edit,
                "applied" => Step::Login,
                // An undo was under way.
                _ => return None,
            };
            (step, "the host went down while the change was armed".into())
        }
        _ => return None,
    };
    Some((Some(step), why))
}

/// Each once, since a revert tries several times.
fn errors(record: &Record) -> String {
    let (printed, mut lines) = (String::from_utf8_lossy(record.file("errors")), Vec::new());
    for line in printed.lines() {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    text::excerpt(lines.join("; ").as_bytes())
}

fn paths(record: &Record, key: &str) -> Option<String> {
    let mut paths = Vec::from_iter(record.notes(key).map(printable));
    paths.sort();
    paths.dedup();
    (!paths.is_empty()).then(|| paths.join(", "))
}

/// What a revert could not put back, and how it differs.
fn left(record: &Record) -> Vec<String> {
    let describe = |entry: Entry| {
        let mut how = entry.differences();
        let [old, new] = [&entry.old, &entry.new].map(|it| it.as_ref().filter(|it| it.kind == "f"));
        if old.zip(new).is_some_and(|(old, new)| old.signature != new.signature) {
            how.insert(0, "content changed".to_owned());
        }
        format!("{} ({})", printable(&entry.path), how.join(", "))
    };
    (record.left().map(describe))
        .chain(record.notes("unrestored").map(printable))
        .chain(record.number("more_left").map(|count| format!("{count} more")))
        .collect()
}

/// What is left although the revert counts as done: the owners of links.
pub(super) fn unchecked(record: &Record) -> Vec<String> {
    let links_left =
        if record.note("restore_failed").is_none() { left(record) } else { Vec::new() };
    let links = links_left.into_iter().map(|link| format!("the owner or group of the link {link}"));
    let split = paths(record, "split")
        .map(|it| format!("the hard links of {it}, which is a separate file now"));
    links.chain(split).chain(record.aside.unchecked()).collect()
}

/// What the caller should know however the change ended.
pub(super) fn warnings(record: &Record) -> Vec<String> {
    let absent = paths(record, "absent")
        .map(|it| format!("{it} never existed, before or after the command: check the spelling"));
    let detached = paths(record, "detached").map(|it| {
        format!("{it} has been replaced, so a container that had it mounted does not see it until it restarts")
    });
    let cut_off = paths(record, "cut_off").map(|it| {
        format!(
            "A process still writes to a deleted, earlier {it}. Restart it, or its writes are lost"
        )
    });
    let in_use = record
        .note("in_use")
        .map(|how| format!("What is set aside is still in use: {}", printable(how)));
    let dangling = paths(record, "dangling")
        .filter(|_| record.state() == Some(State::Kept))
        .map(|it| format!("The link {it} leads to nothing: check its target"));
    let linked = paths(record, "linked").filter(|_| record.state() != Some(State::Kept)).map(|it| {
        format!("{it} got a hard link and was written to. Under a name that is not covered, what was written stays")
    });
    [absent, dangling, linked, detached, cut_off, in_use].into_iter().flatten().collect()
}

fn files(record: &Record) -> String {
    let left = left(record).join(", ");
    match (record.note("restore_failed"), paths(record, "astray")) {
        (Some(_), _) if left.is_empty() => {
            format!("The files could not be put back: {}", errors(record))
        }
        (Some(_), _) => {
            let said = Some(errors(record)).filter(|it| !it.is_empty());
            let said = said.map(|it| format!(". The host said: {it}")).unwrap_or_default();
            format!("These could not be put back, and the rest are back: {left}{said}")
        }
        (None, Some(links)) => format!(
            "The covered paths are as they were, but what {links} leads to is not, and is not covered"
        ),
        _ if record.paths.is_empty() => "No path was named, so no file was put back".to_owned(),
        _ if record.note("back_earlier").is_some() => {
            "The files had been put back earlier, and were not touched again".to_owned()
        }
        _ if let Some(later) = paths(record, "later") => format!(
            "What the change itself altered is back. What was changed later is left as it is: \
             {later}{}. The old copies are in {}/old",
            if record.notes("later").count() > 5 { ", and perhaps more" } else { "" },
            printable(&record.folder)
        ),
        _ if record.entry_count == Some(0) => "Nothing had changed in the named paths".to_owned(),
        _ => "The files are back".to_owned(),
    }
}

/// What a revert has done and left undone, in sentences.
pub(super) fn revert(record: &Record) -> String {
    let undo_command = match record.note("undo_failed") {
        Some("timeout") => Some("The undo command ran out of time".to_owned()),
        Some(code) => Some(format!("The undo command exited with {}", printable(code))),
        None if record.note("edited") == Some("0") => None,
        None => record.note("has_undo_command").map(|_| "The undo command passed".to_owned()),
    };
    let unstopped = record.note("unstopped");
    let sentences = [
        Some(files(record)),
        paths(record, "gone").map(|it| {
            format!("But {it} had been moved or removed, and did not get the old owner, mode or attributes")
        }),
        unstopped.map(|pids| format!("The processes {} could not be stopped", printable(pids))),
        undo_command,
        paths(record, "undo_altered").map(|it| format!("While it ran, this changed again: {it}")),
        (record.note("restored_late")).map(|_| {
            "Some files came back only after it, so their service may need a reload".into()
        }),
    ];
    let mut text =
        Vec::from_iter(sentences.into_iter().flatten().chain(warnings(record))).join(". ");
    if record.state() == Some(State::RevertFailed) {
        let folder = printable(&record.folder);
        text += &format!(".\nThe copies are in {folder}/old, and an undo tries again");
    } else if record.note("command").is_some() {
        text += ".\nWhat the command did outside the named paths is not covered";
    }
    text
}

#[cfg(test)]
mod tests {
    use crate::change::{diff, record};
    use crate::script::{Record as Said, Records};

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_from_a_host_causes_a_panic(
            lines in proptest::collection::vec(
                "(blob|entry|pair|entries|left|failed|unrestored|)( (old|new|index|left|f|l|none|failed|0a|e|é|)){0,14}",
                0..12,
            ),
        ) {
            let said = ["change", "record", "difference"].map(|kind| Said {
                kind: kind.into(),
                fields: Vec::new(),
                body: lines.join("\n").into(),
            });
            for record in record::parse(Records(said.into())).records {
                super::failure(&record);
                super::revert(&record);
                diff::render(&record.entries, 0, &Default::default(), |_| true);
            }
        }
    }
}
