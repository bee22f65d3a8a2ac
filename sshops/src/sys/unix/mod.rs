//! Linux, macOS and the BSDs.

pub mod account;
pub mod background;
pub mod fs;
pub mod ipc;
pub mod net;
pub mod process;
#[cfg(feature = "frontend")]
pub mod terminal;
