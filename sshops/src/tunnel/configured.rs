//! The forwards that the SSH config names for a host.

use super::OpenTunnel;
use super::spec::{Forward, Listen};
use crate::Host;
use crate::config::{ForwardKind, Forwarding};
use crate::error::{Result, err};

impl Host {
    /// The host's `LocalForward`, `RemoteForward` and `DynamicForward`, each yet to be opened.
    pub fn configured_tunnels(&self) -> Result<Vec<OpenTunnel>> {
        let tunnel = |forward: &Forwarding| {
            self.configured(forward).map_err(|why| {
                let error = err!(Config, "{} {}: {why}", forward.keyword, forward.args.join(" "));
                error.on_host(self.name())
            })
        };
        self.peer.config().forwards.iter().map(tunnel).collect()
    }

    fn configured(&self, forward: &Forwarding) -> Result<OpenTunnel, String> {
        let (at, to) = forward.args.split_first().ok_or("it names no port")?;
        if at.contains('/') {
            return Err("sshops listens on ports, and not on a Unix socket".to_owned());
        }
        let every_address = if forward.is_gateway && !at.contains(':') { "*:" } else { "" };
        let at = format!("{every_address}{at}");
        match (forward.kind, to) {
            (ForwardKind::Dynamic, []) => {
                at.parse().map(|at: Listen| self.socks_tunnel(at.port).bind(at.bind))
            }
            (ForwardKind::Dynamic, _) => Err("write [BIND:]PORT".to_owned()),
            (ForwardKind::Remote, []) => {
                Err("sshops cannot run a SOCKS proxy on the host".to_owned())
            }
            (kind, [to]) => {
                let Forward(at, to) = format!("{at}:{to}").parse()?;
                let open =
                    if kind == ForwardKind::Local { Self::tunnel } else { Self::remote_tunnel };
                Ok(open(self, at.port, to).bind(at.bind))
            }
            _ => Err("write [BIND:]PORT HOST:PORT, such as 8080 localhost:80".to_owned()),
        }
    }
}
