//! What an error says beyond its cause: its host, its effect, and this server's next step.

use crate::support::*;

fn failure(mcp: &mut Mcp, arguments: Value) -> (ToolResult, Value) {
    let id = mcp.send_call("ssh_exec", arguments);
    let response = mcp.response(id);
    let error = response["result"]["_meta"]["sshops/error"].clone();
    (ToolResult::from_response(response), error)
}

#[test]
fn a_host_that_cannot_be_reached_has_run_nothing() {
    let server = Server::start();
    let link = server.link("dead");
    link.refuse(true);
    let (result, error) = failure(&mut mcp(&server, &[]), json!({"host": "dead", "command": "id"}));
    result.fails("connect", &["[effect: nothing ran"]);
    assert_eq!(error["host"], "dead");
    assert_eq!(error["effect"], "nothing");
}

#[test]
fn a_command_that_sudo_failed_halfway_has_run() {
    let server = start!(Server::builder().sudoers("tester ALL=(root) /usr/bin/id"));
    server.store_secret("snow", PASSWORD);
    let arguments = json!({"host": "snow", "command": "sudo id -un; sudo ls"});
    let (result, error) = failure(&mut mcp(&server, &[]), arguments);
    result.fails("sudo", &["[effect: it happened"]);
    assert_eq!(error["effect"], "happened");
}

#[test]
fn a_missing_password_names_the_variable() {
    let server = start!(Server::builder().sudoers("tester ALL=(ALL) ALL"));
    let mut mcp = mcp(&server, &[]);
    for arguments in [json!({"command": "id", "sudo": true}), json!({"command": "sudo id"})] {
        mcp.on_snow("ssh_exec", arguments)
            .fails("sudo", &["snow.secret", "SSH_MCP_SECRET_COMMAND"]);
    }
}

#[test]
fn a_check_of_hosts_says_how_to_trust_a_key() {
    let server = Server::start();
    put(server.known_hosts(), 0o644, "");
    mcp(&server, &[]).call("ssh_hosts", json!({"check": true})).says(&["trust snow --fingerprint"]);
}
