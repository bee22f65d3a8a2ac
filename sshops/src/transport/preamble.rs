//! Skips what a server says before its version line. russh gives up on it much sooner than `ssh`.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncBufRead, ReadBuf};

const START: &[u8] = b"SSH-";
/// OpenSSH's limits.
const MAX_LINES: usize = 1024;
const MAX_LINE: usize = 8192;

#[derive(Default)]
pub(super) struct Preamble {
    lines: usize,
    column: usize,
    /// How much of the present line agrees with `START`.
    matched: usize,
    /// How much of `START` has been passed on.
    passed: usize,
}

impl Preamble {
    /// Reads from `link`, from its version line on.
    pub fn poll_read(
        &mut self,
        link: &mut (impl AsyncBufRead + Unpin),
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.matched < START.len() {
            let Some(&byte) = ready!(Pin::new(&mut *link).poll_fill_buf(cx))?.first() else {
                return Poll::Ready(Ok(()));
            };
            Pin::new(&mut *link).consume(1);
            self.matched += usize::from(self.matched == self.column && byte == START[self.matched]);
            self.column += 1;
            if byte == b'\n' {
                *self = Self { lines: self.lines + 1, ..Self::default() };
            }
            if self.lines > MAX_LINES || self.column > MAX_LINE {
                let why = "the peer does not speak SSH 2";
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::InvalidData, why)));
            }
        }
        if self.passed == START.len() {
            return Pin::new(link).poll_read(cx, buf);
        }
        let length = buf.remaining().min(START.len() - self.passed);
        buf.put_slice(&START[self.passed..][..length]);
        self.passed += length;
        Poll::Ready(Ok(()))
    }
}
