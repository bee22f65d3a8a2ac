//! `ProxyCommand` and `ProxyUseFdpass`.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::error::{Result, err};
use crate::sys::net::{self, LocalStream};
use crate::sys::process;
use crate::text;

const GRACE: Duration = Duration::from_millis(300);

/// Ends and reaps the proxy when dropped.
pub(super) struct ProxyProcess {
    child: Option<Child>,
    pub stderr: ProxyStderr,
}

/// The end of what the proxy has printed on stderr.
#[derive(Clone)]
pub(super) struct ProxyStderr(watch::Receiver<Vec<u8>>);

impl ProxyStderr {
    fn collect(mut stderr: ChildStderr) -> Self {
        let (sender, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut chunk = [0; 1024];
            while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
                tracing::info!(
                    "ProxyCommand: {}",
                    text::printable(&text::excerpt(&chunk[..length]))
                );
                sender.send_modify(|kept| {
                    kept.drain(..kept.len().saturating_sub(2048));
                    kept.extend_from_slice(&chunk[..length]);
                });
            }
        });
        Self(receiver)
    }

    /// A sentence to add to an error.
    pub async fn remark(mut self) -> String {
        let _ = timeout(GRACE, async { while self.0.changed().await.is_ok() {} }).await;
        match text::excerpt(&self.0.borrow()) {
            said if said.is_empty() => "The ProxyCommand printed no error".to_owned(),
            said => format!("The ProxyCommand said: {said}"),
        }
    }
}

impl Drop for ProxyProcess {
    fn drop(&mut self) {
        let Some(mut child) = self.child.take() else { return };
        process::hang_up(&child);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                if timeout(GRACE, child.wait()).await.is_err() {
                    let _ = child.kill().await;
                }
            });
        }
    }
}

pub(super) async fn start(command: &str, passes_fd: bool) -> Result<(LocalStream, ProxyProcess)> {
    let (socket, proxy) = spawn(command).map_err(|error| {
        err!(Connect, "cannot start the ProxyCommand: {error}").with_source(error)
    })?;
    let socket = match passes_fd {
        false => Ok(socket),
        true => net::receive_socket(&socket).await,
    };
    match socket {
        Ok(socket) => Ok((socket, proxy)),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            Err(err!(Unsupported, "ProxyUseFdpass: {error}"))
        }
        Err(error) => {
            let remark = proxy.stderr.clone().remark().await;
            Err(err!(Connect, "ProxyUseFdpass: {error}. {remark}").with_source(error))
        }
    }
}

fn spawn(line: &str) -> io::Result<(LocalStream, ProxyProcess)> {
    let mut command = process::shell_exec(line);
    let stream = net::attach_stdio(&mut command)?;
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    let stderr = ProxyStderr::collect(child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?);
    Ok((stream, ProxyProcess { child: Some(child), stderr }))
}
