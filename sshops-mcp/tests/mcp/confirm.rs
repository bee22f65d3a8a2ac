//! Asking the person, in both protocol eras.

use crate::support::*;

fn asking(server: &Server) -> Mcp {
    let rules = "[[rule]]\noperations = ['exec']\naction = 'confirm'\nreason = 'production'";
    Mcp::spawn(command(server, &["--policy", &policy(server, rules)]))
}

fn runs(server: &Server) -> usize {
    read(server.home().join("runs")).lines().count()
}

#[test]
fn up_to_2025_the_server_asks_for_each_call() {
    let server = Server::start();
    server.add_host("rain", "");
    let mut mcp = asking(&server);
    mcp.initialize(json!({"elicitation": {}}));
    for (action, expected) in [("decline", 0), ("accept", 2), ("cancel", 2), ("accept", 4)] {
        let id = mcp.send_call("ssh_exec_many", json!({"hosts": ["*"], "command": "echo >>runs"}));
        let question = mcp.next_message();
        assert_eq!(question["method"], "elicitation/create");
        let message = question["params"]["message"].as_str().unwrap();
        assert!(
            ["rain, snow", "echo >>runs", "production"].iter().all(|word| message.contains(word))
        );
        mcp.reply(&question, json!({"action": action}));
        assert_eq!(ToolResult::from_response(mcp.response(id)).is_error, action != "accept");
        assert_eq!(runs(&server), expected);
    }
}

#[test]
fn from_2026_an_approval_is_good_for_its_own_call_once() {
    let server = Server::start();
    let mut mcp = asking(&server);
    let mut call = |stdin: &str, answer: Option<(&Value, &str)>| {
        let mut call = json!({
            "name": "ssh_exec",
            "arguments": {"host": "snow", "command": "echo >>runs", "stdin": stdin},
            "_meta": modern(json!({"elicitation": {"form": {}}})),
        });
        if let Some((asked, action)) = answer {
            call["requestState"] = asked["requestState"].clone();
            call["inputResponses"] = json!({"approval": {"action": action}});
        }
        mcp.request("tools/call", call)["result"].take()
    };
    let asks = |result: &Value| result["resultType"] == "input_required";
    let asked = call("a", None);
    assert!(asks(&asked) && asked["inputRequests"].to_string().contains("echo >>runs"), "{asked}");
    call("a", Some((&json!({}), "accept")));
    assert!(asks(&call("a", Some((&json!({"requestState": "made up"}), "accept")))));
    assert!(asks(&call("another", Some((&asked, "accept")))));
    let asked = call("a", None);
    assert_eq!(call("a", Some((&asked, "decline")))["isError"], true);
    assert_eq!(runs(&server), 0);
    let asked = call("a", None);
    assert_eq!(call("a", Some((&asked, "accept")))["isError"], false);
    assert!(asks(&call("a", Some((&asked, "accept")))));
    assert_eq!(runs(&server), 1);
}

#[test]
fn a_client_that_cannot_ask_is_refused() {
    let server = Server::start();
    let mut mcp = asking(&server);
    mcp.initialize(json!({}));
    mcp.exec("echo >>runs").fails("policy", &["cannot ask", "production"]);
    assert_eq!(server.logins(), 0);
}

#[test]
fn starting_a_job_is_one_question() {
    let server = Server::start();
    let rules = policy(&server, "[[rule]]\naction = 'confirm'");
    let mut mcp = Mcp::spawn(command(&server, &["--policy", &rules]));
    mcp.initialize(json!({"elicitation": {}}));
    let id =
        mcp.send_call("ssh_job_start", json!({"host": "snow", "command": "true", "wait": 60_000}));
    let question = mcp.next_message();
    mcp.reply(&question, json!({"action": "accept"}));
    let answer = mcp.next_message();
    assert!(
        answer["id"] == id && answer["result"]["structuredContent"]["exit_code"] == 0,
        "{answer}"
    );
}

#[test]
fn cancelling_a_call_withdraws_its_question() {
    let server = Server::start();
    let mut mcp = asking(&server);
    mcp.initialize(json!({"elicitation": {}}));
    let id = mcp.send_call("ssh_exec", json!({"host": "snow", "command": "echo >>runs"}));
    let question = mcp.next_message();
    mcp.notify("notifications/cancelled", json!({"requestId": id}));
    let withdrawal = mcp.next_message();
    assert_eq!(withdrawal["method"], "notifications/cancelled");
    assert_eq!(withdrawal["params"]["requestId"], question["id"]);
    mcp.reply(&question, json!({"action": "accept"}));
    mcp.request("ping", Value::Null);
    assert_eq!(server.logins(), 0);
}

#[test]
fn an_answer_that_cannot_be_read_is_a_refusal() {
    let server = Server::start();
    let mut mcp = asking(&server);
    mcp.initialize(json!({"elicitation": {}}));
    let id = mcp.send_call("ssh_exec", json!({"host": "snow", "command": "echo >>runs"}));
    let asked = mcp.next_message()["id"].take();
    mcp.send_line(format!(r#"{{"jsonrpc":"2.0","result":{{"action":"\ud83d"}},"id":{asked}}}"#));
    ToolResult::from_response(mcp.response(id)).fails("policy", &["no answer came"]);
}
