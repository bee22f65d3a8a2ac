//! Saving a file: what a write and an edit share.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::admit::Reach;
use super::attributes::Probing;
use super::resolve::{self, Target};
use super::stage::{self, Owner, Settings, Source, Temporary};
use super::{Content, Fs, MAX_IN_MEMORY, backup, in_place, read, require_file, validate_mode};
use crate::error::{ErrorKind, Result, bail, err};
use crate::exec::{self, Program, Spec};
use crate::policy::{Access, Action, Operation, Ticket};
use crate::sftp::{OpenMode, Sftp};
use crate::util::{awaitable, sha256_hex};
use crate::{quote, remote_path, text};

/// What [`Fs::write`] did.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Written {
    /// The absolute path.
    pub path: String,
    /// The size of the content.
    pub bytes: u64,
    /// `false` if the file was like this already, and nothing was written.
    pub changed: bool,
    /// The SHA-256 of the content.
    pub sha256: String,
    /// Where the old content is, if a backup was made.
    pub backup_path: Option<String>,
    /// What the host could not look at or copy from the old file: `acl`, `xattrs`, `selinux`,
    /// `hard_links`.
    pub unchecked: Vec<&'static str>,
}

/// Makes the new content from the old.
pub(super) type Transform<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<Vec<u8>> + Send);

/// See [`Fs::write`].
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct Write {
    pub(super) fs: Fs,
    pub(super) path: String,
    content: Bytes,
    pub(super) mode: Option<u32>,
    owner: Option<String>,
    pub(super) backup: bool,
    validate: Option<String>,
    if_sha256: Option<String>,
    pub(super) in_place: bool,
}

awaitable!(Write => Written);

impl Write {
    pub(super) fn new(fs: Fs, path: String, content: Vec<u8>) -> Self {
        let content = content.into();
        Self {
            fs,
            path,
            content,
            mode: None,
            owner: None,
            backup: false,
            validate: None,
            if_sha256: None,
            in_place: false,
        }
    }

