//! Placeholders: no tool shows a secret, and none loses one.

use crate::support::*;

const KEY: &str = "q8Zr2mXw71LpKd9a";
const ENV: &str =
    "LOG_LEVEL=info\nSTRIPE_KEY=q8Zr2mXw71LpKd9a\nDB_PASSWORD=postgres\nDB_USER=postgres\n";

fn with_env() -> (Server, Mcp) {
    let server = Server::start();
    put(server.home().join(".env"), 0o600, ENV);
    let mcp = mcp(&server, &[]);
    (server, mcp)
}

fn content(mcp: &mut Mcp, path: &str) -> String {
    let read = mcp.on_snow("ssh_read_file", json!({"path": path})).ok();
    read.data["content"].as_str().unwrap().to_owned()
}

fn placeholder(mcp: &mut Mcp, name: &str) -> String {
    let content = content(mcp, ".env");
    content.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap().to_owned()
}

#[track_caller]
fn hides(result: ToolResult, secret: &str) -> ToolResult {
    let whole = format!("{} {}", result.text, result.data);
    let pieces = secret.as_bytes().windows(5).map(|piece| str::from_utf8(piece).unwrap());
    pieces.for_each(|piece| assert!(!whole.contains(piece), "{piece} in {whole}"));
    result
}

#[test]
fn each_tool_masks_a_secret_that_it_is_the_first_to_see() {
    let edit = json!({"path": ".env", "old_text": "info", "new_text": "debug"});
    let calls = [
        ("ssh_exec", json!({"command": "cat .env"})),
        ("ssh_exec", json!({"command": "cat .env >&2", "pty": true})),
        ("ssh_exec_many", json!({"hosts": ["snow"], "command": "cat .env"})),
        ("ssh_job_start", json!({"command": "cat .env", "wait": 30000})),
        ("ssh_terminal", json!({"command": "cat .env", "wait": 30000, "wait_for": "DB_USER"})),
        ("ssh_read_file", json!({"path": ".env", "start_line": 2, "lines": 1})),
        ("ssh_search", json!({"path": ".", "pattern": "STRIPE"})),
        ("ssh_logs", json!({"path": ".env"})),
        ("ssh_logs", json!({"path": ".env", "count_by": "STRIPE_KEY=(.*)"})),
        ("ssh_edit_file", edit.clone()),
        ("ssh_edit_file", json!({"path": ".env", "old_text": "STRIPE_KEY = q", "new_text": ""})),
        ("ssh_write_file", json!({"path": "a", "content": "", "validate": "cat .env %s; false"})),
        ("ssh_change", json!({"hosts": ["snow"], "edits": [edit]})),
        ("ssh_change", json!({"hosts": ["snow"], "command": "cat .env"})),
        ("ssh_change", json!({"hosts": ["snow"], "command": "true", "check": "cat .env; false"})),
    ];
    let server = Server::start();
    for (tool, arguments) in calls {
        put(server.home().join(".env"), 0o600, ENV);
        let mut mcp = mcp(&server, &[]);
        let result = match arguments.get("hosts") {
            Some(_) => mcp.call(tool, arguments),
            None => mcp.on_snow(tool, arguments),
        };
        hides(result, KEY).says(&["[secret:"]);
    }
}

#[test]
fn a_process_list_hides_a_password_in_a_command_line() {
    let (_server, mut mcp) = with_env();
    let command = format!("exec sh -c 'echo up; sleep 300; :' shopd --password {KEY}");
    let job = json!({"command": command, "wait": 30000, "wait_for": "up"});
    let id = hides(mcp.on_snow("ssh_job_start", job).ok(), KEY).data["id"].clone();
    let seen = mcp.on_snow("ssh_inspect", json!({"topic": "processes", "target": "shopd"}));
    mcp.on_snow("ssh_job_stop", json!({"id": id})).ok();
    hides(seen, KEY).says(&["--password [secret:"]);
}

#[test]
fn a_private_key_is_hidden_also_in_pieces() {
    let server = Server::start();
    server.inside("cd $REMOTE_HOME; ssh-keygen -q -t rsa -N '' -f pair; cp pair copy");
    let key = read(server.home().join("copy"));
    let middle = key.lines().nth(key.lines().count() - 4).unwrap();
    let calls = [
        ("ssh_read_file", json!({"path": "copy", "start_line": -6, "lines": 4})),
        ("ssh_exec", json!({"command": "tail -n 6 copy"})),
        ("ssh_exec", json!({"command": "grep -v -e ----- copy"})),
        ("ssh_search", json!({"path": "copy", "pattern": "."})),
    ];
    for (tool, arguments) in calls {
        let result = mcp(&server, &[]).on_snow(tool, arguments).ok();
        assert!(!result.text.contains(&middle[..20]), "{}", result.text);
    }
}

