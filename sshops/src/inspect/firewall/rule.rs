//! One rule of nftables or iptables, as far as it bears on a stranger's first packet.

use std::sync::LazyLock;

use regex::Regex;

use crate::util::built_in;

/// The host cuts a line near this length.
const LONGEST: usize = 800;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    V4,
    V6,
}

/// The first of a connection, from an address that no rule names. What is `None` may be anything.
#[derive(Clone, Copy)]
pub(super) struct Packet<'a> {
    pub family: Family,
    pub port: Option<(&'a str, u16)>,
    /// The interfaces of the default routes, by which it comes.
    pub outward: &'a [String],
}

/// Ordered, so that "and" is the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Applies {
    No,
    Maybe,
    Yes,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Accept,
    Refuse,
    Return,
    Jump(String),
    Goto(String),
    /// A program or a named map decides.
    Unknown,
}

#[derive(Clone, Copy)]
enum Field {
    Family,
    Protocol,
    Port,
    Source,
    Interface,
    State,
    AddressType,
    /// What holds only for a flood or a malformed packet.
    Oddity,
    Other,
}

#[derive(Clone)]
struct Condition {
    field: Field,
    values: Vec<String>,
    is_negated: bool,
}

pub(super) struct Rule {
    conditions: Vec<Condition>,
    pub verdict: Verdict,
}

