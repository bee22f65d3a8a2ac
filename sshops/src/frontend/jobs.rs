//! A job and a page of its log, as text.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::highlights::{ERROR_HINTS, Highlight, Highlighter, MAX_HIGHLIGHTS, choose};
use super::{Cap, Optional, Recorder, Store, fit, name_of};
use crate::jobs::{ENDS_AT_LOGOUT, GetStatus, Job, JobInfo, JobState, ROOT};
use crate::mask::Masker;
use crate::{Host, Result, text};

/// The least of a long log's end that is shown, even if it has been shown before.
const REMINDER: usize = 300;

/// What is asked about a job.
pub struct JobQuery {
    pub wait: Duration,
    pub wait_for: Option<String>,
    pub offset: Option<u64>,
    pub cap: Cap,
    /// How far this reader has been shown the log.
    pub seen: u64,
}

impl JobQuery {
    /// The state, and the end of the log.
    pub fn new(cap: impl Into<Cap>) -> Self {
        Self { wait: Duration::ZERO, wait_for: None, offset: None, cap: cap.into(), seen: 0 }
    }

    /// For a caller that must know before it starts the job.
    pub fn validate(&self) -> Result<()> {
        self.wait_for.iter().try_for_each(|pattern| crate::jobs::line_pattern(pattern).map(drop))
    }
}

#[derive(Serialize, JsonSchema)]
pub struct JobReport {
    #[serde(flatten)]
    pub info: JobInfo,
    /// Both streams: the end of the log, or from the offset on.
    pub output: String,
    /// Where in the log `output` starts.
    pub offset: u64,
    /// The offset that gives what comes next.
    pub next_offset: u64,
    /// The size of the whole log so far.
    pub size: u64,
    /// The log on the host, for the file tools.
    pub log_path: String,
    /// A secret was hidden in the output.
    pub masked: bool,
    /// The output was not valid UTF-8, and some bytes are shown as U+FFFD.
    pub lossy: bool,
    /// Of the lines that `output` leaves out, those that report an error or stand out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub highlights: Vec<Highlight>,
    /// Whether a line matched `wait_for`, if that was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<bool>,
    /// What else the reader should know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct JobsReport {
    /// Oldest first.
    pub jobs: Vec<JobInfo>,
    /// Older jobs were left out.
    pub truncated: bool,
}

/// Such as `exited with 0 after 5s`.
pub fn job_summary(job: &JobInfo) -> String {
    let code = job.exit_code.map(|code| format!(" with {code}")).unwrap_or_default();
    let link = if job.state == JobState::Running { "for" } else { "after" };
    let time = job
        .duration
        .map(|seconds| format!(" {link} {}", text::duration(Duration::from_secs(seconds))));
    format!(
        "{}{code}{}",
        name_of(job.state),
        time.unwrap_or_else(|| " (a reboot, or a kill from outside)".to_owned())
    )
}

impl<S: Store> Recorder<S> {
    /// Masks those `texts` whose path is in a job's folder, since a job's result sends its reader there.
    pub async fn mask_job_logs(&self, host: &Host, mut texts: Vec<(&str, &mut String)>) {
        texts.retain(|(path, _)| path.contains(ROOT.trim_start_matches("~/.local")));
        if !texts.is_empty() {
            let mut masker = self.masker_for(host).await.for_reports();
            texts.into_iter().for_each(|(_, text)| *text = masker.text(text));
        }
    }

    pub async fn job(&self, job: &Job, query: JobQuery) -> Result<JobReport> {
        let JobQuery { wait, offset, seen, .. } = query;
        let mut cap = query.cap.whole;
        let status = job.status().wait(wait).max_output(cap);
        let status = status.with(query.wait_for.as_ref(), GetStatus::wait_for);
        let mut status = status.with(offset, GetStatus::offset).with_margin().await?;
        let mut notes = Vec::new();
        if status.info.ends_at_logout
            && matches!(status.info.state, JobState::Running | JobState::Lost)
        {
            notes.push(ENDS_AT_LOGOUT.to_owned());
        }
        notes.extend(job.host.peer.inside().map(|it| format!("the log is on {}", it.host.label())));
        let is_cut = status.log_size.saturating_sub(offset.unwrap_or(0)) > cap as u64;
        if let Some(shrunk) = query.cap.shrunk_output().filter(|_| is_cut) {
            cap = shrunk;
            let unseen = usize::try_from(status.log_size.saturating_sub(seen)).unwrap_or(cap);
            if offset.is_none() && unseen < cap {
                cap = unseen.max(REMINDER);
                notes.push("what was shown before is left out; max_output gives more".to_owned());
            }
        }
        let for_host = self.masker_for(&job.host).await;
        let mut masker = for_host.clone().for_command(&status.info.command);
        let mut for_texts = masker.clone().for_excerpts();
        status.narrow(offset, cap, &mut masker);
        notes.extend(masker.has_starred.then(|| super::MASKED_NOTE.to_owned()));
        let (first, next_offset) = (status.offset, status.next_offset());
        let output = std::mem::take(&mut status.output);
        let mut highlights = Vec::new();
        if is_cut {
            let left_out = if offset.is_some() { next_offset..status.log_size } else { 0..first };
            match highlights_of(job, left_out, &mut for_texts).await {
                Ok(found) => highlights = found,
                Err(error) => notes.push(format!("the rest was not searched for errors: {error}")),
            }
        }
        if query.wait_for.is_some() {
            notes.push(status.matched.as_ref().map_or(
                "no line matched wait_for".to_owned(),
                |line| {
                    let line = status.info.masked_line(line, &mut for_texts);
                    format!("matched: {:.300}", text::printable(&line))
                },
            ));
        }
        status.info.command = for_host.for_reports().text(&status.info.command);
        Ok(JobReport {
            next_offset,
            highlights,
            notes,
            matched: query.wait_for.map(|_| status.matched.is_some()),
            lossy: std::str::from_utf8(&output).is_err(),
            output: String::from_utf8_lossy(&output).into_owned(),
            offset: first,
            size: status.log_size,
            log_path: format!("{ROOT}/{}/log", job.folder().await?),
            masked: masker.has_masked,
            info: status.info,
        })
    }

    pub async fn jobs(&self, host: &Host, cap: usize) -> Result<JobsReport> {
        let mut jobs = host.jobs().await?;
        jobs.reverse();
        let truncated = fit(&mut jobs, cap, |job| job.command.len() + 64);
        jobs.reverse();
        let mut masker = self.masker_for(host).await.for_reports();
        jobs.iter_mut().for_each(|job| job.command = masker.text(&job.command));
        Ok(JobsReport { jobs, truncated })
    }
}

async fn highlights_of(
    job: &Job,
    bytes: std::ops::Range<u64>,
    masker: &mut Masker,
) -> Result<Vec<Highlight>> {
    let sample = job.sample(bytes, ERROR_HINTS).await?;
    let sample = masker.text(&String::from_utf8_lossy(&sample));
    let mut highlighter = Highlighter::default();
    for (number, line) in sample.lines().filter_map(|line| line.split_once(':')) {
        if let Ok(number) = number.parse() {
            highlighter.add_line(number, (0, 0), line.as_bytes());
        }
    }
    Ok(choose(highlighter.finish(), MAX_HIGHLIGHTS))
}
