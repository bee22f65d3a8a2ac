//! Takes markers out of a stream, wherever packets happen to split them.

use bytes::Bytes;

const OPEN: u8 = 0x1e;
const CLOSE: u8 = 0x1f;
const MAX_BODY: usize = 64;

#[derive(Debug, PartialEq)]
pub(crate) enum Piece {
    Data(Bytes),
    Mark(String),
}

/// Finds `\x1eNONCE BODY\x1f`.
pub(crate) struct Scanner {
    prefix: Vec<u8>,
    /// The end of the last chunk, which may be the start of a marker.
    held: Bytes,
}

impl Scanner {
    pub fn new(nonce: &str) -> Self {
        Self { prefix: [&[OPEN], nonce.as_bytes(), b" "].concat(), held: Bytes::new() }
    }

    /// Takes the next piece off the front of `input`. `None` once that is used up.
    pub fn next(&mut self, input: &mut Bytes) -> Option<Piece> {
        if input.is_empty() {
            return None;
        }
        if !self.held.is_empty() {
            *input = [&self.flush(), &input[..]].concat().into();
        }
        let candidate = memchr::memchr_iter(OPEN, input).find_map(|at| {
            let (head, body) = input[at..].split_at(self.prefix.len().min(input.len() - at));
            let length = body.iter().take(MAX_BODY).position(|&byte| byte == CLOSE);
            let is_possible = length.is_some() || body.len() < MAX_BODY;
            (self.prefix.starts_with(head) && is_possible).then_some((at, length))
        });
        match candidate {
            None => Some(Piece::Data(std::mem::take(input))),
            Some((at @ 1.., _)) => Some(Piece::Data(input.split_to(at))),
            Some((_, Some(length))) => {
                let marker = input.split_to(self.prefix.len() + length + 1);
                let body = &marker[self.prefix.len()..][..length];
                Some(Piece::Mark(String::from_utf8_lossy(body).into_owned()))
            }
            Some((_, None)) => {
                self.held = std::mem::take(input);
                None
            }
        }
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
            let stream = format!("{before}\x1eabc start\x1f{after}");
            let (mut scanner, mut seen) = (Scanner::new("abc"), Vec::new());
            for mut chunk in stream.as_bytes().chunks(size).map(Bytes::copy_from_slice) {
                while let Some(piece) = scanner.next(&mut chunk) {
                    match piece {
                        Piece::Data(data) => seen.extend(data),
                        Piece::Mark(mark) => seen.extend(format!("<{mark}>").bytes()),
                    }
                }
            }
            seen.extend(scanner.flush());
            assert_eq!(String::from_utf8(seen).unwrap(), format!("{before}<start>{after}"));
        }
    }
}
