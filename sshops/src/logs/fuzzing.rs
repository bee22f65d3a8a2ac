//! What must hold of the parsers of logs, whatever their input. See [`crate::fuzzing`].

use std::collections::HashSet;

use super::count_by::CountBy;
use super::found::Logs;
use super::moment::Moment;
use super::places::own_times;
use super::sample::{Piece, judge};
use super::sifted::{Sifted, merge};
use super::sources::{Found, Source, prefixes};
use super::zones::Clock;
use crate::mask::Masker;
use crate::script::{Record, Records};

/// The records of `locate.sh`, where a file's body is its content. No file is dropped without a word.
pub(crate) fn files(mut said: Vec<Record>) {
    let mut names = HashSet::new();
    said.retain(|it| ["clock", "named"].contains(&&*it.kind) || names.insert(it.path(0)));
    let Ok(mut found) = Found::new(Records(said.clone())) else { return };
    found.drop_second_names();
    assert_eq!(found.sources.len() + found.skipped.len() + found.copies.len(), names.len());
    assert_eq!(prefixes(found.sources.iter()).len(), found.sources.len());
    let now = found.clock.show(found.clock.now).parse::<Moment>();
    assert!(now.ok().is_none_or(|now| now.resolve(&found.clock) == found.clock.now));
    for source in &found.sources {
        let file = said.iter().find(|it| it.kind == "file" && it.path(0) == source.name);
        file.iter().for_each(|file| content(source, &file.body, &found.clock));
    }
}

/// No text of a log can add a row or a column to the table for awk, or hide its own line's time.
fn content(source: &Source, content: &[u8], clock: &Clock) {
    let source = Source { size: content.len() as u64, ..source.clone() };
    let dating = judge(&source, String::new(), &[Piece(0, content.into())], 4096, clock).dating;
    for row in dating.rows(clock.now - 40_000_000, clock.now).split_terminator('\n') {
        let columns = if row.starts_with("zone`") { 3 } else { 6 };
        assert_eq!(row.split('`').count(), columns, "{row:?}");
    }
    assert_eq!(dating.description().is_some(), dating.has_form());
    let text = String::from_utf8_lossy(content);
    let last = text.lines().last().unwrap_or_default();
    let _ = (dating.shifts(), dating.time_of(last));
    let times = own_times(&format!("2001-09-09T01:46:40Z {last}"), clock.now);
    assert!(times.iter().any(|(_, it)| (it.wall, &*it.word) == (1_000_000_000, "Z")));
}

/// Each body is what `sift.awk` prints for a log. The result is in order, and within its limit.
pub(crate) fn sifted(said: &[Record]) {
    let source = |it: &Record| Source::new("file", it.path(0), it.text(1), 0);
    let (sources, mut logs) = (Vec::from_iter(said.iter().map(source)), Logs::default());
    let parts = said.iter().map(|it| Sifted::new(&it.body, "", &mut Masker::default()));
    merge(&mut logs, sources.iter().zip(parts).collect(), 3, 1);
    assert!(logs.times.is_sorted());
    assert_eq!(logs.content.matches('\n').count(), logs.times.len());
    assert!(logs.truncated || logs.matches <= 3, "a cut is not said");
}

/// A caller's text, as a time and as what to count by.
pub(crate) fn argument(text: &str) {
    let clock = Clock { now: 1_800_000_000, ..Clock::default() };
    let resolve = |text: &str| text.parse::<Moment>().ok().map(|it| it.resolve(&clock));
    assert_eq!(resolve(&format!(" {}\r\n", text.to_ascii_uppercase())), resolve(text));
    if let Ok(count_by) = CountBy::new(text, text.len().is_multiple_of(2)) {
        assert!(!count_by.settings().concat().contains(['\0', '\n']));
    }
}
