//! The terminal tools, and the policy's hold on them and on `user`.

use crate::support::*;

fn send(mcp: &mut Mcp, text: &str) -> ToolResult {
    mcp.call("ssh_terminal_send", json!({"id": "terminal-1", "text": text, "wait": 30000}))
}

#[test]
fn a_terminal_keeps_its_state_until_it_is_closed() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    let opened = mcp.on_snow("ssh_terminal", json!({"env": ["V=kept"]})).ok();
    assert_eq!(opened.data["state"], "prompt");
    assert_eq!(send(&mut mcp, "echo $V; false").ok().text, "terminal-1: prompt, exit code 1\nkept");
    mcp.call("ssh_terminal_send", json!({"id": "t"})).fails("not_found", &["terminal-1 on snow"]);
    let closed = mcp.call("ssh_terminal_send", json!({"id": "terminal-1", "close": true})).ok();
    assert_eq!((&closed.data["state"], &closed.data["stopped"]), (&json!("exited"), &json!(true)));
    send(&mut mcp, "true").fails("not_found", &["none"]);
}

#[test]
fn cut_output_goes_to_ssh_output() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    mcp.on_snow("ssh_terminal", json!({})).ok();
    let id = send(&mut mcp, "seq 50000").ok().data["output_id"].clone();
    mcp.call("ssh_output", json!({"id": id, "pattern": "^25000$"})).ok().says(&["25000"]);
}

#[test]
fn the_servers_end_stops_a_terminals_processes() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    mcp.on_snow("ssh_terminal", json!({})).ok();
    send(&mut mcp, "nohup sleep 300 >/dev/null 2>&1 & echo $! >pids").ok();
    mcp.close_stdin();
    mcp.wait_exit();
    assert!(!alive(server.pids(1)[0]));
}

#[test]
fn a_terminal_is_no_way_round_a_rule() {
    let server = Server::start();
    let allow = "[[rule]]\noperations = ['terminal']\naction = 'allow'\n";
    for rule in ["command = 'rm'", "sudo = true", "operations = ['exec']"] {
        let rule = format!("[[rule]]\n{rule}\naction = 'deny'\n");
        let open = |rules: String| {
            mcp(&server, &["--policy", &policy(&server, &rules)]).on_snow("ssh_terminal", json!({}))
        };
        open(rule.clone()).fails("policy", &["rule 1"]);
        open(format!("{rule}{allow}")).fails("policy", &["rule 1"]);
        open(format!("{allow}{rule}")).ok();
        open(rule.replace("action", "hosts = ['prod']\naction")).ok();
    }
}

#[test]
fn user_doas_and_su_count_as_sudo() {
    let server = Server::start();
    let mut mcp =
        mcp(&server, &["--policy", &policy(&server, "[[rule]]\nsudo = true\naction = 'deny'")]);
    mcp.exec("doas id").fails("policy", &[]);
    mcp.exec("su -c id").fails("policy", &[]);
    mcp.on_snow("ssh_exec", json!({"command": "id", "user": "app"})).fails("policy", &[]);
    mcp.on_snow("ssh_stat", json!({"path": "/", "user": "app"})).fails("policy", &[]);
    mcp.on_snow("ssh_health", json!({"user": "app"})).fails("policy", &[]);
}

#[test]
fn what_is_typed_is_audited_without_the_password() {
    let server = start!(Server::builder().sudoer());
    let log = server.dir().join("audit.log");
    let mut mcp = mcp(&server, &["--audit-log", log.to_str().unwrap()]);
    mcp.on_snow("ssh_terminal", json!({})).ok();
    send(&mut mcp, &format!("echo typed {PASSWORD}")).ok().says(&["typed ********"]);
    assert!(read(&log).contains("echo typed ********") && !read(&log).contains(PASSWORD));
}
