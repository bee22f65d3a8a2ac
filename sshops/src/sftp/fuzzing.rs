//! What must hold of the listings that programs print for the back ends without SFTP. See
//! [`crate::fuzzing`].

use super::mount_table::MountTable;
use super::outside::listing;
use super::request::{Reply, status};
use super::shell;
use crate::remote_path::from_bytes;
use crate::script::{Record, free_space};

/// Records of `serve.sh`. A folder is listed whole or not at all, and a complaint is no success.
pub(crate) fn shell_answer(said: &[Record]) {
    if let Some(Reply::Names(names)) = shell::listing(said) {
        let entries = said.iter().filter(|it| it.kind != "unseen");
        assert_eq!(names.len(), entries.map(|it| it.fields.len().saturating_sub(1)).sum::<usize>());
    }
    for text in said.iter().map(|it| it.text(0)) {
        let _ = free_space(&text);
        let failure = shell::failure(&text);
        assert!(matches!(failure, Reply::Status { code, .. } if code > status::EOF));
    }
}

/// Any text is safe as a listing of tar, and as a link's target it comes back from tar's quotes.
pub(crate) fn tar_listing(text: &[u8]) {
    let listed = String::from_utf8_lossy(text);
    assert!(listed.lines().filter_map(listing::parse).all(|it| !it.name.contains('/')));
    let quoted = String::from_iter(text.iter().map(|&byte| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    }));
    let line = format!(r#"lrwxrwxrwx 0/0 0 2001-09-09 01:46:40 "{quoted}/a" -> "{quoted}""#);
    let link = listing::parse(&line).unwrap();
    assert_eq!((&*link.name, link.target), ("a", Some(from_bytes(text))));
}

/// Any text is safe as a table, and as a mount point it comes back from the kernel's escapes.
pub(crate) fn mount_table(text: &[u8]) {
    if let Some(table) = MountTable::parse(text) {
        for point in table.points() {
            assert!(!table.other_paths(&point).contains(&point));
            table.is_mounted_in(&format!("{point}/a"), &table);
        }
    }
    let escaped = text.iter().flat_map(|&byte| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![byte],
    });
    let line = [b"2 1 8:1 / ", &Vec::from_iter(escaped)[..], b" rw - ext4"].concat();
    assert_eq!(MountTable::parse(&line).unwrap().points(), [from_bytes(text)]);
}
