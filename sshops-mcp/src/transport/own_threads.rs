//! Keeps stdin and stdout going while the runtime's blocking threads are all taken.
//!
//! Tokio serves streams that are not pipes, such as the sockets that Node gives its children, on
//! those threads. So it does name look-ups, of which one call on many hosts can leave dozens
//! waiting for a resolver that is down.

use std::io;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::runtime::{Builder, EnterGuard, Runtime};

/// A stream whose blocking work goes to threads that do nothing else.
pub struct OwnThreads<S>(pub S);

/// Enters a runtime that is never run. It only lends its blocking threads, made on demand.
fn enter() -> Option<EnterGuard<'static>> {
    static LENDER: OnceLock<Option<Runtime>> = OnceLock::new();
    LENDER.get_or_init(|| Builder::new_current_thread().build().ok()).as_ref().map(Runtime::enter)
}

impl<S: AsyncRead + Unpin> AsyncRead for OwnThreads<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let _entered = enter();
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for OwnThreads<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let _entered = enter();
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let _entered = enter();
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let _entered = enter();
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::AsyncWriteExt;

    use super::*;

    #[test]
    fn a_write_goes_out_while_every_blocking_thread_is_stuck() {
        let runtime =
            Builder::new_current_thread().enable_time().max_blocking_threads(1).build().unwrap();
        let (_release, released) = std::sync::mpsc::channel::<()>();
        runtime.spawn_blocking(move || released.recv());
        let mut file = OwnThreads(tokio::fs::File::from_std(tempfile::tempfile().unwrap()));
        let write = async {
            file.write_all(b"answer").await?;
            file.flush().await
        };
        let written =
            runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), write).await });
        assert!(matches!(written, Ok(Ok(()))), "{written:?}");
    }
}
