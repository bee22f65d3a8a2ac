//! Sends requests down a byte stream, and matches each reply to its request.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::packet::{Reply, Request, Verb};
use crate::util::lock;

const VERSION: u32 = 3;
/// OpenSSH's limit. Text from a shell's start-up file reads as a far greater length.
const MAX_PACKET: usize = 256 << 10;

type Waiting = Mutex<HashMap<u32, oneshot::Sender<Reply>>>;

/// Dropping it closes the stream, once the requests already made have been sent.
pub(super) struct Wire {
    /// Bounded by the callers, who each have only so many requests under way.
    outgoing: mpsc::UnboundedSender<Bytes>,
    waiting: Arc<Waiting>,
    next_id: AtomicU32,
    ended: CancellationToken,
}

impl Wire {
    /// Gives the names of the server's extensions too. `None` if the other side speaks no SFTP.
    pub async fn start(
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
    ) -> Option<(Self, Vec<String>)> {
        let (mut reader, mut writer) = tokio::io::split(stream);
        let init = Request::new(Verb::Init).finish(VERSION);
        // Both at once: a server that refuses to start SFTP never takes the request.
        let greeting = tokio::try_join!(writer.write_all(&init), receive(&mut reader)).ok()?;
        let ((), (_, Reply::Version(extensions))) = greeting else { return None };

        let (outgoing, queue) = mpsc::unbounded_channel();
        let (waiting, ended) = (Arc::<Waiting>::default(), CancellationToken::new());
        let wire = Self { outgoing, waiting: waiting.clone(), next_id: 0.into(), ended };
        let on_exit = wire.ended.clone().drop_guard();
        tokio::spawn(async move {
            let _on_exit = on_exit;
            tokio::select! {
                _ = deliver_replies(reader, &waiting) => {}
                _ = send_requests(writer, queue) => {}
            }
        });
        Some((wire, extensions))
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// `None` if the stream ends first. Dropping the future does not take the request back.
    pub async fn exchange(&self, request: Request) -> Option<Reply> {
        let (id, (sender, reply)) = (self.next_id.fetch_add(1, Relaxed), oneshot::channel());
        lock(&self.waiting).insert(id, sender);
        self.outgoing.send(request.finish(id)).ok()?;
        tokio::select! {
            biased;
            reply = reply => reply.ok(),
            () = self.ended.cancelled() => None,
        }
    }

    /// Sends `requests` with no other between them, and gives the replies in their order.
    pub async fn exchange_all(&self, requests: Vec<Request>) -> Option<Vec<Reply>> {
        let (mut packets, mut receivers) = (Vec::new(), Vec::new());
        for request in requests {
            let (id, (sender, reply)) = (self.next_id.fetch_add(1, Relaxed), oneshot::channel());
            lock(&self.waiting).insert(id, sender);
            packets.extend_from_slice(&request.finish(id));
            receivers.push(reply);
        }
        self.outgoing.send(packets.into()).ok()?;
        let collect = async {
            let mut replies = Vec::with_capacity(receivers.len());
            // The last one comes last, so this task is woken only once.
            for reply in receivers.into_iter().rev() {
                replies.push(reply.await.ok()?);
            }
            replies.reverse();
            Some(replies)
        };
        tokio::select! {
            biased;
            replies = collect => replies,
            () = self.ended.cancelled() => None,
        }
    }
}

async fn receive(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<(u32, Reply)> {
    let length = reader.read_u32().await? as usize;
    if length > MAX_PACKET {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut packet = vec![0; length];
    reader.read_exact(&mut packet).await?;
    Reply::parse(packet.into()).ok_or(io::ErrorKind::InvalidData.into())
}

async fn deliver_replies(mut reader: impl AsyncRead + Unpin, waiting: &Waiting) -> io::Result<()> {
    loop {
        let (id, reply) = receive(&mut reader).await?;
        if let Some(sender) = lock(waiting).remove(&id) {
            // The caller may have given up.
            let _ = sender.send(reply);
        }
    }
}

async fn send_requests(
    writer: impl AsyncWrite + Unpin,
    mut queue: mpsc::UnboundedReceiver<Bytes>,
) -> io::Result<()> {
    // Small requests that are made together share one SSH packet.
    let mut writer = BufWriter::new(writer);
    while let Some(request) = queue.recv().await {
        writer.write_all(&request).await?;
        if queue.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}
