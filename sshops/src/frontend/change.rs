//! The results of changes and undos, as bounded text.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::repeats::fold_repeats;
use super::{ErrorReport, Wording, fit, name_of};
use crate::Hint;
use crate::change::{ChangeInfo, Changes, Group, Rollout, SetAside, Split, State, Step};
use crate::text::{printable, printable_lines, timestamp};

#[derive(Serialize, JsonSchema)]
pub struct ChangeReport {
    pub id: String,
    /// What must be done next, if the fleet is split or sshd has moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
    pub groups: Vec<ChangeGroup>,
}

#[derive(Serialize, JsonSchema)]
pub struct ChangeGroup {
    pub hosts: Vec<String>,
    pub state: State,
    pub diff: String,
    pub failed_step: Option<Step>,
    pub output: String,
    pub covered: Vec<String>,
    pub set_aside: Vec<SetAside>,
    pub why: Vec<String>,
    pub unchecked: Vec<String>,
    pub message: String,
    /// In seconds since the epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverts_at: Option<u64>,
    /// Why the hosts were left untouched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorReport>,
    #[serde(skip)]
    pub succeeded: bool,
}

impl ChangeReport {
    /// The diffs and outputs of all groups share `cap` bytes.
    pub fn new(rollout: Rollout, wording: &Wording, cap: usize) -> Self {
        let share = cap / rollout.groups.len().max(1);
        let split = rollout.split.iter().map(|split| split_notice(split, &rollout.id, wording));
        let notices = Vec::from_iter(split.chain(port_notices(&rollout.groups)));
        let notice = Some(notices.join(". ")).filter(|it| !it.is_empty());
        let groups = rollout.groups.into_iter().map(|Group { hosts, mut outcome }| {
            fit_set_aside(&mut outcome.set_aside, share / 4, &mut outcome.unchecked);
            if fit(&mut outcome.why, share / 2, String::len) {
                outcome.unchecked.push("why: more lines than fit".to_owned());
            }
            let error = outcome.error.as_ref().map(|error| wording.report(error));
            let for_output = (share / 2).max(share.saturating_sub(outcome.diff.len()));
            let output = end_of(&outcome.output, for_output);
            ChangeGroup {
                hosts,
                succeeded: outcome.succeeded(),
                state: outcome.state,
                diff: cut_diff(outcome.diff, share.saturating_sub(output.len())),
                failed_step: outcome.failed_step,
                output,
                covered: outcome.covered,
                set_aside: outcome.set_aside,
                why: outcome.why,
                unchecked: outcome.unchecked,
                message: error.as_ref().map_or(outcome.message, |error| error.message.clone()),
                reverts_at: outcome.reverts_at,
                error: error.map(|error| ErrorReport { host: None, ..error }),
            }
        });
        Self { id: rollout.id, notice, split: rollout.split, groups: groups.collect() }
    }

    pub fn succeeded(&self) -> bool {
        self.groups.iter().all(|group| group.succeeded)
    }

    pub fn first_line(&self) -> String {
        let notice = self.notice.iter().map(|notice| format!(": {notice}"));
        printable(&format!("change {}{}", self.id, String::from_iter(notice)))
    }

    pub fn text(&self) -> String {
        let groups =
            self.groups.iter().map(|group| format!("\n{}\n{}", group.heading(), group.body()));
        format!("{}{}", self.first_line(), String::from_iter(groups).trim_end())
    }
}

fn split_notice(
    Split { kept, unchanged, unsure, without }: &Split,
    id: &str,
    wording: &Wording,
) -> String {
    let sides = [
        ("kept on", kept),
        ("already so on", unchanged),
        ("uncertain on", unsure),
        ("not on", without),
    ];
    let sides = sides
        .iter()
        .filter(|it| !it.1.is_empty())
        .map(|(how, hosts)| format!("{how} {}", hosts.join(", ")));
    let verb =
        if kept.len() + unchanged.len() == 0 || without.is_empty() { "may be" } else { "is" };
    let state = format!("the fleet {verb} split: {}", Vec::from_iter(sides).join("; "));
    let hosts = [&kept[..], unsure].concat();
    match (wording.hint)(&Hint::Undo { hosts: hosts.clone(), id: id.to_owned() }) {
        Some(undo) if !hosts.is_empty() => {
            format!("{state}. Mend the cause and repeat this call, or {undo}")
        }
        _ => format!("{state}. Mend the cause and repeat this call"),
    }
}

fn port_notices(groups: &[Group]) -> impl Iterator<Item = String> {
    let mut by_port = BTreeMap::<u16, Vec<String>>::new();
    for group in groups {
        group
            .outcome
            .new_port
            .into_iter()
            .for_each(|port| by_port.entry(port).or_default().extend(group.hosts.clone()));
    }
    by_port.into_iter().map(|(port, hosts)| {
        format!("sshd has moved, so the SSH config needs `Port {port}` for {}", hosts.join(", "))
    })
}

