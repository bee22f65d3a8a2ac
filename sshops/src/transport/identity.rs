//! The keys that a login can offer, in the order in which `ssh` offers them.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use russh::keys::agent::client::AgentClient;
use russh::keys::agent::{AgentIdentity, AgentSessionBinding};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PrivateKey, PublicKey};
use zeroize::Zeroizing;

use super::agent;
use crate::config::{HostConfig, pem};
use crate::credentials::Credentials;
use crate::secret::Secret;
use crate::sys;
use crate::sys::fs::Privacy;
use crate::sys::net::LocalStream;
use crate::util::{blocking, lock, sha256_hex};

const AGENT_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Holder {
    Agent(Box<AgentIdentity>),
    Memory(Arc<PrivateKey>),
    /// An encrypted file, with its text.
    Locked(PathBuf, Arc<Zeroizing<String>>),
}

#[derive(Clone)]
pub(super) struct Identity {
    pub label: String,
    /// `None` for an encrypted PEM file with no `.pub` beside it.
    pub public: Option<KeyData>,
    pub certificate: Option<Certificate>,
    pub holder: Holder,
}

/// How a question for a passphrase starts, here and in `ssh`.
pub(crate) const PASSPHRASE_PROMPT: &str = "Enter passphrase for ";

/// Keys that a passphrase has opened, by the digest of their file, so that it is asked once.
#[derive(Default)]
pub(crate) struct Keyring {
    unlocked: Mutex<HashMap<String, Arc<PrivateKey>>>,
    unlocking: tokio::sync::Mutex<()>,
    /// The passphrases and PINs with which `ssh` has logged in, by its prompt for them.
    pub(super) answers: Mutex<HashMap<String, Secret>>,
}

impl Keyring {
    fn get(&self, text: &str) -> Option<Arc<PrivateKey>> {
        lock(&self.unlocked).get(&sha256_hex(text.as_bytes())).cloned()
    }

    pub(super) async fn unlock(
        &self,
        path: &Path,
        text: &Arc<Zeroizing<String>>,
        host: &HostConfig,
        credentials: &Credentials,
    ) -> Result<Arc<PrivateKey>, &'static str> {
        let _one_at_a_time = self.unlocking.lock().await;
        if let Some(key) = self.get(text) {
            return Ok(key);
        }
        let prompt = format!("{PASSPHRASE_PROMPT}key '{}': ", path.display());
        for _ in 0..3 {
            let passphrase =
                credentials.ask(host, &prompt).await.filter(|answer| !answer.expose().is_empty());
            let passphrase = passphrase
                .ok_or("it needs a passphrase: load it with ssh-add, or set SSH_ASKPASS")?;
            let encrypted = text.clone();
            if let Some(key) = blocking(move || pem::decrypt(&encrypted, passphrase.expose())).await
            {
                return Ok(lock(&self.unlocked)
                    .entry(sha256_hex(text.as_bytes()))
                    .or_insert(Arc::new(key))
                    .clone());
            }
        }
        Err("the passphrase was wrong")
    }
}

#[derive(Default)]
pub(super) struct Identities {
    pub list: Vec<Identity>,
    pub agent: Option<AgentClient<LocalStream>>,
    /// Why an agent or a file gave no key.
    pub notes: Vec<String>,
    /// A key file that only `ssh` may be able to use.
    pub for_ssh: Option<String>,
}

