//! The input is what probes say: a record on each line, with tabs between the fields. A first line
//! `inspect TOPIC` or `inspect TOPIC TARGET` says whose they are. Otherwise they are a health check's.

use serde_json::Value;

use crate::health::probing::Probes;
use crate::health::{Health, overview, schedule};
use crate::inspect;
use crate::logs::Clock;
use crate::script::Record;

const PARTS: [&str; 8] =
    ["os", "uptime", "load", "memory", "disks", "failed_units", "listening", "containers"];

fn probe(line: &str) -> &str {
    line.split('\t').nth(1).unwrap_or_default()
}

fn probes<'a>(lines: impl IntoIterator<Item = &'a str>) -> Probes {
    let printed = String::from_iter(lines.into_iter().map(|line| format!("{line}\n")));
    let mut probes = Probes::from_text(&printed);
    // The day before that zone skips an hour.
    let fields = ["1804939200", "-0500", "EST5EDT,M3.2.0,M11.1.0"].map(Into::into).into();
    probes.clock = Clock::new(&Record { fields, ..Record::default() }).unwrap();
    probes.booted = Some(probes.clock.now - 600);
    probes
}

fn report<'a>(lines: impl IntoIterator<Item = &'a str>) -> Value {
    let mut probes = probes(lines);
    let health = overview(&mut probes, &|_| true);
    serde_json::to_value(Health { unchecked: probes.into_unchecked(&|_| true), ..health }).unwrap()
}

pub fn check(input: &[u8]) {
    let printed = String::from_utf8_lossy(input);
    let lines = Vec::from_iter(printed.split('\n').filter(|line| !line.starts_with("clock")));
    match lines.first().and_then(|line| line.strip_prefix("inspect ")) {
        Some("schedule") => schedule::fuzzing::check(|| probes(lines.clone())),
        Some(subject) => check_topic(subject, lines),
        None => check_health(lines, PARTS[input.len() % PARTS.len()]),
    }
}

/// The order of the probes does not count, and those that were cut off do not pass for checked.
fn check_topic(subject: &str, mut lines: Vec<&str>) {
    let read = |lines: &[&str]| inspect::fuzzing::read(subject, probes(lines.to_vec()));
    let Some(whole) = read(&lines) else { return };
    lines.sort_by_key(|line| probe(line));
    assert_eq!(read(&lines).unwrap(), whole);
    lines.retain(|line| line.split('\t').next() != Some("end"));
    let cut = read(&lines).unwrap();
    assert!(!cut.unchecked.is_empty() || cut.services.is_none() && subject == "service");
}

/// Each part is given or named as unchecked, and no probe affects another.
fn check_health(mut lines: Vec<&str>, left_out: &str) {
    let whole = report(lines.clone());
    let unchecked = whole["unchecked"].as_array().unwrap();
    for part in PARTS {
        let is_named = unchecked.iter().any(|unchecked| unchecked["what"] == part);
        assert!(is_named || !whole[part].is_null(), "{part} is missing without a word");
        if part != "containers" {
            let succeeded = lines.iter().any(|line| line.starts_with(&format!("end\t{part}\t0")));
            assert!(is_named || succeeded, "{part} passes for checked, but its probe did not end");
        }
    }
    if let Some(load) = whole["load"].as_object() {
        assert!(["one", "five", "fifteen"].iter().all(|average| load[*average].is_number()));
    }

    let without = report(lines.iter().copied().filter(|line| probe(line) != left_out));
    for part in PARTS.into_iter().filter(|part| *part != left_out) {
        assert_eq!(without[part], whole[part], "{part} depends on {left_out}");
    }
    // The probes run side by side, so their lines come in any mix.
    lines.sort_by_key(|line| probe(line));
    assert_eq!(report(lines), whole, "the order of the probes counts");
}
