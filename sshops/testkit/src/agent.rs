//! A real `ssh-agent`.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use tempfile::TempDir;

use crate::{eventually, tools};

/// An empty agent whose socket path contains a space, as 1Password's does.
pub struct Agent {
    child: Child,
    socket: PathBuf,
    _dir: TempDir,
}

impl Agent {
    /// Starts the agent and waits until it listens.
    pub fn start() -> Self {
        let dir = TempDir::with_prefix("sshops agent-").expect("create the agent's directory");
        let socket = dir.path().join("agent.sock");
        let mut command = tools::command("ssh-agent");
        command.args(["-D", "-a"]).arg(&socket).stdin(Stdio::null());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let agent = Self { child: command.spawn().expect("start ssh-agent"), socket, _dir: dir };
        eventually("ssh-agent listens", || UnixStream::connect(&agent.socket).is_ok());
        agent
    }

    /// The value for `SSH_AUTH_SOCK` or `IdentityAgent`.
    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Adds an unencrypted key, and its `-cert.pub` if there is one.
    #[track_caller]
    pub fn add(&self, key: impl AsRef<Path>) {
        tools::run(tools::command("ssh-add").env("SSH_AUTH_SOCK", &self.socket).arg(key.as_ref()));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
