//! The hosts of the fault test, what can befall them, and what the results have promised.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use sshops::tunnel::Tunnel;
use sshops::{Client, Effect, Host};
use sshops_testkit::{EchoServer, Link, eventually_within, signal};

use super::changes::Promise;
use super::kinds::{Kind, Step};
use crate::support::*;

pub const LIMIT: Duration = Duration::from_secs(10);
/// Not even a starved machine takes so long.
pub const HANG: Duration = Duration::from_secs(300);

const RUNS: &str = r#"install -m 666 /dev/null "$DIR/runs""#;
const SMALL_DISK: &str = r#"mount -t tmpfs -o size=96m,mode=755 tmpfs "$REMOTE_HOME"
chown tester:tester "$REMOTE_HOME""#;
const CONTAINER: &str = r#"podman run -d --name app --network none \
    -v "$REMOTE_HOME:$REMOTE_HOME" -v "$DIR/runs:$DIR/runs" box sleep 999999"#;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Cut,
    Freeze,
    Restart,
    FullDisk,
    PowerCut,
}

/// What a step leaves behind. For a command, old is that it has not run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Old,
    New,
    Either,
}

/// A step has reported no success.
#[derive(Debug)]
pub struct Failure(pub String);

pub type Attempt<T = ()> = Result<T, Failure>;

impl From<sshops::Error> for Failure {
    fn from(error: sshops::Error) -> Self {
        Self(format!("{}: {error}", error.kind()))
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self(format!("socket: {error}"))
    }
}

pub fn require(has_succeeded: bool, result: &impl std::fmt::Debug) -> Attempt {
    has_succeeded.then_some(()).ok_or_else(|| Failure(format!("result: {result:?}")))
}

pub struct Site {
    pub server: Server,
    pub host: Host,
    /// The way of this process to the home.
    pub home: PathBuf,
}

impl Site {
    /// Gives a tree to the account.
    pub fn hand_over(&self, path: &Path) {
        let home = self.home.metadata().unwrap();
        lchown(path, Some(home.uid()), Some(home.gid())).unwrap();
        if path.symlink_metadata().unwrap().is_dir() {
            path.read_dir().unwrap().for_each(|entry| self.hand_over(&entry.unwrap().path()));
        }
    }
}

pub struct World {
    /// The host that the faults strike.
    pub far: Site,
    /// The other host of a roll-out.
    pub near: Site,
    pub client: Client,
    pub link: Link,
    /// A booted host has a network of its own, without the echo.
    pub tunnel: Option<(Tunnel, EchoServer)>,
    /// The steps since the last audit.
    pub ends: Mutex<BTreeMap<Step, End>>,
    pub changes: Mutex<BTreeMap<(Step, &'static str), Promise>>,
}

impl World {
    /// A plain host has a small disk to fill. A booted one has systemd, a container and a plug to pull.
    pub async fn start(is_booted: bool) -> Option<Self> {
        let far = match is_booted {
            true => Server::builder().containers().needs(["perl"]),
            false => Server::builder().sudoer().setup(SMALL_DISK),
        };
        let (far, near) = (far.setup(RUNS).start()?, Server::builder().sudoer().start()?);
        let link = far.link("far");
        // Transfers then compress, stream and send only what has changed.
        link.set_megabits(20);
        link.set_round_trip(Duration::from_millis(2));
        far.append_config(&near.host_block("near", ""));
        ["far", "near"].iter().for_each(|alias| far.store_secret(alias, PASSWORD));
        let client = builder(&far)
            .mask_secrets()
            .option("ServerAliveInterval=1")
            .option("ServerAliveCountMax=2")
            // By default a login that gets no answer waits two minutes, as for an approval.
            .connect_timeout(LIMIT)
            .operation_timeout(LIMIT)
            .idle_timeout(Duration::from_secs(1));
        let client = client.build().unwrap();
        let (host, mut tunnel) = (client.host("far").await.unwrap(), None);
        let home = if is_booted {
            far.furnish_containers(CONTAINER);
            far.home().to_owned()
        } else {
            let echo = EchoServer::start();
            tunnel = Some((host.tunnel(0, ("127.0.0.1", echo.port())).await.unwrap(), echo));
            far.seen_inside(far.home())
        };
        let far = Site { server: far, host, home };
        let host = client.host("near").await.unwrap();
        let near = Site { home: near.home().to_owned(), server: near, host };
        let (ends, changes) = Default::default();
        Some(Self { far, near, client, link, tunnel, ends, changes })
    }

    pub fn is_booted(&self) -> bool {
        self.far.server.pid_file().is_some()
    }

    pub fn strike(&self, fault: Fault) {
        match fault {
            Fault::Cut => self.link.cut(),
            Fault::Freeze => self.link.freeze(),
            Fault::Restart => self.far.server.restart(),
            Fault::FullDisk => self.fill_disk(),
            Fault::PowerCut => self.cut_power(),
        }
    }

    pub fn recover(&self) {
        self.link.thaw();
        let _ = std::fs::remove_file(self.far.home.join("ballast"));
    }

    fn fill_disk(&self) {
        let mut ballast = std::fs::File::create(self.far.home.join("ballast")).unwrap();
        let zeros = vec![0; 1 << 20];
        let mut writes = std::iter::repeat_with(|| std::io::Write::write_all(&mut ballast, &zeros));
        assert_eq!(writes.find_map(Result::err).unwrap().kind(), std::io::ErrorKind::StorageFull);
    }

    /// As [`Server::power_cut`], but it waits without starting a process for each look.
    fn cut_power(&self) {
        let server = &self.far.server;
        let first_process = || read(server.pid_file().unwrap()).trim().to_owned();
        let before = first_process();
        signal(before.parse().unwrap(), "KILL");
        eventually_within(HANG, "sshd to listen after the boot", || {
            let now = first_process();
            now != before && read(format!("/proc/{now}/net/tcp")).contains(":0016 00000000:0000 0A")
        });
        server.inside("podman start app");
    }

    /// The container, where it is what the step works on.
    pub async fn host_of(&self, step: Step) -> Attempt<Host> {
        Ok(match step.kind {
            Kind::ContainerCommand | Kind::ContainerWrite | Kind::ContainerChange => {
                self.far.host.container("app").await?
            }
            _ => self.far.host.clone(),
        })
    }

    /// The step's folder, as the far host and its container name it.
    pub fn remote(&self, step: Step) -> String {
        format!("{}/{}", self.far.server.home().display(), step.folder())
    }

    pub fn local(&self, step: Step) -> PathBuf {
        self.far.server.dir().join(step.folder())
    }

    pub fn promise(&self, step: Step, end: End) {
        self.ends.lock().unwrap().insert(step, end);
    }

    /// Holds an error to its word, if it says that nothing has happened.
    pub fn believe<T>(&self, step: Step, result: sshops::Result<T>) -> Attempt<T> {
        if result.as_ref().is_err_and(|error| error.effect() == Effect::Nothing) {
            self.promise(step, End::Old);
        }
        Ok(result?)
    }
}
