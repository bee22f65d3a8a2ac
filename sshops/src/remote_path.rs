//! Remote paths as text. They use `/` whatever this machine does.
//!
//! A name on a host is any bytes. In text, a byte that is not UTF-8 is written as U+FFFD, `x` and
//! two hex digits, and so are the three bytes of a real U+FFFD. Every path thus has exactly one
//! text, and only the code that hands a path to a host or to this machine needs the bytes.

use std::borrow::Cow;
use std::fmt::{self, Write};

use crate::error::{Result, bail};

const MAX_PATH: usize = 4096;
const ESCAPE: &str = "\u{fffd}x";

/// A remote path given as bytes, which reaches a name that is not UTF-8. Every method that takes a
/// path takes this too.
///
/// ```no_run
/// # async fn run(fs: sshops::fs::Fs) -> sshops::Result<()> {
/// use sshops::fs::RemotePath;
///
/// fs.rename(RemotePath::from_bytes(b"menus/caf\xe9"), "menus/café").await?;
/// # Ok(()) }
/// ```
///
/// As text, each byte that is not UTF-8 is U+FFFD, `x` and two capital hex digits. Paths in results
/// have that form, and can be passed back as they are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RemotePath(String);

impl RemotePath {
    /// The path with exactly these bytes. A leading `~` is still the home directory.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self(from_bytes(bytes.as_ref()))
    }

    /// The path that `text` stands for, such as one from a result.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The bytes that the host sees.
    pub fn to_bytes(&self) -> Vec<u8> {
        to_bytes(&self.0).into_owned()
    }

    /// The path of `name` in this directory.
    #[must_use]
    pub fn join(&self, name: impl Into<String>) -> Self {
        Self(join(&self.0, &name.into()))
    }
}

impl From<RemotePath> for String {
    fn from(path: RemotePath) -> Self {
        path.0
    }
}

impl From<&RemotePath> for String {
    fn from(path: &RemotePath) -> Self {
        path.0.clone()
    }
}

impl fmt::Display for RemotePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        let mut parts = chunk.valid().split(char::REPLACEMENT_CHARACTER);
        text.extend(parts.next());
        for part in parts {
            _ = write!(text, "{ESCAPE}EF{ESCAPE}BF{ESCAPE}BD{part}");
        }
        for byte in chunk.invalid() {
            _ = write!(text, "{ESCAPE}{byte:02X}");
        }
    }
    text
}

pub(crate) fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    let Some((start, rest)) = text.split_once(ESCAPE) else { return text.as_bytes().into() };
    let mut bytes = start.as_bytes().to_vec();
    for part in rest.split(ESCAPE) {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte @ 0x80..) => bytes.extend([byte].iter().chain(&part.as_bytes()[2..])),
            _ => bytes.extend(ESCAPE.bytes().chain(part.bytes())),
        }
    }
    bytes.into()
}

pub(crate) fn validate(path: &str) -> Result<()> {
    if path.is_empty() {
        bail!(
            InvalidInput,
            "the path is empty. Give an absolute path, one below the remote home, or ~"
        );
    }
    let bytes = to_bytes(path);
    if bytes.len() > MAX_PATH {
        bail!(InvalidInput, "the path is {} bytes long; the limit is {MAX_PATH}", bytes.len());
    }
    if path.contains('\0') {
        bail!(InvalidInput, "a path cannot hold a NUL byte");
    }
    // A second text for the same bytes would also slip past a policy's patterns.
    if from_bytes(&bytes) != path {
        bail!(
            InvalidInput,
            "{path:?} stands for a name that is not UTF-8, and could be taken for another. List \
             its directory, and use the entry's exact name"
        );
    }
    Ok(())
}

pub(crate) fn is_absolute(path: &str) -> bool {
    path.starts_with('/')
}

/// Whether `path` is `directory` or lies below it. Both are normalised.
pub(crate) fn is_within(path: &str, directory: &str) -> bool {
    let rest = path.strip_prefix(directory.trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Expands `~` and anchors a relative path. `..` stays, since only the host knows its links.
pub(crate) fn absolute(home: &str, path: &str) -> String {
    match path.strip_prefix("~/") {
        _ if path == "~" => home.to_owned(),
        None if path.starts_with('/') => path.to_owned(),
        below_home => join(home, below_home.unwrap_or(path).trim_start_matches('/')),
    }
}

/// Where a link in `directory` with the text `path` points. `~` means nothing there.
pub(crate) fn absolute_from(directory: &str, path: &str) -> String {
    if is_absolute(path) { path.to_owned() } else { join(directory, path) }
}

/// Either side may be empty.
pub(crate) fn join(directory: &str, name: &str) -> String {
    let slash =
        if directory.is_empty() || name.is_empty() || directory.ends_with('/') { "" } else { "/" };
    format!("{directory}{slash}{name}")
}

/// The directory and the last part. The root gives `("/", "")`.
pub(crate) fn split(path: &str) -> (&str, &str) {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None if path.starts_with('/') => ("/", ""),
        None => ("", path.trim_end_matches('/')),
    }
}

/// A final slash would make the host follow a symlink.
pub(crate) fn without_final_slash(path: &str) -> String {
    let (directory, name) = split(path);
    join(directory, name)
}

/// Works out `.`, `..` and doubled slashes in an absolute path.
pub(crate) fn normalise(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_tilde_expands() {
        for (path, expected) in [
            ("~", "/h"),
            ("~/a", "/h/a"),
            ("~//a", "/h/a"),
            ("~x", "/h/~x"),
            ("a/~", "/h/a/~"),
            ("/a", "/a"),
        ] {
            assert_eq!(absolute("/h", path), expected);
        }
    }

    #[test]
    fn only_the_one_text_of_a_path_is_valid() {
        assert!(validate("caf\u{fffd}xE9").is_ok());
        for text in ["caf\u{fffd}", "caf\u{fffd}xe9", "a\u{fffd}x2Fb", "\u{fffd}xC3\u{fffd}xA9"] {
            assert!(validate(text).is_err(), "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bytes_come_back_from_their_text(
            bytes in proptest::string::bytes_regex(r"(?-u:\xef\xbf\xbd|xE9|[\x01-\xff]){1,12}").unwrap()
        ) {
            let text = from_bytes(&bytes);
            assert_eq!(to_bytes(&text), bytes);
            validate(&text).unwrap();
        }

        #[test]
        fn a_normalised_path_has_only_names(path in "/[a./]{0,16}") {
            let normal = normalise(&path);
            assert!(normal == "/" || normal[1..].split('/').all(|part| !matches!(part, "" | "." | "..")));
            let (directory, name) = split(&normal);
            assert_eq!(join(directory, name), normal);
        }
    }
}
