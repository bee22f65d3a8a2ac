//! A command's result for a reader with little room: capped, masked, and with the rest kept.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use anstream::adapter::StripBytes;
use memchr::memmem;
use schemars::JsonSchema;
use serde::Serialize;

use super::mask::Masker;
use super::spool::{Kept, OutputPage, OutputQuery, Spool, StreamName};
use super::{Optional, invalid};
use crate::exec::Capture;
use crate::{Child, Chunk, Command, Cut, Error, Host, Output, Result, Secret, Status, Sudo, text};

pub const LEFT_WRITING: &str = "a background process was still writing to this output, which is \
                                now closed and may end it. Redirect its output, or start a job";

#[derive(Clone, Serialize, JsonSchema)]
pub struct ExecReport {
    /// `exited`, `signalled`, `timed_out` or `lost`.
    pub status: &'static str,
    pub exit_code: Option<u32>,
    pub signal: Option<String>,
    pub stdout: String,
    pub stderr: String,
    pub stdout_truncated: bool,
    pub stderr_truncated: bool,
    pub timed_out: bool,
    /// After a time-out: the processes were seen to be gone.
    pub stopped: bool,
    /// In seconds.
    pub duration: f64,
    pub sudo_used: bool,
    /// For ssh_output, when a stream was cut.
    pub output_id: Option<String>,
    /// The host's password was hidden in the output.
    pub masked: bool,
    /// The output was not valid UTF-8, and some bytes are shown as U+FFFD.
    pub lossy: bool,
    /// What else the reader should know.
    pub notes: Vec<String>,
    #[serde(skip)]
    cap: usize,
}

impl ExecReport {
    pub fn succeeded(&self) -> bool {
        self.exit_code == Some(0)
    }

    pub fn headline(&self) -> String {
        match (self.exit_code, &self.signal) {
            (Some(code), _) => format!("exit code: {code}"),
            (_, Some(signal)) => format!("exit code: none (ended by signal {signal})"),
            _ => format!("exit code: none ({})", self.status.replace('_', " ")),
        }
    }

    pub fn text(&self) -> String {
        let stream = |name: &str, content: &str, truncated: bool| {
            let content = content.strip_suffix('\n').unwrap_or(content);
            let cut = if truncated {
                format!("\n[{name} truncated at {} bytes]", self.cap)
            } else {
                String::new()
            };
            format!("{name}:\n{content}{cut}")
        };
        let mut parts =
            vec![self.headline(), stream("stdout", &self.stdout, self.stdout_truncated)];
        parts.extend(
            (!self.stderr.is_empty())
                .then(|| stream("stderr", &self.stderr, self.stderr_truncated)),
        );
        parts.extend(self.sudo_used.then(|| "[sudo used]".to_owned()));
        parts.extend(self.notes.iter().map(|note| format!("[{note}]")));
        parts.join("\n\n")
    }
}

/// What every way of running a command has in common.
#[derive(Clone)]
pub struct CommandLine {
    text: String,
    cwd: Option<String>,
    env: Vec<(String, String)>,
    sudo: Sudo,
    login: bool,
}

impl CommandLine {
    /// `env` holds `NAME=value` items, and no `sudo` means auto.
    pub fn new(
        text: String,
        cwd: Option<String>,
        env: &[String],
        sudo: Option<bool>,
        login: bool,
    ) -> Result<Self> {
        let pair = |item: &String| {
            item.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        // The item is not quoted: it may be a secret that lost its name.
        let env = env
            .iter()
            .map(pair)
            .collect::<Option<_>>()
            .ok_or_else(|| invalid("each env item must read NAME=value"))?;
        let sudo =
            sudo.map_or(Sudo::Auto, |always| if always { Sudo::Always } else { Sudo::Never });
        Ok(Self { text, cwd, env, sudo, login })
    }

    pub fn on(&self, host: &Host) -> Command {
        let command = host
            .shell(&self.text)
            .sudo_mode(self.sudo)
            .with(self.cwd.as_ref(), Command::cwd)
            .when(self.login, Command::login);
        self.env.iter().fold(command, |command, (name, value)| command.env(name, value))
    }
}

/// One stream while it arrives.
struct Recording {
    strip: Option<StripBytes>,
    masker: Masker,
    capture: Capture,
    kept: Option<Arc<Kept>>,
    hasher: DefaultHasher,
}

impl Recording {
    fn push(&mut self, data: &[u8], spool: Option<&Spool>) {
        let stripped: Option<Vec<u8>> = self.strip.as_mut().map(|strip| {
            strip.strip_next(data).flatten().copied().filter(|&byte| byte != b'\r').collect()
        });
        let data = self.masker.feed(stripped.as_deref().unwrap_or(data));
        self.store(&data, spool);
    }

