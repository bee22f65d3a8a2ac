//! `ProxyCommand` and `ProxyUseFdpass`.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Link;
use crate::error::{Result, err};
use crate::{process, text};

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
        // A hang-up, as from ssh, lets a wrapper script end its own children.
        if let Some(pid) = child.id().and_then(|pid| i32::try_from(pid).ok()) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGHUP);
        }
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                if timeout(GRACE, child.wait()).await.is_err() {
                    let _ = child.kill().await;
                }
            });
        }
    }
}

pub(super) async fn start(command: &str, passes_fd: bool) -> Result<Link> {
    let (socket, proxy) =
        spawn(command).map_err(|error| err!(Connect, "cannot start the ProxyCommand: {error}"))?;
    let socket = match passes_fd {
        false => Ok(socket),
        true => socket.async_io(Interest::READABLE, || receive_socket(&socket)).await,
    };
    match socket {
        Ok(socket) => Ok(Link { io: Box::new(socket), proxy: Some(proxy) }),
        Err(error) => {
            Err(err!(Connect, "ProxyUseFdpass: {error}. {}", proxy.stderr.clone().remark().await))
        }
    }
}

fn spawn(command: &str) -> io::Result<(UnixStream, ProxyProcess)> {
    let (ours, theirs) = StdUnixStream::pair()?;
    let mut child = process::shell(&format!("exec {command}"))
        .stdin(OwnedFd::from(theirs.try_clone()?))
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::piped())
        .spawn()?;
    let stderr = ProxyStderr::collect(child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?);
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, ProxyProcess { child: Some(child), stderr }))
}

/// The socket may be of any family: only reads and writes follow.
fn receive_socket(from: &UnixStream) -> io::Result<UnixStream> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(from, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    let passed = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    // Duplicating sets close-on-exec.
    let socket =
        StdUnixStream::from(passed.ok_or(io::Error::other("no socket was passed"))?.try_clone()?);
    socket.set_nonblocking(true)?;
    let _ = socket2::SockRef::from(&socket).set_tcp_nodelay(true);
    UnixStream::from_std(socket)
}
