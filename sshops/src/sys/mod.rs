//! All that differs between client systems. No other module names an operating system's API.
//!
//! A system is a folder with the modules below. Only Unix (Linux, macOS and the BSDs) has one.

#[cfg(unix)]
mod unix;

#[cfg(all(unix, feature = "frontend"))]
pub use unix::terminal;
#[cfg(unix)]
pub use unix::{account, background, fs, ipc, net, process};

#[cfg(not(unix))]
compile_error!("sshops runs on Unix-like systems only");
