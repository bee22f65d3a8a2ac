//! `sshops tunnel`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixListener;

use sshops_testkit::EchoServer;

use crate::support::*;

#[test]
fn all_forms_run_together_until_interrupted() {
    let (server, echo) = (Server::start(), EchoServer::start());
    let path = server.dir().join("docker.sock");
    let unix = UnixListener::bind(&path).unwrap();
    std::thread::spawn(move || unix.accept().unwrap().0.write_all(b"hi"));
    let (tcp, unix) = (format!("0:127.0.0.1:{}", echo.port()), format!("0:{}", path.display()));
    let args = ["tunnel", "snow", "--json", "-L", &tcp, "-L", &unix, "-R", &tcp, "-D", "0"];
    let (running, line) = Running::until_first_line(command(&server, &args));
    let tunnels = serde_json::from_str::<Value>(&line).unwrap()["tunnels"].take();
    for (index, end, sent, expected) in [
        (0, "local_port", &b"hi"[..], b"hi"),
        (1, "local_port", b"", b"hi"),
        (2, "remote_port", b"hi", b"hi"),
        (3, "local_port", b"\x05\x01\0", b"\x05\0"),
    ] {
        let port = tunnels[index][end].as_u64().unwrap() as u16;
        let (mut socket, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), [0; 2]);
        socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        socket.write_all(sent).and_then(|()| socket.read_exact(&mut answer)).unwrap();
        assert_eq!(&answer, expected);
    }
    running.signal("INT").exits(130);
    sshops(&server, &["tunnel", "snow", "-D", &echo.port().to_string()]).complains(1, &["in use"]);
    sshops(&server, &["tunnel", "snow", "-L", "80:db"]).complains(2, &["8080:localhost:80"]);
}

#[test]
fn with_no_spec_it_opens_the_configs_forwards() {
    let (server, echo) = (Server::start(), EchoServer::start());
    let to = format!("127.0.0.1:{}", echo.port());
    let lines = format!("LocalForward 0 {to}\nRemoteForward localhost:0 {to}\nDynamicForward 0");
    server.add_host("rain", &lines);
    let (_running, line) =
        Running::until_first_line(command(&server, &["tunnel", "rain", "--json"]));
    let tunnels = serde_json::from_str::<Value>(&line).unwrap()["tunnels"].take();
    assert_eq!(tunnels[2]["kind"], "socks");
    for port in [&tunnels[0]["local_port"], &tunnels[1]["remote_port"]] {
        let mut socket = TcpStream::connect(("127.0.0.1", port.as_u64().unwrap() as u16)).unwrap();
        let mut answer = [0; 2];
        socket.write_all(b"hi").and_then(|()| socket.read_exact(&mut answer)).unwrap();
        assert_eq!(&answer, b"hi");
    }
}

#[test]
fn a_missing_or_faulty_forward_is_named_and_harms_no_command() {
    let server = Server::start();
    sshops(&server, &["tunnel", "snow"]).complains(2, &["LocalForward"]);
    server.add_host("rain", "LocalForward 80 db");
    sshops(&server, &["tunnel", "rain"]).complains(1, &["error[config]", "LocalForward 80 db"]);
    sshops(&server, &["exec", "rain", "true"]).ok();
}
