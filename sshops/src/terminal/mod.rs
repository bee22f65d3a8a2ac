//! Terminals that a program can drive: a shell that keeps its state, a REPL, a full-screen program.
//! Start at [`Host::terminal`](crate::Host::terminal).
//!
//! ```no_run
//! # async fn run(host: sshops::Host) -> sshops::Result<()> {
//! let shell = host.terminal().await?;
//! shell.send("cd /srv/app && . venv/bin/activate").await?;
//! let seen = shell.send("./install").wait_for(r"Type \d+ to accept").await?;
//! println!("{:?}: {}", seen.state, seen.output);
//!
//! let repl = host.terminal().command("python3").await?;
//! repl.send("6 * 7").wait_for("42").await?;
//! repl.close().await?;
//! # Ok(()) }
//! ```

mod echo;
mod entry;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod handle;
mod held;
mod input;
mod keys;
mod model;
mod open;
mod pump;
mod screen;
mod seen;
mod shell;
mod sudo;
mod transcript;
mod translator;
mod typist;
mod withheld;

pub use handle::{Exchange, Terminal};
pub use open::OpenTerminal;
pub(crate) use open::Terminals;
pub use seen::{Seen, TerminalState};