impl Identities {
    pub async fn gather(
        host: &HostConfig,
        binding: Option<&AgentSessionBinding>,
        keyring: &Keyring,
    ) -> Self {
        if let Some(given) = &host.in_memory {
            let identity = |key: &crate::config::PrivateKey| Identity {
                label: format!("key {}", key.fingerprint()),
                public: Some(key.0.public_key().key_data().clone()),
                certificate: None,
                holder: Holder::Memory(key.0.clone()),
            };
            return Self { list: given.keys.iter().map(identity).collect(), ..Self::default() };
        }
        let mut found = Self::default();
        let held = found.ask_agent(host, binding).await;
        let mut certificates: Vec<_> =
            host.certificate_files.iter().map(|file| file.path.clone()).collect();
        let (mut wanted, mut from_files) = (Vec::new(), Vec::new());
        for file in &host.identity_files {
            let mut file = file.clone();
            if let Some(certificate) = read_certificate(&file.path) {
                // Its key is another IdentityFile, in the agent, or beside it.
                wanted.push(certificate.public_key().clone());
                certificates.push(file.path.clone());
                let beside = file
                    .path
                    .to_str()
                    .and_then(|path| path.strip_suffix("-cert.pub"))
                    .map(PathBuf::from);
                let is_listed =
                    |key: &PathBuf| host.identity_files.iter().any(|it| it.path == *key);
                let Some(key) = beside.filter(|key| key.exists() && !is_listed(key)) else {
                    continue;
                };
                file.path = key;
            }
            let base = if file.path.extension().is_some_and(|end| end == "pub") {
                file.path.with_extension("")
            } else {
                file.path.clone()
            };
            if host.certificate_files.is_empty() {
                certificates.push(with_suffix(&base, "-cert.pub"));
            }
            let listed = [file.path.clone(), with_suffix(&base, ".pub")]
                .iter()
                .find_map(|path| read_public(path));
            let private = read_private(&file.path, keyring);
            let public = private.as_ref().ok().and_then(|(public, _)| public.clone()).or(listed);
            let in_agent = held.iter().any(|identity| identity.public == public);
            wanted.extend(public.clone());
            match private {
                _ if in_agent => {}
                Ok((_, holder)) => from_files.push(Identity {
                    label: file.path.display().to_string(),
                    public,
                    certificate: None,
                    holder,
                }),
                Err(_) if host.default_identities && !file.path.exists() => {}
                Err(Unusable::Fault(why)) => {
                    found.notes.push(format!("{} was skipped: {why}", file.path.display()))
                }
                Err(Unusable::NeedsSsh(why)) => {
                    found.notes.push(format!("{} was skipped: {why}", file.path.display()));
                    found.for_ssh.get_or_insert_with(|| format!("the key {}", file.path.display()));
                }
            }
        }
        let rank = |identity: &Identity| {
            wanted.iter().position(|key| Some(key) == identity.public.as_ref())
        };
        let mut keys: Vec<_> = held
            .into_iter()
            .filter(|identity| !host.identities_only || rank(identity).is_some())
            .collect();
        keys.sort_by_key(|identity| {
            (rank(identity).unwrap_or(usize::MAX), identity.certificate.is_none())
        });
        keys.extend(from_files);

        let mut seen = HashSet::new();
        certificates.retain(|path| seen.insert(path.clone()));
        let certificates =
            Vec::from_iter(certificates.iter().filter_map(|it| read_certificate(it)));
        for key in keys {
            let fits = |c: &&Certificate| {
                key.certificate.is_none() && key.public.as_ref() == Some(c.public_key())
            };
            for certificate in certificates.iter().filter(fits) {
                let label = format!("the certificate of {}", key.label);
                found.list.push(Identity {
                    label,
                    certificate: Some(certificate.clone()),
                    ..key.clone()
                });
            }
            found.list.push(key);
        }
        found
    }

