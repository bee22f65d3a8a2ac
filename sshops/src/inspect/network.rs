//! The host's network, and its way to a target. The host's side is `network.sh`.

use std::net::IpAddr;

use super::address::Address;
use crate::health::findings::worst;
use crate::health::probing::Probes;
use crate::health::sockets::{self, Socket};
use crate::health::{Finding, reported};
use crate::script::{Source, source};

const MAX_LISTED: usize = 20;

reported! {
    /// A host's network.
    pub struct Network {
        /// Each interface with its addresses, such as `eth0 192.0.2.7/24`, and `(down)` if it is.
        pub addresses: Option<Vec<String>>,
        /// The main table, as `ip route` prints it. The default routes come first.
        pub routes: Option<Vec<String>>,
        /// The name servers.
        pub resolvers: Option<Vec<String>>,
        /// With a target, what the host meets on its way there.
        pub steps: Vec<Step>,
    }

    /// One step on the way to a target.
    pub struct Step {
        /// `name`, `route` or `connection`.
        pub step: &'static str,
        /// Whether it has worked.
        pub ok: bool,
        /// What happened.
        pub text: String,
    }
}

pub(super) fn script() -> &'static Source {
    source!("../health/probing.sh", "network.sh")
}

pub(super) fn arguments(target: &Address) -> [String; 2] {
    [target.host.clone(), target.port.map(|port| port.to_string()).unwrap_or_default()]
}

pub(super) fn read(
    probes: &mut Probes,
    target: Option<&Address>,
    findings: &mut Vec<Finding>,
) -> Network {
    let mut addresses = probes.read("addresses", interfaces);
    let mut routes = probes.each("routes", |line| Some(line.trim().to_owned()));
    let resolvers = probes.lines("resolvers");
    if let Some(routes) = &mut routes {
        routes.retain(|route| {
            !["fe80:", "::1 ", "multicast ", "ff00:"].iter().any(|it| route.starts_with(it))
        });
        routes.sort_by_key(|route| !route.starts_with("default"));
        if !routes.first().is_some_and(|route| route.starts_with("default")) && target.is_none() {
            findings.push(Finding::warning("there is no default route"));
        }
    }
    // An engine's bridge is down while no container is on it.
    let is_bridge = |line: &str| {
        ["docker", "br-", "virbr", "cni", "podman", "lx"].iter().any(|it| line.starts_with(it))
    };
    let down =
        addresses.iter().flatten().filter(|line| line.ends_with("(down)") && !is_bridge(line));
    let down = down.filter_map(|line| line.split(' ').next());
    findings.extend(worst(
        "interfaces",
        down.map(|name| Finding::warning(format!("the interface {name} is down"))),
    ));
    if resolvers.as_ref().is_some_and(Vec::is_empty) {
        findings.push(Finding::warning("/etc/resolv.conf names no name server"));
    }
    for (what, all) in [("addresses", &mut addresses), ("routes", &mut routes)] {
        all.iter_mut().for_each(|all| probes.cut(what, all, MAX_LISTED, "more"));
    }
    let steps =
        target.map(|target| steps(probes, target, resolvers.as_deref())).unwrap_or_default();
    // A program tries each address, so one that works is enough.
    let last = if target.is_some_and(|it| it.port.is_some()) { "connection" } else { "route" };
    let has_arrived = steps.iter().any(|step| step.ok && step.step == last);
    let failures = steps.iter().filter(|step| !step.ok).map(|step| step.text.clone());
    findings.extend(failures.map(if has_arrived { Finding::info } else { Finding::critical }));
    Network { addresses, routes, resolvers, steps }
}

/// From `ip -o link` and `ip -o addr`. Interfaces with no address, as containers have many, are left out.
fn interfaces(lines: &[&str]) -> Option<Vec<String>> {
    let mut all = Vec::<(&str, bool, Vec<&str>)>::new();
    for line in lines {
        match Vec::from_iter(line.split_whitespace())[..] {
            [_, _, "inet6", address, ..] if address.starts_with("fe80:") => {}
            [number, _, "inet" | "inet6", address, ..] => {
                let at = lines
                    .iter()
                    .filter(|it| it.contains(": <"))
                    .position(|it| it.starts_with(number))?;
                all.get_mut(at)?.2.push(address);
            }
            [_, name, flags, ..] if flags.starts_with('<') => {
                all.push((name.split(['@', ':']).next()?, flags.contains("LOWER_UP"), Vec::new()));
            }
            _ => {}
        }
    }
    let shown = all.iter().filter(|(_, _, addresses)| !addresses.is_empty()).map(
        |(name, is_up, addresses)| {
            format!("{name} {:.200}{}", addresses.join(" "), if *is_up { "" } else { " (down)" })
        },
    );
    (!all.is_empty()).then(|| shown.collect())
}

