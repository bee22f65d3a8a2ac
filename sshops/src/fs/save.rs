//! The one staged write behind a write, an edit and a stream: resolve, stage, validate, back up,
//! commit.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep, timeout_at};

use super::attempt::{Attempt, Options};
use super::context::{Fs, MAX_IN_MEMORY, require_file, too_large, validate_mode};
use super::new_file::{Fill, Owner, Settings, Source};
use super::temporary::is_contention;
use super::{backup, owner};
use crate::containers::Storage;
use crate::error::{Effect, Error, ErrorKind, Result, bail, err};
use crate::exec::{self, Child, Plumbing, Program, Spec};
use crate::policy::{Access, Action, Launch, Operation, Reach, Ticket};
use crate::sftp::{Attrs, Target};
use crate::unchecked::Unchecked;
use crate::util::{blocking, deadline, sha256_hex};
use crate::{Hint, Status, quote, text};

/// After so many attempts, a write in place stops giving way to a rival.
const PATIENT_ATTEMPTS: u32 = 8;
/// More than this is hashed off the runtime's threads.
const QUICK_TO_HASH: usize = 256 << 10;

/// What [`Fs::write`] did.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// `hard_links`. Also `atomic`, where docker had to copy the file in, `mode`, where that was
    /// not kept, and `stale_mount`, where a mount holds a file that was replaced earlier.
    #[serde(deserialize_with = "Unchecked::deserialize_names")]
    pub unchecked: Vec<&'static str>,
    /// The file is also mounted elsewhere, as into a container. So that the mount sees the new
    /// content, the host copied that into the file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mounted: bool,
    /// In a container: the file is in no volume, so it is lost when the container is recreated.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ephemeral: bool,
    /// In a container's volume: the file's path on the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_path: Option<String>,
}

/// Makes the new content from the old. It may block, and may be called again with newer content.
pub(super) type Transform = Arc<dyn Fn(&[u8]) -> Result<Vec<u8>> + Send + Sync>;

pub(super) enum NewContent<'a> {
    Whole(Bytes),
    FromOld(Transform),
    /// The result then has neither size nor SHA-256.
    Stream(&'a dyn Fill),
}

/// Where and how to write.
#[derive(Debug)]
pub(super) struct Save {
    pub fs: Fs,
    pub path: String,
    pub mode: Option<u32>,
    pub owner: Option<String>,
    pub backup: bool,
    pub validate: Option<String>,
    pub if_sha256: Option<String>,
    pub in_place: bool,
}

/// What one attempt is about to write.
struct Prepared<'a> {
    source: Source<'a>,
    written: Written,
    /// The SHA-256 that the target must still have at the commit.
    expected: Option<String>,
}

impl Save {
    pub async fn run(&self, content: NewContent<'_>) -> Result<Written> {
        let edits = matches!(content, NewContent::FromOld(_));
        let mut operation =
            self.fs.operation(if edits { Action::Edit } else { Action::Write }, &self.path)?;
        operation.command.clone_from(&self.validate);
        operation.sudo |= self.validate.as_deref().is_some_and(exec::asks_for_elevation);
        let options = [
            self.mode.map(|mode| format!("mode {mode:o}")),
            self.owner.as_ref().map(|owner| format!("owner {owner}")),
        ];
        operation.detail = options.into_iter().flatten().reduce(|a, b| format!("{a}, {b}"));
        let work = |ticket: Ticket| async move {
            self.check_arguments(&content)?;
            Box::pin(self.admit(&ticket, edits)).await?;
            Box::pin(self.save(&ticket, &content)).await
        };
        self.fs.host.gated(operation, work).await
    }

