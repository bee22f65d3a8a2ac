//! ssh_config(5): files in, the settings of one host out.

mod algorithms;
mod evaluate;
mod files;
mod host_config;
mod keywords;
mod route;
mod syntax;
mod tokens;

pub(crate) use algorithms::KEY_TYPES;
pub(crate) use files::{ConfigFiles, Snapshot};
pub(crate) use host_config::{HostConfig, Proxy, Strictness};
pub(crate) use route::Route;
