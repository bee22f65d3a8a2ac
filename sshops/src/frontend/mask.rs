//! Hides a host's password in output, wherever packets or pages happen to split it.

use std::borrow::Cow;

use memchr::memmem;

use crate::Secret;

pub const MASKED_NOTE: &str = "the host's password was masked as ********";
pub(super) const MASK: &[u8] = b"********";

#[derive(Default)]
pub(super) struct Masker {
    pub secret: Option<Secret>,
    /// The end of the last chunk, which may be the start of the password.
    held: Vec<u8>,
    pub masked: bool,
}

impl Masker {
    pub fn new(secret: Option<Secret>) -> Self {
        Self { secret, ..Self::default() }
    }

    pub fn feed<'a>(&mut self, chunk: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(secret) = self
            .secret
            .as_ref()
            .map(|secret| secret.expose().as_bytes())
            .filter(|secret| !secret.is_empty())
        else {
            return chunk.into();
        };
        if self.held.is_empty() && memchr::memchr(secret[0], chunk).is_none() {
            return chunk.into();
        }
        let input = [&self.held, chunk].concat();
        let (mut output, mut from) = (Vec::with_capacity(input.len()), 0);
        for at in memmem::find_iter(&input, secret) {
            output.extend_from_slice(&input[from..at]);
            output.extend_from_slice(MASK);
            (from, self.masked) = (at + secret.len(), true);
        }
        let rest = &input[from..];
        let partial =
            (1..secret.len()).rfind(|&length| rest.ends_with(&secret[..length])).unwrap_or(0);
        let (clear, held) = rest.split_at(rest.len() - partial);
        output.extend_from_slice(clear);
        self.held = held.to_vec();
        output.into()
    }

    /// What was held back, once no more can come.
    pub fn flush(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }

    pub fn mask_text(secret: Option<Secret>, text: &str) -> String {
        let mut masker = Self::new(secret);
        String::from_utf8_lossy(
            &[masker.feed(text.as_bytes()).into_owned(), masker.flush()].concat(),
        )
        .into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_split_masks_as_the_whole_would(text in "[ab]{0,24}", secret in "[ab]{1,4}", size in 1usize..6) {
            let mut masker = Masker::new(Some(Secret::new(secret.clone())));
            let mut output: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| masker.feed(chunk).into_owned()).collect();
            output.extend(masker.flush());
            assert_eq!(String::from_utf8(output).unwrap(), text.replace(&secret, "********"));
        }
    }
}
