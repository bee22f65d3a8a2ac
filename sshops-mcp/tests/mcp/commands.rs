//! `ssh_exec`, `ssh_exec_many` and `ssh_output`.

use crate::support::*;

#[test]
fn the_text_and_the_structure_each_tell_the_whole_result() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    assert_eq!(mcp.exec("echo hi").ok().text, "exit code: 0\n\nstdout:\nhi");
    let failed = mcp.exec("echo out; echo err >&2; exit 3");
    assert!(failed.is_error);
    assert_eq!(failed.text, "exit code: 3\n\nstdout:\nout\n\nstderr:\nerr");
    let fields = ["status", "exit_code", "stdout", "stderr"].map(|name| &failed.data[name]);
    assert_eq!(json!(fields), json!(["exited", 3, "out\n", "err\n"]));
    let killed = mcp.exec("kill -USR1 $$").says(&["signal USR1"]);
    assert!(killed.is_error && killed.data["exit_code"].is_null());
    mcp.exec("no-such-program").says(&["exit code: 127", "set login"]);
    assert_eq!(mcp.exec(r"printf 'a\377b'").says(&["not valid UTF-8"]).data["lossy"], true);
}

#[test]
fn a_time_out_is_an_error_with_a_word_on_its_unit() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    mcp.exec("true").ok();
    let late = mcp.on_snow("ssh_exec", json!({"command": "sleep 300", "timeout": 500}));
    assert!(late.is_error && late.data["timed_out"] == true && late.data["stopped"] == true);
    late.says(&["milliseconds", "were stopped"]);
}

#[test]
fn a_lost_link_is_no_success() {
    let server = Server::start();
    let link = server.link("far");
    let mut mcp = mcp(&server, &[]);
    let id =
        mcp.send_call("ssh_exec", json!({"host": "far", "command": "echo $$ >pids; sleep 300"}));
    server.pids(1);
    link.cut();
    let lost = ToolResult::from_response(mcp.response(id)).says(&["may still be running"]);
    assert!(lost.is_error && lost.data["status"] == "lost");
}

#[test]
fn fifty_calls_at_once_all_succeed() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    let echo = |n| json!({"host": "snow", "command": format!("echo {n}")});
    let ids = Vec::from_iter((0..50).map(|n| mcp.send_call("ssh_exec", echo(n))));
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(
            ToolResult::from_response(mcp.response(id)).ok().data["stdout"],
            format!("{n}\n")
        );
    }
}

#[test]
fn a_pty_gives_plain_text_and_no_pager() {
    let server = Server::start();
    let command = r"[ -t 1 ] && printf '\033[31mred\033[0m\n'; seq 200 | ${PAGER:-more} | tail -1";
    let shown = mcp(&server, &[]).on_snow("ssh_exec", json!({"command": command, "pty": true}));
    assert_eq!(shown.ok().data["stdout"], "red\n200\n");
}

#[test]
fn cut_output_can_be_paged_and_searched() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    let cut = mcp.exec("seq 50000; echo oops >&2").ok();
    let cut = cut.says(&["stdout:\n1\n2\n", "50000\n[stdout truncated at "]).data;
    let id = &cut["output_id"];
    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let page = mcp.call("ssh_output", json!({"id": id, "offset": offset})).ok().data;
        whole += page["content"].as_str().unwrap();
        offset = page["next_offset"].clone();
    }
    assert!(whole == String::from_iter((1..=50_000).map(|n| format!("{n}\n"))));
    let found = mcp.call("ssh_output", json!({"id": id, "pattern": "^25000$", "context": 1}));
    assert_eq!(found.ok().data["content"], "24999-24999\n25000:25000\n25001-25001\n");
    mcp.call("ssh_output", json!({"id": id, "stream": "stderr"})).ok().says(&["oops"]);
    mcp.call("ssh_output", json!({"id": id, "pattern": "("})).fails("invalid_input", &[]);
    mcp.call("ssh_output", json!({"id": "output-9"})).fails("not_found", &[]);
}

