//! Runs one of our scripts under supervision: a time-out or a drop stops its processes.

use std::sync::Arc;

use bytes::Bytes;

use super::child::Child;
use super::duplex::Chunk;
use super::reply::Reply;
use super::script::Script;
use super::supervise::Plumbing;
use crate::error::{Result, bail};
use crate::pool::Peer;

impl Script {
    /// Its stdout, if it succeeded. More than `max_output` bytes is an error.
    pub async fn run(self, peer: &Arc<Peer>, max_output: usize) -> Result<Vec<u8>> {
        let (name, mut output) = (self.name.clone(), Vec::new());
        let mut running = Box::pin(self.spawn(peer)).await?;
        while let Some(chunk) = running.next().await? {
            if let Chunk::Stdout(data) = chunk {
                if output.len() + data.len() > max_output {
                    bail!(Io, "the {name} script on the host printed more than {max_output} bytes");
                }
                output.extend_from_slice(&data);
            }
        }
        Ok(output)
    }

    /// Starts it, for a caller that takes the output as it comes.
    pub async fn spawn(self, peer: &Arc<Peer>) -> Result<Running> {
        let (spec, reply) = self.prepare(peer)?;
        Ok(Running { child: Child::spawn(peer, spec, Plumbing::default(), None).await?, reply })
    }
}

pub(crate) struct Running {
    child: Child,
    reply: Reply,
}

impl Running {
    /// The next piece of output, `None` once the script has succeeded, or why it has not. Safe to
    /// cancel.
    pub async fn next(&mut self) -> Result<Option<Chunk>> {
        loop {
            if let Some(data) = self.reply.output.pop_front() {
                return Ok(Some(Chunk::Stdout(data)));
            }
            match self.child.next().await {
                Some(Chunk::Stderr(data)) => {
                    self.reply.feed(Chunk::Stderr(Bytes::clone(&data)));
                    return Ok(Some(Chunk::Stderr(data)));
                }
                Some(chunk) => self.reply.feed(chunk),
                None => return self.reply.result(&self.child.status().await?).map(|()| None),
            }
        }
    }
}
