//! Takes a command from an empty session to its start.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::process::Item;
use super::wrapper::{self, MAX_REQUEST, Wrapper};
use super::{Input, Process, Spec, Status, Sudo, stop, sudo};
use crate::error::{Error, ErrorKind, Result, bail, err};
use crate::pool::Peer;
use crate::text;
use crate::util::deadline;

/// Up to this much stdin goes out as soon as the server takes any.
const EAGER_INPUT: usize = 16 << 10;
const RESENDS: usize = 8;

/// Stops the command if the caller gives up while it is starting.
struct StopOnDrop(Option<Process>, tokio::runtime::Handle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if let Some(mut process) = self.0.take().filter(|process| process.dispatched) {
            let clean_up = process.peer.pool.clean_up.clone();
            clean_up.spawn_on(async move { stop::stop(&mut process, false, None).await }, &self.1);
        }
    }
}

/// Returns once the command runs, or may be running. An error means that nothing ran.
pub(crate) async fn start(peer: &Arc<Peer>, spec: &Spec) -> Result<Process> {
    let limit = spec.timeout.unwrap_or(peer.pool.timeouts.operation);
    let mut resends = 0;
    loop {
        if peer.pool.closing.is_cancelled() && spec.purpose != crate::pool::Purpose::Control {
            bail!(Disconnected, "the client has been closed; nothing ran");
        }
        let session = peer.session(spec.purpose, limit).await?;
        let connection = session.lease.connection.clone();
        if let Some(option) = spec.wrapper_option().filter(|_| !connection.posix) {
            bail!(
                Unsupported,
                "{option} needs a POSIX shell, and this host ({}) has none. Plain commands work",
                connection.software
            );
        }
        let mut guard = StopOnDrop(None, tokio::runtime::Handle::current());
        let process =
            guard.0.insert(Process::new(peer.clone(), session, spec.raw || !connection.posix));
        let launched = Launch { process, spec, until: deadline(limit) }.run().await;
        let Some(process) = guard.0.take() else { continue };
        match launched {
            Ok(()) => return Ok(process),
            // The caller reads the same ending from the process, and stops it after a time-out.
            Err(error)
                if process.dispatched
                    && matches!(error.kind(), ErrorKind::Disconnected | ErrorKind::Timeout) =>
            {
                return Ok(process);
            }
            Err(error)
                if error.kind() == ErrorKind::Disconnected
                    && resends < RESENDS
                    && process.password.is_none() =>
            {
                resends += 1
            }
            Err(error) => {
                if error.kind() == ErrorKind::Timeout {
                    process.lease().doubt();
                }
                return Err(error);
            }
        }
    }
}

struct Launch<'a> {
    process: &'a mut Process,
    spec: &'a Spec,
    until: Instant,
}

