//! What it takes to work with OpenSSH's client: passed descriptors, FIFOs and local terminals.

use std::io::{self, IoSlice, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream as StdUnixStream;
use std::path::Path;

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::stat::Mode;
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::{AccessFlags, Pid, geteuid};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::termios::Winsize;
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::net::{UnixListener, UnixStream};
use tokio::process::{Child, Command};

use super::net::LocalStream;

/// Why OpenSSH's client cannot be worked with, on a system where it cannot.
pub const UNSUPPORTED: Option<&str> = None;

/// An open file that another program is to get.
pub type Descriptor = OwnedFd;
/// The writing end of a FIFO or of a terminal.
pub type Feed = pipe::Sender;
/// Where other programs on this machine connect to us.
pub type LocalListener = UnixListener;

/// Connects to a program of this user's, or of root's.
pub async fn connect_to_own(path: &Path) -> io::Result<LocalStream> {
    let stream = UnixStream::connect(path).await?;
    match stream.peer_cred()?.uid() {
        uid if uid == 0 || uid == geteuid().as_raw() => Ok(stream),
        _ => Err(io::Error::new(io::ErrorKind::PermissionDenied, "another user listens there")),
    }
}

/// A stream, and its other end.
pub fn pair() -> io::Result<(LocalStream, Descriptor)> {
    let (ours, theirs) = StdUnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

/// Passes a copy of `descriptor`, with the one byte that OpenSSH expects beside it.
pub async fn send_descriptor(to: &LocalStream, descriptor: &Descriptor) -> io::Result<()> {
    let send = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, passed) = (SendAncillaryBuffer::new(&mut space), [descriptor.as_fd()]);
        control.push(SendAncillaryMessage::ScmRights(&passed));
        rustix::net::sendmsg(to, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        Ok(())
    };
    to.async_io(Interest::WRITABLE, send).await
}

/// All that has arrived on `stream` so far, even if the runtime has not noticed it yet.
pub fn read_arrived(stream: &LocalStream) -> Vec<u8> {
    let mut arrived = Vec::new();
    // It ends with `WouldBlock`, and keeps what it has read.
    let _ = (&*SockRef::from(stream)).read_to_end(&mut arrived);
    arrived
}

/// Makes a FIFO. Its readers see no end until the result is dropped.
pub fn fifo(path: &Path) -> io::Result<Feed> {
    nix::unistd::mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?;
    Feed::from_file(std::fs::File::options().read(true).write(true).open(path)?)
}

/// Writes a script, and fails where it could not be run, as on a `noexec` mount.
pub fn write_program(path: &Path, text: &str) -> io::Result<()> {
    std::fs::write(path, text)?;
    super::fs::set_mode(&std::fs::File::open(path)?, 0o700)?;
    Ok(nix::unistd::access(path, AccessFlags::X_OK)?)
}

/// Runs a POSIX shell `script` out of reach of the terminal's Ctrl-C, so that it is still there
/// while we wind up. Add its arguments from `$1` on.
pub fn detached_script(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "sshops"]).process_group(0);
    command
}

/// Kills a [`detached_script`] and all that it has started.
pub fn kill_script(script: &Child) {
    if let Some(pid) = script.id().and_then(|pid| i32::try_from(pid).ok()) {
        let _ = killpg(Pid::from_raw(pid), Signal::SIGKILL);
    }
}

/// A pseudo-terminal, from which another program takes its input and its size.
#[derive(Debug)]
pub struct LocalTerminal(OwnedFd);

impl LocalTerminal {
    /// Opens one in the usual modes. What goes into the [`Feed`] is typed on it.
    pub fn open() -> io::Result<(Self, Feed)> {
        let pty = nix::pty::openpty(None, None)?;
        // Duplicating sets close-on-exec.
        let (keyboard, terminal) = (pty.master.try_clone()?, pty.slave.try_clone()?);
        rustix::io::ioctl_fionbio(&keyboard, true)?;
        Ok((Self(terminal), Feed::from_owned_fd_unchecked(keyboard)?))
    }

    /// The side that a program reads.
    pub fn descriptor(&self) -> io::Result<Descriptor> {
        self.0.try_clone()
    }

    /// Lets every byte through as it is.
    pub fn make_raw(&self) -> io::Result<()> {
        let mut modes = tcgetattr(&self.0)?;
        cfmakeraw(&mut modes);
        Ok(tcsetattr(&self.0, SetArg::TCSANOW, &modes)?)
    }

    /// Sets the size, and tells the process `reader` if there is one yet.
    pub fn resize(&self, columns: u16, rows: u16, reader: Option<u32>) -> io::Result<()> {
        let size = Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 };
        rustix::termios::tcsetwinsize(&self.0, size)?;
        if let Some(pid) = reader.and_then(|pid| i32::try_from(pid).ok()).filter(|&pid| pid > 0) {
            kill(Pid::from_raw(pid), Signal::SIGWINCH)?;
        }
        Ok(())
    }
}
