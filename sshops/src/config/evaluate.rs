//! Walks the files for one host, as `ssh` does.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use super::files::Snapshot;
use super::network;
use super::syntax::{Directive, File};
use super::transport::{SSH, Transport};
use super::values::{Values, parse_flag};
use crate::destination::Destination;
use crate::error::Result;
use crate::{pattern, process, sys};

const EXEC_LIMIT: Duration = Duration::from_secs(30);
const LOOKUP_LIMIT: Duration = Duration::from_secs(10);

impl Snapshot<'_> {
    /// `options` come before everything else, as `-o` does.
    pub(super) async fn evaluate(
        &mut self,
        destination: &Destination,
        options: &[Directive],
    ) -> Result<Values> {
        let mut values = Values::new(&destination.name);
        let user = destination
            .user
            .as_ref()
            .map(|user| Directive::given("User", &user.replace('%', "%%")));
        let port = destination.port.map(|port| Directive::given("Port", &port.to_string()));
        options.iter().chain(&user).chain(&port).for_each(|directive| values.add(directive));

        self.pass(&mut values).await?;
        let mut hostname = values.hostname()?;
        // The scope of an IPv6 address names an interface, where letter case counts.
        if !hostname.contains('%') {
            hostname.make_ascii_lowercase();
        }
        let always = |word: &str| {
            if word == "always" {
                Some(Some(true))
            } else {
                parse_flag(word).map(|on| on.then_some(false))
            }
        };
        if let Some(always) =
            values.parsed("CanonicalizeHostname", "yes, no or always", always)?.flatten()
        {
            values.wants_final_pass = true;
            if always || values.proxy().is_none() {
                hostname = match values.unless_none("CanonicalizePermittedCNAMEs") {
                    Some(rules) => {
                        through_cnames(&hostname, rules, &values, self.files.local.transport)
                            .await?
                    }
                    None => canonical(hostname, &values).await?,
                };
            }
        }
        values.final_hostname = Some(hostname);
        if values.wants_final_pass {
            self.pass(&mut values).await?;
        }
        Ok(values)
    }

    async fn pass(&mut self, values: &mut Values) -> Result<()> {
        for (file, dir) in self.roots.clone() {
            self.walk(&file, &dir, 0, values).await?;
        }
        Ok(())
    }

    async fn walk(
        &mut self,
        file: &File,
        dir: &Path,
        depth: usize,
        values: &mut Values,
    ) -> Result<()> {
        let name = values.final_hostname.clone().unwrap_or_else(|| values.name.clone());
        for block in file.candidates(&name) {
            match &block.header {
                Some(header) if header.keyword != "Match" => {
                    if !pattern::list_matches(&header.args, &name) {
                        continue;
                    }
                    values.is_alias |= header.args.contains(&values.name);
                }
                Some(header) if !self.criteria_hold(header, values).await? => continue,
                _ => {}
            }
            for directive in &block.body {
                if directive.keyword != "Include" {
                    values.add(directive);
                    continue;
                }
                for arg in &directive.args {
                    let glob = values
                        .tokens(&self.files.local)?
                        .path(arg)
                        .map_err(|why| directive.origin.error(why))?;
                    for file in self.include(directive, &glob, dir, depth)?.files.candidates(&name)
                    {
                        Box::pin(self.walk(file, dir, depth + 1, values)).await?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn criteria_hold(&mut self, line: &Directive, values: &mut Values) -> Result<bool> {
        let local = &self.files.local;
        let mut hold = true;
        let mut beyond_us = None;
        let mut args = line.args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            let (criterion, attached) =
                arg.split_once('=').map_or((arg, None), |(name, value)| (name, Some(value)));
            let negated = criterion.starts_with('!');
            let criterion = criterion.trim_start_matches('!').to_ascii_lowercase();
            let mut value = || {
                attached
                    .or_else(|| args.next())
                    .ok_or_else(|| line.origin.error(format!("Match {criterion} needs a value")))
            };
            let listed = |list: &str, text: &str| pattern::list_matches(list.split(','), text);
            let met = match &*criterion {
                "all" => true,
                "canonical" | "final" => {
                    values.wants_final_pass |= criterion == "final" && !negated;
                    values.final_hostname.is_some()
                }
                "host" => pattern::host_list_matches(value()?, &values.hostname()?),
                "originalhost" => pattern::host_list_matches(value()?, &values.name),
                "user" => listed(value()?, values.word("User")?.unwrap_or_else(|| local.user())),
                "localuser" => listed(value()?, local.user()),
                "tagged" => listed(value()?, values.word("Tag")?.unwrap_or("")),
                "exec" => {
                    let command = values
                        .tokens(local)?
                        .command(value()?)
                        .map_err(|why| line.origin.error(why))?;
                    hold && self.succeeds(line, command).await?
                }
                "localnetwork" => {
                    let addresses = network::local_addresses(None).map_err(|error| {
                        line.origin.error(format!("cannot list this machine's addresses: {error}"))
                    })?;
                    network::any_within(value()?, &addresses).ok_or_else(|| {
                        line.invalid("localnetwork and a list such as 192.0.2.0/24")
                    })?
                }
                // One connection serves many commands, so none of them can decide its settings.
                "command" => listed(value()?, ""),
                "sessiontype" => listed(value()?, "exec"),
                "version" => match (value()?, local.transport.ssh_version().await) {
                    (versions, Ok(version)) => listed(versions, version),
                    (_, Err(why)) => {
                        beyond_us = Some(format!("Match version needs OpenSSH's ssh, but {why}"));
                        continue;
                    }
                },
                _ => {
                    value()?;
                    beyond_us = Some(format!(
                        "sshops cannot evaluate Match {criterion}. Put a host criterion beside it, \
                         or use Match exec"
                    ));
                    continue;
                }
            };
            hold &= met != negated;
        }
        match beyond_us {
            Some(why) if hold => Err(line.origin.error(why)),
            _ => Ok(hold),
        }
    }

    async fn succeeds(&mut self, line: &Directive, command: String) -> Result<bool> {
        if let Some(&known) = self.exec_results.get(&command) {
            return Ok(known);
        }
        let mut process = sys::process::shell(&command);
        process.stdin(std::process::Stdio::null()).stdout(std::process::Stdio::null());
        let status = tokio::time::timeout(EXEC_LIMIT, process.status())
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let succeeded = status
            .map_err(|error| {
                line.origin.error(format!("Match exec failed: {error}")).with_source(error)
            })?
            .success();
        self.exec_results.insert(command, succeeded);
        Ok(succeeded)
    }
}

/// The first name under `CanonicalDomains` that resolves.
async fn canonical(hostname: String, values: &Values) -> Result<String> {
    let max_dots =
        values.parsed("CanonicalizeMaxDots", "a number", |word| word.parse().ok())?.unwrap_or(1);
    if let Some(rooted) = hostname.strip_suffix('.') {
        return Ok(rooted.to_owned());
    }
    let Some(domains) = values.first("CanonicalDomains") else { return Ok(hostname) };
    if hostname.parse::<IpAddr>().is_ok() || hostname.matches('.').count() > max_dots {
        return Ok(hostname);
    }
    for domain in domains.args.iter().filter(|domain| *domain != "none") {
        let lookup = tokio::net::lookup_host(format!("{hostname}.{domain}.:22"));
        match tokio::time::timeout(LOOKUP_LIMIT, lookup).await {
            Ok(Ok(_)) => return Ok(format!("{hostname}.{}", domain.to_ascii_lowercase())),
            Ok(Err(_)) => {}
            Err(_) => {
                return Err(domains
                    .origin
                    .error(format!("DNS gave no answer for {hostname}.{domain}")));
            }
        }
    }
    if !values.flag("CanonicalizeFallbackLocal", true)? {
        return Err(domains.origin.error(format!("{hostname} is in none of these domains")));
    }
    Ok(hostname)
}

/// As [`canonical`], but by `ssh`, since Rust's resolver does not tell of CNAME records.
async fn through_cnames(
    hostname: &str,
    rules: &Directive,
    values: &Values,
    transport: Transport,
) -> Result<String> {
    let fault = |why: &str| rules.origin.error(format!("CanonicalizePermittedCNAMEs {why}"));
    transport
        .ssh_version()
        .await
        .map_err(|why| fault(&format!("needs OpenSSH's ssh, but {why}")))?;
    let mut ssh = tokio::process::Command::new(SSH);
    ssh.args(["-G", "-F", "none", "-o", "CanonicalizeHostname=yes"])
        .stderr(std::process::Stdio::null());
    let others = ["CanonicalDomains", "CanonicalizeFallbackLocal", "CanonicalizeMaxDots"];
    for directive in others.iter().filter_map(|keyword| values.first(keyword)).chain([rules]) {
        ssh.arg("-o").arg(format!("{} {}", directive.keyword, directive.rest));
    }
    ssh.arg("--").arg(hostname);
    let printed = process::output(ssh, EXEC_LIMIT).await.ok().flatten().unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let found = printed.lines().find_map(|line| line.strip_prefix("hostname "));
    found
        .map(str::to_owned)
        .ok_or_else(|| fault(&format!("applies, and ssh could not resolve {hostname}")))
}
