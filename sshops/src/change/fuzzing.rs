//! What must hold of a change's parsers, whatever their input. See [`crate::fuzzing`].

use super::failure::Failure;
use super::outcome::State;
use super::replace::{Edited, replace};
use super::survey::{Survey, ancestors};
use super::{diff, mirrors, record, why, wording};
use crate::mask::Masker;
use crate::remote_path::{is_within, normalise};
use crate::script::{Record, Records};
use crate::sftp::FileType;
use crate::text::printable;

/// All that a caller can be told of the records.
fn told(said: Vec<Record>) -> Vec<String> {
    let (store, masker) = (record::parse(Records(said)), Masker::default());
    let tell = |record: &record::Record| {
        let (lines, unread) = why::explain(record, &masker);
        for line in lines.iter().chain(&unread) {
            assert_eq!(printable(line), *line, "a log could forge a line");
        }
        let parts = (
            (record.state(), record.why_unreadable(), record.until(), record.text("command")),
            (wording::revert(record), wording::unchecked(record), lines),
            Failure::default().verdict(record, true),
            diff::render(&record.entries, record.entry_count.unwrap_or(0), &masker, |_| true),
            (mirrors::all_shown(&record.paths), store.successor_of(record).map(|it| &it.id)),
        );
        format!("{parts:?}")
    };
    store.records.iter().map(tell).collect()
}

/// Only the host's word keeps a change, and what a later version adds to a record changes nothing.
pub(crate) fn records(said: Vec<Record>) {
    let kept = said.iter().filter(|it| it.kind == "change" && it.bytes(1) == b"kept").count();
    let states = record::parse(Records(said.clone())).records.into_iter().map(|it| it.state());
    assert_eq!(states.filter(|state| *state == Some(State::Kept)).count(), kept);

    let later =
        |kind: &str| Record { kind: kind.into(), fields: vec![], body: b"later_key 1\n".into() };
    let extended = said.iter().flat_map(|it| [it.clone(), later("record"), later("later_kind")]);
    assert_eq!(told(extended.collect()), told(said));
}

/// Nothing is taken to lie behind a link or a file, and a tree is found whole.
pub(crate) fn survey(said: Vec<Record>) {
    let mut survey = Survey::default();
    if survey.add(Records(said)).is_err() {
        return;
    }
    for path in survey.seen.keys() {
        let mut above = ancestors(path).filter_map(|it| survey.seen.get(it));
        assert!(above.all(|it| it.attrs.kind == FileType::Dir), "{path:?} is in no folder");
        if path.starts_with('/') && normalise(path) == *path {
            let below = survey.seen.keys().filter(|it| is_within(it, path));
            assert!(survey.within(path).map(|(it, _)| it).eq(below), "{path:?}");
        }
    }
}

/// The fields are the old text and the new, and the body is the file. A file never passes
/// for edited without the new text.
pub(crate) fn edit(record: &Record) {
    let (old, new, content) = (record.bytes(0), record.bytes(1), &record.body);
    let without_cr = |text: &[u8]| Vec::from_iter(text.iter().copied().filter(|it| *it != b'\r'));
    let has_new = |text: &[u8]| memchr::memmem::find(&without_cr(text), &without_cr(new)).is_some();
    match replace(content, (&old.into(), &new.into()), record.is_yes(2), &Masker::default()) {
        Ok(Edited::Now(edited)) => assert!(has_new(&edited)),
        Ok(Edited::Already(line)) => assert!(has_new(content) && printable(&line) == line),
        Err(_) => {}
    }
}
