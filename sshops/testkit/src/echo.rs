//! A destination for tunnels.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::port::{Acceptor, Port};

/// A TCP server on loopback that echoes each connection until EOF, then closes it.
pub struct EchoServer {
    _acceptor: Acceptor,
    port: Port,
}

impl EchoServer {
    /// Listens on a free port.
    pub fn start() -> Self {
        let port = Port::reserve();
        let acceptor = port.accept(|stream| drop(std::thread::spawn(|| echo(stream))));
        Self { _acceptor: acceptor, port }
    }

    /// The port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number
    }
}

fn echo(mut stream: TcpStream) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut buffer = vec![0; 64 << 10];
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(()),
            count => stream.write_all(&buffer[..count])?,
        }
    }
}
