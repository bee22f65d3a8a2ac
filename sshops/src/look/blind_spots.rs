//! What a look gets wrong without a complaint, guessed from the command's text. A wrong yes costs a note.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::{Hint, Note};

pub(super) const FIREWALL: &str = "a look cannot read the firewall, so no rule is shown";
pub(super) const DEVICES: &str =
    "a look cannot open devices, so the answer may be empty or partial. lsblk, /proc and /sys work";

pub(super) const MOUNTS: &str = "that shows the look's own mounts, which are all read-only. For the \
    host's, run findmnt or mount by its bare name, or read /proc/1/mounts";
pub(super) const WRITABLE: &str =
    "to a look nothing is writable, whatever it is on the host. Go by modes and owners";
pub(super) const SIGNALS: &str = "a look can signal no process but its own";
pub(super) const KERNEL: &str = "the kernel keeps some of its settings and addresses from a look, \
    so the answer lacks them or shows zeros";

/// Where a program's name can stand: at a command's start, and behind words that run the next one.
const BEFORE_PROGRAM: &str = r#"(?m)(?:^|[;&|(`{!]|-c ['"]|-exec )\s*(?:(?:sudo|env|xargs|time|timeout|nice|watch|exec|if|then|else|do|while|until|-\S+|\d+\w?|\w+=\S*)\s+)*(?:\S*/)?"#;

/// A pattern, in which `^` starts a program's name; the note; and the topic that shows it.
const SPOTS: [(&str, &str, Option<&str>); 13] = [
    (
        r"^(?:podman|docker|docker-compose|nerdctl|crictl|ctr|lxc|incus|machinectl)",
        "a look cannot ask a container engine, so it says nothing about which containers run",
        Some("service"),
    ),
    (r"^(?:nft|ip6?tables[\w-]*|ufw|firewall-cmd|ipset|conntrack)", FIREWALL, Some("security")),
    (r"^(?:strace|iotop)", INSIDES, Some("processes")),
    // These columns come from the addresses in /proc/PID/stat.
    (
        r"^ps\s(?:[^;|&]*[\s,])?(?:[acfhjluwx]*[vX][acfhjluwx]*|(?:-o)?(?:(?:m_)?[dt]rs|[dt]siz|trss|e[is]p|stackp|(?:start|end)_(?:code|stack)|nwchan)(?:[,=:]\S*)?)",
        KERNEL,
        None,
    ),
    (r"/proc/(?:self/)?mount(?:s|info)\b|/etc/mtab|\bf_flag|ST_RDONLY", MOUNTS, None),
    (r"(?:\[|\btest)\s+(?:!\s+)?-w\s|-writable\b|\bW_OK\b", WRITABLE, None),
    (r"^getfattr", "a look sees no attribute whose name begins with trusted", None),
    (
        r"^(?:ulimit|prlimit)",
        "a look has limits of its own, and can neither ask nor set another process's. They are in \
         /proc/PID/limits",
        None,
    ),
    // These may signal through a descriptor, which the host does not watch.
    (r"^(?:pkill|killall)(?:\s+(?:-[^0\s]|[^-\s])\S*)", SIGNALS, None),
    (r"^(?:dmesg)", "most kernels keep their log from a look. journalctl -k has it", None),
    (
        r"^(?:blkid|s?fdisk|parted|smartctl|nvme|hdparm|[lvp][vg](?:s|display)|dmsetup|mdadm|cryptsetup|tune2fs|dumpe2fs|zpool|zfs|btrfs|dmidecode)",
        DEVICES,
        None,
    ),
    (
        r"^(?:nginx\s+-q?[tT]q?|sshd\s+-[tT]|apache2?ctl|httpd)",
        "this check opens logs or keys, which a look cannot. So its failure says nothing about the \
         configuration, whose files can be read",
        None,
    ),
    (
        r"^(?:crontab)",
        "crontab may not work in a look. Its files are below /var/spool/cron",
        Some("schedule"),
    ),
];
pub(super) const INSIDES: &str = "a look can read the links of other processes in /proc, but not open what is \
    behind them, or see environment, memory, I/O or wait channel. The answer may lack those, or show them as empty";

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let compile = |pattern: &str| match pattern.strip_prefix('^') {
        Some(program) => Regex::new(&format!(r#"(?-u){BEFORE_PROGRAM}{program}(?:$|[\s;&|)`'"])"#)),
        None => Regex::new(&format!("(?-u){pattern}")),
    };
    SPOTS.iter().map(|(pattern, ..)| compile(pattern).expect("a valid pattern")).collect()
});

pub(super) fn note(text: &str, topic: Option<&str>) -> Note {
    let hint = topic.map_or(Hint::UseExec, |topic| Hint::UseInspect { topic: topic.to_owned() });
    Note { text: text.to_owned(), hint: Some(hint) }
}

pub(super) fn of(command: &str) -> Vec<Note> {
    let command = without_quoted_alternatives(command);
    let spots = SPOTS.iter().zip(&*PATTERNS);
    let found = spots.filter(|(_, pattern)| pattern.is_match(command.as_bytes()));
    found.map(|((_, text, topic), _)| note(text, *topic)).collect()
}

/// In `grep -E 'nginx|docker'` no program follows the bar.
fn without_quoted_alternatives(command: &str) -> String {
    let (mut quote, mut kept) = (None, String::new());
    let mut chars = command.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\'' | '"', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('|', Some(_)) if chars.peek().is_some_and(|next| next.is_alphanumeric()) => {
                kept.push('_');
                continue;
            }
            _ => {}
        }
        kept.push(c);
    }
    kept
}

pub(super) fn discards_errors(command: &str) -> bool {
    let command = command.replace(' ', "");
    ["2>/dev/null", "&>/dev/null", "/dev/null2>&1", "2>&-", "2>&1|", "|&"]
        .iter()
        .any(|it| command.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        assert_eq!(PATTERNS.len(), SPOTS.len());
    }

    #[test]
    fn a_blind_spot_is_found_wherever_it_stands() {
        for command in [
            "strace -p 12",
            "ps axv | head",
            "ps -eo pid,drs,comm",
            "uptime; sudo -n /usr/bin/podman ps",
            "echo \"$(timeout 5 docker ps -q)\"",
            "if pkill -HUP nginx; then :; fi",
            "sh -c 'nft list ruleset'",
            "ulimit -a",
            "grep ' ro,' /proc/mounts",
            "[ -w /srv ]",
            "python3 -c 'print(os.statvfs(d).f_flag & 1)'",
            "nginx -T | grep root",
        ] {
            assert_eq!(of(command).len(), 1, "{command}");
        }
    }

    #[test]
    fn a_mere_mention_is_none() {
        for command in [
            "systemctl status docker",
            "ps aux | grep -E 'nginx|docker'",
            "ls /var/lib/docker /etc/crontab",
            "grep -w kill /var/log/syslog",
            "cat /proc/1/status /proc/1/mounts /proc/self/fd/0",
            "pkill -0 nginx",
            "ps -eo pid,vsz,rss | grep -v x",
            "ls -l /proc/1/fd",
            "cat /etc/ssh/ssh_host_rsa_key.pub",
        ] {
            assert_eq!(of(command), [], "{command}");
        }
    }
}
