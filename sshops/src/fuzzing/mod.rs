//! What must hold of each parser, whatever its input. The targets in `fuzz/` call these, and so do
//! the tests, with the seeds there.

mod known_hosts;
mod ssh_config;

pub use known_hosts::check as known_hosts;
pub use ssh_config::check as ssh_config;

#[test]
fn every_seed_passes() {
    type Check = fn(&[u8]);
    let targets: &[(&str, Check)] = &[("known_hosts", known_hosts), ("ssh_config", ssh_config)];
    for (name, check) in targets {
        let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name);
        for seed in seeds.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", seed.display());
            check(&std::fs::read(seed).unwrap());
        }
    }
}
