//! The text that stands for a secret, and the key that it is made with. `docs/secrets.md` has both formats.

use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use memchr::memmem;
use ring::{aead, hmac};

use crate::error::{Error, err};
use crate::util::random_hex;

pub(super) const OPENING: &[u8] = b"[secret";
pub(super) const ESCAPED_OPENING: &[u8] = b"[secret!";
const KEY_HEAD: &str = "version 1\nkey ";
/// The rest of an id is its check.
const DIGEST_BYTES: usize = 6;
pub(super) const MAX_MARK: usize = 1100;

/// What stands between `[secret:` and `]`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Id([u8; 8]);

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[secret:{}]", hex::encode(self.0))
    }
}

pub(crate) struct Key(hmac::Key);

impl Key {
    pub fn file(state_dir: &Path) -> PathBuf {
        state_dir.join("placeholder-key")
    }

    pub(super) fn new(text: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes()))
    }

    pub fn load(file: &Path) -> io::Result<Self> {
        let text = zeroize::Zeroizing::new(std::fs::read_to_string(file)?);
        let key = text.strip_prefix(KEY_HEAD).map(str::trim).filter(|key| key.len() == 64);
        key.map(Self::new).ok_or_else(|| io::Error::other("it is damaged, or of a newer sshops"))
    }

    /// Of two processes that start at once, both get the key of the first.
    pub(super) fn load_or_create(file: &Path) -> io::Result<Self> {
        if let Some(folder) = file.parent().filter(|_| !file.exists()) {
            std::fs::create_dir_all(folder)?;
            let mut new = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(new, "{KEY_HEAD}{}", random_hex(32))?;
            new.as_file().sync_all()?;
            _ = new.persist_noclobber(file);
        }
        Self::load(file)
    }

    pub(super) fn id_of(&self, value: &[u8]) -> Id {
        self.with_check(&hmac::sign(&self.0, value).as_ref()[..DIGEST_BYTES])
    }

    /// No value has a line end, so no placeholder shows a part of this key.
    pub(super) fn for_sealing(&self) -> aead::LessSafeKey {
        let derived = hmac::sign(&self.0, b"sealing\n");
        let key = aead::UnboundKey::new(&aead::CHACHA20_POLY1305, derived.as_ref());
        aead::LessSafeKey::new(key.expect("both have 32 bytes"))
    }

    fn with_check(&self, digest: &[u8]) -> Id {
        let mut id = [0; 8];
        id[..DIGEST_BYTES].copy_from_slice(digest);
        let check = hmac::sign(&self.0, digest);
        id[DIGEST_BYTES..].copy_from_slice(&check.as_ref()[..8 - DIGEST_BYTES]);
        Id(id)
    }

    fn has_made(&self, id: Id) -> bool {
        self.with_check(&id.0[..DIGEST_BYTES]) == id
    }

    /// The first placeholder in `text` that was made with this key.
    pub fn find_own(&self, text: &[u8]) -> Option<Id> {
        marks(text).find_map(|(_, mark)| match mark {
            Mark::Placeholder(id) => self.has_made(id).then_some(id),
            _ => None,
        })
    }
}

/// Anything that starts with `[secret`, any number of `!`, and a colon.
pub(crate) enum Mark<'a> {
    Placeholder(Id),
    /// `[secret:file:PATH]`.
    File(&'a str),
    /// A host's own text, which has got one more `!` on its way out.
    Escaped,
    Damaged,
}

pub(crate) fn marks(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Mark<'_>)> {
    memmem::find_iter(text, OPENING).filter_map(|start| {
        let rest = &text[start + OPENING.len()..];
        let escapes = rest.iter().take_while(|&&byte| byte == b'!').count();
        let rest = rest[escapes..].strip_prefix(b":")?;
        let opened = start..text.len() - rest.len();
        if escapes > 0 {
            return Some((opened, Mark::Escaped));
        }
        let inside = &rest[..rest.len().min(MAX_MARK - opened.len())];
        let inside = memchr::memchr2(b']', b'\n', inside).filter(|&at| inside[at] == b']');
        let (inside, mut id) = (inside.map_or(&b""[..], |length| &rest[..length]), [0; 8]);
        let mark = match inside.strip_prefix(b"file:").map(str::from_utf8) {
            Some(Ok(path)) => Mark::File(path),
            _ if hex::decode_to_slice(inside, &mut id).is_ok() => Mark::Placeholder(Id(id)),
            _ => return Some((opened, Mark::Damaged)),
        };
        Some((start..opened.end + inside.len() + 1, mark))
    })
}

/// Fails if `text`, which is `what` and will not be restored, holds a placeholder.
pub(crate) fn refuse_placeholder(text: &str, what: &str) -> Result<(), Error> {
    let is_placeholder = |mark: &Mark<'_>| matches!(mark, Mark::Placeholder(_) | Mark::File(_));
    match marks(text.as_bytes()).find(|(_, mark)| is_placeholder(mark)) {
        None => Ok(()),
        Some((range, _)) => Err(err!(
            InvalidInput,
            "{what} cannot hold the placeholder {0}. To give a command its value, put NAME={0} in \
             env and use \"$NAME\", or pass it on stdin. In a call that has neither, let the \
             command read the value from its file",
            &text[range]
        )),
    }
}

/// For content with one of our placeholders, where nothing would turn that back.
pub(crate) fn masked_copy(what: impl std::fmt::Display, id: Id) -> Error {
    err!(
        InvalidInput,
        "{what} is a masked copy: it has {id} where a secret belongs, so nothing was written. For \
         a true copy, download the file. To put the values back, write the text with placeholders on"
    )
}
