//! The builder for a command.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncRead;

use crate::error::{Result, bail};
use crate::exec::{self, Adopted, Input, OnEnd, Plumbing, Program, Spec};
use crate::jobs::{self, Job};
use crate::policy::{Action, Launch, Operation, Outcome, Ticket};
use crate::util::awaitable;
use crate::{Child, Host, Output, Pty, Sudo, quote};

const DEFAULT_MAX_OUTPUT: usize = 16 << 20;

/// A command that has not started. Await it for its [`Output`], [`spawn`](Command::spawn) it to
/// stream, or [`detach`](Command::detach) it as a job.
///
/// An `Err` from awaiting means that the command did not run, or that sudo or its input failed
/// under it. Every ending of the command itself is an `Ok`. Dropping the future stops the command.
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn run(host: sshops::Host) -> sshops::Result<()> {
/// let out = host.shell("make test").cwd("~/app").timeout(Duration::from_secs(600)).await?;
/// println!("make {}", out.status());
/// # Ok(()) }
/// ```
#[must_use = "does nothing until awaited, spawned or detached"]
pub struct Command {
    pub(crate) host: Host,
    pub(crate) spec: Spec,
    plumbing: Plumbing,
    /// Whoever takes the output masks it.
    pub(crate) is_masked_later: bool,
}

awaitable!(Command => Output);

impl Command {
    pub(crate) fn new(host: Host, program: Program) -> Self {
        let plumbing = Plumbing { max_output: DEFAULT_MAX_OUTPUT, ..Plumbing::default() };
        Self { host, spec: Spec::new(program), plumbing, is_masked_later: false }
    }

    /// Adds one argument, quoted.
    pub fn arg(mut self, arg: impl AsRef<str>) -> Self {
        if let Program::Shell(text) | Program::Posix(text) = &mut self.spec.program {
            text.extend([" ", &quote::word(arg.as_ref())]);
        }
        self
    }

    /// Adds several arguments, each quoted.
    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    /// Runs in this directory. `~` expands, and the rest is literal. If it is missing, nothing
    /// runs.
    pub fn cwd(mut self, directory: impl Into<String>) -> Self {
        self.spec.cwd = Some(directory.into());
        self
    }

    /// Sets a variable. The server's `AcceptEnv` has no say, and the value is in no argv.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.spec.env.push((name.into(), value.into()));
        self
    }

    /// Gives the command this input. By default its stdin is closed.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.spec.input = Input::Bytes(input.into().into());
        self
    }

    /// As [`Command::stdin`], for one copy that many commands share.
    #[cfg(feature = "frontend")]
    pub(crate) fn shared_stdin(mut self, input: bytes::Bytes) -> Self {
        self.spec.input = Input::Bytes(input);
        self
    }

    /// Streams the command's input from `reader`. Where a placeholder could be in it, its start is
    /// read before the command starts, and the rest afterwards.
    pub fn stdin_from(mut self, reader: impl AsyncRead + Send + Unpin + 'static) -> Self {
        self.spec.input = Input::Reader(Arc::new(Mutex::new(Some(Box::new(reader)))));
        self
    }

    /// Says that a person types the input, which is then not checked for a masked copy.
    #[doc(hidden)]
    pub fn typed_input(mut self) -> Self {
        self.spec.is_input_typed = true;
        self
    }

    /// Lets the caller write the command's input: see [`Child::take_stdin`].
    pub fn stdin_piped(mut self) -> Self {
        self.plumbing.stdin_piped = true;
        self
    }

    /// Gives stdout as a byte stream: see [`Child::take_stdout`]. Unless stderr is piped too, it is
    /// kept for the result, and need not be read.
    pub fn stdout_piped(mut self) -> Self {
        self.plumbing.piped[0] = true;
        self
    }

    /// As [`Command::stdout_piped`], for stderr. If both are piped, read both at once.
    pub fn stderr_piped(mut self) -> Self {
        self.plumbing.piped[1] = true;
        self
    }

    /// Stops the command this long after it was sent. It also bounds the wait for a free session.
    /// By default a command may run for ever. A job has no time-out.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.spec.timeout = Some(limit);
        self
    }

    /// Runs the whole command as root.
    pub fn sudo(self) -> Self {
        self.sudo_mode(Sudo::Always)
    }

    /// Runs the whole command as this user, through sudo or doas. `~` stays the login user's home.
    pub fn user(mut self, name: impl Into<String>) -> Self {
        self.spec.set_user(name.into());
        self
    }

    /// Sets how sudo is served. The default is [`Sudo::Auto`].
    pub fn sudo_mode(mut self, mode: Sudo) -> Self {
        self.spec.set_sudo(mode);
        Self { host: self.host.heeding(mode), ..self }
    }

    /// Runs on a pseudo-terminal.
    pub fn pty(mut self, pty: Pty) -> Self {
        self.spec.pty = Some(pty);
        self
    }

    /// Loads the user's profile first, as a login shell does.
    pub fn login(mut self) -> Self {
        self.spec.login = true;
        self
    }

    /// Sends the command byte for byte, for a forced command or a host without a POSIX shell.
    ///
    /// `cwd`, `env`, `sudo` and `login` cannot go with it, and a stop cannot be checked.
    pub fn raw(mut self) -> Self {
        self.spec.raw = true;
        self
    }

    /// Keeps at most this many bytes of each stream, half from its head and half from its tail.
    /// The default is 16 MiB.
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.plumbing.max_output = bytes;
        self
    }

    /// Starts the command, and gives its output as it comes.
    ///
    /// ```no_run
    /// # async fn run(host: sshops::Host) -> sshops::Result<()> {
    /// let mut child = host.shell("journalctl -f").spawn().await?;
    /// while let Some(chunk) = child.next().await {
    ///     println!("{chunk:?}");
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn spawn(self) -> Result<Child> {
        let is_terminal = self.spec.is_terminal || matches!(self.spec.program, Program::LoginShell);
        let action = if is_terminal { Action::Terminal } else { Action::Exec };
        let (host, operation) = (self.host.clone(), self.operation(action)?);
        host.gated(operation, async |ticket| {
            self.intend(&ticket);
            ticket.admit().await?;
            self.start(ticket).await
        })
        .await
    }

    /// Starts the command as a job, which outlives this connection and this process.
    pub async fn detach(self) -> Result<Job> {
        if self.plumbing.stdin_piped || self.plumbing.piped.contains(&true) {
            bail!(InvalidInput, "a job outlives this process, so its streams cannot be piped");
        }
        let (operation, host, mut spec) =
            (self.operation(Action::JobStart)?, &self.host, self.spec);
        let start = |ticket: Ticket| async move {
            ticket.intend(|| Launch::new(ticket.operation.clone(), spec.clone()));
            ticket.admit().await?;
            Box::pin(host.restore_spec(&mut spec)).await?;
            Box::pin(jobs::start(&host.peer, &spec)).await
        };
        Ok(host.job(host.gated(operation, start).await?))
    }

    /// Runs nothing, and fails as the [second look](crate::ClientBuilder::second_look) would, even
    /// if the client holds no calls. To a policy it is a read.
    pub async fn dry_run(self) -> Result<()> {
        let ticket = self.checked(true)?;
        ticket.run(async |ticket| ticket.approve().await).await
    }

    fn intend(&self, ticket: &Ticket) {
        let operation = || Operation { dry_run: false, ..ticket.operation.clone() };
        ticket.intend(|| Launch::new(operation(), self.spec.clone()));
    }

    async fn run(self) -> Result<Output> {
        self.spawn().await?.wait().await
    }

    fn operation(&self, action: Action) -> Result<Operation> {
        self.host.command_operation(action, &self.spec, self.plumbing.stdin_piped)
    }

    /// For a call on many hosts, which asks for approval once: a ticket that the policy has not
    /// denied.
    pub(crate) fn checked(&self, dry_run: bool) -> Result<Ticket> {
        let mut host = self.host.clone();
        if dry_run {
            let look = host.client.gate.look_mut();
            (look.holds, look.token) = (true, None);
        }
        let ticket = host.begin(Operation { dry_run, ..self.operation(Action::Exec)? })?;
        self.intend(&ticket);
        match ticket.check(&ticket.operation) {
            Ok(()) => Ok(ticket),
            Err(denial) => ticket.end(Err(denial)),
        }
    }

    pub(crate) async fn spawn_approved(self, ticket: Ticket) -> Result<Child> {
        ticket.run(async |ticket| self.start(ticket).await).await
    }

    async fn start(mut self, ticket: Ticket) -> Result<Child> {
        Box::pin(self.host.restore_spec(&mut self.spec)).await?;
        self.supervise(ticket, None).await
    }

    pub(crate) async fn supervise(
        mut self,
        ticket: Ticket,
        adopted: Option<Box<Adopted>>,
    ) -> Result<Child> {
        let named = format!("{:?} {}", self.spec.cwd, self.spec.program.text());
        jobs::recall_if_named(&self.host.peer, &named).await;
        if !self.is_masked_later {
            self.plumbing.masker = self
                .host
                .peer
                .result_masker()
                .for_command_in(self.spec.cwd.as_deref(), self.spec.program.text())
                .on_terminal(self.spec.columns());
        }
        let on_end = Some(record_on_end(ticket));
        Child::supervise(&self.host.peer, self.spec, self.plumbing, on_end, adopted).await
    }
}

