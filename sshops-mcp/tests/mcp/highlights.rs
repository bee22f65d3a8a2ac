//! Cut results are small, and hold the line that matters.

use crate::support::*;

const BUILD: &str = r#"awk 'BEGIN { for (i = 1; i <= 200000; i++)
    print i == 123456 ? "src/db.c:88: error: no member named pool" : "[" i "] CC src/error_" i ".o" }'; exit 2"#;

fn needle() -> Value {
    json!([{"line": 123_456, "text": "src/db.c:88: error: no member named pool"}])
}

#[test]
fn the_error_of_a_long_command_is_in_a_small_result() {
    let server = Server::start();
    let result = mcp(&server, &[]).exec(BUILD).says(&["123456: src/db.c:88: error"]);
    assert_eq!(result.data["highlights"], needle());
    assert!(result.text.len() <= 4096, "{}", result.text.len());
}

#[test]
fn output_that_fits_the_cap_stays_whole() {
    let server = Server::start();
    let result = mcp(&server, &[]).exec("seq 10000").ok().data;
    assert_eq!(result["stdout"].as_str().unwrap().lines().count(), 10_000);
}

#[test]
fn a_size_that_was_named_is_kept() {
    let server = Server::start();
    assert!(mcp(&server, &["--max-output", "20000"]).exec("seq 50000").text.len() > 20_000);
}

#[test]
fn the_error_of_a_long_job_is_in_a_small_result_and_asking_again_costs_little() {
    for shell in ["dash", "busybox"] {
        let server = start!(Server::builder().shell(shell));
        let mut mcp = mcp(&server, &[]);
        let first = mcp.on_snow("ssh_job_start", json!({"command": BUILD, "wait": 60_000}));
        assert_eq!(first.data["highlights"], needle(), "{}", first.text);
        assert!(first.text.len() <= 4096, "{}", first.text.len());
        let second = mcp.on_snow("ssh_job", json!({"id": first.data["id"]}));
        assert!(second.says(&["no member named pool"]).text.len() < 1200);
    }
}

#[test]
fn a_wait_for_a_line_ends_while_the_job_runs() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    let start = json!({"command": "echo up on 80; sleep 300", "wait_for": r"on \d+$"});
    let started = mcp.on_snow("ssh_job_start", start).says(&["matched: up on 80"]).data;
    assert_eq!(started["state"], "running");
    let again = json!({"id": started["id"], "offset": 9, "wait_for": "up", "wait": 100});
    assert_eq!(mcp.on_snow("ssh_job", again).data["matched"], false);
    mcp.on_snow("ssh_job_stop", json!({"id": started["id"]})).ok();
}

#[test]
fn a_bad_wait_for_starts_no_job() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    let start = json!({"command": "true", "wait_for": "("});
    mcp.on_snow("ssh_job_start", start).fails("invalid_input", &["wait_for"]);
    assert_eq!(mcp.on_snow("ssh_jobs", json!({})).data["jobs"], json!([]));
}

#[test]
fn a_literal_path_is_named_as_the_cause() {
    let server = Server::start();
    let call = json!({"command": "tool", "env": ["PATH=~/v/bin:$PATH"]});
    mcp(&server, &[]).on_snow("ssh_exec", call).says(&["literal"]);
}

#[test]
fn zero_for_a_size_or_time_out_means_none() {
    let server = Server::start();
    let call = json!({"command": "echo fine", "timeout": 0, "max_output": "0"});
    mcp(&server, &[]).on_snow("ssh_exec", call).ok().says(&["fine"]);
}
