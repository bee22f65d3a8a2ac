//! The services that someone has installed. The host's side is `services.sh`.

use crate::health::findings::worst;
use crate::health::probing::Probes;
use crate::health::units::{Unit, Units};
use crate::health::{Finding, containers, reported, sockets};
use crate::script::{Source, source};

const MAX_LISTED: usize = 100;
/// The starts of the names of units that come with the system itself.
const PLUMBING: &str = "systemd- dbus getty serial-getty console- container-getty debug-shell user@ user-runtime-dir@ \
    polkit plymouth keyboard-setup setvtrgb lvm2- blk-availability e2scrub rc-local run- sshops- udev";

reported! {
    /// One entry in a host's list of services.
    pub struct InstalledService {
        /// What [`Topic::Service`](super::Topic::Service) takes as its target.
        pub name: String,
        /// `unit`, `container`, or on a host without systemd `process`, for a program that listens.
        pub kind: &'static str,
        /// Such as `active (running)`, `failed` or `Up 2 hours`.
        pub state: String,
        /// Whether a unit starts at boot: `enabled`, `disabled`, `static` and so on.
        pub enabled: Option<String>,
    }
}

pub(super) fn script() -> &'static Source {
    source!("../health/probing.sh", "../health/units.sh", "../health/containers.sh", "services.sh")
}

pub(super) fn read(
    probes: &mut Probes,
    findings: &mut Vec<Finding>,
) -> Option<Vec<InstalledService>> {
    let (units, containers) = (Units::read(probes), containers::read(probes));
    let listening = probes.has("listening").then(|| sockets::read(probes, "listening")).flatten();
    let (mut all, mut troubles) = (Vec::new(), Vec::new());
    let mut add = |kind, name: &str, state, enabled: &str| {
        let enabled = Some(enabled.to_owned()).filter(|it| !it.is_empty());
        let service = InstalledService { name: name.to_owned(), kind, state, enabled };
        if !all.contains(&service) {
            all.push(service);
        }
    };
    for unit in units.iter().flat_map(|units| &units.all).filter(|unit| is_installed(unit)) {
        add("unit", unit.name(), unit.state(), unit.get("UnitFileState"));
        let has_failed = unit.get("ActiveState") == "failed";
        troubles.extend(
            has_failed.then(|| Finding::critical(format!("the unit {} has failed", unit.name()))),
        );
    }
    troubles.extend(units.iter().flat_map(|units| units.findings(&probes.clock)));
    for container in containers.iter().flatten() {
        add("container", &container.summary.name, container.summary.status.clone(), "");
        troubles.extend(container.finding(&probes.clock));
    }
    for socket in listening.iter().flatten() {
        match &socket.listener.process {
            Some(name) => add("process", name, "running".to_owned(), ""),
            None => {
                probes.note("listening", "the programs behind some ports are seen only with sudo")
            }
        }
    }
    findings.extend(worst("services", troubles));
    // Those that are merely stopped are the first to be cut.
    all.sort_by_key(|it| (!it.state.starts_with("failed"), it.state.starts_with("inactive")));
    probes.cut("services", &mut all, MAX_LISTED, "more");
    (units.is_some() || containers.is_some() || listening.is_some()).then_some(all)
}

/// The admin's own, and the daemons of packages. A package's one-shot jobs are none.
fn is_installed(unit: &Unit) -> bool {
    let is_plumbing = PLUMBING.split(' ').any(|start| unit.name().starts_with(start));
    let is_daemon = unit.get("Type") != "oneshot"
        && (unit.get("UnitFileState") != "static" || unit.is_active());
    let has_no_file = ["not-found", "masked"].contains(&unit.get("LoadState"));
    unit.name().ends_with(".service")
        && (!has_no_file || unit.get("SubState") == "running")
        && (has_no_file
            || unit.get("ActiveState") == "failed"
            || unit.get("FragmentPath").starts_with("/etc/")
            || (!is_plumbing && (unit.is_local() || is_daemon)))
}
