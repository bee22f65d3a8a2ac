//! Remote paths as text. They use `/` whatever this machine does.

use crate::error::{Result, bail};

const MAX_PATH: usize = 4096;

pub(crate) fn validate(path: &str) -> Result<()> {
    if path.is_empty() {
        bail!(
            InvalidInput,
            "the path is empty. Give an absolute path, one below the remote home, or ~"
        );
    }
    if path.len() > MAX_PATH {
        bail!(InvalidInput, "the path is {} bytes long; the limit is {MAX_PATH}", path.len());
    }
    if path.contains('\0') {
        bail!(InvalidInput, "a path cannot hold a NUL byte");
    }
    if path.contains(char::REPLACEMENT_CHARACTER) {
        bail!(
            InvalidInput,
            "{path:?} stands for a name that is not UTF-8, and could be taken for another. Reach \
             that file with a command"
        );
    }
    Ok(())
}

/// Expands `~` and anchors a relative path. `..` stays, since only the host knows its links.
pub(crate) fn absolute(home: &str, path: &str) -> String {
    match path.strip_prefix("~/") {
        _ if path == "~" => home.to_owned(),
        None if path.starts_with('/') => path.to_owned(),
        below_home => join(home, below_home.unwrap_or(path).trim_start_matches('/')),
    }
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

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_normalised_path_has_only_names(path in "/[a./]{0,16}") {
            let normal = normalise(&path);
            assert!(normal == "/" || normal[1..].split('/').all(|part| !matches!(part, "" | "." | "..")));
            let (directory, name) = split(&normal);
            assert_eq!(join(directory, name), normal);
        }
    }
}
