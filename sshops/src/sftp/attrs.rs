//! File attributes, as read and as set.

use russh_sftp::protocol::FileAttributes;
use serde::{Deserialize, Serialize};

/// What a name refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileType {
    /// A regular file.
    File,
    /// A directory.
    Dir,
    /// A symbolic link.
    Symlink,
    /// A device, socket or FIFO.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Attrs {
    pub kind: FileType,
    pub size: u64,
    /// The twelve bits that chmod sets.
    pub mode: u32,
    pub mtime: u32,
    /// User and group id.
    pub owner: Option<(u32, u32)>,
}

impl Attrs {
    /// Whether it is a directory in which a user other than root may make or rename entries. An ACL
    /// that allows so shows in the group's bits.
    pub fn is_open_to_users(self) -> bool {
        self.kind == FileType::Dir
            && (self.mode & 0o022 != 0 || self.owner.is_some_and(|(user, _)| user != 0))
    }
}

/// The twelve bits that chmod sets, from a word of `ls -l` such as `drwxr-sr-x`.
pub(crate) fn mode_from_ls(word: &str) -> Option<u32> {
    let bits = |(index, letter): (usize, &u8)| {
        let (bit, special) = (0o400 >> index, 0o4000 >> (index / 3));
        match letter {
            b'-' => 0,
            b's' | b't' => bit | special,
            b'S' | b'T' | b'l' => special,
            _ => bit,
        }
    };
    Some(word.as_bytes().get(1..10)?.iter().enumerate().map(bits).fold(0, |mode, it| mode | it))
}

impl From<FileAttributes> for Attrs {
    fn from(attrs: FileAttributes) -> Self {
        let mode = attrs.permissions.unwrap_or(0);
        // russh-sftp's own `is_dir` is true for sockets and block devices as well.
        let kind = match mode & 0o170_000 {
            0o100_000 => FileType::File,
            0o040_000 => FileType::Dir,
            0o120_000 => FileType::Symlink,
            _ => FileType::Other,
        };
        let (size, mtime) = (attrs.size.unwrap_or(0), attrs.mtime.unwrap_or(0));
        Self { kind, size, mode: mode & 0o7777, mtime, owner: attrs.uid.zip(attrs.gid) }
    }
}

/// An owner goes alone: OpenSSH would apply a mode before an owner, which clears setuid.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Size(u64),
    Mode(u32),
    Owner((u32, u32)),
    Mtime(u32),
    ModeAndMtime(u32, u32),
}

impl From<Change> for FileAttributes {
    fn from(change: Change) -> Self {
        let mut attrs = Self::empty();
        match change {
            Change::Size(size) => attrs.size = Some(size),
            Change::Mode(mode) => attrs.permissions = Some(mode),
            Change::Owner((uid, gid)) => (attrs.uid, attrs.gid) = (Some(uid), Some(gid)),
            // The two times travel together, and a missing one would be sent as 1970.
            Change::Mtime(time) => (attrs.atime, attrs.mtime) = (Some(time), Some(time)),
            Change::ModeAndMtime(mode, time) => {
                attrs = Self { permissions: Some(mode), ..Change::Mtime(time).into() }
            }
        }
        attrs
    }
}
