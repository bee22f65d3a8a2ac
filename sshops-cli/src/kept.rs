//! Kept logins: `--persist`, `connections` and `disconnect`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap_complete::ArgValueCandidates;
use serde_json::json;
use sshops::frontend::{Optional, printable, timestamp};
use sshops::keeper::{KeepLogins, KeptLogin};
use sshops::{Error, ErrorKind};

use crate::args::{Cli, Command, duration};
use crate::complete::aliases;
use crate::context::Context;
use crate::output;

const VARIABLE: &str = "SSHOPS_PERSIST";
/// The first argument of a process that keeps a login.
const KEEPER: &str = "--keep-login";

pub const HELP: &str = "A login is kept under --persist, SSHOPS_PERSIST or the host's ControlPersist, in that order. It
ends when no run has used it for that long.";

#[derive(Args)]
pub struct Disconnect {
    /// One host, a comma list or a pattern [default: all]
    #[arg(add = ArgValueCandidates::new(aliases))]
    host: Option<String>,
}

/// If this process was started to keep a login: whether to show each step of connecting.
pub fn is_keeper() -> Option<bool> {
    let mut args = std::env::args_os().skip(1);
    (args.next()? == KEEPER).then(|| args.next().is_some())
}

pub fn idle_time(text: &str) -> Result<Duration, String> {
    match text.trim() {
        "yes" => Ok(Duration::MAX),
        "0" | "no" => Ok(Duration::ZERO),
        time if humantime::parse_duration(time) == Ok(Duration::ZERO) => Ok(Duration::ZERO),
        time => duration(time).or(Err("give a time such as 10m, yes for no end, or 0".to_owned())),
    }
}

/// `None` if this run must log in by itself.
pub fn wanted(cli: &Cli) -> sshops::Result<Option<KeepLogins>> {
    // These show what a new login meets, also at each jump host.
    let is_check =
        matches!(cli.command, Command::Check(_) | Command::Hosts { .. } | Command::Trust { .. });
    Ok(keeping(cli.persist, cli.verbose)?.filter(|_| !is_check))
}

/// `flag` wins over the variable. `None` if this program cannot find itself, or keep any login.
pub fn keeping(flag: Option<Duration>, verbose: bool) -> sshops::Result<Option<KeepLogins>> {
    let text = std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned();
    let bad = |why| Error::new(ErrorKind::Config, format!("{VARIABLE} is {text:?}: {why}"));
    let time = match flag {
        None if !text.trim().is_empty() => Some(idle_time(&text).map_err(bad)?),
        flag => flag,
    };
    if let Some(why) = sshops::sys::background::UNSUPPORTED {
        return match time.filter(|time| !time.is_zero()) {
            Some(_) => Err(Error::new(
                ErrorKind::Unsupported,
                format!("{why}. Leave out --persist and {VARIABLE}"),
            )),
            None => Ok(None),
        };
    }
    let arguments = [KEEPER].into_iter().chain(verbose.then_some("--verbose"));
    let keep = std::env::current_exe().ok().map(|program| KeepLogins::by(program, arguments));
    Ok(keep.map(|keep| keep.with(time, KeepLogins::idle_time)))
}

pub async fn list(context: &Context) -> Result<u8> {
    let logins = context.client.kept_logins().await;
    let row = |login: &KeptLogin| {
        let state = match (login.runs, login.ends_in.map(Duration::from_secs)) {
            (0, Some(left)) => format!("idle, ends in {}", humantime::format_duration(left)),
            (0, None) => "idle".to_owned(),
            (runs, _) => format!("in use by {}", count(runs)),
        };
        let names = [&login.host, &login.user, &login.hostname].map(|name| printable(name));
        let rest = [login.port.to_string(), login.pid.to_string(), timestamp(login.started), state];
        names.into_iter().chain(rest).collect()
    };
    let headings = ["HOST", "USER", "HOSTNAME", ">PORT", ">PID", "SINCE", "STATE"];
    if logins.is_empty() && !context.json {
        output::note(
            "no login is kept. Use --persist, SSHOPS_PERSIST or ControlPersist to keep one",
        );
    }
    context.show(&json!({ "connections": logins }), |out| {
        output::table(out, &headings, logins.iter().map(row))
    })
}

pub async fn disconnect(context: &Context, args: Disconnect) -> Result<u8> {
    let ended = context.client.end_kept_logins(args.host.as_deref().unwrap_or("*")).await?;
    if ended.is_empty() && !context.json {
        let to = args.host.map(|host| format!(" to {host}")).unwrap_or_default();
        output::note(format!("no login{to} is kept"));
    }
    context.show(&json!({ "disconnected": ended }), |out| {
        ended.iter().try_for_each(|login| match (printable(&login.host), login.runs) {
            (host, 0) => writeln!(out, "disconnected from {host}"),
            (host, runs) => {
                writeln!(out, "{host} is in use by {}, and disconnects after that", count(runs))
            }
        })
    })
}

fn count(runs: usize) -> String {
    if runs == 1 { "1 run".to_owned() } else { format!("{runs} runs") }
}
