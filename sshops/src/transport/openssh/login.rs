//! Takes an `ssh` of our own through its handshake and its login.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::sleep;

use super::control::Control;
use super::process::{Question, Ssh};
use super::{Master, adapter};
use crate::config::HostConfig;
use crate::error::{Error, ErrorKind, Result, bail, err};
use crate::known_hosts::{KnownHosts, ServerKey};
use crate::secret::Secret;
use crate::transport::connection::Carrier;
use crate::transport::handshake::link_failure;
use crate::transport::login::showing_banner;
use crate::transport::password::{NOBODY_ANSWERS, Password, asks_for_password};
use crate::transport::{Accepted, Attempt, Connection, Failure, Link, Means};
use crate::util::lock;
use crate::{process, text};

/// How often we look whether its socket is there.
const POLL: Duration = Duration::from_millis(3);
const KLIST_LIMIT: Duration = Duration::from_secs(5);

/// False if Kerberos is known to have no ticket.
pub(crate) async fn may_have_ticket() -> bool {
    let mut klist = Command::new("klist");
    klist.arg("-s").stderr(Stdio::null());
    !matches!(process::output(klist, KLIST_LIMIT).await, Ok(None))
}

/// An `ssh` that has been shown the server's key, and waits for our verdict on it.
pub(crate) struct Greeted {
    ssh: Ssh,
    pub key: ServerKey,
}

/// Unless `may_lend`, the host gets neither our agent nor our tickets.
pub(crate) async fn greet(
    link: Link,
    host: &HostConfig,
    known: &KnownHosts,
    may_lend: bool,
    attempt: &Attempt,
) -> Result<Greeted, Failure> {
    let proxy_stderr = link.proxy.as_ref().map(|proxy| proxy.stderr.clone());
    let mut ssh = Ssh::start(link, host, known, may_lend)
        .map_err(|error| Error::local("cannot start ssh", error).with_kind(ErrorKind::Connect))?;
    let shown = attempt.limit("waiting for the SSH handshake", async {
        loop {
            match ssh.next_question().await {
                Some(Question::HostKey(text)) => {
                    let unknown = || {
                        err!(
                            Connect,
                            "sshops cannot check a host key of the type {}",
                            text.split(' ').next().unwrap_or_default()
                        )
                    };
                    return ServerKey::parse(&text).ok_or_else(unknown);
                }
                Some(Question::Secret(_)) => ssh.answer(None).await,
                Some(Question::Notice(_)) => {}
                None => return Err(lock(&ssh.log).failure()),
            }
        }
    });
    let key = match shown.await {
        Ok(key) => key,
        Err(error) => {
            let turned_away = lock(&ssh.log).was_turned_away();
            return Err(link_failure(error, turned_away, proxy_stderr).await);
        }
    };
    {
        let log = lock(&ssh.log);
        let [software, key_exchange, cipher] = [&log.software, &log.key_exchange, &log.cipher]
            .map(|fact| fact.as_deref().unwrap_or("SSH-2.0-unknown"));
        attempt.done("handshake", &format!("{software}; {key_exchange}, {cipher}; by ssh"));
        lock(&ssh.shared.facts).software = software.to_owned();
    }
    Ok(Greeted { ssh, key })
}

impl Greeted {
    pub fn software(&self) -> String {
        lock(&self.ssh.shared.facts).software.clone()
    }

    /// `window` is what each channel may hold unread.
    pub async fn log_in(self, key: Accepted, means: Means<'_>, window: u32) -> Result<Connection> {
        let (Self { mut ssh, .. }, Means { host, attempt, .. }) = (self, means);
        ssh.answer(key.key.text().map(|key| format!("* {key}")).as_deref()).await;
        let (shared, log, socket) = (ssh.shared.clone(), ssh.log.clone(), ssh.socket());
        let mut login = Login {
            ssh,
            means,
            verified: key.verified,
            password: Password::new(host, means.credentials),
            partial_successes: 0,
            unlocked: HashMap::new(),
            notes: Vec::new(),
            needs_person: false,
        };
        let connect = async {
            let control = showing_banner(host, || lock(&log).said(), login.run()).await?;
            let handle =
                async { adapter::connect(control.into_proxy().await?, window, &shared).await };
            handle.await.map_err(|error| {
                err!(Connect, "the connection ended right after the login: {error}")
            })
        };
        let handle = attempt.limit_login(connect).await.map_err(|error| login.failure(error))?;
        let method = lock(&log).method.clone().unwrap_or_else(|| "none".to_owned());
        attempt.done("login", &format!("{} by {method}", host.user));
        login.password.login_worked();
        lock(&means.keyring.answers).extend(login.unlocked);
        tokio::spawn(login.ssh.serve());
        let carrier = Carrier::Ssh(handle, Master::new(socket, shared.clone()));
        Ok(Connection::new(carrier, shared, Some(key), login.needs_person))
    }
}

