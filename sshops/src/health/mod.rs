//! The first look at a server. Start at [`Host::health`](crate::Host::health).
//!
//! A part that could not be checked is `None`, and is named in [`Health::unchecked`] with the
//! reason.

pub(crate) mod parse;

use std::time::Duration;

use serde::Serialize;
use tokio::time::timeout_at;

use crate::Host;
use crate::error::{Result, bail};
use crate::exec::{Chunk, Elevation, Script};
use crate::policy::Action;
use crate::util::{awaitable, deadline};

const PROBE_LIMIT: Duration = Duration::from_secs(5);
const MAX_OUTPUT: usize = 4 << 20;

macro_rules! report {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[cfg_attr(feature = "frontend", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        $item
    )*};
}

report! {
    /// The state of a host.
    pub struct Health {
        /// What system it runs.
        pub os: Option<System>,
        /// Seconds since it booted.
        pub uptime: Option<u64>,
        /// How busy it is.
        pub load: Option<Load>,
        /// Its memory.
        pub memory: Option<Memory>,
        /// Its file systems.
        pub disks: Option<Vec<Disk>>,
        /// The systemd units that have failed.
        pub failed_units: Option<Vec<String>>,
        /// The ports that it listens on.
        pub listening: Option<Vec<Listener>>,
        /// Its docker or podman containers, stopped ones too.
        pub containers: Option<Vec<Container>>,
        /// What could not be looked at.
        pub unchecked: Vec<Unchecked>,
    }

    /// An operating system.
    pub struct System {
        /// The distribution, or else the kernel's name.
        pub name: String,
        /// The kernel's name and release.
        pub kernel: String,
        /// The machine type, such as `x86_64`.
        pub arch: String,
        /// What the host calls itself.
        pub hostname: String,
    }

    /// Load averages.
    pub struct Load {
        /// Over one minute.
        pub one: f64,
        /// Over five minutes.
        pub five: f64,
        /// Over fifteen minutes.
        pub fifteen: f64,
        /// The number of processors to compare them with.
        pub cpus: Option<u32>,
    }

    /// Memory, in bytes.
    pub struct Memory {
        /// All of it.
        pub total: u64,
        /// What programs could still get without swapping.
        pub available: u64,
        /// All swap space.
        pub swap_total: u64,
        /// The swap space in use.
        pub swap_used: u64,
    }

    /// A mounted file system. Sizes are in bytes.
    pub struct Disk {
        /// Where it is mounted.
        pub mount: String,
        /// The device or source.
        pub filesystem: String,
        /// Its size.
        pub total: u64,
        /// What an ordinary user can still write.
        pub available: u64,
        /// How full it is, as df counts.
        pub used_percent: u64,
        /// How many of its inodes are taken, if it has a fixed number.
        pub inodes_used_percent: Option<u64>,
    }

    /// A listening socket.
    pub struct Listener {
        /// `tcp` or `udp`.
        pub protocol: &'static str,
        /// The address that it is bound to.
        pub address: String,
        /// The port.
        pub port: u16,
        /// The program, if this user may see it.
        pub process: Option<String>,
    }

    /// A container.
    pub struct Container {
        /// Its name.
        pub name: String,
        /// Its image.
        pub image: String,
        /// Its state in the engine's words, such as `Up 2 hours (healthy)`.
        pub status: String,
    }

    /// Something that could not be looked at, in whole or in part.
    pub struct Unchecked {
        /// A field of [`Health`], or `inodes`.
        pub what: &'static str,
        /// Why not.
        pub reason: String,
    }
}

/// See [`Host::health`]. The probes run side by side, and each gets five seconds.
#[derive(Debug)]
#[must_use = "does nothing until awaited"]
pub struct CheckHealth {
    host: Host,
    elevation: Option<Elevation>,
}

awaitable!(CheckHealth => Health);

impl CheckHealth {
    pub(crate) fn new(host: Host) -> Self {
        Self { host, elevation: None }
    }

    /// Looks as root, which sees the containers and the program behind each port.
    pub fn sudo(self) -> Self {
        Self { elevation: Some(Elevation::root()), ..self }
    }

    /// Looks as this user, which sees that user's own containers.
    pub fn user(self, name: impl Into<String>) -> Self {
        Self { elevation: Some(Elevation::user(name)), ..self }
    }

    async fn run(self) -> Result<Health> {
        let look = async {
            let script = Script::new("health", include_str!("probes.sh")).timeout(PROBE_LIMIT * 6);
            let mut probes = script.elevated(self.elevation.clone()).spawn(&self.host.peer).await?;
            // The clock starts only now, so that a slow rc file does not use up the probes' time.
            let (until, mut printed) = (deadline(PROBE_LIMIT), Vec::new());
            while let Ok(next) = timeout_at(until, probes.next()).await
                && let Some(chunk) = next?
                && printed.len() < MAX_OUTPUT
            {
                if let Chunk::Stdout(data) = chunk {
                    printed.extend(data);
                }
            }
            if printed.is_empty() {
                bail!(Timeout, "no health probe gave an answer within 5 s");
            }
            Ok(parse::health(&String::from_utf8_lossy(&printed)))
        };
        self.host
            .guarded(self.host.operation(Action::Health).elevated(self.elevation.as_ref()), look)
            .await
    }
}
