//! Starting, cancelling and ending.

use std::net::TcpListener;

use crate::support::*;

const STUBBORN: &str = "trap '' TERM; echo $$ >>pids; sleep 300 & echo $! >>pids; wait";

#[test]
fn a_bad_setting_stops_the_start_and_a_blank_one_is_the_default() {
    let server = Server::start();
    let times = ["COMMAND", "MAX", "CONNECTION", "OPERATION", "IDLE"];
    let names = times.map(|name| format!("SSH_MCP_{name}_TIMEOUT"));
    for name in names.iter().map(String::as_str).chain(["SSH_MCP_MAX_OUTPUT"]) {
        for value in ["0", "-5", "ten"] {
            let mut mcp = Mcp::spawn(command(&server, &[]).env(name, value));
            assert!(!mcp.wait_exit().success());
            assert!(mcp.stderr().contains(name), "{}", mcp.stderr());
        }
        Mcp::start(command(&server, &[]).env(name, " ")).call("ssh_hosts", json!({})).ok();
    }
}

#[test]
fn settings_apply_and_a_flag_wins_over_its_variable() {
    let server = Server::start();
    let mut command = command(&server, &["--max-output", "10"]);
    command.env("SSH_MCP_MAX_OUTPUT", "999").env("SSH_MCP_COMMAND_TIMEOUT", "2000");
    let mut mcp = Mcp::start(command);
    mcp.exec("seq 99; sleep 300").says(&["[stdout truncated at 10 bytes]", "timed out after 2s"]);
    let mut mcp = crate::support::mcp(&server, &["-F", "missing"]);
    mcp.call("ssh_hosts", json!({})).fails("config", &["missing"]);
}

#[test]
fn a_cancel_stops_the_command_and_gets_no_reply() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    let arguments = json!({"host": "snow", "command": STUBBORN});
    let call = json!({"name": "ssh_exec", "arguments": arguments, "_meta": {"progressToken": 1}});
    let id = mcp.send_request("tools/call", call);
    let pids = server.pids(2);
    assert_eq!(mcp.next_message()["method"], "notifications/progress");
    mcp.notify("notifications/cancelled", json!({"requestId": id}));
    mcp.request("ping", Value::Null);
    let heard = mcp.messages().len();
    eventually("the processes end", || !pids.iter().any(|&pid| alive(pid)));
    mcp.exec("true").ok();
    assert_eq!(mcp.messages().len(), heard);
    assert!(mcp.messages().iter().all(|message| message.get("id").is_none()));
}

#[test]
fn the_end_stops_commands_ports_and_proxies_but_not_jobs() {
    for by_signal in [false, true] {
        let server = Server::start();
        let (pids, port) = (server.home().join("pids"), server.port());
        let relay = format!("exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3 & exec cat >&3");
        let proxy = format!("ProxyCommand bash -c 'echo $$ >>{}; {relay}'", pids.display());
        server.add_host("proxied", &proxy);
        let mut mcp = mcp(&server, &[]);
        mcp.on_snow("ssh_job_start", json!({"command": "echo $$ >>pids; sleep 300"})).ok();
        let job = server.pids(1)[0];
        let tunnel = mcp.on_snow("ssh_tunnel", json!({"localPort": 0, "remotePort": port})).ok();
        mcp.send_call("ssh_exec", json!({"host": "proxied", "command": STUBBORN}));
        let pids = server.pids(4);
        if by_signal {
            sshops_testkit::signal(mcp.pid(), "TERM");
        } else {
            mcp.close_stdin();
        }
        assert!(mcp.wait_exit().success());
        assert!(alive(job));
        eventually("the rest ends", || !pids[1..].iter().any(|&pid| alive(pid)));
        TcpListener::bind(("127.0.0.1", tunnel.data["local_port"].as_u64().unwrap() as u16))
            .unwrap();
    }
}

#[test]
fn logs_hold_no_secret_and_no_content() {
    let server = start!(Server::builder().sudoer());
    let mut mcp = Mcp::start(command(&server, &[]).env("RUST_LOG", "trace"));
    let arguments = json!({"command": "cat", "stdin": "c0nfidential", "sudo": true});
    mcp.on_snow("ssh_exec", arguments).ok();
    mcp.on_snow("ssh_write_file", json!({"path": "f", "content": "c0nfidential"})).ok();
    let log = mcp.stderr();
    assert!(log.contains("snow"), "{log}");
    assert!(!log.contains(PASSWORD) && !log.contains("c0nfidential"), "{log}");
}
