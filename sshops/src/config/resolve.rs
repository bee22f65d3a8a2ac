//! Turns a destination into a route.

use std::sync::Arc;

use super::files::{Snapshot, Source};
use super::host_config::{self, HostConfig, Proxy};
use super::route::Route;
use super::syntax::Directive;
use crate::destination::Destination;
use crate::error::{Result, bail};
use crate::quote;

const MAX_HOPS: usize = 16;
const REDIRECTING: [&str; 6] =
    ["HostName", "User", "Port", "ProxyJump", "ProxyCommand", "HostKeyAlias"];

/// Where an alias leads.
pub(crate) struct Summary {
    pub hostname: String,
    pub user: String,
    pub port: u16,
    pub proxy_jump: Option<String>,
}

impl Snapshot<'_> {
    pub async fn route(&mut self, destination: &str) -> Result<Arc<Route>> {
        let files = self.files;
        if let Some(route) = files.built_in_code(destination)? {
            return Ok(route);
        }
        if files.source == Source::None {
            let hint = self.near_alias(destination).map(|name| format!(". Did you mean {name}?"));
            bail!(
                NotFound,
                "{destination:?} is not among the hosts that the client was given{}",
                hint.unwrap_or_default()
            );
        }
        let parsed = self.destination(destination)?;
        let mut host = self.host(&parsed, &files.options).await?;
        host.as_configured &=
            !files.options.iter().any(|option| REDIRECTING.contains(&option.keyword));
        self.with_jumps(destination, host, 0).await
    }

    /// The route of `destination` as a first jump host, to which `-o` does not apply.
    pub async fn jump_route(&mut self, destination: &str) -> Result<Arc<Route>> {
        let host = self.host(&Destination::parse(destination)?, &[]).await?;
        self.with_jumps(destination, host, 0).await
    }

    /// `None` if the `Host` line that names `alias` never applies to it.
    pub async fn summary(&mut self, alias: &str) -> Result<Option<Summary>> {
        let files = self.files;
        if let Some(route) = files.built_in_code(alias)? {
            let HostConfig { hostname, user, port, proxy, .. } = route.host.clone();
            let proxy_jump = if let Proxy::Jump(hops) = proxy { Some(hops) } else { None };
            return Ok(Some(Summary { hostname, user, port, proxy_jump }));
        }
        let values = self.evaluate(&Destination::without_port(alias)?, &files.options).await?;
        let (hostname, user, port) = host_config::address(&values, &files.local)?;
        let jump = values.proxy().filter(|proxy| proxy.keyword == "ProxyJump");
        let proxy_jump = jump.map(|jump| jump.args[0].clone());
        Ok(values.is_alias.then_some(Summary { hostname, user, port, proxy_jump }))
    }

    async fn host(
        &mut self,
        destination: &Destination,
        options: &[Directive],
    ) -> Result<HostConfig> {
        let values = self.evaluate(destination, options).await?;
        let mut host = HostConfig::new(&values, &self.files.local)?;
        host.as_configured =
            values.is_alias && destination.user.is_none() && destination.port.is_none();
        if !values.is_alias && !destination.name.contains(['.', ':']) {
            host.near_alias = self.near_alias(&destination.name);
        }
        let config = match &self.files.source {
            Source::File(path) => Some(format!(" -F {}", quote::word(&path.to_string_lossy()))),
            _ => None,
        };
        let options = options.iter().map(|option| {
            format!(" -o {}", quote::word(&format!("{}={}", option.keyword, option.rest)))
        });
        host.ssh_flags = config.into_iter().chain(options).collect();
        Ok(host)
    }

    /// As with `ssh`, the first hop follows its own config's route, and each later hop is reached
    /// through the hops before it. `-o` does not apply to hops.
    async fn with_jumps(
        &mut self,
        label: &str,
        host: HostConfig,
        depth: usize,
    ) -> Result<Arc<Route>> {
        let mut via = None;
        if let Proxy::Jump(hops) = &host.proxy {
            let fault =
                |why: String| crate::error::err!(Config, "ProxyJump {hops} of {label}: {why}");
            if depth >= MAX_HOPS {
                return Err(fault(
                    "the jump hosts form a loop. Set ProxyJump none for the jump host itself"
                        .to_owned(),
                ));
            }
            let (earlier, last) = hops
                .rsplit_once(',')
                .map_or((None, &**hops), |(earlier, last)| (Some(earlier), last));
            let last = last.strip_prefix("ssh://").unwrap_or(last);
            let destination = Destination::parse(last).map_err(|error| fault(error.to_string()))?;
            let earlier =
                earlier.map(|hops| Directive::given("ProxyJump", &hops.replace('%', "%%")));
            let hop = self.host(&destination, earlier.as_slice()).await?;
            via = Some(Box::pin(self.with_jumps(last, hop, depth + 1)).await?);
        }
        Ok(Arc::new(Route { label: label.to_owned(), host, via }))
    }
}
