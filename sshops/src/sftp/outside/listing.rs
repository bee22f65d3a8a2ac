//! Reads a line of GNU tar's long listing, with names quoted as in C.

use crate::remote_path;
use crate::sftp::attrs::{Attrs, FileType};
use crate::sftp::shell::attrs_from_ls;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sftp) struct Listed {
    /// Its last part.
    pub name: String,
    pub attrs: Attrs,
    /// That of a symlink.
    pub target: Option<String>,
    /// A further name of a file, for which tar gives no size.
    pub is_hard_link: bool,
}

pub(in crate::sftp) fn parse(line: &str) -> Option<Listed> {
    let (fields, quoted) = line.split_once('"')?;
    let [mode, owner, size, date, time] = Vec::from_iter(fields.split_whitespace())[..] else {
        return None;
    };
    let (uid, gid) = owner.split_once('/')?;
    let size = if mode.starts_with(['b', 'c']) { "0, 0" } else { size };
    let attrs = attrs_from_ls(&format!("ls: {mode} 1 {uid} {gid} {size} {date} {time}"))?;
    let (name, rest) = unquote(quoted)?;
    let target = match attrs.kind {
        FileType::Symlink => Some(unquote(rest.strip_prefix(" -> \"")?)?.0),
        _ => None,
    };
    let size = target.as_ref().map_or(attrs.size, |it| remote_path::to_bytes(it).len() as u64);
    Some(Listed {
        name: name.trim_end_matches('/').rsplit('/').next()?.to_owned(),
        attrs: Attrs { size, ..attrs },
        target,
        is_hard_link: mode.starts_with('h'),
    })
}

/// The text up to the closing quote, and what follows that.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut bytes, mut at) = (Vec::new(), 0);
    loop {
        let (byte, length) = match text.as_bytes().get(at..)? {
            [b'"', ..] => return Some((remote_path::from_bytes(&bytes), text.get(at + 1..)?)),
            [b'\\', b'0'..=b'3', ..] => (u8::from_str_radix(text.get(at + 1..at + 4)?, 8).ok()?, 4),
            [b'\\', letter, ..] => {
                let control = b"abtnvfr".iter().position(|it| it == letter);
                (control.map_or(*letter, |index| 7 + index as u8), 2)
            }
            [byte, ..] => (*byte, 1),
            [] => return None,
        };
        bytes.push(byte);
        at += length;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_a_target() {
        let line = r#"lrwxrwxrwx 5/6  0 2001-09-09 01:46:40.25 "./a\" -> \"b\n\303\251" -> "/c d""#;
        let listed = parse(line).unwrap();
        assert_eq!(listed.name, "a\" -> \"b\né");
        assert_eq!(listed.target.as_deref(), Some("/c d"));
        assert_eq!((listed.attrs.owner, listed.attrs.mtime), (Some((5, 6)), 1_000_000_000));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_name_causes_a_panic(name in r#"[\\"0-9aé/ >-]{0,12}"#) {
            let listed = parse(&format!("-rw-r--r-- 0/0 3 2001-09-09 01:46:40 \"{name}"));
            assert!(listed.is_none_or(|it| !it.name.contains('/')));
        }
    }
}
