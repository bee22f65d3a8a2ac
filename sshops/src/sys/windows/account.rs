//! The local user, this machine's name, and where its SSH settings are.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use winapi_util::sysinfo::{ComputerNameKind, get_computer_name};

/// The pipe of the "OpenSSH Authentication Agent" service.
pub const DEFAULT_AGENT: Option<&str> = Some(r"\\.\pipe\openssh-ssh-agent");

pub fn system_ssh_dir() -> &'static Path {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
        PathBuf::from(env::var_os("ProgramData").unwrap_or(r"C:\ProgramData".into())).join("ssh")
    });
    &DIR
}

/// In lower case, as Windows' own `ssh` sends it.
pub fn user_name() -> Option<String> {
    env::var("USERNAME").ok().map(|name| name.to_lowercase())
}

/// Accounts have no number here.
pub fn user_id() -> String {
    user_name().unwrap_or_default()
}

/// Only our own is known.
pub fn home_of(user: &str) -> Option<PathBuf> {
    env::home_dir().filter(|_| user_name() == Some(user.to_lowercase()))
}

pub fn machine_name() -> String {
    let name = get_computer_name(ComputerNameKind::PhysicalDnsHostname);
    name.unwrap_or_default().to_string_lossy().into_owned()
}
