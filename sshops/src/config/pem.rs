//! Decodes private keys. russh reads the old encrypted PEM form only for RSA, so we decrypt that.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use russh::keys::{PrivateKey, decode_secret_key};
use zeroize::Zeroizing;

/// Why [`decrypt`] gave nothing.
pub(crate) const UNOPENED: &str =
    "the passphrase was wrong, or the file uses an outdated cipher, which ssh-keygen -p replaces";

/// Whether `text` failed to decode, with `error`, for want of a passphrase.
pub(crate) fn is_encrypted(text: &str, error: &russh::keys::Error) -> bool {
    matches!(error, russh::keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED")
}

/// `None` for a wrong passphrase, or a cipher that `ssh-keygen` and `openssl` do not write today.
pub(crate) fn decrypt(text: &str, passphrase: &str) -> Option<PrivateKey> {
    let Some(header) = text.lines().find_map(|line| line.strip_prefix("DEK-Info: ")) else {
        return decode_secret_key(text, Some(passphrase)).ok();
    };
    let (cipher, iv) = header.trim().split_once(',')?;
    let iv = hex::decode(iv).ok()?;
    // OpenSSL's EVP_BytesToKey: one round of MD5, salted with the start of the IV.
    let salted = Zeroizing::new([passphrase.as_bytes(), iv.get(..8)?].concat());
    let first = md5::compute(&*salted).0;
    let key = Zeroizing::new([first, md5::compute([&first[..], &salted].concat()).0].concat());

    let body: String = text.lines().filter(|line| !line.contains([':', '-'])).collect();
    let mut body = Zeroizing::new(BASE64.decode(body).ok()?);
    let plain = match cipher {
        "AES-128-CBC" => cbc::Decryptor::<aes::Aes128>::new_from_slices(&key[..16], &iv)
            .ok()?
            .decrypt_padded::<Pkcs7>(&mut body),
        "AES-256-CBC" => cbc::Decryptor::<aes::Aes256>::new_from_slices(&key, &iv)
            .ok()?
            .decrypt_padded::<Pkcs7>(&mut body),
        _ => return None,
    };
    let begin = text.lines().find(|line| line.ends_with("PRIVATE KEY-----"))?;
    decode_secret_key(&Zeroizing::new(format!("{begin}\n{}\n", BASE64.encode(plain.ok()?))), None)
        .ok()
}
