//! Reads what our scripts print about records, and puts it into words.

use std::collections::HashMap;

use super::diff::{Entry, Side};
use super::outcome::{State, Step};
use crate::text::{self, printable};

const VERSION: &str = "1";
/// The host sends one byte more than this of a longer output.
pub(super) const MAX_OUTPUT: usize = 16 << 10;

#[derive(Debug, Default)]
pub(super) struct Store {
    pub records: Vec<Record>,
    /// The ids of changes that were made as other users, and those users.
    pub pointers: Vec<(String, String)>,
}

#[derive(Debug, Default)]
pub(super) struct Record {
    pub id: String,
    /// As the scripts name it.
    pub state: String,
    /// A client's session is alive.
    pub attended: bool,
    pub folder: String,
    pub paths: Vec<String>,
    /// All that was copied aside.
    pub names: Vec<String>,
    /// What has changed since the change ended.
    pub changed: Vec<String>,
    pub entries: Vec<Entry>,
    /// How many paths differ, if the host could tell.
    pub entry_count: Option<usize>,
    /// The lines of the file `record`, without those on earlier attempts to revert.
    notes: Vec<(String, String)>,
    blobs: HashMap<String, Vec<u8>>,
}

pub(super) fn parse<'a>(lines: impl IntoIterator<Item = &'a str>) -> Store {
    let (mut store, mut lines) = (Store::default(), lines.into_iter().peekable());
    while let Some(line) = lines.next() {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        match (key, store.records.last_mut()) {
            ("change", _) => store.records.push(Record { id: value.into(), ..Record::default() }),
            ("pointer", _) => {
                store.pointers.extend(value.split_once(' ').map(|(a, b)| (a.into(), b.into())))
            }
            ("blob", Some(record)) => {
                let is_hex = |line: &&str| line.bytes().all(|b| b == b' ' || b.is_ascii_hexdigit());
                let digits = std::iter::from_fn(|| lines.next_if(is_hex)).flat_map(str::bytes);
                if let Ok(bytes) = hex::decode(Vec::from_iter(digits.filter(|&b| b != b' '))) {
                    record.add_blob(value, bytes);
                }
            }
            (_, Some(record)) => record.add(key, value),
            (_, None) => {}
        }
    }
    store
}

fn parse_entry(line: &str) -> Option<Entry> {
    let mut fields = line.splitn(11, ' ').map(str::to_owned);
    let mut side = || {
        let [kind, mode, owner, acl, signature] =
            [(); 5].map(|()| fields.next().unwrap_or_default());
        (kind != "none").then_some(Side { kind, mode, owner, acl, signature, content: None })
    };
    let (old, new) = (side(), side());
    Some(Entry { old, new, path: fields.next()? })
}

impl Record {
    fn add(&mut self, key: &str, value: &str) {
        match key {
            "state" => self.state = value.into(),
            "attended" => self.attended = true,
            "folder" => self.folder = value.into(),
            "path" => self.paths.push(value.into()),
            "name" => self.names.push(value.into()),
            "changed" => self.changed.push(value.into()),
            "entry" => self.entries.extend(parse_entry(value)),
            "entries" => self.entry_count = value.parse().ok(),
            "record" if value == "reverting" => {
                let of_a_revert = ["unstopped", "unrestored", "restore_failed", "undo_failed"];
                self.notes.retain(|(key, _)| !of_a_revert.contains(&&**key));
            }
            "record" => {
                let (key, value) = value.split_once(' ').unwrap_or((value, ""));
                self.notes.push((key.into(), value.into()));
            }
            _ => {}
        }
    }

    fn add_blob(&mut self, name: &str, bytes: Vec<u8>) {
        let side = match (name, self.entries.last_mut()) {
            ("old", Some(entry)) => &mut entry.old,
            ("new", Some(entry)) => &mut entry.new,
            _ => return drop(self.blobs.insert(name.into(), bytes)),
        };
        if let Some(side) = side {
            side.content = Some(bytes);
        }
    }

    pub fn notes(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.notes.iter().filter(move |(key, _)| key == wanted).map(|(_, value)| &**value)
    }

    pub fn note(&self, wanted: &str) -> Option<&str> {
        self.notes(wanted).next()
    }

    pub fn number(&self, wanted: &str) -> Option<u64> {
        self.note(wanted)?.parse().ok()
    }

