//! Takes file operations through the gate.

use super::context::Fs;
use crate::error::Result;
use crate::policy::{Action, Operation, Reach, Ticket};
use crate::script::log_in_sudo;
use crate::{jobs, remote_path};

pub(crate) const WITH_TREE: &str = "with all that is below it";

impl Fs {
    pub(crate) fn operation(&self, action: Action, path: &str) -> Result<Operation> {
        remote_path::validate(path).map_err(|error| error.on_host(self.host.name()))?;
        Ok(Operation {
            path: Some(path.to_owned()),
            ..self.host.operation(action).elevated(self.elevation.as_ref())
        })
    }

    /// Runs `work` if the policy allows `action` on `path`.
    pub(crate) fn guarded<T>(
        &self,
        action: Action,
        path: &str,
        reach: Reach,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        let (work, detail) = (Box::pin(work), reach.tree.then(|| WITH_TREE.to_owned()));
        let admit_and_work = move |ticket: Ticket| async move {
            Box::pin(self.admit(&ticket, vec![ticket.operation.clone()], reach)).await?;
            work.await
        };
        async move {
            self.host
                .gated(Operation { detail, ..self.operation(action, path)? }, admit_and_work)
                .await
        }
    }

    /// Checks and approves the operations that a call consists of.
    pub(crate) async fn admit(
        &self,
        ticket: &Ticket,
        operations: Vec<Operation>,
        reach: Reach,
    ) -> Result<()> {
        ticket.check_paths(self.elevation.as_ref(), operations, reach).await?;
        ticket.approve().await?;
        self.announce(&ticket.operation);
        let path = ticket.operation.path.as_deref().unwrap_or_default();
        jobs::recall_if_named(self.peer(), path).await;
        Ok(())
    }

    /// One SFTP session serves many calls, so its start tells sudo's log nothing of them.
    pub(crate) fn announce(&self, operation: &Operation) {
        log_in_sudo(self.peer(), self.elevation.as_ref(), || operation.label());
    }
}
