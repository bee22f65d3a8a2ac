//! Tunnels and streams.

use std::io;

use sshops::tunnel::{Endpoint, TunnelState};
use sshops_testkit::EchoServer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener};

use crate::support::*;

async fn connect(port: u16) -> TcpStream {
    TcpStream::connect(("127.0.0.1", port)).await.unwrap()
}

/// Sends `data` and then EOF, and reads until the peer's EOF.
pub async fn exchange(stream: impl AsyncRead + AsyncWrite, data: &[u8]) -> io::Result<Vec<u8>> {
    let ((mut from, mut to), mut answer) = (tokio::io::split(stream), Vec::new());
    tokio::try_join!(
        async { to.write_all(data).await.and(to.shutdown().await) },
        from.read_to_end(&mut answer)
    )?;
    Ok(answer)
}

async fn echoes(stream: impl AsyncRead + AsyncWrite, size: usize) {
    assert!(exchange(stream, &noise(size)).await.unwrap() == noise(size));
}

#[tokio::test]
async fn each_kind_carries_data_and_half_close() {
    let (server, echo) = (Server::start(), EchoServer::start());
    let (snow, target) = (snow(&server).await, ("127.0.0.1", echo.port()));
    let local = snow.tunnel(0, target).await.unwrap();
    echoes(connect(local.local_port()).await, 20 << 20).await;
    let remote = snow.remote_tunnel(0, target).await.unwrap();
    echoes(connect(remote.info().remote_port.unwrap()).await, 1 << 20).await;
    echoes(snow.connect(target).await.unwrap(), 5 << 20).await;

    let socks = snow.socks_tunnel(0).await.unwrap();
    let (mut client, mut replies) = (connect(socks.local_port()).await, [9; 12]);
    client
        .write_all(
            &[&[5, 1, 0, 5, 1, 0, 3, 9][..], b"localhost", &echo.port().to_be_bytes()].concat(),
        )
        .await
        .unwrap();
    client.read_exact(&mut replies).await.unwrap();
    assert_eq!(replies[..4], [5, 0, 5, 0]);
    echoes(client, 1000).await;

    let path = server.dir().join("service.sock");
    let listener = UnixListener::bind(&path).unwrap();
    let unix = snow.tunnel(0, Endpoint::Unix(path.to_str().unwrap().to_owned())).await.unwrap();
    let service = async { exchange(listener.accept().await.unwrap().0, b"pong").await.unwrap() };
    let (asked, answered) =
        tokio::join!(service, exchange(connect(unix.local_port()).await, b"ping"));
    assert_eq!((&*asked, &*answered.unwrap()), (&b"ping"[..], &b"pong"[..]));

    let remote_port = remote.info().remote_port.unwrap();
    local.close().await;
    remote.close().await;
    for port in [local.local_port(), remote_port] {
        assert!(TcpStream::connect(("127.0.0.1", port)).await.is_err());
    }
}

