//! Local programs, and the console's requests to end.

use std::path::{Path, PathBuf};

use tokio::process::{Child, Command};

#[cfg(feature = "frontend")]
pub use frontend::*;

/// Runs `line` in `cmd.exe`.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new(std::env::var_os("ComSpec").unwrap_or("cmd.exe".into()));
    // With `/s`, exactly the outer quotes are taken off.
    command.args(["/d", "/s", "/c"]).raw_arg(format!("\"{line}\"")).kill_on_drop(true);
    command
}

/// Runs `line` with no shell, as Windows' own `ssh` does. The program splits its own arguments.
pub fn shell_exec(line: &str) -> Command {
    let (program, arguments) = split_program(line);
    let mut command = Command::new(program);
    command.raw_arg(arguments.trim_start()).kill_on_drop(true);
    command
}

/// The program of a command line, and the rest. As for `CreateProcess`, a path with spaces works
/// without quotes too.
pub fn split_program(line: &str) -> (&str, &str) {
    let line = line.trim_start();
    if let Some(quoted) = line.strip_prefix('"') {
        return quoted.split_once('"').unwrap_or((quoted, ""));
    }
    let ends = line.match_indices([' ', '\t']).map(|(at, _)| at).chain([line.len()]);
    let splits = ends.map(|end| line.split_at(end));
    let exists = |program: &str| {
        ["", ".exe"].iter().any(|ending| Path::new(&format!("{program}{ending}")).is_file())
    };
    let found = splits.clone().find(|(program, _)| exists(program));
    found.or(splits.clone().next()).unwrap_or((line, ""))
}

/// Before `PATH`, `cmd.exe` tries the working directory, and we try our own program's.
pub fn program_directories() -> Vec<PathBuf> {
    let own = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let first = own.into_iter().chain(std::env::current_dir());
    first.chain(std::env::var_os("PATH").iter().flat_map(std::env::split_paths)).collect()
}

/// There is no such signal. The program sees its stdin end, and is killed if it stays.
pub fn hang_up(_: &Child) {}

pub fn descriptor_limit() -> u64 {
    u64::MAX
}

#[cfg(feature = "frontend")]
mod frontend {
    use std::io;
    use std::path::Path;

    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};

    use super::Command;

    /// The signals from 1 on, as Linux numbers them.
    const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM";

    /// Goes through the shell, since editors such as `code` are batch files.
    pub fn editor(file: &Path) -> Command {
        let editor = ["VISUAL", "EDITOR"]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
        let editor = editor.as_deref().unwrap_or("notepad");
        // The shell does not expand a variable's value again, so a `%` in the name stays.
        let mut command = super::shell(&format!("{editor} \"%SSHOPS_EDITED%\""));
        command.env("SSHOPS_EDITED", file).kill_on_drop(false);
        command
    }

    pub fn signal_number(name: &str) -> Option<u8> {
        SIGNALS.split(' ').zip(1..).find_map(|(known, number)| (known == name).then_some(number))
    }

    pub fn termination() -> io::Result<impl Future<Output = u8>> {
        let (mut close, mut interrupt, mut brake) = (ctrl_close()?, ctrl_c()?, ctrl_break()?);
        Ok(async move {
            tokio::select! {
                _ = close.recv() => 1,
                _ = interrupt.recv() => 2,
                _ = brake.recv() => 15,
            }
        })
    }

    pub fn raise_descriptor_limit(_: u64) {}
}
