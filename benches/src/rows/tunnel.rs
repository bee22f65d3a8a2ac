//! Bulk data through a local forward that is already up.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use sshops_testkit::eventually;

use crate::data::{MIB, random};
use crate::line::{Line, Target};
use crate::rig::{Background, Rig};
use crate::samples::{in_turn, timed};

pub fn loopback(rig: &Rig) -> Result<Vec<Line>> {
    let ways = [("down", Target::AtLeast(1.0)), ("up", Target::AtLeast(1.0))];
    race(rig, rig.host(0), "loopback", rig.size(512), &ways)
}

pub fn delayed(rig: &Rig) -> Result<Vec<Line>> {
    race(rig, rig.host(50), "50 ms", rig.size(128), &[("down", Target::AtLeast(3.0))])
}

fn race(
    rig: &Rig,
    host: &str,
    link: &str,
    mib: usize,
    ways: &[(&str, Target)],
) -> Result<Vec<Line>> {
    let ours = Tunnel::open(rig.sshops().args(["tunnel", host]))?;
    let theirs = Tunnel::open(rig.openssh("ssh")?.args(["-N", host]))?;
    let mut lines = vec![];
    for &(way, target) in ways {
        let pour = |tunnel: &Tunnel| tunnel.pour(way, mib);
        let times = in_turn(rig.rounds(7), [&mut || pour(&ours), &mut || pour(&theirs)])?;
        let work = format!("Tunnel, {mib} MiB {way}, {link}");
        lines.push(Line::rate(&work, mib, &times, "`ssh -L`", target));
    }
    Ok(lines)
}

/// A forwarding process, and both ends of one connection through it.
struct Tunnel {
    near: TcpStream,
    far: TcpStream,
    _process: Background,
}

impl Tunnel {
    fn open(command: &mut Command) -> Result<Self> {
        let destination = TcpListener::bind("127.0.0.1:0")?;
        destination.set_nonblocking(true)?;
        let entrance = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let spec = format!("{}:{}", entrance.port(), destination.local_addr()?);
        let process = Background::spawn(command.args(["-L", &spec]))?;
        let near = wait_for("the tunnel listens", || TcpStream::connect(entrance).ok());
        let (far, _) = wait_for("the tunnel connects", || destination.accept().ok());
        for end in [&near, &far] {
            end.set_nodelay(true)?;
            end.set_read_timeout(Some(Duration::from_secs(30)))?;
            end.set_write_timeout(Some(Duration::from_secs(30)))?;
        }
        Ok(Self { near, far, _process: process })
    }

    fn pour(&self, way: &str, mib: usize) -> Result<f64> {
        let (mut from, mut to) =
            if way == "up" { (&self.near, &self.far) } else { (&self.far, &self.near) };
        let (block, mut received) = (random(MIB), vec![0; MIB]);
        let (seconds, outcome) = timed(|| {
            std::thread::scope(|scope| {
                scope.spawn(|| (0..mib).try_for_each(|_| from.write_all(&block)));
                (0..mib).try_for_each(|_| {
                    to.read_exact(&mut received)?;
                    ensure!(received == block, "the tunnel changed the data");
                    Ok(())
                })
            })
        });
        outcome.map(|()| seconds)
    }
}

fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let mut found = None;
    eventually(what, || {
        found = attempt();
        found.is_some()
    });
    found.expect("the wait ends only once there is one")
}
