//! Logs to stderr from a thread of its own. If nobody reads stderr, lines are dropped, and the
//! server goes on.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

const MAX_WAITING_LINES: usize = 1000;
const MAX_LINE: usize = 8 << 10;
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

enum Entry {
    Line(Vec<u8>),
    /// Dropped once all before it has been written.
    Flush(#[expect(dead_code, reason = "dropping it is the signal")] mpsc::Sender<()>),
}

/// Made with its thread at the first line. Most runs have none.
static QUEUE: OnceLock<SyncSender<Entry>> = OnceLock::new();
static DROPPED: AtomicU64 = AtomicU64::new(0);

pub fn start() {
    let wanted = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse().ok());
    let wanted = wanted.unwrap_or_else(|| Targets::new().with_default(LevelFilter::WARN));
    // Below this level rmcp prints whole messages, file content and stdin included.
    let discreet =
        Targets::new().with_default(LevelFilter::TRACE).with_target("rmcp", LevelFilter::WARN);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(|| Queued))
        .with(wanted)
        .with(discreet)
        .init();
    std::panic::set_hook(Box::new(|panic| {
        line(&panic.to_string());
        flush();
    }));
}

/// Logs `text` whatever `RUST_LOG` says.
pub fn line(text: &str) {
    enqueue(format!("sshops-mcp: {text}\n").as_bytes());
}

/// Gives the waiting lines a moment to be written.
pub fn flush() {
    let (done, written) = mpsc::channel();
    if QUEUE.get().is_some_and(|queue| queue.try_send(Entry::Flush(done)).is_ok()) {
        let _ = written.recv_timeout(FLUSH_LIMIT);
    }
}

fn enqueue(line: &[u8]) {
    let line = match line.get(..MAX_LINE) {
        Some(start) => [start, "…\n".as_bytes()].concat(),
        None => line.to_vec(),
    };
    if QUEUE.get_or_init(start_writer).try_send(Entry::Line(line)).is_err() {
        DROPPED.fetch_add(1, Relaxed);
    }
}

fn start_writer() -> SyncSender<Entry> {
    let (queue, entries) = mpsc::sync_channel(MAX_WAITING_LINES);
    let _ = std::thread::Builder::new().spawn(move || {
        for entry in entries {
            if let Entry::Line(line) = entry {
                let _ = io::stderr().write_all(&line);
            }
            if let dropped @ 1.. = DROPPED.swap(0, Relaxed) {
                let _ = writeln!(io::stderr(), "sshops-mcp: {dropped} log lines were dropped");
            }
        }
    });
    queue
}

/// tracing writes each event in one piece.
struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        enqueue(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
