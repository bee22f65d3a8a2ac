//! A failure to connect keeps the `io::Error` behind it.

use std::io::ErrorKind as Io;
use std::time::Duration;

use sshops::Client;
use sshops_testkit::Port;

use crate::support::*;

async fn source(client: Client, alias: &str) -> Io {
    let run = async { client.host(alias).await?.shell("true").await };
    let error = run.await.unwrap_err();
    let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref());
    source.map(std::io::Error::kind).unwrap_or_else(|| panic!("no io::Error behind: {error}"))
}

#[tokio::test]
async fn a_closed_port() {
    let (server, closed) = (Server::start(), Port::reserve());
    server.add_host("closed", &format!("Port {}", closed.number));
    assert_eq!(source(client(&server), "closed").await, Io::ConnectionRefused);
}

#[tokio::test]
async fn a_silent_server() {
    let (server, silent) = (Server::start(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    server.add_host("silent", &format!("Port {}", silent.local_addr().unwrap().port()));
    let client = builder(&server).connect_timeout(Duration::from_millis(50)).build().unwrap();
    assert_eq!(source(client, "silent").await, Io::TimedOut);
}

#[tokio::test]
async fn an_unreadable_config() {
    let directory = tempfile::tempdir().unwrap();
    let client = Client::builder().ssh_config(directory.path()).build().unwrap();
    assert_eq!(source(client, "a").await, Io::IsADirectory);
}

#[tokio::test]
async fn an_unreadable_known_hosts_file() {
    let server = Server::start();
    server.add_host("odd", &format!("UserKnownHostsFile {}", server.dir().display()));
    assert_eq!(source(client(&server), "odd").await, Io::IsADirectory);
}
