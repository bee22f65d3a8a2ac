//! The library against real servers, a module per behaviour.

mod api;
mod config;
mod config_permissions;
mod exec;
mod fan_out;
mod faults;
mod files;
mod in_code;
mod jobs;
mod listing;
mod login;
mod odd_hosts;
mod pool;
mod route;
mod sources;
mod stopping;
mod sudo;
mod support;
mod transfer;
mod trust;
mod tunnels;
mod writing;
