//! Runs a script of probes, and sorts what they say. The host's side is `probing.sh`.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::timeout_at;

use super::Unchecked;
use crate::Host;
use crate::error::{Result, bail};
use crate::logs::{Clock, JOURNAL};
use crate::mask::Masker;
use crate::script::{Printed, Record, Script, Source};
use crate::util::deadline;

const MAX_OUTPUT: usize = 8 << 20;
/// An overloaded host gets this much longer, while its probes keep answering.
const GRACE: Duration = Duration::from_secs(10);
const MAX_REASONS: usize = 3;
/// More than `probing.sh` keeps of a line.
const MASKED_LINE: usize = 4096;
pub(crate) const HIDDEN: &str = "(hidden by the policy)";
pub(crate) const REFUSED: &str = "some are refused by the policy";

const LOGINS: &[&str] =
    &[JOURNAL, "/var/log/auth.log", "/var/log/authlog", "/var/log/secure", "/var/log/messages"];
/// The fixed files that a probe reads. Those that it finds on the host are judged in its answer.
const OPENED: [(&str, &[&str]); 14] = [
    ("log", &[JOURNAL]),
    ("oom_kills", &[JOURNAL]),
    ("unit_events", &[JOURNAL]),
    ("failed_logins", LOGINS),
    ("logins", LOGINS),
    ("sudo", LOGINS),
    (
        "cron_log",
        &[JOURNAL, "/var/log/cron", "/var/log/cron.log", "/var/log/syslog", "/var/log/messages"],
    ),
    ("sshd", &["/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d/*.conf"]),
    (
        "sudoers",
        &["/etc/sudoers", "/etc/sudoers.d/*", "/etc/doas.conf", "/etc/group", "/etc/passwd"],
    ),
    ("renewal", &["/etc/letsencrypt/renewal/*.conf", "/etc/crontab", "/etc/cron.d/*"]),
    ("fstab", &["/etc/fstab"]),
    ("packages", &["/var/log/dpkg.log", "/var/lib/rpm", "/lib/apk/db/installed"]),
    ("resolvers", &["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"]),
    ("hosts_file", &["/etc/hosts"]),
];

/// Says whether the policy lets a result show this file's name or content.
pub(crate) type MayRead<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// The host leaves out the probes whose files the policy refuses.
pub(crate) fn script(name: &str, probes: &Source, may_read: MayRead<'_>) -> Script {
    let refused = OPENED.iter().filter(|(_, paths)| !paths.iter().all(|path| may_read(path)));
    Script::new(name, probes).arg(Vec::from_iter(refused.map(|(name, _)| *name)).join(" "))
}

/// What the probes have said when they end, or when none has spoken for `limit`.
pub(crate) async fn run(host: &Host, script: Script, limit: Duration) -> Result<Probes> {
    let longest = limit + GRACE;
    let mut running = script.timeout(longest + Duration::from_secs(25)).spawn(&host.peer).await?;
    // The clock starts only now, so that a slow rc file does not use up the probes' time.
    let (until, mut size, mut clock) = (deadline(longest), 0, None::<Record>);
    let mut probes = Probes::new(format!("it gave no answer within {} s", limit.as_secs()));
    probes.masker = host.peer.placeholder_masker().for_reports();
    while let Ok(next) = timeout_at(until.min(deadline(limit)), running.next()).await
        && let Some(printed) = next?
    {
        size += match &printed {
            Printed::Record(record) => record.fields.iter().map(|field| field.len() + 32).sum(),
            Printed::Body(body) => body.len(),
        };
        if size > MAX_OUTPUT {
            probes.why_unfinished = "it was cut, since the probes printed too much".to_owned();
            break;
        }
        match printed {
            // Only this one has a body.
            Printed::Record(record) if record.kind == "clock" => clock = Some(record),
            Printed::Body(body) => clock.iter_mut().for_each(|clock| clock.body.extend(&body)),
            Printed::Record(record) => {
                clock.take().into_iter().chain([record]).for_each(|it| probes.add(it))
            }
        }
    }
    if size == 0 {
        bail!(Timeout, "no probe gave an answer within {} s", limit.as_secs());
    }
    Ok(probes)
}

