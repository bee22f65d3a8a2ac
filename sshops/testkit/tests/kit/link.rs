use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use sshops_testkit::{EchoServer, Link, Server, eventually};

use crate::{output, ssh};

fn connect(link: &Link) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", link.port())).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    stream
}

fn ping(mut stream: &TcpStream) -> std::io::Result<()> {
    stream.write_all(b"x")?;
    stream.read_exact(&mut [0])
}

#[test]
fn ssh_trusts_the_host_through_a_link() {
    let server = Server::start();
    let link = server.link("far");
    link.set_round_trip(Duration::from_millis(10));
    assert_eq!(output(ssh(&server, "far").arg("cat"), "hello"), "hello");
    assert_eq!(link.connections(), 1);
    eventually("the connection closes", || link.open_connections() == 0);
}

#[test]
fn delay_is_pipelined_and_half_close_passes() {
    const SIZE: u64 = 256 << 20;
    let echo = EchoServer::start();
    let link = Link::to(echo.port());
    link.set_round_trip(Duration::from_millis(50));
    let stream = connect(&link);
    let started = Instant::now();
    ping(&stream).unwrap();
    assert!(started.elapsed() >= Duration::from_millis(50));

    std::thread::scope(|scope| {
        scope.spawn(|| {
            let block = vec![0; 1 << 20];
            (0..SIZE >> 20).for_each(|_| (&stream).write_all(&block).unwrap());
            stream.shutdown(Shutdown::Write).unwrap();
        });
        assert_eq!(std::io::copy(&mut &stream, &mut std::io::sink()).unwrap(), SIZE);
    });
    // A round trip for each chunk would take 50 s.
    assert!(started.elapsed() < Duration::from_secs(20));
    assert_eq!((link.bytes_up(), link.bytes_down()), (SIZE + 1, SIZE + 1));
}

#[test]
fn freeze_thaw_cut_and_refuse() {
    let echo = EchoServer::start();
    let link = Link::to(echo.port());
    let mut old = connect(&link);
    ping(&old).unwrap();

    link.freeze();
    old.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert_eq!(ping(&old).unwrap_err().kind(), ErrorKind::WouldBlock);
    ping(&connect(&link)).unwrap();
    link.thaw();
    old.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    old.read_exact(&mut [0]).unwrap();

    link.cut();
    assert_eq!(old.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);

    link.refuse(true);
    let refused = TcpStream::connect(("127.0.0.1", link.port())).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
    link.refuse(false);
    ping(&connect(&link)).unwrap();
}
