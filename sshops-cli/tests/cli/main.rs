//! The built `sshops`, in pipes and on a terminal, against real SSH servers.

mod changes;
mod diagnosis;
mod exec;
mod files;
mod hosts;
mod jobs;
mod manual;
mod released;
mod support;
mod terminal;
mod tunnel;
