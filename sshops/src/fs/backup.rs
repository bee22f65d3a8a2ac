//! Keeps the old file beside the new one.

use std::sync::Arc;
use std::time::SystemTime;

use futures::future::BoxFuture;

use super::attributes::{Acl, Carried, Inspecting};
use super::context::Fs;
use super::new_file::{Fill, Settings, Source};
use super::stage::{Staging, rename_into_place};
use super::watchdog::Watchdog;
use crate::error::Result;
use crate::remote_path::{self, join, split};
use crate::sftp::{Attrs, Change, Handle, OpenMode, Sftp, Target, worked};

/// With the dot and the time, a name stays within the usual 255 bytes.
const KEPT_OF_NAME: usize = 230;
const BLOCK: u64 = 4 << 20;

/// `.NAME.TIME~`. No `*` matches it, so a server that includes a whole directory does not load it.
/// Cron, sudo, apt and logrotate also pass over the ending `~`.
pub(super) fn path_for(target: &str) -> String {
    let (directory, name) = split(target);
    let name = remote_path::to_bytes(name.strip_prefix('.').unwrap_or(name));
    let name = match name.get(..KEPT_OF_NAME) {
        Some(start) => crate::text::whole_head(start),
        None => &name,
    };
    let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    join(directory, &format!(".{}.{}~", remote_path::from_bytes(name), now.replace(['-', ':'], "")))
}

/// Copies the file at `from` to `to`, where it appears whole or not at all.
pub(super) async fn copy(
    fs: &Fs,
    sftp: &Arc<Sftp>,
    from: &str,
    old: Attrs,
    to: &str,
) -> Result<()> {
    let inspecting = Inspecting::start(fs, from, None);
    let file = sftp.in_time(sftp.open(from, OpenMode::Read)).await?;
    let source = RemoteFile { file, size: old.size, watchdog: Watchdog::new() };
    // Private until it has the ACL: without that, the same mode could open it to more users.
    let (owner, mtime) = (old.owner.unzip(), Some(old.mtime));
    let settings = Settings { mode: Some(0o600), owner, mtime, sync: true, ..Settings::default() };
    let target = &Target { path: to.to_owned(), existing: None };
    let staging =
        Staging { fs, sftp, target, settings, search: 0, unseen: Carried::without_shell() };
    let copy = async {
        let staged = staging.stage(Source::Stream(&source), async { Ok(None) }).await?.file;
        let copied = match inspecting.finish().await? {
            Some(mut inspection) => {
                inspection.copy_to(sftp, (&staged.path, from), (old.mode, true), None).await?
            }
            None => None,
        };
        if copied.is_none_or(|(carried, _)| carried.acl != Acl::Kept) {
            // If that is refused, it is private all the same.
            worked(sftp.change(&staged.path, Change::Mode(old.mode & 0o700)).await)?;
        }
        rename_into_place(staged, to).await
    };
    source.watchdog.watch(fs, sftp, Box::pin(copy)).await
}

struct RemoteFile {
    file: Handle,
    size: u64,
    watchdog: Watchdog,
}

impl Fill for RemoteFile {
    fn fill<'a>(&'a self, copy: &'a Handle, _: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            for offset in (0..=self.size).step_by(BLOCK as usize) {
                copy.write(offset, self.file.read(offset, BLOCK, self.size).await?.into()).await?;
                self.watchdog.note_progress();
            }
            Ok(())
        })
    }

    fn watchdog(&self) -> &Watchdog {
        &self.watchdog
    }
}