fn steps(probes: &mut Probes, target: &Address, resolvers: Option<&[String]>) -> Vec<Step> {
    let (host, in_file) = (&target.host, probes.lines("hosts_file"));
    let Some(answer) = probes.lines("lookup") else { return Vec::new() };
    let found = Vec::from_iter(answer.iter().filter_map(|line| line.strip_prefix("address ")));
    let asked = resolvers.filter(|all| !all.is_empty()).map(|all| format!(" ({})", all.join(", ")));
    let (asked, said) = (asked.unwrap_or_default(), answer.last().map_or("", |line| line));
    let uses_dns = !answer.iter().any(|line| line == "without_dns");
    let text = match in_file {
        _ if found.is_empty() && !uses_dns => {
            format!(
                "{host} has no address: it is not in /etc/hosts, and nsswitch.conf has no dns for hosts"
            )
        }
        _ if said == "silent"
            || said.contains("Temporary failure")
            || said.contains("Try again") =>
        {
            format!("{host} has no address: no name server{asked} has given an answer")
        }
        _ if found.is_empty() && target.port.is_none() => {
            format!("{host} has no address: the name is unknown, or no name server{asked} answers")
        }
        _ if found.is_empty() => {
            format!("{host} has no address: neither /etc/hosts nor the name server{asked} knows it")
        }
        Some(in_file) if in_file.iter().any(|it| found.contains(&&**it)) => {
            format!("{host} is {}, by /etc/hosts", found.join(", "))
        }
        Some(_) if uses_dns => format!("{host} is {}, by the resolver{asked}", found.join(", ")),
        _ => format!("{host} is {}", found.join(", ")),
    };
    let is_name = host.parse::<IpAddr>().is_err();
    let mut steps =
        Vec::from_iter(is_name.then_some(Step { step: "name", ok: !found.is_empty(), text }));
    let listening = target.port.and_then(|_| sockets::read(probes, "listening"));
    for address in found {
        if !probes.has(&format!("route:{address}")) {
            probes.note("steps", "only the first four addresses were tried");
            break;
        }
        let route = probes
            .value(&format!("route:{address}"), "route", |lines| route(address, lines.first()?));
        let route = route.map_err(|reason| probes.note("route", reason)).ok();
        let is_own = route.as_ref().is_some_and(|route| route.text.ends_with("this host"));
        let is_unroutable = route.as_ref().is_some_and(|route| !route.ok);
        steps.extend(route);
        let Some(port) = target.port else { continue };
        let peer = Address { host: address.to_owned(), port: Some(port) };
        let own = listening.as_deref().filter(|_| is_own);
        match probes.value(&format!("connection:{address}"), "connection", |lines| {
            connection(&peer, lines.first()?, own)
        }) {
            Ok(step) => steps.extend((step.ok || !is_unroutable).then_some(step)),
            Err(reason) => probes.note("connection", reason),
        }
    }
    steps
}

/// From the first line of `ip route get`.
fn route(address: &str, line: &str) -> Option<Step> {
    let words = Vec::from_iter(line.split_whitespace());
    let behind = |key| words.windows(2).find(|pair| pair[0] == key).map(|pair| pair[1]);
    let (ok, text) = match behind("dev") {
        _ if line.starts_with("local ") => (true, format!("{address} is this host")),
        Some(device) if !line.starts_with("unreachable") => {
            let via = behind("via").map_or("directly".to_owned(), |router| format!("via {router}"));
            let from = behind("src").map(|own| format!(", from {own}")).unwrap_or_default();
            (true, format!("{address} is reached {via} on {device}{from}"))
        }
        _ if line.contains("RTNETLINK") || line.starts_with("unreachable") => {
            (false, format!("there is no route to {address}: {}", line.rsplit(": ").next()?))
        }
        _ => return None,
    };
    Some(Step { step: "route", ok, text })
}

/// From what `knock` printed. `own` has the sockets, if the peer is the host itself.
fn connection(peer: &Address, said: &str, own: Option<&[Socket]>) -> Option<Step> {
    let (status, words) = said.split_once(' ')?;
    let mut text = match status {
        "0" => {
            return Some(Step {
                step: "connection",
                ok: true,
                text: format!("{peer} accepts a connection"),
            });
        }
        "124" | "143" => format!(
            "the connection to {peer} timed out, as when a firewall drops it or the peer is off"
        ),
        _ if words.contains("refused") => format!("the connection to {peer} was refused"),
        _ => format!("the connection to {peer} has failed: {}", words.rsplit(": ").next()?),
    };
    if let Some(sockets) = own {
        let bound = sockets
            .iter()
            .map(|it| &it.listener)
            .filter(|it| it.protocol == "tcp" && Some(it.port) == peer.port);
        let bound = Vec::from_iter(bound);
        let any = if peer.host.contains(':') { "::" } else { "0.0.0.0" };
        text += &match bound.iter().find(|it| [any, "*", &peer.host].contains(&&*it.address)) {
            Some(_) => ". A program listens there, so look at this host's firewall".to_owned(),
            None if bound.is_empty() => ". Nothing listens on that port".to_owned(),
            None => format!(
                ". That port is open only on {}",
                Vec::from_iter(bound.iter().map(|it| &*it.address)).join(", ")
            ),
        };
    }
    Some(Step { step: "connection", ok: false, text })
}
