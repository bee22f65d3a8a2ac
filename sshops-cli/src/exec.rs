//! `sshops exec`.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap_complete::ArgValueCompleter;
use console::{Term, style};
use sshops::frontend::{
    self, ExecReport, Group, MAX_OUTPUT, Optional, Recorder, signal_text, stop_text,
};
use sshops::sys::process::signal_number;
use sshops::sys::terminal::Resizes;
use sshops::{Child, Chunk, Command, Error, ErrorKind, FanOut, Host, Output, Pty, Status};

use crate::args::Launch;
use crate::complete;
use crate::context::Context;
use crate::output::{self, pass_on};
use crate::time::duration;
use crate::wording::WORDING;
use crate::{input, terminal};

pub const HELP: &str = "Examples:
  sshops exec snow \"docker ps\"
  sshops exec snow --timeout 5m --cwd '~/app' make test
  sshops exec snow --tty top
  sshops exec snow --sudo --script upgrade.sh
  sshops exec 'web*,!web9' uptime
  sshops exec 'web*' --concurrency 1 --fail-fast ./deploy

Flags stand before the command's first word. On many hosts each gets a copy of a piped stdin, and
equal results are grouped.

Exit status: the command's own; 124 after --timeout; 128+N for signal N; 255 if it could not be run
or was lost, or the server does not name the signal. On many hosts, the highest among those that
were not skipped.";

#[derive(Args)]
pub struct Exec {
    /// One host, a comma list or a pattern
    #[arg(add = ArgValueCompleter::new(complete::hosts))]
    hosts: String,
    #[command(flatten)]
    launch: Launch,
    /// Stop the command after this long: 500ms, 30s, 5m; a bare number is seconds
    #[arg(long, value_parser = duration)]
    timeout: Option<Duration>,
    /// Give it a terminal, for programs such as top and vim
    #[arg(short, long)]
    tty: bool,
    /// Send it byte for byte, for forced commands and hosts without a POSIX shell
    #[arg(long)]
    raw: bool,
    /// Run nothing. Exit with 1 and say what would be lost, if the second look would hold it
    #[arg(long)]
    dry_run: bool,
    /// Hosts at a time [default: 32]
    #[arg(long, value_name = "N")]
    concurrency: Option<usize>,
    /// Start no further host after a failure
    #[arg(long)]
    fail_fast: bool,
    /// With --json, the bytes to show of each stream; on many hosts, of all together
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(1..=MAX_OUTPUT))]
    max_output: Option<u64>,
}

const INPUT_CLOSED: &str = "the terminal's input was closed at the end of stdin, so any further \
                            prompt got no answer and may have taken its default. To answer \
                            prompts, pipe in one line for each, or run this from a terminal";

fn exit_code(code: Option<u32>, signal: Option<&str>, timed_out: bool) -> u8 {
    match (code, signal.and_then(signal_number)) {
        (Some(code), _) => u8::try_from(code).unwrap_or(255),
        (_, Some(signal)) => 128 + signal,
        _ if timed_out => 124,
        _ => 255,
    }
}

pub fn report_code(report: &ExecReport) -> u8 {
    exit_code(report.exit_code, report.signal.as_deref(), report.timed_out)
}

pub async fn run(context: &Context, args: Exec) -> Result<u8> {
    let (line, timeout, raw) = (args.launch.line()?, args.timeout, args.raw);
    let not_found_note = line.not_found_note();
    let command = move |host: &Host, input: Option<input::Reader>, pty: Option<Pty>| {
        line.on(host)
            .with(timeout, Command::timeout)
            .when(raw, Command::raw)
            .with(input, Command::stdin_from)
            .when(io::stdin().is_terminal(), Command::typed_input)
            .with(pty, Command::pty)
    };
    let cap = args.max_output.map_or(context.cap, |bytes| bytes as usize);
    let (unattended, input_end) = (args.tty.then(Pty::unattended), input::End::default());
    let input_note = || (args.tty && input_end.was_reached()).then(|| INPUT_CLOSED.to_owned());

    if frontend::names_many(&args.hosts) {
        let (copy, end) = (input::copies(), input_end.clone());
        let fan_out = context
            .client
            .fan_out([args.hosts], move |host| command(host, end.watch(copy()), unattended.clone()))
            .with(args.concurrency, FanOut::concurrency)
            .when(args.fail_fast, FanOut::fail_fast)
            .disconnect();
        if args.dry_run {
            return show_dry_run(context, fan_out.dry_run().await);
        }
        return many(context, fan_out, cap, input_note).await;
    }

    let host = context.client.host(&args.hosts).await?;
    let input = input_end.watch((!input::is_null()).then(input::stream));
    if args.dry_run {
        return show_dry_run(context, command(&host, input, unattended).dry_run().await);
    }
    if context.json {
        let command = command(&host, input, unattended);
        let mut report = Recorder::plain(&WORDING).run(command, cap).await?;
        report.notes.extend(input_note());
        context.show(&report, |_| Ok(()))?;
        return Ok(report_code(&report));
    }
    let interactive = args.tty && io::stdin().is_terminal();
    let pty = if interactive { Some(own_terminal()) } else { unattended };
    let (ended, interrupt) = stream(context, command(&host, input, pty), interactive).await?;
    explain(&args.hosts, &ended, not_found_note)?;
    input_note().into_iter().for_each(output::note);
    Ok(status_code(&ended, interrupt))
}