    fn store(&mut self, data: &[u8], spool: Option<&Spool>) {
        if let Some(spool) = spool {
            if let Some(so_far) = self.capture.before_overflow(data.len()) {
                self.kept = spool.create(&so_far);
            }
            self.kept.iter().for_each(|kept| spool.append(kept, data));
        }
        self.hasher.write(data);
        self.capture.push(data);
    }
}

/// sudo can fail halfway through a command, and the reader must see how far it came.
fn with_output(error: &Error, recordings: [Recording; 2]) -> Error {
    let streams =
        ["stdout", "stderr"].into_iter().zip(recordings).filter_map(|(name, recording)| {
            let (bytes, cut) = recording.capture.finish();
            let (shown, _) = Recorded { bytes, cut, kept: None }.shown(usize::MAX);
            let shown = String::from_utf8_lossy(&shown).replace("\r\n", "\n");
            (!shown.is_empty()).then(|| format!("\n\n{name}:\n{}", shown.trim_end()))
        });
    Error::new(error.kind(), format!("{error}{}", String::from_iter(streams)))
}

struct Recorded {
    bytes: Vec<u8>,
    cut: Option<Cut>,
    kept: Option<Arc<Kept>>,
}

impl Recorded {
    /// The head and tail that fit in `cap`, with a line between them, and whether there is a gap.
    fn shown(&self, cap: usize) -> (Vec<u8>, bool) {
        if self.cut.is_none() && self.bytes.len() <= cap {
            return (self.bytes.clone(), false);
        }
        let (head, tail) = self.bytes.split_at(self.cut.map_or(self.bytes.len() / 2, |cut| cut.at));
        let head = text::whole_head(&head[..head.len().min(cap / 2)]);
        let tail = text::whole_tail(&tail[tail.len().saturating_sub(cap - cap / 2)..]);
        let omitted = self.cut.map_or(0, |cut| cut.omitted)
            + (self.bytes.len() - head.len() - tail.len()) as u64;
        ([head, format!("\n[… {omitted} bytes omitted …]\n").as_bytes(), tail].concat(), true)
    }
}

/// A command that has ended, before its output is fitted to a cap.
pub(super) struct Finished {
    output: Output,
    streams: [Recorded; 2],
    masked: bool,
    timeout: Option<Duration>,
    hints_at_login: bool,
    /// Equal for equal outcomes.
    pub digest: u64,
}

impl Finished {
    pub fn sizes(&self) -> [usize; 2] {
        self.streams.each_ref().map(|stream| stream.bytes.len())
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        match self.output.status() {
            Status::TimedOut => {
                let limit = self.timeout.unwrap_or_default();
                let fate = if self.output.stopped() {
                    "its processes were stopped"
                } else {
                    "it could not be confirmed stopped, and may still be running"
                };
                notes.push(format!(
                    "the command timed out after {}; {fate}. Raise timeout, or start a job",
                    text::duration(limit)
                ));
                notes.extend(
                    (limit < Duration::from_secs(1))
                        .then(|| "timeout is in milliseconds".to_owned()),
                );
            }
            Status::Lost => notes.push(
                "the connection was lost; the command may have finished or may still be running. \
                 It was not sent again: check before you repeat it"
                    .to_owned(),
            ),
            Status::Exited(127) if self.hints_at_login => notes.push(
                "127 means command not found. If it is on the PATH of a login shell, set login"
                    .to_owned(),
            ),
            Status::Exited(1..)
                if self.streams.iter().any(|stream| {
                    memmem::find(&stream.bytes, b"sudo: a terminal is required").is_some()
                }) =>
            {
                notes.push(
                    "a sudo got no password. If it stands in a script, set sudo to true".to_owned(),
                )
            }
            _ => {}
        }
        notes.extend(self.output.left_writing().then(|| LEFT_WRITING.to_owned()));
        notes
    }
}

/// Runs commands and reports on them.
pub struct Recorder {
    spool: Option<Spool>,
    masks: bool,
}

impl Recorder {
    /// For an agent: the password is masked, escape codes are stripped, and cut output is kept.
    pub fn for_agent() -> Self {
        Self { spool: Some(Spool::default()), masks: true }
    }

    /// Alters no byte.
    pub fn plain() -> Self {
        Self { spool: None, masks: false }
    }

