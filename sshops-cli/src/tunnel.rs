//! `sshops tunnel`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use sshops::frontend::{Forward, Listen, TunnelsReport, invalid, tunnel_line};
use sshops::tunnel::Tunnel;

use crate::args::HostArg;
use crate::context::Context;
use crate::output;
use crate::wording::WORDING;

const WRONG_USAGE: u8 = 2;

pub const HELP: &str = "Examples:
  sshops tunnel snow -L 5432:localhost:5432
  sshops tunnel snow -L 2375:/var/run/docker.sock -D 1080

With none of -L, -R and -D it opens the host's LocalForward, RemoteForward and DynamicForward.";

#[derive(Args)]
pub struct Tunnels {
    #[command(flatten)]
    host: HostArg,
    /// Listen here: [BIND:]PORT:HOST:PORT or [BIND:]PORT:SOCKET
    #[arg(short = 'L', value_name = "SPEC")]
    local: Vec<Forward>,
    /// Listen on the host, in the same forms
    #[arg(short = 'R', value_name = "SPEC")]
    remote: Vec<Forward>,
    /// Run a SOCKS5 proxy here: [BIND:]PORT
    #[arg(short = 'D', value_name = "SPEC")]
    socks: Vec<Listen>,
}

pub async fn run(context: &Context, args: Tunnels) -> Result<u8> {
    let host = context.client.host(args.host.host).await?;
    let local =
        args.local.into_iter().map(|Forward(at, to)| host.tunnel(at.port, to).bind(at.bind));
    let remote = args
        .remote
        .into_iter()
        .map(|Forward(at, to)| host.remote_tunnel(at.port, to).bind(at.bind));
    let socks = args.socks.into_iter().map(|at| host.socks_tunnel(at.port).bind(at.bind));
    let mut wanted = Vec::from_iter(local.chain(remote).chain(socks));
    if wanted.is_empty() {
        wanted = host.configured_tunnels()?;
    }
    if wanted.is_empty() {
        let advice = "Give -L, -R or -D, or set LocalForward, RemoteForward or DynamicForward";
        let error = invalid(format!("the SSH config has no forward for {}. {advice}", host.name()));
        output::error(&WORDING.report(&error), context.json);
        return Ok(WRONG_USAGE);
    }
    let mut tunnels = Vec::new();
    for open in wanted {
        tunnels.push(open.await?);
    }
    let mut report = TunnelsReport { tunnels: tunnels.iter().map(Tunnel::info).collect() };
    context.show(&report, |out| {
        report.tunnels.iter().try_for_each(|tunnel| writeln!(out, "{}", tunnel_line(tunnel)))
    })?;
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        for (now, before) in tunnels.iter().map(Tunnel::info).zip(&mut report.tunnels) {
            if (now.state, &now.last_error) != (before.state, &before.last_error) {
                output::note(tunnel_line(&now));
            }
            *before = now;
        }
    }
}
