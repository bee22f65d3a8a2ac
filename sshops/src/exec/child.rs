//! A running command, and the task that sees it to its end.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::sleep_until;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::process::Item;
use super::{Askpass, Capture, Input, Output, Process, Spec, Status, launch, stop, sudo};
use crate::error::{Result, err};
use crate::pool::Peer;
use crate::secret::Secret;
use crate::text;
use crate::transport::Writer;
use crate::util::{deadline, lock};

const FILTER_QUIET: Duration = Duration::from_secs(1);

/// A piece of a command's output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Chunk {
    /// From stdout.
    Stdout(Bytes),
    /// From stderr.
    Stderr(Bytes),
}

/// Told how the command ended, whether or not anyone still waits for it.
pub(crate) type OnEnd = Box<dyn FnOnce(&Result<Output>) + Send>;

/// A running command. Dropping it stops the command's processes on the host.
///
/// Output that is not read holds up this command alone.
pub struct Child {
    chunks: mpsc::Receiver<Chunk>,
    task: JoinHandle<Result<Output>>,
    writer: Writer,
    cancel: CancellationToken,
    _cancel_on_drop: DropGuard,
    max_output: usize,
    supplied: Arc<Mutex<Option<Secret>>>,
}

impl Child {
    /// The next piece of output, or `None` once the command has ended. Safe to cancel.
    pub async fn next(&mut self) -> Option<Chunk> {
        self.chunks.recv().await
    }

    /// Waits for the end. The result holds the output that [`Child::next`] has not taken.
    pub async fn wait(mut self) -> Result<Output> {
        let (mut stdout, mut stderr) =
            (Capture::new(self.max_output), Capture::new(self.max_output));
        while let Some(chunk) = self.next().await {
            match chunk {
                Chunk::Stdout(data) => stdout.push(&data),
                Chunk::Stderr(data) => stderr.push(&data),
            }
        }
        let output =
            self.task.await.map_err(|error| err!(Io, "the command's task failed: {error}"))??;
        let ((stdout, stdout_cut), (stderr, stderr_cut)) = (stdout.finish(), stderr.finish());
        Ok(Output { stdout, stdout_cut, stderr, stderr_cut, ..output })
    }

    /// Ends the command's processes: TERM, then KILL, then a check. See [`Output::stopped`].
    pub async fn stop(self) -> Result<Output> {
        self.cancel.cancel();
        self.wait().await
    }

    /// Tells the command's pseudo-terminal its new size.
    pub async fn resize(&self, columns: u16, rows: u16) {
        self.writer.resize(columns, rows).await;
    }

    /// The password that has been sent to sudo for this command.
    #[cfg(feature = "frontend")]
    pub(crate) fn supplied_password(&self) -> Option<Secret> {
        lock(&self.supplied).clone()
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child")
            .field("sudo_password", &*lock(&self.supplied))
            .finish_non_exhaustive()
    }
}

/// Runs one of our own commands to its end.
pub(crate) async fn run(peer: &Arc<Peer>, spec: Spec, max_output: usize) -> Result<Output> {
    spawn(peer, spec, max_output, || None).await?.wait().await
}

/// `on_start` is called once the command is on its way.
pub(crate) async fn spawn(
    peer: &Arc<Peer>,
    mut spec: Spec,
    max_output: usize,
    on_start: impl FnOnce() -> Option<OnEnd>,
) -> Result<Child> {
    let pairing =
        if Askpass::is_wanted(peer, &spec) { Some(peer.pairing.lock().await) } else { None };
    let askpass = Askpass::start(peer, &spec).await?;
    if let Some(askpass) = &askpass {
        spec.askpass.clone_from(&askpass.directory);
    }
    let process = launch::start(peer, &spec).await?;
    drop(pairing);

    let supplied = askpass.as_ref().map_or_else(
        || Arc::new(Mutex::new(process.password.clone())),
        |askpass| askpass.supplied.clone(),
    );
    let (sender, chunks) = mpsc::channel(4);
    let (writer, cancel) = (process.writer().clone(), peer.pool.closing.child_token());
    let (on_end, watch) = (on_start(), watch(process, askpass, spec, sender, cancel.clone()));
    let label = peer.route.label.clone();
    let task = peer.pool.clean_up.spawn(async move {
        let result = watch.await.map_err(|error| error.on_host(&label));
        on_end.into_iter().for_each(|on_end| on_end(&result));
        result
    });
    Ok(Child {
        chunks,
        task,
        writer,
        _cancel_on_drop: cancel.clone().drop_guard(),
        cancel,
        max_output,
        supplied,
    })
}

