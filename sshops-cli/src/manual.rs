//! Shell completion and man pages, both made from the argument definitions.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;
use clap_complete::env::Shells;

use crate::args::Cli;

/// The shell calls `sshops` back with this variable set, so the aliases are never out of date.
pub const COMPLETION_VARIABLE: &str = "SSHOPS_COMPLETE";

pub fn completions(shell: Shell) -> Result<u8> {
    let shells = Shells::builtins();
    let completer =
        shells.completer(&shell.to_string()).context("there is no completion for this shell")?;
    completer.write_registration(
        COMPLETION_VARIABLE,
        "sshops",
        "sshops",
        "sshops",
        &mut std::io::stdout(),
    )?;
    Ok(0)
}

pub fn man(directory: Option<PathBuf>) -> Result<u8> {
    match directory {
        Some(directory) => std::fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(Cli::definition(), &directory))
            .with_context(|| format!("cannot write into {}", directory.display()))?,
        None => clap_mangen::Man::new(Cli::definition()).render(&mut std::io::stdout())?,
    }
    Ok(0)
}
