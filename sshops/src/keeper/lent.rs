//! One channel that the keeper has lent to a run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{Buf, Bytes};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::packets::Packets;
use crate::exec::{Orphan, StopOrder};
use crate::pool::{Member, PoolState};
use crate::transport::relay::message::{FromKeeper, Id, Outbox, WINDOW};
use crate::transport::{Channel, Event, Request};
use crate::util::lock;

/// For input that the host has not taken yet when the run closes the channel.
const LAST_INPUT: Duration = Duration::from_secs(5);
/// A channel can learn of its connection's end a moment before the connection does.
const END_FOLLOWS: Duration = Duration::from_millis(50);
const MAX_PIECE: usize = 128 << 10;
/// Each takes one of the connection's sessions.
const MAX_PARKED: usize = 3;

pub(super) enum Order {
    Request(Request),
    Consumed(usize),
    StopOrder(StopOrder),
    Packets,
    Close,
    Park(String, Value),
}

pub(super) struct Lent {
    channel: Channel,
    /// For input and output, if it is an SFTP session.
    packets: Option<(Packets, Packets)>,
}

/// The channels that wait for a later run, with their notes.
#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, (Lent, Value)>>);

impl PoolState for Parked {
    fn release_session(&self) -> bool {
        let released = lock(&self.0).extract_if(|_, _| true).next();
        released.is_some()
    }
}

impl Parked {
    pub fn take(&self, name: &str) -> Option<(Lent, Value)> {
        let parked = lock(&self.0).remove(name);
        parked.filter(|(lent, _)| !lent.channel.writer().closed().is_cancelled())
    }

    fn put(&self, name: String, lent: Lent, note: Value) {
        if lock(&self.0).len() >= MAX_PARKED {
            self.release_session();
        }
        let _replaced = lock(&self.0).insert(name, (lent, note));
    }
}

impl Lent {
    pub fn new(channel: Channel) -> Self {
        Self { channel, packets: None }
    }

    /// Passes data both ways until the run gives the channel up, or `orders` ends with the run.
    pub async fn serve(
        mut self,
        id: Id,
        member: &Arc<Member>,
        outbox: &Outbox<FromKeeper>,
        mut orders: mpsc::UnboundedReceiver<Order>,
    ) {
        let (requests, mut waiting) = mpsc::unbounded_channel();
        let writer = self.channel.writer().clone();
        let mut feed = std::pin::pin!(async {
            let mut unreported = 0;
            while let Some(request) = waiting.recv().await {
                unreported += if let Request::Data(data) = &request { data.len() } else { 0 };
                writer.send(request).await;
                if unreported >= WINDOW / 4 {
                    outbox.post(FromKeeper::Consumed(id, std::mem::take(&mut unreported)));
                }
            }
        });
        let (mut orphan, mut unread, mut has_ended) = (None::<Orphan>, 0usize, false);
        // The rest of a reply that the last run began to get.
        let mut is_skipping = self.packets.is_some();
        let last_order = loop {
            tokio::select! {
                biased;
                order = orders.recv() => match order {
                    // A signal must not wait behind input that the command does not read.
                    Some(Order::Request(Request::Signal(name))) => _ = writer.signal(&name).await,
                    Some(Order::Request(request)) => {
                        if let (Request::Data(data), Some((input, _))) = (&request, &mut self.packets) {
                            input.pass(data);
                        }
                        let _ = requests.send(request);
                    }
                    Some(Order::Consumed(bytes)) => unread = unread.saturating_sub(bytes),
                    Some(Order::StopOrder(order)) => match &mut orphan {
                        Some(orphan) => orphan.amend(order),
                        None => orphan = Some(Orphan::new(order)),
                    },
                    Some(Order::Packets) => self.packets = Some(Default::default()),
                    last => break last,
                },
                () = &mut feed => return,
                mut event = self.channel.next(), if unread < WINDOW && !has_ended => {
                    if matches!(event, Event::Lost)
                        && timeout(END_FOLLOWS, member.connection.closed()).await.is_ok()
                    {
                        // The run loses the channel as it hears why the connection has ended.
                        return;
                    }
                    orphan.iter_mut().for_each(|orphan| orphan.observe(&event));
                    if let (Event::Stdout(data), Some((_, output))) = (&mut event, &mut self.packets) {
                        if is_skipping {
                            data.advance(output.skip_rest(data));
                            is_skipping = !output.is_between_packets();
                        }
                        output.pass(data);
                    }
                    has_ended = matches!(event, Event::Closed | Event::Lost);
                    unread += pass_on(id, event, outbox);
                }
            }
        };
        drop(requests);
        let Some(last_order) = last_order else {
            return if let Some(orphan) = orphan {
                orphan.stop(member.peer(), self.channel).await
            };
        };
        if timeout(LAST_INPUT, feed).await.is_ok()
            && self.packets.as_ref().is_some_and(|(input, _)| input.is_between_packets())
            && let Order::Park(name, note) = last_order
        {
            member.state::<Parked>().put(name, self, note);
        }
    }
}

/// Counts the bytes of output.
fn pass_on(id: Id, event: Event, outbox: &Outbox<FromKeeper>) -> usize {
    let (output, data): (fn(Bytes) -> Event, _) = match event {
        Event::Stdout(data) => (Event::Stdout, data),
        Event::Stderr(data) => (Event::Stderr, data),
        other => {
            outbox.post(FromKeeper::Event(id, other));
            return 0;
        }
    };
    for piece in data.chunks(MAX_PIECE) {
        outbox.post_with(FromKeeper::Event(id, output(Bytes::new())), data.slice_ref(piece));
    }
    data.len()
}
