//! Hands each step to the code for its kind: to prepare it, to do it, and to check what it left.

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use sshops::change::State;

use super::kinds::{Kind, Step};
use super::world::{Attempt, End, World};

enum Family {
    Commands,
    Files,
    Changes,
}

fn family(kind: Kind) -> Family {
    use Kind::*;
    match kind {
        Command | SudoCommand | ContainerCommand | Terminal | Job | Tunnel => Family::Commands,
        Change | FailingChange | UndoneChange | ContainerChange | Rollout => Family::Changes,
        _ => Family::Files,
    }
}

impl World {
    /// Makes the files that a step starts from. The disk may be full by the time it runs.
    pub fn prepare(&self, step: Step) {
        self.promise(step, End::Either);
        match family(step.kind) {
            Family::Commands => {}
            Family::Files => self.prepare_files(step),
            Family::Changes => self.prepare_change(step),
        }
    }

    /// A success is checked at once.
    pub fn operate(&self, step: Step) -> LocalBoxFuture<'_, Attempt> {
        use Kind::*;
        match step.kind {
            Command | SudoCommand | ContainerCommand => self.command(step).boxed_local(),
            Terminal => self.in_terminal(step).boxed_local(),
            Job => self.job(step).boxed_local(),
            Tunnel => self.through_tunnel(step).boxed_local(),
            Read => self.read_file(step).boxed_local(),
            Search => self.search(step).boxed_local(),
            Logs => self.logs(step).boxed_local(),
            Look => self.look(step).boxed_local(),
            Write | SudoWrite | WriteWithBackup | SecretWrite | ContainerWrite => {
                self.write(step).boxed_local()
            }
            Upload | Download | DeltaUpload | DeltaDownload | PackedUpload | PackedDownload
            | StreamUpload | StreamDownload => self.transfer(step).boxed_local(),
            Change | FailingChange | UndoneChange | ContainerChange => {
                self.change(step).boxed_local()
            }
            Rollout => self.roll_out(step).boxed_local(),
        }
    }

    /// Checks what the steps since the last audit have left, and clears it away. Gives the states of the
    /// changes that needed an undo.
    pub async fn audit(&self) -> Vec<State> {
        let mended = self.audit_changes().await;
        let marks = self.marks();
        for (step, end) in std::mem::take(&mut *self.ends.lock().unwrap()) {
            match family(step.kind) {
                Family::Commands => Self::audit_command(step, end, &marks),
                Family::Files => self.audit_files(step, end),
                Family::Changes => {}
            }
        }
        for site in [&self.far, &self.near] {
            let (home, dir) = (&site.home, site.server.dir());
            let records = [home.join(".local/state"), dir.join(".kit/root/.local/state")];
            for litter in records.into_iter().chain([home.join("work"), dir.join("work")]) {
                let _ = std::fs::remove_dir_all(litter);
            }
        }
        mended
    }
}
