//! The daemon and the processes that it forks.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::port::Port;
use crate::{alive, eventually, process};

pub(super) struct Listener(Child);

impl Listener {
    pub fn start(command: &mut Command, port: &Port, log: &Path) -> Self {
        let stderr = File::options().create(true).append(true).open(log).expect("open the log");
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr);
        let mut listener = Self(command.spawn().expect("start the server"));
        eventually("the server listens", || {
            if let Ok(Some(status)) = listener.0.try_wait() {
                let log = std::fs::read_to_string(log).unwrap_or_default();
                panic!("the server did not start, {status}:\n{log}");
            }
            port.has_listener()
        });
        listener
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Kills the daemon's own processes, and leaves the commands that they run as a crash would.
    pub fn crash(self) {
        let pids = self.kill_tree(|name| name.starts_with("sshd") || name == "dropbear");
        eventually("the server's processes end", || !pids.iter().copied().any(alive));
    }

    pub fn kill_tree(mut self, wanted: impl Fn(&str) -> bool) -> Vec<u32> {
        let signal = |pid: u32, signal| kill(Pid::from_raw(pid as i32), signal);
        let (mut tree, mut found) = (vec![], vec![self.pid()]);
        while !found.is_empty() {
            // Stopped first, so that none forks a child that the next look would miss.
            tree.extend(found.into_iter().filter(|&pid| signal(pid, Signal::SIGSTOP).is_ok()));
            found = process::all()
                .filter(|p| tree.contains(&p.parent) && !tree.contains(&p.pid) && wanted(&p.name))
                .map(|p| p.pid)
                .filter(|&pid| signal(pid, Signal::SIGSTOP).is_ok())
                .collect();
        }
        for &pid in &tree {
            let _ = signal(pid, Signal::SIGKILL);
        }
        let _ = self.0.wait();
        tree
    }
}
