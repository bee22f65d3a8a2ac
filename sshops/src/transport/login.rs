//! User authentication: method after method, until the server is content or we run out.

use std::collections::VecDeque;

use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Reply};
use russh::keys::agent::AgentIdentity;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, PublicKey};

use super::identity::{Holder, Identities, Identity, Keyring};
use super::signer::{AgentSigner, Unsigned};
use super::{Attempt, Connection, Greeted};
use crate::config::HostConfig;
use crate::credentials::Credentials;
use crate::error::{Error, ErrorKind, Result, err};
use crate::refusals::Use;
use crate::secret::Secret;
use crate::util::lock;

const MAX_PROMPT_ROUNDS: usize = 16;

/// `None` when nothing was put to the server, or it has hung up.
type Answer = Option<AuthResult>;

impl Greeted {
    pub async fn log_in(
        self,
        host: &HostConfig,
        verified: bool,
        credentials: &Credentials,
        keyring: &Keyring,
        attempt: &Attempt,
    ) -> Result<Connection> {
        let identities = match host.methods.contains(&"publickey") {
            true => Identities::gather(host, self.handle.agent_session_binding(), keyring).await,
            false => Identities::default(),
        };
        let mut login = Login {
            peer: self,
            host,
            verified,
            credentials,
            keyring,
            attempt,
            identities,
            wanted: None,
            tried: Vec::new(),
            password_sent: false,
            stored_password: None,
            typed_password: None,
            needs_person: false,
        };
        match attempt.limit("logging in", login.run()).await {
            Ok(true) => {}
            Ok(false) => return Err(login.failure()),
            Err(error) => {
                return Err(error.append(login.banner()));
            }
        }
        attempt.done(
            "login",
            &format!("{} by {}", host.user, login.tried.last().map_or("none", String::as_str)),
        );
        if let Some(password) = &login.stored_password {
            credentials.refusals.accept(host, Use::Login, password);
        }
        if let Some(password) = login.typed_password {
            credentials.remember(host, password);
        }
        Ok(Connection::new(login.peer, host, verified, login.needs_person))
    }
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
    password_sent: bool,
    stored_password: Option<Secret>,
    typed_password: Option<Secret>,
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
            let had_sent_password = self.password_sent;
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
            if matches!(answer, Some(AuthResult::Failure { partial_success: false, .. }))
                && !had_sent_password
            {
                self.note_refused_password();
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
        Ok(key_first && !self.password_sent && self.none().await)
    }