#[tokio::test]
async fn an_outage_resets_old_clients_and_serves_those_who_wait() {
    let (server, echo) = (Server::start(), EchoServer::start());
    let link = server.link("far");
    let far = host(&server, "far").await;
    let tunnel = far.tunnel(0, ("127.0.0.1", echo.port())).await.unwrap();
    let remote = far.remote_tunnel(0, ("127.0.0.1", echo.port())).await.unwrap();
    let mut old = connect(tunnel.local_port()).await;
    old.write_u8(1).await.unwrap();
    old.read_u8().await.unwrap();
    link.refuse(true);
    link.cut();
    assert_eq!(old.read_u8().await.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    assert_eq!(tunnel.info().state, TunnelState::Reconnecting);

    let waiting = connect(tunnel.local_port()).await;
    eventually("the client to be taken", || tunnel.info().connections == 1).await;
    link.refuse(false);
    echoes(waiting, 1000).await;
    eventually("the remote tunnel to return", || remote.info().state == TunnelState::Open).await;
    echoes(connect(remote.info().remote_port.unwrap()).await, 1000).await;

    link.freeze();
    echoes(connect(tunnel.local_port()).await, 1000).await;
}

#[tokio::test]
async fn stalled_clients_hold_up_nobody_and_pin_bounded_memory() {
    let server = Server::start();
    let link = server.link("far");
    let source = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let far = host(&server, "far").await;
    let tunnel = far.tunnel(0, ("127.0.0.1", source.local_addr().unwrap().port())).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = source.accept().await {
            tokio::spawn(async move { while socket.write_all(&[0; 65536]).await.is_ok() {} });
        }
    });
    let mut stalled = vec![connect(tunnel.local_port()).await];
    eventually("its window to fill", || link.bytes_down() > 8 << 20).await;
    works(&far).await;
    connect(tunnel.local_port()).await.read_exact(&mut vec![0; 20 << 20]).await.unwrap();
    stalled[0].read_exact(&mut vec![0; 20 << 20]).await.unwrap();
    assert_eq!((tunnel.info().last_error, server.logins()), (None, 2));

    for _ in 0..24 {
        stalled.push(connect(tunnel.local_port()).await);
    }
    eventually("a reset", || {
        tunnel.info().last_error.is_some_and(|error| error.contains("stopped reading"))
    })
    .await;
}

#[tokio::test]
async fn five_hundred_clients_are_served_at_once() {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    let most = getrlimit(RLIMIT_NOFILE).unwrap().1;
    setrlimit(RLIMIT_NOFILE, most.min(16_384), most).unwrap();
    let (server, echo) = (Server::start(), EchoServer::start());
    let tunnel = snow(&server).await.tunnel(0, ("127.0.0.1", echo.port())).await.unwrap();
    let mut clients = Vec::new();
    for _ in 0..500 {
        let mut client = connect(tunnel.local_port()).await;
        client.write_u8(1).await.unwrap();
        client.read_u8().await.unwrap();
        clients.push(client);
    }
    assert_eq!(tunnel.info().connections, 500);
    futures::future::join_all(clients.into_iter().map(|client| echoes(client, 20_000))).await;
    eventually("all to end", || tunnel.info().connections == 0).await;
}

#[tokio::test]
async fn failures_are_told() {
    let server = start!(
        Server::builder().option("PermitOpen 127.0.0.1:*").option("AllowTcpForwarding local")
    );
    let snow = snow(&server).await;
    fails(snow.tunnel(server.port(), ("127.0.0.1", 1)).await, ErrorKind::Conflict, &["in use"]);
    fails(snow.tunnel(0, ("127.0.0.1", 0)).await, ErrorKind::InvalidInput, &["port"]);
    fails(
        snow.remote_tunnel(0, ("127.0.0.1", server.port())).await,
        ErrorKind::Conflict,
        &["forbids"],
    );
    // Bound and not listening, so it is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for (target, words) in [("127.0.0.1", "refused"), ("localhost", "forbids")] {
        let tunnel = snow.tunnel(0, (target, closed.local_addr().unwrap().port())).await.unwrap();
        assert!(
            connect(tunnel.local_port()).await.read(&mut [0]).await.is_err()
                && !tunnel.info().open_to_network
        );
        eventually(words, || tunnel.info().last_error.is_some_and(|error| error.contains(words)))
            .await;
    }
    assert!(snow.socks_tunnel(0).bind("0.0.0.0").await.unwrap().info().open_to_network);
}

#[tokio::test]
async fn a_closed_remote_tunnel_frees_its_port_on_dropbear_too() {
    let server = start!(Server::builder().dropbear());
    let (snow, port) = (snow(&server).await, sshops_testkit::Port::reserve());
    for _ in 0..3 {
        snow.remote_tunnel(port.number, ("127.0.0.1", server.port())).await.unwrap().close().await;
    }
}
