//! Warm MCP calls over a slow link, counted in round trips.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;
use sshops_testkit::Mcp;

use super::exec::{through, through_mcp};
use crate::data;
use crate::line::{Line, Target, Unit, duration};
use crate::rig::{Rig, call, run, run_expecting};
use crate::samples::{Samples, in_turn};

pub const ROUND_TRIP_MS: u64 = 100;
pub const HOST: &str = "far";

pub fn count(work: &str, ours: &Samples, target: Target) -> Line {
    let work = format!("{work}, {ROUND_TRIP_MS} ms");
    let line = Line::alone(&work, trips(ours), Unit::RoundTrips, target);
    Line { ours: duration(ours.median()), ..line }
}

fn trips(seconds: &Samples) -> Samples {
    seconds.scaled(1e3 / ROUND_TRIP_MS as f64)
}

fn race(
    rig: &Rig,
    (work, limit): (&str, f64),
    mut ours: impl FnMut(&mut Mcp) -> Result<f64>,
    rival: &str,
    mut theirs: impl FnMut() -> Result<f64>,
) -> Result<Vec<Line>> {
    // Both sides connect before the link slows down.
    let _master = rig.control_master(HOST)?;
    let mut mcp = Mcp::start(rig.mcp_command());
    ours(&mut mcp)?;
    rig.host(ROUND_TRIP_MS);
    let [ours, theirs] = in_turn(rig.rounds(10), [&mut || ours(&mut mcp), &mut theirs])?;
    let rival = format!("`{rival}` over ControlMaster");
    Ok(vec![Line {
        theirs: format!("{rival}: {:.1} round trips", trips(&theirs).median()),
        speedup: Some((rival, theirs.over(&ours))),
        ..count(work, &ours, Target::AtMost(limit))
    }])
}

pub fn exec(rig: &Rig) -> Result<Vec<Line>> {
    let ours = |mcp: &mut Mcp| through_mcp(mcp, HOST);
    let theirs = || through(rig.multiplexed("ssh")?, HOST);
    let mut lines = race(rig, ("Warm exec through MCP", 1.0), ours, "ssh", theirs)?;

    // The rival's turn gives sshops time to prepare for the next call. Here it gets none.
    let mut mcp = Mcp::start(rig.mcp_command());
    ours(&mut mcp)?;
    let [unpaused] = in_turn(rig.rounds(15), [&mut || ours(&mut mcp)])?;
    lines.push(count("Warm exec through MCP, back to back", &unpaused, Target::None));

    call(&mut mcp, "ssh_terminal", json!({"host": HOST}), |data| data["state"] == "prompt")?;
    let args = json!({"id": "terminal-1", "text": "echo ok"});
    let mut send = || {
        call(&mut mcp, "ssh_terminal_send", args.clone(), |data| {
            data["state"] == "prompt" && data["output"] == "ok\n"
        })
    };
    let [typed] = in_turn(rig.rounds(15), [&mut send])?;
    lines.push(count("A command in an open terminal", &typed, Target::AtMost(1.0)));
    Ok(lines)
}

pub fn stat(rig: &Rig) -> Result<Vec<Line>> {
    fs::write(rig.remote("file"), text())?;
    let args = json!({"host": HOST, "path": "file"});
    let ours = |mcp: &mut Mcp| call(mcp, "ssh_stat", args.clone(), |data| data["size"] == 4096);
    let mut sftp = rig.multiplexed("sftp")?;
    rig.batch(&mut sftp, HOST, "ls -l file")?;
    race(rig, ("Warm stat", 1.0), ours, "sftp", || run_expecting(&mut sftp, " 4096 "))
}

pub fn read(rig: &Rig) -> Result<Vec<Line>> {
    let content = text();
    fs::write(rig.remote("file"), &content)?;
    let args = json!({"host": HOST, "path": "file"});
    let ours = |mcp: &mut Mcp| {
        call(mcp, "ssh_read_file", args.clone(), |data| data["content"] == *content)
    };
    race(rig, ("Warm read of 4 KB", 2.0), ours, "scp", || {
        let (seconds, _) = run(rig.multiplexed("scp")?.args([&format!("{HOST}:file"), "copy"]))?;
        data::check_and_remove(&rig.remote("file"), &rig.local("copy"))?;
        Ok(seconds)
    })
}

pub fn list(rig: &Rig) -> Result<Vec<Line>> {
    data::directory(&rig.remote("tree"), 50, 16)?;
    let ours = |mcp: &mut Mcp| {
        call(mcp, "ssh_list_directory", json!({"host": HOST, "path": "tree"}), |data| {
            data["entries"].as_array().is_some_and(|entries| entries.len() == 50)
        })
    };
    let mut sftp = rig.multiplexed("sftp")?;
    rig.batch(&mut sftp, HOST, "ls -l tree")?;
    race(rig, ("Warm list of 50 entries", 3.0), ours, "sftp", || {
        run_expecting(&mut sftp, "file-49")
    })
}

pub fn write(rig: &Rig) -> Result<Vec<Line>> {
    fs::write(rig.remote("file"), text())?;
    // New content each time, or sshops could skip the write.
    let overwrite = |send: &mut dyn FnMut(&str) -> Result<f64>| {
        let content = text();
        let seconds = send(&content)?;
        ensure!(fs::read_to_string(rig.remote("file"))? == content, "the file was not written");
        Ok(seconds)
    };
    let ours = |mcp: &mut Mcp| {
        overwrite(&mut |content| {
            let args = json!({"host": HOST, "path": "file", "content": content});
            call(mcp, "ssh_write_file", args, |data| data["bytes"] == 4096)
        })
    };
    race(rig, ("Warm overwrite of 4 KB, atomic in sshops alone", 3.0), ours, "scp", || {
        overwrite(&mut |content| {
            fs::write(rig.local("new"), content)?;
            Ok(run(rig.multiplexed("scp")?.args(["new", &format!("{HOST}:file")]))?.0)
        })
    })
}

pub fn text() -> String {
    (1..=4096).map(|n| if n % 64 == 0 { '\n' } else { fastrand::alphanumeric() }).collect()
}
