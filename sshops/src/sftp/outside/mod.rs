//! The back end for a container that is stopped or has no shell: a script on its host reaches in.

mod files;
pub(super) mod listing;
mod remote;

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::mount_table::MountTable;
use super::request::{Reply, Request};
use crate::container::{Container, Mount};
use crate::error::{Effect, Error, Result};
use crate::exec::Engine;
use crate::pool::{Lease, Peer};
use crate::script::{Script, source};
use files::Files;
use remote::Remote;

const MAX_MOUNT_TABLE: usize = 16 << 20;

/// Dropping it ends the script, once the requests already made have been answered.
#[derive(Clone)]
pub(super) struct Outside {
    /// Bounded by the callers, who each have only so many requests under way.
    queue: mpsc::UnboundedSender<(Request, oneshot::Sender<Reply>)>,
    pub container: Arc<Container>,
}

impl Outside {
    pub async fn start(host: &Arc<Peer>, container: Arc<Container>) -> Result<(Self, Lease)> {
        let script =
            Script::new("container files", source!("../../container/outside.sh", "serve.sh"));
        let script = script.label(format!("files of {}", container.name));
        let script = script.args([container.engine.program(), &container.id]).arg(container.pid);
        let script = script.through(container.file_rights()).elevated(container.elevation());
        let limit = host.operation_timeout();
        let start = async {
            let mut dialog = script.talk(host).await?;
            let table = dialog.answer(limit, MAX_MOUNT_TABLE).await?.take("mounts")?.body;
            Ok((dialog, table))
        };
        let (dialog, table) = start.await.map_err(|error: Error| {
            error
                .context("the container's files cannot be reached from its host")
                .with_effect(Effect::Nothing)
        })?;
        // An engine does not list all that it mounts. What is mounted in a volume is on the host too.
        let mut mounted = MountTable::parse(&table).map(|it| it.points()).unwrap_or_default();
        mounted.retain(|it| it != "/" && Mount::holding(&container.mounts, it).is_none());
        let mut container = Container::clone(&container);
        container.made_at_start.extend(mounted);
        let container = Arc::new(container);
        let lease = dialog.lease().lease();
        let (queue, mut calls) = mpsc::unbounded_channel::<(_, oneshot::Sender<_>)>();
        let mut files = Files::new(Remote::new(dialog, container.clone(), limit));
        host.spawn(async move {
            while let Some((request, sender)) = calls.recv().await {
                match files.answer(request).await {
                    // The caller may have given up.
                    Ok(reply) | Err(Some(reply)) => _ = sender.send(reply),
                    Err(None) => return,
                }
            }
            files.remote.finish().await;
        });
        Ok((Self { queue, container }, lease))
    }

    /// Whether a reader sees a file's old content or its new.
    pub fn is_atomic(&self) -> bool {
        self.container.engine == Engine::Podman
    }

    pub fn has_ended(&self) -> bool {
        self.queue.is_closed()
    }

    /// The reply fails if the script ends first.
    pub fn send(&self, request: Request) -> oneshot::Receiver<Reply> {
        let (sender, reply) = oneshot::channel();
        _ = self.queue.send((request, sender));
        reply
    }
}
