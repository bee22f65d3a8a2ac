//! Adds a host's key to the user's known_hosts, and takes it out again.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use russh::keys::PublicKey;

use super::line::{Line, Marker, hashed, recorded_name};
use super::server_key::ServerKey;
use crate::config::HostConfig;
use crate::error::{Error, Result, bail, err};
use crate::util::random_hex;
use crate::{pattern, sys};

/// Appends the key to the first `UserKnownHostsFile`, and names that file.
pub(crate) fn record(host: &HostConfig, presented: &ServerKey) -> Result<PathBuf> {
    check_uses_files(host)?;
    let path = host
        .user_known_hosts
        .first()
        .ok_or_else(|| err!(Config, "UserKnownHostsFile is none, so the key cannot be recorded"))?;
    let mut name = recorded_name(host);
    if host.hash_known_hosts {
        // The format wants a salt of 20 bytes.
        name = hashed(&name, random_hex(10).as_bytes());
    }
    let key = PublicKey::new(presented.key.clone(), "")
        .to_openssh()
        .map_err(|error| err!(Io, "cannot encode the host key: {error}").with_source(error))?;
    append(path, &format!("{name} {key}\n")).map_err(|error| {
        Error::local(format!("cannot record the host key in {}", path.display()), error)
    })?;
    Ok(path.clone())
}

fn check_uses_files(host: &HostConfig) -> Result<()> {
    if host.in_memory.is_some() {
        bail!(Unsupported, "a host built in code has no known_hosts. Set its HostSpec::host_key");
    }
    Ok(())
}

fn append(path: &Path, line: &str) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        sys::fs::private_dir().recursive(true).create(directory)?;
    }
    let mut file = fs::File::options().read(true).append(true).create(true).open(path)?;
    let mut last = [b'\n'];
    if let Some(end) = file.metadata()?.len().checked_sub(1) {
        sys::fs::read_exact_at(&file, &mut last, end)?;
    }
    file.write_all(format!("{}{line}", if last == [b'\n'] { "" } else { "\n" }).as_bytes())
}

/// Removes the host's plain keys from the user's files, and counts them.
///
/// Authorities, revocations, wildcards and the other names on a line stay.
pub(crate) fn forget(host: &HostConfig) -> Result<usize> {
    check_uses_files(host)?;
    let name = recorded_name(host);
    let files = host.user_known_hosts.iter().filter(|path| path.is_file());
    files
        .map(|path| {
            remove(path, &name)
                .map_err(|error| Error::local(format!("cannot rewrite {}", path.display()), error))
        })
        .sum()
}

fn remove(path: &Path, name: &str) -> io::Result<usize> {
    let path = path.canonicalize()?;
    let (mut kept, mut removed) = (Vec::new(), 0);
    for bytes in fs::read(&path)?.split_inclusive(|&byte| byte == b'\n') {
        let text = String::from_utf8_lossy(bytes);
        let Some(line) =
            Line::parse(&text).filter(|line| line.marker == Marker::None && line.names(name))
        else {
            kept.extend_from_slice(bytes);
            continue;
        };
        let is_other = |host: &&str| {
            pattern::has_wildcard(host)
                || !(host.starts_with('|') || host.eq_ignore_ascii_case(name))
        };
        let others = line.hosts.split(',').filter(is_other).collect::<Vec<_>>().join(",");
        removed += usize::from(others != line.hosts);
        if !others.is_empty() {
            kept.extend_from_slice(text.replacen(line.hosts, &others, 1).as_bytes());
        }
    }
    if removed > 0 {
        let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        staged.write_all(&kept)?;
        staged.as_file().set_permissions(path.metadata()?.permissions())?;
        staged.as_file().sync_all()?;
        staged.persist(&path)?;
    }
    Ok(removed)
}
