//! `sshops job`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use sshops::frontend::{JobQuery, Optional, Recorder, job_summary, printable, timestamp};
use sshops::jobs::{GetStatus, Job, JobInfo, JobState};
use sshops::sys::terminal::Output as _;
use sshops::{Command, Effect};

use crate::args::{HostArg, Launch};
use crate::context::Context;
use crate::wording::WORDING;
use crate::{input, output};

const PAGE: usize = 1 << 20;

#[derive(Args)]
pub struct JobArg {
    #[command(flatten)]
    host: HostArg,
    /// As `sshops job start` printed it
    id: String,
}

#[derive(Subcommand)]
pub enum JobCommand {
    /// Start a job, and print its id
    Start {
        #[command(flatten)]
        host: HostArg,
        /// Read stdin to its end first, and give it to the job
        #[arg(long)]
        stdin: bool,
        #[command(flatten)]
        launch: Launch,
    },
    /// Show a job's state and the end of its log
    Show {
        #[command(flatten)]
        job: JobArg,
        /// Show the log from this byte on
        #[arg(long)]
        offset: Option<u64>,
    },
    /// Follow a job's log, and exit with its code (143 if stopped, 255 if lost)
    Wait {
        #[command(flatten)]
        job: JobArg,
        /// Only wait until a line matches; exit with 1 if the job ends without one
        #[arg(long = "for", value_name = "REGEX")]
        wait_for: Option<String>,
    },
    /// Stop a job and all its processes
    Stop(JobArg),
    /// List the jobs on a host
    List(HostArg),
}

pub async fn run(context: &Context, command: JobCommand) -> Result<u8> {
    let find =
        async |job: JobArg| context.client.host(job.host.host).await.map(|host| host.job(job.id));
    match command {
        JobCommand::Start { host, stdin, launch } => {
            let input = if stdin { Some(input::read_all().await?) } else { None };
            let job = launch
                .line()?
                .on(&context.client.host(host.host).await?)
                .with(input, Command::stdin)
                .detach()
                .await?;
            if context.json {
                let started = format!(". The job did start, with id {}", job.id());
                return show_after(context, &job, &started, Effect::Unknown).await;
            }
            writeln!(std::io::stdout(), "{}", job.id())?;
            Ok(0)
        }
        JobCommand::Show { job, offset } => show(context, &find(job).await?, offset).await,
        JobCommand::Wait { job, wait_for: Some(pattern) } => {
            let query = JobQuery {
                wait: Duration::MAX,
                wait_for: Some(pattern),
                ..JobQuery::new(context.cap)
            };
            let report = Recorder::plain(&WORDING).job(&find(job).await?, query).await?;
            context.show(&report, |out| writeln!(out, "{}", report.notes.join("\n")))?;
            if report.matched != Some(true) && !context.json {
                output::note(format!("job {} {}", report.info.id, job_summary(&report.info)));
            }
            Ok((report.matched != Some(true)).into())
        }
        JobCommand::Wait { job, wait_for: None } => {
            let job = find(job).await?;
            let info = if context.json {
                show_json(context, &job, Duration::MAX, None).await?
            } else {
                follow(&job).await?
            };
            if info.state != JobState::Exited && !context.json {
                output::note(format!("job {} {}", info.id, job_summary(&info)));
            }
            Ok(if info.state == JobState::Stopped {
                143
            } else {
                info.exit_code.and_then(|code| code.try_into().ok()).unwrap_or(255)
            })
        }
        JobCommand::Stop(job) => {
            let job = find(job).await?;
            let info = job.stop().await?;
            if context.json {
                return show_after(context, &job, ". The job was stopped", Effect::Happened).await;
            }
            context.show(&(), |out| writeln!(out, "job {} {}", info.id, job_summary(&info)))
        }
        JobCommand::List(host) => {
            let report = Recorder::plain(&WORDING)
                .jobs(&context.client.host(host.host).await?, usize::MAX)
                .await?;
            let rows = report.jobs.iter().map(|job| {
                vec![
                    printable(&job.id),
                    job_summary(job),
                    timestamp(job.started),
                    printable(&job.command),
                ]
            });
            context.show(&report, |out| {
                output::table(out, &["ID", "STATE", "STARTED", "COMMAND"], rows)
            })
        }
    }
}

/// Shows a job that has just been started or stopped. An error in that must not hide what was done.
async fn show_after(context: &Context, job: &Job, done: &str, effect: Effect) -> Result<u8> {
    let report = Recorder::plain(&WORDING).job(job, JobQuery::new(context.cap)).await;
    context.show(&report.map_err(|error| error.append(done).with_effect(effect))?, |_| Ok(()))
}

async fn show_json(
    context: &Context,
    job: &Job,
    wait: Duration,
    offset: Option<u64>,
) -> Result<JobInfo> {
    let report = Recorder::plain(&WORDING)
        .job(job, JobQuery { wait, offset, ..JobQuery::new(context.cap) })
        .await?;
    context.show(&report, |_| Ok(()))?;
    Ok(report.info)
}

async fn show(context: &Context, job: &Job, offset: Option<u64>) -> Result<u8> {
    if context.json {
        return show_json(context, job, Duration::ZERO, offset).await.map(|_| 0);
    }
    let status = job.status().with(offset, GetStatus::offset).await?;
    let info = &status.info;
    let log = format!("bytes {} to {} of {}", status.offset, status.next_offset(), status.log_size);
    let fields = [
        ("state", job_summary(info)),
        ("started", timestamp(info.started)),
        ("command", printable(&info.command)),
        ("log", log),
    ];
    context.show(&(), |out| {
        output::fields(out, fields.map(|(name, value)| (name, vec![value])))?;
        writeln!(out)?;
        out.write_all(&tokio::io::stdout().showable(&status.output))
    })
}

async fn follow(job: &Job) -> Result<JobInfo> {
    let mut offset = 0;
    loop {
        let status =
            job.status().offset(offset).max_output(PAGE).wait(Duration::MAX).until_output().await?;
        output::pass_on(&mut tokio::io::stdout(), &status.output).await?;
        offset = status.next_offset();
        if status.info.state != JobState::Running && offset >= status.log_size {
            return Ok(status.info);
        }
    }
}
