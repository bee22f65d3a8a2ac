//! The old way to run scripts, until the file operations have moved to `Script`.

use std::sync::Arc;
use std::time::Duration;

use super::framed::Item;
use super::{Child, Chunk, Elevation, Plumbing, Program, Spec, launch, wrapper};
use crate::error::{Result, bail, err};
use crate::output::{Output, Status};
use crate::pool::{Lease, Peer};
use crate::quote;
use crate::transport::{Stream, Writer};

impl Spec {
    pub fn script(name: &str, script: &str, args: &str, as_root: bool, limit: Duration) -> Self {
        let text = format!("exec sh -c {} sshops {args}", quote::word(&wrapper::compact(script)));
        Self {
            label: Some(format!("sshops {name}")),
            elevation: as_root.then(Elevation::root),
            serves_sudo: false,
            timeout: Some(limit),
            ..Self::new(Program::Script(text))
        }
    }
}

pub(crate) async fn run(peer: &Arc<Peer>, spec: Spec, max_output: usize) -> Result<Output> {
    spawn(peer, spec, max_output, || None).await?.wait().await
}

pub(crate) async fn spawn(
    peer: &Arc<Peer>,
    spec: Spec,
    max_output: usize,
    _: fn() -> Option<()>,
) -> Result<Child> {
    Child::spawn(peer, spec, Plumbing { max_output, ..Plumbing::default() }, None).await
}

pub(crate) async fn start(peer: &Arc<Peer>, spec: &Spec) -> Result<Process> {
    Ok(Process(launch::start(peer, spec).await?, Vec::new()))
}

pub(crate) struct Process(launch::Process, Vec<u8>);

impl Process {
    pub fn writer(&self) -> &Writer {
        self.0.writer()
    }

    pub fn into_stream(self) -> (Stream, Lease) {
        self.0.framed.duplex.into_stream()
    }

    pub async fn line(&mut self, limit: Duration) -> Result<String> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.1) {
                let line: Vec<_> = self.1.drain(..=end).collect();
                return Ok(String::from_utf8_lossy(&line[..end]).into_owned());
            }
            let next = tokio::time::timeout(limit, self.0.framed.next()).await;
            match next.map_err(|_| err!(Timeout, "the host's shell gave no answer in time"))? {
                Item::Output(Chunk::Stdout(data)) => self.1.extend(data),
                Item::Output(Chunk::Stderr(data)) => self.0.framed.noise.push(&data),
                Item::End(Status::Lost) => return Err(self.0.lease().connection.lost()),
                Item::End(_) => {
                    bail!(Io, "a helper on the host ended early: {}", self.0.framed.noise.excerpt())
                }
                Item::Mark(_) | Item::Granted(_) => {}
            }
        }
    }

    pub async fn finish(&mut self) -> String {
        self.writer().eof().await;
        while self.line(Duration::from_secs(1)).await.is_ok() {}
        self.0.framed.noise.excerpt()
    }
}
