//! Which host keys are trusted: those in known_hosts files, or those pinned in code.

mod command;
mod edit;
mod line;
mod server_key;
mod trust;

pub(crate) use edit::{forget, record};
pub(crate) use server_key::ServerKey;
pub(crate) use trust::{KnownHosts, Verdict, stamp};

pub(crate) use crate::sys::fs::Stamp;
