//! Sockets between local programs, and options of TCP sockets.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::{TcpStream, UnixStream};
use tokio::process::Command;

/// A byte stream to another program on this machine.
pub type LocalStream = UnixStream;

/// Connects to the program that listens at `path`, such as the SSH agent.
pub async fn connect_local(path: impl AsRef<Path>) -> io::Result<LocalStream> {
    UnixStream::connect(path).await
}

/// Joins the stdin and stdout of `command` to one stream. The stream sees the program's end only
/// once `command` has been dropped.
pub fn attach_stdio(command: &mut Command) -> io::Result<LocalStream> {
    let (ours, theirs) = StdUnixStream::pair()?;
    command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
    ours.set_nonblocking(true)?;
    UnixStream::from_std(ours)
}

/// Waits for the socket that a program passes under `ProxyUseFdpass`. It may be of any family:
/// only reads and writes follow.
pub async fn receive_socket(from: &LocalStream) -> io::Result<LocalStream> {
    let receive = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut byte = [0];
        let data = &mut [IoSliceMut::new(&mut byte)];
        rustix::net::recvmsg(from, data, &mut control, RecvFlags::empty())?;
        let passed = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        // Duplicating sets close-on-exec.
        passed.ok_or(io::Error::other("no socket was passed"))?.try_clone()
    };
    let socket = StdUnixStream::from(from.async_io(Interest::READABLE, receive).await?);
    socket.set_nonblocking(true)?;
    let _ = SockRef::from(&socket).set_tcp_nodelay(true);
    UnixStream::from_std(socket)
}

/// Acknowledges what has been received without the usual delay. Only Linux can.
pub fn acknowledge_now(socket: &TcpStream) {
    #[cfg(target_os = "linux")]
    let _ = SockRef::from(socket).set_tcp_quickack(true);
    #[cfg(not(target_os = "linux"))]
    let _ = socket;
}

/// Chooses whether closing `socket` resets the connection, or ends it in the normal way.
pub fn reset_on_close(socket: &TcpStream, reset: bool) {
    let _ = SockRef::from(socket).set_linger(reset.then_some(Duration::ZERO));
}
