//! The library's advice in this server's terms: its tools, arguments, flags and variables.

use sshops::frontend::Wording;
use sshops::policy::{Decision, Operation, Policy, Restriction, Rules};

pub static WORDING: Wording = Wording {
    more_time: "Raise timeout, or start a job",
    timeout_unit: Some("timeout is in milliseconds"),
    use_login: "set login",
    use_sudo: "set sudo to true",
};

/// [`Rules`] whose refusals name the flag behind them.
pub struct RulesFromFlags(pub Rules);

impl Policy for RulesFromFlags {
    fn decide(&self, operation: &Operation) -> Decision {
        let decision = self.0.decide(operation);
        let Decision::Deny(reason) = &decision else { return decision };
        let flag = match self.0.restriction(operation) {
            Some(Restriction::Hosts) => " (--hosts)",
            Some(Restriction::ReadOnly) => " (--read-only)",
            Some(Restriction::NoCommands) => " (--tools)",
            Some(Restriction::NoRemoteTunnels) => " without --allow-remote-tunnels",
            Some(Restriction::LocalRoot) => ". The owner can add one with --local-root",
            _ => "",
        };
        Decision::Deny(format!("{reason}{flag}"))
    }

    fn needs_paths(&self, operation: &Operation) -> bool {
        self.0.needs_paths(operation)
    }
}
