//! The settings of one host, typed and expanded.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::algorithms::{CIPHERS, KEY_EXCHANGES, KEY_TYPES, MACS};
use super::keys::InMemory;
use super::keywords;
use super::syntax::Directive;
use super::tokens::{Local, Tokens};
use super::values::{Values, parse_flag};
use crate::destination::parse_port;
use crate::error::{Result, bail};
use crate::pattern;
use crate::sys::account::system_ssh_dir;

const DEFAULT_KEYS: [&str; 5] =
    ["id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Proxy {
    Direct,
    /// The comma list of hops.
    Jump(String),
    Command {
        written: String,
        expanded: String,
        passes_fd: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Strictness {
    Yes,
    Ask,
    AcceptNew,
    No,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeyFile {
    written: String,
    pub path: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostConfig {
    /// As given, without user and port.
    pub name: String,
    /// A plain alias from the config, with nothing that sends it elsewhere or as someone else.
    pub as_configured: bool,
    /// Set for a host built in code.
    pub in_memory: Option<InMemory>,
    /// An alias that the name may be a slip for.
    pub near_alias: Option<String>,
    /// The `-F` and `-o` flags that resolve the host in the same way.
    pub ssh_flags: String,
    pub hostname: String,
    pub user: String,
    pub port: u16,
    pub proxy: Proxy,
    pub address_family: &'static str,
    pub bind_address: Option<IpAddr>,
    pub connect_timeout: Option<Duration>,
    pub alive_interval: Option<Duration>,
    pub alive_count: u32,
    pub compression: bool,
    pub key_exchanges: Vec<&'static str>,
    pub ciphers: Vec<&'static str>,
    pub macs: Vec<&'static str>,
    pub host_key_types: Vec<&'static str>,

    pub host_key_alias: Option<String>,
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    pub hash_known_hosts: bool,
    pub strictness: Strictness,
    pub trust_localhost: bool,

    /// The login methods that are switched on, in the order to try them.
    pub methods: Vec<&'static str>,
    pub batch_mode: bool,
    pub identity_files: Vec<KeyFile>,
    pub default_identities: bool,
    pub certificate_files: Vec<KeyFile>,
    pub identities_only: bool,
    pub user_key_types: Vec<&'static str>,
    /// The agent's socket, or why there is none.
    pub agent: Result<PathBuf, String>,
    pub forward_agent: Option<PathBuf>,
    pub set_env: Vec<(String, String)>,
    pub send_env: Vec<String>,
}

impl HostConfig {
    pub(super) fn new(values: &Values, local: &Local) -> Result<Self> {
        let off = |directive: &Directive| directive.args[0].eq_ignore_ascii_case("none");
        if let Some(refused) =
            keywords::refused().filter_map(|keyword| values.first(keyword)).find(|d| !off(d))
        {
            let keyword = refused.keyword;
            return Err(refused.origin.error(format!(
                "{keyword} {} applies to {}, and sshops cannot connect under it. Limit it to \
                 other hosts, or pass -o {keyword}=none",
                refused.rest, values.name
            )));
        }
        let (hostname, user, port) = address(values, local)?;
        let mut tokens = values.tokens(local)?;
        if let Some(remote) = &mut tokens.remote {
            remote.user.clone_from(&user);
        }
        let paths = |keyword, defaults: [PathBuf; 2]| match values.first(keyword) {
            None => Ok(defaults.to_vec()),
            Some(directive) if off(directive) => Ok(Vec::new()),
            Some(directive) => {
                directive.args.iter().map(|arg| path(&tokens, directive, arg)).collect()
            }
        };
        let ssh_dir = local.home.join(".ssh");
        let default_identities = values.first("IdentityFile").is_none();
        let default_key =
            |name| KeyFile { written: format!("~/.ssh/{name}"), path: ssh_dir.join(name) };
        let agent = agent_socket(&tokens, values.first("IdentityAgent"))?;
        let forward_agent =
            match values.word("ForwardAgent")?.map(|word| parse_flag(&word.to_ascii_lowercase())) {
                None | Some(Some(false)) => None,
                Some(Some(true)) => agent.clone().ok(),
                Some(None) => agent_socket(&tokens, values.first("ForwardAgent"))?.ok(),
            };
        let family = |word: &str| ["any", "inet", "inet6"].into_iter().find(|name| *name == word);
        Ok(Self {
            name: values.name.clone(),
            as_configured: false,
            in_memory: None,
            near_alias: None,
            ssh_flags: String::new(),
            hostname,
            user,
            port,
            proxy: proxy(values, &tokens)?,
            address_family: values
                .parsed("AddressFamily", "any, inet or inet6", family)?
                .unwrap_or("any"),
            bind_address: values
                .parsed("BindAddress", "an IP address", |word| word.parse().ok())?,
            connect_timeout: values
                .parsed("ConnectTimeout", "a time in seconds", parse_time)?
                .filter(|time| !time.is_zero()),
            alive_interval: values.parsed(
                "ServerAliveInterval",
                "a time in seconds",
                parse_time,
            )?,
            alive_count: values
                .parsed("ServerAliveCountMax", "a number", |word| word.parse().ok())?
                .unwrap_or(3),
            compression: values.flag("Compression", false)?,
            key_exchanges: KEY_EXCHANGES.select(values.first("KexAlgorithms"))?,
            ciphers: CIPHERS.select(values.first("Ciphers"))?,
            macs: MACS.select(values.first("MACs"))?,
            host_key_types: KEY_TYPES.select(values.first("HostKeyAlgorithms"))?,
            host_key_alias: values.word("HostKeyAlias")?.map(str::to_ascii_lowercase),
            user_known_hosts: paths(
                "UserKnownHostsFile",
                ["known_hosts", "known_hosts2"].map(|name| ssh_dir.join(name)),
            )?,
            global_known_hosts: paths(
                "GlobalKnownHostsFile",
                ["ssh_known_hosts", "ssh_known_hosts2"].map(|name| system_ssh_dir().join(name)),
            )?,
            hash_known_hosts: values.flag("HashKnownHosts", false)?,
            strictness: values
                .parsed("StrictHostKeyChecking", "yes, no, ask or accept-new", parse_strictness)?
                .unwrap_or(Strictness::Ask),
            trust_localhost: values.flag("NoHostAuthenticationForLocalhost", false)?,
            methods: methods(values)?,
            batch_mode: values.flag("BatchMode", false)?,
            identity_files: match default_identities {
                true => DEFAULT_KEYS.map(default_key).to_vec(),
                false => key_files(&tokens, values.all("IdentityFile"))?,
            },
            default_identities,
            certificate_files: key_files(&tokens, values.all("CertificateFile"))?,
            identities_only: values.flag("IdentitiesOnly", false)?,
            user_key_types: KEY_TYPES.select(values.first("PubkeyAcceptedAlgorithms"))?,
            agent,
            forward_agent,
            set_env: set_env(values, &tokens)?,
            send_env: send_env(values),
        })
    }

    /// Tells logins apart, so that a password never serves another one.
    pub fn login_id(&self) -> String {
        format!("{} {}@{}:{} {:?}", self.name, self.user, self.hostname, self.port, self.proxy)
    }

    /// The variables to pass to each session.
    pub fn environment(&self) -> Vec<(String, String)> {
        let ours = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let sent =
            ours.filter(|(name, _)| self.send_env.iter().any(|glob| pattern::matches(glob, name)));
        sent.chain(self.set_env.iter().cloned()).collect()
    }

    /// The settings as `ssh -G` names and spells them.
    pub fn lines(&self) -> Vec<(String, String)> {
        let mut lines = Vec::new();
        let mut add = |key: &str, value: &dyn std::fmt::Display| {
            lines.push((key.to_owned(), value.to_string()))
        };
        let yes = |flag: bool| if flag { "yes" } else { "no" };
        let joined = |paths: &[PathBuf]| match paths {
            [] => "none".to_owned(),
            _ => paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(" "),
        };
        add("host", &self.name);
        add("user", &self.user);
        add("hostname", &self.hostname);
        add("port", &self.port);
        match &self.proxy {
            Proxy::Direct => {}
            Proxy::Jump(hops) => add("proxyjump", hops),
            Proxy::Command { written, passes_fd, .. } => {
                add("proxycommand", written);
                add("proxyusefdpass", &yes(*passes_fd));
            }
        }
        add("addressfamily", &self.address_family);
        self.bind_address.iter().for_each(|address| add("bindaddress", address));
        add(
            "connecttimeout",
            &self.connect_timeout.map_or("none".to_owned(), |time| time.as_secs().to_string()),
        );
        self.alive_interval.iter().for_each(|time| add("serveraliveinterval", &time.as_secs()));
        add("serveralivecountmax", &self.alive_count);
        add("compression", &yes(self.compression));
        add("kexalgorithms", &self.key_exchanges.join(","));
        add("ciphers", &self.ciphers.join(","));
        add("macs", &self.macs.join(","));
        add("hostkeyalgorithms", &self.host_key_types.join(","));
        self.host_key_alias.iter().for_each(|alias| add("hostkeyalias", alias));
        add("userknownhostsfile", &joined(&self.user_known_hosts));
        add("globalknownhostsfile", &joined(&self.global_known_hosts));
        add("hashknownhosts", &yes(self.hash_known_hosts));
        let strictness = match self.strictness {
            Strictness::Yes => "true",
            Strictness::Ask => "ask",
            Strictness::AcceptNew => "accept-new",
            Strictness::No => "false",
        };
        add("stricthostkeychecking", &strictness);
        add("preferredauthentications", &self.methods.join(","));
        add("batchmode", &yes(self.batch_mode));
        self.identity_files.iter().for_each(|file| add("identityfile", &file.written));
        self.certificate_files.iter().for_each(|file| add("certificatefile", &file.written));
        add("identitiesonly", &yes(self.identities_only));
        add("pubkeyacceptedalgorithms", &self.user_key_types.join(","));
        self.agent.iter().for_each(|socket| add("identityagent", &socket.display()));
        add("forwardagent", &yes(self.forward_agent.is_some()));
        self.send_env.iter().for_each(|glob| add("sendenv", glob));
        self.set_env
            .iter()
            .for_each(|(name, value)| add("setenv", &format_args!("{name}={value}")));
        lines
    }
}

/// The host name, user and port.
pub(super) fn address(values: &Values, local: &Local) -> Result<(String, String, u16)> {
    let user = match values.first("User") {
        Some(directive) => values
            .tokens(local)?
            .text(directive.single()?)
            .map_err(|why| directive.origin.error(why))?,
        None if local.user().is_empty() => bail!(
            Config,
            "this account has no user name. Set User in the SSH config, or write user@host"
        ),
        None => local.user().to_owned(),
    };
    Ok((values.hostname()?, user, values.parsed("Port", "1 to 65535", parse_port)?.unwrap_or(22)))
}

fn path(tokens: &Tokens<'_>, directive: &Directive, text: &str) -> Result<PathBuf> {
    tokens.path(text).map(PathBuf::from).map_err(|why| directive.origin.error(why))
}

fn key_files(tokens: &Tokens<'_>, directives: &[Directive]) -> Result<Vec<KeyFile>> {
    let mut files = Vec::new();
    for directive in directives {
        let written = directive.single()?;
        let file = KeyFile { written: written.to_owned(), path: path(tokens, directive, written)? };
        if !written.eq_ignore_ascii_case("none") && !files.contains(&file) {
            files.push(file);
        }
    }
    Ok(files)
}

fn agent_socket(
    tokens: &Tokens<'_>,
    directive: Option<&Directive>,
) -> Result<Result<PathBuf, String>> {
    let variable = |name: &str| {
        let socket = std::env::var_os(name).filter(|socket| !socket.is_empty());
        Ok(socket.map(PathBuf::from).ok_or(format!("{name} is not set")))
    };
    let Some(directive) = directive else { return variable("SSH_AUTH_SOCK") };
    match directive.single()? {
        "none" => Ok(Err("IdentityAgent is none".to_owned())),
        "SSH_AUTH_SOCK" => variable("SSH_AUTH_SOCK"),
        text if text.starts_with('$') && !text.starts_with("${") => variable(&text[1..]),
        text => path(tokens, directive, text).map(Ok),
    }
}

fn proxy(values: &Values, tokens: &Tokens<'_>) -> Result<Proxy> {
    let Some(directive) = values.proxy() else { return Ok(Proxy::Direct) };
    let expand = |text| tokens.command(text).map_err(|why| directive.origin.error(why));
    Ok(match directive.keyword {
        "ProxyJump" => Proxy::Jump(expand(directive.single()?)?),
        _ => Proxy::Command {
            written: directive.rest.clone(),
            expanded: expand(&directive.rest)?,
            passes_fd: values.flag("ProxyUseFdpass", false)?,
        },
    })
}

fn methods(values: &Values) -> Result<Vec<&'static str>> {
    let pubkey =
        |word: &str| parse_flag(word).or(matches!(word, "unbound" | "host-bound").then_some(true));
    let known = [
        ("publickey", values.parsed("PubkeyAuthentication", "yes or no", pubkey)?.unwrap_or(true)),
        ("keyboard-interactive", values.flag("KbdInteractiveAuthentication", true)?),
        ("password", values.flag("PasswordAuthentication", true)?),
    ];
    let order = values
        .word("PreferredAuthentications")?
        .unwrap_or("publickey,keyboard-interactive,password");
    let enabled =
        |wanted| known.iter().find(|&&(name, on)| on && name == wanted).map(|&(name, _)| name);
    Ok(order.split(',').filter_map(enabled).collect())
}

fn set_env(values: &Values, tokens: &Tokens<'_>) -> Result<Vec<(String, String)>> {
    let Some(directive) = values.first("SetEnv") else { return Ok(Vec::new()) };
    let mut pairs: Vec<(String, String)> = Vec::new();
    for arg in &directive.args {
        let (name, value) = arg.split_once('=').ok_or_else(|| directive.invalid("NAME=value"))?;
        if pairs.iter().all(|(known, _)| known != name) {
            // OpenSSH expands these only since 10.0, so a stray % in an older file stays as it is.
            pairs.push((name.to_owned(), tokens.text(value).unwrap_or_else(|_| value.to_owned())));
        }
    }
    Ok(pairs)
}

fn send_env(values: &Values) -> Vec<String> {
    let mut globs: Vec<String> = Vec::new();
    for arg in values.all("SendEnv").iter().flat_map(|directive| &directive.args) {
        match arg.strip_prefix('-') {
            Some(removed) => globs.retain(|glob| !pattern::matches(removed, glob)),
            None => globs.push(arg.clone()),
        }
    }
    globs
}

fn parse_strictness(word: &str) -> Option<Strictness> {
    match word {
        "ask" => Some(Strictness::Ask),
        "accept-new" => Some(Strictness::AcceptNew),
        "off" => Some(Strictness::No),
        _ => parse_flag(word).map(|on| if on { Strictness::Yes } else { Strictness::No }),
    }
}

/// `90`, `1m30s`, `1m30` or `none`.
fn parse_time(word: &str) -> Option<Duration> {
    let unit = if word.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    let time = if word == "none" {
        Some(Duration::ZERO)
    } else {
        humantime::parse_duration(&format!("{word}{unit}")).ok()
    };
    time.filter(|time| time.as_secs() <= i32::MAX as u64)
}
