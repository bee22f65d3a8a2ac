//! Runs a local client against a database that listens only on its host's loopback. `PORT` in the
//! client's arguments stands for the local end of the tunnel.
//!
//! ```text
//! database db1 5432 psql -h 127.0.0.1 -p PORT app
//! database cache1 6379 redis-cli -p PORT dbsize
//! ```

use anyhow::{Context, Result, bail};
use sshops::Client;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [host, remote_port, program, args @ ..] = &args[..] else {
        bail!("usage: database HOST REMOTE_PORT CLIENT [ARGUMENT...]");
    };
    let remote_port: u16 = remote_port.parse().context("REMOTE_PORT")?;
    let client = Client::builder().build()?;
    let tunnel = client.host(host).await?.tunnel(0, ("127.0.0.1", remote_port)).await?;

    let port = tunnel.local_port().to_string();
    let args = args.iter().map(|arg| if arg == "PORT" { &port } else { arg });
    let status = tokio::process::Command::new(program).args(args).status().await;
    let trouble = tunnel.info().last_error;
    client.close().await;
    if !status.with_context(|| format!("cannot run {program}"))?.success() {
        bail!(
            "{program} failed. The tunnel's last error: {}",
            trouble.as_deref().unwrap_or("none")
        );
    }
    Ok(())
}
