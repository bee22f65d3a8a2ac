use std::process::Command;

use serde_json::json;
use sshops_testkit::Mcp;

#[test]
fn responses_are_matched_and_other_messages_kept() {
    // `cat` sends back whatever we say, and blocks on a long line until we read it.
    let mut mcp = Mcp::spawn(Command::new("cat"));
    mcp.notify("long", json!({"text": "x".repeat(1 << 20)}));
    let result = json!({"content": [{"text": "hi"}], "structuredContent": {"n": 1}});
    mcp.reply(&json!({"id": 1}), result);

    let result = mcp.call("tool", json!({}));
    assert_eq!((result.is_error, &*result.text, result.data), (false, "hi", json!({"n": 1})));
    assert_eq!(mcp.next_message()["method"], "long");
    assert_eq!(mcp.next_message()["method"], "tools/call");
    mcp.close_stdin();
    assert!(mcp.wait_exit().success());
}
