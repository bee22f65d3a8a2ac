//! The back end for hosts without SFTP: one shell, which runs `serve.sh` and answers in order.

mod answer;
mod command;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::io::{AsyncWriteExt, BufWriter, WriteHalf};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;

use super::attrs::Attrs;
use super::request::{OpenMode, Reply, Request, status};
use crate::error::{Effect, Result, err};
use crate::exec::Elevation;
use crate::pool::{Lease, Peer};
use crate::script::{Script, source};
use crate::transport::Stream;
use crate::util::{lock, random_hex};
use answer::Answers;
#[cfg(any(fuzzing, test))]
pub(super) use answer::listing;
pub(super) use answer::{attrs as attrs_from_ls, failure};
use command::Host;

type Call = (Request, oneshot::Sender<Reply>);

/// Dropping it ends the shell, once the requests already made have been sent.
#[derive(Clone)]
pub(super) struct Shell {
    /// Bounded by the callers, who each have only so many requests under way.
    queue: mpsc::UnboundedSender<Call>,
    host: Host,
    listings: Arc<Listings>,
}

/// A directory is read whole as it is opened, and its names wait here, by handle.
#[derive(Default)]
struct Listings(Mutex<HashMap<Bytes, Vec<(String, Attrs)>>>);

impl Shell {
    /// Also gives the directory in which it has started.
    pub async fn start(
        peer: &Arc<Peer>,
        elevation: &Option<Elevation>,
    ) -> Result<(Self, String, Lease)> {
        let script = Script::new("files", source!("serve.sh")).elevated(elevation.clone());
        let (stream, lease, decoder) = script.talk(peer).await?.into_parts();
        let (reader, writer) = tokio::io::split(stream);
        // Not an argument, which the host's other users could see, and put into a file that we copy.
        let secret = random_hex(16);
        let mut answers = Answers::new(reader, decoder, secret.clone());
        let mut writer = BufWriter::with_capacity(32 << 10, writer);
        let greet = async {
            writer.write_all(format!("{secret}\n{secret} greet\n").as_bytes()).await.ok()?;
            writer.flush().await.ok()?;
            let record = answers.next().await?.records.pop()?;
            Some((Host::parse(&record)?, record.path(0)))
        };
        let (host, start_directory) = match timeout(peer.operation_timeout(), greet).await {
            Ok(Some(greeted)) => Ok(greeted),
            Ok(None) if lease.connection.is_closed() => Err(lease.connection.lost()),
            Ok(None) => Err(err!(
                Io,
                "the host has no SFTP, and its shell ended as it took its place. Try again"
            )),
            Err(_) => {
                lease.mark_suspect();
                Err(err!(Timeout, "the host's shell gave no answer in time"))
            }
        }
        .map_err(|error| error.with_effect(Effect::Nothing))?;
        let ((queue, calls), listings) = (mpsc::unbounded_channel(), Arc::<Listings>::default());
        let shell = Self { queue, host, listings: listings.clone() };
        tokio::spawn(async move {
            let ((sent, unanswered), written) = (mpsc::unbounded_channel(), Notify::new());
            tokio::select! {
                _ = send_requests(writer, (calls, sent), (host, &secret), &written) => {}
                _ = deliver_replies(answers, unanswered, (host, &listings), &written) => {}
            }
        });
        Ok((shell, start_directory, lease))
    }

    pub fn has_ended(&self) -> bool {
        self.queue.is_closed()
    }

    /// A path that leads to the open file whatever becomes of its name, if the host has such paths.
    pub fn descriptor(&self, handle: &[u8]) -> Option<String> {
        self.host.descriptor(handle)
    }

    /// The reply fails if the shell ends first.
    pub fn send(&self, request: Request) -> oneshot::Receiver<Reply> {
        let (sender, reply) = oneshot::channel();
        match self.listings.answer(&request) {
            Some(known) => _ = sender.send(known),
            None => _ = self.queue.send((request, sender)),
        }
        reply
    }
}

impl Listings {
    fn open(&self, names: Vec<(String, Attrs)>) -> Reply {
        let handle = Bytes::from(random_hex(8));
        lock(&self.0).insert(handle.clone(), names);
        Reply::Handle(handle)
    }

    fn answer(&self, request: &Request) -> Option<Reply> {
        match request {
            Request::ReadDir(handle) => {
                Some(match std::mem::take(lock(&self.0).get_mut(handle)?) {
                    names if names.is_empty() => Reply::status(status::EOF),
                    names => Reply::Names(names),
                })
            }
            Request::Close(handle) => {
                lock(&self.0).remove(handle).map(|_| Reply::status(status::OK))
            }
            _ => None,
        }
    }
}

async fn send_requests(
    mut writer: BufWriter<WriteHalf<Stream>>,
    (mut calls, sent): (mpsc::UnboundedReceiver<Call>, mpsc::UnboundedSender<Call>),
    (host, secret): (Host, &str),
    written: &Notify,
) -> io::Result<()> {
    while let Some((mut request, reply)) = calls.recv().await {
        let is_piece = matches!(request, Request::Read(..) | Request::Write(..));
        match host.command(&request) {
            // The rest of a transfer that has failed would hold up all else.
            _ if is_piece && reply.is_closed() => {}
            Err(code) => _ = reply.send(Reply::status(code)),
            Ok(command) => {
                let data = match &mut request {
                    Request::Write(.., data) => std::mem::take(data),
                    _ => Bytes::new(),
                };
                let waits = matches!(request, Request::Write(..)) && !host.has_exact_dd;
                let _ = sent.send((request, reply));
                // The first line break ends whatever a failed write has left unread.
                writer.write_all(format!("\n{secret} {command}\n").as_bytes()).await?;
                writer.write_all(&data).await?;
                // head would read on into the next request.
                if waits {
                    writer.flush().await?;
                    written.notified().await;
                }
            }
        }
        if calls.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}

async fn deliver_replies(
    mut answers: Answers,
    mut unanswered: mpsc::UnboundedReceiver<Call>,
    (host, listings): (Host, &Listings),
    written: &Notify,
) -> Option<()> {
    loop {
        let (answer, (request, sender)) = (answers.next().await?, unanswered.try_recv().ok()?);
        let reply = match (&request, answer.into_reply(&request, host)) {
            (Request::Open(_, OpenMode::Directory { .. }), Reply::Names(names)) => {
                listings.open(names)
            }
            (_, reply) => reply,
        };
        // The caller may have given up.
        let _ = sender.send(reply);
        if matches!(request, Request::Write(..)) {
            written.notify_one();
        }
    }
}
