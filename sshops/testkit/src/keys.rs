//! Making keys with the real `ssh-keygen`.

use std::path::Path;

use crate::tools;

/// Writes a key to `path` and `path.pub`: Ed25519 with no passphrase, unless `args` say otherwise.
#[track_caller]
pub fn keygen(path: impl AsRef<Path>, args: &[&str]) {
    let mut command = tools::command("ssh-keygen");
    // The last of a repeated option wins.
    command.args(["-q", "-t", "ed25519", "-N", "", "-C", "sshops-test"]).args(args);
    tools::run(command.arg("-f").arg(path.as_ref()));
}

pub(crate) fn public_key(private: &Path) -> String {
    let path = format!("{}.pub", private.display());
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}
