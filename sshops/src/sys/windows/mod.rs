//! Windows. Each item does what its namesake in `unix` describes, as far as the system allows.

pub mod account;
pub mod background;
pub mod fs;
pub mod ipc;
#[cfg(feature = "frontend")]
mod keyboard;
pub mod net;
pub mod process;
#[cfg(feature = "frontend")]
pub mod terminal;

fn unsupported(message: impl Into<String>) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::Unsupported, message.into())
}
