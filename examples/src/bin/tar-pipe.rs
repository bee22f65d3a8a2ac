//! Copies a directory from one host to another through `tar`. Nothing is stored on this machine,
//! and the hosts need not reach each other.
//!
//! ```text
//! tar-pipe old /srv/site new /srv/site
//! ```

use anyhow::{Context, Result, bail};
use sshops::{Client, Host};
use tokio::io::AsyncWriteExt;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [from, source, to, target] = &args[..] else {
        bail!("usage: tar-pipe FROM_HOST DIRECTORY TO_HOST DIRECTORY");
    };
    let client = Client::builder().build()?;
    let (from, to) = (client.host(from).await?, client.host(to).await?);
    let copied = copy(&from, source, &to, target).await;
    // Also after a failure, so that the other tar is stopped.
    client.close().await;
    println!("copied an archive of {} bytes", copied?);
    Ok(())
}

async fn copy(from: &Host, source: &str, to: &Host, target: &str) -> Result<u64> {
    let pack = from.command("tar").args(["-cf", "-", "."]).cwd(source).stdout_piped();
    let unpack = to.command("tar").args(["-xpf", "-"]).cwd(target).stdin_piped();
    let (mut pack, mut unpack) = (pack.spawn().await?, unpack.spawn().await?);
    let mut archive = pack.take_stdout().context("stdout is piped")?;
    let mut input = unpack.take_stdin().context("stdin is piped")?;

    let piped = tokio::io::copy(&mut archive, &mut input).await;
    let _ = input.shutdown().await;
    // Either tar can fail by itself, and its own message says more than a broken pipe does.
    if piped.is_ok() {
        pack.wait().await?.check()?;
    }
    unpack.wait().await?.check()?;
    piped.context("the archive was cut short")
}