/// Whether a free text, such as a complaint or a command, holds a path that the policy refuses.
pub(crate) fn names_refused(text: &str, may_read: MayRead<'_>) -> bool {
    let ends = |at: usize| {
        text[at..].match_indices([' ', '\'', '"', ':', ';']).map(move |(end, _)| at + end)
    };
    let is_start =
        |at: &usize| !text[..*at].ends_with(|c: char| c.is_alphanumeric() || "/._-".contains(c));
    let mut starts = text.match_indices('/').map(|(at, _)| at).filter(is_start);
    // A name may hold a few spaces.
    starts.any(|at| ends(at).chain([text.len()]).take(4).any(|end| !may_read(&text[at..end])))
}

#[derive(Default)]
struct Probe {
    lines: Vec<String>,
    complaints: Vec<String>,
    gaps: Vec<String>,
    /// `None` if it never finished.
    succeeded: Option<bool>,
}

/// Each probe gives a value or a reason, and its stderr is never its data.
pub(crate) struct Probes {
    pub clock: Clock,
    /// In seconds since 1970.
    pub booted: Option<i64>,
    by_name: BTreeMap<String, Probe>,
    unchecked: Vec<Unchecked>,
    why_unfinished: String,
    pub masker: Masker,
}

impl Probes {
    pub fn new(why_unfinished: String) -> Self {
        let (by_name, unchecked, masker) = Default::default();
        Self { clock: Clock::default(), booted: None, by_name, unchecked, why_unfinished, masker }
    }

    pub fn add(&mut self, record: Record) {
        match &*record.kind {
            "clock" => match Clock::new(&record) {
                Ok(clock) => self.clock = clock,
                Err(_) => self
                    .note("clock", "the host's time was not understood, so this machine's is used"),
            },
            "uptime" => {
                let uptime = record.text(0).split('.').next().and_then(|it| it.parse::<u32>().ok());
                self.booted = uptime.map(|uptime| self.clock.now - i64::from(uptime));
            }
            _ => self.add_to_probe(&record),
        }
    }

    fn add_to_probe(&mut self, record: &Record) {
        let (name, mut text) = (record.text(0), record.text(1));
        // Here, since readers cut it. A placeholder would hide the mistakes in a cron job, so `Plan` masks those.
        if self.masker.has_placeholders() && !name.starts_with("cron") {
            let fields = text.split('\t').map(|field| self.masker.line(field, MASKED_LINE));
            text = Vec::from_iter(fields).join("\t");
        }
        let probe = self.by_name.entry(name).or_default();
        match &*record.kind {
            "line" => probe.lines.push(text),
            "complaint" => probe.complaints.push(text.trim().to_owned()),
            "gap" => probe.gaps.push(text),
            "end" => probe.succeeded = Some(text == "0"),
            _ => {}
        }
    }

    /// From a record on each line, with tabs between its kind, its probe and its text.
    #[cfg(any(fuzzing, test))]
    pub fn from_text(text: &str) -> Self {
        let mut probes = Self::new("it gave no answer".to_owned());
        for mut fields in text.split('\n').map(|line| line.splitn(3, '\t').map(str::to_owned)) {
            let kind = fields.next().unwrap_or_default();
            probes.add(Record { kind, fields: fields.map(Into::into).collect(), body: Vec::new() });
        }
        probes
    }