#[test]
fn a_search_masks_a_line_that_only_other_lines_show_to_be_secret() {
    let server = Server::start();
    let long = KEY.repeat(100);
    let yaml = format!("kind: Secret\ndata:\n  blob: {long}\n  smtp: plainword\n");
    put(server.home().join("a.yml"), 0o600, yaml);
    put(server.home().join("b.yml"), 0o600, "password: >-\n  plainword\nhost: db\n");
    put(server.home().join("c.yml"), 0o600, "password: |2- # old\n  plainword\n");
    for (path, pattern) in [(".", "smtp|blob"), ("a.yml", "smtp"), (".", "plainw")] {
        let search = json!({"path": path, "pattern": pattern, "include": "*.yml"});
        let found = mcp(&server, &[]).on_snow("ssh_search", search).ok();
        hides(hides(found, "plainword"), KEY).says(&["smtp: [secret:"]);
    }
}

#[test]
fn a_search_masks_an_entry_far_below_its_key() {
    let server = Server::start();
    let json = "{\n \"password\": {\n  \"a\": 1,\n  \"b\": 2,\n  \"value\": \"plainword\"\n }\n}\n";
    put(server.home().join("a.json"), 0o600, json);
    let search = json!({"path": "a.json", "pattern": "value"});
    hides(mcp(&server, &[]).on_snow("ssh_search", search).ok(), "plainword").says(&["[secret:"]);
}

#[test]
fn a_search_masks_an_entry_behind_very_many_lines() {
    let server = Server::start();
    let filler = format!("token:\n{}", "a: 1\n".repeat(150)).repeat(400);
    put(server.home().join("a.yml"), 0o600, filler + "db_password:\n  prod: plainword\n");
    let search = json!({"path": "a.yml", "pattern": "prod"});
    hides(mcp(&server, &[]).on_snow("ssh_search", search).ok(), "plainword").says(&["[secret:"]);
}

#[test]
fn pages_of_a_file_add_up_and_keep_its_offsets() {
    let (_server, mut mcp) = with_env();
    let (mut pages, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let page =
            mcp.on_snow("ssh_read_file", json!({"path": ".env", "offset": offset, "length": 7}));
        assert_eq!((&page.data["offset"], &page.data["size"]), (&offset, &json!(ENV.len())));
        pages += page.data["content"].as_str().unwrap();
        offset = page.data["next_offset"].clone();
    }
    assert_eq!(pages, content(&mut mcp, ".env"));
}

#[test]
fn a_range_inside_a_secret_shows_none_of_it() {
    let (_server, mut mcp) = with_env();
    let range = json!({"path": ".env", "offset": ENV.find(KEY).unwrap() + 2, "length": 10});
    assert_eq!(mcp.on_snow("ssh_read_file", range).ok().data["content"], "");
}

#[test]
fn a_file_is_written_back_whole_after_a_restart() {
    let (server, mut mcp) = with_env();
    placeholder(&mut mcp, "STRIPE_KEY");
    let text =
        format!("{ENV}# {}\r\nconnect('{KEY}')\n[secret!:x]", placeholder(&mut mcp, "DB_PASSWORD"));
    put(server.home().join("a"), 0o600, &text);
    for encoding in ["utf8", "base64"] {
        let old =
            mcp.on_snow("ssh_read_file", json!({"path": "a", "encoding": encoding})).ok().data;
        let write = json!({"path": "a", "content": old["content"], "encoding": encoding, "if_sha256": old["sha256"]});
        super::support::mcp(&server, &[])
            .on_snow("ssh_write_file", write)
            .ok()
            .says(&["unchanged"]);
        assert_eq!(read(server.home().join("a")), text);
    }
}

#[test]
fn an_unknown_or_damaged_placeholder_is_never_written() {
    let (server, mut mcp) = with_env();
    for text in ["[secret:0123456789abcdef]", "[secret:0123]"] {
        let edit = json!({"path": ".env", "old_text": "info", "new_text": text});
        mcp.on_snow("ssh_write_file", json!({"path": ".env", "content": text}))
            .fails("invalid_input", &[]);
        mcp.on_snow("ssh_exec", json!({"command": "cat >.env", "stdin": text}))
            .fails("invalid_input", &[]);
        mcp.call(
            "ssh_exec_many",
            json!({"hosts": ["snow"], "command": "cat >.env", "stdin": text}),
        )
        .says(&["invalid_input"]);
        mcp.call("ssh_change", json!({"hosts": ["snow"], "edits": [edit]}))
            .fails("invalid_input", &[]);
        mcp.on_snow("ssh_edit_file", edit).fails("invalid_input", &[]);
    }
    assert_eq!(read(server.home().join(".env")), ENV);
}

