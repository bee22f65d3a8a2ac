//! The ways in which programs write a time. `times.awk` reads one in the same steps.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, date};
use jiff::tz::Offset;
use regex::Regex;

use crate::util::built_in;

pub(crate) const DAY: i64 = 86_400;

/// A name, and an extended regular expression with [`FIELDS`] that ends before the seconds. Those follow in
/// the same way in all, and then perhaps a fraction, AM or PM, a zone and a year. Where two fit a log equally
/// well, the earlier is taken. `tests/library/log_samples.txt` has lines for each.
const TABLE: [(&str, &str); 21] = [
    ("year-month-day", "%Y[-/.]%n[-/.]%e[-T_:,\" \t]+%k:%M:?"),
    ("day month year", "%a%e[-/ ]%b[-/ ]%Y[:, ]+%k:%M:"),
    ("month day year", "%a%b +%e,? %Y,? +%k:%M:"),
    ("month day", "%a%b +%e %k:%M:"),
    ("year month day", "%Y[-/ ]%b[-/ ]%e %k:%M:"),
    ("day/month/year", "%e[-/.]%n[-/.]%Y[-T:, \t]+%k:%M:?"),
    ("month/day/year", "%n[-/.]%e[-/.]%Y[-T:, \t]+%k:%M:?"),
    ("yy/mm/dd", "%y[-/.]%m[-/.]%d[, ]+%k:%M:"),
    ("dd/mm/yy", "%e[-/.]%n[-/.]%y[, ]+%k:%M:"),
    ("mm/dd/yy", "%n[-/.]%e[-/.]%y[, ]+%k:%M:"),
    ("yyyymmdd", "[IWEF]?%Y%m%d[-T_ ]%k:%i:"),
    ("yyyymmdd hhmmss", "%Y%m%d[-T_.: ]%H%M"),
    ("yymmdd", "%y%m%d +%k:%M:"),
    ("yymmdd hhmmss", "%y%m%d %H%M"),
    ("glog's mmdd", "[IWEF]%m%d %H:%M:"),
    ("mm-dd", "%m[-/.]%d %H:%M:"),
    ("dd-mm", "%d[-/.]%m %H:%M:"),
    ("year-day", "%Y-%jT%H:%M:"),
    ("Unix time", "%E"),
    ("TAI64N", "@40000000%T"),
    ("time of day", "%H:%M:"),
];

/// A field's code, its regex, and what it gives.
const FIELDS: [(&str, &str, &str); 15] = [
    ("%Y", "[12][09][0-9][0-9]", "Y"),
    ("%y", "[0-9][0-9]", "y"),
    ("%m", "[01][0-9]", "m"),
    ("%n", "[01]?[0-9]", "m"),
    ("%b", "[ADFJMNOS][a-z][a-z]+", "b"),
    ("%d", "[0-3][0-9]", "d"),
    ("%e", "[0-3]?[0-9]", "d"),
    ("%j", "[0-3][0-9][0-9]", "j"),
    ("%a", "([MTWFS][a-z][a-z]+,? +)?", ""),
    ("%H", "[0-2][0-9]", "H"),
    ("%k", "[0-2]?[0-9]", "H"),
    ("%M", "[0-5][0-9]", "M"),
    ("%i", "[0-5]?[0-9]", "M"),
    ("%E", "[12][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]", "E"),
    ("%T", "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]", "T"),
];
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

pub(super) static LAYOUTS: LazyLock<Vec<Layout>> =
    LazyLock::new(|| TABLE.iter().map(|(name, template)| Layout::new(name, template)).collect());

static SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    built_in(concat!(
        r"^(?:(?<second>[0-9]{1,2})(?:[.,:][0-9]+)?)?(?:(?:[^ -~]+| )?(?<half>[AP])M\b)?",
        r"(?: ?(?:GMT|UTC)?(?<sign>[-+])(?<hours>0[0-9]|1[0-4])(?::?(?<minutes>00|30|45))?\b",
        r"| ?(?<name>[A-Z][-+/_0-9A-Za-z]*))?(?: (?<year>(?:19|20)[0-9]{2})\b)?",
    ))
});

pub(super) struct Layout {
    pub name: &'static str,
    /// Without intervals, which some awks lack.
    pub regex: String,
    /// A letter for each field.
    pub order: String,
    anchored: Regex,
}

