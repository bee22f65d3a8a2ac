//! Runs of the CLI over a kept login.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sshops_testkit::rss_kib;

use super::exec::{through, with_logins};
use super::round_trips::{HOST, ROUND_TRIP_MS, count, text};
use crate::data;
use crate::line::{Line, Target, Unit};
use crate::rig::{Rig, run, run_expecting};
use crate::samples::{Samples, in_turn};

type Timed<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// The keeper ends with the row's server.
fn sshops(rig: &Rig, args: &[&str]) -> Command {
    let mut command = rig.sshops();
    command.env("XDG_RUNTIME_DIR", rig.server.dir()).args(["--persist", "10m"]).args(args);
    command
}

pub fn exec(rig: &Rig) -> Result<Vec<Line>> {
    let race = |round_trip_ms, rounds, link: &str, target| {
        let host = rig.host(round_trip_ms);
        let master = rig.control_master(host)?;
        let mut ours = || through(sshops(rig, &["exec"]), host);
        let mut theirs = || through(rig.multiplexed("ssh")?, host);
        ours().and_then(|_| theirs())?;
        let [ours, theirs] =
            with_logins(rig, 0, || in_turn(rig.rounds(rounds), [&mut ours, &mut theirs]))?;
        drop(master);
        fs::remove_file(rig.local("master"))?;
        let work = format!("`sshops exec` on a kept login, {link}");
        anyhow::Ok(Line::race(&work, &ours, "`ssh` over ControlMaster", &theirs, target))
    };
    Ok(vec![
        race(0, 200, "loopback", Target::AtLeast(1.0))?,
        race(50, 20, "50 ms", Target::AtLeast(1.7))?,
    ])
}

/// The targets are those of the same calls through MCP.
pub fn round_trips(rig: &Rig) -> Result<Vec<Line>> {
    let content = text();
    fs::write(rig.remote("file"), &content)?;
    data::directory(&rig.remote("tree"), 50, 16)?;
    let printing = |args: &[&str], expected: &str| run_expecting(&mut sshops(rig, args), expected);
    let mut overwrite = || {
        let content = text();
        fs::write(rig.local("new"), &content)?;
        let input = fs::File::open(rig.local("new"))?;
        let (seconds, _) = run(sshops(rig, &["write", HOST, "other"]).stdin(input))?;
        ensure!(fs::read_to_string(rig.remote("other"))? == content, "the file was not written");
        Ok(seconds)
    };
    let cases: [(&str, f64, Timed<'_>); 5] = [
        ("exec", 1.0, &mut || printing(&["exec", HOST, "echo ok"], "ok\n")),
        ("stat", 1.0, &mut || printing(&["stat", HOST, "file"], "4096")),
        ("read", 2.0, &mut || printing(&["read", HOST, "file"], &content)),
        ("list", 3.0, &mut || printing(&["list", HOST, "tree"], "file-49")),
        ("write", 3.0, &mut overwrite),
    ];
    rig.host(ROUND_TRIP_MS);
    let lines = cases.map(|(name, limit, work)| {
        work().and_then(|_| work())?;
        let [times] = in_turn(rig.rounds(10), [work])?;
        Ok(count(&format!("`sshops {name}` on a kept login"), &times, Target::AtMost(limit)))
    });
    lines.into_iter().collect()
}

pub fn memory(rig: &Rig) -> Result<Vec<Line>> {
    let (host, mib) = (rig.host(0), rig.size(256));
    fs::File::create(rig.remote("big"))?.set_len((mib as u64) << 20)?;
    for _ in 0..rig.size(100) {
        through(sshops(rig, &["exec"]), host)?;
    }
    run(&mut sshops(rig, &["download", host, "big", "copy"]))?;
    run(&mut sshops(rig, &["upload", host, "copy", "back"]))?;
    let listed: Value =
        serde_json::from_str(&run(&mut sshops(rig, &["connections", "--json"]))?.1)?;
    let pid = listed["connections"][0]["pid"].as_u64().context("no login is kept")?;
    let resident = Samples(vec![rss_kib(pid as u32) as f64 / 1024.0]);
    let work = format!("Memory of an idle kept login, after commands and {mib} MiB each way");
    Ok(vec![Line::alone(&work, resident, Unit::Mebibytes, Target::AtMost(15.0))])
}
