//! The builder for a change.

use std::path::PathBuf;
use std::time::Duration;

use super::edit::{Edit, Kind, Upload};
use super::fleet::{self, Hosts};
use super::outcome::{Outcome, Rollout};
use super::progress::{Listener, Progress};
use super::request::{DEFAULT_TIMEOUT, MAX_TIMEOUT, Request};
use super::rollout;
use crate::Host;
use crate::error::Result;
use crate::exec::sudo_and_user;
use crate::mask::Restored;
use crate::util::{awaitable, random_hex};

/// See [`Host::change`] and [`Client::change`](crate::Client::change).
///
/// An `Err` from awaiting means that nothing was changed. Dropping the future reverts the hosts that
/// are in the middle of the change.
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct Change<On = Host> {
    on: On,
    request: Request,
    timeout: Option<Duration>,
}

awaitable!(Change<Host> => Outcome, async |it: Self| {
    let (host, request) = it.finish()?;
    rollout::run(fleet::single(&host), request).await?.into_single()
});
awaitable!(Change<Hosts> => Rollout, async |it: Self| {
    let (hosts, request) = it.finish()?;
    rollout::run(hosts.resolve().await?, request).await
});

impl<On> Change<On> {
    pub(super) fn new(on: On) -> Self {
        let request =
            Request { id: random_hex(4), batch: 1, login_check: true, ..Request::default() };
        Self { on, request, timeout: None }
    }

    fn finish(self) -> Result<(On, Request)> {
        let by_default = DEFAULT_TIMEOUT.saturating_add(self.request.check_for).min(MAX_TIMEOUT);
        let request = Request { timeout: self.timeout.unwrap_or(by_default), ..self.request };
        request.validate().map(|()| (self.on, request))
    }

    /// The id that the change will have, known before it starts.
    pub fn id(&self) -> &str {
        &self.request.id
    }

    /// Replaces the one place in a file where `old` stands, as [`Fs::edit`](crate::fs::Fs::edit)
    /// does. Edits apply in order, and all are matched before anything is touched.
    ///
    /// It counts as made already if `new` stands there once, at the end of a line that is no comment,
    /// and holds every match of `old`.
    pub fn edit(
        self,
        path: impl Into<String>,
        old: impl Into<Vec<u8>>,
        new: impl Into<Vec<u8>>,
    ) -> Self {
        self.replace(path, old.into(), new.into(), false)
    }

    /// As [`Change::edit`], for every place where `old` stands.
    pub fn edit_all(
        self,
        path: impl Into<String>,
        old: impl Into<Vec<u8>>,
        new: impl Into<Vec<u8>>,
    ) -> Self {
        self.replace(path, old.into(), new.into(), true)
    }

    /// Replaces or creates a whole file. As with an upload or a link, missing parents are made.
    pub fn write(self, path: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        self.add(path, Kind::Write { content: Restored::from(content), mode: None })
    }

    /// As [`Change::write`], with the content of a file that has the permission bits `mode`. A file
    /// that is created gets them too, except that only its owner may write to it.
    pub fn write_copy(
        self,
        path: impl Into<String>,
        content: impl Into<Vec<u8>>,
        mode: u32,
    ) -> Self {
        self.add(path, Kind::Write { content: Restored::from(content), mode: Some(mode & 0o755) })
    }

    /// Makes `path` a copy of a local file or tree. What differs is staged on all hosts first, outside
    /// the time-out, and put in place under each one's watchdog.
    pub fn upload(self, path: impl Into<String>, local: impl Into<PathBuf>) -> Self {
        self.add(path, Kind::Upload(Upload { local: local.into(), ..Upload::default() }))
    }

    /// Makes `path` a symlink to `target`, in one step. A relative target starts at the link's folder.
    pub fn link(self, path: impl Into<String>, target: impl Into<String>) -> Self {
        self.add(path, Kind::Link(target.into()))
    }

    /// Removes a file, a link or a folder with all that is in it, if it is there.
    pub fn remove(self, path: impl Into<String>) -> Self {
        self.add(path, Kind::Remove)
    }

    /// Leaves the content of `path` as it is. Follow it with [`Change::mode`] or [`Change::owner`].
    pub fn attributes(self, path: impl Into<String>) -> Self {
        self.add(path, Kind::Attributes)
    }

    fn replace(self, path: impl Into<String>, old: Vec<u8>, new: Vec<u8>, all: bool) -> Self {
        self.add(path, Kind::Replace { old: Restored::from(old), new: Restored::from(new), all })
    }

    fn add(mut self, path: impl Into<String>, kind: Kind) -> Self {
        self.request.edits.push(Edit::new(path, kind));
        self
    }