/// A time as a line gives it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stamp {
    /// In seconds, counted as if it were UTC.
    pub wall: i64,
    pub offset: Option<i32>,
    /// The word behind it, which may be a zone's name.
    pub word: String,
    pub lacks_year: bool,
}

impl Layout {
    fn new(name: &'static str, template: &str) -> Self {
        let regex =
            FIELDS.iter().fold(template.to_owned(), |it, (code, by, _)| it.replace(code, by));
        let field = |at: usize| FIELDS.iter().find(|(code, ..)| template[at..].starts_with(code));
        let order = template.match_indices('%').filter_map(|(at, _)| Some(field(at)?.2)).collect();
        Self { name, anchored: built_in(&format!("^(?:{regex})")), regex, order }
    }

    pub fn is_number(&self) -> bool {
        self.order == "E"
    }

    pub fn is_absolute(&self) -> bool {
        self.is_number() || self.order == "T"
    }

    pub fn lacks_date(&self) -> bool {
        self.order == "HM"
    }

    /// The time that `text` starts with. A year or day that it lacks is the last that fits a log which was
    /// last `written` then, by the wall clock.
    pub fn read(&self, text: &str, written: i64) -> Option<Stamp> {
        let (mut head, rest) = text.split_at(self.anchored.find(text)?.end());
        let absolute =
            |wall| Some(Stamp { wall, offset: Some(0), word: String::new(), lacks_year: false });
        match &*self.order {
            "E" if digits(rest).is_multiple_of(3) && digits(rest) <= 9 => {
                return absolute(head.parse().ok()?);
            }
            "E" => return None,
            "T" => return absolute(i64::from_str_radix(head.get(9..)?, 16).ok()? - 10),
            _ => {}
        }
        let (mut year, mut month, mut day, mut hour, mut minute) = (None, 1, 1, 0, 0);
        let mut later_days = 0;
        for field in self.order.chars() {
            let value =
                if field == 'b' { take_month(&mut head) } else { take_number(&mut head, field) }?;
            match field {
                'Y' => year = Some(value),
                'y' => year = Some(value + if value < 69 { 2000 } else { 1900 }),
                'm' | 'b' => month = value,
                'd' => day = value,
                'j' => later_days = i64::from(value) - 1,
                'H' => hour = value,
                _ => minute = value,
            }
        }
        let suffix = SUFFIX.captures(rest)?;
        let number = |name| suffix.name(name).and_then(|it| it.as_str().parse::<i16>().ok());
        if let Some(half) = suffix.name("half") {
            hour = hour % 12 + if half.as_str() == "P" { 12 } else { 0 };
        }
        let second = number("second").or(Some(0).filter(|_| self.regex.ends_with('?')))?;
        let clock = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
        let in_year = |year| Some(midnight(Date::new(year, month as i8, day as i8).ok()?) + clock);
        let year = year.or(number("year").filter(|_| self.order.contains('b')));
        let wall = match year {
            _ if hour > 23 => return None,
            _ if self.lacks_date() => written + 120 - (written + 120 - clock).rem_euclid(DAY),
            Some(year) => in_year(year)? + later_days * DAY,
            None => {
                let last = Offset::UTC.to_datetime(Timestamp::from_second(written).ok()?).year();
                let mut years = (last - 8..=last + 1).rev().filter_map(in_year);
                years.find(|&wall| wall <= written + 2 * DAY)?
            }
        };
        let offset = number("hours").map(|hours| {
            let seconds = i32::from(hours) * 3600 + i32::from(number("minutes").unwrap_or(0)) * 60;
            if &suffix["sign"] == "-" { -seconds } else { seconds }
        });
        Some(Stamp {
            wall,
            offset,
            word: suffix.name("name").map_or("", |it| it.as_str()).to_owned(),
            lacks_year: year.is_none(),
        })
    }
}

fn midnight(day: Date) -> i64 {
    day.duration_since(date(1970, 1, 1)).as_secs()
}

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn take_number(text: &mut &str, field: char) -> Option<i16> {
    let from = text.trim_start_matches(|c: char| !c.is_ascii_digit());
    let most = match field {
        'Y' => 4,
        'j' => 3,
        _ => 2,
    };
    let (number, rest) = from.split_at(digits(from).min(most));
    *text = rest;
    number.parse().ok()
}

fn take_month(text: &mut &str) -> Option<i16> {
    let found = (1..).zip(MONTHS).filter_map(|(month, name)| Some((text.find(name)?, month)));
    let (at, month) = found.min()?;
    *text = &text[at + 3..];
    Some(month)
}
