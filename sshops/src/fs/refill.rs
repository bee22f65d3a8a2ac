//! Gives new content to a file that is mounted elsewhere, as into a container.
//!
//! Such a mount holds the inode, and would keep the old content after a rename. So the host copies the
//! staged file into that inode by itself, which a cut link does not stop. See `refill` in the
//! script library.

use std::time::Duration;

use super::attributes::yes_or_no;
use super::context::Fs;
use super::digest::SLOW_DISK;
use super::new_file::{OLD_OR_NEW, Settings};
use super::temporary::{Temporary, new_staged_path, overtaken};
use crate::error::{Effect, Error, ErrorKind, Result, err};
use crate::script::source;
use crate::sftp::{Attrs, Target};

/// `expected` is a SHA-256 that the target must still have. The error's effect is `Nothing` if the
/// target is known to be as it was.
pub(crate) async fn refill(
    fs: &Fs,
    staged: Temporary,
    target: &Target,
    settings: Settings,
    expected: Option<&str>,
) -> Result<()> {
    let (path, spare) = (&target.path, new_staged_path(&target.path));
    let old = target.existing.ok_or_else(|| overtaken(path))?;
    let size = staged.sftp.in_time(staged.sftp.lstat(&staged.path)).await.map_or(0, |it| it.size);
    let copying = Duration::from_secs(old.size.saturating_add(size) / SLOW_DISK * 2);
    let script =
        fs.script("refill", source!("refill.sh")).timeout(fs.limit().saturating_add(copying));
    let script = script.path(path).path(&staged.path).path(&spare).args(attributes(old, settings));
    let script = script.arg(expected.unwrap_or_default()).arg(yes_or_no(settings.mtime.is_some()));
    let answer =
        async { Box::pin(script.talk(fs.peer())).await?.finish().await?.take("refilled") }.await;
    match answer {
        Ok(answer) => {
            staged.keep();
            require_whole(&answer.text(0), path, &spare)
        }
        Err(error) if matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Disconnected) => {
            Err(error.with_effect(Effect::Unknown).append(OLD_OR_NEW))
        }
        Err(error) => {
            staged.discard().await;
            Err(explain(error, path))
        }
    }
}

/// The mode and the owner, as the script takes them.
fn attributes(old: Attrs, settings: Settings) -> [String; 2] {
    let ((user, group), (uid, gid)) = (settings.owner, old.owner.unwrap_or_default());
    let mode = settings.mode.unwrap_or(old.mode);
    [format!("{mode:o}"), format!("{}:{}", user.unwrap_or(uid), group.unwrap_or(gid))]
}

/// From what the script has set `$refilled` to.
fn require_whole(refilled: &str, path: &str, spare: &str) -> Result<()> {
    if refilled == "done" {
        return Ok(());
    }
    let error = err!(
        Io,
        "{path:?} is part old and part new: neither content could be copied into it. The old one is \
         in {spare:?} until the next write to this file"
    );
    Err(error.with_effect(Effect::Happened))
}

fn explain(error: Error, path: &str) -> Error {
    match error.kind() {
        ErrorKind::Conflict => overtaken(path),
        _ => error.context(format!("cannot write {path:?}")),
    }
    .with_effect(Effect::Nothing)
}
