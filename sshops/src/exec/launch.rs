//! Takes a command from an empty session to its start.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, timeout, timeout_at};

use super::doas;
use super::duplex::{Chunk, Duplex};
use super::elevation::Elevation;
use super::framed::{Framed, Item};
use super::no_start::{self, late};
use super::shell::{Dialect, LoginShell, StartTime};
use super::spec::{Input, Program, Spec};
use super::sudo::{self, Offer};
use super::tail::Patience;
use super::wrapper::{self, MAX_REQUEST, Wrapper};
use crate::error::{Effect, Error, ErrorKind, Result, bail, err};
use crate::output::Status;
use crate::pool::{Lease, Peer, Purpose, Session};
use crate::quote;
use crate::secret::Secret;
use crate::text::LastBytes;
use crate::transport::Writer;
use crate::util::{deadline, random_hex};

/// Up to this much stdin goes out as soon as the server takes any.
const EAGER_INPUT: usize = 16 << 10;
const RESENDS: usize = 8;
const ALIVE_LIMIT: Duration = Duration::from_secs(3);

/// A command's channel, and how far its start has come.
pub(crate) struct Process {
    pub framed: Framed,
    /// It has no wrapper, and so no known process id.
    pub raw: bool,
    pub elevation: Option<Elevation>,
    /// When the command itself was sent. From then on it may have run.
    pub sent_at: Option<Instant>,
    pub input_sent: bool,
    /// What sudo was given.
    pub password: Option<Secret>,
}

impl Process {
    pub fn writer(&self) -> &Writer {
        self.framed.duplex.writer()
    }

    pub fn lease(&self) -> &Lease {
        self.framed.duplex.lease()
    }
}

/// Returns once the command runs, or may be running. An error means that nothing ran.
///
/// It is boxed because doas starts a session from within it.
pub(super) fn start<'a>(peer: &'a Arc<Peer>, spec: &'a Spec) -> BoxFuture<'a, Result<Process>> {
    Box::pin(async {
        let mut slot = Slot::new(peer);
        slot.start(spec).await?;
        slot.take().ok_or_else(|| err!(Io, "the command's channel is gone"))
    })
}

/// Holds a command while it starts, so that a caller who gives up can still stop it.
pub(super) struct Slot {
    peer: Arc<Peer>,
    process: Option<Process>,
    runtime: tokio::runtime::Handle,
}

impl Slot {
    pub fn new(peer: &Arc<Peer>) -> Self {
        Self { peer: peer.clone(), process: None, runtime: tokio::runtime::Handle::current() }
    }

    /// The command, if it has been sent.
    pub fn take(&mut self) -> Option<Process> {
        self.process.take_if(|process| process.sent_at.is_some())
    }

    /// As [`start`].
    pub async fn start(&mut self, spec: &Spec) -> Result<()> {
        let limit = spec.start_limit.or(spec.timeout).unwrap_or(self.peer.operation_timeout());
        let mut resends = 0;
        loop {
            self.process = None;
            let launched = Box::pin(self.try_once(spec, limit)).await;
            let Err(error) = launched else { return Ok(()) };
            let Some(process) = &self.process else {
                return Err(error.with_effect(Effect::Nothing));
            };
            match error.kind() {
                // The caller reads the same ending from the process, and stops it after a time-out.
                ErrorKind::Disconnected | ErrorKind::Timeout if process.sent_at.is_some() => {
                    return Ok(());
                }
                ErrorKind::Disconnected
                    if resends < RESENDS
                        && process.password.is_none()
                        && spec.only_on.is_none() =>
                {
                    resends += 1;
                    continue;
                }
                ErrorKind::Timeout => process.lease().mark_suspect(),
                _ => {}
            }
            // Whatever was sent, its shell has ended without starting it.
            drop(self.take());
            return Err(error.with_effect(Effect::Nothing));
        }
    }

    async fn try_once(&mut self, spec: &Spec, limit: Duration) -> Result<()> {
        let peer = &self.peer;
        if peer.closing().is_cancelled() && spec.purpose != Purpose::Control {
            bail!(Disconnected, "the client has been closed; nothing ran");
        }
        let wait = spec.queue_until.map_or(limit, |until| until - Instant::now());
        let session: Session = match &spec.only_on {
            Some(member) => member.session(wait).await?,
            None => peer.session(spec.purpose, wait).await?,
        };
        let connection = &session.lease.connection;
        if let Some(option) = spec.wrapper_option().filter(|_| !connection.posix) {
            bail!(
                Unsupported,
                "{option} needs a POSIX shell, and this host ({}) has none. Plain commands work",
                connection.software
            );
        }
        let (raw, nonce) = (spec.raw || !connection.posix, random_hex(8));
        let mut duplex = Duplex::new(session);
        duplex.patience = (!raw).then(|| Patience::for_daemons(peer.window()));
        let process = self.process.insert(Process {
            framed: Framed::new(duplex, (!raw).then_some(&nonce)),
            raw,
            elevation: Elevation::needed(spec.elevation.as_ref(), peer),
            sent_at: None,
            input_sent: false,
            password: None,
        });
        Launch { peer, process, spec, until: deadline(limit), offer: None }.run(&nonce).await
    }
}

