//! SFTP servers other than OpenSSH's.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::{Server, skip, tools};

/// Debian's Go libraries and its Python, which has Debian's modules.
const GO_PATH: &str = "/usr/share/gocode";
const PYTHON: &str = "/usr/bin/python3";

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("servers").join(name)
}

/// Builds a program that serves SFTP on its stdin and stdout with Go's pkg/sftp, for sshd's
/// `Subsystem`. Skips the test if that cannot be done here.
pub fn pkg_sftp() -> Option<PathBuf> {
    let has_library = Path::new(GO_PATH).join("src/github.com/pkg/sftp").exists();
    let Some(go) = tools::tool("go").filter(|_| has_library) else {
        skip("install golang-go and golang-github-pkg-sftp-dev");
        return None;
    };
    static BUILD: std::sync::Once = std::sync::Once::new();
    let program = tools::directory().join("pkg-sftp-server");
    BUILD.call_once(|| {
        let mut build = Command::new(go);
        build.args(["build", "-o"]).arg(&program).arg(source("pkg_sftp.go"));
        build.env("GOPATH", GO_PATH).env("GO111MODULE", "off").env("CGO_ENABLED", "0");
        tools::run(build.env("GOCACHE", tools::directory().join("go-cache")));
    });
    Some(program)
}

/// asyncssh's server, with SFTP and no shell. It is known to the clients of a [`Server`] as
/// `asyncssh`, and starts in that server's home.
pub struct AsyncSsh(Child);

impl AsyncSsh {
    /// Starts it with the keys of `server`, or skips the test.
    pub fn beside(server: &Server) -> Option<Self> {
        let mut command = Command::new(PYTHON);
        command.args(["-W", "ignore"]).arg(source("asyncssh_server.py"));
        command.arg(server.host_key_path("ed25519")).arg(server.authorized_keys());
        command.current_dir(server.home()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut port = String::new();
        let started = command.spawn().ok().map(Self).and_then(|mut started| {
            BufReader::new(started.0.stdout.take()?)
                .read_line(&mut port)
                .ok()
                .filter(|&read| read > 0)?;
            Some(started)
        });
        match started {
            Some(_) => server.add_host("asyncssh", &format!("Port {}", port.trim())),
            None => skip("install python3-asyncssh"),
        }
        started
    }
}

impl Drop for AsyncSsh {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