#[test]
fn a_flood_takes_little_memory_and_an_overfull_spool_says_so() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    mcp.exec("true").ok();
    let before = sshops_testkit::peak_rss_kib(mcp.pid());
    let flood = json!({"command": "yes | head -c 300000000", "timeout": 600_000});
    mcp.set_timeout(std::time::Duration::from_secs(600));
    let id =
        mcp.on_snow("ssh_exec", flood).ok().says(&["only the first part"]).data["output_id"].take();
    assert!(sshops_testkit::peak_rss_kib(mcp.pid()) - before < 24 << 10);
    assert_eq!(mcp.call("ssh_output", json!({"id": id})).data["incomplete"], true);
}

#[test]
fn the_password_is_masked_in_output_but_not_in_files() {
    let server = start!(Server::builder().sudoer());
    put(server.home().join("leak"), 0o644, PASSWORD);
    let mut mcp = mcp(&server, &[]);
    let split = "head -c 3 leak; sudo true; tail -c +4 leak; echo; seq 50000; cat leak; seq 50000";
    let shown = mcp.exec(split).ok().says(&["stdout:\n********\n", "masked"]);
    assert!(shown.data["masked"] == true && shown.data["sudo_used"] == true);
    let found = mcp.call("ssh_output", json!({"id": shown.data["output_id"], "pattern": r"\*{8}"}));
    assert_eq!(found.data["content"], "1:********\n50002:********1\n");
    let job = mcp.on_snow("ssh_job_start", json!({"command": "cat leak", "wait": 30_000}));
    assert_eq!(job.ok().says(&["masked"]).data["output"], "********");
    assert_eq!(mcp.on_snow("ssh_read_file", json!({"path": "leak"})).text, PASSWORD);
}

#[test]
fn equal_outcomes_on_many_hosts_are_grouped_under_one_cap() {
    let server = Server::start();
    for n in 1..=12 {
        server.add_host(&format!("web{n}"), "ProxyJump snow");
    }
    let link = server.link("web13");
    link.refuse(true);
    let mut mcp = mcp(&server, &["--max-output", "2000"]);
    let all = mcp.call("ssh_exec_many", json!({"hosts": ["web*", "!web2"], "command": "echo hi"}));
    assert!(all.is_error);
    let groups = all.says(&["(11)", "error[connect]"]).data["groups"].take();
    assert_eq!((&groups[0]["stdout"], &groups[1]["hosts"]), (&json!("hi\n"), &json!(["web13"])));
    let unlike = json!({"hosts": "web?", "command": "echo $$; seq 9999"});
    let unlike = mcp.call("ssh_exec_many", unlike).ok().data["groups"].take();
    let sizes =
        unlike.as_array().unwrap().iter().map(|group| group["stdout"].as_str().unwrap().len());
    assert!((1500..2500).contains(&sizes.sum::<usize>()));
    let none = json!({"hosts": ["db*"], "command": "true"});
    mcp.call("ssh_exec_many", none).fails("not_found", &["db*"]);
}

#[test]
fn a_sudo_error_halfway_shows_how_far_the_command_came() {
    let server = start!(Server::builder().sudoers("tester ALL=(root) /usr/bin/id"));
    server.store_secret("snow", PASSWORD);
    mcp(&server, &[]).exec("sudo id -un; sudo ls").fails("sudo", &["not allowed", "stdout:\nroot"]);
}

#[test]
fn a_prompt_on_a_pty_is_said_to_have_had_no_answer() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    let command = r#"printf 'Wipe? '; read a; [ "$a" = n ] || echo WIPED"#;
    let unanswered = mcp.on_snow("ssh_exec", json!({"command": command, "pty": true}));
    unanswered.says(&["WIPED", "input was closed", "in stdin"]);
    let answered =
        mcp.on_snow("ssh_exec", json!({"command": command, "pty": true, "stdin": "n\n"}));
    assert!(!answered.ok().text.contains("WIPED"));
}

#[test]
fn a_background_process_that_holds_the_output_is_noted() {
    let server = Server::start();
    mcp(&server, &[]).exec("sleep 300 & echo hi").ok().says(&["hi", "still holds this output"]);
}

#[test]
fn a_pattern_as_the_host_points_to_the_tool_for_many() {
    let exec = json!({"host": "web*", "command": "true"});
    mcp(&Server::start(), &[]).call("ssh_exec", exec).fails("invalid_input", &["ssh_exec_many"]);
}
