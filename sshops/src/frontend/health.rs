//! A host's health as text.

use std::time::Duration;

use super::size;
use crate::health::Health;
use crate::text::{duration, printable};

/// Each part's name, and its lines.
pub fn health_text(health: &Health) -> Vec<(&'static str, Vec<String>)> {
    fn lines<T>(items: &Option<Vec<T>>, line: impl Fn(&T) -> String) -> Vec<String> {
        match items.as_deref() {
            Some([]) => vec!["none".to_owned()],
            items => items.unwrap_or_default().iter().map(line).collect(),
        }
    }
    let os = health
        .os
        .iter()
        .map(|os| format!("{}, {} {}, named {}", os.name, os.kernel, os.arch, os.hostname));
    let uptime = health.uptime.iter().map(|&seconds| {
        duration(Duration::from_secs(if seconds < 3600 { seconds } else { seconds / 60 * 60 }))
    });
    let load = health.load.iter().map(|load| {
        let cpus = load.cpus.map(|cpus| format!(" on {cpus} CPUs")).unwrap_or_default();
        format!("{:.2} {:.2} {:.2}{cpus}", load.one, load.five, load.fifteen)
    });
    let memory = health.memory.iter().map(|memory| {
        format!(
            "{} available of {}; swap {} used of {}",
            size(memory.available),
            size(memory.total),
            size(memory.swap_used),
            size(memory.swap_total)
        )
    });
    let disks = lines(&health.disks, |disk| {
        let inodes = disk
            .inodes_used_percent
            .map(|percent| format!(", inodes {percent}%"))
            .unwrap_or_default();
        format!(
            "{:>3}% {} ({} free of {}{inodes}, {})",
            disk.used_percent,
            disk.mount,
            size(disk.available),
            size(disk.total),
            disk.filesystem
        )
    });
    let listening = lines(&health.listening, |socket| {
        let process = socket.process.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        format!("{} {:>5} on {}{process}", socket.protocol, socket.port, socket.address)
    });
    let parts = [
        ("os", os.collect()),
        ("uptime", uptime.collect()),
        ("load", load.collect()),
        ("memory", memory.collect()),
        ("disks", disks),
        ("failed units", lines(&health.failed_units, String::clone)),
        ("listening", listening),
        (
            "containers",
            lines(&health.containers, |container| {
                format!("{} ({}): {}", container.name, container.image, container.status)
            }),
        ),
        (
            "unchecked",
            health
                .unchecked
                .iter()
                .map(|unchecked| format!("{}: {}", unchecked.what, unchecked.reason))
                .collect(),
        ),
    ];
    let parts = parts.into_iter().filter(|(_, lines): &(_, Vec<String>)| !lines.is_empty());
    parts.map(|(name, lines)| (name, lines.iter().map(|line| printable(line)).collect())).collect()
}