    /// Whether the host began this probe, and it has not been read yet.
    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn has_ended(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|probe| probe.succeeded.is_some())
    }

    /// What follows `prefix` in the names of probes.
    pub fn names_behind(&self, prefix: &str) -> Vec<String> {
        self.by_name.keys().filter_map(|name| name.strip_prefix(prefix)).map(String::from).collect()
    }

    /// What a probe printed, even if it then failed.
    pub fn printed(&self, name: &str) -> &[String] {
        self.by_name.get(name).map_or(&[], |probe| &probe.lines)
    }

    pub fn note(&mut self, what: &'static str, reason: impl Into<String>) {
        let unchecked = Unchecked { what, reason: reason.into() };
        if !self.unchecked.contains(&unchecked) {
            self.unchecked.push(unchecked);
        }
    }

    /// Keeps the first `most`, and notes how many `others` are left out.
    pub fn cut<T>(&mut self, what: &'static str, all: &mut Vec<T>, most: usize, others: &str) {
        if all.len() > most {
            self.note(what, format!("{} {others} are not listed", all.len() - most));
            all.truncate(most);
        }
    }

    pub fn is_noted(&self, what: &str) -> bool {
        self.unchecked.iter().any(|unchecked| unchecked.what == what)
    }

    /// The value of the probe `name`, or why there is none. What a value may lack is noted for `what`.
    pub fn value<T>(
        &mut self,
        name: &str,
        what: &'static str,
        parse: impl FnOnce(&[&str]) -> Option<T>,
    ) -> Result<T, String> {
        let Probe { lines, mut complaints, mut gaps, succeeded } =
            self.by_name.remove(name).unwrap_or_default();
        gaps.dedup();
        if gaps.len() > MAX_REASONS {
            let more = gaps.len() - MAX_REASONS;
            gaps.splice(MAX_REASONS.., [format!("and {more} more")]);
        }
        gaps.into_iter().for_each(|gap| self.note(what, gap));
        complaints.truncate(MAX_REASONS);
        let complaint = (!complaints.is_empty()).then(|| format!("{:.300}", complaints.join("; ")));
        match (succeeded, complaint) {
            (None, _) => return Err(self.why_unfinished.clone()),
            (Some(false), None) => return Err("it failed without a word".to_owned()),
            (Some(succeeded), Some(complaint)) if !succeeded || lines.is_empty() => {
                return Err(complaint);
            }
            (_, Some(complaint)) => self.note(what, complaint),
            (_, None) => {}
        }
        let why =
            if lines.is_empty() { "it printed nothing" } else { "its output was not understood" };
        parse(&Vec::from_iter(lines.iter().map(String::as_str))).ok_or_else(|| why.to_owned())
    }

    /// Gives `None` only with an entry in `unchecked`.
    pub fn read<T>(
        &mut self,
        what: &'static str,
        parse: impl FnOnce(&[&str]) -> Option<T>,
    ) -> Option<T> {
        self.value(what, what, parse).map_err(|reason| self.note(what, reason)).ok()
    }

    /// For a probe that prints an item on each line. Lines that are none are counted in `unchecked`.
    pub fn each<T>(
        &mut self,
        what: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<Vec<T>> {
        let (items, missed) = self.read(what, |lines| {
            let items = Vec::from_iter(lines.iter().copied().filter_map(&parse));
            let missed = lines.len() - items.len();
            (missed == 0 || !items.is_empty()).then_some((items, missed))
        })?;
        if missed > 0 {
            self.note(what, format!("{missed} of its lines were not understood"));
        }
        Some(items)
    }

    pub fn lines(&mut self, what: &'static str) -> Option<Vec<String>> {
        self.each(what, |line| Some(format!("{line:.300}")))
    }

    /// A program's complaint may name any file.
    pub fn into_unchecked(self, may_read: MayRead<'_>) -> Vec<Unchecked> {
        let mut all = self.unchecked;
        for unchecked in all.iter_mut().filter(|it| names_refused(&it.reason, may_read)) {
            unchecked.reason = REFUSED.to_owned();
        }
        all.dedup();
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(said: &str) -> (Option<Vec<u8>>, Vec<String>) {
        let mut probes = Probes::from_text(said);
        let numbers = probes.each("n", |line| line.parse().ok());
        let unchecked = probes.into_unchecked(&|path| !path.starts_with("/my secret"));
        (numbers, unchecked.into_iter().map(|it| it.reason).collect())
    }

    #[test]
    fn a_probe_gives_a_value_or_a_reason() {
        for (said, value, reason) in [
            ("end\tn\t0", Some(vec![]), None),
            ("line\tn\t1", None, Some("it gave no answer")),
            ("line\tn\t1\nend\tn\t1", None, Some("it failed without a word")),
            ("complaint\tn\t7\nend\tn\t0", None, Some("7")),
            ("line\tn\t1\ncomplaint\tn\t7\nend\tn\t0", Some(vec![1]), Some("7")),
            ("line\tn\tx\nend\tn\t0", None, Some("its output was not understood")),
            (
                "line\tn\t1\nline\tn\tx\nend\tn\t0",
                Some(vec![1]),
                Some("1 of its lines were not understood"),
            ),
        ] {
            assert_eq!(numbers(said), (value, Vec::from_iter(reason.map(String::from))), "{said}");
        }
    }

    #[test]
    fn a_complaint_names_no_file_that_the_policy_refuses() {
        assert_eq!(numbers("complaint\tn\tcat: '/my secret': denied\nend\tn\t1").1, [REFUSED]);
    }
}
