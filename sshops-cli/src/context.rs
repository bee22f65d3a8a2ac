//! The settings and the client of one run.

use std::cell::Cell;
use std::io::{self, BufWriter, Write};

use futures::future::{LocalBoxFuture, Shared};
use indicatif::ProgressBar;
use serde::Serialize;
use sshops::Client;

use crate::output;

/// What every command works with.
pub struct Context {
    pub client: Client,
    pub json: bool,
    /// The cap on text inside `--json`.
    pub cap: usize,
    /// Completes with the signal's number.
    pub interrupt: Shared<LocalBoxFuture<'static, u8>>,
    /// While set, the command deals with an interrupt itself.
    pub handles_interrupt: Cell<bool>,
}

impl Context {
    /// Prints `value` as JSON, or else has `plain` print it. Gives exit status 0.
    pub fn show(
        &self,
        value: &impl Serialize,
        plain: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<u8> {
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            serde_json::to_writer(&mut out, value).map_err(io::Error::from)?;
            writeln!(out)?;
        } else {
            plain(&mut out)?;
        }
        out.flush()?;
        Ok(0)
    }

    pub fn progress_bar(&self, counts: &str) -> ProgressBar {
        if self.json { ProgressBar::hidden() } else { output::progress_bar(counts) }
    }
}
