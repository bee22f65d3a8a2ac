//! A closer look at one topic. Start at [`Host::inspect`](crate::Host::inspect).
//!
//! A part that could not be checked is `None`, and is named in [`Inspection::unchecked`].

mod address;
mod disk;
mod firewall;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod network;
mod processes;
mod reboot;
mod recent;
mod schedule;
mod security;
mod service;
mod services;
mod sshd;
mod tls;

use std::str::FromStr;
use std::time::Duration;

use serde::de::value::{Error as ValueError, StrDeserializer};
use serde::{Deserialize, Serialize};

pub use crate::health::schedule::ScheduledJob;
pub use disk::{DeletedFile, DiskUse, FolderEntries, PathSize};
pub use network::{Network, Step};
pub use processes::{Process, Processes};
pub use recent::{Event, EventKind, Recent};
pub use schedule::Schedule;
pub use security::Security;
pub use service::Service;
pub use services::InstalledService;
pub use tls::Tls;

use self::address::Address;
use crate::error::{Error, Result, bail, err};
use crate::exec::{Elevation, sudo_and_user};
use crate::health::probing::{self, MayRead, Probes};
use crate::health::{Finding, Unchecked, reported};
use crate::logs::validate_name;
use crate::policy::{Action, Operation, Reach, Ticket};
use crate::script::Script;
use crate::util::awaitable;
use crate::{Host, change, remote_path};

const LIMIT: Duration = Duration::from_secs(15);

/// What to look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Topic {
    /// The unit, container or process that the target names, or else all that are installed.
    Service,
    /// What takes the space below the target, or else on the fullest file system.
    Disk,
    /// The busiest processes, or those with the target's name or port.
    Processes,
    /// The certificate in a file, or at `host:port` or `NAME@host:port` as the host sees it.
    Tls,
    /// sshd's settings, the firewall, open ports, updates, failed logins and who has sudo.
    Security,
    /// What has changed since the target, a time. That is `24h` by default, and may be `FROM..TO`.
    Recent,
    /// Cron jobs and timers, and their mistakes.
    Schedule,
    /// Addresses, routes and resolvers, and each step to the target, a `host:port`.
    Network,
}

impl FromStr for Topic {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::deserialize(StrDeserializer::<ValueError>::new(&text.to_ascii_lowercase())).map_err(
            |_| {
                err!(
                    InvalidInput,
                    "{text:.40?} is no topic. Give service, disk, processes, tls, security, recent, schedule or network"
                )
            },
        )
    }
}

reported! {
    /// What [`Host::inspect`] saw. Only the topic's own part is there.
    #[derive(Default)]
    pub struct Inspection {
        /// What needs attention, the worst first.
        pub findings: Vec<Finding>,
        /// For [`Topic::Service`].
        #[serde(skip_serializing_if = "Option::is_none")]
        pub service: Option<Service>,
        /// For [`Topic::Service`] with no target.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub services: Option<Vec<InstalledService>>,
        /// For [`Topic::Disk`].
        #[serde(skip_serializing_if = "Option::is_none")]
        pub disk: Option<DiskUse>,
        /// For [`Topic::Processes`].
        #[serde(skip_serializing_if = "Option::is_none")]
        pub processes: Option<Processes>,
        /// For [`Topic::Tls`].
        #[serde(skip_serializing_if = "Option::is_none")]
        pub tls: Option<Tls>,
        /// For [`Topic::Security`].
        #[serde(skip_serializing_if = "Option::is_none")]
        pub security: Option<Security>,
        /// For [`Topic::Recent`].
        #[serde(skip_serializing_if = "Option::is_none")]
        pub recent: Option<Recent>,
        /// For [`Topic::Schedule`].
        #[serde(skip_serializing_if = "Option::is_none")]
        pub schedule: Option<Schedule>,
        /// For [`Topic::Network`].
        #[serde(skip_serializing_if = "Option::is_none")]
        pub network: Option<Network>,
        /// What could not be looked at.
        pub unchecked: Vec<Unchecked>,
    }
}

/// See [`Host::inspect`]. The probes run side by side, until none has answered for 15 seconds.
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct Inspect {
    host: Host,
    elevation: Option<Elevation>,
    topic: Topic,
    target: Option<String>,
}

awaitable!(Inspect => Inspection);

impl Inspect {
    pub(crate) fn new(host: Host, topic: Topic) -> Self {
        Self { host, elevation: None, topic, target: None }
    }

    /// What to look at within the topic. [`Topic::Tls`] needs one.
    pub fn target(self, target: impl Into<String>) -> Self {
        Self { target: Some(target.into()), ..self }
    }

