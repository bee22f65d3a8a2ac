//! The key exchange.

use std::io;
use std::sync::Arc;

use russh::client::{Config, GexParams, Handle};
use russh::keys::Algorithm;
use russh::{AlgorithmKind, Preferred, SshId, cipher, compression, kex, mac};
use tokio_util::sync::DropGuard;

use super::handler::{Handler, Listeners, describe};
use super::proxy::ProxyStderr;
use super::shared::Shared;
use super::wire::Wire;
use super::{Attempt, Failure, Link};
use crate::config::{HostConfig, is_built_in};
use crate::error::{Error, Result, err};
use crate::known_hosts::{KnownHosts, ServerKey, Verdict};
use crate::util::lock;

/// A connection whose server has shown its key. Nobody has judged the key or logged in.
pub(crate) struct Greeted {
    pub(super) handle: Handle<Handler>,
    pub(super) shared: Arc<Shared>,
    pub(super) listeners: Listeners,
    pub(super) end_on_drop: DropGuard,
    pub key: ServerKey,
}

impl Greeted {
    /// The server's version line.
    pub fn software(&self) -> String {
        lock(&self.shared.facts).software.clone()
    }
}

/// `window` is what each channel may hold unread.
pub(crate) async fn greet(
    link: Link,
    host: &HostConfig,
    known: &KnownHosts,
    window: u32,
    attempt: &Attempt,
) -> Result<Greeted, Failure> {
    let (shared, listeners) = (Shared::new(), Listeners::default());
    let end_on_drop = shared.ended.clone().drop_guard();
    let proxy_stderr = link.proxy.as_ref().map(|proxy| proxy.stderr.clone());
    let wire = Wire::new(link, shared.pulse.clone(), shared.ended.clone());
    let exchange = russh::client::connect_stream(
        Arc::new(config(host, known, window)),
        wire,
        Handler { shared: shared.clone(), listeners: listeners.clone() },
    );
    let (mut turned_away, mut lack) = (false, None);
    let result = attempt.limit("waiting for the SSH handshake", async {
        exchange.await.map_err(|error| {
            turned_away = match &error {
                russh::Error::IO(error) => error.kind() != io::ErrorKind::InvalidData,
                other => matches!(other, russh::Error::Disconnect),
            };
            lack = what_we_lack(&error);
            let explained = explain(&error);
            match error {
                russh::Error::IO(source) => explained.with_source(source),
                source => explained.with_source(source),
            }
        })
    });
    let result = result.await.and_then(|handle| {
        let facts = lock(&shared.facts);
        attempt.done(
            "handshake",
            &format!("{}; {}; by the built-in client", facts.software, facts.algorithms),
        );
        Ok((
            handle,
            facts.key.clone().ok_or_else(|| err!(Connect, "the server showed no host key"))?,
        ))
    });
    match (result, lack) {
        (Ok((handle, key)), _) => Ok(Greeted { handle, shared, listeners, end_on_drop, key }),
        (Err(error), Some(what)) => Err(Failure::Lacks { what, error }),
        (Err(error), None) => Err(link_failure(error, turned_away, proxy_stderr).await),
    }
}

/// A pinned fingerprint does not say its key's type, so the server may have shown another of its
/// keys. This asks for each in turn. If none is pinned, the first stands.
pub(crate) async fn find_pinned_key<F: Future<Output = Result<Greeted, Failure>>>(
    known: &KnownHosts,
    greet: impl Fn(KnownHosts) -> F,
) -> Result<Greeted, Failure> {
    let first = greet(known.clone()).await?;
    let mut next = known.preferring_another_type(&first.key);
    while let Some(known) = next {
        let greeted = greet(known.clone()).await?;
        if matches!(known.verdict(&greeted.key), Verdict::Trusted) {
            return Ok(greeted);
        }
        next = known.preferring_another_type(&greeted.key);
    }
    Ok(first)
}