#[test]
fn an_edit_changes_only_what_its_caller_has_seen() {
    let (server, mut mcp) = with_env();
    let password = placeholder(&mut mcp, "DB_PASSWORD");
    for (old, new) in [("o", "0"), ("postgres", "db2"), (&*password, "rotated")] {
        let edit = json!({"path": ".env", "old_text": old, "new_text": new, "replace_all": true});
        put(server.home().join(".env"), 0o600, ENV);
        mcp.on_snow("ssh_edit_file", edit).ok();
        let edited = read(server.home().join(".env"));
        assert_eq!(edited.matches("=postgres\n").count(), 1, "{edited}");
    }
}

#[test]
fn a_plain_word_in_an_edit_is_not_the_password_that_equals_it() {
    let (server, mut mcp) = with_env();
    mcp.on_snow(
        "ssh_edit_file",
        json!({"path": ".env", "old_text": "postgres", "new_text": "shop"}),
    )
    .ok();
    assert_eq!(read(server.home().join(".env")), ENV.replace("USER=postgres", "USER=shop"));
}

#[test]
fn a_placeholder_becomes_its_value_in_env_and_stdin() {
    let (server, mut mcp) = with_env();
    let key = placeholder(&mut mcp, "STRIPE_KEY");
    for (tool, wait) in [("ssh_exec", "timeout"), ("ssh_job_start", "wait")] {
        let command = format!("{{ echo $K; cat; }} | tee {tool}");
        let call =
            json!({"command": command, "env": [format!("K={key}")], "stdin": key, wait: 30000});
        hides(mcp.on_snow(tool, call).ok(), KEY);
        assert_eq!(read(server.home().join(tool)), format!("{KEY}\n{KEY}"));
    }
}

#[test]
fn elsewhere_a_placeholder_is_refused() {
    let (_server, mut mcp) = with_env();
    let key = placeholder(&mut mcp, "STRIPE_KEY");
    let calls = [
        ("ssh_exec", json!({"command": format!("echo {key}")})),
        ("ssh_search", json!({"path": ".", "pattern": key})),
        ("ssh_write_file", json!({"path": key, "content": ""})),
    ];
    for (tool, arguments) in calls {
        mcp.on_snow(tool, arguments).fails("invalid_input", &["env", "nothing ran"]);
    }
}

#[test]
fn a_terminal_takes_a_placeholder_only_at_a_password_prompt() {
    let (server, mut mcp) = with_env();
    let key = placeholder(&mut mcp, "STRIPE_KEY");
    mcp.on_snow("ssh_terminal", json!({})).ok();
    let mut send = |text: &str, until: &str| {
        mcp.call(
            "ssh_terminal_send",
            json!({"id": "terminal-1", "text": text, "wait": 30000, "wait_for": until}),
        )
    };
    send(&format!("echo {key}"), "never").fails("invalid_input", &["password prompt"]);
    send("stty -echo; printf 'Password: '; head -n 1 >typed; stty echo", "Password: $").ok();
    send(&key, "never").ok();
    assert_eq!(read(server.home().join("typed")), format!("{KEY}\n"));
}

#[test]
fn a_local_file_can_give_a_secret_that_is_masked_from_then_on() {
    let (server, mut mcp) = with_env();
    put(server.dir().join("work/new"), 0o600, "plainword\n");
    mcp.on_snow("ssh_write_file", json!({"path": "a", "content": "<[secret:file:new]>"})).ok();
    assert_eq!(read(server.home().join("a")), "<plainword>");
    hides(mcp.exec("cat a").ok(), "plainword");
}

#[test]
fn a_local_file_must_be_one_that_an_upload_may_read() {
    let (_server, mut mcp) = with_env();
    let write = json!({"path": "a", "content": "[secret:file:/etc/passwd]"});
    mcp.on_snow("ssh_write_file", write).fails("policy", &["local root"]);
}

