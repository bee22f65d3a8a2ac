//! Decides whether a host's key is trusted, with the verdict that `ssh` gives.

use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg};

use super::command;
use super::line::{Line, Marker, recorded_name};
use super::server_key::{ServerKey, key_text};
use crate::config::{HostConfig, Pin};
use crate::error::{Error, Result, err};
use crate::sys::fs::Stamp;
use crate::util::epoch_seconds;
use crate::{pattern, sys};

const MAX_FILE: u64 = 256 << 20;

/// A line that names the host.
#[derive(Clone)]
struct Entry {
    marker: Marker,
    key: KeyData,
    file: PathBuf,
    line: usize,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fingerprint = self.key.fingerprint(HashAlg::Sha256);
        write!(
            f,
            "{} {fingerprint} ({} line {})",
            self.key.algorithm(),
            self.file.display(),
            self.line
        )
    }
}

pub(crate) enum Verdict {
    Trusted,
    /// With the reason why a certificate did not count, if there was one.
    Unknown(Option<&'static str>),
    /// With the key that was expected, and where that is written.
    Changed(String),
    /// With the entry that revokes it.
    Revoked(String),
}

/// What the known_hosts files, or the pins of a host built in code, say about one host.
#[derive(Clone)]
pub(crate) struct KnownHosts {
    entries: Vec<Entry>,
    /// `ssh` also accepts a key that is recorded without the port.
    without_port: Vec<Entry>,
    principal: String,
    pins: Vec<Pin>,
    /// The key types that the server has shown without matching a pin.
    shown: Vec<String>,
    /// One of the user's own files could not be read, so a key that seems new may be a changed one.
    pub unread: Option<Error>,
}

fn files(host: &HostConfig) -> impl Iterator<Item = &PathBuf> {
    host.user_known_hosts.iter().chain(&host.global_known_hosts)
}

/// Changes whenever one of the host's known_hosts files does.
pub(crate) fn stamp(host: &HostConfig) -> Vec<Stamp> {
    files(host)
        .chain(&host.for_ssh.revoked_keys)
        .map(|path| path.metadata().as_ref().map(sys::fs::stamp).unwrap_or_default())
        .collect()
}

impl KnownHosts {
    /// As in `ssh`, a file that cannot be read is passed over.
    pub fn load(host: &HostConfig) -> Self {
        let name = recorded_name(host);
        let principal = host.host_key_alias.clone().unwrap_or_else(|| host.hostname.clone());
        let pins = host.in_memory.iter().flat_map(|given| given.host_keys.clone()).collect();
        let mut known = Self {
            entries: Vec::new(),
            without_port: Vec::new(),
            principal,
            pins,
            shown: Vec::new(),
            unread: None,
        };
        for path in files(host).filter(|path| !sys::fs::is_null_device(path)) {
            match std::fs::File::open(path).and_then(|file| known.read(file, path, &name)) {
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                    let error =
                        err!(Config, "cannot read {}: {error}", path.display()).with_source(error);
                    tracing::info!("{error}");
                    known.unread =
                        host.user_known_hosts.contains(path).then_some(error).or(known.unread);
                }
                _ => {}
            }
        }
        known
    }

    /// The files, and what the `KnownHostsCommand` says about the key that the host has `presented`.
    /// Before it has shown one, the answer only decides which type to ask for.
    pub async fn gather(host: &HostConfig, presented: Option<&ServerKey>) -> Result<Self> {
        let (mut known, name) = (Self::load(host), recorded_name(host));
        let Some(line) = &host.known_hosts_command else { return Ok(known) };
        for asked in [name.clone(), known.principal.clone()] {
            let printed = command::run(line, &asked, presented).await?;
            // Reading from memory cannot fail.
            let _ = known.read(&printed[..], Path::new("KnownHostsCommand"), &name);
            let is_unknown = |key| matches!(known.verdict(key), Verdict::Unknown(_));
            if asked == known.principal || !presented.is_some_and(is_unknown) {
                break;
            }
        }
        Ok(known)
    }

    /// The host's keys and authorities, as known_hosts lines for any name.
    pub fn as_lines(&self) -> String {
        let line = |entry: &Entry| match entry.marker {
            Marker::None => Some(format!("* {}\n", key_text(&entry.key)?)),
            Marker::Authority => Some(format!("@cert-authority * {}\n", key_text(&entry.key)?)),
            Marker::Revoked => None,
        };
        self.closest_entries().iter().filter_map(line).collect()
    }

    fn closest_entries(&self) -> &[Entry] {
        if self.entries.is_empty() { &self.without_port } else { &self.entries }
    }

