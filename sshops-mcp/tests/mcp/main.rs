//! The built server, as a child process over stdio, against real SSH servers.

mod commands;
mod confirm;
mod files;
mod health;
mod hosts;
mod jobs;
mod lifecycle;
mod policy;
mod protocol;
mod reference;
mod released;
mod sdks;
mod support;
mod tasks;
mod tunnels;
