//! One connection to a master's socket, by OpenSSH's PROTOCOL.mux.

use std::io;
use std::path::Path;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::sys::ipc::{self, Descriptor};
use crate::sys::net::LocalStream;
use crate::transport::OpenError;
use crate::transport::frames::{Frames, Message};

const VERSION: u32 = 4;
const HELLO: u32 = 1;
const NEW_SESSION: u32 = 0x1000_0002;
const ALIVE_CHECK: u32 = 0x1000_0004;
const NEW_STDIO_FORWARD: u32 = 0x1000_0008;
const ENTER_PROXY: u32 = 0x1000_000f;
const PERMISSION_DENIED: u32 = 0x8000_0002;
const EXIT_MESSAGE: u32 = 0x8000_0004;
const ALIVE: u32 = 0x8000_0005;
const SESSION_OPENED: u32 = 0x8000_0006;
const IN_PROXY: u32 = 0x8000_000f;
/// Each connection has one request open at a time.
const REQUEST_ID: u32 = 0;
const NO_ESCAPE_CHARACTER: u32 = u32::MAX;

/// For what the master answers without the server.
const LOCAL_LIMIT: Duration = Duration::from_secs(10);

/// What a session is to run.
#[derive(Default)]
pub(super) struct Launch {
    /// Empty for the login shell.
    pub command: String,
    pub is_subsystem: bool,
    pub term: Option<String>,
    pub forwards_agent: bool,
    /// `NAME=value`. The master passes on only what its own `SendEnv` names.
    pub environment: Vec<String>,
}

/// While one is open, the master does not exit of its own accord.
pub(super) struct Control(Frames<LocalStream>);

impl Control {
    pub async fn connect(socket: &Path) -> io::Result<Self> {
        let connect = async {
            let mut control = Self(Frames::new(ipc::connect_to_own(socket).await?));
            // Its greeting is read first. A master that finds us gone while it has something to
            // write and a session is opening ends with a fatal error.
            if control.receive(HELLO).await?.try_get_u32() != Ok(VERSION) {
                return Err(io::ErrorKind::Unsupported.into());
            }
            control.send(Message::default().u32(HELLO).u32(VERSION)).await?;
            Ok(control)
        };
        timeout(LOCAL_LIMIT, connect).await?
    }

    /// The master's process id, if it still answers.
    pub async fn master_pid(&mut self) -> Option<u32> {
        let ask = async {
            self.send(request(ALIVE_CHECK)).await.ok()?;
            self.receive(ALIVE).await.ok()?.get(4..)?.try_get_u32().ok()
        };
        timeout(LOCAL_LIMIT, ask).await.ok()?
    }

    /// From here on the stream carries packets of the SSH connection protocol.
    pub async fn into_proxy(mut self) -> io::Result<LocalStream> {
        self.send(request(ENTER_PROXY)).await?;
        timeout(LOCAL_LIMIT, self.receive(IN_PROXY)).await??;
        Ok(self.0.stream)
    }

    /// `stdio` is the session's input, output and error output.
    pub async fn open_session(
        &mut self,
        launch: &Launch,
        stdio: &[Descriptor; 3],
    ) -> Result<(), OpenError> {
        let wants_x11 = false;
        let flags = [launch.term.is_some(), wants_x11, launch.forwards_agent, launch.is_subsystem];
        let message =
            flags.map(u32::from).into_iter().fold(request(NEW_SESSION).string(""), Message::u32);
        let message = message
            .u32(NO_ESCAPE_CHARACTER)
            .string(launch.term.as_deref().unwrap_or(""))
            .string(&launch.command);
        self.open(launch.environment.iter().fold(message, Message::string), stdio).await
    }

    /// As `ssh -W`. `stdio` is the input and the output.
    pub async fn open_to(
        &mut self,
        host: &str,
        port: u16,
        stdio: &[Descriptor; 2],
    ) -> Result<(), OpenError> {
        self.open(request(NEW_STDIO_FORWARD).string("").string(host).u32(port.into()), stdio).await
    }

    async fn open(&mut self, message: Message, stdio: &[Descriptor]) -> Result<(), OpenError> {
        let open = async {
            self.send(message).await?;
            for descriptor in stdio {
                ipc::send_descriptor(&self.0.stream, descriptor).await?;
            }
            self.0.next().await
        };
        match open.await.map_err(|_| OpenError::Lost)?.try_get_u32() {
            Ok(SESSION_OPENED) => Ok(()),
            Ok(PERMISSION_DENIED) => Err(OpenError::Forbidden),
            _ => Err(OpenError::Refused),
        }
    }

    /// The session's exit code, or `None` once the master has hung up. Safe to cancel.
    pub async fn exit_code(&mut self) -> Option<u32> {
        loop {
            let mut message = self.0.next().await.ok()?;
            if message.try_get_u32() == Ok(EXIT_MESSAGE) {
                return message.get(4..)?.try_get_u32().ok();
            }
        }
    }

    async fn send(&mut self, message: Message) -> io::Result<()> {
        self.0.stream.write_all(&message.framed()).await
    }

    async fn receive(&mut self, kind: u32) -> io::Result<Bytes> {
        let mut message = self.0.next().await?;
        if message.try_get_u32() == Ok(kind) {
            Ok(message)
        } else {
            Err(io::ErrorKind::InvalidData.into())
        }
    }
}

fn request(kind: u32) -> Message {
    Message::default().u32(kind).u32(REQUEST_ID)
}