/// What in a failed handshake `ssh` may cope with.
fn what_we_lack(error: &russh::Error) -> Option<String> {
    use russh::Error::*;
    match error {
        NoCommonAlgo { theirs, .. } => {
            let is_extension =
                |name: &str| name.starts_with("ext-info-") || name.starts_with("kex-strict-");
            let lacked = theirs.iter().filter(|name| !is_built_in(name) && !is_extension(name));
            let lacked = Vec::from_iter(lacked.map(String::as_str)).join(",");
            (!lacked.is_empty()).then(|| format!("the server wants {lacked}"))
        }
        IO(_) | Disconnect | HUP | Version | WrongServerSig => None,
        other => Some(format!("a handshake that failed with: {}", describe(other))),
    }
}

/// The failure of a handshake, with what the `ProxyCommand` had to say if there is one.
pub(super) async fn link_failure(
    error: Error,
    turned_away: bool,
    proxy: Option<ProxyStderr>,
) -> Failure {
    match proxy {
        Some(stderr) => error.append(format!(". {}", stderr.remark().await)).into(),
        None if turned_away => Failure::TurnedAway(error),
        None => error.into(),
    }
}

fn explain(error: &russh::Error) -> Error {
    let russh::Error::NoCommonAlgo { kind, ours, theirs } = error else {
        return err!(
            Connect,
            "the SSH handshake failed: {}. Check that an SSH server listens there and admits this \
             address",
            describe(error)
        );
    };
    let keyword = match kind {
        AlgorithmKind::Kex => "KexAlgorithms",
        AlgorithmKind::Key => "HostKeyAlgorithms",
        AlgorithmKind::Cipher => "Ciphers",
        AlgorithmKind::Mac => "MACs",
        AlgorithmKind::Compression => "Compression",
    };
    let advice = match theirs.iter().find(|name| is_built_in(name)) {
        Some(name) => format!(
            ". An older algorithm can be allowed with `{keyword} +{name}` in the SSH config"
        ),
        None => String::new(),
    };
    err!(
        Connect,
        "no {keyword} in common. The server offers {}; sshops offers {}{advice}",
        theirs.join(","),
        ours.join(",")
    )
}

/// The settings that do not concern the key exchange.
pub(super) fn channel_config(window: u32) -> Config {
    let mut config = Config::default();
    config.client_id =
        SshId::Standard(concat!("SSH-2.0-sshops_", env!("CARGO_PKG_VERSION")).into());
    config.window_size = window;
    config.maximum_packet_size = 65535;
    // The window bounds the data. A full queue of other messages would stall every channel.
    config.channel_buffer_size = 1 << 16;
    config.max_channels = 4096;
    config
}

fn config(host: &HostConfig, known: &KnownHosts, window: u32) -> Config {
    let key_types = known.algorithms(host);
    let (certificates, keys): (Vec<_>, Vec<_>) =
        key_types.into_iter().partition(|name| name.contains("-cert-"));
    let algorithms = |names: Vec<&str>| {
        names
            .iter()
            .filter_map(|name| Algorithm::new(name.trim_end_matches("-cert-v01@openssh.com")).ok())
            .filter(|a| !a.as_str().starts_with("sk-"))
            .collect()
    };
    let extensions =
        [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];
    let mut compressions = vec![compression::ZLIB_LEGACY, compression::ZLIB];
    compressions.insert(if host.compression { 2 } else { 0 }, compression::NONE);
    let mut config = channel_config(window);
    // OpenSSH accepts groups from 2048 bits on; russh's default starts higher.
    config.gex = GexParams::new(2048, 3072, 8192).unwrap_or_default();
    config.preferred = Preferred {
        kex: host
            .key_exchanges
            .iter()
            .filter_map(|&name| kex::Name::try_from(name).ok())
            .chain(extensions)
            .collect(),
        key: algorithms(keys),
        host_key_certificates: algorithms(certificates),
        cipher: host.ciphers.iter().filter_map(|&name| cipher::Name::try_from(name).ok()).collect(),
        mac: host.macs.iter().filter_map(|&name| mac::Name::try_from(name).ok()).collect(),
        compression: compressions.into(),
    };
    config
}
