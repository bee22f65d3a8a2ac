//! The policy that an owner writes: a rule file, a list of hosts, read-only mode.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use regex::Regex;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer};

use super::{Access, Action, Decision, LocalFiles, Operation, Policy};
use crate::error::{Result, bail, err};
use crate::pattern;

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Version,
    #[serde(default)]
    rule: Vec<Matchable>,
}

/// A rule that some call can match.
#[derive(Deserialize)]
#[serde(try_from = "Rule")]
struct Matchable(Rule);

impl TryFrom<Rule> for Matchable {
    type Error = &'static str;

    fn try_from(rule: Rule) -> Result<Self, Self::Error> {
        let on_files = |name: &AnyCase<Listed>| matches!(name.0, Listed::Read | Listed::Write);
        let no_files =
            rule.operations.as_ref().is_some_and(|listed| !listed.0.iter().any(on_files));
        if no_files && rule.paths.is_some() && rule.command.is_none() {
            return Err("paths binds only read and write, so this rule would never match");
        }
        Ok(Self(rule))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "u32")]
struct Version;

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        (version == VERSION)
            .then_some(Self)
            .ok_or(format!("this sshops reads version {VERSION} only"))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    hosts: Option<Hosts>,
    operations: Option<List<AnyCase<Listed>>>,
    sudo: Option<bool>,
    command: Option<CommandPattern>,
    paths: Option<List<PathPattern>>,
    action: AnyCase<Verdict>,
    reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Allow,
    Confirm,
    Deny,
}

/// An item of `operations`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Listed {
    Read,
    Write,
    Exec,
    Tunnel,
    Terminal,
}

impl Listed {
    fn covers(self, operation: &Operation) -> bool {
        match self {
            Self::Read => operation.access == Access::Read,
            Self::Write => operation.access == Access::Write,
            Self::Exec => operation.access == Access::Exec,
            Self::Tunnel => operation.access == Access::Tunnel,
            Self::Terminal => operation.is_terminal(),
        }
    }
}

/// One of an enum's names, in any letter case.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String", bound = "T: DeserializeOwned")]
struct AnyCase<T>(T);

impl<T: DeserializeOwned> TryFrom<String> for AnyCase<T> {
    type Error = serde::de::value::Error;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        T::deserialize(name.to_lowercase().into_deserializer()).map(Self)
    }
}

/// An empty list would make a rule that looks strict and never matches.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<T>")]
struct List<T>(Vec<T>);

impl<T> TryFrom<Vec<T>> for List<T> {
    type Error = &'static str;

