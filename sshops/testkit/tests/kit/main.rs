//! The kit itself, checked with OpenSSH's client.

mod link;
mod mcp;
mod released;
mod server;
mod systemd;

use std::io::Write;
use std::process::{Command, Stdio};

use sshops_testkit::{Server, tool};

fn ssh(server: &Server, alias: &str) -> Command {
    let mut command = server.command(tool("ssh").unwrap());
    command.arg("-F").arg(server.config()).args(["-oKexAlgorithms=curve25519-sha256", alias]);
    command.stdin(Stdio::null());
    command
}

#[track_caller]
fn output(command: &mut Command, stdin: &str) -> String {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

#[track_caller]
fn run(server: &Server, script: &str) -> String {
    output(ssh(server, "snow").arg(script), "")
}
