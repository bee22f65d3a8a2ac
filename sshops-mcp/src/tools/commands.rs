//! Running commands, and reading what was cut from their output.

use schemars::JsonSchema;
use serde::Deserialize;
use sshops::frontend::{
    CommandLine, ExecReport, Group, ManyReport, Optional, invalid, name_of, names_many,
    stdout_as_difference,
};
use sshops::{Command, FanOut, Host, Pty, Result};

use super::text::lines;
use crate::arguments::count;
use crate::spool::{OutputPage, OutputQuery, StreamName};
use crate::tool::{Call, Tool, about};

/// `read` and most programs take the end of input for an empty answer, and go on.
fn input_closed_note(had_stdin: bool) -> String {
    let (when, which) = if had_stdin { (" after stdin", "further ") } else { ("", "") };
    format!(
        "the terminal's input was closed{when}, so any {which}prompt got no answer and may have \
         taken its default. To answer prompts, put one line for each in stdin, or use \
         ssh_terminal"
    )
}

/// Run a shell command, afresh in the home directory. A timeout kills it. Long output is cut;
/// ssh_output has the rest, so do not rerun it. Only to look, use ssh_look; to change a service's
/// config, ssh_change; over a minute, ssh_job_start; for files, the file tools.
#[derive(Deserialize, JsonSchema)]
pub struct Exec {
    /// An alias from ssh_hosts, or [user@]name[:port]
    host: String,
    command: String,
    /// In ms; default 30000
    timeout: Option<u64>,
    cwd: Option<String>,
    stdin: Option<String>,
    /// NAME=value items
    env: Option<Vec<String>>,
    /// true: all as root. Absent: a sudo inside gets its password. false: it gets none
    sudo: Option<bool>,
    /// Act as this user, such as postgres
    user: Option<String>,
    /// On a terminal; stderr joins stdout
    pty: Option<bool>,
    /// Load the profile, for its PATH
    login: Option<bool>,
    /// Unwrapped, for forced commands and non-POSIX hosts
    raw: Option<bool>,
    /// Bytes per stream
    max_output: Option<u64>,
}

impl Tool for Exec {
    about!("ssh_exec", "Run a command", Acts, Exec);
    type Output = ExecReport;

    async fn call(self, call: &Call) -> Result<ExecReport> {
        if names_many(&self.host) {
            return Err(invalid(
                "host must name one host. For a pattern or a list, use ssh_exec_many",
            ));
        }
        let limits = &call.state.limits;
        let (timeout, cap) = (limits.timeout(self.timeout)?, limits.cap(self.max_output)?);
        let pty = (self.pty == Some(true)).then(Pty::unattended);
        let input_note = pty.is_some().then(|| input_closed_note(self.stdin.is_some()));
        let line = CommandLine::new(
            self.command,
            self.cwd,
            &self.env.unwrap_or_default(),
            self.sudo,
            self.login == Some(true),
        )?
        .user(self.user);
        let command = line
            .on(&call.host(&self.host).await?)
            .timeout(timeout)
            .with(self.stdin, Command::stdin)
            .with(pty, Command::pty)
            .when(self.raw == Some(true), Command::raw);
        let mut report = call.state.recorder.run(command, cap).await?;
        report.notes.extend(input_note);
        Ok(report)
    }

    fn text(report: &ExecReport) -> String {
        report.text()
    }

    fn failed(report: &ExecReport) -> bool {
        !report.succeeded()
    }
}

/// As ssh_exec, on many hosts at once. Equal outcomes are grouped.
#[derive(Deserialize, JsonSchema)]
pub struct ExecMany {
    /// Aliases or patterns, such as web* or !web9
    hosts: Vec<String>,
    command: String,
    /// Hosts at a time; default 32
    concurrency: Option<u64>,
    timeout: Option<u64>,
    cwd: Option<String>,
    stdin: Option<String>,
    env: Option<Vec<String>>,
    sudo: Option<bool>,
    user: Option<String>,
    login: Option<bool>,
    raw: Option<bool>,
    /// For all hosts together
    max_output: Option<u64>,
    /// Start no host after a failure
    fail_fast: Option<bool>,
}

impl Tool for ExecMany {
    about!("ssh_exec_many", "Run a command on many hosts", Acts, Exec);
    type Output = ManyReport;

    async fn call(self, call: &Call) -> Result<ManyReport> {
        let limits = &call.state.limits;
        let (timeout, cap) = (limits.timeout(self.timeout)?, limits.cap(self.max_output)?);
        let line = CommandLine::new(
            self.command,
            self.cwd,
            &self.env.unwrap_or_default(),
            self.sudo,
            self.login == Some(true),
        )?
        .user(self.user)
        .stdin(self.stdin);
        let command = move |host: &Host| {
            line.on(host).timeout(timeout).when(self.raw == Some(true), Command::raw)
        };
        let fan_out = call
            .client
            .fan_out(self.hosts, command)
            .with(count(self.concurrency), FanOut::concurrency)
            .when(self.fail_fast == Some(true), FanOut::fail_fast);
        let progress = |done: usize, total: usize| {
            _ = call.progress.send_replace(Some((done as u64, total as u64)))
        };
        progress(0, 0);
        call.state.recorder.run_many(fan_out, cap, progress).await
    }

    fn text(report: &ManyReport) -> String {
        let groups = report.groups.iter().map(|group @ Group { hosts, result, error }| {
            let mut result = result.clone();
            if let Some((result, diff)) =
                result.as_mut().zip(stdout_as_difference(&report.groups, group))
            {
                result.stdout = diff;
            }
            let outcome: String = result
                .iter()
                .map(ExecReport::text)
                .chain(error.iter().map(ToString::to_string))
                .collect();
            format!("== {} ({}) ==\n{outcome}", hosts.join(", "), hosts.len())
        });
        groups.collect::<Vec<_>>().join("\n\n")
    }

    fn failed(report: &ManyReport) -> bool {
        !report.groups.iter().all(Group::succeeded)
    }
}

/// Page through or search the full output of a result that was cut.
#[derive(Deserialize, JsonSchema)]
pub struct Output {
    /// Its output_id; or a [secret:…], to see the value if you must
    id: String,
    /// Default: the one that was cut
    stream: Option<StreamName>,
    offset: Option<u64>,
    /// Regex; (?i) ignores case
    pattern: Option<String>,
    /// Lines around each match
    context: Option<u64>,
}

impl Tool for Output {
    about!("ssh_output", "Read cut output", Reads);
    type Output = OutputPage;

    async fn call(self, call: &Call) -> Result<OutputPage> {
        let Self { id, stream, pattern, .. } = self;
        if id.contains("[secret:") {
            return Ok(OutputPage::whole(&call.client.reveal(&id).await?));
        }
        let query = OutputQuery {
            id,
            stream,
            pattern,
            offset: self.offset.unwrap_or(0),
            context: count(self.context).unwrap_or(0),
        };
        call.state.spool.query(query, call.cap()).await
    }

    fn text(page: &OutputPage) -> String {
        let rest = page.next_offset.map_or("end".to_owned(), |next| format!("next_offset {next}"));
        let incomplete =
            page.incomplete.then(|| "incomplete: the stream went on past what was kept".to_owned());
        let content = Some(page.content.trim_end_matches('\n').to_owned())
            .filter(|_| !page.content.is_empty());
        lines(
            content,
            "(nothing found)",
            [format!("{} of {} bytes; {rest}", name_of(page.stream), page.size)]
                .into_iter()
                .chain(incomplete),
        )
    }
}
