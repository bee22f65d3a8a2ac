//! Writes into the file itself, for files that a rename cannot serve. Not atomic.

use std::sync::Arc;

use bytes::Bytes;

use super::backend::Settings;
use super::context::{Fs, with_storage_fault};
use super::stage::give_owner;
use crate::error::{Effect, Error, Result, err};
use crate::sftp::{Attrs, Change, OpenMode, Sftp, Target};

/// The error's effect is `Nothing` if the content is known to be untouched.
pub(super) async fn overwrite(
    fs: &Fs,
    sftp: &Arc<Sftp>,
    path: &str,
    old: Attrs,
    content: Bytes,
    settings: Settings,
) -> Result<()> {
    let file = match sftp.open(path, OpenMode::Write).await {
        Ok(file) => file,
        Err(error) => {
            return Err(with_storage_fault(sftp, path, error).await.with_effect(Effect::Nothing));
        }
    };
    let target = Target { path: path.to_owned(), existing: Some(old) };
    let write = async move {
        give_owner(&file, &target, settings.owner).await?;
        let old_size = file.stat().await?.size;
        let shared = content.len().min(usize::try_from(old_size).unwrap_or(usize::MAX));
        // The growth goes first: if the disk is full, the old content can still be had back whole.
        if let Err(error) = file.write(shared as u64, content.slice(shared..)).await {
            let error = with_storage_fault(&file.sftp, &target.path, error).await;
            file.change(Some(Change::Size(old_size))).await.map_err(torn)?;
            return Err(error.with_effect(Effect::Nothing));
        }
        if let Err(error) = file.write(0, content.slice(..shared)).await {
            return Err(torn(with_storage_fault(&file.sftp, &target.path, error).await));
        }
        let cut = ((content.len() as u64) < old_size).then_some(Change::Size(content.len() as u64));
        file.change(cut).await.map_err(torn)?;
        // A write clears setuid and setgid.
        let mode = settings.mode.or(Some(old.mode).filter(|mode| mode & 0o6000 != 0));
        tokio::try_join!(biased; file.change(mode.map(Change::Mode)), file.sync(), file.close())
            .map(drop)
            .map_err(|error| error.with_effect(Effect::Happened))
    };
    // In a task, so that a cancel cannot stop it halfway.
    fs.peer().spawn(write).await.map_err(|error| err!(Io, "{error}"))?
}

pub(super) fn torn(error: Error) -> Error {
    error.with_effect(Effect::Unknown).append(
        ". The file was being written in place, and may be part old and part new: write it again",
    )
}