impl Drop for Slot {
    /// A sudo whose prompt meets the end of its input counts as a failed login, towards locking the
    /// account. One that is killed does not.
    fn drop(&mut self) {
        let Some(mut process) = self.process.take_if(|process| process.elevation.is_some()) else {
            return;
        };
        let kill = async move {
            process.writer().signal("KILL").await;
            while !matches!(process.framed.next().await, Item::End(_)) {}
        };
        self.peer
            .spawn_on(&self.runtime, async { _ = timeout(Duration::from_secs(1), kill).await });
    }
}

struct Launch<'a> {
    peer: &'a Arc<Peer>,
    process: &'a mut Process,
    spec: &'a Spec,
    until: Instant,
    /// The password that sudo has been sent, until its verdict.
    offer: Option<Offer>,
}

impl Launch<'_> {
    async fn run(&mut self, nonce: &str) -> Result<()> {
        let (writer, host) = (self.process.writer().clone(), self.peer.config());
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
        if self.process.raw { self.raw().await } else { self.wrapped(nonce).await }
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
            && !lease.outlives_sessions()
            && !connection.prove_alive(ALIVE_LIMIT).await
        {
            return Err(self.lost());
        }
        self.process.sent_at = Some(Instant::now());
        match self.spec.program {
            Program::LoginShell => self.in_time(self.process.writer().shell()).await?,
            _ => self.in_time(self.process.writer().exec(command)).await?,
        };
        self.send_eager_input().await?;
        self.granted("to run commands").await
    }

    async fn wrapped(&mut self, nonce: &str) -> Result<()> {
        let (spec, lease) = (self.spec, self.process.lease());
        let needs_session = !lease.connection.software.contains("OpenSSH");
        let wrapper = Wrapper::new(spec, nonce, self.process.elevation.as_ref(), needs_session);
        // Until a shell is known to take it, the command waits for `ready`: a forced command must
        // not get it, and if the connection ends first, nothing ran.
        let shell = lease.state::<LoginShell>();
        // Behind a slow rc file it waits too, so that a time-out there leaves nothing to stop.
        let may_go_ahead =
            lease.outlives_sessions() && (spec.harmless || !StartTime::is_slow(self.peer));
        let known = shell.0.get().copied().filter(|_| may_go_ahead);
        let dialect = known.or(spec.harmless.then_some(Dialect::Other));
        let with_stage = dialect.and_then(|dialect| wrapper.request_with_stage(dialect));
        let (eager, mut requested) = (with_stage.is_some(), Instant::now());
        match with_stage {
            Some(request) => self.send_stage(&wrapper, 0, Some(&request)).await?,
            None => _ = self.in_time(self.process.writer().exec(&wrapper.request())).await?,
        }
        let (mut shells, mut _lent_terminal) = (0, None);
        let relay = format!(".sshops-doas-{}", random_hex(6));
        loop {
            match self.next().await? {
                Item::Mark(mark) => match mark.split(' ').next().unwrap_or_default() {
                    "ready" => {
                        if shells == 0 {
                            StartTime::record(self.peer, requested.elapsed());
                        }
                        self.offer.take().into_iter().for_each(Offer::accepted);
                        self.process.framed.noise.clear();
                        (self.process.framed.awaits_doas, _lent_terminal) = (false, None);
                        if shells == 0 && !eager {
                            shell.0.get_or_init(|| wrapper::dialect(&mark));
                        }
                        if shells > 0 || !eager {
                            self.send_stage(&wrapper, shells, None).await?;
                        }
                        shells += 1;
                    }
                    "password" if self.process.elevation.is_some() && shells == 1 => {
                        self.send_password().await?
                    }
                    "doas" if shells == 1 => self.prepare_doas(&relay).await?,
                    "relay" if shells == 1 => {
                        let place = mark.strip_prefix("relay ").unwrap_or_default();
                        _lent_terminal =
                            self.lend_terminal(&wrapper, &format!("{place}/{relay}")).await?;
                    }
                    "nosudo" => return Err(sudo::missing()),
                    "nocwd" => return Err(self.bad_cwd().await),
                    "start" => return Ok(()),
                    _ => {}
                },
                Item::Granted(false)
                    if !self.process.lease().connection.software.contains("OpenSSH")
                        && !self.process.lease().connection.is_dropbear() =>
                {
                    bail!(Unsupported, "the server refuses to run commands. A terminal may work")
                }
                Item::Granted(false) => bail!(
                    Io,
                    "the server could not start a process, or refuses to run commands. Check the \
                     user's process limit and the server's log"
                ),
                Item::End(Status::Lost) => return Err(self.lost()),
                Item::End(_) => return Err(self.ended_early(shells)),
                Item::Granted(true) => requested = Instant::now(),
                Item::Output(_) => {}
            }
        }
    }

    fn ended_early(&mut self, shells: usize) -> Error {
        let said = self.process.framed.noise.excerpt();
        if sudo::says_wrong_password(&said)
            && let Some(offer) = self.offer.take()
        {
            return offer.refused();
        }
        no_start::ended_early(
            &said,
            shells,
            self.process.elevation.is_some(),
            &self.peer.config().user,
        )
    }

    /// On stdin, or else in the `request` that holds it.
    async fn send_stage(
        &mut self,
        wrapper: &Wrapper,
        index: usize,
        request: Option<&str>,
    ) -> Result<()> {
        if wrapper.is_last(index) {
            self.process.sent_at = Some(Instant::now());
        }
        let writer = self.process.writer();
        if let Some(request) = request {
            self.in_time(writer.exec(request)).await?;
        } else if let Some(line) = wrapper.stage_line(index) {
            self.in_time(writer.data(line)).await?;
        }
        if wrapper.is_last(index) { self.send_eager_input().await } else { Ok(()) }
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
        if let Some(offer) = self.offer.take() {
            return Err(offer.refused());
        }
        let line = format!("{}\n", self.take_password().await?.expose());
        self.in_time(self.process.writer().data(line)).await.map(drop)
    }

    async fn take_password(&mut self) -> Result<Secret> {
        let asked = Instant::now();
        let offer =
            Offer::new(self.peer, &self.process.lease().connection, self.spec.purpose).await?;
        self.until += asked.elapsed();
        self.process.password = Some(offer.password.clone());
        Ok(self.offer.insert(offer).password.clone())
    }

    /// doas wants a password, and the host waits for the stage that lets it have one.
    async fn prepare_doas(&mut self, relay: &str) -> Result<()> {
        let stage = if self.spec.pty.is_some() {
            self.process.framed.awaits_doas = true;
            doas::ON_OWN_TERMINAL.to_owned()
        } else {
            self.take_password().await?;
            doas::relay_stage(relay)
        };
        self.in_time(self.process.writer().data(quote::printf_line(&stage) + "\n")).await.map(drop)
    }

    /// Starts doas on the relay's FIFOs and answers its prompt. Keep the session until its verdict.
    async fn lend_terminal(&self, wrapper: &Wrapper, directory: &str) -> Result<Option<Process>> {
        let Some(Offer { password, .. }) = &self.offer else { return Ok(None) };
        let limit = self.until - Instant::now();
        let spec = doas::terminal_spec(&wrapper.elevation_variables, directory, limit);
        let lend = async {
            let session = start(self.peer, &spec).await;
            let mut session = session
                .map_err(|error| error.context("doas needs a terminal to read the password"))?;
            let mut printed = LastBytes::default();
            while !doas::is_prompt(&printed) {
                match session.framed.next().await {
                    Item::Output(Chunk::Stdout(data) | Chunk::Stderr(data)) => printed.push(&data),
                    Item::End(_) => {
                        bail!(Sudo, "doas asked for no password: {}", printed.excerpt())
                    }
                    _ => {}
                }
            }
            session.writer().data(format!("{}\n", password.expose())).await;
            Ok(Some(session))
        };
        self.in_time(lend).await?
    }

    async fn bad_cwd(&mut self) -> Error {
        // The shell's own words come on the other stream.
        while !matches!(self.next().await, Err(_) | Ok(Item::End(_))) {}
        no_start::bad_cwd(
            self.spec.cwd.as_deref().unwrap_or_default(),
            &self.process.framed.noise.excerpt(),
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
                    self.process.framed.unread(chunk);
                    return Ok(());
                }
                Item::Mark(_) => {}
            }
        }
    }

    async fn next(&mut self) -> Result<Item> {
        let next = timeout_at(self.until, self.process.framed.next()).await;
        next.map_err(|_| late(&self.process.framed.noise.excerpt()))
    }

    fn in_time<F: Future>(&self, work: F) -> impl Future<Output = Result<F::Output>> + use<F> {
        let work = timeout_at(self.until, work);
        async { work.await.map_err(|_| late("")) }
    }

    fn lost(&self) -> Error {
        self.process.lease().connection.lost().append("; nothing ran")
    }
}
