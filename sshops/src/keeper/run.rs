//! The keeper's service to one run.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncRead, BufReader};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::lent::{Lent, Order, Parked};
use crate::pool::{Member, PoolState, Purpose};
use crate::sys::net::LocalStream;
use crate::transport::relay::message::{self, FromKeeper, FromRun, Id, Outbox, Question};
use crate::transport::{OpenError, Request};
use crate::util::lock;

/// How long a run waits for a session before it logs in by itself.
const SESSION_WAIT: Duration = Duration::from_secs(1);
const SESSION_WAIT_TO_SPARE_A_CODE: Duration = Duration::from_secs(10);
/// For what the host or a run should answer at once.
const LIMIT: Duration = Duration::from_secs(60);
const WAITING_ARRIVALS: usize = 1024;

/// What runs leave behind for those that follow.
#[derive(Default)]
pub(super) struct SharedState {
    pub memo: Mutex<Value>,
    /// How many runs have pinged the link and wait for its answer.
    pub pending_pings: AtomicUsize,
}

impl PoolState for SharedState {}

struct Run {
    member: Arc<Member>,
    outbox: Outbox<FromKeeper>,
    channels: Mutex<HashMap<Id, mpsc::UnboundedSender<Order>>>,
    /// By the port that the host listens on.
    listeners: Mutex<HashMap<u16, String>>,
    next_id: AtomicU64,
    has_session: AtomicBool,
    tasks: TaskTracker,
    gone: CancellationToken,
}

/// Returns when the run has gone and what it left running has been stopped.
pub(super) async fn serve(member: Arc<Member>, stream: LocalStream) {
    let (reader, writer) = tokio::io::split(stream);
    let (outbox, write) = Outbox::new(writer);
    let run = Arc::new(Run {
        member,
        outbox,
        channels: Mutex::default(),
        listeners: Mutex::default(),
        next_id: AtomicU64::new(1),
        has_session: AtomicBool::new(false),
        tasks: TaskTracker::new(),
        gone: CancellationToken::new(),
    });
    let connection = &run.member.connection;
    let tell_of_end = async {
        connection.closed().await;
        // Output that had arrived goes first, at the run's own pace.
        run.tasks.close();
        run.tasks.wait().await;
        run.outbox.post(FromKeeper::Ended(connection.end_reason()));
    };
    // A run that has left may still have last words to be read, so only reading ends this.
    tokio::select! {
        () = run.read(reader) => {}
        _ = async { tokio::join!(write, tell_of_end, std::future::pending::<()>()) } => {}
    }
    run.gone.cancel();
    lock(&run.channels).clear();
    let listeners = std::mem::take(&mut *lock(&run.listeners));
    for (port, address) in listeners {
        let _ = timeout(LIMIT, connection.stop_listening(&address, port)).await;
    }
    run.tasks.close();
    run.tasks.wait().await;
}

impl Run {
    async fn read(self: &Arc<Self>, reader: impl AsyncRead + Unpin) {
        let mut reader = BufReader::new(reader);
        while let Ok((message, data)) = message::receive(&mut reader).await {
            let (id, order) = match message {
                FromRun::Ask(id, question) => {
                    self.tasks.spawn(self.clone().answer(id, question, self.expect_orders(id)));
                    continue;
                }
                FromRun::Memo(memo) => {
                    *lock(&self.member.state::<SharedState>().memo) = memo;
                    continue;
                }
                FromRun::Request(id, Request::Data(_)) => (id, Order::Request(Request::Data(data))),
                FromRun::Request(id, request) => (id, Order::Request(request)),
                FromRun::Consumed(id, bytes) => (id, Order::Consumed(bytes)),
                FromRun::StopOrder(id, order) => match serde_json::from_value(order) {
                    Ok(order) => (id, Order::StopOrder(order)),
                    Err(_) => return,
                },
                FromRun::Packets(id) => (id, Order::Packets),
                FromRun::Close(id) => (id, Order::Close),
                FromRun::Park(id, name, note) => (id, Order::Park(name, note)),
            };
            lock(&self.channels).get(&id).map(|orders| orders.send(order));
        }
    }

