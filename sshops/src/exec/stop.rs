//! Ends a command's processes from a second session, and checks that they are gone.
//!
//! Closing a channel ends nothing, and servers ignore or only half obey the `signal` request.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::process::Item;
use super::{Chunk, Process, Spec, launch};
use crate::error::Result;
use crate::pool::{Peer, Purpose};

/// With it, a command ends within five seconds of its time-out even on a frozen link.
const LIMIT: Duration = Duration::from_millis(4500);
const PING_LIMIT: Duration = Duration::from_millis(1200);
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// Whether the processes were seen to be gone. Output that still arrives goes to `output`.
pub(super) async fn stop(
    process: &mut Process,
    may_be_root: bool,
    output: Option<&mpsc::Sender<Chunk>>,
) -> bool {
    let stopped = timeout(LIMIT, async {
        if process.raw {
            signal(process, output).await;
            return false;
        }
        let member = Arc::clone(process.lease());
        if !member.connection.ping(PING_LIMIT).await {
            // The stop goes through a new connection then.
            member.doubt();
        }
        while process.pids.is_empty() {
            if matches!(process.next().await, Item::End(_)) {
                return false;
            }
        }
        let (peer, pids, as_root) = (process.peer.clone(), process.pids.clone(), process.as_root);
        let mut stopping = stop_processes(&peer, pids, as_root, may_be_root);
        // Unread output would pile up meanwhile.
        tokio::select! {
            stopped = &mut stopping => stopped,
            () = drain(process, output) => stopping.await,
        }
        .unwrap_or(false)
    });
    let stopped = stopped.await.unwrap_or(false);
    let _ = timeout(LAST_OUTPUT, drain(process, output)).await;
    stopped
}

/// Without a wrapper there is no process id, and so no check.
async fn signal(process: &mut Process, output: Option<&mpsc::Sender<Chunk>>) {
    process.writer().terminate().await;
    if timeout(Duration::from_secs(1), drain(process, output)).await.is_err() {
        process.writer().kill().await;
        if !process.lease().connection.ping(PING_LIMIT).await {
            process.lease().doubt();
        }
    }
}

/// Safe to cancel.
async fn drain(process: &mut Process, output: Option<&mpsc::Sender<Chunk>>) {
    loop {
        let room = match output {
            Some(output) => output.reserve().await.ok(),
            None => None,
        };
        match (process.next().await, room) {
            (Item::End(_), _) => return,
            (Item::Output(chunk), Some(room)) => room.send(chunk),
            _ => tokio::task::coop::consume_budget().await,
        }
    }
}

/// `may_be_root` is for a command with a sudo inside. That sudo passes TERM on, so root is tried
/// only after TERM has failed: under a narrow sudoers rule the attempt is logged as an incident.
///
/// Boxed, because starting the stop script can itself be cancelled and stopped.
pub(crate) fn stop_processes(
    peer: &Arc<Peer>,
    mut pids: Vec<u32>,
    as_root: bool,
    may_be_root: bool,
) -> BoxFuture<'_, Result<bool>> {
    let rounds: &[(&str, bool)] = match (as_root, may_be_root) {
        (true, _) => &[("kill", true), ("kill", false)],
        (false, true) => &[("term", false), ("kill", true), ("kill", false)],
        (false, false) => &[("kill", false)],
    };
    Box::pin(async move {
        for &(mode, root) in rounds {
            let args = pids.iter().fold(mode.to_owned(), |args, pid| format!("{args} {pid}"));
            let spec = Spec {
                purpose: Purpose::Control,
                ..Spec::script("stop", include_str!("stop.sh"), &args, root, LIMIT)
            };
            match async { launch::start(peer, &spec).await?.line(LIMIT * 2).await }.await {
                Ok(line) if line == "gone" => return Ok(true),
                Ok(line) => pids.extend(
                    line.split(' ')
                        .filter_map(|pid| pid.parse::<u32>().ok())
                        .filter(|&pid| pid > 1),
                ),
                Err(_) if root => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    })
}
