//! Mixed work under cuts, freezes, restarts, a full disk, power cuts and cancels.
//!
//! `SSHOPS_FAULT_ROUNDS` sets the length, and `SSHOPS_FAULT_SEED` the sequence. Each round is 50
//! operations and one fault. `SSHOPS_FAULT_VERBOSE=1` prints each failure that is reported.

mod changes;
mod commands;
mod files;
mod kinds;
mod work;
mod world;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use kinds::{Kind, Step};
use sshops_testkit::{open_fds, rss_kib};
use tokio::sync::{Notify, RwLock};
use tokio::time::{sleep, timeout};
use world::{Failure, Fault, HANG, World};

use crate::support::*;

const LANES: usize = 5;
const STEPS: usize = 10;
const ALONE: &str = "SSHOPS_FAULT_ALONE";
/// An audit waits for the connections to close, and some changes take their whole time-out to end.
const ROUNDS_PER_AUDIT: u64 = 20;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Run {
    world: Arc<World>,
    deck: Vec<Kind>,
    is_verbose: bool,
    rng: RefCell<fastrand::Rng>,
    last_id: Cell<u64>,
    /// How long each kind takes of late. Cancels and faults then fall within it on any machine.
    usual: RefCell<BTreeMap<Kind, Duration>>,
    tally: RefCell<BTreeMap<String, BTreeMap<String, u64>>>,
}

/// The fault of one round.
struct Ambush {
    /// It strikes during this step.
    victim: Step,
    has_begun: Notify,
    has_struck: Cell<bool>,
    /// Held while the host is down.
    outage: RwLock<()>,
}

impl Run {
    fn count(&self, row: impl std::fmt::Debug, event: &str) {
        let mut tally = self.tally.borrow_mut();
        *tally.entry(format!("{row:?}")).or_default().entry(event.into()).or_default() += 1;
    }

    fn total(&self, event: &str) -> u64 {
        self.tally.borrow().values().filter_map(|row| row.get(event)).sum()
    }

    fn prepare(&self, kind: Kind) -> Step {
        self.last_id.set(self.last_id.get() + self.rng.borrow_mut().u64(1..100));
        let step = Step { id: self.last_id.get(), kind };
        self.world.prepare(step);
        step
    }

    /// Without a fault each kind must succeed, in its own way. A starved machine may need a few tries.
    async fn rehearse(&self) {
        for kinds in self.deck.chunk_by(|a, b| a == b) {
            for tries_left in (0..10).rev() {
                let (step, started) = (self.prepare(kinds[0]), Instant::now());
                match timeout(HANG, self.world.operate(step)).await.expect("a rehearsal ends") {
                    Ok(()) => {
                        self.usual.borrow_mut().insert(step.kind, started.elapsed());
                        break;
                    }
                    Err(failure) => assert!(tries_left > 0, "{step:?}: {failure:?}"),
                }
            }
        }
    }

    fn moment_in(&self, step: Step, share: f64) -> Duration {
        self.usual.borrow()[&step.kind].mul_f64(share)
    }

    async fn lane(&self, steps: &[(Step, Option<f64>)], ambush: &Ambush) {
        for &(step, cancel) in steps {
            if step == ambush.victim {
                ambush.has_begun.notify_one();
            }
            let (started, was_calm) = (Instant::now(), !ambush.has_struck.get());
            let limit = cancel.map_or(HANG, |share| self.moment_in(step, share));
            let result = timeout(limit, self.world.operate(step)).await;
            if was_calm && ambush.has_struck.get() {
                self.count(step.kind, "struck");
            }
            match result {
                Ok(Ok(())) => {
                    self.count(step.kind, "succeeded");
                    let usual = self.moment_in(step, 1.0);
                    let usual = (usual * 3 + started.elapsed().min(usual * 3)) / 4;
                    self.usual.borrow_mut().insert(step.kind, usual);
                }
                Ok(Err(Failure(why))) if why == files::PLAIN_WAY => self.count(step.kind, &why),
                Ok(Err(Failure(why))) => {
                    if self.is_verbose {
                        println!("{step:?} failed: {why}");
                    }
                    self.count(step.kind, "failed");
                    // Or the rest of the lane would be spent on a host that is down.
                    drop(ambush.outage.read().await);
                }
                Err(_) if cancel.is_some() => self.count(step.kind, "cancelled"),
                Err(_) => panic!("{step:?} hung"),
            }
        }
    }