    async fn ask_agent(
        &mut self,
        host: &HostConfig,
        binding: Option<&AgentSessionBinding>,
    ) -> Vec<Identity> {
        let ask = async {
            let socket = host.agent.as_ref().map_err(|why| format!("no agent was asked: {why}"))?;
            let failed = |error: std::io::Error| {
                format!("the agent at {} failed: {error}", socket.display())
            };
            let mut stream = sys::net::connect_local(socket).await.map_err(failed)?;
            if let Some(binding) = binding {
                // Lets the agent apply per-host limits on its keys. Older agents decline.
                let _ = AgentClient::connect(&mut stream).bind_session(binding, false).await;
            }
            let held = agent::list(&mut stream).await.map_err(failed)?;
            Ok((AgentClient::connect(stream), held))
        };
        let answer = tokio::time::timeout(AGENT_LIMIT, ask).await;
        let (agent, held) =
            match answer.unwrap_or_else(|_| Err("the agent gave no answer".to_owned())) {
                Ok(answer) => answer,
                Err(why) => {
                    self.notes.push(why);
                    return Vec::new();
                }
            };
        if held.is_empty() {
            self.notes.push("the agent holds no key".to_owned());
        }
        self.agent = Some(agent);
        let identity = |held: AgentIdentity| Identity {
            label: format!("agent key {}", held.public_key().fingerprint(HashAlg::Sha256)),
            public: Some(held.public_key().key_data().clone()),
            certificate: match &held {
                AgentIdentity::Certificate { certificate, .. } => Some(certificate.clone()),
                AgentIdentity::PublicKey { .. } => None,
            },
            holder: Holder::Agent(Box::new(held)),
        };
        held.into_iter().map(identity).collect()
    }
}

/// The plain keys that the host's agent holds.
pub(crate) async fn agent_keys(host: &HostConfig) -> Vec<KeyData> {
    let held = Identities::default().ask_agent(host, None).await.into_iter();
    held.filter(|key| key.certificate.is_none()).filter_map(|key| key.public).collect()
}

/// The public key of a private file, if that can be told without its passphrase.
pub(crate) fn public_half(path: &Path) -> Option<KeyData> {
    read_private(path, &Keyring::default()).ok()?.0
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn read_text(path: &Path) -> std::io::Result<Zeroizing<String>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(16 << 10));
    std::fs::File::open(path)?.take(1 << 20).read_to_end(&mut bytes)?;
    // A comment may be in any encoding.
    Ok(Zeroizing::new(String::from_utf8_lossy(&bytes).into_owned()))
}

fn read_certificate(path: &Path) -> Option<Certificate> {
    Certificate::from_openssh(read_text(path).ok()?.trim()).ok()
}

fn read_public(path: &Path) -> Option<KeyData> {
    Some(PublicKey::from_openssh(read_text(path).ok()?.trim()).ok()?.key_data().clone())
}

/// Why a file gives no key.
enum Unusable {
    Fault(String),
    NeedsSsh(String),
}

fn read_private(path: &Path, keyring: &Keyring) -> Result<(Option<KeyData>, Holder), Unusable> {
    let fault = |why: &dyn ToString| Unusable::Fault(why.to_string());
    let text = read_text(path).map_err(|error| fault(&error))?;
    if !text.contains("PRIVATE KEY") {
        return Err(fault(&"it holds no private key, and the agent does not have that key"));
    }
    let privacy = std::fs::File::open(path).and_then(|file| sys::fs::privacy(&file));
    if privacy.map_err(|error| fault(&error))? == Privacy::Open {
        return Err(fault(&"it is open to other users; run chmod 600 on it"));
    }
    let (public, holder) =
        match keyring.get(&text).map_or_else(|| pem::decode(&text).map(Arc::new), Ok) {
            Ok(key) => (Some(key.public_key().key_data().clone()), Holder::Memory(key)),
            Err(error) if !pem::is_encrypted(&text, &error) => {
                return Err(Unusable::NeedsSsh(error.to_string()));
            }
            Err(_) if !pem::can_decrypt(&text) => {
                return Err(Unusable::NeedsSsh(pem::UNKNOWN_CIPHER.to_owned()));
            }
            Err(_) => {
                let public = PrivateKey::from_openssh(text.as_bytes())
                    .ok()
                    .map(|key| key.public_key().key_data().clone());
                (public, Holder::Locked(path.to_owned(), Arc::new(text)))
            }
        };
    match public.as_ref().map(|key| key.algorithm().to_string()) {
        Some(name) if name.starts_with("sk-") => Err(Unusable::NeedsSsh(
            "it is a security key; ssh-add loads it into the agent".to_owned(),
        )),
        Some(name) if name == "ssh-dss" => Err(Unusable::NeedsSsh("it is a DSA key".to_owned())),
        _ => Ok((public, holder)),
    }
}