    fn expect_orders(&self, id: Id) -> mpsc::UnboundedReceiver<Order> {
        let (sender, orders) = mpsc::unbounded_channel();
        lock(&self.channels).insert(id, sender);
        orders
    }

    async fn answer(
        self: Arc<Self>,
        id: Id,
        question: Question,
        orders: mpsc::UnboundedReceiver<Order>,
    ) {
        if let Some(lent) = self.reply(id, question).await {
            lent.serve(id, &self.member, &self.outbox, orders).await;
        }
        lock(&self.channels).remove(&id);
    }

    /// Gives the channel that the answer has opened, if any.
    async fn reply(self: &Arc<Self>, id: Id, question: Question) -> Option<Lent> {
        let (member, connection) = (&self.member, &self.member.connection);
        let opened = |channel| (Some(Lent::new(channel)), Value::Null);
        let verdict = |ok: bool| ok.then_some((None, Value::Null)).ok_or(OpenError::Lost);
        let answer = match question {
            Question::Session => {
                // A further session may be the one that stops the run's first.
                let is_further = self.has_session.swap(true, Relaxed);
                let purpose = if is_further { Purpose::Control } else { Purpose::Work };
                let wait = match connection.needs_person {
                    true => SESSION_WAIT_TO_SPARE_A_CODE,
                    false => SESSION_WAIT,
                };
                let session = self.gone.run_until_cancelled(member.lend_session(purpose, wait));
                let Some(session) = session.await? else {
                    self.outbox.post(FromKeeper::Busy(id));
                    return None;
                };
                session.map(opened)
            }
            Question::OpenTo(to) => {
                self.gone.run_until_cancelled(connection.open_to(&to)).await?.map(opened)
            }
            Question::Reclaim(name) => {
                let parked = member.state::<Parked>().take(&name);
                parked.map(|(lent, note)| (Some(lent), note)).ok_or(OpenError::Refused)
            }
            Question::Listen(address, port) => {
                self.listen(id, address, port).await.map(|port| (None, port.into()))
            }
            Question::StopListening(address, port) => {
                lock(&self.listeners).remove(&port);
                verdict(timeout(LIMIT, connection.stop_listening(&address, port)).await.is_ok())
            }
            Question::Ping => verdict(self.gone.run_until_cancelled(connection.ping(LIMIT)).await?),
            Question::ProveAlive(limit) => {
                let shared = member.state::<SharedState>();
                shared.pending_pings.fetch_add(1, Relaxed);
                let is_alive = connection.prove_alive(limit).await;
                shared.pending_pings.fetch_sub(1, Relaxed);
                verdict(is_alive)
            }
        };
        if answer.is_err() && connection.is_closed() {
            // The run hears why the connection has ended, which answers all its questions.
            return None;
        }
        let (lent, answer) = answer.map_or_else(|it| (None, Err(it)), |(lent, it)| (lent, Ok(it)));
        self.outbox.post(FromKeeper::Answer(id, answer));
        lent
    }

    async fn listen(
        self: &Arc<Self>,
        id: Id,
        address: String,
        port: u16,
    ) -> Result<u16, OpenError> {
        let (connection, (arrivals, mut arrived)) =
            (self.member.connection.clone(), mpsc::channel(WAITING_ARRIVALS));
        let granted = timeout(LIMIT, connection.listen(&address, port, arrivals)).await;
        let port = granted.unwrap_or(Err(OpenError::Lost))?;
        if self.gone.is_cancelled() {
            let _ = timeout(LIMIT, connection.stop_listening(&address, port)).await;
            return Err(OpenError::Lost);
        }
        lock(&self.listeners).insert(port, address);
        let run = self.clone();
        tokio::spawn(self.gone.clone().run_until_cancelled_owned(async move {
            while let Some(channel) = arrived.recv().await {
                let (this, own_id) = (run.clone(), run.next_id.fetch_add(2, Relaxed));
                let orders = run.expect_orders(own_id);
                run.outbox.post(FromKeeper::Arrival(own_id, id));
                run.tasks.spawn(async move {
                    Lent::new(channel).serve(own_id, &this.member, &this.outbox, orders).await;
                    lock(&this.channels).remove(&own_id);
                });
            }
        }));
        Ok(port)
    }
}
