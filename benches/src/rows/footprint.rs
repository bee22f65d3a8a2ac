//! What it costs to have the MCP server running.

use anyhow::{Result, ensure};
use serde_json::json;
use sshops_testkit::{Mcp, peak_rss_kib, rss_kib};

use super::exec::through_mcp;
use crate::data;
use crate::line::{Line, Target, Unit};
use crate::rig::{Rig, call};
use crate::samples::{Samples, in_turn, timed};

pub fn start(rig: &Rig) -> Result<Vec<Line>> {
    let mut start = || Ok(timed(|| Mcp::start(rig.mcp_command())).0);
    let [seconds] = in_turn(rig.rounds(50), [&mut start])?;
    let work = "MCP start to first reply";
    Ok(vec![Line::alone(work, seconds.scaled(1e3), Unit::Milliseconds, Target::AtMost(10.0))])
}

pub fn memory(rig: &Rig) -> Result<Vec<Line>> {
    let (host, turns) = (rig.host(0), rig.size(250));
    data::directory(&rig.remote("tree"), 50, 16)?;
    std::fs::write(rig.remote("file"), "text\n".repeat(800))?;
    let mut mcp = Mcp::start(rig.mcp_command());
    for _ in 0..turns {
        through_mcp(&mut mcp, host)?;
        for (tool, path, field) in [
            ("ssh_stat", "file", "size"),
            ("ssh_read_file", "file", "content"),
            ("ssh_list_directory", "tree", "entries"),
        ] {
            call(&mut mcp, tool, json!({"host": host, "path": path}), |data| {
                !data[field].is_null()
            })?;
        }
    }
    let mib = Samples(vec![rss_kib(mcp.pid()) as f64 / 1024.0]);
    let work = format!("MCP memory after {} mixed calls", turns * 4);
    Ok(vec![Line::alone(&work, mib, Unit::Mebibytes, Target::AtMost(16.0))])
}

pub fn flood(rig: &Rig) -> Result<Vec<Line>> {
    // The stored password has the output masked, and its first letter makes that the slow way.
    rig.server.store_secret("snow", "yet another password");
    let mut peak = || {
        let mut mcp = Mcp::start(rig.mcp_command());
        let args = json!({"host": rig.host(0), "command": "yes", "timeout": 5000});
        let result = mcp.call("ssh_exec", args);
        ensure!(result.data["stopped"] == true, "yes was not stopped: {:.200}", result.text);
        Ok(peak_rss_kib(mcp.pid()) as f64 / 1024.0)
    };
    let [mib] = in_turn(rig.rounds(5), [&mut peak])?;
    let work = "MCP peak memory under 5 s of `yes`";
    Ok(vec![Line::alone(work, mib, Unit::Mebibytes, Target::AtMost(32.0))])
}
