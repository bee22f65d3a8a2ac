//! The shell step beside a write. The host's side is `attributes.sh`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinHandle;

use super::{Fs, IN_PLACE};
use crate::error::{ErrorKind, Result, bail};
use crate::exec::{self, Input, Process, Spec};
use crate::quote;

/// An account that is forced into an SFTP server says nothing at all.
const FIRST_SHELL_LIMIT: Duration = Duration::from_secs(4);

pub(super) const ATTRIBUTES: [&str; 3] = ["acl", "xattrs", "selinux"];
pub(super) const HARD_LINKS: &str = "hard_links";

/// The step while it starts. If it is dropped, the shell sees its input end and exits.
pub(super) struct Probing(JoinHandle<Result<Option<Probe>>>);

pub(super) struct Probe {
    shell: Process,
    limit: Duration,
    pub links: u64,
    pub writable: bool,
    /// Only if the size is unchanged and the host has `sha256sum`.
    pub sha256: Option<String>,
}

impl Probing {
    pub fn start(fs: &Fs, target: &str, new_size: u64) -> Self {
        let args = format!("{} {new_size}", quote::word(target));
        let spec =
            fs.script("attributes", include_str!("attributes.sh"), &args).with_input(Input::Open);
        let (peer, limit) = (fs.peer().clone(), fs.limit());
        Self(tokio::spawn(async move {
            if peer.lacks_shell.load(Relaxed) {
                return Ok(None);
            }
            let has_shell = || {
                peer.members()
                    .iter()
                    .any(|member| member.state::<exec::LoginShell>().0.get().is_some())
            };
            let timeout = Some(if has_shell() { limit } else { limit.min(FIRST_SHELL_LIMIT) });
            let mut shell = match exec::start(&peer, &Spec { timeout, ..spec }).await {
                Err(error)
                    if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Timeout)
                        && !has_shell() =>
                {
                    // A slow shell gets its chance again.
                    peer.lacks_shell.store(error.kind() == ErrorKind::Unsupported, Relaxed);
                    return Ok(None);
                }
                started => started?,
            };
            let line = shell.line(limit).await?;
            let mut words = line.split_whitespace();
            let Some(links) = words.next().and_then(|links| links.parse().ok()) else {
                return Ok(None);
            };
            Ok(Some(Probe {
                shell,
                limit,
                links,
                writable: words.next() == Some("yes"),
                sha256: words.next().map(str::to_owned),
            }))
        }))
    }

    /// `None` if the host has no shell that sees the file.
    pub async fn finish(self) -> Result<Option<Probe>> {
        self.0.await.unwrap_or(Ok(None))
    }
}

impl Probe {
    /// Gives `staged` the target's attributes and then `mode`. `None` if not even the mode was set.
    pub async fn copy_to(
        mut self,
        staged: &str,
        mode: u32,
        same_mode: bool,
    ) -> Result<Option<bool>> {
        let writer = self.shell.writer();
        writer.data(format!("{mode:o} {}\n{staged}", if same_mode { "yes" } else { "no" })).await;
        writer.eof().await;
        match self.shell.line(self.limit).await {
            Ok(line) if line == "emptied" => {
                bail!(Unsupported, "the host's cp is too old to copy attributes. Use {IN_PLACE}")
            }
            Ok(line) => Ok(Some(line == "copied")),
            Err(error) if error.kind() == ErrorKind::Io => Ok(None),
            Err(error) => Err(error),
        }
    }
}
