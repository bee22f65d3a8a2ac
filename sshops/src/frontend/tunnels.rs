//! Tunnels as JSON and as text.

use schemars::JsonSchema;
use serde::Serialize;

use super::name_of;
use crate::tunnel::{TunnelInfo, TunnelKind};

#[derive(Serialize, JsonSchema)]
pub struct TunnelsReport {
    pub tunnels: Vec<TunnelInfo>,
}

pub fn tunnel_line(tunnel: &TunnelInfo) -> String {
    let TunnelInfo { id, host, url, connections, .. } = tunnel;
    let target = tunnel.target.as_deref().unwrap_or("any address");
    let (from, to) = if tunnel.kind == TunnelKind::Remote {
        (&**host, "this machine")
    } else {
        ("this machine", &**host)
    };
    let exposed = match (tunnel.kind == TunnelKind::Remote, tunnel.open_to_network) {
        (false, true) => "; OPEN TO THE NETWORK",
        (false, false) => "",
        (true, true) => "; OPEN TO THE NETWORK if the host's GatewayPorts allows",
        (true, false) => "; on loopback unless the host has GatewayPorts yes",
    };
    let error = tunnel
        .last_error
        .as_ref()
        .map(|error| format!("; last error: {error}"))
        .unwrap_or_default();
    format!(
        "{id}: {url} on {from} leads to {target} from {to}; {}, {connections} \
         connections{exposed}{error}",
        name_of(tunnel.state)
    )
}
