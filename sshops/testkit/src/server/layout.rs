//! Where a server's files are.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub(super) struct Layout {
    pub dir: PathBuf,
    /// The kit's own files, out of the way of a test's.
    pub kit: PathBuf,
    pub home: PathBuf,
    pub client_home: PathBuf,
    pub config: PathBuf,
    pub known_hosts: PathBuf,
    pub identity: PathBuf,
    pub authorized_keys: PathBuf,
    pub log: PathBuf,
}

impl Layout {
    pub fn new(dir: PathBuf, dropbear: bool) -> Self {
        let (kit, home, client) = (dir.join(".kit"), dir.join("home"), dir.join("client"));
        // Dropbear looks nowhere else. Under OpenSSH the home starts empty.
        let keys = if dropbear { home.join(".ssh") } else { kit.clone() };
        for directory in [&dir, &kit, &home, &keys, &client, &client.join(".ssh")] {
            make_directory(directory);
        }
        Self {
            config: client.join(".ssh/config"),
            known_hosts: client.join(".ssh/known_hosts"),
            identity: client.join(".ssh/id_ed25519"),
            authorized_keys: keys.join("authorized_keys"),
            log: kit.join("log"),
            client_home: client,
            dir,
            kit,
            home,
        }
    }

    pub fn host_key(&self, kind: &str) -> PathBuf {
        self.kit.join(format!("ssh_host_{kind}_key"))
    }
}

/// Modes are explicit here and in `write`, so that the caller's umask changes nothing.
pub(super) fn make_directory(path: &Path) {
    fs::create_dir_all(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
        .unwrap_or_else(|error| panic!("cannot create {}: {error}", path.display()));
}

pub(super) fn write(path: &Path, mode: u32, text: &str) {
    fs::write(path, text)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}
