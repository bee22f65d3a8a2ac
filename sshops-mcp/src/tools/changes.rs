//! The tools that change files.

use schemars::JsonSchema;
use serde::Deserialize;
use sshops::Result;
use sshops::frontend::{Encoding, Optional, cut_diff, parse_mode, printable, written_text};
use sshops::fs::{
    CreateDir, Created, Edit, Edited, Moved, Remove, Removed, Rename, Write, Written,
};

use crate::tool::{Call, Tool, about};

/// Create or replace a whole file, atomically. Keeps its mode, owner and a symlink. Makes no parent.
/// For a part, use ssh_edit_file.
#[derive(Deserialize, JsonSchema)]
pub struct WriteFile {
    host: String,
    path: String,
    content: String,
    encoding: Option<Encoding>,
    /// Octal, such as "644"
    mode: Option<String>,
    /// user or user:group
    owner: Option<String>,
    /// Keep a dated copy
    backup: Option<bool>,
    /// Must accept the staged file, %s, alone: visudo -cf %s. For part of a config use ssh_change
    validate: Option<String>,
    /// Only if it still has this hash
    if_sha256: Option<String>,
    /// Keep the inode, as for a mount point; not atomic
    in_place: Option<bool>,
    /// As root
    sudo: Option<bool>,
    user: Option<String>,
}

impl Tool for WriteFile {
    about!("ssh_write_file", "Write a file", Overwrites, Write);
    type Output = Written;

    async fn call(self, call: &Call) -> Result<Written> {
        let content = self.encoding.unwrap_or_default().decode(self.content)?;
        (call.files(&self.host, self.sudo, self.user.as_deref()).await?.write(self.path, content))
            .with(self.mode.as_deref().map(parse_mode).transpose()?, Write::mode)
            .with(self.owner, Write::owner)
            .when(self.backup == Some(true), Write::backup)
            .with(self.validate, Write::validate)
            .with(self.if_sha256, Write::if_sha256)
            .when(self.in_place == Some(true), Write::in_place)
            .await
    }

    fn text(written: &Written) -> String {
        written_text(written)
    }
}

/// Replace exact text in a file, and get the diff. old_text must match once, unless replace_all.
/// Saves as ssh_write_file does.
#[derive(Deserialize, JsonSchema)]
pub struct EditFile {
    host: String,
    path: String,
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
    backup: Option<bool>,
    validate: Option<String>,
    if_sha256: Option<String>,
    in_place: Option<bool>,
    sudo: Option<bool>,
    user: Option<String>,
}

impl Tool for EditFile {
    about!("ssh_edit_file", "Edit a file", Acts, Edit);
    type Output = Edited;

    async fn call(self, call: &Call) -> Result<Edited> {
        let edit = (call.files(&self.host, self.sudo, self.user.as_deref()).await?.edit(
            self.path,
            self.old_text,
            self.new_text,
        ))
        .when(self.replace_all == Some(true), Edit::replace_all)
        .when(self.backup == Some(true), Edit::backup)
        .with(self.validate, Edit::validate)
        .with(self.if_sha256, Edit::if_sha256)
        .when(self.in_place == Some(true), Edit::in_place);
        let mut edited = edit.await?;
        edited.diff = cut_diff(edited.diff, call.cap());
        Ok(edited)
    }

    fn text(edited: &Edited) -> String {
        format!(
            "{}\nreplacements: {}\n\n{}",
            written_text(&edited.written),
            edited.replacements,
            edited.diff
        )
    }
}

/// Make a directory. One that exists is left as it is.
#[derive(Deserialize, JsonSchema)]
pub struct MakeDirectory {
    host: String,
    path: String,
    parents: Option<bool>,
    /// Octal, such as "755"
    mode: Option<String>,
    sudo: Option<bool>,
    user: Option<String>,
}

impl Tool for MakeDirectory {
    about!("ssh_make_directory", "Make a directory", Adds, MakeDirectory);
    type Output = Created;

    async fn call(self, call: &Call) -> Result<Created> {
        let create = call
            .files(&self.host, self.sudo, self.user.as_deref())
            .await?
            .create_dir(self.path)
            .when(self.parents == Some(true), CreateDir::parents);
        create.with(self.mode.as_deref().map(parse_mode).transpose()?, CreateDir::mode).await
    }

    fn text(created: &Created) -> String {
        format!(
            "{} {}",
            if created.changed { "created" } else { "unchanged: there is a directory at" },
            printable(&created.path)
        )
    }
}

/// Move or rename, within one file system.
#[derive(Deserialize, JsonSchema)]
pub struct MovePath {
    host: String,
    from: String,
    /// The full new name
    to: String,
    overwrite: Option<bool>,
    sudo: Option<bool>,
    user: Option<String>,
}

impl Tool for MovePath {
    about!("ssh_move", "Move or rename", Acts, Move);
    type Output = Moved;

    async fn call(self, call: &Call) -> Result<Moved> {
        call.files(&self.host, self.sudo, self.user.as_deref())
            .await?
            .rename(self.from, self.to)
            .when(self.overwrite == Some(true), Rename::overwrite)
            .await
    }

    fn text(moved: &Moved) -> String {
        printable(&format!("moved {} to {}", moved.from, moved.to))
    }
}

/// Delete a file, link or directory for good. Follows no symlink.
#[derive(Deserialize, JsonSchema)]
pub struct RemovePath {
    host: String,
    path: String,
    recursive: Option<bool>,
    sudo: Option<bool>,
    user: Option<String>,
}

impl Tool for RemovePath {
    about!("ssh_remove", "Remove", Overwrites, Remove);
    type Output = Removed;

    async fn call(self, call: &Call) -> Result<Removed> {
        call.files(&self.host, self.sudo, self.user.as_deref())
            .await?
            .remove(self.path)
            .when(self.recursive == Some(true), Remove::recursive)
            .await
    }

    fn text(removed: &Removed) -> String {
        format!("removed {} (entries: {})", printable(&removed.path), removed.removed)
    }
}
