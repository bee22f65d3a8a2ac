//! `sshops exec`.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::Result;
use console::{Term, style};
use futures::{FutureExt, TryFutureExt};
use nix::sys::signal::Signal;
use sshops::frontend::{CommandLine, ErrorReport, ExecReport, Group, Optional, Recorder, invalid};
use sshops::{Chunk, Command, FanOut, Pty, Status};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::io::StreamReader;

use crate::args::{Exec, Launch};
use crate::{Context, output, terminal};

impl Launch {
    pub fn line(self) -> sshops::Result<CommandLine> {
        let sudo = self.sudo.and_then(|mode| mode.parse().ok());
        CommandLine::new(self.command.join(" "), self.cwd, &self.env, sudo, self.login)
    }
}

fn exit_code(code: Option<u32>, signal: Option<&str>, timed_out: bool) -> u8 {
    let signal = signal.and_then(|name| format!("SIG{name}").parse::<Signal>().ok());
    match (code, signal) {
        (Some(code), _) => u8::try_from(code).unwrap_or(255),
        (_, Some(signal)) => 128 + signal as u8,
        _ if timed_out => 124,
        _ => 255,
    }
}

fn report_code(report: &ExecReport) -> u8 {
    exit_code(report.exit_code, report.signal.as_deref(), report.timed_out)
}

pub async fn run(context: &Context, args: Exec) -> Result<u8> {
    let (line, timeout, raw) = (args.launch.line()?, args.timeout, args.raw);
    let command = move |host: &sshops::Host| {
        line.on(host).with(timeout, Command::timeout).when(raw, Command::raw)
    };
    let unattended = args.tty.then(Pty::unattended);
    if args.hosts.contains([',', '*', '?']) {
        let input = (!io::stdin().is_terminal()).then(stdin_for_each);
        let fan_out = context.client.fan_out([args.hosts], move |host| {
            let input = input.as_ref().map(|copy| copy());
            command(host).with(unattended.clone(), Command::pty).with(input, Command::stdin_from)
        });
        return many(context, fan_out.with(args.concurrency, FanOut::concurrency)).await;
    }
    let command = command(&context.client.host(&args.hosts).await?).stdin_from(terminal::input());
    if context.json {
        let report =
            Recorder::plain().run(command.with(unattended, Command::pty), context.cap).await?;
        context.show(&report, |_| Ok(()))?;
        return Ok(report_code(&report));
    }
    let interactive = args.tty && io::stdin().is_terminal();
    let pty = interactive.then(|| {
        let (rows, columns) = Term::stdout().size();
        Pty::interactive(
            std::env::var("TERM").unwrap_or_else(|_| "xterm".to_owned()),
            columns,
            rows,
        )
    });
    stream(context, &args.hosts, command.with(pty.or(unattended), Command::pty), interactive).await
}

pub async fn pass_on(out: &mut (impl AsyncWrite + Unpin), data: &[u8]) -> io::Result<()> {
    out.write_all(data).await?;
    out.flush().await
}

async fn stream(context: &Context, host: &str, command: Command, interactive: bool) -> Result<u8> {
    let mut child = command.spawn().await?;
    let raw_mode = interactive.then(terminal::Saved::enter_raw_mode).transpose()?;
    let mut resized = signal(SignalKind::window_change())?;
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
                _ = resized.recv(), if interactive => {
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
    let fate = if ended.stopped() {
        "its processes were stopped"
    } else {
        "it could not be confirmed stopped, and may still be running"
    };
    let mut signal = None;
    match ended.status() {
        Status::Signalled(name) => signal = Some(&**name),
        Status::TimedOut => output::error(
            &ErrorReport {
                kind: "timeout",
                message: format!("{host}: the command timed out; {fate}"),
            },
            false,
        ),
        Status::Cancelled if !ended.stopped() => {
            output::note(format!("the command was interrupted; {fate}"))
        }
        Status::Lost => ended.check().map(drop)?,
        Status::Exited(127) if io::stderr().is_terminal() => output::note(
            "127 means command not found. If a login shell has it on its PATH, use --login",
        ),
        _ if ended.left_writing() => output::note(sshops::frontend::LEFT_WRITING),
        _ => {}
    }
    Ok(interrupt.map_or_else(
        || exit_code(ended.status().code(), signal, *ended.status() == Status::TimedOut),
        |signal| 128 + signal,
    ))
}

async fn many(context: &Context, fan_out: FanOut) -> Result<u8> {
    let bar = context.progress_bar("{pos}/{len} hosts");
    let progress = |done: usize, total: usize| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    };
    let report =
        Recorder::plain().run_many(sshops::frontend::once(fan_out), context.cap, progress).await?;
    bar.finish_and_clear();
    context
        .show(&report, |out| report.groups.iter().try_for_each(|group| print_group(out, group)))?;
    Ok(report
        .groups
        .iter()
        .map(|group| group.result.as_ref().map_or(255, report_code))
        .max()
        .unwrap_or(0))
}

fn print_group(out: &mut dyn Write, group: &Group) -> io::Result<()> {
    let outcome = group.result.as_ref().map_or("failed".to_owned(), ExecReport::headline);
    let heading =
        style(format!("== {} ({}): {outcome}", group.hosts.join(", "), group.hosts.len())).bold();
    writeln!(out, "{}", if group.succeeded() { heading.green() } else { heading.red() })?;
    group.error.iter().try_for_each(|error| writeln!(out, "{error}"))?;
    let Some(result) = &group.result else { return Ok(()) };
    for text in [&result.stdout, &result.stderr].into_iter().filter(|text| !text.is_empty()) {
        writeln!(out, "{}", text.strip_suffix('\n').unwrap_or(text))?;
    }
    result.notes.iter().try_for_each(|note| writeln!(out, "[{note}]"))
}

/// Makes copies of stdin. A command that does not read its copy need not wait for the end of it.
fn stdin_for_each() -> impl Fn() -> Box<dyn AsyncRead + Send + Unpin> {
    let all = read_stdin().map_ok(Arc::<[u8]>::from).map_err(|error| error.to_string());
    let all = all.boxed().shared();
    move || {
        let copy = all.clone().map_ok(io::Cursor::new).map_err(io::Error::other);
        Box::new(StreamReader::new(copy.into_stream()))
    }
}

/// All of stdin, for a write or a job.
pub async fn read_stdin() -> Result<Vec<u8>> {
    let mut content = Vec::new();
    tokio::io::stdin().take(sshops::fs::MAX_IN_MEMORY + 1).read_to_end(&mut content).await?;
    if content.len() as u64 > sshops::fs::MAX_IN_MEMORY {
        return Err(invalid("stdin holds more than 256 MiB. Use `sshops upload`").into());
    }
    Ok(content)
}
