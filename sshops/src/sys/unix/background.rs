//! A process that outlives its starter, and the socket on which only its own user reaches it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::path::{Path, PathBuf};

use nix::unistd;
use tokio::net::{UnixListener, UnixStream};

use super::net::LocalStream;

/// Why no login can be kept, on a system where none can.
#[cfg(feature = "frontend")]
pub const UNSUPPORTED: Option<&str> = None;

/// The longest path of a socket on macOS and the BSDs.
const MAX_SOCKET_PATH: usize = 103;

/// A folder that only this user can enter, with room for a socket whose name has `name_length` bytes.
pub fn socket_dir(name_length: usize, create: bool) -> io::Result<PathBuf> {
    let us = unistd::geteuid().as_raw();
    let bases = ["XDG_RUNTIME_DIR", "TMPDIR"].into_iter().filter_map(std::env::var_os);
    let bases = bases.map(PathBuf::from).chain(["/tmp".into()]).filter(|base| base.is_absolute());
    let dirs = bases.map(|base| base.join(format!("sshops-{us}")));
    let mut dirs = dirs.filter(|dir| dir.as_os_str().len() + 1 + name_length <= MAX_SOCKET_PATH);
    let is_fit = |dir: &PathBuf| {
        if create {
            let _ = super::fs::private_dir().create(dir);
        }
        dir.symlink_metadata()
            .is_ok_and(|it| it.is_dir() && it.uid() == us && it.mode() & 0o077 == 0)
    };
    dirs.find(is_fit).ok_or(io::Error::other("there is no private folder for its socket"))
}

fn only_own(stream: UnixStream) -> io::Result<LocalStream> {
    match stream.peer_cred()?.uid() == unistd::geteuid().as_raw() {
        true => Ok(stream),
        false => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

/// Fails if another user listens there.
pub async fn connect(path: &Path) -> io::Result<LocalStream> {
    only_own(UnixStream::connect(path).await?)
}

#[derive(Debug)]
pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
    identity: (u64, u64),
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    path.symlink_metadata().map(|it| (it.dev(), it.ino()))
}

impl Listener {
    /// Replaces any socket at `path`.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let _ = std::fs::remove_file(path);
        let socket = UnixListener::bind(path)?;
        Ok(Self { socket, path: path.to_owned(), identity: identity(path)? })
    }

    /// Fails for another user, root included.
    pub async fn accept(&self) -> io::Result<LocalStream> {
        only_own(self.socket.accept().await?.0)
    }

    /// Whether its path still leads to it.
    pub fn is_reachable(&self) -> bool {
        identity(&self.path).is_ok_and(|now| now == self.identity)
    }

    /// Removes its socket, unless another has taken that place.
    pub fn unlink(&self) {
        if self.is_reachable() {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

/// Closes all but the three standard streams, so that no pipe or lock of the starter's is held.
/// Call it before this process opens anything.
pub fn close_inherited() {
    let entries =
        ["/proc/self/fd", "/dev/fd"].into_iter().find_map(|it| std::fs::read_dir(it).ok());
    let numbers = entries.into_iter().flatten().flatten();
    let listed = numbers.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok());
    // Some systems list only the first few.
    let highest = listed.max().unwrap_or(0).max(255);
    (3..=highest).for_each(|descriptor| _ = unistd::close(descriptor));
}

/// Takes over the stream that [`attach_stdio`](super::net::attach_stdio) gave this process.
pub fn take_stdio() -> io::Result<LocalStream> {
    let stream = StdUnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    stream.peer_addr()?;
    let nothing = null()?;
    unistd::dup2_stdin(&nothing).and_then(|()| unistd::dup2_stdout(&nothing))?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

/// Lets go of stderr and the terminal, whose signals then no longer reach this process.
pub fn detach() -> io::Result<()> {
    unistd::dup2_stderr(null()?)?;
    Ok(unistd::setsid().map(drop)?)
}

fn null() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}
