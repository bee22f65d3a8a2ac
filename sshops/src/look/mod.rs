//! A command that can read as root does, and that the host's kernel keeps from changing anything.
//!
//! The confinement is the Perl program in `host/`. `docs/look.md` says what it holds.

mod blind_spots;
mod builder;
mod launch;
mod notes;
mod standby;

pub use builder::Look;
#[cfg(any(fuzzing, test))]
pub(crate) use notes::Notes;
