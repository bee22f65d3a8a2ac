//! The task that reads a terminal for as long as it is open, whether or not anyone waits.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::model::Model;
use super::seen::TerminalState;
use super::{shell, sudo};
use crate::error::Result;
use crate::exec::{Child, Chunk, Started};
use crate::output::{Output, Status};
use crate::pool::Peer;
use crate::text;
use crate::util::{deadline, lock};

/// Other tasks get their turn between pieces of this size.
const PIECE: usize = 16 << 10;
/// Per piece, while nobody reads a terminal that has overflowed. It keeps `yes` from using a core.
const THROTTLE: Duration = Duration::from_millis(5);
const WRITE_LIMIT: Duration = Duration::from_secs(5);

/// What a terminal's handles and its task share.
pub(super) struct Shared {
    pub peer: Arc<Peer>,
    pub started: Started,
    pub model: Mutex<Model>,
    /// Fires when the model has changed. Each call that waits holds a receiver.
    pub changed: watch::Sender<()>,
    pub last_call: Mutex<Instant>,
    pub close: CancellationToken,
}

impl Shared {
    pub fn update<T>(&self, change: impl FnOnce(&mut Model) -> T) -> T {
        let value = change(&mut lock(&self.model));
        self.changed.send_replace(());
        value
    }

    fn is_watched(&self) -> bool {
        self.changed.receiver_count() > 0
    }
}

pub(super) struct Pump {
    pub shared: Arc<Shared>,
    pub child: Child,
    pub idle_timeout: Duration,
    pub sudo: sudo::Server,
}

impl Pump {
    pub async fn run(mut self) {
        let shared = self.shared.clone();
        let was_idle = shared.close.run_until_cancelled(self.read()).await == Some(true);
        self.sudo.accept();
        if was_idle {
            let note =
                format!("it was closed after {} without a call", text::duration(self.idle_timeout));
            lock(&shared.model).notes.push(note);
        }
        let must_stop = was_idle || shared.close.is_cancelled();
        let ended = if must_stop { self.child.stop().await } else { self.child.wait().await };
        shared.update(|model| {
            model.release_held();
            let (end, note) = describe(&ended);
            model.end = Some(end);
            model.notes.extend(note);
        });
    }

    /// Returns at the end of the output, or with `true` when the terminal has been idle too long.
    async fn read(&mut self) -> bool {
        loop {
            let last_call = *lock(&self.shared.last_call);
            let idle_at = deadline(self.idle_timeout.saturating_sub(last_call.elapsed()));
            let verdict_due = self.sudo.verdict_due();
            tokio::select! {
                biased;
                () = sleep_until(idle_at) => {
                    if self.shared.is_watched() {
                        *lock(&self.shared.last_call) = Instant::now();
                    } else if lock(&self.shared.last_call).elapsed() >= self.idle_timeout {
                        return true;
                    }
                }
                () = sleep_until(verdict_due.unwrap_or(idle_at)), if verdict_due.is_some() => self.sudo.accept(),
                chunk = self.child.next() => {
                    let Some(Chunk::Stdout(mut data) | Chunk::Stderr(mut data)) = chunk else { return false };
                    while !data.is_empty() {
                        self.take_in(data.split_to(data.len().min(PIECE))).await;
                    }
                }
            }
        }
    }

    async fn take_in(&mut self, data: Bytes) {
        let shared = self.shared.clone();
        let type_in =
            async |text: String| _ = timeout(WRITE_LIMIT, shared.started.writer.data(text)).await;
        let (requests, has_overflowed, is_at_prompt) = shared
            .update(|model| (model.receive(data), model.has_overflowed(), model.is_at_prompt()));
        if requests.install_hooks {
            type_in(shell::INSTALL_HOOKS.to_owned()).await;
        }
        if !requests.replies.is_empty() {
            type_in(requests.replies).await;
        }
        if requests.sudo_password {
            let answer = self.sudo.answer(&shared.peer, &shared.started).await;
            shared.update(|model| {
                model.is_serving_sudo = false;
                match &answer {
                    Ok(Some(password)) => {
                        (model.password, model.skips_line_feed) = (Some(password.clone()), true)
                    }
                    Ok(None) => {}
                    Err(error) => model.notes.push(format!("a sudo was ended: {error}")),
                }
            });
            if let Ok(Some(password)) = answer {
                type_in(format!("{}\n", password.expose())).await;
            }
        } else if is_at_prompt {
            self.sudo.accept();
        }
        match has_overflowed && !shared.is_watched() {
            true => sleep(THROTTLE).await,
            false => tokio::task::yield_now().await,
        }
    }
}

fn describe(ended: &Result<Output>) -> ((TerminalState, Option<u32>, bool), Option<String>) {
    let output = match ended {
        Ok(output) => output,
        Err(error) => return ((TerminalState::Lost, None, false), Some(error.to_string())),
    };
    let (state, note) = match output.status() {
        Status::Exited(_) => (TerminalState::Exited, None),
        Status::Lost => (
            TerminalState::Lost,
            Some(
                "the connection was lost. What ran in the terminal may still be running".to_owned(),
            ),
        ),
        Status::Signalled(_) => {
            (TerminalState::Exited, Some(format!("its program {}", output.status())))
        }
        _ if output.stopped() => {
            (TerminalState::Exited, Some("closed; its processes were stopped".to_owned()))
        }
        _ => (
            TerminalState::Exited,
            Some(
                "closed; its processes could not be confirmed stopped, and may still be running"
                    .to_owned(),
            ),
        ),
    };
    ((state, output.status().code(), output.stopped()), note)
}
