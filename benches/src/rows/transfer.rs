//! Copies, timed as whole commands from connecting to exit.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::data;
use crate::line::{Line, Target};
use crate::rig::{Rig, SAME_KEX, run, run_expecting};
use crate::samples::{Samples, in_turn};

/// One file or tree to be copied in one direction.
pub struct Transfer<'a> {
    rig: &'a Rig,
    host: &'static str,
    pub verb: &'static str,
    pub from: PathBuf,
    pub to: PathBuf,
}

impl<'a> Transfer<'a> {
    /// The download and the upload of `name`, which is in the remote home.
    pub fn both(rig: &'a Rig, host: &'static str, name: &str) -> [Self; 2] {
        // Both ends are this machine, so one original serves both directions.
        [("download", rig.local("copy")), ("upload", rig.remote("copy"))].map(|(verb, to)| Self {
            rig,
            host,
            verb,
            from: rig.remote(name),
            to,
        })
    }

    pub fn sshops(&self) -> Command {
        let mut command = self.rig.sshops();
        command.args([self.verb, self.host]).args([&self.from, &self.to]);
        command
    }

    /// The two paths as `scp` and `rsync` take them.
    fn operands(&self, suffix: &str) -> [String; 2] {
        let (host, from, to) = (self.host, self.from.display(), self.to.display());
        match self.verb {
            "upload" => [format!("{from}{suffix}"), format!("{host}:{to}")],
            _ => [format!("{host}:{from}{suffix}"), to.to_string()],
        }
    }

    fn rsync(&self) -> Result<Command> {
        let ssh = format!("ssh -F '{}' -o {SAME_KEX}", self.rig.server.config().display());
        let mut rsync = self.rig.rival("rsync")?;
        rsync.args(["-a", "-e", &ssh]).args(self.operands("/"));
        Ok(rsync)
    }

    fn race(&self, rounds: usize, rival: &mut Command) -> Result<[Samples; 2]> {
        let time = |command: &mut Command| {
            let (seconds, _) = run(command)?;
            data::check_and_remove(&self.from, &self.to)?;
            Ok(seconds)
        };
        in_turn(self.rig.rounds(rounds), [&mut || time(&mut self.sshops()), &mut || time(rival)])
    }
}

pub fn loopback(rig: &Rig) -> Result<Vec<Line>> {
    large_file(rig, 0, rig.size(768), 7, [1.1, 1.1])
}

pub fn delayed(rig: &Rig) -> Result<Vec<Line>> {
    large_file(rig, 50, rig.size(256), 3, [3.0, 4.0])
}

fn large_file(
    rig: &Rig,
    ms: u64,
    mib: usize,
    rounds: usize,
    targets: [f64; 2],
) -> Result<Vec<Line>> {
    let host = rig.host(ms);
    let link = if ms == 0 { "loopback".into() } else { format!("{ms} ms") };
    data::large_file(&rig.remote("large"), mib)?;
    let mut lines = vec![];
    for (copy, target) in Transfer::both(rig, host, "large").iter().zip(targets) {
        let mut sftp = rig.openssh("sftp")?;
        let verb = if copy.verb == "upload" { "put" } else { "get" };
        rig.batch(&mut sftp, host, &format!("{verb} {:?} {:?}", copy.from, copy.to))?;
        let work = format!("One {mib} MiB file, {}, {link}", copy.verb);
        let times = copy.race(rounds, &mut sftp)?;
        lines.push(Line::rate(&work, mib, &times, "`sftp`", Target::AtLeast(target)));
    }
    Ok(lines)
}

pub fn small_files(rig: &Rig) -> Result<Vec<Line>> {
    let host = rig.host(50);
    // scp spends several round trips on each file, so a thousand would take it minutes.
    let (many, few) = (rig.size(1000), rig.size(20));
    data::directory(&rig.remote("many"), many, 2048)?;
    data::directory(&rig.remote("few"), few, 2048)?;
    let work = |count, copy: &Transfer| format!("{count} files of 2 KB, {}, 50 ms", copy.verb);

    let mut lines = vec![];
    for copy in Transfer::both(rig, host, "many") {
        let [ours, theirs] = copy.race(3, &mut copy.rsync()?)?;
        lines.push(Line::race(
            &work(many, &copy),
            &ours,
            "`rsync -a`",
            &theirs,
            Target::AtLeast(0.5),
        ));
    }
    let [_, copy] = Transfer::both(rig, host, "few");
    let [ours, theirs] = copy.race(2, rig.openssh("scp")?.arg("-r").args(copy.operands("")))?;
    lines.push(Line::race(&work(few, &copy), &ours, "`scp -r`", &theirs, Target::None));
    Ok(lines)
}

fn against_rsync(files: usize, work: &str, [ours, theirs]: [Samples; 2], target: f64) -> Line {
    let work = format!("{files} files of 2 KB in 300 folders, {work}, 50 ms");
    Line::race(&work, &ours, "`rsync -a`", &theirs, Target::AtLeast(target))
}

pub fn tree(rig: &Rig) -> Result<Vec<Line>> {
    let (host, files) = (rig.host(50), rig.size(1000));
    data::tree(&rig.remote("tree"), files)?;
    let race = |copy: &Transfer| {
        Ok(against_rsync(files, copy.verb, copy.race(3, &mut copy.rsync()?)?, 1.2))
    };
    Transfer::both(rig, host, "tree").iter().map(race).collect()
}

pub fn large_tree(rig: &Rig) -> Result<Vec<Line>> {
    let (host, files) = (rig.host(50), rig.size(10_000));
    data::tree(&rig.remote("tree"), files)?;
    let [_, copy] = Transfer::both(rig, host, "tree");
    let new = copy.race(3, &mut copy.rsync()?)?;
    run(&mut copy.rsync()?)?;
    let mut ours = || run_expecting(&mut copy.sshops(), &format!("{files} unchanged"));
    let again = in_turn(rig.rounds(3), [&mut ours, &mut || Ok(run(&mut copy.rsync()?)?.0)])?;
    data::compare(&copy.from, &copy.to)?;
    Ok(vec![
        against_rsync(files, "upload", new, 1.1),
        against_rsync(files, "none changed", again, 1.2),
    ])
}
