//! Where the keeper of a login listens. The socket's name holds all that decides whether a run may
//! use that login.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::hash::{Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ring::digest::{Context, SHA256};

use super::greeting::Setup;
use crate::config::{HostConfig, Proxy, Route};
use crate::util::deadline;
use crate::{pattern, sys};

/// In hex digits: one part for the home directory, and one for the login.
const HOME_PART: usize = 8;
const LOGIN_PART: usize = 24;
const POLL: Duration = Duration::from_millis(10);

/// Variables that differ from one terminal or command to the next, and steer no proxy.
const INCIDENTAL: [&str; 25] = [
    "_*",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "COLUMNS",
    "LINES",
    "*TERM*",
    "TMUX*",
    "STY",
    "*WINDOW*",
    "*_TTY",
    "*SESSION_ID",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_MCP_*",
    "SSHOPS_*",
    "COMP_*",
    "*COLOR*",
    "LANG",
    "LC_*",
    "PS?",
    "IFS",
    "EDITOR",
    "VISUAL",
    "MALLOC_*",
];

struct Digest(Context);

impl Digest {
    fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    fn hex(self, digits: usize) -> String {
        hex::encode(&self.0.finish().as_ref()[..digits / 2])
    }
}

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let digest = self.0.clone().finish();
        digest.as_ref().first_chunk().map_or(0, |first| u64::from_be_bytes(*first))
    }
}

/// Makes the folder for the sockets.
pub(super) fn prepare() -> io::Result<()> {
    sys::background::socket_dir(HOME_PART + LOGIN_PART, true).map(drop)
}

fn directory() -> io::Result<PathBuf> {
    sys::background::socket_dir(HOME_PART + LOGIN_PART, false)
}

fn home_part(home: &Path) -> String {
    let mut digest = Digest::new();
    digest.write(home.as_os_str().as_encoded_bytes());
    digest.hex(HOME_PART)
}

impl Setup {
    pub(super) fn socket(&self, route: &Route) -> io::Result<PathBuf> {
        let (home, program) = (Path::new(&self.home), Path::new(&self.keep.program));
        let directory = directory()?;
        let (mut digest, build) = (Digest::new(), program.metadata()?);
        (program, build.len(), build.modified()?).hash(&mut digest);
        for host in hosts(route) {
            host.for_login().hash(&mut digest);
            // A variable such as KUBECONFIG can lead the same command to another machine.
            if matches!(host.proxy, Proxy::Command { .. }) {
                let is_incidental =
                    |name: &str| INCIDENTAL.iter().any(|it| pattern::matches(it, name));
                let variables = std::env::vars_os();
                let variables =
                    variables.filter(|(name, _)| !is_incidental(&name.to_string_lossy()));
                BTreeMap::from_iter(variables).hash(&mut digest);
            }
        }
        if depends_on_directory(route) {
            std::env::current_dir()?.hash(&mut digest);
        }
        Ok(directory.join(home_part(home) + &digest.hex(LOGIN_PART)))
    }
}

/// The sockets of all keepers for this home, whatever their build.
pub(super) fn sockets(home: &Path) -> Vec<PathBuf> {
    let (entries, prefix) = (directory().and_then(std::fs::read_dir), home_part(home));
    let is_ours = |name: &str| name.starts_with(&prefix) && !name.contains('.');
    let entries = entries.into_iter().flatten().flatten();
    entries.filter(|it| it.file_name().to_str().is_some_and(is_ours)).map(|it| it.path()).collect()
}

pub(super) fn hosts(route: &Route) -> impl Iterator<Item = &HostConfig> {
    std::iter::successors(Some(route), |route| route.via.as_deref()).map(|route| &route.host)
}

/// Whether the route names a file by a relative path.
pub(super) fn depends_on_directory(route: &Route) -> bool {
    hosts(route).any(|host| {
        let keys = host.identity_files.iter().chain(&host.certificate_files).map(|key| &key.path);
        let mut files = (keys.chain(&host.user_known_hosts).chain(&host.global_known_hosts))
            .chain(host.agent.iter().chain(&host.forward_agent));
        let command = if let Proxy::Command { expanded, .. } = &host.proxy { expanded } else { "" };
        let mut words = command.split([' ', '\t', '=', '"', '\'']).map(Path::new);
        files.any(|file| file.is_relative()) || words.any(|it| it.is_relative() && it.is_file())
    })
}

/// Held while a keeper starts, so that runs which come together make one login.
pub(super) struct StartLock {
    path: PathBuf,
    _file: File,
}

impl StartLock {
    pub async fn acquire(socket: &Path, wait: Duration) -> io::Result<Self> {
        let (path, until) = (socket.with_extension("lock"), deadline(wait));
        loop {
            let file = sys::fs::private_file().write(true).create(true).open(&path)?;
            // The last holder removes the file, perhaps after we have opened it.
            let is_in_place = |file: &File| -> io::Result<bool> {
                Ok(sys::fs::stamp(&file.metadata()?) == sys::fs::stamp(&path.metadata()?))
            };
            match file.try_lock() {
                Ok(()) if is_in_place(&file).unwrap_or(false) => {
                    return Ok(Self { path, _file: file });
                }
                Err(TryLockError::Error(error)) => return Err(error),
                _ if deadline(POLL) > until => {
                    return Err(io::Error::other("another run is still logging in"));
                }
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }
}

impl Drop for StartLock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
