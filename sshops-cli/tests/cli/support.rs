//! What the test modules share.

use std::borrow::BorrowMut;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

pub use serde_json::{Value, json};
pub use sshops_testkit::{PASSWORD, Server, alive, eventually, put, read, signal, start};

pub const BINARY: &str = env!("CARGO_BIN_EXE_sshops");

pub fn command(server: &Server, args: &[&str]) -> Command {
    let mut command = program(server, BINARY);
    command.args(args);
    command
}

/// `sshops`, or a program that will start it.
pub fn program(server: &Server, name: &str) -> Command {
    let mut command = server.command(name);
    command.current_dir(server.dir()).env("SSHOPS_PERSIST", crate::PERSIST);
    command.env("XDG_RUNTIME_DIR", server.dir());
    command
}

pub fn sshops(server: &Server, args: &[&str]) -> Ran {
    run(command(server, args), b"")
}

fn piped(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub fn run(mut command: impl BorrowMut<Command>, input: &[u8]) -> Ran {
    let mut child = piped(command.borrow_mut());
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        Ran::from(child)
    })
}

/// A command that goes on, and is killed if the test fails.
pub struct Running(Option<Child>);

impl Running {
    /// Starts it, and gives its first line. Its stdout is then closed.
    pub fn until_first_line(mut command: Command) -> (Self, String) {
        let (mut child, mut line) = (piped(&mut command), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        (Self(Some(child)), line)
    }

    pub fn signal(self, name: &str) -> Ran {
        signal(self.0.as_ref().unwrap().id(), name);
        self.wait()
    }

    pub fn wait(mut self) -> Ran {
        eventually("sshops exits", || self.0.as_mut().unwrap().try_wait().unwrap().is_some());
        self.0.take().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

#[derive(Debug)]
pub struct Ran {
    code: Option<i32>,
    pub bytes: Vec<u8>,
    pub stderr: String,
}

impl From<Child> for Ran {
    fn from(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Self { code: output.status.code(), bytes: output.stdout, stderr }
    }
}

impl Ran {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{:.2000}\n{}", self.stdout(), self.stderr);
        self
    }

    /// The stdout of a run that succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn complains(self, code: i32, words: &[&str]) -> Self {
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in: {}", self.stderr);
        }
        self.exits(code)
    }
}
