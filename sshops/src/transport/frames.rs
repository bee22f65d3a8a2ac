//! Messages with their length in front, as SSH, its agent and its multiplexer all frame them.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

/// The largest that OpenSSH sends in any of the three.
const MAX_FRAME: usize = 256 << 10;
const READ_SIZE: usize = 4096;

pub(super) struct Frames<R> {
    pub stream: R,
    unread: BytesMut,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, unread: BytesMut::new() }
    }

    /// The next message, without its length. Safe to cancel.
    pub async fn next(&mut self) -> io::Result<Bytes> {
        loop {
            let length = (&self.unread[..]).try_get_u32().map_or(0, |length| length as usize);
            if length > MAX_FRAME {
                return Err(io::ErrorKind::InvalidData.into());
            } else if self.unread.len() >= 4 + length {
                return Ok(self.unread.split_to(4 + length).freeze().slice(4..));
            }
            self.unread.reserve(4 + length - self.unread.len() + READ_SIZE);
            if self.stream.read_buf(&mut self.unread).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

/// A message in the making, with the data types of RFC 4251, 5.
#[derive(Default)]
pub(super) struct Message(Vec<u8>);

impl Message {
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.put_slice(bytes);
        self
    }

    pub fn u32(self, number: u32) -> Self {
        self.bytes(&number.to_be_bytes())
    }

    pub fn string(self, text: impl AsRef<[u8]>) -> Self {
        self.u32(text.as_ref().len() as u32).bytes(text.as_ref())
    }

    pub fn into_bytes(self) -> Bytes {
        self.0.into()
    }

    /// With its length in front.
    pub fn framed(self) -> Bytes {
        Self::default().string(self.0).into_bytes()
    }
}

/// Takes a string from the front of `message`.
pub(super) fn take_string(message: &mut Bytes) -> Option<Bytes> {
    let length = message.try_get_u32().ok()? as usize;
    (length <= message.len()).then(|| message.split_to(length))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn messages_come_back_as_they_were_framed(messages: Vec<Vec<u8>>, cut: usize) {
            let all = messages.iter().fold(Message::default(), Message::string).into_bytes();
            let (first, second) = all.split_at(cut % (all.len() + 1));
            let mut frames = Frames::new(AsyncReadExt::chain(first, second));
            let read = std::iter::from_fn(|| frames.next().now_or_never()?.ok());
            assert_eq!(Vec::from_iter(read), messages);
        }
    }
}