async fn watch(
    mut process: Process,
    mut askpass: Option<Askpass>,
    spec: Spec,
    output: mpsc::Sender<Chunk>,
    cancel: CancellationToken,
) -> Result<Output> {
    let until =
        deadline(spec.timeout.unwrap_or(Duration::MAX).saturating_sub(process.sent_at.elapsed()));
    let (writer, input_sent, inner_sudo) =
        (process.writer().clone(), process.input_sent, askpass.is_some());
    let feed = async {
        if !input_sent && let Err(error) = feed(&writer, &spec).await {
            // An EOF here would pass a part of the input off as the whole.
            return err!(Io, "cannot read the command's input: {error}");
        }
        std::future::pending().await
    };
    let serve = async {
        match &mut askpass {
            Some(askpass) => askpass.serve().await,
            None => std::future::pending().await,
        }
    };
    process.noise.clear();
    if spec.program.text().contains(">(") {
        // The command's own output passes through a filter, which may be slow.
        process.linger = (FILTER_QUIET, Duration::MAX);
    }
    let mut ending = tokio::select! {
        biased;
        () = cancel.cancelled() => Ok(Status::Cancelled),
        () = sleep_until(until) => Ok(Status::TimedOut),
        error = feed => Err(error),
        error = serve => Err(error),
        status = forward(&mut process, &output, spec.pty.is_some()) => Ok(status),
    };
    let duration = process.sent_at.elapsed();
    if let (Some(askpass), Ok(Status::Exited(_))) = (&mut askpass, &ending)
        && starts_background_work(spec.program.text())
        && let Some(Err(error)) = cancel.run_until_cancelled(askpass.serve_stragglers()).await
    {
        ending = Err(error);
    }
    let supplied = askpass.as_ref().is_some_and(|askpass| lock(&askpass.supplied).is_some());
    let interrupted =
        !matches!(ending, Ok(Status::Exited(_) | Status::Signalled(_) | Status::Lost));
    let stopped =
        interrupted && stop::stop(&mut process, inner_sudo && ending.is_ok(), Some(&output)).await;
    let no_sudo = askpass.as_ref().is_some_and(|askpass| askpass.directory.is_none());
    if let Some(askpass) = askpass.filter(|_| stopped || !interrupted) {
        askpass.finish().await;
    }
    let fate = if stopped { "was stopped there" } else { "may still be running" };
    let status = ending.map_err(|error| {
        error.append(format!(". The command had started, and {fate}")).with_effect(if stopped {
            crate::Effect::Happened
        } else {
            crate::Effect::Unknown
        })
    })?;
    if let Some(code) = status.code().filter(|&code| inner_sudo && code != 0) {
        let said = text::excerpt(&process.noise);
        let missing = (no_sudo && code == 127 && said.contains("sudo")).then(sudo::missing);
        if let Some(error) = missing.or_else(|| sudo::refusal(&said, &process.peer.route.host.user))
        {
            let ran = format!(". The rest of the command ran, and exited with {code}");
            return Err(error.append(ran).with_effect(crate::Effect::Happened));
        }
    }
    let host = process.peer.route.label.clone();
    let sudo_used = process.as_root || supplied;
    Ok(Output {
        host,
        status,
        stopped,
        left_writing: process.left_writing,
        duration,
        sudo_used,
        left_open: process.left_writing,
        stdout_cut: None,
        stderr_cut: None,
        stdout: Default::default(),
        stderr: Default::default(),
    })
}

fn starts_background_work(command: &str) -> bool {
    let others = ["&&", ">&", "&>", "|&"];
    others.iter().fold(command.to_owned(), |text, other| text.replace(other, "")).contains('&')
}

/// Safe to cancel. Keeps the last of the error output, where sudo's complaints would be.
async fn forward(process: &mut Process, output: &mpsc::Sender<Chunk>, merged: bool) -> Status {
    loop {
        let Ok(room) = output.reserve().await else { return Status::Cancelled };
        match process.next().await {
            Item::End(status) => return status,
            Item::Output(chunk) => {
                let (Chunk::Stdout(data) | Chunk::Stderr(data)) = &chunk;
                if merged || matches!(chunk, Chunk::Stderr(_)) {
                    process.keep_noise(data);
                }
                room.send(chunk);
            }
            Item::Mark(_) | Item::Granted(_) => {}
        }
    }
}

async fn feed(writer: &Writer, spec: &Spec) -> std::io::Result<()> {
    let mut line_open = false;
    let mut send = async |data: Bytes| {
        line_open = data.last().map_or(line_open, |&last| last != b'\n');
        writer.data(data).await
    };
    match &spec.input {
        Input::Open => return Ok(()),
        Input::Bytes(bytes) => _ = send(bytes.clone()).await,
        Input::Reader(reader) => {
            let Some(mut reader) = lock(reader).take() else { return Ok(()) };
            loop {
                let mut buffer = BytesMut::with_capacity(64 << 10);
                if reader.read_buf(&mut buffer).await? == 0 || !send(buffer.freeze()).await {
                    break;
                }
            }
        }
    }
    if spec.pty.is_some() {
        if sudo::mentions_sudo(spec.program.text()) {
            // sudo takes the terminal over, and would read a Ctrl-D that waits there as a NUL.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        // A terminal knows no EOF but Ctrl-D, which counts only at the start of a line.
        writer.data(if line_open { "\x04\x04" } else { "\x04" }).await;
    } else {
        writer.eof().await;
    }
    Ok(())
}