    sudo_and_user! {
        elevation;
        /// Looks as root, which sees much more.
        sudo;
        /// Looks as this user.
        user
    }

    async fn run(self) -> Result<Inspection> {
        let (topic, target) = (self.topic, self.target.as_deref());
        let detail = format!("{topic:?} {}", target.unwrap_or_default()).trim_end().to_owned();
        let operation = self.host.operation(Action::Inspect).elevated(self.elevation.as_ref());
        let operation = Operation { path: self.path()?, detail: Some(detail), ..operation };
        let work = async |ticket: Ticket| {
            let operation = ticket.operation.clone();
            ticket.check_paths(self.elevation.as_ref(), vec![operation], Reach::FILE).await?;
            ticket.approve().await?;
            ticket.learn_home(std::slice::from_ref(&ticket.operation)).await?;
            let may_read = |path: &str| ticket.may_read(path);
            let mut seen = Inspection::default();
            let probes =
                Box::pin(self.look(ticket.operation.label(), &mut seen, &may_read)).await?;
            seen.findings.sort_by_key(|finding| finding.severity);
            Ok(Inspection { unchecked: probes.into_unchecked(&may_read), ..seen })
        };
        self.host.gated(operation, work).await
    }

    /// Checks the target, and gives it if it is a path.
    fn path(&self) -> Result<Option<String>> {
        let is_path = match (self.topic, self.target.as_deref()) {
            (Topic::Tls, None) => bail!(InvalidInput, "tls needs a target: host:port, or a file"),
            (Topic::Security, Some(_)) => bail!(InvalidInput, "security takes no target"),
            (Topic::Schedule, Some(_)) => bail!(InvalidInput, "schedule takes no target"),
            (Topic::Service, Some(name)) => {
                validate_name("unit or container", name).map(|()| false)?
            }
            (Topic::Tls, Some(target)) => tls::is_file(target),
            (topic, _) => topic == Topic::Disk,
        };
        let path = self.target.clone().filter(|_| is_path);
        path.as_deref().map(remote_path::validate).transpose()?;
        Ok(path)
    }

    /// Fills in the topic's part. What was not seen is left in the probes.
    async fn look(
        &self,
        label: String,
        seen: &mut Inspection,
        may_read: MayRead<'_>,
    ) -> Result<Probes> {
        let (host, elevation, findings) = (&self.host, &self.elevation, &mut seen.findings);
        let script = |source| {
            probing::script("inspection", source, may_read)
                .label(label.clone())
                .elevated(elevation.clone())
        };
        let run = |script| Box::pin(probing::run(host, script, LIMIT));
        let mut probes;
        match (self.topic, self.target.as_deref()) {
            (Topic::Service, Some(name)) => {
                probes = run(script(service::script()).arg(name)).await?;
                seen.service = service::read(&mut probes, name, findings);
            }
            (Topic::Service, None) => {
                probes = run(script(services::script())).await?;
                seen.services = services::read(&mut probes, findings);
            }
            (Topic::Disk, path) => {
                probes = run(path.into_iter().fold(script(disk::script()), Script::path)).await?;
                seen.disk = disk::read(&mut probes, may_read, findings);
            }
            (Topic::Processes, target) => {
                probes = run(script(processes::script())).await?;
                seen.processes = Some(processes::read(&mut probes, target, findings));
            }
            (Topic::Tls, target) => {
                let target = target.unwrap_or_default();
                probes = run(tls::with_target(script(tls::script()), target)?).await?;
                seen.tls = tls::read(&mut probes, target, may_read, findings);
            }
            (Topic::Security, _) => {
                probes = run(script(security::script())).await?;
                seen.security = Some(security::read(&mut probes, may_read, findings));
            }
            (Topic::Network, target) => {
                let target = target.map(Address::parse).transpose()?;
                probes =
                    run(script(network::script()).args(target.iter().flat_map(network::arguments)))
                        .await?;
                seen.network = Some(network::read(&mut probes, target.as_ref(), findings));
            }
            (Topic::Schedule, _) => {
                probes = run(script(schedule::script())).await?;
                seen.schedule =
                    Some(schedule::read(host, elevation, &mut probes, may_read, findings).await);
            }
            (Topic::Recent, target) => {
                let window = recent::Window::on(host, target.unwrap_or("24h")).await?;
                let probed = run(script(recent::script()).args(window.arguments()));
                let (probed, changes) =
                    tokio::join!(probed, Box::pin(change::notices(host, elevation.clone(), LIMIT)));
                probes = probed?;
                seen.recent = Some(recent::read(&mut probes, &window, changes, may_read));
            }
        }
        Ok(probes)
    }
}
