//! A forwarding between the host and a socket of ours, which a master holds for us.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use super::workspace;
use crate::config::SSH;
use crate::sys::ipc::{self, LocalListener};

/// Dropping it closes the script's input, and so takes the forwarding back.
pub(super) struct Forwarding {
    script: Child,
    /// Our end.
    pub socket: PathBuf,
}

impl Forwarding {
    /// Has the host listen. Also gives its port, and where its connections arrive here.
    pub async fn remote(
        master: &Path,
        address: &str,
        port: u16,
    ) -> io::Result<(Self, u16, LocalListener)> {
        let directory = workspace::create(|_| Ok(()))?;
        let listener = LocalListener::bind(directory.path().join("end"))?;
        let (this, chosen) =
            Self::add(master, directory, "-R", |ours| format!("[{address}]:{port}:{ours}")).await?;
        let port = if port == 0 { chosen.parse().map_err(io::Error::other)? } else { port };
        Ok((this, port, listener))
    }

    /// Has our end lead to the Unix socket at `path` on the host.
    pub async fn to_socket(master: &Path, path: &str) -> io::Result<Self> {
        // `ssh` tells a path from a host name by its slash.
        let path = if path.contains('/') { path.to_owned() } else { format!("./{path}") };
        let path = path.replace('\\', "\\\\").replace(':', "\\:");
        Ok(Self::add(master, workspace::create(|_| Ok(()))?, "-L", |ours| format!("{ours}:{path}"))
            .await?
            .0)
    }

    async fn add(
        master: &Path,
        directory: tempfile::TempDir,
        flag: &str,
        describe: impl FnOnce(&str) -> String,
    ) -> io::Result<(Self, String)> {
        let socket = directory.path().join("end");
        let mut script = ipc::detached_script(include_str!("forwarding.sh"))
            .arg(directory.path())
            .args([SSH, &master.to_string_lossy().replace('%', "%%"), flag])
            .arg(describe(&socket.to_string_lossy()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        // The script removes it.
        let _ = directory.keep();
        let said = script.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let line = BufReader::new(said).lines().next_line().await?.unwrap_or_default();
        let port = line.strip_prefix("port ").ok_or(io::ErrorKind::ConnectionRefused)?;
        Ok((Self { script, socket }, port.to_owned()))
    }

    /// Returns once the master has let go of it.
    pub async fn cancel(mut self) {
        // Waiting closes its input first.
        let _ = self.script.wait().await;
    }
}