    async fn round(&self, fault: Fault) {
        let mut rng = self.rng.borrow_mut().fork();
        let steps = Vec::from_iter((0..LANES * STEPS).map(|_| {
            let step = self.prepare(*rng.choice(&self.deck).unwrap());
            (step, (rng.u8(..8) == 0).then(|| rng.f64()))
        }));
        // The rare kinds have the most stages, so the fault is aimed at the rarest of the round.
        let below = |kind| self.deck.partition_point(|it| *it < kind);
        let weight = |kind| self.deck.partition_point(|it| *it <= kind) - below(kind);
        let victim = steps.iter().map(|it| it.0).min_by_key(|it| weight(it.kind)).unwrap();
        let (has_begun, has_struck, outage) = Default::default();
        let ambush = Ambush { victim, has_begun, has_struck, outage };
        let strike = async {
            ambush.has_begun.notified().await;
            sleep(self.moment_in(victim, rng.f64())).await;
            let (world, _outage) = (self.world.clone(), ambush.outage.write().await);
            ambush.has_struck.set(true);
            tokio::task::spawn_blocking(move || world.strike(fault)).await.unwrap();
        };
        tokio::join!(join_all(steps.chunks(STEPS).map(|it| self.lane(it, &ambush))), strike);
        self.world.recover();
        self.count(fault, "faults");
    }

    /// Once the idle connections have closed, only the tunnel's may be left.
    async fn await_level(&self, level: (usize, usize)) {
        let started = Instant::now();
        while held().0 > level.0 || held().1 > level.1 {
            assert!(
                started.elapsed() < HANG,
                "descriptors and tasks: {:?}, from {level:?}",
                held()
            );
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn audit(&self, level: (usize, usize)) {
        self.await_level(level).await;
        for state in self.world.audit().await {
            self.count(state, "undone by the audit");
        }
    }
}

/// This process's descriptors and tasks.
fn held() -> (usize, usize) {
    (open_fds(std::process::id()), tokio::runtime::Handle::current().metrics().num_alive_tasks())
}

/// Descriptors and memory can be counted only in a process of its own.
fn run_alone(test: &str) {
    let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
    // Otherwise what glibc holds back for each thread would look like a leak.
    alone.env("MALLOC_ARENA_MAX", "1").env("MALLOC_MMAP_THRESHOLD_", "65536");
    let alone = alone.args(["--nocapture", "--exact", test]).env(ALONE, "1").status().unwrap();
    assert!(alone.success());
}

/// The faults come in turn, so that the shortest run has each.
async fn endure(is_booted: bool, faults: &[Fault]) {
    if std::env::var_os(ALONE).is_none() {
        return run_alone(std::thread::current().name().unwrap());
    }
    let Some(world) = World::start(is_booted).await else { return };
    let (level, seed) = (held(), setting("SSHOPS_FAULT_SEED", 1));
    let run = Run {
        world: Arc::new(world),
        deck: kinds::deck(is_booted),
        is_verbose: setting("SSHOPS_FAULT_VERBOSE", 0) > 0,
        rng: fastrand::Rng::with_seed(seed).into(),
        last_id: 0.into(),
        usual: Default::default(),
        tally: Default::default(),
    };
    run.rehearse().await;
    let mut memory = vec![rss_kib(std::process::id())];
    let rounds = setting("SSHOPS_FAULT_ROUNDS", faults.len() as u64);
    for (round, &fault) in (1..=rounds).zip(faults.iter().cycle()) {
        run.round(fault).await;
        if round % ROUNDS_PER_AUDIT == 0 || round == rounds {
            run.audit(level).await;
            let (tally, kib) =
                (serde_json::json!(*run.tally.borrow()), rss_kib(std::process::id()));
            println!("seed {seed}, {round} rounds checked, {kib} KiB: {tally}");
            memory.push(kib);
        }
    }
    assert!(run.total("succeeded") > run.total("failed"));
    assert!(memory[memory.len() - 1] < memory[memory.len() / 4] + (24 << 10), "{memory:?}");
    works(&snow(&run.world.far.server).await).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn faults_cause_no_lie_no_repeat_no_hang_and_no_leak() {
    use Fault::*;
    endure(false, &[Cut, Restart, FullDisk, Cut, Freeze, Restart, Cut, FullDisk]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nor_do_power_cuts_on_a_host_with_containers() {
    use Fault::*;
    endure(true, &[PowerCut, Cut, PowerCut, Freeze, Cut]).await;
}