fn show_dry_run(context: &Context, looked: sshops::Result<()>) -> Result<u8> {
    match looked {
        Ok(()) => context.show(&serde_json::json!({"dry_run": true, "held": false}), |out| {
            writeln!(out, "dry run, nothing ran: the second look would let it through")
        }),
        Err(held) if held.kind() == ErrorKind::NeedsConfirmation => {
            output::error(&WORDING.report(&held), context.json);
            Ok(1)
        }
        Err(error) => Err(error.into()),
    }
}

/// `interrupt` is the local signal that made us stop the command.
pub fn status_code(ended: &Output, interrupt: Option<u8>) -> u8 {
    let signal = if let Status::Signalled(name) = ended.status() { Some(&**name) } else { None };
    match interrupt {
        Some(signal) => 128 + signal,
        None => exit_code(ended.status().code(), signal, *ended.status() == Status::TimedOut),
    }
}

pub fn own_terminal() -> Pty {
    let (rows, columns) = Term::stdout().size();
    Pty::interactive(std::env::var("TERM").unwrap_or_else(|_| "xterm".to_owned()), columns, rows)
}

/// Passes the output on. Also gives the local signal that made us stop the command, if one did.
pub async fn stream(
    context: &Context,
    command: Command,
    interactive: bool,
) -> Result<(Output, Option<u8>)> {
    follow(context, command.spawn().await?, interactive).await
}

/// As [`stream`], for a command that has started.
pub async fn follow(
    context: &Context,
    mut child: Child,
    interactive: bool,
) -> Result<(Output, Option<u8>)> {
    let raw_mode = interactive.then(terminal::Saved::enter_raw_mode).transpose()?;
    let mut resizes = Resizes::watch()?;
    let (mut stdout, mut stderr) = (tokio::io::stdout(), tokio::io::stderr());
    context.handles_interrupt.set(true);
    let copy = async {
        loop {
            tokio::select! {
                chunk = child.next() => match chunk {
                    Some(Chunk::Stdout(data)) => pass_on(&mut stdout, &data).await?,
                    Some(Chunk::Stderr(data)) => pass_on(&mut stderr, &data).await?,
                    Some(_) => {}
                    None => return io::Result::Ok(None),
                },
                () = resizes.next(), if interactive => {
                    let (rows, columns) = Term::stdout().size();
                    child.resize(columns, rows).await;
                }
            }
        }
    };
    let interrupt = tokio::select! {
        copied = copy => copied?,
        signal = context.interrupt.clone() => Some(signal),
    };
    drop(raw_mode);
    let ended = if interrupt.is_some() { child.stop().await } else { child.wait().await }?;
    Ok((ended, interrupt))
}

/// Says on stderr what an exit status alone would not.
pub fn explain(host: &str, ended: &Output, not_found_note: Option<String>) -> Result<()> {
    match ended.status() {
        Status::Signalled(name) => {
            output::note(format!("{host}: the command was ended by {}", signal_text(name)))
        }
        Status::TimedOut => {
            let message = format!("{host}: {}", frontend::time_out_text(ended));
            output::error(&WORDING.report(&Error::new(ErrorKind::Timeout, message)), false)
        }
        Status::Cancelled if !ended.stopped() => {
            output::note(format!("the command was interrupted; {}", stop_text(ended)))
        }
        Status::Lost => ended.check().map(drop)?,
        Status::Exited(127) if let Some(note) = not_found_note => output::note(note),
        Status::Exited(127) if io::stderr().is_terminal() => output::note(
            "127 means command not found. If a login shell has it on its PATH, use --login",
        ),
        _ => {}
    }
    // A script that starts a quiet daemon should find nothing on stderr.
    if ended.left_writing() || io::stderr().is_terminal() {
        frontend::background_note(ended).into_iter().for_each(output::note);
    }
    Ok(())
}

async fn many(
    context: &Context,
    fan_out: FanOut,
    cap: usize,
    input_note: impl Fn() -> Option<String>,
) -> Result<u8> {
    let bar = context.progress_bar("{pos}/{len} hosts");
    let progress = |done: usize, total: usize| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    };
    let mut report = Recorder::plain(&WORDING).run_many(fan_out, cap, progress).await?;
    bar.finish_and_clear();
    for result in report.groups.iter_mut().filter_map(|group| group.result.as_mut()) {
        result.notes.extend(input_note());
    }
    context.show(&report, |out| {
        report.groups.iter().try_for_each(|group| print_group(out, &report.groups, group))
    })?;
    let tried = report.groups.iter().filter(|group| !was_skipped(group));
    Ok(tried.map(|group| group.result.as_ref().map_or(255, report_code)).max().unwrap_or(255))
}

fn was_skipped(group: &Group) -> bool {
    group.error.as_ref().is_some_and(|error| error.kind == ErrorKind::Skipped.as_str())
}

fn print_group(out: &mut dyn Write, all: &[Group], group: &Group) -> io::Result<()> {
    let failure = if was_skipped(group) { "skipped" } else { "failed" };
    let outcome = group.result.as_ref().map_or(failure.to_owned(), ExecReport::headline);
    let heading =
        style(format!("== {} ({}): {outcome}", group.hosts.join(", "), group.hosts.len())).bold();
    writeln!(out, "{}", if group.succeeded() { heading.green() } else { heading.red() })?;
    group.error.iter().try_for_each(|error| writeln!(out, "{error}"))?;
    let Some(result) = &group.result else { return Ok(()) };
    let diff = frontend::stdout_as_difference(all, group);
    for text in [diff.as_ref().unwrap_or(&result.stdout), &result.stderr]
        .into_iter()
        .filter(|text| !text.is_empty())
    {
        writeln!(out, "{}", text.strip_suffix('\n').unwrap_or(text))?;
    }
    result.notes.iter().try_for_each(|note| writeln!(out, "[{note}]"))
}