    fn try_from(items: Vec<T>) -> Result<Self, Self::Error> {
        if items.is_empty() {
            Err("an empty list matches nothing; leave the key out to match everything")
        } else {
            Ok(Self(items))
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
struct Hosts(String);

impl TryFrom<Vec<String>> for Hosts {
    type Error = &'static str;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        match patterns.iter().all(|pattern| pattern.starts_with('!')) {
            true => Err("these patterns match no host; add \"*\" to mean all others"),
            false => Ok(Self(patterns.join(","))),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct CommandPattern(Regex);

impl TryFrom<String> for CommandPattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        if pattern.contains('\u{8}') {
            return Err("between double quotes \\b is a backspace; put the pattern in single \
                        quotes"
                .to_owned());
        }
        Regex::new(&pattern).map(Self).map_err(|error| error.to_string())
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct PathPattern {
    below_home: bool,
    /// `dir/**` also covers `dir`.
    globs: Vec<GlobMatcher>,
}

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let below_home = pattern == "~" || pattern.starts_with("~/");
        let glob = match &pattern[usize::from(below_home)..] {
            glob if glob.ends_with('/') => format!("{glob}**"),
            glob if below_home || glob.starts_with('/') || glob.starts_with("**") => {
                glob.to_owned()
            }
            glob if !glob.contains('/') => format!("**/{glob}"),
            _ => return Err("a path pattern starts with /, ~/ or **/".to_owned()),
        };
        let globs = [Some(&*glob), glob.strip_suffix("/**")].into_iter().flatten();
        let globs = globs.map(|glob| {
            GlobBuilder::new(glob)
                .literal_separator(true)
                .build()
                .map(|glob| glob.compile_matcher())
        });
        Ok(Self {
            below_home,
            globs: globs.collect::<Result<_, _>>().map_err(|error| error.to_string())?,
        })
    }
}

impl PathPattern {
    fn matches(&self, path: &str, home: &str) -> bool {
        let below_home = path
            .strip_prefix(home.trim_end_matches('/'))
            .filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let path = if self.below_home { below_home } else { Some(path) };
        path.is_some_and(|path| self.globs.iter().any(|glob| glob.is_match(path)))
    }
}

impl Rule {
    /// A rule with both `command` and `paths` judges commands by the one and files by the other.
    fn paths_for(&self, operation: &Operation) -> Option<&List<PathPattern>> {
        self.paths.as_ref().filter(|_| self.command.is_none() || operation.access != Access::Exec)
    }

    fn matches_command(&self, operation: &Operation) -> bool {
        let by_command = self.paths.is_none() || operation.access == Access::Exec;
        let Some(pattern) = self.command.as_ref().filter(|_| by_command) else { return true };
        // BASH_ENV or PATH would make an allowed command run anything.
        (self.action.0 != Verdict::Allow || operation.env.is_empty())
            && operation.command.as_ref().is_some_and(|command| pattern.0.is_match(command))
    }

    fn matches_host_and_access(&self, operation: &Operation) -> bool {
        self.hosts
            .as_ref()
            .is_none_or(|hosts| pattern::host_list_matches(&hosts.0, &operation.host))
            && self
                .operations
                .as_ref()
                .is_none_or(|listed| listed.0.iter().any(|name| name.0.covers(operation)))
    }

    fn matches_but_for_paths(&self, operation: &Operation) -> bool {
        self.matches_host_and_access(operation)
            && self.sudo.is_none_or(|sudo| sudo == operation.sudo)
            && self.matches_command(operation)
    }

    fn names_terminal(&self) -> bool {
        self.operations.as_ref().is_some_and(|listed| listed.0.contains(&AnyCase(Listed::Terminal)))
    }

    fn is_for_terminals(&self) -> bool {
        self.names_terminal() && self.command.is_none() && self.sudo.is_none()
    }

    /// Keys can spell any command unseen, so a terminal would be a way round this rule.
    fn is_evaded_by(&self, operation: &Operation) -> bool {
        operation.is_terminal()
            && !self.names_terminal()
            && (self.command.is_some() || (self.sudo.is_some() && self.paths.is_none()))
            && self.matches_host_and_access(operation)
    }

    fn matches_path(&self, operation: &Operation) -> bool {
        let Some(patterns) = self.paths_for(operation) else { return true };
        let Some(path) = &operation.resolved else { return false };
        let listed =
            |form: &str| patterns.0.iter().any(|pattern| pattern.matches(form, &path.home));
        match self.action.0 {
            Verdict::Allow => listed(&path.normalised) && listed(&path.real),
            Verdict::Confirm | Verdict::Deny => listed(&path.normalised) || listed(&path.real),
        }
    }
}

/// A [`Policy`] made of an owner's settings. The default allows everything.
///
/// ```
/// use sshops::policy::Rules;
///
/// let rules = Rules::parse(r#"
///     version = 1
///
///     [[rule]]
///     operations = ["write"]
///     paths = ["/etc/**"]
///     action = "deny"
/// "#)?.hosts("web*,db1");
/// # Ok::<(), sshops::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rules {
    rules: Vec<Rule>,
    hosts: Option<String>,
    read_only: bool,
    no_commands: bool,
    no_remote_tunnels: bool,
    local_files: Option<LocalFiles>,
}

impl Rules {
    /// Reads a policy file. Any mistake in it is an error that names the line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|error| {
            err!(Config, "cannot read the policy file {}: {error}", path.display())
        })?;
        Self::parse(&text).map_err(|error| error.context(path.display()))
    }

    /// As [`Rules::load`], from text.
    pub fn parse(text: &str) -> Result<Self> {
        match toml::from_str::<File>(text) {
            Ok(file) => Ok(Self {
                rules: file.rule.into_iter().map(|rule| rule.0).collect(),
                ..Self::default()
            }),
            Err(error) => bail!(Config, "{}", error.to_string().trim_end()),
        }
    }

    /// Allows only aliases that match this comma list of patterns, such as `web*,!web9`.
    pub fn hosts(self, patterns: impl Into<String>) -> Self {
        Self { hosts: Some(patterns.into()), ..self }
    }

    /// Denies whatever changes a file here or there, runs a command or opens a tunnel.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Denies commands of the caller's, a write's `validate` among them.
    pub fn no_commands(self) -> Self {
        Self { no_commands: true, ..self }
    }

    /// Denies tunnels that open this machine to a host.
    pub fn no_remote_tunnels(self) -> Self {
        Self { no_remote_tunnels: true, ..self }
    }

    /// Confines transfers to these local files.
    pub fn local_files(self, files: LocalFiles) -> Self {
        Self { local_files: Some(files), ..self }
    }

    /// The setting that denies `operation` before any rule is looked at, if there is one. A
    /// program can use it to say which of its own options is the cause.
    pub fn restriction(&self, operation: &Operation) -> Option<Restriction> {
        let names_hosts =
            self.hosts.is_some() || self.rules.iter().any(|rule| rule.hosts.is_some());
        let excludes = |hosts: &String| !pattern::host_list_matches(hosts, &operation.host);
        let only_reads = operation.access == Access::Read && operation.action != Action::Download;
        let runs_command = operation.is_terminal()
            || (operation.access == Access::Exec && operation.command.is_some());
        let local = self.local_files.as_ref().zip(operation.local_path.as_ref());
        if names_hosts && !operation.is_alias {
            Some(Restriction::AliasesOnly)
        } else if self.hosts.as_ref().is_some_and(excludes) {
            Some(Restriction::Hosts)
        } else if self.read_only && !only_reads {
            Some(Restriction::ReadOnly)
        } else if self.no_commands && runs_command {
            Some(Restriction::NoCommands)
        } else if self.no_remote_tunnels && operation.action == Action::RemoteTunnel {
            Some(Restriction::NoRemoteTunnels)
        } else if local.is_some_and(|(files, path)| files.is_outside_roots(path)) {
            Some(Restriction::LocalRoot)
        } else {
            None
        }
    }

    fn refusal(&self, operation: &Operation) -> Option<String> {
        let reason = match self.restriction(operation) {
            Some(Restriction::AliasesOnly) => {
                "hosts are restricted, so only a plain alias from the SSH config is accepted"
            }
            Some(Restriction::Hosts) => {
                let hosts = self.hosts.as_deref().unwrap_or_default();
                return Some(format!("the host is not among the allowed ones, {hosts}"));
            }
            Some(Restriction::ReadOnly) => "only reading is allowed",
            Some(Restriction::NoCommands) => "no command may run here, so leave validate out",
            Some(Restriction::NoRemoteTunnels) => {
                "a remote tunnel opens this machine to the host, which is not allowed"
            }
            Some(Restriction::LocalRoot) | None => {
                return self.local_files.as_ref()?.refusal(operation);
            }
        };
        Some(reason.to_owned())
    }
}