    fn read(&mut self, content: impl Read, path: &Path, name: &str) -> std::io::Result<()> {
        let reader = BufReader::new(content.take(MAX_FILE));
        for (index, bytes) in reader.split(b'\n').enumerate() {
            let bytes = bytes?;
            let text = String::from_utf8_lossy(&bytes);
            let Some(line) = Line::parse(&text) else { continue };
            let list = if line.names(name) {
                &mut self.entries
            } else if name != self.principal && line.names(&self.principal) {
                &mut self.without_port
            } else {
                continue;
            };
            list.extend(line.key().map(|key| Entry {
                marker: line.marker,
                key,
                file: path.to_owned(),
                line: index + 1,
            }));
        }
        Ok(())
    }

    /// The host key algorithms to offer. Those that can be verified come first.
    pub fn algorithms(&self, host: &HostConfig) -> Vec<&'static str> {
        let entries = self.closest_entries();
        let has_authority = entries.iter().any(|entry| entry.marker == Marker::Authority);
        let is_certificate = |name: &str| name.contains("-cert-");
        let key_type =
            |name: &'static str| if name.starts_with("rsa-sha2-") { "ssh-rsa" } else { name };
        let plain = entries.iter().filter(|entry| entry.marker == Marker::None);
        let pinned = self.pins.iter().filter_map(Pin::key);
        let keys: Vec<_> = plain.map(|entry| &entry.key).chain(pinned).collect();
        let known = |name| keys.iter().any(|key| key.algorithm().as_str() == key_type(name));
        let mut names = host.host_key_types.clone();
        // russh puts certificates first, so one is asked for only if it can count.
        if !has_authority && !names.iter().all(|name| is_certificate(name)) {
            names.retain(|name| !is_certificate(name));
        }
        if host.prefers_known_key_types || !self.pins.is_empty() {
            names.sort_by_key(|name| !known(name));
        }
        names.sort_by_key(|name| self.shown.iter().any(|shown| shown == key_type(name)));
        names
    }

    /// The same, but asking last for the type of `presented`. `None` unless that could bring a
    /// pinned key to light.
    pub fn preferring_another_type(&self, presented: &ServerKey) -> Option<Self> {
        let key_type = presented.key_type();
        let is_settled = self.pins.iter().any(|pin| pin.matches(&presented.key))
            || self.pins.iter().all(|pin| pin.key().is_some())
            || self.shown.contains(&key_type);
        (!is_settled)
            .then(|| Self { shown: [&self.shown[..], &[key_type]].concat(), ..self.clone() })
    }

    pub fn verdict(&self, presented: &ServerKey) -> Verdict {
        if self.pins.iter().any(|pin| pin.matches(&presented.key)) {
            return Verdict::Trusted;
        } else if !self.pins.is_empty() {
            return Verdict::Changed(
                Vec::from_iter(self.pins.iter().map(Pin::to_string)).join(" or "),
            );
        }
        match self.judge(&self.entries, presented) {
            Verdict::Unknown(why) => match self.judge(&self.without_port, presented) {
                verdict @ (Verdict::Trusted | Verdict::Revoked(_)) => verdict,
                _ => Verdict::Unknown(why),
            },
            verdict => verdict,
        }
    }

    fn judge(&self, entries: &[Entry], presented: &ServerKey) -> Verdict {
        let find = |marker, key: &KeyData| {
            entries.iter().find(|entry| entry.marker == marker && entry.key == *key)
        };
        let certificate = presented.certificate.as_deref();
        let signer = certificate.map(Certificate::signature_key);
        if let Some(entry) = [Some(&presented.key), signer]
            .into_iter()
            .flatten()
            .find_map(|key| find(Marker::Revoked, key))
        {
            return Verdict::Revoked(entry.to_string());
        }
        let mut fault = None;
        if let Some(certificate) =
            certificate.filter(|c| find(Marker::Authority, c.signature_key()).is_some())
        {
            fault = self.certificate_fault(certificate);
            if fault.is_none() {
                return Verdict::Trusted;
            }
        }
        if find(Marker::None, &presented.key).is_some() {
            return Verdict::Trusted;
        }
        let plain = entries.iter().filter(|entry| entry.marker == Marker::None);
        match plain.max_by_key(|entry| entry.key.algorithm() == presented.key.algorithm()) {
            Some(entry) => Verdict::Changed(entry.to_string()),
            None => Verdict::Unknown(fault),
        }
    }

    fn certificate_fault(&self, certificate: &Certificate) -> Option<&'static str> {
        let principals = certificate.valid_principals();
        if certificate.verify_signature().is_err() {
            Some("its certificate's signature is wrong")
        } else if certificate.signature().algorithm() == (Algorithm::Rsa { hash: None }) {
            Some("its certificate is signed with SHA-1")
        } else if certificate.cert_type() != CertType::Host
            || !certificate.critical_options().is_empty()
        {
            Some("its certificate is not a plain host certificate")
        } else if !(certificate.valid_after()..certificate.valid_before())
            .contains(&epoch_seconds())
        {
            Some("its certificate has expired or is not valid yet")
        } else if !principals.iter().any(|principal| pattern::matches(principal, &self.principal)) {
            Some("its certificate does not name this host")
        } else {
            None
        }
    }
}