    fn check_arguments(&self, content: &NewContent<'_>) -> Result<()> {
        if matches!(content, NewContent::Whole(bytes) if bytes.len() as u64 > MAX_IN_MEMORY) {
            return Err(too_large(&self.path));
        }
        if self.path.ends_with('/') {
            bail!(InvalidInput, "{:?} names a directory. Add the file's name", self.path);
        }
        if self.validate.as_ref().is_some_and(|command| !command.contains("%s")) {
            bail!(
                InvalidInput,
                hint = Hint::UseChange,
                "validate must hold %s, which stands for the staged file, as in `visudo -cf %s`"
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

    async fn admit(&self, ticket: &Ticket, edits: bool) -> Result<()> {
        let write = ticket.operation.clone();
        let mut operations = vec![write.clone()];
        // A diff shows the old content, and a backup gives it another name.
        operations.extend(
            (edits || self.backup).then(|| Operation { access: Access::Read, ..write.clone() }),
        );
        // The staged file has no name yet.
        if let Some(spec) = self.validation(&format!("{}.sshops-staged", self.path)) {
            let exec = Operation { access: Access::Exec, path: None, ..write };
            ticket.intend(|| Launch::new(exec.clone(), spec));
            operations.push(exec);
        }
        self.fs.admit(ticket, operations, Reach::FILE).await
    }

    /// Makes attempts until no other process's write gets in the way.
    async fn save(&self, ticket: &Ticket, content: &NewContent<'_>) -> Result<Written> {
        let fs = &self.fs;
        let owner = owner::look_up(fs, self.owner.as_deref()).await.map_err(untouched)?;
        let sftp = fs.sftp().await.map_err(untouched)?;
        let (is_stream, until) = (matches!(content, NewContent::Stream(_)), deadline(fs.limit()));
        // A stream can be read only once, and a validator is a command, which is never run twice.
        let may_repeat = !is_stream && self.validate.is_none();
        let mut attempts = 0;
        loop {
            let options = Options {
                in_place: self.in_place,
                validates: self.validate.is_some(),
                conditional: self.is_conditional(content),
                size: if let NewContent::Whole(bytes) = content {
                    Some(bytes.len() as u64)
                } else {
                    None
                },
                impatient: !may_repeat || attempts >= PATIENT_ATTEMPTS,
            };
            let new_steps = || Attempt::new(fs, &sftp, options);
            let result = self.attempt(ticket, new_steps, content, owner, until).await;
            attempts += 1;
            let pause = Duration::from_millis(fastrand::u64(..10 << attempts.min(7)));
            if !result.as_ref().is_err_and(is_contention)
                || !may_repeat
                || Instant::now() + pause > until
            {
                return result;
            }
            sleep(pause).await;
        }
    }

    fn is_conditional(&self, content: &NewContent<'_>) -> bool {
        matches!(content, NewContent::FromOld(_)) || self.if_sha256.is_some()
    }

    async fn attempt<'a>(
        &self,
        ticket: &Ticket,
        new_steps: impl Fn() -> Attempt<'a>,
        content: &NewContent<'_>,
        owner: Owner,
        until: Instant,
    ) -> Result<Written> {
        let mut steps = new_steps();
        let (path, mut target) = steps.resolve(&self.path).await.map_err(untouched)?;
        let lock = self.fs.host.client.locks().get(self.fs.peer().config(), &target.path);
        let _turn: Option<OwnedMutexGuard<()>> = match lock.clone().try_lock_owned() {
            // A stream lasts as long as its caller likes, and must not hold up other writes.
            _ if matches!(content, NewContent::Stream(_)) => None,
            Ok(turn) => Some(turn),
            Err(_) => {
                // Waiting with a session in hand could starve the very write that we wait for.
                steps = new_steps();
                let turn =
                    timeout_at(until, lock.lock_owned()).await.map_err(|_| self.kept_waiting())?;
                target = steps.resolve(&self.path).await.map_err(untouched)?.1;
                Some(turn)
            }
        };
        ticket.require_judged(&target.path)?;
        let prepared = self.prepare(&mut steps, path, &target, content, owner).await;
        let mut prepared = prepared.map_err(untouched)?;
        let storage = Storage::of(self.fs.peer(), &target.path).await;
        prepared.written.ephemeral = storage.is_ephemeral;
        prepared.written.host_path.clone_from(&storage.host_path);
        if !prepared.written.changed {
            return Ok(prepared.written);
        }
        storage.require_writable(self.fs.peer(), &target.path).map_err(untouched)?;
        if let Err(error) = self.stage_and_check(&mut steps, &target, &mut prepared, owner).await {
            return Err(untouched(steps.abandon(&target, error).await));
        }
        let Prepared { mut written, expected, .. } = prepared;
        match (steps.commit(&target, expected.as_deref()).await, &written.backup_path) {
            (Err(error), Some(backup)) if error.effect() != Effect::Nothing => {
                Err(error.append(format!(". The old content is in {backup:?}")))
            }
            (unchecked, _) => {
                written.unchecked.extend(Unchecked::names(unchecked?));
                Ok(written)
            }
        }
    }

    fn kept_waiting(&self) -> Error {
        let (path, limit) = (&self.path, text::duration(self.fs.limit()));
        untouched(err!(
            Timeout,
            "earlier writes to {path:?} did not finish within {limit}, so this one was not made. \
             Try again"
        ))
    }

    /// Checks the condition on the old content, works out the new, and compares the two.
    async fn prepare<'a>(
        &self,
        steps: &mut Attempt<'_>,
        path: String,
        target: &Target,
        content: &NewContent<'a>,
        (user, group): Owner,
    ) -> Result<Prepared<'a>> {
        if let Some(old) = target.existing {
            require_file(&path, old.kind)?;
        }
        let mut expected = None;
        let source = match content {
            NewContent::FromOld(transform) if target.existing.is_some() => {
                let old = Bytes::from(steps.read(target).await?);
                expected = Some(hash(old.clone()).await);
                self.require(self.if_sha256.as_ref(), expected.as_ref())?;
                let transform = transform.clone();
                Source::Bytes(blocking(move || transform(&old)).await?.into())
            }
            NewContent::FromOld(_) => {
                self.require(self.if_sha256.as_ref(), None)?;
                bail!(NotFound, "{:?} does not exist. Write it instead", self.path)
            }
            NewContent::Whole(bytes) => Source::Bytes(bytes.clone()),
            NewContent::Stream(stream) => Source::Stream(*stream),
        };
        if self.if_sha256.is_some() && expected.is_none() {
            expected = steps.sha256(target).await?;
            self.require(self.if_sha256.as_ref(), expected.as_ref())?;
        }
        let (sha256, backup_path, unchecked) = Default::default();
        let mut written = Written {
            path,
            bytes: 0,
            changed: true,
            sha256,
            backup_path,
            unchecked,
            mounted: false,
            ephemeral: false,
            host_path: None,
        };
        if let Source::Bytes(bytes) = &source {
            (written.bytes, written.sha256) = (bytes.len() as u64, hash(bytes.clone()).await);
            let same_attributes = target.existing.is_some_and(|old| {
                let (uid, gid) = old.owner.unzip();
                self.mode.is_none_or(|mode| mode == old.mode)
                    && (user.or(uid), group.or(gid)) == (uid, gid)
            });
            let same_size = target.existing.is_some_and(|old| old.size == written.bytes);
            written.changed = match &expected {
                _ if !same_attributes => true,
                Some(old) => *old != written.sha256,
                None => !same_size || !steps.holds(target, &written.sha256).await?,
            };
        }
        Ok(Prepared { source, written, expected })
    }