    /// A note that holds a JSON string.
    pub fn text(&self, wanted: &str) -> Option<String> {
        serde_json::from_str(self.note(wanted)?).ok()
    }

    pub fn blob(&self, name: &str) -> &[u8] {
        self.blobs.get(name).map_or(&[], Vec::as_slice)
    }

    /// The end of what a command printed.
    pub fn output(&self, name: &str) -> String {
        match self.blob(name) {
            cut if cut.len() > MAX_OUTPUT => {
                let end = String::from_utf8_lossy(text::whole_tail(cut));
                format!("[earlier output is in {}/{name}]\n{end}", self.folder)
            }
            whole => String::from_utf8_lossy(whole).into_owned(),
        }
    }

    pub fn is_readable(&self) -> bool {
        self.note("version") == Some(VERSION)
    }

    /// `None` before the watchdog has begun.
    pub fn state(&self) -> Option<State> {
        Some(match &*self.state {
            "armed" | "applied" if self.attended => State::Armed,
            "armed" | "applied" | "reverting" => State::Reverting,
            "kept" => State::Kept,
            "reverted" => State::Reverted,
            "revert_failed" => State::RevertFailed,
            "interrupted" => State::Interrupted,
            _ => return None,
        })
    }

    /// What the host knows of why the change failed.
    pub fn failure(&self) -> Option<(Step, String)> {
        let failed = self.note("failed").map(|note| note.split_once(' ').unwrap_or((note, "")));
        let (step, why) = match (failed, self.note("expired")) {
            (Some(("edit", _)), _) => {
                (Step::Edit, format!("an edit could not be written: {}", self.errors()))
            }
            (Some(("command", "")), _) | (_, Some("armed")) => {
                (Step::Command, "the command had not ended when the change was given up".into())
            }
            (Some(("command", code)), _) => {
                (Step::Command, format!("the command exited with {}", printable(code)))
            }
            (Some(("login", _)), _) => (Step::Login, "a new login failed".into()),
            (Some(("check", _)), _) => (Step::Check, "the check failed".into()),
            (None, Some(_)) => (Step::Login, "nobody confirmed the change in time".into()),
            _ => return None,
        };
        Some((step, why))
    }

    fn errors(&self) -> String {
        text::excerpt(self.blob("errors"))
    }

    /// What a revert has done and left undone, in sentences.
    pub fn revert_text(&self) -> String {
        let unrestored = Vec::from_iter(self.notes("unrestored").map(printable)).join(", ");
        let mut sentences = vec![match self.note("restore_failed") {
            None if self.paths.is_empty() => {
                "No path was named, so no file was put back".to_owned()
            }
            None => "The files are back".to_owned(),
            Some(_) if unrestored.is_empty() => {
                format!("The files could not be put back: {}", self.errors())
            }
            Some(_) => format!(
                "These paths (20 at most are named) could not be put back, and the rest are back: \
                 {unrestored}. The host said: {}",
                self.errors()
            ),
        }];
        sentences.extend(
            self.note("unstopped")
                .map(|pids| format!("The processes {} could not be stopped", printable(pids))),
        );
        sentences.extend(match self.note("undo_failed") {
            Some("timeout") => Some("The undo command ran out of time".to_owned()),
            Some(code) => Some(format!("The undo command exited with {}", printable(code))),
            None => self.note("has_undo_command").map(|_| "The undo command passed".to_owned()),
        });
        let mut text = sentences.join(". ");
        if self.state() == Some(State::RevertFailed) {
            let folder = printable(&self.folder);
            text += &format!(".\nThe copies are in {folder}/old, and an undo tries again");
        } else if self.note("command").is_some() {
            text += ".\nWhat the command did outside the named paths is not covered";
        }
        text
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_from_a_host_causes_a_panic(
            lines in proptest::collection::vec(
                "(change|blob|entry|entries|record|state|pointer|)( (old|new|f|l|none|failed|0a|e|é|)){0,12}",
                0..12,
            ),
        ) {
            for record in super::parse(lines.iter().map(String::as_str)).records {
                record.failure();
                record.revert_text();
                crate::change::diff::render(&record.entries, 0, |_| true);
            }
        }

        #[test]
        fn an_entry_keeps_the_spaces_of_its_path(path in "/[ a/]{0,8}") {
            let entry = super::parse_entry(&format!("none - - - - f 0644 0:0 - 1a {path}"));
            assert_eq!(entry.unwrap().path, path);
        }
    }
}
