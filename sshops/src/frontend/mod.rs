//! What `sshops-mcp` and `sshops-cli` share: settings, and results as bounded, masked text.
//!
//! This is not part of the stable API. The objects that it serialises are.

#![allow(missing_docs, missing_debug_implementations)]

mod exec;
mod files;
mod health;
mod jobs;
mod many;
mod mask;
mod settings;
mod spool;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use schemars::JsonSchema;
use serde::Serialize;

pub use exec::{CommandLine, ExecReport, LEFT_WRITING, Recorder};
pub use files::{
    Encoding, ListReport, ReadReport, TransferReport, cap_diff, cap_matches, metadata_lines,
    parse_mode, written_text,
};
pub use health::health_text;
pub use jobs::{JobReport, JobsReport, approved, job_summary};
pub use many::{Group, ManyReport, once};
pub use settings::{MAX_OUTPUT, Settings, Variable};
pub use spool::{OutputPage, OutputQuery, StreamName};

use crate::fs::Fs;
use crate::inventory::HostInfo;
use crate::policy::{Action, Operation, Outcome};
pub use crate::text::{duration, printable, printable_lines, timestamp};
use crate::tunnel::{TunnelInfo, TunnelKind};
use crate::{Client, ClientBuilder, Error, ErrorKind, Host, Result};

/// An error as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct ErrorReport {
    pub kind: &'static str,
    pub message: String,
}

impl From<&Error> for ErrorReport {
    fn from(error: &Error) -> Self {
        Self { kind: error.kind().as_str(), message: error.to_string() }
    }
}

impl std::fmt::Display for ErrorReport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "error[{}]: {}", self.kind, self.message)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct HostsReport {
    pub hosts: Vec<HostInfo>,
    /// More aliases match than are shown.
    pub truncated: bool,
}

impl HostsReport {
    pub fn new(mut hosts: Vec<HostInfo>, cap: usize) -> Self {
        let size = |host: &HostInfo| {
            host.alias.len()
                + host.hostname.len()
                + host.user.len()
                + host.error.as_ref().map_or(0, String::len)
                + 8
        };
        Self { truncated: fit(&mut hosts, cap, size), hosts }
    }
}

pub fn invalid(message: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// The name by which an enum appears in JSON.
pub fn name_of(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|name| name.as_str().map(str::to_owned))
        .unwrap_or_default()
}

#[derive(Serialize, JsonSchema)]
pub struct TunnelsReport {
    pub tunnels: Vec<TunnelInfo>,
}

pub fn tunnel_line(tunnel: &TunnelInfo) -> String {
    let TunnelInfo { id, host, url, connections, .. } = tunnel;
    let target = tunnel.target.as_deref().unwrap_or("any address");
    let (from, to) = if tunnel.kind == TunnelKind::Remote {
        (&**host, "this machine")
    } else {
        ("this machine", &**host)
    };
    let exposed = match (tunnel.kind == TunnelKind::Remote, tunnel.open_to_network) {
        (false, true) => "; OPEN TO THE NETWORK",
        (false, false) => "",
        (true, true) => "; OPEN TO THE NETWORK if the host's GatewayPorts allows",
        (true, false) => "; on loopback unless the host has GatewayPorts yes",
    };
    let error = tunnel
        .last_error
        .as_ref()
        .map(|error| format!("; last error: {error}"))
        .unwrap_or_default();
    format!(
        "{id}: {url} on {from} leads to {target} from {to}; {}, {connections} \
         connections{exposed}{error}",
        name_of(tunnel.state)
    )
}

/// `1.5 GiB`.
pub fn size(bytes: u64) -> String {
    match bytes.max(1).ilog(1024) {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}iB",
            bytes as f64 / 1024f64.powi(power as i32),
            &"KMGTPE"[power as usize - 1..][..1]
        ),
    }
}

/// The aliases alone, for shell completion.
pub fn aliases(client: &Client) -> Result<Vec<String>> {
    Ok(client.config().snapshot()?.aliases()?.into_iter().collect())
}

/// Tells the observer of a call that a frontend refused by itself.
pub fn record_refusal(
    client: &Client,
    action: Action,
    host: &str,
    command: Option<&str>,
    path: Option<&str>,
    sudo: bool,
) {
    let (command, path) = (command.map(str::to_owned), path.map(str::to_owned));
    if let Ok(ticket) =
        client.gate.begin(Operation { command, path, sudo, ..Operation::new(host, false, action) })
    {
        ticket.end_with(Outcome::Failed(ErrorKind::Policy));
    }
}

/// Runs a frontend's `main`. One thread is the faster choice for this work.
pub fn run<T>(main: impl Future<Output = T>) -> std::io::Result<T> {
    // Tunnels and fleets need more descriptors than the usual 256 or 1,024.
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(10_240)), hard);
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(16)
        .build()?;
    let value = runtime.block_on(main);
    // A thread may still be reading stdin or waiting for a person.
    runtime.shutdown_background();
    Ok(value)
}

/// Completes with the number of the first signal that asks this process to end.
pub fn termination() -> std::io::Result<impl Future<Output = u8>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut hangup, mut interrupt, mut terminate) = (
        signal(SignalKind::hangup())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! {
            _ = hangup.recv() => 1,
            _ = interrupt.recv() => 2,
            _ = terminate.recv() => 15,
        }
    })
}

/// Applies a builder's options where they are given.
pub trait Optional: Sized {
    fn with<T>(self, value: Option<T>, apply: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => apply(self, value),
            None => self,
        }
    }

    fn when(self, wanted: bool, apply: impl FnOnce(Self) -> Self) -> Self {
        if wanted { apply(self) } else { self }
    }
}

impl<T> Optional for T {}

/// For a client that streams a command into a pipe. A slow reader fills the window, and with it
/// memory, so it is smaller, though still twice that of `ssh`.
pub fn for_streaming(mut builder: ClientBuilder) -> ClientBuilder {
    builder.window = 4 << 20;
    builder
}

pub fn files(host: &Host, sudo: bool) -> Fs {
    host.fs().when(sudo, Fs::sudo)
}

/// Drops items from the end until they fit in `cap` bytes, and says whether it dropped any.
fn fit<T>(items: &mut Vec<T>, cap: usize, size: impl Fn(&T) -> usize) -> bool {
    let mut total = 0;
    let over = items.iter().position(|item| {
        total += size(item);
        total > cap
    });
    over.inspect(|&count| items.truncate(count)).is_some()
}
