//! A job and a page of its log, as text.

use std::time::Duration;

use memchr::memmem;
use schemars::JsonSchema;
use serde::Serialize;

use super::mask::{MASK, Masker};
use super::{Recorder, Store, fit, name_of};
use crate::jobs::{Job, JobInfo, JobState, ROOT};
use crate::{Host, Result, Secret, Sudo, text};

/// Fetched before the offset, to see a password that straddles it.
const OVERLAP: u64 = 256;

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
    /// The host's password was hidden in the output.
    pub masked: bool,
    /// The output was not valid UTF-8, and some bytes are shown as U+FFFD.
    pub lossy: bool,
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
    /// Another process may have started the job, so the password may have to be looked up.
    async fn password_for(&self, host: &Host, job: &JobInfo) -> Option<Secret> {
        match self.password_of(host) {
            None if self.masks && job.sudo != Sudo::Never => {
                host.peer.credentials().stored(host.peer.config()).await.ok()?
            }
            at_hand => at_hand,
        }
    }

    pub async fn job(
        &self,
        job: &Job,
        wait: Duration,
        offset: Option<u64>,
        cap: usize,
    ) -> Result<JobReport> {
        let before = offset.map_or(OVERLAP, |offset| offset.min(OVERLAP));
        let status = job.status().wait(wait).max_output(cap + before as usize);
        let mut status =
            offset.iter().fold(status, |status, offset| status.offset(offset - before)).await?;
        let password = self.password_for(&job.host, &status.info).await;

        let more_to_come =
            status.info.state == JobState::Running || status.next_offset() < status.log_size;
        let window = if more_to_come { text::whole_head(&status.output) } else { &status.output };
        let mut start = match offset {
            Some(offset) => (offset.saturating_sub(status.offset) as usize).min(window.len()),
            None if status.offset == 0 && window.len() <= cap => 0,
            None => {
                window.len() - text::whole_tail(&window[window.len().saturating_sub(cap)..]).len()
            }
        };
        let (first, mut output, mut masker) =
            (status.offset + start as u64, Vec::new(), Masker::new(password.clone()));
        if let Some(secret) = password.as_ref().map(Secret::expose)
            && let Some(at) = memmem::find_iter(window, secret)
                .find(|&at| at < start && start < at + secret.len())
        {
            (start, output, masker.masked) = (at + secret.len(), MASK.to_vec(), true);
        }
        output.extend_from_slice(&masker.feed(&window[start..]));
        let mut held = masker.flush();
        if !more_to_come {
            output.append(&mut held);
        }
        status.info.command = Masker::mask_text(password, &status.info.command);
        Ok(JobReport {
            next_offset: status.offset + (window.len() - held.len()) as u64,
            lossy: std::str::from_utf8(&output).is_err(),
            output: String::from_utf8_lossy(&output).into_owned(),
            offset: first,
            size: status.log_size,
            log_path: format!("{ROOT}/{}/log", job.id()),
            masked: masker.masked,
            info: status.info,
        })
    }

    pub async fn jobs(&self, host: &Host, cap: usize) -> Result<JobsReport> {
        let mut jobs = host.jobs().await?;
        jobs.reverse();
        let truncated = fit(&mut jobs, cap, |job| job.command.len() + 64);
        jobs.reverse();
        let password = self.password_of(host);
        jobs.iter_mut()
            .for_each(|job| job.command = Masker::mask_text(password.clone(), &job.command));
        Ok(JobsReport { jobs, truncated })
    }
}
