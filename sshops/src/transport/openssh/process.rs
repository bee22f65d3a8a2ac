//! An `ssh` of our own, which runs as a master on a link that we have dialled.
//!
//! So jump hosts are pooled and checked as for any host, and `ssh` ends when we do, however we do.
//! Every question that it has, among them whether to accept the host key, comes to us by `hook.sh`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr};
use tokio_util::sync::DropGuard;
use zeroize::Zeroizing;

use super::log::Log;
use super::workspace;
use crate::config::{HostConfig, SSH};
use crate::known_hosts::KnownHosts;
use crate::sys::ipc::{self, Feed};
use crate::sys::net::{self, LocalStream};
use crate::transport::Link;
use crate::transport::shared::Shared;
use crate::transport::wire::Wire;
use crate::util::{lock, random_hex};

/// Removes the directory even if we have been killed.
const WRAPPER: &str = r#"directory=$1; shift; "$@"; rm -rf -- "$directory""#;
const MAX_LINE: u64 = 64 << 10;
const COPY_BUFFER: usize = 64 << 10;
/// For `ssh` to pass on the last packets, which it drops once it sees the link's end.
const LAST_PACKETS: Duration = Duration::from_millis(50);

/// Comes before the host's own settings, and so wins.
const FIXED_CONFIG: &str = "\
IgnoreUnknown GSSAPI*,UseKeychain,RequiredRSASize
ProxyCommand -
ControlMaster yes
LogLevel DEBUG1
StrictHostKeyChecking yes
UserKnownHostsFile /dev/null
GlobalKnownHostsFile /dev/null
CheckHostIP no
UpdateHostKeys no
NumberOfPasswordPrompts 1
ServerAliveCountMax 1000000
";

pub(super) enum Question {
    /// `TYPE BASE64` of the host key. The answer is a known_hosts line.
    HostKey(String),
    Secret(String),
    /// Wants no answer, as in "Confirm user presence".
    Notice(String),
}

pub(super) struct Ssh {
    script: Child,
    stderr: BufReader<ChildStderr>,
    line: Vec<u8>,
    /// Starts the lines that are questions. A server cannot guess it for its banner.
    mark: String,
    answers: Feed,
    directory: TempDir,
    _end_on_drop: DropGuard,
    pub shared: Arc<Shared>,
    pub log: Arc<Mutex<Log>>,
}

impl Ssh {
    /// Unless `may_lend`, the host gets neither our agent nor our tickets.
    pub fn start(
        link: Link,
        host: &HostConfig,
        known: &KnownHosts,
        may_lend: bool,
    ) -> io::Result<Self> {
        let directory =
            workspace::create(|it| ipc::write_program(&it.join("hook"), include_str!("hook.sh")))?;
        let (path, mark) = (directory.path(), format!("sshops-{}", random_hex(16)));
        std::fs::write(path.join("known"), known.as_lines())?;
        std::fs::write(path.join("config"), config(path, host, may_lend))?;
        let answers = ipc::fifo(&path.join("answers"))?;
        let mut command = ipc::detached_script(WRAPPER);
        command
            .arg(path)
            .args([SSH, "-N", "-l", &host.user, "-F"])
            .arg(path.join("config"))
            .arg("host");
        command.env("SSH_ASKPASS", path.join("hook")).env("SSH_ASKPASS_REQUIRE", "force");
        command.env("SSHOPS_MARK", &mark).env_remove("SSH_ASKPASS_PROMPT").stderr(Stdio::piped());
        let stdio = net::attach_stdio(&mut command)?;
        let mut script = command.spawn()?;
        let stderr = BufReader::new(script.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let shared = Shared::new();
        tokio::spawn(shared.ended.clone().run_until_cancelled_owned(carry(
            link,
            stdio,
            shared.clone(),
        )));
        let _end_on_drop = shared.ended.clone().drop_guard();
        Ok(Self {
            script,
            stderr,
            line: Vec::new(),
            mark,
            answers,
            directory,
            _end_on_drop,
            shared,
            log: Arc::default(),
        })
    }

    /// Appears once it has logged in.
    pub fn socket(&self) -> PathBuf {
        socket(self.directory.path())
    }

    /// `None` once it has ended. Safe to cancel.
    pub async fn next_question(&mut self) -> Option<Question> {
        loop {
            let room = MAX_LINE.saturating_sub(self.line.len() as u64);
            (&mut self.stderr).take(room).read_until(b'\n', &mut self.line).await.ok()?;
            let line = Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty())?;
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_end_matches(['\r', '\n']);
            let Some((kind, text)) =
                line.strip_prefix(&self.mark).and_then(|rest| rest.trim_start().split_once(' '))
            else {
                tracing::trace!("ssh: {}", crate::text::printable(line));
                lock(&self.log).take(line);
                continue;
            };
            let text = text.replace('\x1f', "\n");
            return Some(match kind {
                "key" => Question::HostKey(text),
                "none" => Question::Notice(text),
                _ => Question::Secret(text),
            });
        }
    }

