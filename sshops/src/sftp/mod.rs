//! SFTP sessions, kept open in the pool. Only this layer speaks to russh-sftp.

mod attrs;
mod handle;
mod names;
mod open;
mod session;
mod walk;

pub use attrs::FileType;
pub(crate) use attrs::{Attrs, Change};
pub(crate) use handle::{Handle, OpenMode};
pub(crate) use session::Sftp;
pub(crate) use walk::Found;

/// Whether a name that the server sent may differ from the real one, because that is not UTF-8.
pub(crate) fn is_lossy(name: &str) -> bool {
    name.contains(char::REPLACEMENT_CHARACTER)
}
