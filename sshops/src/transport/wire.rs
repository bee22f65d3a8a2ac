//! The byte stream under a connection, with a record of life and a way to end it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::task::yield_now;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::preamble::Preamble;
use super::proxy::ProxyProcess;

/// After this much the readers of the channels get a turn, or a fast link would fill their windows.
const BURST: usize = 256 << 10;

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A way to a server on which nothing has been said yet.
pub(crate) struct Link {
    pub(super) io: Box<dyn Io>,
    pub(super) proxy: Option<ProxyProcess>,
}

impl Link {
    pub fn new(io: impl Io + 'static) -> Self {
        Self { io: Box::new(io), proxy: None }
    }
}

/// When the peer was last heard, by the wall clock: the monotonic one stops while a laptop sleeps.
#[derive(Default)]
pub(super) struct Pulse(AtomicU64);

impl Pulse {
    fn now() -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
    }

    pub fn beat(&self) {
        self.0.store(Self::now(), Relaxed);
    }

    /// Zero until the first byte has come.
    pub fn last(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn silence(&self) -> Duration {
        Duration::from_micros(Self::now().abs_diff(self.last()))
    }
}

/// russh cannot be interrupted while it writes to a frozen link, so the stream itself fails.
pub(super) struct Wire {
    io: BufReader<Box<dyn Io>>,
    preamble: Preamble,
    _proxy: Option<ProxyProcess>,
    pulse: Arc<Pulse>,
    ended: CancellationToken,
    on_end: Pin<Box<WaitForCancellationFutureOwned>>,
    read_in_a_row: usize,
    turn_of_others: Option<BoxFuture<'static, ()>>,
}

impl Wire {
    pub fn new(link: Link, pulse: Arc<Pulse>, ended: CancellationToken) -> Self {
        let on_end = Box::pin(ended.clone().cancelled_owned());
        Self {
            io: BufReader::with_capacity(4096, link.io),
            preamble: Preamble::default(),
            _proxy: link.proxy,
            pulse,
            ended,
            on_end,
            read_in_a_row: 0,
            turn_of_others: None,
        }
    }

    fn unless_ended<T>(
        &mut self,
        poll: Poll<io::Result<T>>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<T>> {
        match poll {
            Poll::Pending => {
                self.on_end.as_mut().poll(cx).map(|()| Err(io::ErrorKind::ConnectionAborted.into()))
            }
            ready => ready,
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.read_in_a_row >= BURST {
            let turn = self.turn_of_others.get_or_insert_with(|| Box::pin(yield_now()));
            ready!(turn.as_mut().poll(cx));
            (self.read_in_a_row, self.turn_of_others) = (0, None);
        }
        let before = buf.filled().len();
        let Self { preamble, io, .. } = &mut *self;
        let poll = preamble.poll_read(io, cx, buf);
        if buf.filled().len() > before {
            self.read_in_a_row += buf.filled().len() - before;
            self.pulse.beat();
        }
        self.unless_ended(poll, cx)
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.io).poll_write(cx, buf);
        self.unless_ended(poll, cx)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.io).poll_flush(cx);
        self.unless_ended(poll, cx)
    }

    /// Dropping closes the link. russh would skip its disconnect report if this failed.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