/// A setting of [`Rules`] that denies a call. See [`Rules::restriction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Restriction {
    /// Hosts are restricted by name, and this is not a plain alias.
    AliasesOnly,
    /// [`Rules::hosts`].
    Hosts,
    /// [`Rules::read_only`].
    ReadOnly,
    /// [`Rules::no_commands`].
    NoCommands,
    /// [`Rules::no_remote_tunnels`].
    NoRemoteTunnels,
    /// The local path is outside the roots of [`Rules::local_files`].
    LocalRoot,
}

impl Policy for Rules {
    fn decide(&self, operation: &Operation) -> Decision {
        if let Some(refusal) = self.refusal(operation) {
            return Decision::Deny(refusal);
        }
        let matches = |rule: &Rule| {
            rule.is_evaded_by(operation)
                || (rule.matches_but_for_paths(operation) && rule.matches_path(operation))
        };
        let Some((index, rule)) = self.rules.iter().enumerate().find(|(_, rule)| matches(rule))
        else {
            return Decision::Allow;
        };
        if rule.is_evaded_by(operation) {
            return Decision::Deny(format!(
                "policy rule {} judges commands, and what is typed into a terminal cannot be \
                 judged. The owner can allow terminals with an earlier rule that has operations = \
                 [\"terminal\"]",
                index + 1
            ));
        }
        let reason = format!(
            "policy rule {}: {}",
            index + 1,
            rule.reason.as_deref().unwrap_or("no reason given")
        );
        match rule.action.0 {
            Verdict::Allow => Decision::Allow,
            // Such a rule has had the terminal as a whole approved.
            Verdict::Confirm
                if operation.action == Action::TerminalSend && rule.is_for_terminals() =>
            {
                Decision::Allow
            }
            Verdict::Confirm => Decision::Confirm(reason),
            Verdict::Deny => Decision::Deny(reason),
        }
    }

    fn needs_paths(&self, operation: &Operation) -> bool {
        let first = self.rules.iter().find(|rule| rule.matches_but_for_paths(operation));
        self.refusal(operation).is_none()
            && first.is_some_and(|rule| rule.paths_for(operation).is_some())
    }
}
