//! What must hold of each parser, whatever its input. The targets in `fuzz/` call these, and so do
//! the tests, with the seeds there. A check that needs the insides of a module is in its `fuzzing.rs`.

mod commands;
mod health;
mod job_record;
mod known_hosts;
mod markers;
mod records;
mod search;
mod secrets;
mod ssh_config;

pub use commands::check as commands;
pub use health::check as health;
pub use known_hosts::check as known_hosts;
pub use markers::check as markers;
pub use records::{logs, records};
pub use search::check as search;
pub use secrets::check as secrets;
pub use ssh_config::check as ssh_config;

pub use crate::terminal::fuzzing::check as terminal;

#[test]
fn every_seed_passes() {
    type Check = fn(&[u8]);
    let targets: &[(&str, Check)] = &[
        ("commands", commands),
        ("health", health),
        ("known_hosts", known_hosts),
        ("logs", logs),
        ("markers", markers),
        ("records", records),
        ("search", search),
        ("secrets", secrets),
        ("ssh_config", ssh_config),
        ("terminal", terminal),
    ];
    for (name, check) in targets {
        let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name);
        for seed in seeds.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", seed.display());
            check(&std::fs::read(seed).unwrap());
        }
    }
}
