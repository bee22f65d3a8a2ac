//! How exposed a host is. The host's side is `security.sh`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::firewall::Firewall;
use super::reboot;
use super::sshd::Sshd;
use crate::health::findings::worst;
use crate::health::probing::{MayRead, Probes, REFUSED};
use crate::health::{Finding, Listener, reported, sockets};
use crate::script::{Source, source};

/// Services that often have no login of their own, or a weak one.
const PRIVATE_PORTS: [(u16, &str); 8] = [
    (23, "telnet"),
    (2375, "Docker"),
    (3306, "MySQL"),
    (5432, "PostgreSQL"),
    (6379, "Redis"),
    (9200, "Elasticsearch"),
    (11211, "memcached"),
    (27017, "MongoDB"),
];
/// They hold a port whose packets are forwarded to a container, and so meet no input chain.
const PUBLISHERS: [&str; 2] = ["docker-proxy", "conmon"];
const MANY_FAILURES: u64 = 100;
const MAX_SUDOERS: usize = 200;

reported! {
    /// How exposed a host is.
    pub struct Security {
        /// The main settings of the running sshd. If its files have changed since it read them, only
        /// those that it tells a login.
        pub sshd: Option<BTreeMap<String, String>>,
        /// The chains that filter what comes in. Empty if none does.
        pub firewall: Option<Vec<String>>,
        /// The ports on other addresses than loopback, whatever the firewall does with them.
        pub open_ports: Option<Vec<Listener>>,
        /// How many packages have an update, by the lists that the host last fetched.
        pub updates: Option<u64>,
        /// How many of those are for security, where the package manager says.
        pub security_updates: Option<u64>,
        /// Whether an update waits for a reboot.
        pub reboot_required: Option<bool>,
        /// Failed SSH logins: in the journal's last day, or else in the current log file.
        pub failed_logins: Option<u64>,
        /// The members of the administrators' groups, and the rules of sudo and doas.
        pub sudoers: Option<Vec<String>>,
    }
}

pub(super) fn script() -> &'static Source {
    source!(
        "../health/probing.sh",
        "../health/journal.sh",
        "sshd.sh",
        "firewall/firewall.sh",
        "security.sh"
    )
}

fn is_open(socket: &Listener) -> bool {
    let address = socket.address.split('%').next().unwrap_or_default();
    !address.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

pub(super) fn read(
    probes: &mut Probes,
    may_read: MayRead<'_>,
    findings: &mut Vec<Finding>,
) -> Security {
    let updates = probes.read("updates", |lines| {
        let mut counts = lines.first()?.split(' ').map(|count| count.parse::<u64>().ok());
        Some((counts.next()??, counts.next().flatten()))
    });
    let open_ports = sockets::read(probes, "open_ports").map(|all| {
        let mut open =
            Vec::from_iter(all.into_iter().map(|socket| socket.listener).filter(is_open));
        open.dedup();
        open
    });
    let (sshd, booted) = (Sshd::read(probes, may_read), probes.booted);
    findings.extend(sshd.iter().flat_map(Sshd::findings));
    let firewall = probes.read("firewall", Firewall::parse);
    let open = open_ports.as_deref().unwrap_or_default();
    findings.extend(firewall.iter().flat_map(|firewall| firewall.findings(open)));
    findings
        .extend(worst("ports", open.iter().filter_map(|it| exposure(it, open, firewall.as_ref()))));
    let reboot_required =
        probes.read("reboot_required", |lines| Some(reboot::is_required(lines, booted)));
    if reboot_required == Some(None) {
        probes.note("reboot_required", "this system does not say");
    }
    let mut security = Security {
        sshd: sshd.and_then(Sshd::in_effect),
        firewall: firewall.as_ref().map(Firewall::chains),
        open_ports,
        updates: updates.map(|(all, _)| all),
        security_updates: updates.and_then(|(_, urgent)| urgent),
        reboot_required: reboot_required.flatten(),
        failed_logins: probes
            .read("failed_logins", |lines| lines.first().map_or(Some(0), |it| it.parse().ok())),
        sudoers: sudoers(probes, may_read),
    };
    findings.extend(judge(&security));
    security
        .sudoers
        .iter_mut()
        .for_each(|all| probes.cut("sudoers", all, MAX_SUDOERS, "more rules"));
    security
}

fn sudoers(probes: &mut Probes, may_read: MayRead<'_>) -> Option<Vec<String>> {
    let lines = probes.each("sudoers", |line| {
        line.split_once(' ').map(|(kind, rest)| (kind.to_owned(), rest.to_owned()))
    })?;
    let (mut groups, mut rules, mut is_allowed) = (Vec::new(), Vec::new(), false);
    for (kind, rest) in lines {
        match &*kind {
            "file" => is_allowed = may_read(&rest),
            "group" => groups.push(format!("group {}", rest.replacen(' ', ": ", 1))),
            _ if is_allowed => rules.push(rest),
            _ => probes.note("sudoers", REFUSED),
        }
    }
    // Nobody was found, but not everything could be read.
    Some([groups, rules].concat()).filter(|all| !all.is_empty() || !probes.is_noted("sudoers"))
}

fn judge(security: &Security) -> Vec<Finding> {
    let count = |count: Option<u64>| count.unwrap_or(0);
    let (urgent, failures) = (count(security.security_updates), count(security.failed_logins));
    let without_password = security
        .sudoers
        .iter()
        .flatten()
        .any(|rule| rule.contains("NOPASSWD") || rule.contains(" nopass "));
    let checks = [
        (urgent > 0, Finding::warning(format!("{urgent} security updates are pending"))),
        (security.reboot_required == Some(true), Finding::warning("an update waits for a reboot")),
        (failures >= MANY_FAILURES, Finding::info(format!("{failures} logins have failed lately"))),
        (without_password, Finding::info("some rules of sudo ask for no password")),
    ];
    checks.into_iter().filter_map(|(holds, finding)| holds.then_some(finding)).collect()
}

fn exposure(socket: &Listener, open: &[Listener], firewall: Option<&Firewall>) -> Option<Finding> {
    let is_closed = firewall.is_some_and(|firewall| firewall.closes(socket, open));
    let is_published = socket.process.as_deref().is_some_and(|it| PUBLISHERS.contains(&it));
    // Whether IPv6 is forwarded too depends on the engine's version and settings.
    if is_published && is_closed && !socket.address.contains(':') {
        return Some(Finding::warning(format!(
            "{socket} is published by a container, so the input rules that close it do not apply"
        )));
    }
    let (_, name) = PRIVATE_PORTS.iter().find(|(port, _)| *port == socket.port)?;
    let text = format!("{name}'s port listens on the network: {socket}");
    Some(match is_closed && !is_published {
        true => {
            Finding::info(format!("{text}. The firewall refuses addresses that it does not name"))
        }
        false => Finding::warning(text),
    })
}

#[test]
fn an_input_chain_does_not_close_a_port_that_docker_publishes() {
    let firewall = Firewall::parse(&["table iptables ip filter", "hook INPUT drop"]);
    let (address, process) = ("0.0.0.0".to_owned(), Some("docker-proxy".to_owned()));
    let socket = Listener { protocol: "tcp", address, port: 8080, process };
    assert!(exposure(&socket, &[], firewall.as_ref()).unwrap().text.contains("do not apply"));
}
