//! Adds aliases to a file of ours that the SSH config includes, and takes them out again.

use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;

use super::files::{Files, argument, starts_block, words};
use crate::Client;
use crate::destination::Destination;
use crate::error::{Result, bail, err};
use crate::util::awaitable;

/// Stands above each block of ours, with the version of its form.
const MARK: &str = "# Added by sshops, form 1";
const KEYWORDS: [&str; 7] =
    ["Host", "HostName", "User", "Port", "ProxyJump", "IdentityFile", "IdentitiesOnly"];

/// See [`Client::add_alias`].
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct AddAlias {
    client: Client,
    alias: String,
    destination: String,
    identity_file: Option<PathBuf>,
    jump: Option<String>,
}

awaitable!(AddAlias => AliasChange);

/// What [`Client::add_alias`] or [`Client::drop_alias`] did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AliasChange {
    /// The alias.
    pub alias: String,
    /// The file of ours that holds it, or held it.
    pub file: String,
    /// False if all was as asked already.
    pub changed: bool,
}

impl Client {
    /// Makes `alias` stand for `destination`, `[user@]name[:port]`, for `ssh` too.
    ///
    /// It goes into a file beside the SSH config, which gains an `Include` at its top and is
    /// otherwise left as it is. An alias that leads elsewhere already is a conflict.
    pub fn add_alias(&self, alias: impl Into<String>, destination: impl Into<String>) -> AddAlias {
        let (alias, destination) = (alias.into(), destination.into());
        AddAlias { client: self.clone(), alias, destination, identity_file: None, jump: None }
    }

    /// Removes an alias that [`Client::add_alias`] wrote, and with the last one the `Include`. The
    /// host's key stays in known_hosts.
    pub async fn drop_alias(&self, alias: &str) -> Result<AliasChange> {
        let files = self.config_files().await?;
        let (mut text, file) = (files.read_ours()?, files.ours.display().to_string());
        let Some(block) = find(&text, alias) else {
            if self.has_alias(&files, alias)? {
                bail!(Conflict, "sshops did not add {alias}, so it stays. Edit your SSH config");
            }
            bail!(NotFound, hint = crate::Hint::ListHosts, "there is no alias {alias}");
        };
        let is_ours = |word: &str| KEYWORDS.iter().any(|it| it.eq_ignore_ascii_case(word));
        let mut lines = text[block.clone()].lines().skip(1);
        if let Some(line) = lines.find(|line| words(line).next().is_some_and(|it| !is_ours(it))) {
            bail!(
                Conflict,
                "{alias} has a line that sshops did not write, so it stays: {}. Edit {file}",
                line.trim()
            );
        }
        text.drain(block);
        if text.trim().is_empty() { files.remove() } else { files.write_ours(&text) }?;
        Ok(AliasChange { alias: alias.to_owned(), file, changed: true })
    }

    async fn config_files(&self) -> Result<Files> {
        let config = self.config().user_file();
        let config =
            config.ok_or_else(|| err!(Config, "no SSH config is in use to hold an alias"))?;
        Files::lock(&config, self.home()).await
    }

    fn has_alias(&self, files: &Files, alias: &str) -> Result<bool> {
        Ok(files.config.exists() && self.config().snapshot()?.aliases()?.contains(alias))
    }
}

impl AddAlias {
    /// Logs in with this key alone.
    pub fn identity_file(self, path: impl Into<PathBuf>) -> Self {
        Self { identity_file: Some(path.into()), ..self }
    }

    /// Reaches the host through these, as `ssh -J` does.
    pub fn jump(self, hosts: impl Into<String>) -> Self {
        Self { jump: Some(hosts.into()), ..self }
    }

    async fn run(self) -> Result<AliasChange> {
        let (block, alias) = (self.block()?, &self.alias);
        let files = self.client.config_files().await?;
        let (mut text, file) = (files.read_ours()?, files.ours.display().to_string());
        let changed = match find(&text, alias) {
            Some(old) if words(&text[old.clone()]).eq(words(&block)) => files.include()?,
            Some(_) => bail!(Conflict, "{alias} is in {file} with other settings. Drop it first"),
            None if self.client.has_alias(&files, alias)? => {
                bail!(Conflict, "the SSH config has an alias {alias} already. Choose another name")
            }
            None => {
                if !text.is_empty() && !text.ends_with('\n') {
                    text.push('\n');
                }
                files.include()?;
                files.write_ours(&(text + &block)).map(|()| true)?
            }
        };
        Ok(AliasChange { alias: self.alias, file, changed })
    }

    fn block(&self) -> Result<String> {
        let alias = &self.alias;
        let is_plain = |c: char| c.is_alphanumeric() || "._-+/".contains(c);
        if !alias.chars().all(is_plain) || Destination::parse(alias).is_err() {
            bail!(InvalidInput, "{alias:.80?} cannot be an alias. Give one word, such as web1");
        }
        let Destination { user, name, port } = Destination::parse(&self.destination)?;
        // Versions of ssh differ on a percent sign in a user, and `=` would end a keyword.
        if name.starts_with('=') || user.as_ref().is_some_and(|user| user.contains(['%', '='])) {
            bail!(InvalidInput, "{} cannot be written in an SSH config", self.destination);
        }
        let mut lines = vec![format!("HostName {}", name.replace('%', "%%"))];
        lines.extend(user.map(|user| format!("User {user}")));
        lines.extend(port.map(|port| format!("Port {port}")));
        if let Some(hops) = &self.jump {
            for hop in hops.split(',') {
                if Destination::parse(hop)?.name == *alias {
                    bail!(InvalidInput, "{alias} cannot be its own jump host");
                }
            }
            lines.push(format!("ProxyJump {}", hops.replace('%', "%%")));
        }
        if let Some(key) = &self.identity_file {
            let key = super::key::locate(key, self.client.home())?;
            lines
                .extend([format!("IdentityFile {}", argument(&key)?), "IdentitiesOnly yes".into()]);
        }
        Ok(format!("{MARK}\nHost {alias}\n    {}\n\n", lines.join("\n    ")))
    }
}

/// The bytes from our mark above `Host alias` up to the next block, or the comments above that.
fn find(text: &str, alias: &str) -> Option<Range<usize>> {
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let is_start = |pair: &[&str]| pair[0].trim() == MARK && words(pair[1]).eq(["Host", alias]);
    let first = lines.windows(2).position(is_start)?;
    let mut end =
        (first + 2..lines.len()).find(|&at| starts_block(lines[at])).unwrap_or(lines.len());
    let is_setting = |line: &&str| words(line).next().is_some_and(|word| !word.starts_with('#'));
    let last_setting = lines[..end].iter().rposition(is_setting)?;
    end = (last_setting + 1..end).find(|&at| !lines[at].trim().is_empty()).unwrap_or(end);
    let offset = |line: usize| lines[..line].iter().map(|line| line.len()).sum();
    Some(offset(first)..offset(end))
}
