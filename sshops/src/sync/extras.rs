//! Which files have an ACL or extended attributes, and which may be mounted elsewhere.

use std::collections::{HashMap, HashSet};

use super::local;
use super::query::{Question, name_of};
use super::side::Side;
use crate::error::Result;
use crate::remote_path::{from_bytes, split};
use crate::script::Record;
use crate::sys;
use crate::util::blocking;

pub(super) const ACCESS_ACL: &str = "system.posix_acl_access";
const LABEL: &str = "security.selinux=";
/// `extras.sh` puts no larger file into its archive.
const ARCHIVED: u64 = 1 << 20;
/// What the answer may hold for each name, in bytes.
const ANSWER_SIZE: usize = 16 << 10;
/// Local files are looked at so many at a time, which bounds the memory for their paths.
const LOCAL_TURN: usize = 2048;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Extras {
    pub has_acl: bool,
    /// As `getfacl` prints them. None, if the host can only tell that there is an ACL.
    pub acl: Vec<String>,
    /// `NAME=0xHEX`, as `getfattr` prints them.
    pub xattrs: Vec<String>,
}

impl Extras {
    /// With an ACL, a mode's group bits are the most that any entry grants. This gives the mode that
    /// opens the file to nobody else once the ACL is gone.
    pub fn narrow(&self, mode: u32) -> u32 {
        let letters = self.acl.iter().find_map(|entry| entry.strip_prefix("group::"));
        let bit = |letter| "xwr".find(letter).map_or(0, |position| 1 << position);
        let of_group =
            letters.map_or(mode & 0o7, |letters| letters.chars().fold(0, |all, it| all | bit(it)));
        if self.has_acl { mode & (!0o070 | of_group << 3) } else { mode }
    }

    /// Where SELinux runs, every file has a label, and a new one gets that of its place.
    pub fn is_more_than_a_label(&self) -> bool {
        self.has_acl || self.xattrs.iter().any(|xattr| !xattr.starts_with(LABEL))
    }
}

/// What one side has shown.
#[derive(Debug, Default)]
pub(super) struct Findings {
    pub by_name: HashMap<String, Extras>,
    pub sees_acls: bool,
    pub lists_xattrs: bool,
    /// The host has GNU's `cp`, which copies attributes that no tool there can list.
    can_copy: bool,
    /// Whether any small file has an attribute, on a host that can tell no more than that.
    any_archived: Option<bool>,
    /// The last parts of the paths that are the source of a mount.
    mounted: HashSet<String>,
}

impl Findings {
    pub async fn of_source(side: &Side, names: &[&str]) -> Result<Self> {
        let Side::Local(root) = side else { return Self::ask(side, names, "source").await };
        let look = |(name, path): (String, std::path::PathBuf)| {
            let attributes = sys::fs::attributes(&path).ok().filter(|found| !found.is_empty())?;
            Some((name, local_extras(attributes)))
        };
        let mut by_name = HashMap::new();
        for names in names.chunks(LOCAL_TURN) {
            let path = |name: &&str| Some((name.to_string(), local::below(root, name).ok()?));
            let paths = Vec::from_iter(names.iter().filter_map(path));
            by_name
                .extend(blocking(move || Vec::from_iter(paths.into_iter().filter_map(look))).await);
        }
        Ok(Self { by_name, sees_acls: true, lists_xattrs: true, ..Self::default() })
    }

    /// A local copy is looked at file by file, as each is replaced.
    pub async fn of_copy(side: &Side, names: &[&str]) -> Result<Self> {
        Self::ask(side, names, "copy").await
    }

    async fn ask(side: &Side, names: &[&str], topic: &str) -> Result<Self> {
        let Side::Remote(host, root) = side else { return Ok(Self::default()) };
        let bytes = names.len() as u64 * ARCHIVED;
        let question = Question { topic, root, names, bytes, answer_size: ANSWER_SIZE };
        Ok(Self::parse(&host.ask(question).await?.0, names))
    }

    pub fn parse(said: &[Record], names: &[&str]) -> Self {
        let (mut found, mut file) = (Self::default(), String::new());
        for Record { kind, body, .. } in said {
            found.can_copy |= kind == "can_copy";
            found.sees_acls |= matches!(&**kind, "acls" | "marks" | "xattrs");
            found.lists_xattrs |= kind == "xattrs";
            for line in from_bytes(body).split('\n').filter(|line| !line.is_empty()) {
                if let Some(path) = line.strip_prefix("# file: ") {
                    file = name_of(&unescape(path)).to_owned();
                } else if !line.starts_with('#') {
                    found.add(kind, &file, line, names);
                }
            }
        }
        found
    }