    fn amend(mut self, amend: impl FnOnce(&mut Edit)) -> Self {
        match self.request.edits.last_mut() {
            Some(edit) => amend(edit),
            None => self.request.misuse = Some("mode, owner and in_place belong to an edit"),
        }
        self
    }

    fn amend_upload(mut self, amend: impl FnOnce(&mut Upload)) -> Self {
        match self.request.edits.last_mut().map(|edit| &mut edit.kind) {
            Some(Kind::Upload(upload)) => amend(upload),
            _ => self.request.misuse = Some("exclude, gitignore and delete belong to an upload"),
        }
        self
    }

    /// Gives what the last edit names this mode. In a tree it is that of the files, and folders and
    /// programs also get `x` wherever it has `r`.
    pub fn mode(self, mode: u32) -> Self {
        self.amend(|edit| edit.mode = Some(mode))
    }

    /// Gives what the last edit names this owner: `user`, `user:group` or `:group`, by name or id.
    pub fn owner(self, owner: impl Into<String>) -> Self {
        self.amend(|edit| edit.owner = Some(owner.into()))
    }

    /// Has the last edit write into the files that exist, which keeps their inodes and is not atomic.
    pub fn in_place(self) -> Self {
        self.amend(|edit| edit.in_place = true)
    }

    /// As [`Transfer::exclude`](crate::fs::Transfer::exclude), for the upload just before.
    pub fn exclude(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.amend_upload(|upload| upload.exclude.extend(patterns.into_iter().map(Into::into)))
    }

    /// As [`Transfer::gitignore`](crate::fs::Transfer::gitignore), for the upload just before.
    pub fn gitignore(self) -> Self {
        self.amend_upload(|upload| upload.gitignore = true)
    }

    /// Has the upload just before remove what its source lacks. It spares what is excluded, and what
    /// other edits name.
    pub fn delete(self) -> Self {
        self.amend_upload(|upload| upload.delete = true)
    }

    /// Names a file or folder that the command will change, create or delete. Of a link to a folder
    /// only the link is covered, unless the path ends in a slash.
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.request.paths.push(path.into());
        self
    }

    /// Runs this line in the user's shell after the edits. It must exit with 0.
    pub fn run(mut self, command: impl Into<String>) -> Self {
        self.request.command = Some(command.into());
        self
    }

    /// Runs this line last, over the new login. It must exit with 0.
    pub fn check(mut self, command: impl Into<String>) -> Self {
        self.request.check = Some(command.into());
        self
    }

    /// Repeats the check until it passes or this time is over.
    pub fn check_for(mut self, limit: Duration) -> Self {
        self.request.check_for = limit;
        self
    }

    /// Runs the command only where the edits alter something.
    pub fn if_changed(mut self) -> Self {
        self.request.if_changed = true;
        self
    }

    /// Runs this line after the files have been put back, for example to reload a service.
    pub fn on_undo(mut self, command: impl Into<String>) -> Self {
        self.request.undo_command = Some(command.into());
        self
    }

    sudo_and_user! {
        request.elevation;
        /// Does all of it as root. `~` stays the login user's home.
        sudo;
        /// Does all of it as this user.
        user
    }

    /// Bounds the work on one host, the check included. When it passes, the host reverts by itself.
    /// The default is one minute, and the time of [`Change::check_for`].
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Makes no new login, for a change that is meant to end this one's access, or to mend it.
    pub fn without_login_check(mut self) -> Self {
        self.request.login_check = false;
        self
    }

    /// Makes the new login on this port, for a change that moves sshd. The host must show the key
    /// that it is known by on its usual one.
    pub fn login_port(mut self, port: u16) -> Self {
        self.request.login_port = Some(port);
        self
    }

    /// Calls `listener` with a host's name whenever the work there moves on. It must not block.
    pub fn on_progress(
        mut self,
        listener: impl Fn(&str, Progress) + Send + Sync + 'static,
    ) -> Self {
        self.request.listener = Listener(Some(Box::new(listener)));
        self
    }

    /// Matches the edits and gives their diff, but changes and runs nothing.
    pub fn dry_run(mut self) -> Self {
        self.request.dry_run = true;
        self
    }
}

impl Change<Hosts> {
    /// After the first host, works on this many at a time. The default is 1.
    pub fn batch(mut self, hosts: usize) -> Self {
        self.request.batch = hosts;
        self
    }

    /// Keeps the hosts that pass armed until all have. So a failure, dropping the future or the death
    /// of this process reverts them all.
    pub fn all_or_nothing(mut self) -> Self {
        self.request.all_or_nothing = true;
        self
    }
}