struct Login<'a> {
    ssh: Ssh,
    means: Means<'a>,
    verified: bool,
    password: Password<'a>,
    /// The log's count when the password was sent.
    partial_successes: usize,
    /// The passphrases and PINs given, by their prompts.
    unlocked: HashMap<String, Secret>,
    /// Why something was not tried.
    notes: Vec<String>,
    needs_person: bool,
}

impl Login<'_> {
    async fn run(&mut self) -> Result<Control> {
        let (host, socket) = (self.means.host, self.ssh.socket());
        loop {
            let question = tokio::select! {
                biased;
                question = self.ssh.next_question() => question,
                () = sleep(POLL) => match Control::connect(&socket).await {
                    Ok(control) => return Ok(control),
                    Err(_) => continue,
                },
            };
            match question {
                None => return Err(lock(&self.ssh.log).failure()),
                Some(Question::HostKey(_)) => self.ssh.answer(None).await,
                Some(Question::Notice(notice)) if host.unattended => {
                    bail!(Auth, "the login needs a person: {notice}")
                }
                Some(Question::Notice(notice)) => {
                    self.needs_person = true;
                    tracing::warn!("{}: {}", host.name, text::printable(&notice));
                }
                Some(Question::Secret(prompt)) => {
                    // `ssh` puts `(user@host)` before whatever the server asks, so a server cannot
                    // pose as a key or a token.
                    let answer = match prompt.starts_with(crate::transport::PASSPHRASE_PROMPT)
                        || prompt.starts_with("Enter PIN for ")
                    {
                        true => self.unlock(prompt).await,
                        false => Some(self.answer_server(&prompt).await?),
                    };
                    self.ssh.answer(answer.as_ref().map(Secret::expose)).await;
                }
            }
        }
    }

    /// A passphrase or a PIN. One that has worked is not asked for again.
    async fn unlock(&mut self, prompt: String) -> Option<Secret> {
        let Means { host, credentials, keyring, attempt } = self.means;
        let mut answer = lock(&keyring.answers)
            .get(&prompt)
            .cloned()
            .filter(|_| !self.unlocked.contains_key(&prompt));
        if answer.is_none() {
            answer = attempt.pause(credentials.ask(host, &prompt)).await;
        }
        match &answer {
            Some(answer) => _ = self.unlocked.insert(prompt, answer.clone()),
            None => self.notes.push(format!(
                "the question {:?} was skipped: {NOBODY_ANSWERS}, or use ssh-add",
                prompt.trim()
            )),
        }
        answer
    }

    /// Without an answer the login ends, since `ssh` would send an empty one.
    async fn answer_server(&mut self, prompt: &str) -> Result<Secret> {
        let Means { host, credentials, attempt, .. } = self.means;
        let failed = |why: &str| err!(Auth, "the login as {} failed: {why}", host.user);
        if !self.verified {
            return Err(failed(
                "the server wants a password or a code, and the host key is not verified",
            ));
        }
        // The names in it must not be taken for a part of the question.
        let question = match prompt.strip_prefix('(').and_then(|rest| rest.split_once(") ")) {
            Some((_, question)) => question,
            None if prompt.trim_end().ends_with("'s password:") => "password",
            None => "",
        };
        if !asks_for_password(question) {
            self.needs_person = true;
            let answer = attempt.pause(credentials.ask(host, prompt)).await;
            return answer.ok_or_else(|| {
                failed(&format!("the server asks {prompt:?}, and {NOBODY_ANSWERS}"))
            });
        } else if self.password.was_sent {
            return Err(failed("the password was refused"));
        }
        self.partial_successes = lock(&self.ssh.log).partial_successes;
        let password = self.password.take(prompt, attempt).await?;
        password.ok_or_else(|| {
            failed(self.password.missing.as_deref().unwrap_or_default())
                .with_hint(credentials.hint(host))
        })
    }

    fn failure(&mut self, error: Error) -> Error {
        let is_refusal = error.kind() == ErrorKind::Auth
            && lock(&self.ssh.log).partial_successes == self.partial_successes;
        if is_refusal && !self.needs_person {
            self.password.refused();
        }
        self.password.login_failed();
        // A token locks itself after a few wrong PINs.
        lock(&self.means.keyring.answers).retain(|prompt, _| !self.unlocked.contains_key(prompt));
        self.notes.iter().fold(error, |error, note| error.append(format_args!("; {note}")))
    }
}
