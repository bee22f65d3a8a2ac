//! Loopback ports that parallel tests cannot take from each other.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::thread::JoinHandle;

use nix::sys::socket::{Backlog, Shutdown, listen, shutdown};
use tokio::net::TcpSocket;

/// A socket that is bound but never listens. Linux hands its port to nobody else, yet lets a
/// server that names it and sets `SO_REUSEADDR` listen there, any number of times.
pub struct Port {
    /// The port on 127.0.0.1.
    pub number: u16,
    _socket: TcpSocket,
}

impl Port {
    /// Holds a free port until dropped.
    pub fn reserve() -> Self {
        let socket = bind(0).expect("reserve a loopback port");
        Self { number: socket.local_addr().expect("read the port").port(), _socket: socket }
    }

    /// Binding fails just while someone listens, and leaves no trace in a server's log.
    pub fn has_listener(&self) -> bool {
        bind(self.number).is_err()
    }

    pub(crate) fn accept(&self, mut serve: impl FnMut(TcpStream) + Send + 'static) -> Acceptor {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.number)).expect("listen");
        listen(&listener, Backlog::MAXCONN).expect("raise the backlog");
        let incoming = listener.try_clone().expect("share the listener");
        let thread = std::thread::spawn(move || {
            while let Ok((stream, _)) = incoming.accept() {
                serve(stream);
            }
        });
        Acceptor { listener, thread: Some(thread) }
    }
}

fn bind(port: u16) -> std::io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    Ok(socket)
}

/// Accepts connections until dropped.
pub(crate) struct Acceptor {
    listener: TcpListener,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        // Unlike closing, this wakes the thread in `accept`.
        let _ = shutdown(self.listener.as_raw_fd(), Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