    pub async fn answer(&mut self, answer: Option<&str>) {
        let line = match answer.filter(|answer| !answer.contains('\n')) {
            Some(answer) => Zeroizing::new(format!("+{answer}\n")),
            None => Zeroizing::new("-\n".to_owned()),
        };
        let _ = self.answers.write_all(line.as_bytes()).await;
    }

    /// Keeps it running until the connection ends. It gets no more answers, and so no other host key.
    pub async fn serve(mut self) {
        let ended = self.shared.ended.clone();
        let refuse_all = async {
            while let Some(question) = self.next_question().await {
                if !matches!(question, Question::Notice(_)) {
                    self.answer(None).await;
                }
            }
            std::future::pending::<()>().await
        };
        ended.run_until_cancelled(refuse_all).await;
    }
}

impl Drop for Ssh {
    /// A question that merely went unanswered would have it send an empty password.
    fn drop(&mut self) {
        ipc::kill_script(&self.script);
    }
}

fn socket(directory: &Path) -> PathBuf {
    directory.join("mux")
}

fn config(directory: &Path, host: &HostConfig, may_lend: bool) -> String {
    // Its keepalives come sooner than ours would, which cost it memory where no channel is open.
    let interval = host.alive_interval.map_or(10, |time| (2 * time.as_secs()).div_ceil(3));
    format!(
        "{FIXED_CONFIG}ServerAliveInterval {interval}\nControlPath {}\nKnownHostsCommand /bin/sh {} %I %t %K\n{}",
        socket(directory).display(),
        directory.join("hook").display(),
        host.ssh_config(may_lend),
    )
}

/// Copies between the link and the stdin and stdout of `ssh`.
async fn carry(link: Link, ssh: LocalStream, shared: Arc<Shared>) {
    // A token of its own, since the link's end must not cut off what `ssh` still holds.
    let wire = Wire::new(link, shared.pulse.clone(), shared.ended.child_token());
    let ((from_link, mut to_link), (from_ssh, mut to_ssh)) =
        (tokio::io::split(wire), ssh.into_split());
    let down = async {
        let copied =
            tokio::io::copy_buf(&mut BufReader::with_capacity(COPY_BUFFER, from_link), &mut to_ssh)
                .await;
        lock(&shared.facts).end_source = copied.err().map(|error| error.kind());
        let mut heard = None;
        while heard.replace(shared.pulse.last()) != Some(shared.pulse.last()) {
            tokio::time::sleep(LAST_PACKETS).await;
        }
        let _ = to_ssh.shutdown().await;
    };
    let up = async {
        let mut from_ssh = BufReader::with_capacity(COPY_BUFFER, from_ssh);
        let _ = tokio::io::copy_buf(&mut from_ssh, &mut to_link).await;
        let _ = tokio::io::copy_buf(&mut from_ssh, &mut tokio::io::sink()).await;
    };
    tokio::join!(down, up);
}
