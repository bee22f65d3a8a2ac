//! Runs commands and our own scripts: wraps them, serves sudo, streams their output, stops them.

mod askpass;
mod child;
mod duplex;
mod elevation;
mod facts;
mod framed;
mod guess;
mod launch;
mod marker;
mod outlet;
mod reply;
mod runner;
mod script;
mod shell;
mod spec;
mod stop;
mod sudo;
mod supervise;
mod tail;
mod wrapper;

pub(crate) use askpass::Askpass;
pub use child::{Child, ChildInput};
pub use duplex::Chunk;
pub(crate) use elevation::Elevation;
pub(crate) use facts::{facts, forget_facts};
pub(crate) use guess::mentions_sudo;
pub use outlet::ChildOutput;
pub(crate) use script::{Dialog, Script};
pub(crate) use shell::LoginShell;
pub(crate) use spec::{Input, Program, Spec};
pub use spec::{Pty, Sudo};
pub(crate) use stop::{Whom, stop_processes};
pub(crate) use sudo::mask_password;
pub(crate) use supervise::Plumbing;
#[cfg(any(fuzzing, test))]
pub(crate) use {marker::Piece, marker::Scanner, reply::Reply};
