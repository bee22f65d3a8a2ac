//! Decrypts private keys, also in the older PEM and PKCS#8 forms that russh does not read.

use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Decode, Encode, Tag, Tagged};
use ring::pbkdf2;
use russh::keys::{PrivateKey, decode_secret_key};
use zeroize::Zeroizing;

/// Why a key cannot be opened with any passphrase.
pub(crate) const UNKNOWN_CIPHER: &str = "it has a type or a cipher that sshops lacks";

const PBKDF2: &str = "1.2.840.113549.1.5.12";
const SCRYPT: &str = "1.3.6.1.4.1.11591.4.11";

type Decrypt = fn(key: &[u8], iv: &[u8], data: &[u8]) -> Option<Zeroizing<Vec<u8>>>;

/// A block cipher in CBC mode.
struct Cipher {
    pem_name: &'static str,
    oid: &'static str,
    key_length: usize,
    decrypt: Decrypt,
}

static CIPHERS: [Cipher; 4] = [
    Cipher {
        pem_name: "AES-128-CBC",
        oid: "2.16.840.1.101.3.4.1.2",
        key_length: 16,
        decrypt: cbc::<aes::Aes128>,
    },
    Cipher {
        pem_name: "AES-192-CBC",
        oid: "2.16.840.1.101.3.4.1.22",
        key_length: 24,
        decrypt: cbc::<aes::Aes192>,
    },
    Cipher {
        pem_name: "AES-256-CBC",
        oid: "2.16.840.1.101.3.4.1.42",
        key_length: 32,
        decrypt: cbc::<aes::Aes256>,
    },
    Cipher {
        pem_name: "DES-EDE3-CBC",
        oid: "1.2.840.113549.3.7",
        key_length: 24,
        decrypt: cbc::<des::TdesEde3>,
    },
];

fn cbc<C: BlockCipherDecrypt + KeyInit>(
    key: &[u8],
    iv: &[u8],
    data: &[u8],
) -> Option<Zeroizing<Vec<u8>>> {
    let mut data = Zeroizing::new(data.to_vec());
    let decryptor = cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?;
    let length = decryptor.decrypt_padded::<Pkcs7>(&mut data).ok()?.len();
    data.truncate(length);
    Some(data)
}

/// How a passphrase becomes the cipher's key.
enum Derivation {
    /// OpenSSL's EVP_BytesToKey: one round of MD5, salted with the start of the IV.
    Md5,
    Pbkdf2 {
        hash: pbkdf2::Algorithm,
        rounds: NonZeroU32,
        salt: Vec<u8>,
    },
}

/// An encrypted key, taken apart.
struct Sealed {
    derivation: Derivation,
    cipher: &'static Cipher,
    iv: Vec<u8>,
    data: Vec<u8>,
}

impl Sealed {
    fn parse(text: &str) -> Option<Self> {
        let data = body(text)?;
        let Some(header) = text.lines().find_map(|line| line.strip_prefix("DEK-Info: ")) else {
            return Self::parse_pkcs8(&data);
        };
        let (name, iv) = header.trim().split_once(',')?;
        let cipher = CIPHERS.iter().find(|cipher| cipher.pem_name == name)?;
        Some(Self { derivation: Derivation::Md5, cipher, iv: hex::decode(iv).ok()?, data })
    }

    /// PBES2 with PBKDF2, as in RFC 8018, A.2 and A.4.
    fn parse_pkcs8(der: &[u8]) -> Option<Self> {
        let (derivation, encryption, data) = pbes2(der)?;
        let (_, parameters) = algorithm(derivation).filter(|(oid, _)| oid == PBKDF2)?;
        let parameters = fields(parameters)?;
        let hash = match parameters.last().filter(|last| last.tag() == Tag::Sequence) {
            None => pbkdf2::PBKDF2_HMAC_SHA1,
            Some(hash) => match oid(*fields(*hash)?.first()?)?.strip_prefix("1.2.840.113549.2.")? {
                "7" => pbkdf2::PBKDF2_HMAC_SHA1,
                "9" => pbkdf2::PBKDF2_HMAC_SHA256,
                "10" => pbkdf2::PBKDF2_HMAC_SHA384,
                "11" => pbkdf2::PBKDF2_HMAC_SHA512,
                _ => return None,
            },
        };
        let rounds = NonZeroU32::new(parameters.get(1)?.decode_as().ok()?)?;
        let salt = parameters.first()?.value().to_vec();
        let (name, iv) = algorithm(encryption)?;
        Some(Self {
            derivation: Derivation::Pbkdf2 { hash, rounds, salt },
            cipher: CIPHERS.iter().find(|cipher| cipher.oid == name)?,
            iv: iv.value().to_vec(),
            data: data.value().to_vec(),
        })
    }

    fn open(&self, passphrase: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let mut key = Zeroizing::new([0; 32]);
        match &self.derivation {
            Derivation::Md5 => {
                let salted = Zeroizing::new([passphrase, self.iv.get(..8)?].concat());
                let first = md5::compute(&*salted).0;
                let second = md5::compute(&*Zeroizing::new([&first[..], &salted].concat())).0;
                key.copy_from_slice([first, second].as_flattened());
            }
            Derivation::Pbkdf2 { hash, rounds, salt } => {
                pbkdf2::derive(*hash, *rounds, salt, passphrase, &mut *key)
            }
        }
        (self.cipher.decrypt)(&key[..self.cipher.key_length], &self.iv, &self.data)
    }
}

