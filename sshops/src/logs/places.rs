//! Finds where in one line its own time may stand, as against the dates in its message.

use std::sync::LazyLock;

use regex::Regex;

use super::layouts::{DAY, LAYOUTS, Stamp};
use crate::util::built_in;

/// A time in a line's text starts within this many bytes.
const MAX_COLUMN: usize = 2000;
/// Fields that hold an entry's own time, the surest first.
#[rustfmt::skip]
const TIME_FIELDS: [&str; 19] = [
    "@timestamp", "time", "timestamp", "ts", "t", "t.$date", "@t", "__realtime_timestamp", "asctime",
    "time_iso8601", "time_local", "datetime", "date", "@time", "instant.epochsecond", "timemillis",
    "_time", "eventtime", "logtime",
];
/// Text before a time that is the line's own although it reads like a message: Rails' and auditd's.
const KNOWN_LEADS: [&str; 2] = [" for [0-9a-f.:]+ at ", "audit[(]"];

static KNOWN_LEAD: LazyLock<[Regex; 2]> =
    LazyLock::new(|| KNOWN_LEADS.map(|lead| built_in(&format!("{lead}$"))));
/// Zabbix's lines start so.
static PADDED_PROCESS: LazyLock<Regex> = LazyLock::new(|| built_in("^ +[0-9]+:20[0-9]{6}:[0-9]"));
static OBJECT: LazyLock<Regex> = LazyLock::new(|| built_in(r#"\{ *""#));
static KEY: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"(?:^|[ \t])([A-Za-z_@][-.0-9A-Za-z_]*)="?$"#));
static PROSE: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r#"(?:(?:^| )(?i:at|on|since|until|from|to|of|is|was|by|before|after|for|due|expires)|[A-Za-z]{2}[,:]? [a-z]{2,}):? +["'(]?$"#,
    )
});

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    /// The first time behind what this regex matches.
    Lead(String),
    /// Names with dots between them, from the outermost object in.
    Json(String),
    Logfmt(String),
}

/// How likely a time in some place is the line's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trust {
    /// At the line's start, or in a field that is named for it.
    Sure,
    Likely,
    /// It reads like part of the message.
    Doubtful,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Form {
    pub trust: Trust,
    pub place: Place,
    /// An index of [`LAYOUTS`].
    pub layout: usize,
}

impl Form {
    /// The start of its row for `times.awk`.
    pub fn row(&self) -> String {
        let (kind, place) = match &self.place {
            Place::Lead(lead) => ("lead", lead),
            Place::Json(path) => ("json", path),
            Place::Logfmt(key) => ("logfmt", key),
        };
        let layout = &LAYOUTS[self.layout];
        format!("{kind}`{place}`{}`{}", layout.regex, layout.order)
    }

    pub fn description(&self) -> String {
        let name = LAYOUTS[self.layout].name;
        match &self.place {
            Place::Lead(_) if self.trust == Trust::Sure => format!("{name} at the start"),
            Place::Lead(_) => format!("{name} within the line"),
            Place::Json(name_of_field) | Place::Logfmt(name_of_field) => {
                format!("{name} in the field {name_of_field}")
            }
        }
    }
}

/// The readings of the one time that is most likely the line's own. `03/04/2026` has two.
pub(super) fn own_times(line: &str, written: i64) -> Vec<(Form, Stamp)> {
    if line.starts_with([' ', '\t']) && !PADDED_PROCESS.is_match(line) {
        return Vec::new();
    }
    let object = OBJECT.find(line).map_or(line.len(), |found| found.start());
    // Less is better. Times in the text go by their position, and so does a record's first field.
    let mut found = Vec::new();
    let mut add = |at: usize, place_for: &dyn Fn(usize) -> Option<(Trust, Place)>| {
        for (layout, stamp) in LAYOUTS.iter().map(|it| it.read(&line[at..], written)).enumerate() {
            let Some((stamp, (trust, place))) = stamp.and_then(|it| Some((it, place_for(layout)?)))
            else {
                continue;
            };
            let field = match &place {
                Place::Lead(_) => None,
                Place::Json(name) | Place::Logfmt(name) => Some(rank_of_field(name)),
            };
            let is_unnamed = field.is_some_and(|rank| rank >= TIME_FIELDS.len());
            let rank =
                (trust == Trust::Doubtful, LAYOUTS[layout].lacks_date() && at > 1, is_unnamed);
            if trust == Trust::Sure || stamp.wall <= written + 2 * DAY {
                found.push((rank, at, field, Form { trust, place, layout }, stamp));
            }
        }
    };
    let bytes = line.as_bytes();
    for at in 0..object.min(MAX_COLUMN) {
        let starts_time = bytes[at].is_ascii_digit() || b"@ADEFIJMNOSTW".contains(&bytes[at]);
        if starts_time && (at == 0 || !bytes[at - 1].is_ascii_alphanumeric()) {
            add(at, &|layout| place_behind(&line[..at], layout));
        }
    }
    for (path, at) in json_values(&line[object..]) {
        add(object + at, &|layout| {
            Some((trust_in_field(&path, layout)?, Place::Json(path.clone())))
        });
    }
    let Some((rank, first, field)) = found.iter().map(|it| (it.0, it.1, it.2)).min() else {
        return Vec::new();
    };
    let fields = found.iter().filter(|it| it.0 == rank && field.is_some());
    let best = fields.filter_map(|it| Some((it.2?, it.1))).min().map_or(first, |(_, at)| at);
    found.into_iter().filter(|it| (it.0, it.1) == (rank, best)).map(|it| (it.3, it.4)).collect()
}

