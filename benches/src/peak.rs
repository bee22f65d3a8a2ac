//! The peak memory of a whole command. `getrusage` knows only the largest of all children so
//! far, so each command runs under a fresh copy of this program.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

use crate::rig::run;

pub const FLAG: &str = "--report-peak-of";

#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub peak_kib: u64,
}

/// The size of what a command printed.
pub struct Printed {
    pub bytes: usize,
    pub lines: usize,
}

pub fn measure(command: &Command) -> Result<(Usage, Printed)> {
    let mut parent = Command::new(std::env::current_exe()?);
    parent.arg(FLAG).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => parent.env(name, value),
            None => parent.env_remove(name),
        };
    }
    let (seconds, peak_kib, bytes, lines) = serde_json::from_str(&run(&mut parent)?.1)?;
    Ok((Usage { seconds, peak_kib }, Printed { bytes, lines }))
}

pub fn serve() -> Result<()> {
    let mut args = std::env::args_os().skip(2);
    let mut command = Command::new(args.next().context("no command to measure")?);
    let started = Instant::now();
    let mut child = command.args(args).stdout(Stdio::piped()).spawn()?;
    let mut stdout = child.stdout.take().context("no stdout")?;
    let (mut buffer, mut bytes, mut lines) = (vec![0; 64 << 10], 0, 0);
    while let size @ 1.. = stdout.read(&mut buffer)? {
        bytes += size;
        if buffer[..size].contains(&b'\n') {
            lines += buffer[..size].iter().filter(|&&byte| byte == b'\n').count();
        }
    }
    let status = child.wait()?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(status.success(), "{status}");
    let peak_kib = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss();
    println!("[{seconds}, {peak_kib}, {bytes}, {lines}]");
    Ok(())
}
