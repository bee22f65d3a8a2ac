//! The operations that read, write and carry files.

use std::path::PathBuf;

use super::commands::printed;
use super::kinds::{Kind, Step};
use super::world::{Attempt, End, Failure, LIMIT, World, require};
use crate::support::*;

/// A transfer has arrived whole, but has not taken the way that it is there to test.
pub const PLAIN_WAY: &str = "succeeded the plain way";

/// A file in a step's folder. Reading leaves it as it was.
struct File {
    name: String,
    old: Option<Vec<u8>>,
    new: Vec<u8>,
}

fn secret(step: Step) -> String {
    format!("hunter2-Zq7xK{}w", step.id % 10)
}

/// Every seventh line is an error.
fn log(step: Step) -> impl Iterator<Item = String> {
    let level = |line| if line % 7 == 0 { "ERROR" } else { "INFO" };
    (1..=300).map(move |line| format!("{} request {line} of {}", level(line), step.id))
}

fn errors(step: Step) -> impl Iterator<Item = (u64, String)> {
    (1..).zip(log(step)).filter(|(_, line)| line.starts_with("ERROR"))
}

fn files(step: Step) -> Vec<File> {
    let one = |old, new| vec![File { name: "0".into(), old, new }];
    let unchanged = |content: Vec<u8>| one(Some(content.clone()), content);
    match step.kind {
        Kind::Read | Kind::Look => unchanged(step.content("old")),
        Kind::Search | Kind::Logs => {
            unchanged(String::from_iter(log(step).map(|line| line + "\n")).into())
        }
        Kind::SecretWrite => {
            let env = |it| format!("DB_PASSWORD={}\nRELEASE={it}{}\n", secret(step), step.id);
            one(Some(env("old").into()), env("new").into())
        }
        // Noise, so that only the old copy can save bytes.
        Kind::DeltaUpload | Kind::DeltaDownload => {
            let mut old = vec![0; 1_100_000];
            fastrand::Rng::with_seed(step.id).fill(&mut old);
            let mut new = [&old[..], &step.lines("end", 100)].concat();
            new[(step.id as usize * 7919) % old.len()] ^= 1;
            one(Some(old), new)
        }
        Kind::PackedUpload | Kind::PackedDownload => one(None, step.lines("new", 40_000)),
        Kind::StreamUpload | Kind::StreamDownload => {
            let new = |name: &str| step.lines(name, 2000);
            let names = (0..12).map(|number| number.to_string());
            names.map(|name| File { new: new(&name), old: None, name }).collect()
        }
        // To replace a file takes a shell on the host, and to make one does not.
        Kind::Write | Kind::Upload | Kind::Download if !step.id.is_multiple_of(5) => {
            one(None, step.content("new"))
        }
        _ => one(Some(step.lines("old", 300)), step.content("new")),
    }
}

fn is_download(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::Download | Kind::DeltaDownload | Kind::PackedDownload | Kind::StreamDownload
    )
}

fn is_upload(kind: Kind) -> bool {
    matches!(kind, Kind::Upload | Kind::DeltaUpload | Kind::PackedUpload | Kind::StreamUpload)
}

impl World {
    /// The folder of a transfer's source, and the one that the step works on.
    fn folders(&self, step: Step) -> (Option<PathBuf>, PathBuf) {
        let (here, there) = (self.local(step), self.far.home.join(step.folder()));
        match is_download(step.kind) {
            true => (Some(there), here),
            false => (is_upload(step.kind).then_some(here), there),
        }
    }

    pub fn prepare_files(&self, step: Step) {
        let (source, target) = self.folders(step);
        std::fs::create_dir_all(&target).unwrap();
        for File { name, old, new } in files(step) {
            old.iter().for_each(|old| put(target.join(&name), 0o644, old));
            source.iter().for_each(|source| put(source.join(&name), 0o644, &new));
        }
        self.far.hand_over(&self.far.home.join(step.folder()));
    }

