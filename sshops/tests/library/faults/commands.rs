//! The operations that run a command or carry a stream.

use std::collections::HashSet;

use sshops::Output;
use sshops::jobs::JobState;
use sshops::terminal::TerminalState;
use tokio::net::TcpStream;

use super::kinds::{Kind, Step};
use super::world::{Attempt, End, LIMIT, World, require};
use crate::support::*;
use crate::tunnels::exchange;

/// The stdout of a command that cannot fail by itself. A shell reports a signal as a code past 128.
pub fn printed(output: &Output) -> Attempt<String> {
    assert!(!matches!(output.status(), Status::Exited(1..=128)), "a false status: {output:?}");
    require(output.status().success(), output.status())?;
    Ok(text(output.stdout()))
}

impl World {
    /// A command that notes each of its runs, on a disk that is never full.
    pub fn noting(&self, mark: impl std::fmt::Display) -> String {
        format!("echo {mark} >>{}/runs", self.far.server.dir().display())
    }

    fn runs(&self) -> String {
        read(self.far.server.dir().join("runs"))
    }

    /// The marks of all that has run so far, none of it twice.
    pub fn marks(&self) -> HashSet<String> {
        let mut marks = HashSet::new();
        self.runs().lines().for_each(|it| assert!(marks.insert(it.to_owned()), "{it} ran twice"));
        marks
    }

    fn require_run(&self, step: Step) {
        let mark = step.id.to_string();
        assert!(self.runs().lines().rev().any(|it| it == mark), "{step:?} has not run");
    }

    pub fn audit_command(step: Step, end: End, marks: &HashSet<String>) {
        let has_run = marks.contains(&step.id.to_string());
        assert!(end != End::Old || !has_run, "{step:?} ran, though its error denied that");
    }

    pub async fn command(&self, step: Step) -> Attempt {
        let line = format!("{}; echo {} $(id -un)", self.noting(step.id), step.id);
        let command = self.host_of(step).await?.shell(line).timeout(LIMIT);
        let (command, user) = match step.kind {
            Kind::SudoCommand => (command.sudo(), "root"),
            Kind::ContainerCommand => (command.user("app"), "app"),
            _ => (command, "tester"),
        };
        let output = self.believe(step, command.await)?;
        assert_eq!(printed(&output)?, format!("{} {user}\n", step.id));
        self.require_run(step);
        Ok(())
    }

    pub async fn through_tunnel(&self, step: Step) -> Attempt {
        let (port, sent) = (self.tunnel.as_ref().unwrap().0.local_port(), step.content("new"));
        let echoed = exchange(TcpStream::connect(("127.0.0.1", port)).await?, &sent).await?;
        assert!(echoed == sent, "a part passed for the whole in {step:?}");
        Ok(())
    }

    pub async fn in_terminal(&self, step: Step) -> Attempt {
        let terminal = self.far.host.terminal().await?;
        let first = terminal.read().wait(LIMIT).await?;
        require(first.state == TerminalState::Prompt, &first)?;
        let line = format!("{}; echo got$(({}))", self.noting(step.id), step.id);
        let seen = self.believe(step, terminal.send(line).wait(LIMIT).await)?;
        require(seen.state == TerminalState::Prompt, &seen)?;
        assert_eq!(seen.exit_code, Some(0), "{seen:?}");
        assert!(seen.output.contains(&format!("got{}", step.id)), "{seen:?}");
        self.require_run(step);
        terminal.close().await?;
        Ok(())
    }

    pub async fn job(&self, step: Step) -> Attempt {
        let command = self.far.host.shell(format!("{}; echo {}", self.noting(step.id), step.id));
        let job = self.believe(step, command.detach().await)?;
        let status = job.status().wait(LIMIT).await?;
        let info = &status.info;
        require(info.state == JobState::Exited && info.exit_code == Some(0), info)?;
        assert_eq!(text(&status.output), format!("{}\n", step.id));
        self.require_run(step);
        Ok(())
    }
}
