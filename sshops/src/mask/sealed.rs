//! The secrets that a job was given. Its log outlasts the client that knew them, so its record has
//! them, encrypted under the key of the placeholders.

use std::collections::BTreeSet;

use ring::aead::{Aad, NONCE_LEN, Nonce};
use ring::rand::SystemRandom;
use zeroize::Zeroizing;

use super::masker::{Masker, Placeholders};
use super::vault::Keeping;
use crate::error::{Result, bail, err};

const MAX_SEALED: usize = 16 << 10;

impl Masker {
    /// Those values in `texts` that are masked wherever they appear, as one word.
    pub fn seal<'a>(&self, texts: impl Iterator<Item = &'a [u8]>) -> Result<Option<String>> {
        let Some(Placeholders { vault, .. }) = &self.placeholders else { return Ok(None) };
        let mut values = BTreeSet::new();
        for text in texts {
            let mut found = Vec::new();
            vault.find_known(text, &mut found);
            values.extend(found.into_iter().map(|range| &text[range]));
        }
        let mut sealed = Zeroizing::new(Vec::from_iter(values).join(&b'\n'));
        if sealed.is_empty() {
            return Ok(None);
        } else if sealed.len() > MAX_SEALED {
            bail!(
                InvalidInput,
                "a job's env and stdin may hold 16 KiB of secrets, which its log must go on \
                 hiding. Write them to a file that the job reads"
            );
        }
        let failed = |_| err!(Io, "the job's secrets could not be encrypted");
        let nonce: [u8; NONCE_LEN] =
            ring::rand::generate(&SystemRandom::new()).map_err(failed)?.expose();
        let key = vault.key().for_sealing();
        key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::empty(),
            &mut *sealed,
        )
        .map_err(failed)?;
        Ok(Some(hex::encode(nonce) + &hex::encode(&*sealed)))
    }

    /// Masks from now on what [`Masker::seal`] has put into `word`, if that was under this key.
    pub fn unseal(&self, word: &str) {
        let Some(Placeholders { vault, origin }) = &self.placeholders else { return };
        let mut bytes = Zeroizing::new(hex::decode(word).unwrap_or_default());
        let Some((nonce, sealed)) = bytes.split_first_chunk_mut::<NONCE_LEN>() else { return };
        let nonce = Nonce::assume_unique_for_key(*nonce);
        if let Ok(values) = vault.key().for_sealing().open_in_place(nonce, Aad::empty(), sealed) {
            for value in values.split(|&byte| byte == b'\n') {
                vault.note_needed(value, Keeping::Everywhere, origin);
            }
        }
    }
}
