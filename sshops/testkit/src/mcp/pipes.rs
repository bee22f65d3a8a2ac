//! Lines to and from a child, with deadlines. No thread sits in between to distort timings.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::AsFd;
use std::process::{ChildStdin, ChildStdout};
use std::time::Instant;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub struct Pipes {
    pub stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    partial: Vec<u8>,
    lines: std::collections::VecDeque<Vec<u8>>,
    ended: bool,
}

impl Pipes {
    pub fn new(stdin: ChildStdin, stdout: ChildStdout) -> Self {
        for fd in [stdin.as_fd(), stdout.as_fd()] {
            fcntl(fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).expect("make a pipe non-blocking");
        }
        let stdout = BufReader::with_capacity(64 << 10, stdout);
        Self { stdin: Some(stdin), stdout, partial: vec![], lines: [].into(), ended: false }
    }

    pub fn write(&mut self, mut data: &[u8], deadline: Instant) -> Result<(), String> {
        while !data.is_empty() {
            match self.stdin.as_mut().ok_or("stdin is closed")?.write(data) {
                Ok(size) => data = &data[size..],
                // The child may be stuck on its own output until we read it.
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait(true, deadline)?,
                Err(error) => return Err(error.to_string()),
            }
        }
        Ok(())
    }

    pub fn read_line(&mut self, deadline: Instant) -> Result<Vec<u8>, String> {
        loop {
            match self.lines.pop_front() {
                Some(line) => return Ok(line),
                None if self.ended => return Err("stdout ended".into()),
                None => self.wait(false, deadline)?,
            }
        }
    }

    /// The complete lines that have arrived, without waiting for more.
    pub fn arrived(&mut self) -> Vec<Vec<u8>> {
        self.fill();
        self.lines.drain(..).collect()
    }

    fn wait(&mut self, writing: bool, deadline: Instant) -> Result<(), String> {
        let left = deadline.checked_duration_since(Instant::now()).ok_or("timed out")?;
        let stdin = self.stdin.as_ref().filter(|_| writing);
        let stdout = Some(self.stdout.get_ref()).filter(|_| !self.ended);
        let mut fds = Vec::from_iter(stdin.map(|fd| PollFd::new(fd.as_fd(), PollFlags::POLLOUT)));
        fds.extend(stdout.map(|fd| PollFd::new(fd.as_fd(), PollFlags::POLLIN)));
        let _ = poll(&mut fds, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX));
        self.fill();
        Ok(())
    }

    fn fill(&mut self) {
        while let Ok(size) = self.stdout.read_until(b'\n', &mut self.partial) {
            if !self.partial.is_empty() {
                self.lines.push_back(std::mem::take(&mut self.partial));
            }
            if size == 0 {
                self.ended = true;
                return;
            }
        }
    }
}
