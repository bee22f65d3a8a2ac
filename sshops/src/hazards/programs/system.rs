//! Programs that take the host down or lock everyone out.

use super::invocation::{Effects, Invocation, Stream};
use super::options::Options;
use super::output::SSHD_PROCESS;
use crate::hazards::hazard::Harm;
use crate::hazards::value::Value;
use crate::util::is_listed;

const SSH: &str = "ssh sshd dropbear";
const NETWORK: &str = "networking network NetworkManager network-manager systemd-networkd";
const GOING_DOWN: &str =
    "reboot poweroff halt kexec soft-reboot suspend hibernate hybrid-sleep rescue emergency";

pub(super) fn examine(it: &Invocation, name: &str, allows_ssh: bool, effects: &mut Effects) {
    let options = Options::anywhere(it.arguments(), "");
    let (texts, all) = (options.texts(), it.texts());
    let (words, all) = (
        Vec::from_iter(texts.iter().map(String::as_str)),
        Vec::from_iter(all.iter().map(String::as_str)),
    );
    let lockout_if = |what: &str, condition: &str| {
        Some(Harm::Lockout(format!(
            "{what}, which can lock everyone out{condition}: {:.100}",
            [&[name], &all[..]].concat().join(" ")
        )))
    };
    let lockout = |what: &str| lockout_if(what, "");
    let goes_down = |how: &str| {
        Some(Harm::Certain(format!("takes the host down ({how}), which ends all that runs on it")))
    };
    let stops = |units: &[&str]| {
        let is_any = |names| {
            units.iter().any(|unit| {
                is_listed(unit.trim_end_matches(".service").trim_end_matches(".socket"), names)
            })
        };
        if is_any(SSH) {
            lockout("stops sshd")
        } else {
            lockout("takes the network down").filter(|_| is_any(NETWORK))
        }
    };
    let names_ssh = |word: &&str| is_listed(&word.to_lowercase(), "22 22/tcp ssh openssh");
    let (closes, cuts) = ("closes the firewall", "takes the network down");
    let harm = match (name, &words[..]) {
        ("reboot" | "poweroff" | "halt", _) if !options.has("-w --wtmp-only") => goes_down(name),
        ("shutdown", _) if !options.has("-c -k --show") => goes_down(name),
        ("init" | "telinit", [level @ ("0" | "1" | "6")]) => goes_down(&format!("{name} {level}")),
        ("kexec", _) if options.has("-e --exec") => goes_down(name),
        ("systemctl", _) if options.has("--user --dry-run") => None,
        ("systemctl", _) if all.iter().any(|it| is_listed(it, "cancel --when=cancel")) => None,
        ("systemctl", [verb, ..]) if is_listed(verb, GOING_DOWN) => goes_down(verb),
        ("systemctl", ["isolate" | "start", target])
            if target.strip_suffix(".target").is_some_and(|it| is_listed(it, GOING_DOWN)) =>
        {
            goes_down(target)
        }
        ("systemctl", ["kill", ..]) if all.iter().any(|word| word.contains("HUP")) => None,
        ("systemctl", ["stop" | "kill" | "disable" | "mask", units @ ..]) => stops(units),
        ("service" | "rc-service" | "invoke-rc.d", [unit, "stop"]) => stops(&[unit]),
        (_, ["stop"]) if it.words[0].sketch().contains("/etc/") => stops(&[name]),
        ("kill" | "pkill" | "killall", [.., process])
            if !all.iter().any(|word| word.contains("HUP") || is_listed(word, "-1 -0")) =>
        {
            lockout("stops sshd").filter(|_| ["sshd", "dropbear", SSHD_PROCESS].contains(process))
        }
        ("apt" | "apt-get" | "dnf" | "yum" | "apk" | "zypper", [verb, packages @ ..])
            if is_listed(verb, "remove purge erase del") && !options.has("-s --dry-run") =>
        {
            lockout("removes sshd").filter(|_| packages.contains(&"openssh-server"))
        }
        ("iptables-restore" | "nft", _)
            if let Stream::Text(rules) = &it.input
                && !options.has("-c -t --check --test")
                && shuts_out_ssh(&rules.sketch()) =>
        {
            lockout(closes)
        }
        ("iptables" | "ip6tables" | "iptables-nft" | "iptables-legacy", _) => {
            effects.allows_ssh =
                all.contains(&"ACCEPT") && all.iter().any(names_ssh) && !all.contains(&"-D");
            iptables(it, allows_ssh).and_then(|what| {
                lockout_if(what, if what == closes { "" } else { " if a policy is DROP" })
            })
        }
        ("nft", _) => {
            let rule = all.join(" ").replace([';', '{', '}'], " ");
            let rule = Vec::from_iter(rule.split_whitespace());
            effects.allows_ssh = rule.contains(&"accept") && rule.iter().any(names_ssh);
            let is_broad = rule.iter().any(names_ssh)
                || !rule.iter().any(|it| is_listed(it, "dport protocol state"));
            let drops = rule.iter().any(|it| is_listed(it, "drop reject"))
                && !rule.iter().any(|it| is_listed(it, "saddr daddr forward"));
            lockout(closes).filter(|_| drops && is_broad && !allows_ssh)
        }
        ("ufw", _) if options.has("--dry-run") => None,
        ("ufw", ["allow" | "limit", rest @ ..]) => {
            effects.allows_ssh = rest.iter().any(names_ssh);
            None
        }
        (
            "ufw",
            ["enable"]
            | ["default", "deny" | "reject"]
            | ["default", "deny" | "reject", "incoming"],
        ) if !allows_ssh => lockout(closes),
        ("ufw", ["deny" | "reject", rest @ ..] | ["delete", "allow" | "limit", rest @ ..])
            if rest.iter().any(names_ssh) && !rest.contains(&"from") =>
        {
            lockout(closes)
        }
        ("firewall-cmd", _) => {
            let flags = Options::anywhere(
                it.arguments(),
                "--remove-service --remove-port --set-default-zone",
            );
            let closing = flags
                .values("--remove-service --remove-port --set-default-zone")
                .map(Value::sketch)
                .any(|it| is_listed(&it, "ssh 22/tcp drop block"));
            lockout(closes).filter(|_| closing || flags.has("--panic-on"))
        }
        (
            "ip",
            ["link" | "l", "set" | "s", .., "down"] | ["link" | "l", "set" | "s", "down", ..],
        ) => lockout(cuts),
        ("ip", ["address" | "addr" | "a" | "route" | "r", "flush", rest @ ..])
            if rest != ["cache"] =>
        {
            lockout(cuts)
        }
        ("ip", ["route" | "r", "del" | "delete", "default", ..])
        | ("route", ["del" | "delete", "default", ..]) => lockout(cuts),
        ("ifconfig", [_, "down"]) | ("ifdown", _) => lockout(cuts),
        (
            "nmcli",
            ["networking" | "n", "off"]
            | ["connection" | "con" | "c" | "device" | "dev" | "d", "down" | "disconnect", ..],
        ) => lockout(cuts),
        ("networkctl", ["down", ..]) => lockout(cuts),
        _ => None,
    };
    effects.harms.extend(harm);
}