    /// Sets the mode, such as `0o640`. By default an old file keeps its own, and a new one gets the
    /// umask.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Sets the owner: `user`, `user:group` or `:group`, by name or id.
    pub fn owner(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    /// Keeps the old file beside the new one, as `NAME.TIMESTAMP~`.
    pub fn backup(self) -> Self {
        Self { backup: true, ..self }
    }

    /// Runs `command` first, with `%s` standing for the staged file. Unless it exits with 0, the
    /// target is left alone and the error is [`ErrorKind::Validation`].
    pub fn validate(self, command: impl Into<String>) -> Self {
        Self { validate: Some(command.into()), ..self }
    }

    /// Fails with [`ErrorKind::Conflict`] unless the file still has this SHA-256.
    pub fn if_sha256(self, hex: impl Into<String>) -> Self {
        Self { if_sha256: Some(hex.into().trim().to_ascii_lowercase()), ..self }
    }

    /// Fails with [`ErrorKind::Conflict`] unless the whole file is still exactly `old`.
    pub fn if_unchanged(self, old: &Content) -> Self {
        self.if_sha256(sha256_hex(old.bytes()))
    }

    /// Writes into the file itself and keeps its inode, as a bind mount, a hard link or a
    /// read-only directory requires. A lost connection can then leave it half written.
    pub fn in_place(self) -> Self {
        Self { in_place: true, ..self }
    }

    async fn run(self) -> Result<Written> {
        self.save(Action::Write, None).await
    }

    pub(super) async fn save(
        &self,
        action: Action,
        transform: Option<Transform<'_>>,
    ) -> Result<Written> {
        let mut operation = self.fs.operation(action, &self.path)?;
        operation.command.clone_from(&self.validate);
        operation.sudo |= self.validate.as_deref().is_some_and(exec::mentions_sudo);
        let options = [
            self.mode.map(|mode| format!("mode {mode:o}")),
            self.owner.as_ref().map(|owner| format!("owner {owner}")),
        ];
        operation.detail = options.into_iter().flatten().reduce(|a, b| format!("{a}, {b}"));
        let mut ticket = self.fs.host.begin(operation)?;
        let result = async {
            self.check_arguments()?;
            self.admit(&mut ticket, transform.is_some()).await?;
            let owner = self.look_up_owner().await?;
            match self.fs.sftp_if_any().await? {
                Some(sftp) => self.save_by_sftp(&sftp, owner, transform).await,
                None => self.save_by_shell(owner, transform).await,
            }
        };
        let result = result.await;
        ticket.end(result)
    }

    fn check_arguments(&self) -> Result<()> {
        if self.content.len() as u64 > MAX_IN_MEMORY {
            return Err(read::too_large(&self.path));
        }
        if self.path.ends_with('/') {
            bail!(InvalidInput, "{:?} names a directory. Add the file's name", self.path);
        }
        if self.validate.as_ref().is_some_and(|command| !command.contains("%s")) {
            bail!(
                InvalidInput,
                "validate must hold %s, which stands for the staged file, as in `nginx -t -c %s`"
            );
        }
        if self.if_sha256.as_ref().is_some_and(|hex| hex.len() != 64 || hex::decode(hex).is_err()) {
            bail!(
                InvalidInput,
                "if_sha256 must be 64 hex digits, as a read of the whole file gives them"
            );
        }
        validate_mode(self.mode)
    }

    async fn admit(&self, ticket: &mut Ticket, edits: bool) -> Result<()> {
        let write = ticket.operation.clone();
        let mut operations = vec![write.clone()];
        // A diff shows the old content, and a backup gives it another name.
        operations.extend(
            (edits || self.backup).then(|| Operation { access: Access::Read, ..write.clone() }),
        );
        operations.extend(self.validate.is_some().then_some(Operation {
            access: Access::Exec,
            path: None,
            ..write
        }));
        self.fs.check(ticket, operations, Reach::FILE).await?;
        ticket.approve().await
    }

    async fn look_up_owner(&self) -> Result<Owner> {
        let Some(owner) = &self.owner else { return Ok((None, None)) };
        let (user, group) = owner.split_once(':').unwrap_or((owner, ""));
        let mut printed = String::new();
        if [user, group].iter().any(|name| !name.is_empty() && name.parse::<u32>().is_err()) {
            let spec = Spec::script(
                "owner",
                include_str!("owner.sh"),
                &quote::words([user, group]),
                false,
                self.fs.limit(),
            );
            printed = String::from_utf8_lossy(exec::run(self.fs.peer(), spec, 256).await?.stdout())
                .into_owned();
        }
        let id = |name: &str, line: usize, what: &str| match name
            .parse()
            .ok()
            .or_else(|| printed.lines().nth(line)?.parse().ok())
        {
            None if !name.is_empty() => Err(err!(
                InvalidInput,
                "the host has no {what} {name:?}. Give owner as user[:group]"
            )),
            id => Ok(id),
        };
        Ok((id(user, 0, "user")?, id(group, 1, "group")?))
    }

    pub(super) fn needs_old(&self, transform: &Option<Transform<'_>>) -> bool {
        transform.is_some() || self.if_sha256.is_some()
    }

    /// The digest of the content that the new one rests on, if a validation may outlast it.
    pub(super) fn basis(
        &self,
        old: Option<&[u8]>,
        transform: &Option<Transform<'_>>,
    ) -> Option<String> {
        old.filter(|_| self.validate.is_some() && self.needs_old(transform)).map(sha256_hex)
    }

    pub(super) fn require(&self, sha256: &str, old: Option<&[u8]>) -> Result<()> {
        if old.is_none_or(|old| sha256_hex(old) != sha256) {
            let state =
                if old.is_some() { "has changed since it was read" } else { "does not exist" };
            bail!(Conflict, "{:?} {state}, so nothing was written. Read it again", self.path);
        }
        Ok(())
    }

    /// Checks the condition on the old content, and gives the new.
    pub(super) fn new_content(
        &self,
        old: Option<&[u8]>,
        transform: Option<Transform<'_>>,
    ) -> Result<Bytes> {
        self.if_sha256.iter().try_for_each(|expected| self.require(expected, old))?;
        match (transform, old) {
            (None, _) => Ok(self.content.clone()),
            (Some(transform), Some(old)) => transform(old).map(Bytes::from),
            (Some(_), None) => bail!(NotFound, "{:?} does not exist. Write it instead", self.path),
        }
    }

    async fn save_by_sftp(
        &self,
        sftp: &Arc<Sftp>,
        owner: Owner,
        transform: Option<Transform<'_>>,
    ) -> Result<Written> {
        let (fs, path) = (&self.fs, remote_path::absolute(&sftp.home, &self.path));
        let host = fs.host.client.locks().whole_host(&fs.peer().route.host);
        let _host = host.read().await;
        let start_probe =
            |size: usize| (!self.in_place).then(|| Probing::start(fs, &path, size as u64));
        let mut probing = if transform.is_none() { start_probe(self.content.len()) } else { None };
        let mut target = fs.in_time(sftp, resolve::target(sftp, &path)).await?;
        let turn = fs.host.client.locks().get(&fs.peer().route.host, &target.path);
        let _turn = match turn.try_write() {
            Ok(turn) => turn,
            Err(_) => {
                // Waiting with a session in hand could starve the very write that we wait for.
                probing = None;
                let turn = turn.write().await;
                target = fs.in_time(sftp, resolve::target(sftp, &path)).await?;
                turn
            }
        };
        let prepare = async {
            target.existing.map_or(Ok(()), |old| require_file(&path, old.kind))?;
            let mut old =
                if self.needs_old(&transform) { read_old(sftp, &target).await? } else { None };
            let basis = self.basis(old.as_deref(), &transform);
            let content = self.new_content(old.as_deref(), transform)?;
            let sha256 = sha256_hex(&content);
            let mut probing =
                target.existing.and_then(|_| probing.or_else(|| start_probe(content.len())));
            let mut probe = None;
            if old.is_none() && target.existing.is_some_and(|old| old.size == content.len() as u64)
            {
                probe =
                    if let Some(probing) = probing.take() { probing.finish().await? } else { None };
                // The shell's word is enough to know that the content differs.
                if probe
                    .as_ref()
                    .and_then(|probe| probe.sha256.as_ref())
                    .is_none_or(|old| *old == sha256)
                {
                    old = read_old(sftp, &target).await.unwrap_or(None);
                }
            }
            let same_attributes = target.existing.is_some_and(|attrs| {
                let (uid, gid) = attrs.owner.unzip();
                self.mode.is_none_or(|mode| mode == attrs.mode)
                    && (owner.0.or(uid), owner.1.or(gid)) == (uid, gid)
            });
            let changed = !same_attributes || old.as_deref() != Some(&*content);
            let mut written = Written {
                path: path.clone(),
                bytes: content.len() as u64,
                changed,
                sha256,
                backup_path: None,
                unchecked: Vec::new(),
            };
            let settings = Settings { mode: self.mode, owner, mtime: None, sync: true };
            let mut staged = None;
            if changed && self.in_place && target.existing.is_some() {
                staged = self.stage_for_validation(sftp, &target, &content).await?;
            } else if changed {
                let probe = async {
                    if let Some(probing) = probing { probing.finish().await } else { Ok(probe) }
                };
                let (file, unchecked) = stage::stage(
                    fs,
                    sftp,
                    &target,
                    Source::Bytes(content.clone()),
                    settings,
                    probe,
                )
                .await?;
                (staged, written.unchecked) = (Some(file), unchecked);
            }
            Ok((written, content, settings, staged, basis))
        };
        let (mut written, content, settings, staged, basis) = fs.in_time(sftp, prepare).await?;
        if !written.changed {
            return Ok(written);
        }
        let approve = async {
            if let Some(staged) = &staged {
                self.run_validation(&staged.path).await?;
            }
            if let Some(basis) = basis {
                self.require(&basis, fs.in_time(sftp, read_old(sftp, &target)).await?.as_deref())?;
            }
            match target.existing.filter(|_| self.backup) {
                Some(old) => fs
                    .in_time(sftp, backup::make(fs, sftp, &target, old, self.in_place))
                    .await
                    .map(Some),
                None => Ok(None),
            }
        };
        let backup = approve.await;
        let commit = async {
            let renames = backup.is_ok() && !(self.in_place && target.existing.is_some());
            match staged {
                Some(staged) if renames => staged.rename_to(&target.path).await?,
                Some(staged) => staged.discard().await,
                None => {}
            }
            // In place, the backup matters most when the write fails.
            written.backup_path = backup?.map(Temporary::keep);
            match target.existing.filter(|_| !renames) {
                Some(old) => {
                    in_place::overwrite(fs, sftp, &target.path, old, content, settings).await
                }
                None => Ok(()),
            }
        };
        fs.in_time(sftp, commit).await?;
        Ok(written)
    }

    /// A private copy for the validator: beside the target, or in /tmp if nothing can be made
    /// there.
    async fn stage_for_validation(
        &self,
        sftp: &Arc<Sftp>,
        target: &Target,
        content: &Bytes,
    ) -> Result<Option<Temporary>> {
        if self.validate.is_none() {
            return Ok(None);
        }
        let (staged, file) = match Temporary::create(&self.fs, sftp, &target.path, 0o600).await {
            Err(error) if error.kind() != ErrorKind::Disconnected => {
                Temporary::create(
                    &self.fs,
                    sftp,
                    &remote_path::join("/tmp", remote_path::split(&target.path).1),
                    0o600,
                )
                .await?
            }
            created => created?,
        };
        file.write(0, content.clone()).await?;
        file.close().await.map(|()| Some(staged))
    }

    pub(super) async fn run_validation(&self, staged: &str) -> Result<()> {
        let Some(command) = &self.validate else { return Ok(()) };
        // Quotes that the caller put round %s would undo ours.
        let command = command
            .replace("'%s'", "%s")
            .replace("\"%s\"", "%s")
            .replace("%s", &quote::word(staged));
        let elevation = self.fs.as_root.then(exec::Elevation::root);
        let spec = Spec {
            elevation,
            timeout: Some(self.fs.limit()),
            ..Spec::new(Program::Posix(command))
        };
        spec.validate()?;
        let output = exec::run(self.fs.peer(), spec, 8192).await?;
        let Some(failure) = output.failure("validate") else { return Ok(()) };
        let kind = if failure.kind() == ErrorKind::Disconnected {
            ErrorKind::Disconnected
        } else {
            ErrorKind::Validation
        };
        let printed = text::excerpt(output.stdout());
        Err(crate::Error::new(
            kind,
            format!("{:?} was left as it was, because {failure}\n{printed}", self.path).trim_end(),
        ))
    }
}

pub(super) async fn read_old(sftp: &Arc<Sftp>, target: &Target) -> Result<Option<Vec<u8>>> {
    let Some(attrs) = target.existing else { return Ok(None) };
    if attrs.size <= MAX_IN_MEMORY {
        let old = sftp
            .open(&target.path, OpenMode::Read)
            .await?
            .read(0, MAX_IN_MEMORY + 1, attrs.size)
            .await?;
        if old.len() as u64 <= MAX_IN_MEMORY {
            return Ok(Some(old));
        }
    }
    Err(read::too_large(&target.path))
}
