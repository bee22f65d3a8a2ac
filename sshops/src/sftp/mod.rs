//! Sessions for file operations, kept open in the pool. `request.rs` is their interface, which an SFTP
//! server answers, or else a shell. Only this layer knows the protocol, and how servers differ.

mod at_once;
mod attrs;
mod backend;
mod deadline;
mod directory;
mod express;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod handle;
mod home;
mod mount_table;
mod mounts;
mod names;
mod open;
mod outside;
mod packet;
mod parking;
mod pinning;
mod quirks;
mod request;
mod resolve;
mod session;
mod settle;
mod shell;
mod walk;
mod wire;

pub use attrs::FileType;
pub(crate) use attrs::{Attrs, Change, mode_from_ls};
pub(crate) use express::Express;
pub(crate) use handle::Handle;
pub(crate) use mount_table::MountTable;
pub(crate) use request::OpenMode;
pub(crate) use resolve::{Resolved, Target};
pub(crate) use session::Sftp;
pub(crate) use settle::{Wanted, worked};
pub(crate) use walk::{Found, add_entry, is_plain_name, require_room};
