//! The tunnel tools.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use sshops_testkit::EchoServer;

use crate::support::*;

fn address(port: &Value) -> (&'static str, u16) {
    ("127.0.0.1", port.as_u64().unwrap() as u16)
}

fn echoes(port: &Value) {
    let (mut socket, mut answer) = (TcpStream::connect(address(port)).unwrap(), [0; 2]);
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    socket.write_all(b"hi").and_then(|()| socket.read_exact(&mut answer)).unwrap();
    assert_eq!(&answer, b"hi");
}

#[test]
fn a_tunnel_opens_reconnects_and_frees_its_port() {
    let (server, echo) = (Server::start(), EchoServer::start());
    let mut mcp = mcp(&server, &[]);
    let tunnel = mcp.on_snow("ssh_tunnel", json!({"local_port": 0, "remote_port": echo.port()}));
    let tunnel = tunnel.ok().data;
    let port = &tunnel["local_port"];
    assert!(tunnel["id"] == "tunnel-1" && tunnel["state"] == "open");
    echoes(port);
    let busy = mcp.on_snow("ssh_tunnel", json!({"localPort": port, "kind": "socks"}));
    assert!(busy.says(&[&port.to_string(), "in use"]).is_error);

    server.stop();
    eventually("it reconnects", || {
        mcp.call("ssh_tunnels", json!({})).text.contains("reconnecting")
    });
    server.resume();
    echoes(port);

    mcp.call("ssh_tunnel_stop", json!({"id": "tunnel-1"})).ok();
    TcpListener::bind(address(port)).unwrap();
    mcp.call("ssh_tunnel_stop", json!({"id": "tunnel-1"})).fails("not_found", &[]);
    assert_eq!(mcp.call("ssh_tunnels", json!({})).data["tunnels"], json!([]));
}

#[test]
fn a_remote_tunnel_needs_the_owners_flag() {
    let (server, echo) = (Server::start(), EchoServer::start());
    let remote = json!({"kind": "remote", "localPort": echo.port(), "remotePort": 0});
    mcp(&server, &[])
        .on_snow("ssh_tunnel", remote.clone())
        .fails("policy", &["--allow-remote-tunnels"]);
    let mut mcp = mcp(&server, &["--allow-remote-tunnels"]);
    echoes(&mcp.on_snow("ssh_tunnel", remote).ok().data["remote_port"]);
}
