//! A shell that hashes, packs and unpacks for a transfer. See `courier.sh`.
//!
//! Nothing rests on it: what it writes has a hidden name until it is known to be whole, and where it fails,
//! the files go over SFTP.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::{MutexGuard, OnceCell, oneshot};
use tokio::time::{Instant, sleep};

use super::meter::Meter;
use super::remote::Remote;
use super::view;
use crate::error::{Error, ErrorKind, Result, err};
use crate::pool::Purpose;
use crate::script::{Dialog, Printed};
use crate::transport::Writer;
use crate::util::{deadline, lock, random_hex};

const FOR_A_SESSION: Duration = Duration::from_millis(800);

/// A shell and the word that begins each request, so that data which it fails to read are never obeyed.
type Shell = (Dialog, String);
/// A verb, a path and the other arguments.
type Request<'a> = (&'a str, &'a str, String);

/// Those of one host.
#[derive(Default)]
pub(super) struct Couriers {
    idle: Mutex<Vec<Shell>>,
    shares_view: OnceCell<bool>,
}

pub(super) struct Courier<'a> {
    pub host: &'a Remote,
    pub secret: String,
    all: &'a Couriers,
    meter: &'a Meter,
    writer: Writer,
    /// Each request passes the shell's output on to the next, once it has read its answer. So after one
    /// that has failed or was dropped, no other can take that answer for its own.
    output: tokio::sync::Mutex<oneshot::Receiver<Dialog>>,
}

/// `None` for a failure that leaves the ordinary way open.
pub(super) fn if_possible<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if is_fatal(&error) => Err(error),
        result => Ok(result.ok()),
    }
}

pub(super) fn is_fatal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Disconnected | ErrorKind::Timeout)
}

impl Couriers {
    /// Waits a little for a session that is closing. A courier is never worth another login.
    pub async fn get<'a>(&'a self, host: &'a Remote, meter: &'a Meter) -> Result<Courier<'a>> {
        let until = deadline(FOR_A_SESSION);
        loop {
            match self.get_now(host, meter).await {
                Err(error) if error.kind() == ErrorKind::Io && Instant::now() < until => {
                    sleep(FOR_A_SESSION / 16).await;
                }
                got => return got,
            }
        }
    }

    pub async fn get_now<'a>(&'a self, host: &'a Remote, meter: &'a Meter) -> Result<Courier<'a>> {
        let idle = lock(&self.idle).pop();
        let (dialog, secret) = match idle {
            Some(shell) => shell,
            None => {
                let _pause = meter.watchdog.pause();
                let shell = Box::pin(host.query_shells.take(&host.fs, Purpose::Extra)).await;
                // A link that is lost shows in the next step.
                let shell = shell.map_err(|error| err!(Io, "{error}"))?;
                let dialog = shell.ok_or_else(|| err!(Unsupported, "the host has no shell"))?;
                let secret = random_hex(8);
                let python = Dialog::word(include_str!("courier.py"));
                dialog.send(format!("errands /\n{secret} {python}\n")).await?;
                (dialog, secret)
            }
        };
        let (writer, (pass, output)) = (dialog.writer().clone(), oneshot::channel());
        _ = pass.send(dialog);
        Ok(Courier { host, secret, all: self, meter, writer, output: output.into() })
    }
}

impl Courier<'_> {
    /// For another file to use, if every request has had its answer.
    pub fn release(&self) {
        // A receiver that has given its value must not be awaited.
        let take = |mut output: MutexGuard<'_, oneshot::Receiver<Dialog>>| {
            std::mem::replace(&mut *output, oneshot::channel().1)
        };
        let dialog = self.output.try_lock().ok().and_then(|output| take(output).try_recv().ok());
        lock(&self.all.idle).extend(dialog.map(|dialog| (dialog, self.secret.clone())));
    }

    /// Returns once the host has removed what was unpacked and not renamed.
    pub async fn close(self) -> Result<()> {
        let Ok(mut dialog) = self.output.into_inner().try_recv() else { return Ok(()) };
        if_possible(dialog.finish().await).map(drop)
    }

    /// Gives an answer of at most `most` bytes: `None` if the request has failed, and an error if the
    /// shell has. Many may be under way, and run in turn. The transfer's watchdog is their deadline.
    pub async fn ask(
        &self,
        (verb, path, arguments): Request<'_>,
        data: Vec<u8>,
        most: usize,
    ) -> Result<Option<Vec<u8>>> {
        let line = format!("{} {verb} {} {arguments}\n", self.secret, Dialog::word(path));
        let (pass, next) = oneshot::channel();
        let turn = {
            let mut last = self.output.lock().await;
            let turn = std::mem::replace(&mut *last, next);
            // A shell that has ended shows that in its answer.
            self.meter.count_sent(data.len());
            _ = self.writer.data(line).await && (data.is_empty() || self.writer.data(data).await);
            turn
        };
        let mut dialog = turn.await.map_err(|_| unusable())?;
        let answer = self.answer(&mut dialog, most).await?;
        _ = pass.send(dialog);
        Ok(answer)
    }

    /// As [`Courier::ask`], where a request must work.
    pub async fn demand(
        &self,
        request: Request<'_>,
        data: Vec<u8>,
        most: usize,
    ) -> Result<Vec<u8>> {
        let answer = self.ask(request, data, most).await?;
        answer.ok_or_else(|| err!(Io, "a program on the host has failed"))
    }

    async fn answer(&self, dialog: &mut Dialog, most: usize) -> Result<Option<Vec<u8>>> {
        let mut body = Vec::new();
        loop {
            let printed = dialog.next_until(deadline(Duration::MAX)).await;
            let printed = printed.map_err(|error| match error.kind() {
                ErrorKind::Disconnected => {
                    err!(Disconnected, "the connection was lost during the transfer. Try again")
                }
                _ => error,
            })?;
            self.meter.watchdog.note_progress();
            match printed {
                Some(Printed::Record(record)) if record.kind == "done" => {
                    return Ok((record.bytes(0) == b"0").then_some(body));
                }
                Some(Printed::Record(_)) => {}
                Some(Printed::Body(data)) if body.len() + data.len() <= most => {
                    self.meter.count_sent(data.len());
                    body.extend_from_slice(&data);
                }
                _ => return Err(unusable()),
            }
        }
    }

    pub async fn shares_view(&self) -> Result<bool> {
        let compare = async {
            let shell = self.ask(("view", "/", String::new()), Vec::new(), view::MOST);
            let (shell, sftp) = tokio::join!(biased; shell, view::of_sftp(self.host));
            Ok(sftp.zip(shell?).is_some_and(|(sftp, shell)| sftp.is_shown_in(&shell)))
        };
        self.all.shares_view.get_or_try_init(|| Box::pin(compare)).await.copied()
    }
}

fn unusable() -> Error {
    err!(Io, "the host's shell gave no usable answer")
}
