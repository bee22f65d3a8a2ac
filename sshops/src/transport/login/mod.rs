//! User authentication: method after method, until the server is content or we run out.

mod keys;

use std::collections::VecDeque;
use std::time::Duration;

use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Reply};
use tokio::time::{Instant, timeout};

use super::identity::{Identities, Keyring};
use super::password::{NOBODY_ANSWERS, Password, asks_for_password};
use super::{Accepted, Attempt, Connection, Failure, Greeted, openssh};
use crate::config::HostConfig;
use crate::credentials::Credentials;
use crate::error::{Error, Result, err};
use crate::text;
use crate::util::lock;

const MAX_PROMPT_ROUNDS: usize = 16;
/// A login that takes longer probably waits for a person.
const APPROVAL_WAIT: Duration = Duration::from_secs(3);

/// `None` when nothing was put to the server, or it has hung up.
type Answer = Option<AuthResult>;

/// What a login needs besides the connection.
#[derive(Clone, Copy)]
pub(crate) struct Means<'a> {
    pub host: &'a HostConfig,
    pub credentials: &'a Credentials,
    pub keyring: &'a Keyring,
    pub attempt: &'a Attempt,
}

impl Greeted {
    pub async fn log_in(self, key: Accepted, means: Means<'_>) -> Result<Connection, Failure> {
        let Means { host, credentials, keyring, attempt } = means;
        let identities = match host.methods.contains(&"publickey") {
            true => Identities::gather(host, self.handle.agent_session_binding(), keyring).await,
            false => Identities::default(),
        };
        let (shared, started) = (self.shared.clone(), Instant::now());
        let mut login = Login {
            peer: self,
            host,
            verified: key.verified,
            credentials,
            keyring,
            attempt,
            identities,
            wanted: None,
            tried: Vec::new(),
            password: Password::new(host, credentials),
            needs_person: false,
        };
        let banner = || lock(&shared.facts).banner.clone();
        match attempt.limit_login(showing_banner(host, banner, login.run())).await {
            Ok(true) => {}
            Ok(false) => {
                login.password.login_failed();
                let error = login.failure();
                return Err(match login.lack() {
                    Some(what) => Failure::Lacks { what, error },
                    None => error.into(),
                });
            }
            Err(error) => return Err(error.append(login.banner()).into()),
        }
        attempt.done(
            "login",
            &format!("{} by {}", host.user, login.tried.last().map_or("none", String::as_str)),
        );
        login.password.login_worked();
        let was_approved = started.elapsed() > APPROVAL_WAIT && !banner().is_empty();
        Ok(Connection::direct(login.peer, host, key, login.needs_person || was_approved))
    }
}

/// Runs `login`. If it waits, the person is shown the banner, where some servers put a link to
/// approve it at.
pub(super) async fn showing_banner<T>(
    host: &HostConfig,
    banner: impl Fn() -> String,
    login: impl Future<Output = T>,
) -> T {
    let mut login = std::pin::pin!(login);
    if let Ok(done) = timeout(APPROVAL_WAIT, &mut login).await {
        return done;
    }
    let banner = banner();
    if !banner.is_empty() {
        tracing::warn!(
            "{}: the login waits. The server says: {}",
            host.name,
            text::printable(&banner)
        );
    }
    login.await
}

struct Login<'a> {
    peer: Greeted,
    host: &'a HostConfig,
    verified: bool,
    credentials: &'a Credentials,
    keyring: &'a Keyring,
    attempt: &'a Attempt,
    identities: Identities,
    /// The methods that can continue, once the server has said.
    wanted: Option<Vec<&'static str>>,
    tried: Vec<String>,
    password: Password<'a>,
    /// Logging in again would take another code or touch.
    needs_person: bool,
}