/// For a whole set of rules.
fn shuts_out_ssh(rules: &str) -> bool {
    let input_chain = rules.split_once("hook input").and_then(|(_, rest)| rest.split('}').next());
    let drops =
        rules.contains(":INPUT DROP") || input_chain.is_some_and(|it| it.contains("policy drop"));
    drops && !rules.split(|c: char| !c.is_alphanumeric()).any(|word| is_listed(word, "22 ssh"))
}

/// What it does, if that may end SSH.
fn iptables(it: &Invocation, allows_ssh: bool) -> Option<&'static str> {
    let options = Options::anywhere(
        it.arguments(),
        "-t -A -I -P -D -j -p -s -d -i -o -m --table --append --insert --policy --delete --jump --dport --dports",
    );
    let is = |names, values| options.value(names).is_some_and(|it| is_listed(&it.sketch(), values));
    let is_filter = !options.has("-t --table") || is("-t --table", "filter");
    let is_narrow = options.has("-s -d --source --destination --src-range --match-set --state --ctstate --tcp-flags --hitcount --connlimit-above") || is("-p", "icmp udp icmpv6");
    let hits_ssh = is("--dport --dports", "22 ssh");
    let drops = is("-j --jump", "DROP REJECT")
        && !is_narrow
        && (hits_ssh || !options.has("--dport --dports"));
    let sets_drop = is("-P --policy", "INPUT OUTPUT") && options.texts() == ["DROP"];
    let is_flushed =
        options.has("-F --flush") && options.texts().iter().all(|it| is_listed(it, "INPUT OUTPUT"));
    if is_filter && is_flushed {
        return Some("removes the firewall's rules but not its policy");
    }
    let closes = ((sets_drop || (drops && is("-A --append", "INPUT OUTPUT"))) && !allows_ssh)
        || (drops && is("-I --insert", "INPUT OUTPUT"))
        || (is("-D --delete", "INPUT") && is("-j --jump", "ACCEPT") && hits_ssh && !is_narrow);
    (is_filter && closes).then_some("closes the firewall")
}
