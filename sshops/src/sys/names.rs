//! Which file names a client system can hold. Nothing here calls the system, so the rules of each
//! are tested on all of them.

/// The rules of one system's usual file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    Posix,
    MacOs,
    Windows,
}

impl Naming {
    pub const HERE: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::MacOs
    } else {
        Self::Posix
    };

    /// Why `name`, one part of a path, would not name a file of its own inside a directory.
    pub fn fault(self, name: &[u8]) -> Option<&'static str> {
        match (self, str::from_utf8(name)) {
            (Self::Posix, _) | (Self::MacOs, Ok(_)) => None,
            (_, Err(_)) => Some("this system cannot hold a name that is not UTF-8"),
            (Self::Windows, Ok(name)) => windows_fault(name),
        }
    }

    /// Whether `name` may be a second name of another file, as `SSH~1` is of `.ssh`.
    pub fn may_be_alias(self, name: &str) -> bool {
        let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
        let number = stem.rsplit_once('~').map_or("", |(_, number)| number);
        self == Self::Windows
            && stem.chars().count() <= 8
            && extension.chars().count() <= 3
            && !number.is_empty()
            && number.bytes().all(|byte| byte.is_ascii_digit())
    }
}

fn windows_fault(name: &str) -> Option<&'static str> {
    // A backslash parts directories, and a colon names a drive or a stream of another file.
    if name.contains(|c| c < ' ' || r#"\/:*?"<>|"#.contains(c)) {
        Some(r#"Windows allows none of \ / : * ? " < > | and no control character in a name"#)
    } else if name.is_empty() || name.ends_with(['.', ' ']) {
        Some("Windows drops a dot or a space at the end of a name")
    } else if is_device(name) {
        Some("Windows keeps this name for a device")
    } else if name.encode_utf16().count() > 255 {
        Some("Windows allows at most 255 characters in a name")
    } else {
        None
    }
}

/// An extension, and spaces before it, change nothing: `nul .txt` is the device too.
fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    matches!(&*stem, "CON" | "PRN" | "AUX" | "NUL" | "CONIN$" | "CONOUT$")
        || port.is_some_and(|n| n.chars().count() == 1 && "0123456789¹²³".contains(n))
}

/// The same for all names that a file system which ignores letter case takes for one.
pub fn folded(name: &str) -> String {
    // Both ways, since some letters meet in only one: `ſ` and `s`, or the Kelvin sign and `K`.
    name.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows_holds(name: &str) -> bool {
        Naming::Windows.fault(name.as_bytes()).is_none()
    }

    #[test]
    fn windows_holds_ordinary_names() {
        for name in [".ssh", "a b.txt", "café", "console", "com10", "a.con", " a", "a..b", "[1]"] {
            assert!(windows_holds(name), "{name:?}");
        }
    }

    #[test]
    fn windows_refuses_names_that_lead_elsewhere() {
        let elsewhere = [r"a\..\..", r"\x", "C:x", "a:stream", "a::$DATA", "..", ".. ", ".ssh."];
        let devices = ["CON", "nul.txt", "Aux .tar.gz", "COM1", "lpt²", "conout$"];
        for name in elsewhere.into_iter().chain(devices).chain(["a*", "a\n", ""]) {
            assert!(!windows_holds(name), "{name:?}");
        }
    }

    #[test]
    fn only_posix_holds_a_name_that_is_not_utf8() {
        let holds = [Naming::Posix, Naming::MacOs, Naming::Windows]
            .map(|naming| naming.fault(b"caf\xe9").is_none());
        assert_eq!(holds, [true, false, false]);
    }

    #[test]
    fn a_short_name_may_be_an_alias() {
        let names = ["SSH~1", "known_~12.t", "policy~1.tom", "notes~", "a~b", "long-name~1"];
        let aliases = names.map(|name| Naming::Windows.may_be_alias(name));
        assert_eq!(aliases, [true, false, true, false, false, false]);
    }

    #[test]
    fn letter_case_is_folded_beyond_ascii() {
        assert_eq!(folded("É/.ſSH/\u{212a}"), "é/.ssh/k");
    }

    /// The parts that Windows makes of a relative path, after its drive and before its stream.
    fn as_windows_reads(path: &str) -> Vec<&str> {
        let parts = path.split(['\\', '/', ':']);
        parts
            .map(|part| part.trim_end_matches(['.', ' ']))
            .filter(|part| !part.is_empty())
            .collect()
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_that_windows_holds_is_read_as_itself(name in r"([aC.é ]|\.\.|[a\\/:]){0,4}") {
            if windows_holds(&name) {
                assert_eq!(as_windows_reads(&name), [&name]);
            }
        }

        #[test]
        fn a_device_is_refused_in_every_spelling(
            name in r"((?i-u)con|prn|aux|nul|com[1-9]|lpt[1-9]) {0,2}(\.[a-z]{1,3}){0,2}"
        ) {
            assert!(!windows_holds(&name));
        }

        #[test]
        fn a_plain_name_is_held(name in r"\.?[a-zé0-9_-]{5,20}(\.[a-z]{1,4})?") {
            assert!(windows_holds(&name));
        }
    }
}
