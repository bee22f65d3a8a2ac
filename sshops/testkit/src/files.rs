//! Files that tests make, read and compare.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A file's text, which is empty if there is no such file.
pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// Writes a file with this mode, and makes its directory.
#[track_caller]
pub fn put(path: impl AsRef<Path>, mode: u32, content: impl AsRef<[u8]>) {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().expect("a directory")).expect("make the directory");
    fs::write(path, content).expect("write the file");
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).expect("set the mode");
}

/// Checks that a page under docs/ ends with `generated`, or with `SSHOPS_WRITE_DOCS=1` makes it so.
#[track_caller]
pub fn assert_reference(page: &str, generated: &str) {
    const MARK: &str =
        "<!-- The rest is generated: SSHOPS_WRITE_DOCS=1 scripts/test reference -->\n";
    let path = crate::tools::workspace().join("docs").join(page);
    let text = read(&path);
    let (prose, present) = text.split_once(MARK).expect("the page has its mark");
    if std::env::var_os("SSHOPS_WRITE_DOCS").is_some() {
        fs::write(path, [prose, MARK, generated].concat()).expect("write the page");
    } else {
        assert!(present == generated, "docs/{page} is out of date. {MARK}");
    }
}
