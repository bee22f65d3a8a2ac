//! The built server, as a child process over stdio, against real SSH servers.

mod audit;
mod bad_input;
mod change_policy;
mod change_services;
mod commands;
mod confirm;
mod errors;
mod files;
mod fleet;
mod health;
mod highlights;
mod hosts;
mod jobs;
mod lifecycle;
mod logs;
mod policy;
mod protocol;
mod reference;
mod released;
mod sdks;
mod ssh_setup;
mod support;
mod sync;
mod tasks;
mod terminals;
mod tunnels;
