//! Reads what `sift.awk` prints of one log, and merges the logs by time.
//!
//! Each line is a letter, a number and a text. A time is in seconds, and negative if the line has none.
//!
//! | Letter | Number | Text |
//! |---|---|---|
//! | `1` | Its time | The first match |
//! | `M`, `C` | Its time | One of the last matches, or a line near one |
//! | `K` | A count | The line number of the newest of a shape, the shape and that line, with tabs between |
//! | `U` | The matches that could not be dated | The last of them |
//! | `Z` | The matches that only another zone puts in the window | How many seconds later it puts the last of them, and that line |
//! | `L` | The matches with no readable level | The last of them |
//! | `E` | | How many entries have a level, and how many have none |
//! | `O` | The matches that are our own lines | |
//! | `V` | The matches with nothing to be counted by | |
//! | `N` | The matches | |

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::found::{Kind, Logs};
use super::sources::Source;
use super::unrated::Unrated;
use crate::mask::Masker;
use crate::util::built_in;

const MAX_LINE: usize = 500;

struct Line {
    time: i64,
    is_match: bool,
    text: String,
}

#[derive(Default)]
pub(super) struct Sifted {
    first: Option<Line>,
    lines: Vec<Line>,
    /// By the number of the newest line.
    shapes: Vec<(u64, String, Kind)>,
    /// `None` if awk did not get to its end.
    pub matches: Option<u64>,
    pub undated: u64,
    pub last_undated: String,
    pub shifted: u64,
    /// With the seconds by which the other zone puts it later.
    pub last_shifted: (i64, String),
    pub unrated: Unrated,
    pub own: u64,
    pub valueless: u64,
}

pub(super) fn shown(prefix: &str, text: &str, masker: &mut Masker) -> String {
    format!("{prefix}{}", masker.line(text.trim_end_matches('\r'), MAX_LINE))
}

impl Sifted {
    /// `prefix` goes before each line.
    pub fn new(printed: &[u8], prefix: &str, masker: &mut Masker) -> Self {
        let mut sifted = Self::default();
        for row in String::from_utf8_lossy(printed).split('\n') {
            let mut fields = row.splitn(3, ' ');
            let (letter, number) =
                (fields.next(), fields.next().and_then(|it| it.parse::<i64>().ok()));
            let (Some(letter), Some(number), Some(text)) = (letter, number, fields.next()) else {
                continue;
            };
            // The host dates only the lines of files.
            let stamp =
                || Some(text.split(' ').next()?.parse::<jiff::Timestamp>().ok()?.as_second());
            let mut line = || Line {
                time: if number < 0 { stamp().unwrap_or(number) } else { number },
                is_match: letter != "C",
                text: shown(prefix, text, masker),
            };
            // So that no sum of them overflows.
            let count = number.unsigned_abs().min(1 << 40);
            match letter {
                "1" => sifted.first = Some(line()),
                "M" | "C" => sifted.lines.push(line()),
                "K" => {
                    let mut fields = text.splitn(3, '\t');
                    let [newest, shape, example] =
                        [(); 3].map(|()| fields.next().unwrap_or_default());
                    let kind = Kind { count, example: shown(prefix, example, masker) };
                    sifted.shapes.push((newest.parse().unwrap_or(0), undated_shape(shape), kind));
                }
                "U" => (sifted.undated, sifted.last_undated) = (count, shown(prefix, text, masker)),
                "Z" => {
                    let (shift, line) = text.split_once(' ').unwrap_or_default();
                    sifted.shifted = count;
                    sifted.last_shifted = (shift.parse().unwrap_or(0), shown(prefix, line, masker));
                }
                "L" => {
                    (sifted.unrated.count, sifted.unrated.last) =
                        (count, shown(prefix, text, masker))
                }
                "E" => sifted.unrated.add_entries(text.split(' ')),
                "O" => sifted.own = count,
                "V" => sifted.valueless = count,
                "N" => sifted.matches = Some(count),
                _ => {}
            }
        }
        sifted.shapes.sort_by_key(|(newest, ..)| *newest);
        sifted
    }
}

/// On the host, looking for these names in each line would take too long.
fn undated_shape(shape: &str) -> String {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        built_in(
            r"(?-u:\b)(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Tues|Wednes|Thurs|Satur)(?:day)?|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[AP]M)(?-u:\b)",
        )
    });
    NAME.replace_all(shape, "#").into_owned()
}

/// Fills in the lines, their count and their shapes.
pub(super) fn merge(logs: &mut Logs, parts: Vec<(&Source, Sifted)>, wanted: usize, context: usize) {
    let (mut all, mut first, mut kinds) = (Vec::new(), None::<Line>, HashMap::<_, Kind>::new());
    let (mut family, mut family_end) = ("", 0);
    for (source, mut sifted) in parts {
        logs.matches += sifted.matches.unwrap_or(0);
        for (_, shape, Kind { count, example }) in sifted.shapes {
            let kind = kinds.entry((&source.family, shape)).or_default();
            *kind = Kind { count: kind.count + count, example };
        }
        // A file without times stands where it was last written, but not before an older sibling.
        if std::mem::replace(&mut family, &source.family) != family {
            family_end = 0;
        }
        let known =
            sifted.first.iter().chain(&sifted.lines).map(|line| line.time).find(|&time| time >= 0);
        let mut time = known.unwrap_or(source.written.max(family_end));
        if let Some(line) =
            sifted.first.filter(|_| first.as_ref().is_none_or(|best| time < best.time))
        {
            first = Some(Line { time, ..line });
        }
        for line in &mut sifted.lines {
            time = time.max(line.time);
            (line.time, family_end) = (time, time);
        }
        all.append(&mut sifted.lines);
    }
    all.sort_by_key(|line| line.time);
    let mut matches = (0..all.len()).rev().filter(|&index| all[index].is_match);
    let oldest = matches.by_ref().take(wanted).last().unwrap_or(0);
    let start = oldest.saturating_sub(context).max(matches.next().map_or(0, |index| index + 1));
    logs.truncated = logs.matches > all[start..].iter().filter(|line| line.is_match).count() as u64;
    logs.content = all[start..].iter().flat_map(|line| [&line.text, "\n"]).collect();
    logs.times = all[start..].iter().map(|line| line.time).collect();
    logs.first = first.map(|line| line.text);
    logs.kinds = kinds.into_values().collect();
    logs.kinds.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.example.cmp(&b.example)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_the_journal_has_its_own_time() {
        let printed = b"M -1000000000000 1970-01-01T01:00:07+0100 snow shop: up\n";
        assert_eq!(Sifted::new(printed, "", &mut Masker::default()).lines[0].time, 7);
    }
}