impl ChangeGroup {
    pub fn heading(&self) -> String {
        let step = self.failed_step.map(|step| format!(", failed at {}", name_of(step)));
        format!("== {}: {}{}", self.hosts.join(", "), name_of(self.state), step.unwrap_or_default())
    }

    /// Whole lines, or nothing.
    pub fn body(&self) -> String {
        let kind = self.error.as_ref().map(|error| format!("error[{}]: ", error.kind));
        let parts = [
            Some(kind.unwrap_or_default() + &self.message),
            self.reverts_at.map(|at| format!("reverts_at: {}", timestamp(at))),
            (self.state == State::Planned && !self.covered.is_empty())
                .then(|| format!("covered: {}", printable(&self.covered.join(", ")))),
            (!self.why.is_empty()).then(|| format!("why:\n  {}", self.why.join("\n  "))),
            Some(Vec::from_iter(self.set_aside.iter().map(set_aside_line)).join("\n")),
            Some(self.diff.clone()),
            (!self.output.is_empty()).then(|| format!("output:\n{}", fold_repeats(&self.output))),
            unchecked_line(&self.unchecked),
        ];
        let parts = parts.into_iter().flatten().filter(|part| !part.is_empty());
        parts.map(|part| printable_lines(part.strip_suffix('\n').unwrap_or(&part)) + "\n").collect()
    }
}

fn set_aside_line(entry: &SetAside) -> String {
    printable(&format!("set aside: {} is now {}", entry.path, entry.kept_at))
}

fn fit_set_aside(entries: &mut Vec<SetAside>, cap: usize, unchecked: &mut Vec<String>) {
    let (total, last) = (entries.len(), entries.last().map(|last| printable(&last.kept_at)));
    if fit(entries, cap, |entry| set_aside_line(entry).len()) {
        let (more, last) = (total - entries.len(), last.unwrap_or_default());
        unchecked.push(format!("{more} more are set aside, the last as {last}"));
    }
}

fn unchecked_line(unchecked: &[String]) -> Option<String> {
    (!unchecked.is_empty()).then(|| format!("[unchecked: {}]", unchecked.join("; ")))
}

/// At most `cap` bytes of it, and then a line that says so.
pub fn cut_diff(mut diff: String, cap: usize) -> String {
    if diff.len() > cap {
        diff.truncate(diff.floor_char_boundary(cap));
        diff += "\n[diff truncated]\n";
    }
    diff
}

fn end_of(output: &str, cap: usize) -> String {
    match output.ceil_char_boundary(output.len().saturating_sub(cap)) {
        0 => output.to_owned(),
        cut => format!("[{cut} earlier bytes left out]\n{}", &output[cut..]),
    }
}

/// Keeps the newest changes, and as much of the rest, as fit in `cap` bytes.
pub fn fit_changes(mut found: Changes, cap: usize) -> Changes {
    found.diff = found.diff.map(|diff| cut_diff(diff, cap));
    fit_set_aside(&mut found.set_aside, cap / 4, &mut found.unchecked);
    let total = found.changes.len();
    found.changes.reverse();
    if total > 1 && fit(&mut found.changes, cap, |change| change_line(change).len()) {
        found.unchecked.push(format!("{} older changes", total - found.changes.len()));
    }
    found.changes.reverse();
    found
}

fn change_line(change: &ChangeInfo) -> String {
    let parts = [
        Some(format!("{} {} {}", change.id, name_of(change.state), timestamp(change.started))),
        change.user.as_ref().map(|user| format!("as {user}")),
        change.reverts_at.map(|at| format!("reverts_at {}", timestamp(at))),
        (!change.paths.is_empty()).then(|| change.paths.join(", ")),
        change.command.as_ref().map(|command| format!("$ {command}")),
        change.message.as_ref().map(|message| format!("({})", message.replace('\n', " "))),
    ];
    printable(&Vec::from_iter(parts.into_iter().flatten()).join("  "))
}

pub fn changes_text(found: &Changes) -> String {
    let lines = (found.changes.iter().map(change_line))
        .chain(
            (found.changes.is_empty() && found.unchecked.is_empty()).then(|| "no changes".into()),
        )
        .chain(
            found.set_aside.iter().map(|entry| format!("{} {}", entry.id, set_aside_line(entry))),
        )
        .chain(found.diff.iter().map(|diff| diff.strip_suffix('\n').unwrap_or(diff).to_owned()))
        .chain(unchecked_line(&found.unchecked));
    printable_lines(&Vec::from_iter(lines).join("\n"))
}
