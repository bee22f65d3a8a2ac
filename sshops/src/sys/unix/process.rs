//! Local programs, signals, and the limits of this process.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

#[cfg(feature = "frontend")]
pub use frontend::*;

/// Runs `line` in the user's shell, as `ssh` does for `Match exec`.
pub fn shell(line: &str) -> Command {
    let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
    let mut command = Command::new(shell.unwrap_or_else(|| "/bin/sh".into()));
    command.arg("-c").arg(line).kill_on_drop(true);
    command
}

/// As [`shell`], but the program takes the shell's place, so that [`hang_up`] reaches it.
pub fn shell_exec(line: &str) -> Command {
    shell(&format!("exec {line}"))
}

/// The program of a command line, and the rest. Quotes let its path hold spaces.
pub fn split_program(line: &str) -> (&str, &str) {
    let line = line.trim_start();
    let quoted = ['"', '\''].iter().find_map(|&quote| line.strip_prefix(quote)?.split_once(quote));
    quoted.or(line.split_once([' ', '\t'])).unwrap_or((line, ""))
}

/// Where a program is looked for if its name has no directory.
pub fn program_directories() -> Vec<std::path::PathBuf> {
    std::env::var_os("PATH").iter().flat_map(std::env::split_paths).collect()
}

/// Asks `child` to end, in a way that lets a wrapper script end its own children.
pub fn hang_up(child: &Child) {
    if let Some(pid) = child.id().and_then(|pid| i32::try_from(pid).ok()) {
        let _ = kill(Pid::from_raw(pid), Signal::SIGHUP);
    }
}

/// What changes or concerns the whole process, and so is for a program to do and not a library.
#[cfg(feature = "frontend")]
mod frontend {
    use std::io;
    use std::path::Path;

    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    use tokio::signal::unix::{SignalKind, signal};

    use super::{Command, Signal};

    /// Opens `file` in the user's editor.
    pub fn editor(file: &Path) -> Command {
        let editor = ["VISUAL", "EDITOR"]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
        let line = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
        let mut command = Command::new("sh");
        command.args(["-c", &line, "sh"]).arg(file);
        command
    }

    /// The number of a signal such as `TERM`.
    pub fn signal_number(name: &str) -> Option<u8> {
        format!("SIG{name}").parse::<Signal>().ok().map(|signal| signal as u8)
    }

    /// Completes with the number of the first signal that asks this process to end.
    pub fn termination() -> io::Result<impl Future<Output = u8>> {
        let mut hangup = signal(SignalKind::hangup())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        Ok(async move {
            tokio::select! {
                _ = hangup.recv() => 1,
                _ = interrupt.recv() => 2,
                _ = terminate.recv() => 15,
            }
        })
    }

    /// Lets this process open `wanted` descriptors, or as many as the system allows.
    pub fn raise_descriptor_limit(wanted: u64) {
        if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(wanted)), hard);
        }
    }
}

/// How many descriptors this process may have open.
pub fn descriptor_limit() -> u64 {
    use nix::sys::resource::{Resource, getrlimit};
    getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft)
}
