//! The local user, this machine's name, and where its SSH settings are.

use std::path::{Path, PathBuf};

use nix::unistd::{self, Gid, Group, Uid, User};

/// Where the SSH agent listens if `SSH_AUTH_SOCK` is not set.
pub const DEFAULT_AGENT: Option<&str> = None;

/// The folder of the system's `ssh_config` and `ssh_known_hosts`.
pub fn system_ssh_dir() -> &'static Path {
    Path::new("/etc/ssh")
}

/// `None` if the account has no name, as in many containers.
pub fn user_name() -> Option<String> {
    Some(User::from_uid(unistd::getuid()).ok()??.name)
}

/// The value of `%i` in the SSH config.
pub fn user_id() -> String {
    unistd::getuid().to_string()
}

pub fn home_of(user: &str) -> Option<PathBuf> {
    Some(User::from_name(user).ok()??.dir)
}

pub fn machine_name() -> String {
    unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether `user` is the one member of `group`, by its member list or as a primary group.
pub(super) fn is_sole_member(user: Uid, group: Gid) -> bool {
    let (Ok(Some(user)), Ok(Some(group))) = (User::from_uid(user), Group::from_gid(group)) else {
        return false;
    };
    // Listing all accounts through the C library takes `unsafe`, so only the local ones count.
    let Ok(accounts) = std::fs::read("/etc/passwd") else { return false };
    let (uid, gid) = (user.uid.to_string(), group.gid.to_string());
    let shared = String::from_utf8_lossy(&accounts).lines().any(|account| {
        let mut ids = account.split(':').skip(2);
        ids.next() != Some(&uid) && ids.next() == Some(&gid)
    });
    !shared
        && match &group.mem[..] {
            [] => user.gid == group.gid,
            [member] => *member == user.name,
            _ => false,
        }
}
