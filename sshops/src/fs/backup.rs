//! Keeps the old file beside the new one.

use std::sync::Arc;
use std::time::SystemTime;

use super::Fs;
use super::attributes::Probing;
use super::resolve::Target;
use super::stage::{self, Settings, Source, Temporary};
use super::write::read_old;
use crate::error::Result;
use crate::sftp::{Attrs, Change, Sftp};

/// Ends in `~`, which cron, sudo, apt and logrotate pass over in their directories.
pub(super) fn suffix() -> String {
    let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    format!(".{}~", now.replace(['-', ':'], ""))
}

pub(super) async fn make(
    fs: &Fs,
    sftp: &Arc<Sftp>,
    target: &Target,
    old: Attrs,
    in_place: bool,
) -> Result<Temporary> {
    let backup = Temporary::new(fs, sftp, format!("{}{}", target.path, suffix()));
    // A second name for the old file keeps all its attributes, and costs no space.
    if in_place || sftp.hard_link(&target.path, &backup.path).await.is_err() {
        let copied = copy(fs, sftp, target, old, &backup.path).await;
        copied.map_err(|error| error.context("no backup could be made, so nothing was written"))?;
    }
    Ok(backup)
}

async fn copy(fs: &Fs, sftp: &Arc<Sftp>, target: &Target, old: Attrs, to: &str) -> Result<()> {
    let content = read_old(sftp, target).await?.unwrap_or_default();
    let probing = Probing::start(fs, &target.path, content.len() as u64);
    // Private until it has the ACL: without that, the same mode could open it to more users.
    let settings = Settings {
        mode: Some(0o600),
        owner: old.owner.unzip(),
        mtime: Some(old.mtime),
        sync: true,
    };
    let copy = Target { path: to.to_owned(), existing: None };
    let content = Source::Bytes(content.into());
    let (staged, _) = stage::stage(fs, sftp, &copy, content, settings, async { Ok(None) }).await?;
    let has_mode = match probing.finish().await? {
        Some(probe) => probe.copy_to(&staged.path, old.mode, true).await?.is_some(),
        None => false,
    };
    if !has_mode {
        sftp.change(&staged.path, Change::Mode(old.mode)).await?;
    }
    staged.rename_to(to).await
}
