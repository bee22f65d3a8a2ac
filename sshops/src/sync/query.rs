//! Shells that each answer one question about many of a host's files. See `query.sh`.

use std::sync::Mutex;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::error::{ErrorKind, Result, err};
use crate::exec;
use crate::fs::context::Fs;
use crate::fs::digest::SLOW_DISK;
use crate::pool::Purpose;
use crate::remote_path::to_bytes;
use crate::script::{Dialog, Records, source};
use crate::util::lock;

/// The slowest disk that we wait for, in files per second.
const SLOW_SEEKS: u64 = 50;

pub(super) struct Question<'a> {
    pub topic: &'a str,
    pub root: &'a str,
    /// Below the root, whose own name is empty.
    pub names: &'a [&'a str],
    /// How much the answer takes reading from the disk.
    pub bytes: u64,
    /// How much it may hold for each name, beside the name.
    pub answer_size: usize,
}

/// Those that were started ahead, while the two sides are listed. A question then costs one round
/// trip, and not three.
#[derive(Default)]
pub(super) struct QueryShells(Mutex<Vec<JoinHandle<Option<Dialog>>>>);

impl QueryShells {
    pub fn stand_by(&self, fs: &Fs, count: usize) {
        let start_one = |_| {
            let fs = fs.clone();
            tokio::spawn(async move {
                // An account that is forced into an SFTP server would never answer the script.
                let peer = fs.peer().clone();
                let facts = tokio::spawn(async move { exec::facts(&peer).await });
                tokio::select! {
                    Ok(Ok(None)) = facts => None,
                    shell = Box::pin(start(&fs, Purpose::Extra)) => shell.ok(),
                }
            })
        };
        // The last is taken first.
        lock(&self.0).splice(..0, (0..count).map(start_one));
    }

    /// Has `count` stand by, on a host where any do.
    pub fn top_up(&self, fs: &Fs, count: usize) {
        let standing_by = lock(&self.0).len();
        self.stand_by(fs, if standing_by == 0 { 0 } else { count.saturating_sub(standing_by) });
    }

    pub fn are_standing_by(&self) -> bool {
        !lock(&self.0).is_empty()
    }

    /// Frees the sessions of the others.
    pub fn keep(&self, count: usize) {
        let mut shells = lock(&self.0);
        let spare = shells.len().saturating_sub(count);
        shells.drain(..spare);
    }

    /// Empty where the host has no shell that gives a whole answer.
    pub async fn ask(&self, fs: &Fs, question: Question<'_>) -> Result<Records> {
        if question.names.is_empty() {
            return Ok(Records::default());
        }
        match Box::pin(self.try_to_ask(fs, question)).await {
            Err(error) if matches!(error.kind(), ErrorKind::Disconnected | ErrorKind::Timeout) => {
                Err(error)
            }
            answer => Ok(answer.unwrap_or_default()),
        }
    }

    /// One that waits for its topic. `None` if the host has no shell.
    pub async fn take(&self, fs: &Fs, purpose: Purpose) -> Result<Option<Dialog>> {
        let standing_by = lock(&self.0).pop();
        let shell = if let Some(shell) = standing_by { shell.await.ok().flatten() } else { None };
        match shell {
            None if exec::facts(fs.peer()).await?.is_some() => start(fs, purpose).await.map(Some),
            shell => Ok(shell),
        }
    }

    async fn try_to_ask(&self, fs: &Fs, question: Question<'_>) -> Result<Records> {
        let Some(mut shell) = self.take(fs, Purpose::Work).await? else {
            return Ok(Records::default());
        };
        let Question { topic, root, names, bytes, answer_size } = question;
        let directory = Dialog::word(if names == [""] { "/" } else { root });
        let mut input = format!("{topic} {directory}\n").into_bytes();
        for name in names {
            input.extend_from_slice(&to_bytes(&operand(root, name)));
            input.push(0);
        }
        let most = 4 * input.len() + names.len() * answer_size + (1 << 20);
        let writer = shell.writer().clone();
        let send = async {
            // A shell that ends early shows that in its answer.
            _ = writer.data(input).await && writer.eof().await;
            std::future::pending().await
        };
        let seconds = bytes / SLOW_DISK + names.len() as u64 / SLOW_SEEKS;
        let limit = fs.limit().saturating_add(Duration::from_secs(seconds));
        let answer = tokio::select! {
            answer = timeout(limit, shell.answer(Duration::MAX, most)) => answer,
            never = send => never,
        };
        answer.map_err(|_| {
            err!(Timeout, "the host's shell did not describe {root:?} in time. Try again")
        })?
    }
}

async fn start(fs: &Fs, purpose: Purpose) -> Result<Dialog> {
    let script =
        fs.script("survey", source!("courier.sh", "query.sh")).arg(source!("extras.sh").text());
    script.purpose(purpose).talk(fs.peer()).await
}

/// `name` as the script gets it, which no program takes for an option.
pub(super) fn operand(root: &str, name: &str) -> String {
    if name.is_empty() { root.to_owned() } else { format!("./{name}") }
}

/// The reverse of [`operand`].
pub(super) fn name_of(operand: &str) -> &str {
    if operand.starts_with('/') { "" } else { operand.strip_prefix("./").unwrap_or(operand) }
}
