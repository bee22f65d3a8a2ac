//! The user's SSH config, and the file of ours that it includes.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Result, bail, err};
use crate::sys;

const INCLUDE_COMMENT: &str = "# The hosts of `sshops add`:";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const LOCK_TRIES: usize = 500;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Files {
    pub config: PathBuf,
    pub ours: PathBuf,
    /// How the `Include` names our file.
    included_as: String,
    _lock: Option<File>,
}

impl Files {
    /// Other runs of sshops wait until it is dropped.
    pub async fn lock(config: &Path, home: &Path) -> Result<Self> {
        let config = std::path::absolute(config).map_err(failed("find", config))?;
        let directory = config.parent().unwrap_or(&config);
        sys::fs::private_dir()
            .recursive(true)
            .create(directory)
            .map_err(failed("make", directory))?;
        let ours = config.with_added_extension("sshops");
        // `ssh` takes a relative name from the account's home, whatever HOME says. Such a name also
        // holds when the config is copied to another machine.
        let own_home = sys::account::user_name().and_then(|name| sys::account::home_of(&name));
        let relative = ours.strip_prefix(home.join(".ssh")).ok();
        let relative = relative.filter(|_| own_home.as_deref() == Some(home));
        let included_as = argument(relative.unwrap_or(&ours))?;
        // Where a folder cannot be locked, the work goes ahead without.
        let lock = File::open(directory).ok();
        for _ in 0..LOCK_TRIES {
            if !matches!(lock.as_ref().map(File::try_lock), Some(Err(TryLockError::WouldBlock))) {
                return Ok(Self { config, ours, included_as, _lock: lock });
            }
            tokio::time::sleep(LOCK_PAUSE).await;
        }
        bail!(Conflict, "another program has locked {}. Try again", directory.display())
    }

    pub fn read_ours(&self) -> Result<String> {
        String::from_utf8(read(&self.ours)?)
            .map_err(|_| err!(Config, "{} is not UTF-8. Correct it by hand", self.ours.display()))
    }

    pub fn write_ours(&self, text: &str) -> Result<()> {
        replace(&self.ours, text.as_bytes())
    }

    /// Puts the `Include` first, where no `Host` line limits it. Says whether it was missing.
    pub fn include(&self) -> Result<bool> {
        let (config, line) = (read(&self.config)?, format!("Include {}", self.included_as));
        let body = config.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&config);
        let text = String::from_utf8_lossy(body);
        let mut before_any_host = text.lines().take_while(|line| !starts_block(line));
        if before_any_host.any(|it| it.trim() == line) {
            return Ok(false);
        }
        let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let mark = &config[..config.len() - body.len()];
        replace(&self.config, &[mark, self.include_lines(end).as_bytes(), body].concat()).map_err(
            |error| error.append(format!(". Make this its first line, and try again: {line}")),
        )?;
        Ok(true)
    }

    /// Removes our file, and the lines that [`Files::include`] wrote.
    pub fn remove(&self) -> Result<()> {
        if self.ours.is_symlink() {
            return self.write_ours("");
        }
        let mut config = read(&self.config)?;
        for lines in ["\n", "\r\n"].map(|end| self.include_lines(end)) {
            if let Some(at) = memchr::memmem::find(&config, lines.as_bytes()) {
                config.drain(at..at + lines.len());
                // An Include of a missing file does no harm.
                let _ = replace(&self.config, &config);
            }
        }
        fs::remove_file(&self.ours).map_err(failed("remove", &self.ours))
    }

    fn include_lines(&self, end: &str) -> String {
        format!("{INCLUDE_COMMENT}{end}Include {}{end}{end}", self.included_as)
    }
}

/// The words of a line of config, well enough for keywords and aliases.
pub(super) fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split([' ', '\t', '=', '\r', '\n']).filter(|word| !word.is_empty())
}

pub(super) fn starts_block(line: &str) -> bool {
    words(line).next().is_some_and(|it| ["host", "match"].contains(&&*it.to_ascii_lowercase()))
}

/// `path` as one argument that every version of `ssh` reads alike.
pub(super) fn argument(path: &Path) -> Result<String> {
    let is_special = |c: char| c.is_control() || "\"\\%$*?[".contains(c);
    let text = path.to_str().map(|text| text.replace(std::path::MAIN_SEPARATOR, "/"));
    let Some(text) = text.filter(|text| !text.contains(is_special)) else {
        bail!(InvalidInput, "{path:?} cannot be named in an SSH config. Use a plainer name");
    };
    Ok(if text.contains([' ', '\'', '#', '=']) { format!("\"{text}\"") } else { text })
}

fn failed(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let what = format!("cannot {verb} {}", path.display());
    move |error| Error::local(what, error)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(failed("read", path)),
    }
}

/// Whole or not at all. A symlink stays, and the file keeps its mode and owner.
fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let path = if path.is_symlink() { path.canonicalize()? } else { path.to_owned() };
        let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        staged.write_all(content)?;
        if let Ok(old) = path.metadata() {
            if !old.is_file() || old.permissions().readonly() {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            let owner = sys::fs::owner(&old);
            if let Some(owner) = owner.filter(|_| {
                staged.as_file().metadata().is_ok_and(|new| sys::fs::owner(&new) != owner)
            }) {
                sys::fs::set_owner(staged.as_file(), owner)?;
            }
            staged.as_file().set_permissions(old.permissions())?;
        }
        staged.as_file().sync_all()?;
        staged.persist(&path).map(drop).map_err(|failed| failed.error)
    };
    write().map_err(failed("write", path))
}
