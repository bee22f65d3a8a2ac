//! ssh_config(5): files or a `HostSpec` in, the settings of one host out.

mod algorithms;
mod evaluate;
mod files;
mod host_config;
mod host_spec;
mod keys;
mod keywords;
pub(crate) mod pem;
mod resolve;
mod route;
mod sources;
mod syntax;
mod tokens;
mod values;

pub(crate) use algorithms::KEY_TYPES;
pub(crate) use files::{ConfigFiles, Snapshot, Source as ConfigSource};
pub(crate) use host_config::{HostConfig, Proxy, Strictness};
pub use host_spec::HostSpec;
pub(crate) use keys::Pin;
pub use keys::PrivateKey;
pub(crate) use route::Route;
pub(crate) use sources::Sources;
#[cfg(any(fuzzing, test))]
pub(crate) use syntax::is_self_contained;
