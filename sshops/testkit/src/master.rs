//! A `ControlMaster` that a person has logged in.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::{Server, eventually, tools};

/// A real `ssh -M`. Dropping it kills it.
pub struct ControlMaster {
    child: Child,
    socket: PathBuf,
}

impl ControlMaster {
    /// Logs in to `alias`, and sets that alias's `ControlPath`.
    pub fn start(server: &Server, alias: &str) -> Self {
        Self::start_with(server, alias, |_| {})
    }

    /// As [`start`](Self::start), with a say in the command before the alias.
    pub fn start_with(server: &Server, alias: &str, prepare: impl FnOnce(&mut Command)) -> Self {
        server.append_config(&format!(
            "Host {alias}\n ControlPath {}/master-%n\n",
            server.dir().display()
        ));
        let mut ssh = tools::command("ssh");
        prepare(
            ssh.arg("-F")
                .arg(server.config())
                .arg("-MN")
                .stdin(Stdio::null())
                .stderr(Stdio::null()),
        );
        let child = ssh.arg(alias).spawn().expect("start ssh");
        let master = Self { child, socket: server.dir().join(format!("master-{alias}")) };
        eventually("the master listens", || master.socket.exists());
        master
    }

    /// The id of its process.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Whether it still runs a command for the person.
    pub fn works(&self) -> bool {
        let mut ssh = tools::command("ssh");
        // Without the master it would make a login of its own.
        ssh.args(["-F", "none", "-o", "ProxyCommand=false", "-S"])
            .arg(&self.socket)
            .args(["host", "true"]);
        ssh.stdin(Stdio::null()).status().is_ok_and(|status| status.success())
    }
}

impl Drop for ControlMaster {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