    /// Unless a code may have been what was wrong, or the password has worked before: then it is
    /// more likely the account that is shut out, and may be let in again.
    fn note_refused_password(&mut self) {
        let (host, refusals) = (self.host, &self.credentials.refusals);
        if let Some(password) = self.stored_password.take()
            && !self.needs_person
            && !refusals.has_worked(host, Use::Login, &password)
        {
            refusals.refuse(host, Use::Login, &password);
        }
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

    async fn offer(&mut self, identity: &Identity) -> Answer {
        let key = match (&identity.holder, &identity.public) {
            (Holder::Memory(key), _) => key.clone(),
            (Holder::Agent(held), Some(public)) => {
                return self.offer_unsigned(identity, public, Some(held)).await.ok()?;
            }
            (Holder::Agent(_), None) => return None,
            (Holder::Locked(path, text), public) => {
                // Nobody is asked for the passphrase of a key that the server does not want.
                if let Some(public) = public
                    && let Ok(answer) = self.offer_unsigned(identity, public, None).await
                {
                    return answer;
                }
                match self
                    .attempt
                    .pause(self.keyring.unlock(path, text, self.host, self.credentials))
                    .await
                {
                    Ok(key) => key,
                    Err(why) => return self.skip(&identity.label, why),
                }
            }
        };
        let hash = self.signature_hash(identity, key.public_key().key_data()).await?;
        let (key, user) = (PrivateKeyWithHashAlg::new(key, hash), &self.host.user);
        self.tried.push(identity.label.clone());
        match identity.certificate.clone() {
            Some(certificate) => {
                self.peer.handle.authenticate_openssh_cert(user, key, certificate).await.ok()
            }
            None => self.peer.handle.authenticate_publickey_direct(user, key).await.ok(),
        }
    }

    /// Asks whether the server wants the key, and only then has it signed. `Err` means that the
    /// server wants it and no signature came.
    async fn offer_unsigned(
        &mut self,
        identity: &Identity,
        public: &KeyData,
        held: Option<&AgentIdentity>,
    ) -> Result<Answer, Unsigned> {
        let Some(hash) = self.signature_hash(identity, public).await else { return Ok(None) };
        let mut signer = AgentSigner {
            agent: self.identities.agent.as_mut().zip(held),
            attempt: self.attempt,
            slow: false,
        };
        let (handle, user) = (&mut self.peer.handle, &self.host.user);
        let answer = match identity.certificate.clone() {
            Some(certificate) => {
                handle.authenticate_certificate_with(user, certificate, hash, &mut signer).await
            }
            None => {
                handle
                    .authenticate_publickey_with(
                        user,
                        PublicKey::new(public.clone(), ""),
                        hash,
                        &mut signer,
                    )
                    .await
            }
        };
        self.needs_person |= signer.slow;
        match &answer {
            Ok(_) => self.tried.push(identity.label.clone()),
            Err(Unsigned) if held.is_some() => {
                _ = self.skip(&identity.label, "the agent would not sign")
            }
            Err(Unsigned) => {}
        }
        answer.map(Some)
    }

    /// The hash to sign with, or `None` if no allowed algorithm fits the key.
    async fn signature_hash(
        &mut self,
        identity: &Identity,
        key: &KeyData,
    ) -> Option<Option<HashAlg>> {
        let allowed = |algorithm: Algorithm| {
            let name = if identity.certificate.is_some() {
                algorithm.to_certificate_type()
            } else {
                algorithm.to_string()
            };
            self.host.user_key_types.contains(&&*name)
        };
        let hash = if key.is_rsa() {
            // A server that names no algorithms predates SHA-2 signatures, or nearly so.
            let hashes = match self.peer.handle.best_supported_rsa_hash().await.ok()? {
                Some(Some(HashAlg::Sha512)) => {
                    vec![Some(HashAlg::Sha512), Some(HashAlg::Sha256), None]
                }
                Some(Some(_)) => vec![Some(HashAlg::Sha256), None],
                Some(None) | None => vec![None, Some(HashAlg::Sha256)],
            };
            hashes.into_iter().find(|&hash| allowed(Algorithm::Rsa { hash }))
        } else {
            allowed(key.algorithm()).then_some(None)
        };
        if hash.is_none() {
            self.skip(&identity.label, "PubkeyAcceptedAlgorithms does not allow its type");
        }
        hash
    }

    /// The password, at most once per login: a second try would only run towards a lock-out.
    async fn take_password(&mut self, prompt: &str) -> Result<Option<Secret>> {
        if self.password_sent {
            return Ok(None);
        }
        let stored = self.attempt.pause(self.credentials.stored(self.host)).await;
        let mut password = stored.map_err(|error| error.with_kind(ErrorKind::Auth))?;
        let refusals = &self.credentials.refusals;
        let refusal = password.as_ref().and_then(|it| refusals.of(self.host, Use::Login, it));
        if refusal.is_some() {
            self.credentials.forget(self.host);
            password = None;
        }
        self.stored_password.clone_from(&password);
        if password.is_none() {
            password = self.attempt.pause(self.credentials.ask(self.host, prompt)).await;
            self.typed_password.clone_from(&password);
        }
        if password.is_none() {
            let why =
                refusal.map_or("there is none".to_owned(), |why| format!("it was refused {why}"));
            self.skip("the password", &format!("{why}; {}", self.credentials.advice(self.host)));
        }
        self.password_sent = password.is_some();
        Ok(password)
    }

    async fn password(&mut self) -> Result<Answer> {
        if !self.verified {
            return Ok(self.skip("the password", "the host key is not verified"));
        }
        let prompt = format!("{}@{}'s password: ", self.host.user, self.host.name);
        let Some(password) = self.take_password(&prompt).await? else { return Ok(None) };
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
                    self.take_password(shown.trim_start()).await?
                } else {
                    self.needs_person = true;
                    self.attempt.pause(self.credentials.ask(self.host, shown.trim_start())).await
                };
                let Some(answer) = answer else {
                    let why = "nobody could answer; use a terminal, or set SSH_ASKPASS";
                    return Ok(self.skip(&format!("the question {:?}", prompt.prompt), why));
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

    fn failure(&mut self) -> Error {
        if self.password_sent {
            self.credentials.forget(self.host);
        }
        let ended = lock(&self.peer.shared.facts).end_reason.clone();
        let user = &self.host.user;
        if let (Some(reason), None) = (&ended, &self.wanted) {
            let error = err!(Connect, "the connection ended while logging in as {user}: {reason}");
            return self.peer.shared.blame_link(error.append(self.banner()));
        }
        let tried =
            if self.tried.is_empty() { "nothing".to_owned() } else { self.tried.join(", ") };
        let wanted = self.wanted.as_deref().unwrap_or_default().join(", ");
        let notes: String =
            self.identities.notes.iter().chain(&ended).map(|note| format!("; {note}")).collect();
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

/// A one-time code or a new password must not get the stored password.
fn asks_for_password(prompt: &str) -> bool {
    let prompt = prompt.to_lowercase();
    let before_name = prompt.split(" for ").next().unwrap_or_default();
    prompt.contains("passwor")
        && !["one-time", "one time", "otp", "code", "token", "new "]
            .iter()
            .any(|word| before_name.contains(word))
}
