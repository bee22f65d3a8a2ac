//! Adds a host's key to the user's known_hosts, and takes it out again.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::line::{Line, Marker, hashed, recorded_name};
use super::server_key::ServerKey;
use crate::config::HostConfig;
use crate::error::{Error, Result, bail, err};
use crate::sys;
use crate::util::random_hex;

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
    let key = presented.text().ok_or_else(|| err!(Io, "cannot encode the host key"))?;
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
    if sys::fs::is_null_device(path) {
        return Ok(());
    }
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
        let rest = without_name(bytes, name);
        removed += usize::from(rest.is_some());
        kept.extend_from_slice(rest.as_deref().unwrap_or(bytes));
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

/// What is left of a line that spells out `name`, byte for byte. `None` for any other line.
fn without_name(bytes: &[u8], name: &str) -> Option<Vec<u8>> {
    let text = String::from_utf8_lossy(bytes);
    let line = Line::parse(&text).filter(|line| line.marker == Marker::None && line.names(name))?;
    if line.hosts.starts_with("|1|") {
        return Some(Vec::new());
    }
    // Only blanks or a byte order mark stand before the names, so this offset holds for the bytes.
    let (indent, rest) = bytes.split_at(text.find(line.hosts)?);
    let (hosts, key) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
    let (own, mut others): (Vec<_>, Vec<_>) = hosts
        .split(|&byte| byte == b',')
        .partition(|host| host.eq_ignore_ascii_case(name.as_bytes()));
    // These name no host, and at the front they would change what the line is.
    others.retain(|host| !matches!(host, [] | [b'#' | b'@' | b'|', ..] | [0xef, 0xbb, 0xbf, ..]));
    match (&own[..], &others[..]) {
        ([], _) => None,
        (_, []) => Some(Vec::new()),
        _ => Some([indent, &others.join(&b','), key].concat()),
    }
}
