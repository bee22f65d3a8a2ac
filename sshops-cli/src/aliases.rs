//! The host aliases that the shell offers.

use clap_complete::CompletionCandidate;
use sshops::frontend::{MAX_OUTPUT, Settings, Variables};

pub fn aliases() -> Vec<CompletionCandidate> {
    let config = std::env::args().skip_while(|arg| arg != "-F").nth(1);
    let aliases = Settings::load(&Variables(&[("SSH_CONFIG_PATH", config)]), MAX_OUTPUT)
        .and_then(|settings| settings.client().build()?.aliases());
    aliases.unwrap_or_default().into_iter().map(CompletionCandidate::new).collect()
}
