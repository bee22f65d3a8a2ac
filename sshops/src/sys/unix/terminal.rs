//! The person's terminal.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, InputFlags, LocalFlags, OutputFlags, SetArg, Termios};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// An open terminal, which remembers the settings that it had then.
#[derive(Debug)]
pub struct Terminal {
    file: File,
    original: Termios,
}

impl Terminal {
    /// The terminal of this process, wherever its streams lead.
    pub fn controlling() -> io::Result<Self> {
        Self::new(File::options().read(true).write(true).open("/dev/tty")?)
    }

    /// The terminal that stdin is.
    pub fn of_stdin() -> io::Result<Self> {
        Self::new(io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    fn new(file: File) -> io::Result<Self> {
        Ok(Self { original: termios::tcgetattr(&file)?, file })
    }

    /// Passes each key on as it is typed.
    pub fn set_raw(&self) -> io::Result<()> {
        let mut raw = self.original.clone();
        termios::cfmakeraw(&mut raw);
        Ok(termios::tcsetattr(&self.file, SetArg::TCSADRAIN, &raw)?)
    }

    /// Reads whole lines, and drops what was typed before.
    pub fn set_line_input(&self, echo: bool) -> io::Result<()> {
        let mut by_line = self.original.clone();
        by_line.input_flags |= InputFlags::ICRNL;
        by_line.output_flags |= OutputFlags::OPOST;
        by_line.local_flags |= LocalFlags::ICANON | LocalFlags::ISIG | LocalFlags::ECHONL;
        by_line.local_flags.set(LocalFlags::ECHO, echo);
        Ok(termios::tcsetattr(&self.file, SetArg::TCSAFLUSH, &by_line)?)
    }

    /// Puts the original settings back.
    pub fn restore(&self) -> io::Result<()> {
        Ok(termios::tcsetattr(&self.file, SetArg::TCSADRAIN, &self.original)?)
    }
}

impl Read for Terminal {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Blocks until stdin has input, or a signal arrives.
pub fn wait_for_stdin() {
    poll_stdin(PollTimeout::NONE);
}

pub fn stdin_has_input() -> bool {
    poll_stdin(PollTimeout::ZERO)
}

fn poll_stdin(wait: PollTimeout) -> bool {
    poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], wait).is_ok_and(|n| n > 0)
}

/// Reads stdin with no buffer, so that [`stdin_has_input`] stays true to what is unread.
pub fn read_stdin(buffer: &mut [u8]) -> io::Result<usize> {
    Ok(nix::unistd::read(io::stdin(), buffer)?)
}

/// Stdout or stderr.
pub trait Output: tokio::io::AsyncWrite + Unpin {
    /// The next `bytes` of a host's output, in a form that the stream takes.
    fn showable<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        bytes.into()
    }
}

impl Output for tokio::io::Stdout {}

impl Output for tokio::io::Stderr {}

/// Tells when the terminal's size changes.
#[derive(Debug)]
pub struct Resizes(Signal);

impl Resizes {
    pub fn watch() -> io::Result<Self> {
        signal(SignalKind::window_change()).map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}
