//! Takes the wrapper's markers out of a stream, wherever packets happen to split them.

use bytes::Bytes;

const OPEN: u8 = 0x1e;
const CLOSE: u8 = 0x1f;
const MAX_BODY: usize = 32;

#[derive(Debug, PartialEq)]
pub(super) enum Piece {
    Data(Bytes),
    Mark(String),
}

pub(super) struct Scanner {
    prefix: Vec<u8>,
    /// The end of the last chunk, which may be the start of a marker.
    held: Bytes,
}

impl Scanner {
    pub fn new(nonce: &str) -> Self {
        Self { prefix: [&[OPEN], nonce.as_bytes(), b" "].concat(), held: Bytes::new() }
    }

    pub fn feed(&mut self, chunk: Bytes) -> Vec<Piece> {
        let mut rest =
            if self.held.is_empty() { chunk } else { [self.flush(), chunk].concat().into() };
        let mut pieces = Vec::new();
        let mut from = 0;
        while let Some(at) = memchr::memchr(OPEN, &rest[from..]).map(|offset| from + offset) {
            let (head, body) = rest[at..].split_at(self.prefix.len().min(rest.len() - at));
            from = at + 1;
            if !self.prefix.starts_with(head) {
                continue;
            }
            match body.iter().take(MAX_BODY).position(|&byte| byte == CLOSE) {
                Some(length) => {
                    let mark = String::from_utf8_lossy(&body[..length]).into_owned();
                    pieces.extend([Piece::Data(rest.slice(..at)), Piece::Mark(mark)]);
                    (rest, from) = (rest.slice(at + self.prefix.len() + length + 1..), 0);
                }
                None if body.len() < MAX_BODY => {
                    self.held = rest.split_off(at);
                    break;
                }
                None => {}
            }
        }
        pieces.push(Piece::Data(rest));
        pieces.retain(|piece| *piece != Piece::Data(Bytes::new()));
        pieces
    }

    /// What was held back, once the stream has ended.
    pub fn flush(&mut self) -> Bytes {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn data_and_marks_survive_any_split(before in "[\x1e\x1fab ]{0,20}", after in "[\x1e\x1fab ]{0,20}", size in 1usize..12) {
            let stream = format!("{before}\x1eabc end\x1f{after}");
            let mut scanner = Scanner::new("abc");
            let mut seen = Vec::new();
            for piece in stream.as_bytes().chunks(size).flat_map(|chunk| scanner.feed(Bytes::copy_from_slice(chunk))) {
                match piece {
                    Piece::Data(data) => seen.extend(data),
                    Piece::Mark(mark) => seen.extend(format!("<{mark}>").bytes()),
                }
            }
            seen.extend(scanner.flush());
            assert_eq!(String::from_utf8(seen).unwrap(), format!("{before}<end>{after}"));
        }
    }
}
