//! Keeps what a job was given out of its log, for a client that has not started it.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::script::Store;
use crate::error::Result;
use crate::exec::Spec;
use crate::pool::Peer;
use crate::script::Record;

const KEY: &str = "sealed ";
const MAX_RECALLED: usize = 16 << 20;

/// For the job's record. It starts with a line break, or is empty.
pub(super) fn record_line(peer: &Peer, spec: &Spec, stdin: &[u8]) -> Result<String> {
    let given = spec.env.iter().map(|(_, value)| value.as_bytes()).chain([stdin]);
    let sealed = peer.placeholder_masker().seal(given)?;
    Ok(sealed.map(|word| format!("\n{KEY}{word}")).unwrap_or_default())
}

/// From the lines of one record or of many.
pub(super) fn recall(peer: &Peer, records: &str) {
    let masker = peer.placeholder_masker();
    records.lines().filter_map(|line| line.strip_prefix(KEY)).for_each(|word| masker.unseal(word));
}

/// A job's result names its log, so any call may read that. `text` is its path or command, and the
/// policy has allowed it.
pub(crate) fn recall_if_named<'a>(peer: &'a Arc<Peer>, text: &str) -> BoxFuture<'a, ()> {
    let is_named = peer.vault().is_some() && text.contains("sshops/jobs");
    Box::pin(async move {
        if !is_named {
            return;
        }
        let store = Store { host: peer.machine(), folder: String::new() };
        let said = store.script("sealed", "").run_for(store.host, MAX_RECALLED).await;
        // A host that cannot run this has no jobs.
        if let Ok(Record { body, .. }) = said.and_then(|mut said| said.take("sealed")) {
            recall(peer, &String::from_utf8_lossy(&body));
        }
    })
}
