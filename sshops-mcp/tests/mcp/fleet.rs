//! Many hosts and many outputs, within few descriptors and little memory.

use crate::support::*;

/// A server with the aliases `web1` to `webCOUNT`, each of which gives its name in `$LC_NAME`.
fn fleet(count: usize, extra: impl Fn(&Server) -> String) -> Server {
    let server = Server::builder().option("AcceptEnv LC_NAME\nMaxStartups 200").start().unwrap();
    for n in 1..=count {
        server.add_host(&format!("web{n}"), &format!("SetEnv LC_NAME=web{n}\n{}", extra(&server)));
    }
    server
}

fn direct(_: &Server) -> String {
    String::new()
}

fn on_all(mcp: &mut Mcp, mut arguments: Value) -> ToolResult {
    mcp.set_timeout(std::time::Duration::from_secs(600));
    (arguments["hosts"], arguments["timeout"]) = (json!(["web*"]), json!(300_000));
    mcp.call("ssh_exec_many", arguments)
}

/// Logins are slow when many share a busy machine.
const PATIENT: &[&str] = &["--connection-timeout", "300000", "--operation-timeout", "300000"];

#[test]
fn every_output_id_of_a_large_fleet_works() {
    let server = fleet(150, direct);
    let mut mcp = mcp(&server, PATIENT);
    let all = on_all(&mut mcp, json!({"command": "seq 500; echo $LC_NAME"})).ok().data;
    let groups = all["groups"].as_array().unwrap();
    assert_eq!(groups.len(), 150);
    let numbers = String::from_iter((1..=500).map(|n| format!("{n}\n")));
    for group in groups {
        let page = mcp.call("ssh_output", json!({"id": group["output_id"]})).ok().data;
        assert_eq!(page["content"], format!("{numbers}{}\n", group["hosts"][0].as_str().unwrap()));
    }
}

#[test]
fn memory_does_not_grow_with_hosts_times_output() {
    let server = fleet(40, direct);
    let mut mcp = mcp(&server, PATIENT);
    on_all(&mut mcp, json!({"command": "true"})).ok();
    let before = sshops_testkit::peak_rss_kib(mcp.pid());
    let command = "echo $LC_NAME; head -c 2000000 /dev/zero | tr '\\0' x";
    on_all(&mut mcp, json!({"command": command, "max_output": 2_000_000, "concurrency": 1})).ok();
    let growth = sshops_testkit::peak_rss_kib(mcp.pid()) - before;
    assert!(growth < 50 << 10, "{growth} KiB for 80 MB of output");
}

#[test]
fn cut_outputs_do_not_use_up_descriptors() {
    let server = Server::start();
    let mut mcp = limited(&server, "-n 64", &["--max-output", "100"]);
    for _ in 0..70 {
        mcp.exec("seq 500; seq 500 >&2").ok().says(&["the whole output is kept"]);
    }
    mcp.call("ssh_output", json!({"id": "output-1"})).ok().says(&["stdout of 1892 bytes"]);
}

#[test]
fn a_call_on_more_hosts_than_descriptors_works() {
    let server = fleet(70, direct);
    let mut mcp = limited(&server, "-n 64", PATIENT);
    on_all(&mut mcp, json!({"command": "true", "concurrency": 256})).ok().says(&["(70)"]);
}

#[test]
fn proxy_commands_count_with_all_their_pipes() {
    let server = fleet(20, |server| {
        let port = server.port();
        format!("ProxyCommand bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3 & exec cat >&3'")
    });
    on_all(&mut limited(&server, "-n 64", PATIENT), json!({"command": "true"})).ok();
}

#[test]
fn separate_calls_on_more_hosts_than_descriptors_work() {
    let server = fleet(70, direct);
    let mut mcp = limited(&server, "-n 64", PATIENT);
    mcp.set_timeout(std::time::Duration::from_secs(600));
    let call = |n| json!({"host": format!("web{n}"), "command": "true", "timeout": 300_000});
    for id in Vec::from_iter((1..=70).map(|n| mcp.send_call("ssh_exec", call(n)))) {
        ToolResult::from_response(mcp.response(id)).ok();
    }
}

#[test]
fn output_that_cannot_be_stored_gets_no_id() {
    let server = Server::start();
    let mut mcp = Mcp::start(command(&server, &[]).env("TMPDIR", server.dir().join("missing")));
    let cut = mcp.exec("seq 50000").ok().says(&["could not be kept", "missing"]);
    assert!(cut.data["output_id"].is_null());
}

#[test]
fn each_host_gets_stdin_and_env() {
    let server = fleet(2, direct);
    let arguments = json!({"command": "cat; echo $A", "stdin": "in\n", "env": ["A=b"]});
    let all = on_all(&mut mcp(&server, &[]), arguments).ok();
    assert_eq!(all.text, "== web1, web2 (2) ==\nexit code: 0\n\nstdout:\nin\nb");
}

#[test]
fn login_loads_each_hosts_profile() {
    let server = fleet(2, direct);
    put(server.home().join(".profile"), 0o644, "export FROM_PROFILE=yes\n");
    let arguments = json!({"command": "echo $FROM_PROFILE", "login": true});
    assert_eq!(on_all(&mut mcp(&server, &[]), arguments).ok().data["groups"][0]["stdout"], "yes\n");
}

#[test]
fn raw_reaches_a_forced_command_byte_for_byte() {
    let server = start!(Server::builder().option("ForceCommand echo \"$SSH_ORIGINAL_COMMAND\""));
    server.add_host("web1", "");
    let all = on_all(&mut mcp(&server, &[]), json!({"command": "show version", "raw": true}));
    assert_eq!(all.ok().data["groups"][0]["stdout"], "show version\n");
}

#[test]
fn fail_fast_lists_the_hosts_that_are_left_as_skipped() {
    let server = fleet(5, direct);
    let command = "echo $LC_NAME >>runs; [ $LC_NAME != web2 ]";
    let arguments = json!({"command": command, "fail_fast": true, "concurrency": 1});
    let all =
        on_all(&mut mcp(&server, &[]), arguments).says(&["error[skipped]", "web2 had failed"]);
    assert!(all.is_error);
    assert_eq!(all.data["groups"][0]["hosts"], json!(["web3", "web4", "web5"]));
    assert_eq!(all.data["groups"][0]["error"]["kind"], "skipped");
    assert_eq!(read(server.home().join("runs")), "web1\nweb2\n");
}