    pub fn audit_files(&self, step: Step, end: End) {
        let (source, target) = self.folders(step);
        for File { name, old, new } in files(step) {
            let (found, new) = (std::fs::read(target.join(&name)).ok(), Some(new));
            let is_right = (end != End::New && found == old) || (end != End::Old && found == new);
            let length = found.as_ref().map(Vec::len);
            assert!(is_right, "{name} of {step:?} is not {end:?}, and has {length:?} bytes");
            if let Some(source) = &source {
                assert!(std::fs::read(source.join(&name)).ok() == new, "{step:?} lost its source");
            }
            if step.kind == Kind::WriteWithBackup && found == new {
                let entries = target.read_dir().unwrap().flatten();
                let mut backups = entries.filter(|it| it.file_name() != *name);
                assert!(
                    backups.any(|it| std::fs::read(it.path()).ok() == old),
                    "{step:?}: no backup"
                );
            }
        }
    }

    fn has_landed(&self, step: Step) {
        self.audit_files(step, End::New);
        self.promise(step, End::New);
    }

    pub async fn write(&self, step: Step) -> Attempt {
        let (fs, path) = (self.host_of(step).await?.fs(), self.remote(step) + "/0");
        let write = match step.kind {
            Kind::SudoWrite => fs.sudo().write(path, step.content("new")),
            Kind::WriteWithBackup => fs.write(path, step.content("new")).backup(),
            Kind::SecretWrite => {
                let shown = text(fs.read(&path).await?.bytes());
                assert!(!shown.contains(&secret(step)), "{shown}");
                fs.write(path, shown.replace("=old", "=new"))
            }
            _ => fs.write(path, step.content("new")),
        };
        let written = write.await;
        assert!(!format!("{written:?}").contains(&secret(step)), "{written:?}");
        self.believe(step, written)?;
        self.has_landed(step);
        Ok(())
    }

    pub async fn transfer(&self, step: Step) -> Attempt {
        let (fs, here, there) = (self.far.host.fs(), self.local(step), self.remote(step));
        let transfer = match step.kind {
            Kind::Upload => fs.upload(here.join("0"), there + "/0"),
            Kind::Download => fs.download(there + "/0", here.join("0")),
            kind if is_upload(kind) => fs.upload(here, there),
            _ => fs.download(there, here),
        };
        let done = self.believe(step, transfer.await)?;
        require(done.skipped.is_empty(), &done)?;
        self.has_landed(step);
        // Each of the other kinds has just one way to save bytes.
        let is_its_way =
            matches!(step.kind, Kind::Upload | Kind::Download) || done.sent < done.bytes;
        is_its_way.then_some(()).ok_or_else(|| Failure(PLAIN_WAY.into()))
    }

    pub async fn read_file(&self, step: Step) -> Attempt {
        let content = self.far.host.fs().read(self.remote(step) + "/0").await?;
        assert!(*content.bytes() == step.content("old"), "{step:?} gave other bytes");
        Ok(())
    }

    pub async fn search(&self, step: Step) -> Attempt {
        let found = self.far.host.fs().search("^ERROR", self.remote(step)).await?;
        require(!found.truncated && found.unreadable.is_empty(), &found)?;
        let lines = found.matches.into_iter().map(|it| (it.line, it.text));
        assert_eq!(Vec::from_iter(lines), Vec::from_iter(errors(step)));
        Ok(())
    }

    pub async fn logs(&self, step: Step) -> Attempt {
        let logs = self.far.host.logs().path(self.remote(step) + "/0");
        let found = logs.pattern("ERROR").lines(100).await?;
        require(found.skipped.is_empty(), &found)?;
        let lines = Vec::from_iter(errors(step).map(|(_, line)| line));
        assert_eq!(Vec::from_iter(found.content.lines()), lines, "{found:?}");
        assert_eq!(found.matches, lines.len() as u64);
        Ok(())
    }

    /// The audit shows whether it could write.
    pub async fn look(&self, step: Step) -> Attempt {
        let look = self.far.host.look("{ echo more >>0; } 2>/dev/null; cat 0");
        let output = look.cwd(self.remote(step)).max_output(1 << 20).timeout(LIMIT).await?;
        assert!(printed(&output)?.as_bytes() == step.content("old"), "{step:?} gave other bytes");
        Ok(())
    }
}
