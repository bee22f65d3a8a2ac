//! Hides secrets in all that leaves, wherever packets, pages or a screen's rows split them, and
//! puts them back in what comes in.
//!
//! | Module | Job |
//! |---|---|
//! | `recognise` | What is a secret, by its place and shape |
//! | `known`, `vault` | The values that have been seen |
//! | `placeholder` | What stands for a value |
//! | `masker`, `scan`, `stream`, `screen` | The way out |
//! | `restore`, `masked_input` | The way in |
//! | `sealed` | The values that a job was given, for later clients |

mod known;
mod masked_input;
mod masker;
mod placeholder;
mod recognise;
mod restore;
mod scan;
mod screen;
mod sealed;
mod stream;
#[cfg(test)]
mod tests;
mod vault;

pub(crate) use masker::{Masker, Placeholders};
pub(crate) use placeholder::{Id, Key, Mark, marks, masked_copy, refuse_placeholder};
pub(crate) use recognise::opening_lines;
pub(crate) use restore::{Files, Restored, unknown};
pub(crate) use scan::{MARGIN, Masked};
pub(crate) use vault::{Origin, Vault};