    pub(super) fn password_of(&self, host: &Host) -> Option<Secret> {
        self.masks.then(|| host.peer.pool.credentials.at_hand(&host.peer.route.host)).flatten()
    }

    pub(super) fn masks(&self) -> bool {
        self.masks
    }

    pub async fn run(&self, command: Command, cap: usize) -> Result<ExecReport> {
        Ok(self.report(self.record(command, cap, Command::spawn).await?, cap))
    }

    pub async fn output(&self, query: OutputQuery, cap: usize) -> Result<OutputPage> {
        self.spool.as_ref().ok_or_else(|| invalid("no output is kept"))?.query(query, cap).await
    }

    pub(super) async fn record<F: Future<Output = Result<Child>>>(
        &self,
        command: Command,
        cap: usize,
        spawn: impl FnOnce(Command) -> F,
    ) -> Result<Finished> {
        let (host, spec) = (command.host.clone(), &command.spec);
        let (timeout, strips, hints_at_login) =
            (spec.timeout, self.masks && spec.pty.is_some(), !spec.login && !spec.raw);
        let mut child = spawn(command).await?;
        let (password, spool) = (self.password_of(&host), self.spool.as_ref());
        let mut recordings = [(); 2].map(|()| Recording {
            strip: strips.then(StripBytes::new),
            masker: Masker::new(password.clone()),
            capture: Capture::new(cap),
            kept: None,
            hasher: DefaultHasher::new(),
        });
        while let Some(chunk) = child.next().await {
            let (recording, data) = match chunk {
                Chunk::Stdout(data) => (&mut recordings[0], data),
                Chunk::Stderr(data) => (&mut recordings[1], data),
            };
            if self.masks && recording.masker.secret.is_none() {
                recording.masker.secret = child.supplied_password();
            }
            recording.push(&data, spool);
        }
        let output = match child.wait().await {
            Ok(output) => output,
            Err(error) => return Err(with_output(&error, recordings)),
        };
        let (mut digest, mut masked) = (DefaultHasher::new(), false);
        (output.status().to_string(), output.stopped(), output.sudo_used()).hash(&mut digest);
        let streams = recordings.map(|mut recording| {
            let held = recording.masker.flush();
            recording.store(&held, spool);
            recording.hasher.finish().hash(&mut digest);
            masked |= recording.masker.masked;
            let (bytes, cut) = recording.capture.finish();
            Recorded { bytes, cut, kept: recording.kept }
        });
        Ok(Finished { output, streams, masked, timeout, hints_at_login, digest: digest.finish() })
    }

    pub(super) fn report(&self, finished: Finished, cap: usize) -> ExecReport {
        let mut notes = finished.notes();
        let [(stdout, stdout_truncated), (stderr, stderr_truncated)] =
            finished.streams.each_ref().map(|stream| stream.shown(cap));
        let lossy = [&stdout, &stderr].iter().any(|bytes| std::str::from_utf8(bytes).is_err());
        let output_id = self
            .spool
            .as_ref()
            .filter(|_| stdout_truncated || stderr_truncated)
            .and_then(|spool| {
                let keep = |stream: &Recorded| {
                    if stream.cut.is_some() {
                        stream.kept.clone()
                    } else {
                        spool.create(&stream.bytes)
                    }
                };
                let kept = [keep(&finished.streams[0])?, keep(&finished.streams[1])?];
                let extent = if kept.iter().any(|kept| kept.is_incomplete()) {
                    "only the first part of the output is"
                } else {
                    "the whole output is"
                };
                let id = spool.register(
                    if stdout_truncated { StreamName::Stdout } else { StreamName::Stderr },
                    kept,
                );
                notes.push(format!("{extent} kept: page or search it with ssh_output, id {id}"));
                Some(id)
            });
        notes.extend(
            finished.masked.then(|| "the host's password was masked as ********".to_owned()),
        );
        notes.extend(lossy.then(|| {
            "the output is not valid UTF-8; pipe it through base64 for the exact bytes".to_owned()
        }));
        let (output, status) = (&finished.output, finished.output.status());
        ExecReport {
            status: status.name(),
            exit_code: status.code(),
            signal: if let Status::Signalled(name) = status { Some(name.clone()) } else { None },
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
            stdout_truncated,
            stderr_truncated,
            timed_out: *status == Status::TimedOut,
            stopped: output.stopped(),
            duration: output.duration().as_millis() as f64 / 1000.0,
            sudo_used: output.sudo_used(),
            output_id,
            masked: finished.masked,
            lossy,
            notes,
            cap,
        }
    }
}
