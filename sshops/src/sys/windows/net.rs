//! Pipes between local programs, and options of TCP sockets.

use std::fs::File;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use futures::FutureExt;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeServer, ServerOptions};
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use super::unsupported;
use crate::util::random_hex;

const PIPES: &str = r"\\.\pipe\";
const ERROR_PIPE_BUSY: i32 = 231;
/// How long a pipe may be busy with other clients.
const BUSY_LIMIT: Duration = Duration::from_secs(5);

type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

pub struct LocalStream(Reader, Writer);

impl LocalStream {
    pub fn split(&mut self) -> (&mut Reader, &mut Writer) {
        (&mut self.0, &mut self.1)
    }

    pub fn into_split(self) -> (Reader, Writer) {
        (self.0, self.1)
    }
}

impl fmt::Debug for LocalStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LocalStream")
    }
}

impl AsyncRead for LocalStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for LocalStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.1).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.1).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.1).poll_shutdown(cx)
    }
}

pub async fn connect_local(path: impl AsRef<Path>) -> io::Result<LocalStream> {
    // The SSH config reads two backslashes as one, so their number at the start does not count.
    let path = path.as_ref().to_string_lossy().replace('/', r"\");
    let path = format!(r"\\{}", path.trim_start_matches('\\'));
    if !path.get(..PIPES.len()).is_some_and(|start| start.eq_ignore_ascii_case(PIPES)) {
        return Err(unsupported(
            "on Windows only an agent on a named pipe is supported, such as \
             //./pipe/openssh-ssh-agent. Name it with IdentityAgent",
        ));
    }
    let deadline = Instant::now() + BUSY_LIMIT;
    loop {
        match ClientOptions::new().open(&path) {
            Err(error)
                if error.raw_os_error() == Some(ERROR_PIPE_BUSY) && Instant::now() < deadline =>
            {
                sleep(Duration::from_millis(10)).await
            }
            opened => {
                let (reader, writer) = tokio::io::split(opened?);
                return Ok(LocalStream(Box::new(reader), Box::new(writer)));
            }
        }
    }
}

/// Takes a pipe for each direction: on one handle, the program's read would hold up its writes.
pub fn attach_stdio(command: &mut Command) -> io::Result<LocalStream> {
    let ((to_program, stdin), (from_program, stdout)) = (pipe()?, pipe()?);
    command.stdin(stdin).stdout(stdout);
    Ok(LocalStream(Box::new(from_program), Box::new(to_program)))
}

/// Our end and a program's. An unnamed pipe would need a thread to wait on it.
fn pipe() -> io::Result<(NamedPipeServer, File)> {
    let name = format!("{PIPES}sshops-{}", random_hex(16));
    // With one instance, our own open fails if anyone else came first.
    let ours = ServerOptions::new().first_pipe_instance(true).max_instances(1).create(&name)?;
    let theirs = File::options().read(true).write(true).open(&name)?;
    ours.connect().now_or_never().ok_or(io::ErrorKind::NotConnected)??;
    Ok((ours, theirs))
}

pub async fn receive_socket(_: &LocalStream) -> io::Result<LocalStream> {
    Err(unsupported("Windows cannot pass a socket. Remove the option"))
}

pub fn acknowledge_now(_: &TcpStream) {}

pub fn reset_on_close(socket: &TcpStream, reset: bool) {
    let _ = SockRef::from(socket).set_linger(reset.then_some(Duration::ZERO));
}