    fn add(&mut self, section: &str, file: &str, line: &str, names: &[&str]) {
        match section {
            "mounts" => {
                let path = unescape(line.strip_suffix("//deleted").unwrap_or(line));
                self.mounted.insert(split(&path).1.to_owned());
            }
            "archive" => *self.any_archived.get_or_insert(false) |= line != "0",
            "marks" => {
                let start = [line.find(" ./"), line.find(" /")].into_iter().flatten().min();
                let name = name_of(start.map_or("", |at| &line[at + 1..]));
                // Of a name with a line break, only the start is on this line.
                let cut =
                    names.iter().filter(|it| it.split_once('\n').is_some_and(|it| it.0 == name));
                for name in cut.chain([&name]) {
                    self.by_name.entry(name.to_string()).or_default().has_acl = true;
                }
            }
            "acls" | "xattrs" => {
                let extras = self.by_name.entry(file.to_owned()).or_default();
                extras.has_acl |= section == "acls" || line.starts_with("system.posix_acl_");
                if section == "acls" {
                    extras.acl.push(line.to_owned());
                } else if !line.starts_with("system.") {
                    extras.xattrs.push(line.to_owned());
                }
            }
            _ => {}
        }
    }

    pub fn has_acl(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|extras| extras.has_acl)
    }

    pub fn may_be_mounted(&self, name: &str) -> bool {
        self.mounted.contains(split(name).1)
    }

    /// Whether some file has an attribute, and the host cannot say which.
    pub fn has_unlisted_xattrs(&self) -> bool {
        self.any_archived == Some(true)
    }

    /// Whether a file of this `size` is known to have no attribute that went unlisted.
    pub fn knows_xattrs(&self, size: u64) -> bool {
        self.lists_xattrs || (self.any_archived == Some(false) && size <= ARCHIVED)
    }

    /// Whether a shell has anything to do for the successor of the file `name`.
    pub fn needs_shell(&self, name: &str, size: u64) -> bool {
        self.by_name.contains_key(name)
            || self.has_acl(split(name).0)
            || self.may_be_mounted(name)
            || (self.can_copy && !self.knows_xattrs(size))
    }
}

/// Only so much as tells that there is something, and what the file's group may do.
fn local_extras(attributes: Vec<sys::fs::Attribute>) -> Extras {
    /// An ACL is a version in four bytes, and then entries of eight: a tag, permissions and an id.
    const OWNING_GROUP: u8 = 4;
    let mut extras = Extras::default();
    for (name, value) in attributes {
        let name = from_bytes(&name);
        if name == ACCESS_ACL {
            let entries = value.get(4..).unwrap_or_default().as_chunks::<8>().0;
            let bits = entries.iter().find(|entry| entry[0] == OWNING_GROUP).map_or(0, |it| it[2]);
            let letters = [(4, 'r'), (2, 'w'), (1, 'x')].into_iter().filter(|it| bits & it.0 != 0);
            extras.acl = vec![format!("group::{}", String::from_iter(letters.map(|it| it.1)))];
            extras.has_acl = true;
        } else {
            extras.xattrs.push(name + "=");
        }
    }
    extras
}

/// These programs and the mount table write some bytes as `\` and three octal digits.
fn unescape(text: &str) -> String {
    let (mut plain, bytes) = (Vec::new(), crate::remote_path::to_bytes(text));
    let mut rest = &bytes[..];
    while let Some((&byte, tail)) = rest.split_first() {
        let octal =
            tail.get(..3).and_then(|it| u8::from_str_radix(str::from_utf8(it).ok()?, 8).ok());
        let (byte, skipped) = match (byte, octal, tail.first()) {
            (b'\\', Some(escaped), _) => (escaped, 3),
            (b'\\', _, Some(b'\\')) => (byte, 1),
            _ => (byte, 0),
        };
        plain.push(byte);
        rest = &tail[skipped..];
    }
    from_bytes(&plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_acl(entries: &[&str]) -> Extras {
        let acl = entries.iter().map(|&entry| entry.to_owned()).collect();
        Extras { has_acl: true, acl, xattrs: Vec::new() }
    }

    #[test]
    fn without_its_acl_a_file_gives_its_group_what_the_group_had() {
        assert_eq!(with_acl(&["user:bob:rwx", "group::r--"]).narrow(0o2770), 0o2740);
    }

    #[test]
    fn an_acl_that_cannot_be_read_leaves_the_group_no_more_than_others() {
        assert_eq!(with_acl(&[]).narrow(0o664), 0o644);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_comes_back_from_its_escapes(name in "[a1 \\\\\né=#]{1,8}") {
            let shown = name.replace('\\', r"\134").replace('\n', r"\012");
            let body = format!("# file: ./{shown}\nuser.a=0x31\n").into();
            let found = Findings::parse(&[Record { kind: "xattrs".into(), body, fields: Vec::new() }], &[]);
            assert_eq!(found.by_name[&name].xattrs, ["user.a=0x31"]);
        }
    }
}