impl Applies {
    fn when(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl Condition {
    /// `values` is one, or a list with commas.
    fn new(field: Field, values: &str, is_negated: bool) -> Self {
        let values = values.split(',').map(|it| it.trim_matches(['{', '}', ' ', '"']).to_owned());
        Self { field, values: values.collect(), is_negated }
    }

    fn other() -> Self {
        Self::new(Field::Other, "", false)
    }

    fn applies(&self, packet: Packet<'_>) -> Applies {
        let best = self.values.iter().map(|value| self.matches(value, packet)).max();
        match best.unwrap_or(Applies::Maybe) {
            Applies::Maybe => Applies::Maybe,
            known => Applies::when((known == Applies::Yes) != self.is_negated),
        }
    }

    fn matches(&self, value: &str, packet: Packet<'_>) -> Applies {
        let is = |name: &str| value.eq_ignore_ascii_case(name);
        match (self.field, packet.port) {
            (Field::Family, _) if packet.family == Family::V4 => {
                Applies::when(is("ip") || is("ipv4"))
            }
            (Field::Family, _) => Applies::when(is("ip6") || is("ipv6")),
            (Field::Source, _) if value.ends_with("/0") => Applies::Yes,
            (Field::State, _) if is("new") => Applies::Yes,
            (Field::Interface, _) if is("lo") => Applies::No,
            (Field::Interface, _) => {
                let start = value.strip_suffix(['+', '*']);
                let is_named =
                    |it: &String| start.map_or(it == value, |start| it.starts_with(start));
                Applies::when(packet.outward.iter().any(is_named)).max(Applies::Maybe)
            }
            (Field::AddressType, _) => Applies::when(is("local")),
            (Field::Other, _) | (_, None) => Applies::Maybe,
            (Field::Source | Field::State | Field::Oddity, _) => Applies::No,
            (Field::Protocol, Some((protocol, _))) => {
                Applies::when(is(protocol) || is(if protocol == "tcp" { "6" } else { "17" }))
            }
            (Field::Port, Some((_, port))) => {
                let (first, last) = value.split_once(['-', ':']).unwrap_or((value, value));
                let range = first.parse::<u16>().ok().zip(last.parse().ok());
                range.map_or(Applies::Maybe, |(first, last)| {
                    Applies::when((first..=last).contains(&port))
                })
            }
        }
    }
}

/// A quoted text and a set are one word each.
fn words(text: &str) -> Vec<&str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| built_in(r#""(\\.|[^"\\])*"|\{[^}]*\}|\S+"#));
    WORD.find_iter(text).map(|it| it.as_str()).collect()
}

fn nft_verdict(words: &[&str]) -> Option<Verdict> {
    Some(match words {
        ["accept", ..] => Verdict::Accept,
        ["drop" | "reject", ..] | ["xt", "target", "REJECT" | "\"REJECT\"", ..] => Verdict::Refuse,
        ["return", ..] => Verdict::Return,
        ["jump", chain, ..] => Verdict::Jump((*chain).to_owned()),
        ["goto", chain, ..] => Verdict::Goto((*chain).to_owned()),
        ["queue" | "vmap", ..] => Verdict::Unknown,
        _ => return None,
    })
}

impl Rule {
    pub fn applies(&self, packet: Packet<'_>) -> Applies {
        self.conditions.iter().map(|it| it.applies(packet)).min().unwrap_or(Applies::Yes)
    }

    /// None for a line that only counts or logs, and one for each entry of a map.
    pub fn parse(text: &str, is_nft: bool) -> Vec<Self> {
        if text.len() > LONGEST {
            vec![Self { conditions: vec![Condition::other()], verdict: Verdict::Unknown }]
        } else if is_nft {
            Self::of_nft(&words(text))
        } else {
            Vec::from_iter(Self::of_iptables(&words(text)))
        }
    }

    fn of_iptables(mut rest: &[&str]) -> Option<Self> {
        let mut conditions = Vec::new();
        loop {
            let mut is_negated = rest.first() == Some(&"!");
            let [option, tail @ ..] = &rest[usize::from(is_negated)..] else { return None };
            let value = tail.first().copied().unwrap_or_default();
            let field = match *option {
                "-j" | "-g" => {
                    let verdict = match value {
                        "ACCEPT" => Verdict::Accept,
                        "DROP" | "REJECT" => Verdict::Refuse,
                        "RETURN" => Verdict::Return,
                        "NFQUEUE" | "QUEUE" => Verdict::Unknown,
                        chain if *option == "-g" => Verdict::Goto(chain.to_owned()),
                        chain => Verdict::Jump(chain.to_owned()),
                    };
                    return Some(Self { conditions, verdict });
                }
                "-m" | "--comment" => None,
                "-p" => Some(Field::Protocol),
                "-i" => Some(Field::Interface),
                "-s" | "--src-range" => Some(Field::Source),
                "--match-set" if tail.get(1) == Some(&"src") => Some(Field::Source),
                "--dport" | "--dports" => Some(Field::Port),
                "--state" | "--ctstate" => Some(Field::State),
                "--dst-type" => Some(Field::AddressType),
                "--rt-type" | "-f" | "--hitcount" | "--connlimit-above" | "--hashlimit-above" => {
                    Some(Field::Oddity)
                }
                // A first packet has SYN alone.
                "--tcp-flags" => {
                    let set = if value.contains("SYN") { "SYN" } else { "NONE" };
                    is_negated ^= tail.get(1) == Some(&set);
                    Some(Field::Oddity)
                }
                _ => Some(Field::Other),
            };
            conditions.extend(field.map(|field| Condition::new(field, value, is_negated)));
            rest = &tail[tail.iter().take_while(|it| !it.starts_with(['-', '!'])).count()..];
        }
    }

    fn of_nft(mut rest: &[&str]) -> Vec<Self> {
        let mut conditions = Vec::new();
        loop {
            if let Some(verdict) = nft_verdict(rest) {
                return vec![Self { conditions, verdict }];
            }
            let implied = match rest {
                [family @ ("ip" | "ip6"), ..] => Some((Field::Family, family)),
                [protocol @ ("tcp" | "udp" | "icmp" | "icmpv6"), ..] => {
                    Some((Field::Protocol, protocol))
                }
                _ => None,
            };
            conditions.extend(implied.map(|(field, value)| Condition::new(field, value, false)));
            let (field, tail) = match rest {
                [] => return Vec::new(),
                ["counter" | "log", tail @ ..]
                | ["packets" | "bytes" | "prefix" | "level" | "comment", _, tail @ ..] => {
                    rest = tail;
                    continue;
                }
                ["meta", "nfproto" | "protocol", tail @ ..] => (Field::Family, tail),
                ["meta", "l4proto", tail @ ..]
                | ["ip", "protocol", tail @ ..]
                | ["ip6", "nexthdr", tail @ ..] => (Field::Protocol, tail),
                ["tcp" | "udp" | "th", "dport", tail @ ..] => (Field::Port, tail),
                ["ip" | "ip6", "saddr", tail @ ..] => (Field::Source, tail),
                ["iif" | "iifname", tail @ ..] => (Field::Interface, tail),
                ["rt", "type", tail @ ..]
                | ["limit", "rate", "over", tail @ ..]
                | ["ct", "count", "over", tail @ ..] => (Field::Oddity, tail),
                ["ct", "state", tail @ ..] => (Field::State, tail),
                [_, tail @ ..] => {
                    conditions.push(Condition::other());
                    rest = tail;
                    continue;
                }
            };
            rest = match tail {
                ["vmap", map, ..] if map.starts_with('{') => {
                    return Self::of_map(&conditions, field, map);
                }
                ["!=", value, tail @ ..] => {
                    conditions.push(Condition::new(field, value, true));
                    tail
                }
                [value, tail @ ..] if !["vmap", ".", "&", "<", ">", "<=", ">="].contains(value) => {
                    conditions.push(Condition::new(field, value, false));
                    tail
                }
                // Whatever is joined or compared is beyond us, up to the verdict.
                _ => {
                    conditions.push(Condition::other());
                    let verdict = (0..tail.len()).find(|at| nft_verdict(&tail[*at..]).is_some());
                    &tail[verdict.unwrap_or(tail.len())..]
                }
            };
        }
    }

    fn of_map(common: &[Condition], field: Field, map: &str) -> Vec<Self> {
        let entry = |entry: &str| {
            let (key, verdict) = entry.split_once(" : ").unwrap_or_default();
            let conditions = [common, &[Condition::new(field, key, false)]].concat();
            Self { conditions, verdict: nft_verdict(&words(verdict)).unwrap_or(Verdict::Unknown) }
        };
        map.trim_matches(['{', '}']).split(',').map(entry).collect()
    }
}
