//! With placeholders off, keeps a masked copy on a command's stdin from taking the place of its original.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::io::AsyncRead;
use tokio::time::timeout_at;
use tokio_util::io::{ReaderStream, StreamReader};

use super::placeholder::{Key, masked_copy};
use crate::error::{Effect, Result};
use crate::util::deadline;

/// `cat >file` empties the file as it starts, so this much is judged before that.
const READ_AHEAD: (usize, Duration) = (1 << 20, Duration::from_millis(250));
/// Longer than a placeholder.
const OVERLAP: usize = 32;

impl Key {
    /// Passes `reader` on as it is, up to a placeholder of this key. As in an upload, what is not
    /// text is not looked at: an archive may well hold a masked copy.
    pub async fn refusing_own(
        self,
        reader: impl AsyncRead + Send + Unpin + 'static,
    ) -> Result<impl AsyncRead + Send + Unpin + 'static> {
        let (mut recent, mut is_text) = (Vec::new(), true);
        let mut find = move |chunk: &Bytes| {
            is_text = is_text && !chunk.contains(&0);
            recent.drain(..recent.len().saturating_sub(OVERLAP));
            recent.extend_from_slice(if is_text { &chunk[..] } else { &[] });
            self.find_own(&recent)
        };
        let mut chunks = ReaderStream::with_capacity(reader, 64 << 10).fuse();
        let (mut start, mut length, until) = (Vec::new(), 0, deadline(READ_AHEAD.1));
        while length < READ_AHEAD.0
            && let Ok(Some(chunk)) = timeout_at(until, chunks.next()).await
        {
            if let Some(id) = chunk.as_ref().ok().and_then(&mut find) {
                return Err(masked_copy("stdin", id).with_effect(Effect::Nothing));
            }
            length += chunk.as_ref().map_or(0, Bytes::len);
            start.push(chunk);
        }
        let rest = chunks.map(move |chunk| match chunk.as_ref().ok().and_then(&mut find) {
            Some(id) => Err(io::Error::other(format!(
                "it is a masked copy, with {id} where a secret belongs. The command has got only \
                 what stood before that"
            ))),
            None => chunk,
        });
        Ok(StreamReader::new(stream::iter(start).chain(rest)))
    }
}