    /// Everything between the decision to write and the commit.
    async fn stage_and_check(
        &self,
        steps: &mut Attempt<'_>,
        target: &Target,
        Prepared { source, written, expected }: &mut Prepared<'_>,
        owner: Owner,
    ) -> Result<()> {
        let narrowed =
            |old: Attrs| Some(owner::mode_for_owner(old, owner)).filter(|it| *it != old.mode);
        let mode = self.mode.or(target.existing.and_then(narrowed));
        let settings = Settings { mode, owner, sync: true, ..Settings::default() };
        let (staged, carried) = steps.stage(target, source.clone(), settings).await?;
        (written.unchecked, written.mounted) =
            (Unchecked::names(carried.unchecked), carried.is_mounted);
        if mode != self.mode && !written.unchecked.contains(&Unchecked::Mode.name()) {
            written.unchecked.push(Unchecked::Mode.name());
        }
        Box::pin(self.run_validation(&staged)).await?;
        steps.remove_rivals().await?;
        if expected.is_some() {
            self.require(expected.as_ref(), steps.sha256(target).await?.as_ref())?;
        }
        if self.backup && target.existing.is_some() {
            let path = written.backup_path.insert(backup::path_for(&target.path));
            let made = steps.back_up(target, path).await;
            made.map_err(|error| error.context("no backup could be made, so nothing was written"))?;
        }
        Ok(())
    }

    /// Fails if a SHA-256 is `expected`, and the file has another or is gone.
    fn require(&self, expected: Option<&String>, found: Option<&String>) -> Result<()> {
        if expected.is_some() && expected != found {
            let state =
                if found.is_some() { "has changed since it was read" } else { "does not exist" };
            bail!(Conflict, "{:?} {state}, so nothing was written. Read it again", self.path);
        }
        Ok(())
    }

    fn validation(&self, staged: &str) -> Option<Spec> {
        let command = self.validate.as_ref()?;
        // Quotes that the caller put round %s would undo ours.
        let command = command
            .replace("'%s'", "%s")
            .replace("\"%s\"", "%s")
            .replace("%s", &quote::path(staged));
        Some(Spec {
            elevation: self.fs.elevation.clone(),
            timeout: Some(self.fs.limit()),
            ..Spec::new(Program::Posix(command))
        })
    }

    async fn run_validation(&self, staged: &str) -> Result<()> {
        let Some(spec) = self.validation(staged) else { return Ok(()) };
        let peer = self.fs.peer();
        spec.validate()?;
        let plumbing = Plumbing {
            max_output: 8192,
            masker: peer.file_masker(&self.path),
            ..Plumbing::default()
        };
        let output = Child::spawn(peer, spec, plumbing, None).await?.wait().await?;
        let kind = match output.status() {
            Status::Exited(0) => return Ok(()),
            Status::Lost => ErrorKind::Disconnected,
            _ => ErrorKind::Validation,
        };
        // A validator may quote the file. It is masked first, since a cut could split the password.
        let shown = |printed| {
            text::excerpt(
                peer.masker().for_messages().text(&String::from_utf8_lossy(printed)).as_bytes(),
            )
        };
        let printed = [shown(output.stderr()), shown(output.stdout())].join("\n");
        let colon = if printed.trim().is_empty() { "" } else { ": " };
        let (path, status) = (&self.path, output.status());
        Err(Error::new(
            kind,
            format!(
                "{path:?} was left as it was, because validate {status}{colon}{}",
                printed.trim()
            ),
        )
        .with_hint((kind == ErrorKind::Validation).then_some(Hint::UseChange)))
    }
}

/// For a failure before the commit.
fn untouched(error: Error) -> Error {
    error.with_effect(Effect::Nothing)
}

async fn hash(content: Bytes) -> String {
    if content.len() <= QUICK_TO_HASH {
        return sha256_hex(&content);
    }
    blocking(move || sha256_hex(&content)).await
}
