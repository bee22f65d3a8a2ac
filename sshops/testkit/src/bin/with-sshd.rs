//! Runs a command with `SSH_CONFIG_PATH` naming a throwaway OpenSSH server, `snow`.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use sshops_testkit::Server;

fn main() -> ExitCode {
    let mut args = std::env::args_os().skip(1);
    let Some(program) = args.next() else {
        eprintln!("usage: with-sshd PROGRAM [ARGUMENT]...");
        return ExitCode::from(2);
    };
    // If a signal ends this process, the server's supervisor still cleans up.
    let server = Server::start();
    eprintln!("Started a throwaway OpenSSH server, `snow`, on 127.0.0.1:{}.", server.port());
    match server.command(&program).args(args).status() {
        Ok(status) => (status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8).into(),
        Err(error) => {
            eprintln!("cannot run {}: {error}", program.display());
            ExitCode::from(127)
        }
    }
}
