//! Puts file operations to the policy, with each path that they would touch.

use std::sync::Arc;

use super::{FileType, Fs, if_found, resolve};
use crate::error::{Result, bail};
use crate::policy::{Access, Action, Operation, ResolvedPath, Ticket};
use crate::remote_path;
use crate::sftp::Sftp;

/// How an operation treats its path.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// A symlink at the end is followed.
    pub follows: bool,
    /// Everything below is touched too.
    pub tree: bool,
}

impl Reach {
    pub const FILE: Self = Self { follows: true, tree: false };
}

/// `operation` again, for `name` below its path.
pub(super) fn below(operation: &Operation, name: &str) -> Operation {
    let mut operation = operation.clone();
    let resolved =
        operation.resolved.iter_mut().flat_map(|path| [&mut path.normalised, &mut path.real]);
    for path in resolved.chain(&mut operation.path) {
        *path = remote_path::join(path, name);
    }
    if let Some(local) = operation.local_path.as_mut().filter(|_| !name.is_empty()) {
        local.push(name);
    }
    operation
}

impl Fs {
    pub(super) fn operation(&self, action: Action, path: &str) -> Result<Operation> {
        remote_path::validate(path).map_err(|error| error.context(self.host.name()))?;
        Ok(Operation {
            sudo: self.as_root,
            path: Some(path.to_owned()),
            ..self.host.operation(action)
        })
    }

    /// Runs `work` if the policy allows `action` on `path`.
    pub(super) async fn guarded<T>(
        &self,
        action: Action,
        path: &str,
        reach: Reach,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let detail = reach.tree.then(|| "with all that is below it".to_owned());
        let mut ticket = self.host.begin(Operation { detail, ..self.operation(action, path)? })?;
        let result = async {
            let operation = ticket.operation.clone();
            self.check(&mut ticket, vec![operation], reach).await?;
            ticket.approve().await?;
            work.await
        };
        let result = result.await;
        ticket.end(result)
    }

    /// Checks each operation on its own path. For a tree, the names below the first one's path are
    /// then checked under all of them.
    pub(super) async fn check(
        &self,
        ticket: &mut Ticket,
        mut operations: Vec<Operation>,
        reach: Reach,
    ) -> Result<()> {
        let mut sftp = None;
        for operation in &mut operations {
            sftp = self.resolve_for(ticket, operation, reach.follows).await?.or(sftp);
            ticket.check(operation)?;
        }
        let (Some(sftp), Some(first)) = (sftp.filter(|_| reach.tree), operations.first()) else {
            return Ok(());
        };
        let root = remote_path::absolute(&sftp.home, first.path.as_deref().unwrap_or_default());
        let mut names = Vec::new();
        let walk = async {
            let attrs =
                if reach.follows { sftp.stat(&root).await } else { sftp.lstat(&root).await };
            if if_found(attrs)?.is_none_or(|attrs| attrs.kind != FileType::Dir) {
                return Ok(Vec::new());
            }
            sftp.walk(&root, |found| {
                super::transfer::collect(&mut names, found.name).map(|()| true)
            })
            .await
        };
        let unreadable = self.in_time(&sftp, walk).await?;
        // SFTP cannot enter a name that is not UTF-8, but grep and rename can reach below it.
        let hidden = |name: &&String| first.access == Access::Write || crate::sftp::is_lossy(name);
        if let Some(name) = unreadable.iter().find(hidden) {
            bail!(
                Policy,
                "refused: the policy needs to see everything below {root:?}, and {name:?} cannot \
                 be read"
            );
        }
        // In order, so that the same call always puts the same question.
        names.sort();
        names.iter().try_for_each(|name| {
            operations.iter().try_for_each(|operation| ticket.check(&below(operation, name)))
        })
    }

    /// Fills in `operation.resolved` if the policy wants it, and gives the session used for that.
    pub(super) async fn resolve_for(
        &self,
        ticket: &Ticket,
        operation: &mut Operation,
        follows: bool,
    ) -> Result<Option<Arc<Sftp>>> {
        let Some(path) = operation.path.as_deref().filter(|_| ticket.needs_paths(operation)) else {
            return Ok(None);
        };
        let Some(sftp) = self.sftp_if_any().await? else {
            bail!(
                Policy,
                "refused: the policy has a rule on paths, and without SFTP they cannot be checked \
                 on this host"
            );
        };
        let path = remote_path::absolute(&sftp.home, path);
        let real = self.in_time(&sftp, resolve::real(&sftp, &path, follows)).await?;
        operation.resolved = Some(ResolvedPath {
            normalised: remote_path::normalise(&path),
            real,
            home: sftp.home.clone(),
        });
        Ok(Some(sftp))
    }
}