fn rank_of_field(name: &str) -> usize {
    let known = TIME_FIELDS.iter().position(|known| known.eq_ignore_ascii_case(name));
    known.unwrap_or(TIME_FIELDS.len() + name.matches('.').count())
}

fn trust_in_field(name: &str, layout: usize) -> Option<Trust> {
    let lower = name.to_ascii_lowercase();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.@$".contains(c));
    Some(match rank_of_field(name) < TIME_FIELDS.len() {
        _ if !is_plain || LAYOUTS[layout].lacks_date() => return None,
        true => Trust::Sure,
        false if lower.contains("timestamp") || lower.contains("timeunix") => Trust::Likely,
        false => Trust::Doubtful,
    })
}

fn place_behind(before: &str, layout: usize) -> Option<(Trust, Place)> {
    let escaped = |c: char| if r"\^[]".contains(c) { format!(r"\{c}") } else { format!("[{c}]") };
    let is_mark = |c: char| c.is_ascii_punctuation() && c != '`';
    if before.len() <= 2 && before.chars().all(is_mark) {
        return Some((
            Trust::Sure,
            Place::Lead(format!("^{}", String::from_iter(before.chars().map(escaped)))),
        ));
    }
    if let Some(known) = KNOWN_LEAD.iter().position(|lead| lead.is_match(before)) {
        return Some((Trust::Likely, Place::Lead(KNOWN_LEADS[known].to_owned())));
    }
    if let Some(key) = KEY.captures(before) {
        return Some((trust_in_field(&key[1], layout)?, Place::Logfmt(key[1].to_owned())));
    }
    let words = before.trim_end_matches([' ', '\t']);
    let gap = if words.len() < before.len() { "[ \t]+" } else { "" };
    let lead = match words.chars().next_back()? {
        c if gap.is_empty() && !"[(<\"',|:>;]".contains(c) => return None,
        '0'..='9' => "[0-9]".to_owned(),
        'A'..='Z' => "[A-Z]".to_owned(),
        'a'..='z' => "[a-z]".to_owned(),
        c if is_mark(c) => escaped(c),
        _ => return None,
    };
    let (layout, has_letters) = (&LAYOUTS[layout], before.contains(char::is_alphabetic));
    // Behind other words, a time of day is rather the end of a date that is not understood.
    if layout.lacks_date() && before.contains(|c: char| c.is_ascii_digit()) {
        let is_process = words.bytes().all(|byte| byte.is_ascii_digit());
        return is_process.then(|| (Trust::Likely, Place::Lead(format!("^[0-9]+{gap}"))));
    }
    let is_doubtful = layout.is_number() && has_letters || PROSE.is_match(before);
    Some((if is_doubtful { Trust::Doubtful } else { Trust::Likely }, Place::Lead(lead + gap)))
}

/// The path and the start of each string or number in an object, which may be cut short.
fn json_values(text: &str) -> Vec<(String, usize)> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| built_in(r#""((?:[^"\\]|\\.)*)"( *:)?|[{}]|[0-9][0-9.]*"#));
    let (mut path, mut values) = (Vec::new(), Vec::new());
    for token in TOKEN.captures_iter(text) {
        match (&token[0], token.get(1)) {
            ("{", ..) => path.push(""),
            ("}", ..) if path.len() == 1 => break,
            ("}", ..) => _ = path.pop(),
            (_, Some(key)) if token.get(2).is_some() => {
                path.pop();
                path.push(key.as_str());
            }
            (_, string) => {
                let value = string.or(token.get(0)).filter(|_| path.len() <= 5);
                values.extend(value.map(|value| (path.join("."), value.start())));
            }
        }
    }
    values
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_date_in_the_message_never_hides_the_lines_own(
            own in r#"(|\[|\[INFO\] \[main\] |web-1  \| |\{"ts":"|time=)2026-03-04T05:06:07Z"?"#,
            message in r#"( |é|\[|\{"|"|,|at |time=|"created_at":"|2024-01-01 00:00:00|Jan  1 00:00:00|1700000000){0,8}"#,
        ) {
            let found = super::own_times(&format!("{own}\" {message}"), 1_800_000_000);
            assert_eq!(Vec::from_iter(found.iter().map(|(_, stamp)| stamp.wall)), [1_772_600_767]);
        }
    }
}
