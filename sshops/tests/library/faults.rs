//! Mixed work under cuts, freezes, restarts and cancels.
//!
//! `SSHOPS_FAULT_ROUNDS` sets the length, and `SSHOPS_FAULT_SEED` the sequence. Each round is 50
//! operations and one fault.

use std::collections::BTreeMap;
use std::time::Duration;

use sshops::Host;
use sshops::tunnel::Tunnel;
use sshops_testkit::{EchoServer, open_fds, rss_kib};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::support::*;
use crate::tunnels::exchange;

const LANES: usize = 5;
const STEPS: usize = 10;
const LIMIT: Duration = Duration::from_secs(2);
const HANG: Duration = Duration::from_secs(60);
const ALONE: &str = "SSHOPS_FAULT_ALONE";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct World {
    server: Server,
    host: Host,
    tunnel: Tunnel,
}

/// A file's content follows from its number, so that a mixture or a part shows.
fn content(id: u64) -> Vec<u8> {
    id.to_be_bytes().repeat(1 + (id as usize * 7919) % 60_000)
}

fn id_in(path: &std::path::Path) -> Option<u64> {
    let bytes = std::fs::read(path).ok()?;
    let id = u64::from_be_bytes(*bytes.first_chunk().expect("the file is cut short"));
    assert!(bytes == content(id), "{path:?} is neither an old nor a new file");
    Some(id)
}

impl World {
    /// Whether it reported success, which is then checked.
    async fn operate(&self, kind: u8, id: u64) -> bool {
        let (fs, name) = (self.host.fs(), format!("file{id}"));
        let (remote, local) =
            (self.server.home().join(&name), self.server.dir().join("local").join(&name));
        let (succeeded, landed) = match kind {
            0 | 1 => {
                let out =
                    self.host.shell(format!("echo {id} >>runs; echo {id}")).timeout(LIMIT).await;
                let Some(out) = out.ok().filter(|out| out.status().success()) else { return false };
                assert!(
                    text(out.stdout()) == format!("{id}\n")
                        && read(self.server.home().join("runs")).contains(&format!("{id}\n"))
                );
                return true;
            }
            2 => {
                put(&remote, 0o644, content(id + 1));
                (fs.write(&name, content(id)).await.is_ok(), remote)
            }
            3 => {
                put(&local, 0o644, content(id));
                (fs.upload(&local, &name).await.is_ok(), remote)
            }
            4 => {
                put(&remote, 0o644, content(id));
                (fs.download(&name, &local).await.is_ok(), local)
            }
            _ => {
                let socket = TcpStream::connect(("127.0.0.1", self.tunnel.local_port())).await;
                let echoed = async { exchange(socket?, &content(id)).await }.await;
                return echoed
                    .inspect(|echoed| {
                        assert!(*echoed == content(id), "a part passed for the whole")
                    })
                    .is_ok();
            }
        };
        assert!(!succeeded || id_in(&landed) == Some(id), "false success");
        succeeded
    }

    async fn lane(&self, mut rng: fastrand::Rng, first_id: u64) -> Vec<&'static str> {
        let mut outcomes = Vec::new();
        for id in (first_id..).take(STEPS) {
            let cancel = (rng.u8(..8) == 0).then(|| Duration::from_micros(rng.u64(..20_000)));
            outcomes.push(
                match timeout(cancel.unwrap_or(HANG), self.operate(rng.u8(..6), id)).await {
                    Ok(true) => "succeeded",
                    Ok(false) => "failed",
                    Err(_) => cancel.map(|_| "cancelled").expect("an operation hung"),
                },
            );
        }
        outcomes
    }

    fn check_and_clear(&self) {
        let runs = read(self.server.home().join("runs"));
        assert_eq!(
            runs.lines().collect::<std::collections::HashSet<_>>().len(),
            runs.lines().count(),
            "a command ran twice"
        );
        for directory in [self.server.home(), &self.server.dir().join("local")] {
            for entry in directory
                .read_dir()
                .unwrap()
                .flatten()
                .filter(|entry| entry.file_name().to_string_lossy().starts_with("file"))
            {
                id_in(&entry.path());
                std::fs::remove_file(entry.path()).unwrap();
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn faults_cause_no_lie_no_repeat_no_hang_and_no_leak() {
    if std::env::var_os(ALONE).is_none() {
        // Descriptors and memory can be counted only in a process of its own.
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let alone = alone.args(["--nocapture", "faults::"]).env(ALONE, "1").output().unwrap();
        assert!(alone.status.success(), "{}{}", text(&alone.stdout), text(&alone.stderr));
        return println!(
            "{}",
            text(&alone.stdout).lines().find(|line| line.contains("operations")).unwrap()
        );
    }
    let (server, echo) = (Server::start(), EchoServer::start());
    let link = server.link("far");
    std::fs::create_dir(server.dir().join("local")).unwrap();
    let client = builder(&server)
        .option("ServerAliveInterval=1")
        .option("ServerAliveCountMax=1")
        .operation_timeout(LIMIT)
        .idle_timeout(LIMIT / 8);
    let host = client.build().unwrap().host("far").await.unwrap();
    let tunnel = host.tunnel(0, ("127.0.0.1", echo.port())).await.unwrap();
    let world = std::sync::Arc::new(World { server, host, tunnel });
    let (me, tasks) =
        (std::process::id(), || tokio::runtime::Handle::current().metrics().num_alive_tasks());
    let (level, mut memory) = ((open_fds(me), tasks()), Vec::new());

    let mut rng = fastrand::Rng::with_seed(setting("SSHOPS_FAULT_SEED", 1));
    let mut tally = BTreeMap::new();
    let rounds = setting("SSHOPS_FAULT_ROUNDS", 8);
    for round in 0..rounds {
        let lanes: Vec<_> = (0..LANES as u64)
            .map(|lane| world.lane(rng.fork(), 1_000_000 + round * 1000 + lane * 100))
            .collect();
        let fault = async {
            sleep(Duration::from_millis(rng.u64(..200))).await;
            let fault = rng
                .choice([
                    "cuts", "cuts", "cuts", "cuts", "restarts", "restarts", "restarts", "freezes",
                ])
                .unwrap();
            match fault {
                "cuts" => link.cut(),
                "freezes" => link.freeze(),
                _ => {
                    let world = world.clone();
                    tokio::task::spawn_blocking(move || world.server.restart()).await.unwrap();
                }
            }
            fault
        };
        let (outcomes, fault) = tokio::join!(futures::future::join_all(lanes), fault);
        outcomes
            .concat()
            .into_iter()
            .chain([fault])
            .for_each(|event| *tally.entry(event).or_insert(0) += 1);
        link.thaw();
        // Once the idle connections have closed, only the tunnel's may be left.
        eventually("descriptors and tasks to return to their level", || {
            open_fds(me) <= level.0 && tasks() <= level.1
        })
        .await;
        world.check_and_clear();
        memory.push(rss_kib(me));
    }
    let (early, late) = (memory[memory.len() / 4], memory[memory.len() - 1]);
    println!(
        "{} operations, {rounds} faults: {tally:?}; {early} KiB after a quarter, {late} KiB at \
         the end",
        rounds as usize * LANES * STEPS
    );
    assert!(tally["succeeded"] > tally["failed"] && late < early + (24 << 10));
    works(&world.host).await;
}
