//! What SFTP can find out about the host's file systems.

use std::sync::Arc;

use futures::stream::{self, StreamExt};
use russh_sftp::extensions::{STATVFS, Statvfs};

use super::handle::OpenMode;
use super::packet::{Reply, Request};
use super::session::Sftp;
use crate::error::{Error, ErrorKind, Result};
use crate::remote_path::{self, is_within, join};
use crate::util::random_hex;

const MOUNT_TABLE: &str = "/proc/self/mountinfo";
const MAX_MOUNT_TABLE: u64 = 64 << 20;
const READ_ONLY: u64 = 1;
/// A file system can refuse a write while it still counts a few blocks as free.
const NEARLY_FULL: u64 = 256 << 10;
const CHECKS_AT_ONCE: usize = 256;

impl Sftp {
    /// SFTP has one status for a full disk, a read-only one and much else. This names the cause, if
    /// it is one of those that `directory`'s file system shows. Call it before freeing any space.
    pub async fn storage_fault(self: &Arc<Self>, directory: &str, error: &Error) -> Option<String> {
        if error.kind() != ErrorKind::Io {
            return None;
        }
        let usage = self.usage(directory).await?;
        let free = usage.blocks_avail.saturating_mul(usage.fragment_size);
        if usage.flags & READ_ONLY != 0 {
            return self.read_only_fault(directory).await;
        }
        let (lacks, advice) = if usage.inodes > 0 && usage.inodes_avail == 0 {
            ("inodes", "Remove some files")
        } else if usage.blocks > 0 && free < NEARLY_FULL {
            ("space", "Free some")
        } else {
            return None;
        };
        let place = self.place(directory).await;
        Some(format!("The disk is full: the file system {place} has no {lacks} left. {advice}"))
    }

    /// As [`Sftp::storage_fault`], for a step that needs no space.
    pub async fn read_only_fault(self: &Arc<Self>, directory: &str) -> Option<String> {
        self.usage(directory).await.filter(|usage| usage.flags & READ_ONLY != 0)?;
        let place = self.place(directory).await;
        Some(format!("The file system {place} is read-only. Remount it, or use another place"))
    }

    async fn place(self: &Arc<Self>, directory: &str) -> String {
        let directory = &self.real_path(directory, true).await.unwrap_or(directory.to_owned());
        let mounts = self.mount_points().await.unwrap_or_default().into_iter();
        let mount = mounts.filter(|mount| is_within(directory, mount)).max_by_key(String::len);
        mount.map_or_else(
            || format!("that holds {directory}"),
            |mount| format!("mounted at {mount}"),
        )
    }

    async fn usage(&self, path: &str) -> Option<Statvfs> {
        if !self.has_extension(STATVFS) {
            return None;
        }
        let request = Request::extended(STATVFS).path(path);
        let mut reply = self.ask("measure", path, request, Reply::extended).await.ok()?;
        russh_sftp::de::from_bytes(&mut reply).ok()
    }

    /// `None` on a system other than Linux, or in a chroot without /proc.
    pub async fn mount_points(self: &Arc<Self>) -> Option<Vec<String>> {
        let file = self.open(MOUNT_TABLE, OpenMode::Read).await.ok()?;
        let table = file.read(0, MAX_MOUNT_TABLE, 0).await.ok()?;
        mount_points_in(&table)
    }

    /// Those of `paths` that are not on the mount of `parent`. All are directories. This is for
    /// hosts that give no [`Sftp::mount_points`].
    pub async fn on_other_mounts(&self, parent: &str, paths: Vec<String>) -> Result<Vec<String>> {
        let (outside, mut others) = (self.mount_signs(parent, parent).await?, Vec::new());
        let mut checks = stream::iter(paths)
            .map(|path| async { (self.mount_signs(&path, parent).await, path) })
            .buffered(CHECKS_AT_ONCE);
        while let Some((signs, path)) = checks.next().await {
            others.extend((signs? != outside).then_some(path));
        }
        Ok(others)
    }

    /// Two facts that are equal for all directories on the mount of `reference`: the file system's
    /// id, and why a hard link from there is refused. No directory can be hard-linked, but Linux
    /// first checks that both names are on one mount, which shows even a bind mount.
    async fn mount_signs(&self, directory: &str, reference: &str) -> Result<(Option<u64>, bool)> {
        let link = join(reference, &format!(".sshops-{}-link", random_hex(6)));
        let (usage, linked) = tokio::join!(self.usage(directory), self.hard_link(directory, &link));
        let crosses = match linked {
            Ok(()) => self.remove_file(&link).await.map(|()| false)?,
            Err(error) if error.kind() == ErrorKind::Disconnected => return Err(error),
            Err(error) => error.kind() == ErrorKind::Io,
        };
        Ok((usage.map(|usage| usage.fs_id), crosses))
    }
}

/// From the text of Linux's mountinfo.
pub(crate) fn mount_points_in(table: &[u8]) -> Option<Vec<String>> {
    let points = table.split(|&byte| byte == b'\n').filter_map(mount_point);
    Some(points.collect::<Vec<_>>()).filter(|points| !points.is_empty())
}

/// The fifth field of a line of mountinfo, where white space and `\` are written in octal.
fn mount_point(line: &[u8]) -> Option<String> {
    let mut point = remote_path::from_bytes(line.split(|&byte| byte == b' ').nth(4)?);
    for (octal, plain) in [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")] {
        point = point.replace(octal, plain);
    }
    Some(point)
}
