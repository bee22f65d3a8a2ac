//! Every request gets an answer, however it is spoilt.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::support::*;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

fn idle_server() -> Mcp {
    let mut command = Command::new(BINARY);
    Mcp::start(command.args(["-F", "none"]))
}

/// A call with `value` as an argument. Its id, 77, comes last, as the TypeScript SDK sends it.
fn call_with(value: &[u8]) -> Vec<u8> {
    let start = br#"{"method":"tools/call","params":{"name":"ssh_tunnels","arguments":{"id":"#;
    [start, value, br#"}},"jsonrpc":"2.0","id":77}"#].concat()
}

#[track_caller]
fn refuses(line: impl AsRef<[u8]>, code: i32, cause: &str) {
    let mut mcp = idle_server();
    mcp.send_line(line);
    let error = mcp.response(77)["error"].take();
    assert_eq!(error["code"], code, "{error}");
    assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    mcp.call("ssh_tunnels", json!({})).ok();
}

#[test]
fn half_a_surrogate_pair_is_refused() {
    refuses(call_with(br#""\ud83d""#), PARSE_ERROR, "Unicode");
}

#[test]
fn bytes_that_are_not_utf8_are_refused() {
    refuses(call_with(b"\"caf\xe9\""), PARSE_ERROR, "utf-8");
}

#[test]
fn a_number_out_of_range_is_refused() {
    refuses(call_with(b"1e999"), PARSE_ERROR, "out of range");
}

#[test]
fn deep_nesting_is_refused() {
    refuses(call_with(&[[b'['; 200], [b']'; 200]].concat()), PARSE_ERROR, "recursion");
}

#[test]
fn a_raw_control_character_is_refused() {
    refuses(call_with(b"\"a\tb\""), PARSE_ERROR, "control character");
}

#[test]
fn a_message_that_breaks_off_is_refused() {
    refuses(r#"{"jsonrpc":"2.0","id":77,"method":"ping","params":{"a":"b"#, PARSE_ERROR, "JSON");
}

#[test]
fn a_request_without_a_version_or_a_method_is_refused() {
    refuses(r#"{"id":77,"method":"ping"}"#, INVALID_REQUEST, "JSON-RPC");
    refuses(r#"{"jsonrpc":"2.0","id":77}"#, INVALID_REQUEST, "JSON-RPC");
}

#[test]
fn an_oversized_request_whose_id_comes_last_is_refused() {
    let text = format!("\"{}\"", "x".repeat(17 << 20));
    refuses(call_with(text.as_bytes()), INVALID_REQUEST, "16 MiB");
}

#[test]
fn a_line_with_no_usable_id_gets_an_error_without_one() {
    let mut mcp = idle_server();
    let fraction = r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#;
    for (line, code) in
        [("not json", PARSE_ERROR), ("[]", INVALID_REQUEST), (fraction, INVALID_REQUEST)]
    {
        mcp.send_line(line);
        let answer = mcp.next_message();
        assert_eq!(answer["error"]["code"], code, "{line}");
        assert!(answer["id"].is_null(), "{line}");
    }
}

#[test]
fn a_spoilt_notification_gets_no_answer() {
    let mut mcp = idle_server();
    mcp.send_line(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"a":1e999}}"#);
    mcp.request("ping", Value::Null);
    assert_eq!(mcp.messages(), [] as [Value; 0]);
}

#[test]
fn millions_of_items_are_refused_without_being_parsed() {
    let mut mcp = idle_server();
    let before = sshops_testkit::peak_rss_kib(mcp.pid());
    mcp.send_line(call_with(format!("[{}\"\"]", "\"\",".repeat(5_000_000)).as_bytes()));
    assert_eq!(mcp.response(77)["error"]["code"], INVALID_REQUEST);
    assert!(sshops_testkit::peak_rss_kib(mcp.pid()) - before < 64 << 10);
}

#[test]
fn millions_of_items_inside_one_string_are_refused() {
    let mut mcp = idle_server();
    let env = format!("[{}1]", "1,".repeat(1_000_000));
    mcp.on_snow("ssh_exec", json!({"command": "true", "env": env}))
        .fails("invalid_input", &["env holds too many"]);
    mcp.call("ssh_exec_many", json!({"command": "true", "hosts": ["a,".repeat(1_000_000)]}))
        .fails("invalid_input", &["at most 100000 hosts"]);
}

#[test]
fn a_huge_pattern_is_refused() {
    idle_server()
        .call("ssh_output", json!({"id": "output-1", "pattern": "(a|b)".repeat(100_000)}))
        .fails("invalid_input", &["pattern is longer"]);
}

#[test]
fn logs_that_nobody_reads_stop_neither_answers_nor_the_end() {
    let mut command = Command::new(BINARY);
    command.args(["-F", "none"]).env_remove("RUST_LOG");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (answered, answers) = std::sync::mpsc::channel();
    std::thread::spawn(move || BufReader::new(output).lines().try_for_each(|l| answered.send(l)));
    // Each error is logged, so these are several times what the pipe and the queue hold.
    for id in 0..4000 {
        let params = json!({"name": "x".repeat(90), "_meta": modern(json!({}))});
        let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        input.write_all(format!("{call}\n").as_bytes()).unwrap();
        if answers.recv_timeout(std::time::Duration::from_secs(60)).is_err() {
            child.kill().unwrap();
            break;
        }
    }
    sshops_testkit::signal(child.id(), "TERM");
    eventually("the server exits", || child.try_wait().unwrap().is_some());
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success(), "{}", ended.status);
    assert!(!ended.stderr.is_empty(), "nothing was logged");
}

#[test]
fn stray_messages_before_the_handshake_do_not_end_the_server() {
    let mut mcp = Mcp::spawn(Command::new(BINARY));
    mcp.notify("notifications/initialized", Value::Null);
    mcp.send_line(r#"{"jsonrpc":"2.0","id":9,"result":{}}"#);
    mcp.initialize(json!({}));
    mcp.call("ssh_tunnels", json!({})).ok();
}
