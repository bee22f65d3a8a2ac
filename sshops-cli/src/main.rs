//! `sshops`: the operations of the library, for people.

mod args;
mod editor;
mod exec;
mod files;
mod hosts;
mod jobs;
mod manual;
mod output;
mod terminal;
mod tunnel;

use std::cell::Cell;
use std::io::ErrorKind as IoKind;
use std::process::ExitCode;

use anyhow::Result;
use futures::future::{FutureExt, LocalBoxFuture, Shared};
use sshops::frontend::{self, ErrorReport, MAX_OUTPUT, Settings};
use sshops::{Client, ClientBuilder};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use args::{Cli, Command};

/// What every command works with.
pub struct Context {
    client: Client,
    json: bool,
    /// The cap on text inside `--json`.
    cap: usize,
    /// Completes with the signal's number.
    interrupt: Shared<LocalBoxFuture<'static, u8>>,
    /// While set, the command deals with an interrupt itself.
    handles_interrupt: Cell<bool>,
}

fn main() -> ExitCode {
    clap_complete::CompleteEnv::with_factory(Cli::definition)
        .var(manual::COMPLETION_VARIABLE)
        .complete();
    let cli = Cli::from_command_line();
    let level = if cli.verbose { LevelFilter::DEBUG } else { LevelFilter::WARN };
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false);
    tracing_subscriber::registry()
        .with(log)
        .with(Targets::new().with_target("sshops", level))
        .init();

    let (json, is_exec) = (cli.json, matches!(cli.command, Command::Exec(_)));
    let saved = terminal::Saved::now();
    let result = frontend::run(run(cli)).unwrap_or_else(|error| Err(error.into()));
    drop(saved);
    ExitCode::from(result.unwrap_or_else(|error| {
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == IoKind::BrokenPipe)
        {
            return if is_exec { 128 + 13 } else { 0 };
        }
        let report = error.downcast_ref().map_or_else(
            || ErrorReport { kind: "io", message: format!("{error:#}") },
            ErrorReport::from,
        );
        output::error(&report, json);
        if is_exec { 255 } else { 1 }
    }))
}

async fn run(cli: Cli) -> Result<u8> {
    let settings = Settings::load(&[("SSH_CONFIG_PATH", cli.config)], MAX_OUTPUT)?;
    // A check of many hosts must not turn into a row of questions.
    let asks = terminal::can_ask() && !matches!(cli.command, Command::Hosts { .. });
    let builder = cli.options.iter().fold(settings.client(), ClientBuilder::option);
    let builder = if asks { builder.prompter(terminal::Person) } else { builder };
    let streams = matches!(cli.command, Command::Exec(_));
    let client = if streams { frontend::for_streaming(builder) } else { builder }.build()?;
    let interrupt = frontend::termination()?.boxed_local().shared();
    let context = Context {
        client,
        json: cli.json,
        cap: settings.max_output,
        interrupt,
        handles_interrupt: Cell::new(false),
    };
    let interrupted = async {
        let signal = context.interrupt.clone().await;
        if context.handles_interrupt.get() { std::future::pending().await } else { 128 + signal }
    };
    let result = tokio::select! {
        result = dispatch(&context, cli.command) => result,
        code = interrupted => Ok(code),
    };
    context.client.close().await;
    result
}

async fn dispatch(context: &Context, command: Command) -> Result<u8> {
    match command {
        Command::Exec(args) => exec::run(context, args).await,
        Command::Hosts { pattern, check } => hosts::list(context, pattern, check).await,
        Command::Health(target) => hosts::health(context, target).await,
        Command::Config(host) => hosts::config(context, &host.host).await,
        Command::Check(host) => hosts::check(context, &host.host).await,
        Command::Trust { host, fingerprint } => {
            hosts::trust(context, &host.host, fingerprint).await
        }
        Command::Forget(host) => hosts::forget(context, &host.host).await,
        Command::File(command) => files::run(context, command).await,
        Command::Job(command) => jobs::run(context, command).await,
        Command::Tunnel(args) => tunnel::run(context, args).await,
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { directory } => manual::man(directory),
    }
}

#[test]
fn no_released_flag_is_removed_or_changed() {
    use sshops_testkit::released::{assert_compatible, flag_facts};
    assert_compatible("cli-flags.txt", &flag_facts(Cli::definition()));
}
