//! Programs that the user's settings name, run on this machine.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

/// Runs `command` to its end, and gives the start of its stdout if it succeeded.
///
/// It gets neither our stdin nor our stdout, which may carry JSON-RPC.
pub(crate) async fn output(command: Command, limit: Duration) -> io::Result<Option<Vec<u8>>> {
    output_up_to(8192, command, limit).await
}

/// As [`output`], keeping the first `bytes`.
pub(crate) async fn output_up_to(
    bytes: u64,
    mut command: Command,
    limit: Duration,
) -> io::Result<Option<Vec<u8>>> {
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let run = async {
        let mut printed = Vec::new();
        (&mut stdout).take(bytes).read_to_end(&mut printed).await?;
        tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await?;
        Ok(child.wait().await?.success().then_some(printed))
    };
    tokio::time::timeout(limit, run).await?
}