impl Login<'_> {
    async fn run(&mut self) -> Result<bool> {
        // Starting with a key saves a round trip, and OpenSSH answers it as it answers `none`.
        // Other servers may admit by `none` alone.
        let openssh = lock(&self.peer.shared.facts).software.contains("OpenSSH");
        let mut keys = VecDeque::from(self.identities.list.clone());
        let key_first =
            openssh && !keys.is_empty() && self.host.methods.first() == Some(&"publickey");
        if !key_first && self.none().await {
            return Ok(true);
        }
        let mut spent = Vec::new();
        let mut refused = Vec::new();
        while !self.peer.shared.ended.is_cancelled() {
            let usable = |method: &&&str| {
                !spent.contains(*method)
                    && self.wanted.as_ref().is_none_or(|wanted| wanted.contains(method))
            };
            let Some(&method) = self.host.methods.iter().find(usable) else { break };
            if method != "publickey" && self.ssh_goes_first().await {
                return Ok(false);
            }
            let had_sent_password = self.password.was_sent;
            let answer = match (method, keys.front().cloned()) {
                ("publickey", Some(key)) => {
                    keys.pop_front();
                    let answer = self.offer(&key).await;
                    if matches!(answer, Some(AuthResult::Failure { partial_success: false, .. })) {
                        refused.push(key);
                    }
                    answer
                }
                ("publickey", None) if self.wanted.is_none() => {
                    spent.push(method);
                    self.peer.handle.authenticate_none(&self.host.user).await.ok()
                }
                ("publickey", None) => {
                    spent.push(method);
                    continue;
                }
                ("password", _) => {
                    spent.push(method);
                    self.password().await?
                }
                _ => {
                    spent.push(method);
                    match self.keyboard_interactive().await? {
                        // The server still waits for answers, so nothing else can follow.
                        None => return Ok(false),
                        answer => answer,
                    }
                }
            };
            // With a code, it is not clear which of the two was wrong.
            if matches!(answer, Some(AuthResult::Failure { partial_success: false, .. }))
                && !had_sent_password
                && !self.needs_person
            {
                self.password.refused();
            }
            match answer {
                Some(AuthResult::Success) => return Ok(true),
                Some(AuthResult::Failure { remaining_methods, partial_success })
                    if !remaining_methods.is_empty() =>
                {
                    self.wanted = Some(remaining_methods.iter().map(<&str>::from).collect());
                    if let Some(last) = self.tried.last_mut().filter(|_| partial_success) {
                        last.push_str(" (accepted, but not enough)");
                        // A key that came too early may be what the server wants next.
                        refused.drain(..).rev().for_each(|key| keys.push_front(key));
                        spent.retain(|method| *method != "publickey");
                    }
                }
                _ => {}
            }
        }
        Ok(key_first && !self.password.was_sent && self.none().await)
    }

    fn wants(&self, method: &str) -> bool {
        self.wanted.as_ref().is_some_and(|wanted| wanted.contains(&method))
    }

    /// What `ssh` could try and we cannot.
    fn lack(&self) -> Option<String> {
        if self.password.was_sent {
            return None;
        } else if lock(&self.peer.shared.facts).unreadable {
            return Some("a message from the server that is not UTF-8".to_owned());
        }
        let key = self.identities.for_ssh.clone().filter(|_| self.wants("publickey"));
        let method = self.host.for_ssh.methods.iter().find(|method| self.wants(method));
        key.or(method.map(|method| format!("the login method {method}")))
    }

    /// Whether `ssh` may get in without the password that we would send or ask for next.
    async fn ssh_goes_first(&self) -> bool {
        // Some systems switch Kerberos on for everyone, ticket or not.
        let only_kerberos =
            self.identities.for_ssh.is_none() && !self.host.for_ssh.methods.contains(&"hostbased");
        self.lack().is_some()
            && self.host.transport.ssh_version().await.is_ok()
            && (!only_kerberos || openssh::may_have_ticket().await)
    }

    async fn none(&mut self) -> bool {
        match self.peer.handle.authenticate_none(&self.host.user).await {
            Ok(AuthResult::Success) => {
                self.tried.clear();
                return true;
            }
            Ok(AuthResult::Failure { remaining_methods, .. }) if !remaining_methods.is_empty() => {
                self.wanted = Some(remaining_methods.iter().map(<&str>::from).collect());
            }
            _ => {}
        }
        false
    }

    fn skip(&mut self, what: &str, why: &str) -> Answer {
        self.identities.notes.push(format!("{what} was skipped: {why}"));
        None
    }

    async fn password(&mut self) -> Result<Answer> {
        if !self.verified {
            return Ok(self.skip("the password", "the host key is not verified"));
        }
        let prompt = format!("{}@{}'s password: ", self.host.user, self.host.name);
        let Some(password) = self.password.take(&prompt, self.attempt).await? else {
            return Ok(None);
        };
        self.tried.push("password".to_owned());
        Ok(self.peer.handle.authenticate_password(&self.host.user, password.expose()).await.ok())
    }

    async fn keyboard_interactive(&mut self) -> Result<Answer> {
        if !self.verified {
            return Ok(self.skip("keyboard-interactive", "the host key is not verified"));
        }
        self.tried.push("keyboard-interactive".to_owned());
        let mut reply =
            self.peer.handle.authenticate_keyboard_interactive_start(&self.host.user, None).await;
        for _ in 0..MAX_PROMPT_ROUNDS {
            let (instructions, prompts) = match reply {
                Ok(Reply::Success) => return Ok(Some(AuthResult::Success)),
                Ok(Reply::Failure { remaining_methods, partial_success }) => {
                    return Ok(Some(AuthResult::Failure { remaining_methods, partial_success }));
                }
                Ok(Reply::InfoRequest { instructions, prompts, .. })
                    if prompts.len() <= MAX_PROMPT_ROUNDS =>
                {
                    (instructions, prompts)
                }
                _ => break,
            };
            let mut answers = Vec::new();
            for prompt in prompts {
                let shown = format!(
                    "{instructions}\n({}@{}) {}",
                    self.host.user, self.host.name, prompt.prompt
                );
                let answer = if !prompt.echo && asks_for_password(&prompt.prompt) {
                    self.password.take(shown.trim_start(), self.attempt).await?
                } else {
                    self.needs_person = true;
                    self.attempt.pause(self.credentials.ask(self.host, shown.trim_start())).await
                };
                let Some(answer) = answer else {
                    return Ok(
                        self.skip(&format!("the question {:?}", prompt.prompt), NOBODY_ANSWERS)
                    );
                };
                answers.push(answer.expose().to_owned());
            }
            reply = self.peer.handle.authenticate_keyboard_interactive_respond(answers).await;
        }
        Ok(None)
    }

    /// Some servers put a login link there.
    fn banner(&self) -> String {
        match &*lock(&self.peer.shared.facts).banner {
            "" => String::new(),
            banner => format!(". The server said: {banner}"),
        }
    }

    fn failure(&self) -> Error {
        let ended = lock(&self.peer.shared.facts).end_reason.clone();
        let user = &self.host.user;
        if let (Some(reason), None) = (&ended, &self.wanted) {
            let error = err!(Connect, "the connection ended while logging in as {user}: {reason}");
            return self.peer.shared.blame_link(error.append(self.banner()));
        }
        let tried =
            if self.tried.is_empty() { "nothing".to_owned() } else { self.tried.join(", ") };
        let wanted = self.wanted.as_deref().unwrap_or_default().join(", ");
        let notes: String = self
            .identities
            .notes
            .iter()
            .chain(&self.password.missing)
            .chain(&ended)
            .map(|note| format!("; {note}"))
            .collect();
        let advice = match ended.is_some_and(|reason| reason.contains("Too many")) {
            _ if self.host.in_memory.is_some() => {
                "Check the user, key and password of the HostSpec, and authorized_keys on the host"
            }
            true => "Set IdentitiesOnly yes and an IdentityFile for this host",
            false => {
                "Check User and IdentityFile in the SSH config, and authorized_keys on the host"
            }
        };
        err!(
            Auth,
            hint = self.credentials.hint(self.host).filter(|_| notes.contains("the password")),
            "the login as {user} failed. Tried: {tried}. The server wants: {wanted}{notes}. \
             {advice}{}",
            self.banner()
        )
    }
}