#[test]
fn a_masked_copy_is_not_uploaded_or_written_without_placeholders() {
    let (server, mut mcp) = with_env();
    let masked = content(&mut mcp, ".env");
    put(server.dir().join("work/copy"), 0o600, &masked);
    let upload = json!({"local_path": "copy", "remote_path": ".env"});
    mcp.on_snow("ssh_upload", upload).fails("invalid_input", &["masked copy"]);
    let mut showing = super::support::mcp(&server, &["--show-secrets"]);
    showing
        .on_snow("ssh_write_file", json!({"path": ".env", "content": masked}))
        .fails("invalid_input", &["masked copy"]);
    assert_eq!(content(&mut showing, ".env"), ENV);
}

#[test]
fn only_the_first_masked_result_explains() {
    let (_server, mut mcp) = with_env();
    mcp.exec("cat .env").says(&["stands for a secret"]);
    assert!(!mcp.exec("cat .env").text.contains("stands for"));
}

#[test]
fn a_reveal_is_audited_and_the_log_holds_no_value() {
    let (server, _) = with_env();
    let log = server.dir().join("audit.log");
    let mut mcp = mcp(&server, &["--audit-log", log.to_str().unwrap()]);
    mcp.exec(&format!("API_TOKEN={KEY} true")).ok();
    let key = placeholder(&mut mcp, "STRIPE_KEY");
    assert_eq!(mcp.call("ssh_output", json!({"id": key})).ok().data["content"], KEY);
    let log = read(log);
    assert!(log.contains(r#""operation":"reveal""#), "{log}");
    assert!(!log.contains(KEY), "{log}");
}

#[test]
fn a_rule_or_read_only_refuses_a_reveal() {
    let (server, _) = with_env();
    let rule =
        policy(&server, "[[rule]]\nhosts = ['snow']\noperations = ['reveal']\naction = 'deny'");
    for flags in [&["--read-only"][..], &["--policy", &rule]] {
        let mut mcp = mcp(&server, flags);
        let key = placeholder(&mut mcp, "STRIPE_KEY");
        mcp.call("ssh_output", json!({"id": key})).fails("policy", &[]);
    }
}

#[test]
fn a_command_that_is_stopped_within_a_secret_shows_no_part_of_it() {
    let (_server, mut mcp) = with_env();
    let command = format!("printf 'url postgres://shop:{KEY}'; sleep 300");
    let job = json!({"command": "sh", "stdin": command, "wait": 30000, "wait_for": "url"});
    let id = hides(mcp.on_snow("ssh_job_start", job).ok(), KEY).data["id"].clone();
    mcp.on_snow("ssh_job_stop", json!({"id": id})).ok();
}

#[test]
fn a_later_client_hides_what_a_job_was_given() {
    let (server, mut mcp) = with_env();
    let env = [format!("K={}", placeholder(&mut mcp, "STRIPE_KEY")), "PASSWORD=w7Yt3nVb".into()];
    let job = json!({"command": "set -- $K $PASSWORD; echo $@", "env": env, "wait": 30000});
    let job = mcp.on_snow("ssh_job_start", job).ok().data;
    let (id, log) = (job["id"].as_str().unwrap(), job["log_path"].as_str().unwrap());
    let calls = [
        ("ssh_job", json!({"id": id})),
        ("ssh_read_file", json!({"path": log})),
        ("ssh_search", json!({"path": log, "pattern": " "})),
        ("ssh_search", json!({"path": "~", "pattern": " ", "include": "log"})),
        ("ssh_logs", json!({"path": log})),
        ("ssh_exec", json!({"command": format!("cat {log}")})),
    ];
    for (tool, arguments) in calls {
        let shown = super::support::mcp(&server, &[]).on_snow(tool, arguments).ok();
        hides(hides(shown, KEY), "w7Yt3nVb").says(&["] [secret:"]);
    }
    assert!(!read(server.home().join(&log[2..]).with_file_name("record")).contains(KEY));
}

#[test]
fn a_search_masks_a_value_in_a_map_under_a_telling_name() {
    let server = Server::start();
    put(server.home().join("a.yml"), 0o600, "db_password:\n  prod: plainword\n");
    let search = json!({"path": "a.yml", "pattern": "prod"});
    hides(mcp(&server, &[]).on_snow("ssh_search", search).ok(), "plainword").says(&["[secret:"]);
}

#[test]
fn the_command_of_a_job_that_prints_a_secret_is_not_taken_for_it() {
    let (_server, mut mcp) = with_env();
    let job = json!({"command": "echo $PASSWORD", "wait": 30000});
    assert_eq!(mcp.on_snow("ssh_job_start", job).ok().data["command"], "echo $PASSWORD");
}
