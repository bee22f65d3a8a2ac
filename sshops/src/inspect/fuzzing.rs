//! Reads a topic's probes without a host. See [`crate::fuzzing`].

use super::address::Address;
use super::{Inspection, disk, network, processes, recent, security, service, services, tls};
use crate::change::Notices;
use crate::health::probing::Probes;

/// `subject` is a topic, and perhaps a space and a target.
pub(crate) fn read(subject: &str, mut probes: Probes) -> Option<Inspection> {
    let (topic, target) = subject.split_once(' ').map_or((subject, None), |(a, b)| (a, Some(b)));
    let (mut seen, may_read) = (Inspection::default(), &|path: &str| !path.contains("/hush"));
    let (said, findings) = (&mut probes, &mut seen.findings);
    match (topic, target) {
        ("service", Some(name)) => seen.service = service::read(said, name, findings),
        ("service", None) => seen.services = services::read(said, findings),
        ("disk", _) => seen.disk = disk::read(said, may_read, findings),
        ("processes", _) => seen.processes = Some(processes::read(said, target, findings)),
        ("tls", Some(target)) => seen.tls = tls::read(said, target, may_read, findings),
        ("security", _) => seen.security = Some(security::read(said, may_read, findings)),
        ("network", _) => {
            let target = target.map(Address::parse).transpose().ok()?;
            seen.network = Some(network::read(said, target.as_ref(), findings));
        }
        ("recent", _) => {
            let window = recent::Window { since: 0, until: None, clock: said.clock.clone() };
            seen.recent = Some(recent::read(said, &window, Notices::default(), may_read));
        }
        _ => return None,
    }
    Some(Inspection { unchecked: probes.into_unchecked(may_read), ..seen })
}