impl Launch<'_> {
    async fn run(&mut self) -> Result<()> {
        let (writer, host) = (self.process.writer().clone(), self.process.peer.route.host.clone());
        self.in_time(async {
            for (name, value) in host.environment() {
                writer.env(&name, &value).await;
            }
            if host.forward_agent.is_some() {
                writer.forward_agent().await;
            }
        })
        .await?;
        if let Some(pty) = &self.spec.pty {
            self.in_time(writer.pty(&pty.term, pty.columns, pty.rows)).await?;
            self.granted("a terminal. Leave out pty, or see PermitTTY in its sshd_config").await?;
        }
        if self.process.raw { self.raw().await } else { self.wrapped().await }
    }

    async fn raw(&mut self) -> Result<()> {
        let (command, lease) = (self.spec.program.text(), self.process.lease());
        let connection = lease.connection.clone();
        if command.len() > MAX_REQUEST && connection.is_dropbear() {
            bail!(
                InvalidInput,
                "dropbear takes at most {MAX_REQUEST} bytes as a raw command. Leave out raw, or \
                 use stdin"
            );
        }
        // A server that closes after each command may be about to. Find out while it is harmless.
        if connection.posix
            && !lease.outlives_sessions.load(Relaxed)
            && !connection.prove_alive(Duration::from_secs(3)).await
        {
            return Err(self.lost());
        }
        (self.process.dispatched, self.process.sent_at) = (true, Instant::now());
        self.in_time(self.process.writer().exec(command)).await?;
        self.send_eager_input().await?;
        self.granted("to run commands").await
    }

    async fn wrapped(&mut self) -> Result<()> {
        let (spec, lease) = (self.spec, self.process.lease());
        let as_root = spec.sudo == Sudo::Always && self.process.peer.route.host.user != "root";
        let wrapper = Wrapper::new(
            spec,
            &self.process.nonce,
            as_root,
            !lease.connection.software.contains("OpenSSH"),
        );
        // Until a shell is known to take it, the script waits for `ready`: a forced command must
        // not get it, and if the connection ends first, nothing ran.
        let shell = lease.login_shell.get().filter(|_| lease.outlives_sessions.load(Relaxed));
        let with_stage = shell.and_then(|&shell| wrapper.request_with_stage(shell));
        let eager = with_stage.is_some();
        self.process.as_root = as_root;
        match with_stage {
            Some(request) => self.send_stage(&wrapper, 0, Some(&request)).await?,
            None => _ = self.in_time(self.process.writer().exec(&wrapper.request())).await?,
        }
        let mut ready = 0;
        loop {
            match self.next().await? {
                Item::Mark(mark) => match mark.split(' ').next().unwrap_or_default() {
                    "ready" => {
                        self.process
                            .lease()
                            .login_shell
                            .get_or_init(|| wrapper::login_shell(&mark));
                        self.process.noise.clear();
                        if ready > 0 || !eager {
                            self.send_stage(&wrapper, ready, None).await?;
                        }
                        ready += 1;
                    }
                    "password" if as_root && ready == 1 => self.send_password().await?,
                    "nosudo" => return Err(sudo::missing()),
                    "nocwd" => return Err(self.bad_cwd().await),
                    "start" => return Ok(()),
                    _ => {}
                },
                Item::Granted(false) => bail!(Unsupported, "the server refuses to run commands"),
                Item::End(Status::Lost) => return Err(self.lost()),
                Item::End(_) => {
                    let said = text::excerpt(&self.process.noise);
                    return Err(match ready {
                        0 => err!(
                            Unsupported,
                            "no POSIX shell started, so the command did not run. An account for \
                             SFTP alone runs none; a forced command or another kind of shell \
                             needs an exec with raw. The host said: {said}"
                        ),
                        1 if as_root => sudo::refusal(&said, &self.process.peer.route.host.user)
                            .unwrap_or_else(|| err!(Sudo, "sudo failed: {said}")),
                        _ => err!(
                            CommandFailed,
                            "the shell ended before the command could start: {said}"
                        ),
                    });
                }
                Item::Granted(true) | Item::Output(_) => {}
            }
        }
    }

    /// On stdin, or else in the `request` that holds it.
    async fn send_stage(
        &mut self,
        wrapper: &Wrapper,
        index: usize,
        request: Option<&str>,
    ) -> Result<()> {
        let Some(stage) = wrapper.stages.get(index) else { return Ok(()) };
        let last = index + 1 == wrapper.stages.len();
        if last {
            (self.process.dispatched, self.process.sent_at) = (true, Instant::now());
        }
        let writer = self.process.writer();
        match request {
            Some(request) => self.in_time(writer.exec(request)).await?,
            None => self.in_time(writer.data(format!("{stage}\n"))).await?,
        };
        if last { self.send_eager_input().await } else { Ok(()) }
    }

    async fn send_eager_input(&mut self) -> Result<()> {
        if let Input::Bytes(bytes) = &self.spec.input
            && bytes.len() <= EAGER_INPUT
            && self.spec.pty.is_none()
        {
            self.process.input_sent = true;
            let writer = self.process.writer();
            self.in_time(async { writer.data(bytes.clone()).await && writer.eof().await }).await?;
        }
        Ok(())
    }

    async fn send_password(&mut self) -> Result<()> {
        let peer = self.process.peer.clone();
        if self.process.password.is_some() {
            return Err(sudo::rejected(&peer));
        }
        let asked = Instant::now();
        let password =
            sudo::password(&peer, &self.process.lease().connection, self.spec.purpose).await?;
        self.until += asked.elapsed();
        self.in_time(self.process.writer().data(format!("{}\n", password.expose()))).await?;
        self.process.password = Some(password);
        Ok(())
    }

    async fn bad_cwd(&mut self) -> Error {
        // The shell's own words come on the other stream.
        while !matches!(self.next().await, Err(_) | Ok(Item::End(_))) {}
        let said = text::excerpt(&self.process.noise);
        let kind = if said.contains("ermission denied") {
            ErrorKind::PermissionDenied
        } else {
            ErrorKind::NotFound
        };
        let cwd = self.spec.cwd.as_deref().unwrap_or_default();
        Error::new(
            kind,
            format!(
                "cannot enter the directory {cwd:?}, so nothing ran. Check that it exists and may \
                 be entered ({said})"
            ),
        )
    }

    async fn granted(&mut self, what: &str) -> Result<()> {
        loop {
            match self.next().await? {
                Item::Granted(true) => return Ok(()),
                Item::Granted(false) => bail!(Unsupported, "the server refuses {what}"),
                Item::End(_) => return Err(self.lost()),
                // Some servers answer late or never.
                Item::Output(chunk) => {
                    self.process.unread(chunk);
                    return Ok(());
                }
                Item::Mark(_) => {}
            }
        }
    }

    async fn next(&mut self) -> Result<Item> {
        timeout_at(self.until, self.process.next()).await.map_err(|_| late())
    }

    fn in_time<F: Future>(&self, work: F) -> impl Future<Output = Result<F::Output>> + use<F> {
        let work = timeout_at(self.until, work);
        async { work.await.map_err(|_| late()) }
    }

    fn lost(&self) -> Error {
        err!(Disconnected, "{}; nothing ran", self.process.lease().connection.lost())
    }
}

fn late() -> Error {
    err!(
        Timeout,
        "the host started no shell in time; nothing ran. The link may have died: try again, or \
         allow more time (in MCP the unit is milliseconds). A host without a POSIX shell needs raw"
    )
}
