//! The library against real servers, a module per behaviour.

mod api;
mod config;
mod exec;
mod faults;
mod files;
mod jobs;
mod listing;
mod login;
mod odd_hosts;
mod pool;
mod route;
mod stopping;
mod sudo;
mod support;
mod transfer;
mod trust;
mod tunnels;
mod writing;
