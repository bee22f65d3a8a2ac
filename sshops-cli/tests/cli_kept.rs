//! The tests of `cli/` again, with every login kept: a run must behave just as without.

/// The value of `SSHOPS_PERSIST`. A keeper ends with its test's server.
const PERSIST: &str = "5m";

#[path = "cli"]
mod cli {
    mod changes;
    mod diagnosis;
    mod exec;
    mod files;
    mod hosts;
    mod jobs;
    mod released;
    mod setup;
    pub mod support;
    mod terminal;
    mod tunnel;
}

use cli::support;
