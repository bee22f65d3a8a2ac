//! The list of hosts, fitted to a cap.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Wording, fit};
use crate::inventory::HostInfo;

#[derive(Serialize, JsonSchema)]
pub struct HostsReport {
    pub hosts: Vec<HostInfo>,
    /// More aliases match than are shown.
    pub truncated: bool,
}

impl HostsReport {
    pub fn new(mut hosts: Vec<HostInfo>, cap: usize, wording: &Wording) -> Self {
        for HostInfo { error, hint, .. } in &mut hosts {
            *error = error.take().map(|message| wording.with_hint(&message, hint.as_ref()));
        }
        let size = |host: &HostInfo| {
            host.alias.len()
                + host.hostname.len()
                + host.user.len()
                + host.error.as_ref().map_or(0, String::len)
                + 8
        };
        Self { truncated: fit(&mut hosts, cap, size), hosts }
    }
}
