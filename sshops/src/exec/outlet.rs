//! Where a running command's output goes.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWriteExt, DuplexStream, ReadBuf};
use tokio::sync::mpsc;

use super::duplex::Chunk;
use crate::output::Capture;

/// What a pipe holds before the command has to wait for its reader.
pub(super) const PIPE_SIZE: usize = 256 << 10;

/// A command's stdout or stderr. See [`Command::stdout_piped`](crate::Command::stdout_piped).
///
/// If the command was lost, timed out or was stopped, the stream ends with an error, so that a part
/// is never taken for the whole. Once this is dropped, the rest of the stream is discarded.
#[derive(Debug)]
pub struct ChildOutput {
    pipe: DuplexStream,
    is_whole: Arc<OnceLock<()>>,
}

impl AsyncRead for ChildOutput {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buf.remaining();
        ready!(Pin::new(&mut self.pipe).poll_read(cx, buf))?;
        if room > 0 && buf.remaining() == room && self.is_whole.get().is_none() {
            let why = "the command did not run to its end, so its output is incomplete";
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, why)));
        }
        Poll::Ready(Ok(()))
    }
}

enum Sink {
    /// To [`Child::next`](super::Child::next), in the order of arrival.
    Chunks(mpsc::Sender<Chunk>),
    Pipe(DuplexStream),
    /// The other stream is a pipe, whose reader must not have to read this one too.
    Kept(Capture),
}

pub(super) struct Outlet {
    /// For stdout and stderr.
    sinks: [Sink; 2],
    /// The stream and the bytes that wait for room.
    pending: Option<(usize, Bytes)>,
    is_whole: Arc<OnceLock<()>>,
}

/// The reading ends of an [`Outlet`].
pub(super) struct Readers {
    pub chunks: mpsc::Receiver<Chunk>,
    pub pipes: [Option<ChildOutput>; 2],
}

impl Outlet {
    pub fn new(piped: [bool; 2], max_output: usize) -> (Self, Readers) {
        let ((sender, chunks), is_whole) = (mpsc::channel(4), Arc::<OnceLock<()>>::default());
        let mut pipes = [None, None];
        let sinks = [0, 1].map(|stream| match piped[stream] {
            true => {
                let (writer, pipe) = tokio::io::duplex(PIPE_SIZE);
                pipes[stream] = Some(ChildOutput { pipe, is_whole: is_whole.clone() });
                Sink::Pipe(writer)
            }
            false if piped.contains(&true) => Sink::Kept(Capture::new(max_output)),
            false => Sink::Chunks(sender.clone()),
        });
        (Self { sinks, pending: None, is_whole }, Readers { chunks, pipes })
    }

    /// Takes a chunk. [`Outlet::flush`] must have completed since the last one.
    pub fn push(&mut self, chunk: Chunk) {
        self.pending = Some(match chunk {
            Chunk::Stdout(data) => (0, data),
            Chunk::Stderr(data) => (1, data),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_none()
    }

    /// Safe to cancel.
    pub async fn flush(&mut self) {
        let Some((stream, data)) = &mut self.pending else { return };
        match &mut self.sinks[*stream] {
            Sink::Chunks(sender) => {
                let chunk = if *stream == 0 { Chunk::Stdout } else { Chunk::Stderr };
                sender.reserve().await.into_iter().for_each(|room| room.send(chunk(data.clone())));
            }
            Sink::Pipe(pipe) => _ = pipe.write_all_buf(data).await,
            Sink::Kept(capture) => capture.push(data),
        }
        self.pending = None;
    }

    /// Ends the streams, and gives what was kept of each.
    pub fn close(self, is_whole: bool) -> [Capture; 2] {
        if is_whole {
            self.is_whole.get_or_init(|| ());
        }
        self.sinks
            .map(|sink| if let Sink::Kept(capture) = sink { capture } else { Capture::new(0) })
    }
}
