//! Notices the end of input at once. rmcp would wait five seconds, then drop calls uncleaned.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::sync::CancellationToken;

pub struct Watched<R> {
    input: R,
    ended: CancellationToken,
}

impl<R> Watched<R> {
    pub fn new(input: R, ended: CancellationToken) -> Self {
        Self { input, ended }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Watched<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buf.remaining();
        let result = ready!(Pin::new(&mut self.input).poll_read(cx, buf));
        if room > 0 && buf.remaining() == room {
            self.ended.cancel();
        }
        Poll::Ready(result)
    }
}
