//! Hosts that a program describes itself.

use std::fmt;
use std::sync::Arc;

use super::host_config::{HostConfig, Proxy, Strictness};
use super::keys::{InMemory, Pin, PrivateKey};
use super::route::Route;
use super::syntax::Directive;
use super::tokens::Local;
use super::transport::Transport;
use super::values::Values;
use crate::destination::Destination;
use crate::error::{Result, bail, err};
use crate::secret::Secret;

/// A host built in code. It needs no file, and uses no SSH config, known_hosts, key file or agent.
///
/// Give it to [`ClientBuilder::hosts`](crate::ClientBuilder::hosts) or
/// [`Client::add_host`](crate::Client::add_host). Its name then works as an alias does, in patterns
/// and policies too.
///
/// ```no_run
/// # async fn run(key_text: &str) -> sshops::Result<()> {
/// use sshops::{Client, HostSpec, PrivateKey, Secret};
///
/// let key = PrivateKey::parse(key_text)?;
/// let gate = HostSpec::new("gate", "ops", "gate.example.com")
///     .key(key.clone())
///     .host_key("SHA256:n4bQgYhMfWWaL+qgxVrQFaO/TxsrC4Is0V1sFbDwCgg");
/// let db = HostSpec::new("db", "deploy", "10.0.0.5")
///     .key(key)
///     .password(Secret::new("for sudo"))
///     .host_key("SHA256:YDA64iuZiGG847KPM+7BvnWKITyGyTwHbb6fVYwRx1I")
///     .jump(gate);
///
/// let client = Client::builder().hosts([db]).build()?;
/// client.host("db").await?.shell("id").sudo().await?.check()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct HostSpec {
    name: String,
    user: String,
    address: String,
    port: u16,
    keys: Vec<PrivateKey>,
    password: Option<Secret>,
    /// `None` stands for text that is no key. It is not kept, as it may be a secret given by mistake.
    host_keys: Vec<Option<Pin>>,
    jump: Option<Box<HostSpec>>,
}

impl HostSpec {
    /// A host called `name`, where `user` logs in at `address`: a DNS name or an IP address.
    pub fn new(
        name: impl Into<String>,
        user: impl Into<String>,
        address: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            user: user.into(),
            address: address.into(),
            port: 22,
            keys: Vec::new(),
            password: None,
            host_keys: Vec::new(),
            jump: None,
        }
    }

    /// The SSH port. The default is 22.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Adds a key to log in with. Keys are tried in order, and before the password.
    pub fn key(mut self, key: PrivateKey) -> Self {
        self.keys.push(key);
        self
    }

    /// The password for the login and for sudo. It is sent only once the host key has matched.
    pub fn password(self, password: Secret) -> Self {
        Self { password: Some(password), ..self }
    }

    /// Adds a host key to trust: a public key line such as `ssh-ed25519 AAAA…`, or a fingerprint
    /// such as `SHA256:…`.
    ///
    /// Nobody logs in to a host that shows none of its keys. For a host with no key given,
    /// [`Host::host_key`](crate::Host::host_key) fetches the one to compare.
    pub fn host_key(mut self, key: impl AsRef<str>) -> Self {
        self.host_keys.push(Pin::parse(key.as_ref()));
        self
    }

    /// Connects through `jump`, which may have a jump host of its own.
    pub fn jump(self, jump: HostSpec) -> Self {
        Self { jump: Some(Box::new(jump)), ..self }
    }

    /// `options` tune the connection. They cannot change where it leads, as whom, or what it trusts.
    pub(super) fn into_route(self, options: &[Directive], local: &Local) -> Result<Arc<Route>> {
        let name = self.name.clone();
        self.route(options, local).map_err(|error| error.context(format_args!("the host {name:?}")))
    }

    fn route(self, options: &[Directive], local: &Local) -> Result<Arc<Route>> {
        self.validate()?;
        let host_keys = self.host_keys.into_iter().collect::<Option<_>>().ok_or_else(|| {
            err!(
                InvalidInput,
                "a host key must be one public key line, such as `ssh-ed25519 AAAA…`, or a \
                 fingerprint, such as `SHA256:…`"
            )
        })?;
        // As in `ssh`, options do not apply to a jump host.
        let via = self.jump.map(|jump| jump.into_route(&[], local)).transpose()?;
        let proxy = via.as_ref().map_or(Proxy::Direct, |via| match &via.host.proxy {
            Proxy::Jump(earlier) => Proxy::Jump(format!("{earlier},{}", via.label)),
            _ => Proxy::Jump(via.label.clone()),
        });
        let mut values = Values::new(&self.name);
        values.add(&Directive::given("User", &self.user.replace('%', "%%")));
        options.iter().for_each(|option| values.add(option));
        let host = HostConfig {
            as_configured: true,
            in_memory: Some(InMemory { keys: self.keys, password: self.password, host_keys }),
            hostname: self.address,
            port: self.port,
            proxy,
            transport: Transport::Builtin,
            control_path: None,
            known_hosts_command: None,
            host_key_alias: None,
            user_known_hosts: Vec::new(),
            global_known_hosts: Vec::new(),
            strictness: Strictness::Yes,
            trust_localhost: false,
            identity_files: Vec::new(),
            certificate_files: Vec::new(),
            agent: Err("the host is built in code".to_owned()),
            forward_agent: None,
            ..HostConfig::new(&values, local)?
        };
        Ok(Arc::new(Route { label: self.name, host, via }))
    }

    fn validate(&self) -> Result<()> {
        let is_plain = |text: &str| Destination::parse(text).is_ok_and(|plain| plain.name == text);
        if !is_plain(&self.name) {
            bail!(InvalidInput, "a name is one word, without a user, a port or a wildcard");
        }
        if !is_plain(&self.address) {
            bail!(
                InvalidInput,
                "the address must be a DNS name or an IP address, without a user, brackets or a \
                 port. The port is set apart"
            );
        }
        if self.user.is_empty() || self.user.contains(char::is_control) {
            bail!(InvalidInput, "the user must not be empty or hold a control character");
        }
        if self.port == 0 {
            bail!(InvalidInput, "the port must be 1 to 65535");
        }
        // sudo reads one line, and would count each further one as a wrong try.
        let is_one_line = |secret: &Secret| !secret.expose().contains(['\n', '\r', '\0']);
        if !self.password.iter().all(is_one_line) {
            bail!(InvalidInput, "the password holds a line break or a NUL. Trim it");
        }
        Ok(())
    }
}

impl fmt::Debug for HostSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostSpec")
            .field("name", &self.name)
            .field("user", &self.user)
            .field("address", &self.address)
            .field("port", &self.port)
            .field("jump", &self.jump)
            .finish_non_exhaustive()
    }
}
