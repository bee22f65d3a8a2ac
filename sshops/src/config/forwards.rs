//! `LocalForward`, `RemoteForward` and `DynamicForward`, as written. A fault in one concerns only a
//! tunnel, so it is found there.

use super::values::Values;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ForwardKind {
    Local,
    Remote,
    Dynamic,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Forwarding {
    pub kind: ForwardKind,
    pub keyword: &'static str,
    pub args: Vec<String>,
    /// Under `GatewayPorts`, a port on this machine with no address is open to the network.
    pub is_gateway: bool,
}

pub(super) fn forwards(values: &Values) -> Vec<Forwarding> {
    let is_on = |keyword| values.flag(keyword, false).unwrap_or(false);
    let kinds = [
        ("LocalForward", ForwardKind::Local),
        ("RemoteForward", ForwardKind::Remote),
        ("DynamicForward", ForwardKind::Dynamic),
    ];
    let mut forwards = Vec::new();
    for (keyword, kind) in kinds.into_iter().filter(|_| !is_on("ClearAllForwardings")) {
        let is_gateway = kind != ForwardKind::Remote && is_on("GatewayPorts");
        for directive in values.all(keyword) {
            let forward = Forwarding { kind, keyword, args: directive.args.clone(), is_gateway };
            if !forwards.contains(&forward) {
                forwards.push(forward);
            }
        }
    }
    forwards
}
