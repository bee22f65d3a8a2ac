//! Clients that others wrote call every tool, in both protocol eras. See ../sdk.

use std::path::{Path, PathBuf};
use std::process::Command;

use sshops_testkit::{skip, workspace};

use crate::support::*;

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sdk").join(name)
}

fn installed(name: &str) -> Option<PathBuf> {
    let path = workspace().join("target/tools/sdk").join(name);
    if !path.exists() {
        skip("the MCP SDKs are missing: run scripts/sdk-clients");
        return None;
    }
    Some(path)
}

fn succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}

fn calls_every_tool(interpreter: &Path, client: &Path) {
    for revision in ["2025-11-25", "2026-07-28"] {
        let server = Server::start();
        let link = server.link("refusing");
        link.refuse(true);
        let rules = policy(
            &server,
            "[[rule]]\noperations = ['terminal']\naction = 'allow'\n\
            [[rule]]\ncommand = 'approved'\naction = 'confirm'",
        );
        let mut command = server.command(interpreter);
        command.arg(client).arg(source("calls.json")).args([revision, BINARY, "--policy", &rules]);
        succeeds(command.current_dir(server.dir().join("work")));
    }
}

#[test]
fn the_typescript_sdk() {
    let Some(compiler) = installed("node_modules/.bin/tsc") else { return };
    let directory = compiler.ancestors().nth(3).unwrap();
    std::fs::copy(source("client.ts"), directory.join("client.ts")).unwrap();
    let flags = "--strict --skipLibCheck --module nodenext --target es2022 --types node client.ts";
    succeeds(Command::new(&compiler).args(flags.split(' ')).current_dir(directory));
    calls_every_tool(Path::new("node"), &directory.join("client.js"));
}

#[test]
fn the_python_sdk() {
    let Some(python) = installed("venv/bin/python") else { return };
    calls_every_tool(&python, &source("client.py"));
}
