//! Runs commands and our own scripts: wraps them, serves sudo, streams their output, stops them.

mod approach;
mod askpass;
mod bootstrap;
mod child;
mod doas;
mod duplex;
mod elevation;
mod facts;
mod framed;
mod guess;
mod launch;
mod marker;
mod no_start;
mod outlet;
mod reply;
mod runner;
mod script;
mod shell;
mod slot;
mod spec;
mod stop;
mod sudo;
mod supervise;
mod tail;
mod wrapper;

pub(crate) use askpass::{Askpass, VERDICT_TIME};
pub use child::{Child, ChildInput};
pub use duplex::Chunk;
pub(crate) use elevation::Elevation;
pub(crate) use facts::{facts, forget_facts};
pub(crate) use guess::asks_for_elevation;
pub(crate) use marker::{Piece, Scanner};
pub use outlet::ChildOutput;
#[cfg(any(fuzzing, test))]
pub(crate) use reply::Reply;
pub(crate) use runner::Running;
pub(crate) use script::{Dialog, Script};
pub(crate) use shell::{LoginShell, has_shell};
pub(crate) use spec::{Input, Program, Spec};
pub use spec::{Pty, Sudo};
pub(crate) use stop::{Whom, stop_processes};
pub(crate) use sudo::{Offer, mask_password};
pub(crate) use supervise::{OnEnd, Plumbing, Started};
pub(crate) use wrapper::{ENTER_SOME_DIRECTORY, EXEC_LOGIN_SHELL, compact, login_script};