impl Host {
    /// What the policy and the observer get to see of `spec`.
    pub(crate) fn command_operation(
        &self,
        action: Action,
        spec: &Spec,
        is_piped: bool,
    ) -> Result<Operation> {
        spec.validate().map_err(|error| error.on_host(self.name()))?;
        let cwd = spec.cwd.iter().map(|cwd| format!("in {cwd}"));
        let env = spec.env.iter().map(|(name, _)| format!("sets {name}"));
        let has_input = is_piped || !matches!(&spec.input, Input::Bytes(bytes) if bytes.is_empty());
        let stdin = has_input.then(|| "with stdin".to_owned());
        let is_shell = matches!(spec.program, Program::LoginShell);
        let operation = self.operation(action).elevated(spec.elevation.as_ref());
        Ok(Operation {
            sudo: operation.sudo || exec::asks_for_elevation(spec.program.text()),
            command: (!is_shell).then(|| spec.program.text().to_owned()),
            env: spec.env.iter().map(|(name, _)| name.clone()).collect(),
            detail: cwd.chain(env).chain(stdin).reduce(|a, b| format!("{a}, {b}")),
            ..operation
        })
    }
}

/// Keeps the call open for the observer until the command has ended.
pub(crate) fn record_on_end(ticket: Ticket) -> OnEnd {
    Box::new(move |result| {
        ticket.end_with(match result {
            Ok(output) => Outcome::Ran(output.status().clone()),
            Err(error) => Outcome::Failed(error.kind()),
        });
    })
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("host", &self.host)
            .field("text", &self.spec.program.text())
            .finish_non_exhaustive()
    }
}
