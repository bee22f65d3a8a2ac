//! Runs commands: wraps them, serves sudo, streams their output and stops them.

mod askpass;
mod child;
mod launch;
mod marker;
mod process;
mod spec;
mod stop;
mod sudo;
mod wrapper;

pub(crate) use crate::output::{Capture, Output, Status};
pub(crate) use askpass::Askpass;
pub use child::{Child, Chunk};
pub(crate) use child::{run, spawn};
pub(crate) use launch::start;
pub(crate) use process::Process;
pub(crate) use spec::{Input, Program, Spec};
pub use spec::{Pty, Sudo};
pub(crate) use stop::stop_processes;
pub(crate) use sudo::mentions_sudo;