fn body(text: &str) -> Option<Vec<u8>> {
    let inside = text.lines().skip_while(|line| !is_begin(line)).skip(1);
    let lines =
        inside.take_while(|line| !line.starts_with("-----")).filter(|line| !line.contains(':'));
    BASE64.decode(lines.map(str::trim).collect::<String>()).ok()
}

fn is_begin(line: &str) -> bool {
    line.trim_end().ends_with("PRIVATE KEY-----")
}

fn fields(sequence: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    sequence.decode_as().ok()
}

fn oid(field: AnyRef<'_>) -> Option<String> {
    Some(field.decode_as::<ObjectIdentifier>().ok()?.to_string())
}

/// The name and the parameters of an AlgorithmIdentifier.
fn algorithm(identifier: AnyRef<'_>) -> Option<(String, AnyRef<'_>)> {
    let [name, parameters] = fields(identifier)?[..] else { return None };
    Some((oid(name)?, parameters))
}

/// The key derivation, the cipher and the data of an EncryptedPrivateKeyInfo.
fn pbes2(der: &[u8]) -> Option<(AnyRef<'_>, AnyRef<'_>, AnyRef<'_>)> {
    let [scheme, data] = fields(AnyRef::from_der(der).ok()?)?[..] else { return None };
    let [derivation, encryption] = fields(algorithm(scheme)?.1)?[..] else { return None };
    Some((derivation, encryption, data))
}

/// Whether `text` failed to decode, with `error`, for want of a passphrase.
pub(crate) fn is_encrypted(text: &str, error: &russh::keys::Error) -> bool {
    matches!(error, russh::keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED")
}

/// Whether [`decrypt`] would open `text`, given the right passphrase.
pub(crate) fn can_decrypt(text: &str) -> bool {
    if let Ok(key) = PrivateKey::from_openssh(text.as_bytes()) {
        return key.cipher().as_str() != "3des-cbc" && !key.algorithm().is_dsa();
    }
    let uses_scrypt = || Some(algorithm(pbes2(&body(text)?)?.0)?.0 == SCRYPT);
    !text.contains("BEGIN DSA") && (Sealed::parse(text).is_some() || uses_scrypt() == Some(true))
}

/// Reads a key that has no passphrase.
pub(crate) fn decode(text: &str) -> Result<PrivateKey, russh::keys::Error> {
    decode_secret_key(text, None).or_else(|error| without_sign_byte(text).ok_or(error))
}

/// `None` for a wrong passphrase.
pub(crate) fn decrypt(text: &str, passphrase: &str) -> Option<PrivateKey> {
    let Some(sealed) = Sealed::parse(text) else {
        return match decode_secret_key(text, Some(passphrase)) {
            Ok(key) => Some(key),
            Err(_) => with_whole_block_of_padding(text, passphrase),
        };
    };
    let begin = text.lines().find(|line| is_begin(line))?.trim_end().replace("ENCRYPTED ", "");
    decode(&armoured(&begin, &sealed.open(passphrase.as_bytes())?)).ok()
}

fn armoured(begin: &str, body: &[u8]) -> Zeroizing<String> {
    Zeroizing::new(format!("{begin}\n{}\n", *Zeroizing::new(BASE64.encode(body))))
}

/// PuTTYgen writes the number in an ECDSA key as a signed one, which can make it a byte too long.
fn without_sign_byte(text: &str) -> Option<PrivateKey> {
    let der = Zeroizing::new(body(text)?);
    let mut fields = fields(AnyRef::from_der(&der).ok()?)?;
    let number = fields.get(1)?.value().strip_prefix(&[0])?;
    fields[1] = AnyRef::new(Tag::OctetString, number).ok()?;
    let mended = Zeroizing::new(fields.to_der().ok()?);
    decode_secret_key(&armoured("-----BEGIN EC PRIVATE KEY-----", &mended), None).ok()
}

/// PuTTYgen pads OpenSSH's format even where the last block is full. russh takes that only in a
/// key without a passphrase, so this makes it one.
fn with_whole_block_of_padding(text: &str, passphrase: &str) -> Option<PrivateKey> {
    let locked = PrivateKey::from_openssh(text.as_bytes()).ok()?;
    let (key, iv) = locked.kdf().derive_key_and_iv(locked.cipher(), passphrase).ok()?;
    let mut private = Zeroizing::new(locked.key_data().encrypted()?.to_vec());
    locked.cipher().decrypt(&key, &iv, &mut private, None).ok()?;
    // No cipher, no key derivation, no options for that, and one key (PROTOCOL.key).
    let header = b"openssh-key-v1\0\0\0\0\x04none\0\0\0\x04none\0\0\0\0\0\0\0\x01";
    let mut file = Zeroizing::new(header.to_vec());
    for part in [&locked.public_key().to_bytes().ok()?, &*private] {
        file.extend(u32::try_from(part.len()).ok()?.to_be_bytes().iter().chain(part));
    }
    PrivateKey::from_bytes(&file).ok()
}
