//! Our stdin, as the input of commands and files.

use std::io::{self, Cursor, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use futures::{FutureExt, TryFutureExt};
use sshops::frontend::invalid;
use sshops::fs::MAX_IN_MEMORY;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::{InspectReader, StreamReader};

use crate::terminal;

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;

/// Stdin as it comes, for one command.
pub fn stream() -> Reader {
    if io::stdin().is_terminal() {
        Box::new(terminal::keyboard())
    } else {
        Box::new(tokio::io::stdin())
    }
}

/// Makes copies of stdin. A command that does not read its copy need not wait for the end of it.
/// The keyboard is not shared out, so its copies are empty.
pub fn copies() -> impl Fn() -> Option<Reader> {
    let all = read_all().map_ok(Arc::<[u8]>::from).map_err(|error| error.to_string());
    let all = (!io::stdin().is_terminal()).then(|| all.boxed().shared());
    move || {
        let copy = all.clone()?.map_ok(Cursor::new).map_err(io::Error::other);
        Some(Box::new(StreamReader::new(copy.into_stream())))
    }
}

/// All of stdin, for a write or a job.
pub async fn read_all() -> Result<Vec<u8>> {
    let mut content = Vec::new();
    tokio::io::stdin().take(MAX_IN_MEMORY + 1).read_to_end(&mut content).await?;
    if content.len() as u64 > MAX_IN_MEMORY {
        return Err(invalid("stdin holds more than 256 MiB. Use `sshops upload`").into());
    }
    Ok(content)
}

/// Tells whether a command has been given the end of its input.
#[derive(Clone, Default)]
pub struct End(Arc<AtomicBool>);

impl End {
    /// No input is one that has ended.
    pub fn watch(&self, input: Option<Reader>) -> Option<Reader> {
        let ended = self.0.clone();
        ended.fetch_or(input.is_none(), Relaxed);
        let see = move |bytes: &[u8]| _ = ended.fetch_or(bytes.is_empty(), Relaxed);
        Some(Box::new(InspectReader::new(input?, see)))
    }

    pub fn was_reached(&self) -> bool {
        self.0.load(Relaxed)
    }
}
