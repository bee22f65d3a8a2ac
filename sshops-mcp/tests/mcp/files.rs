//! The file tools, as an agent reads their results.

use crate::support::*;

#[test]
fn a_whole_text_file_is_its_own_text_and_anything_else_is_told() {
    let server = Server::start();
    let mut mcp = mcp(&server, &["--max-output", "9"]);
    let mut read = |content: &[u8], mut arguments: Value| {
        put(server.home().join("f"), 0o644, content);
        arguments["path"] = json!("~/f");
        mcp.on_snow("ssh_read_file", arguments).ok()
    };
    let whole = read(b"a\r\nb", json!({}));
    assert!(whole.text == "a\r\nb" && whole.data["sha256"].is_string());
    let cut = read("ééééé".as_bytes(), json!({})).says(&["truncated", "next_offset 8"]).data;
    assert!(cut["content"] == "éééé" && cut["sha256"].is_null());
    assert_eq!(read(b"1\n2\n3\n", json!({"start_line": -1})).data["content"], "3\n");
    read(b"\0\x01", json!({})).says(&["binary", "base64", "download"]);
    assert_eq!(read(b"\0\x01", json!({"encoding": "base64"})).text, "AAE=");
    read(b"caf\xe9", json!({})).says(&["not valid UTF-8"]);
    mcp.on_snow("ssh_read_file", json!({"path": "gone"})).fails("not_found", &["snow", "gone"]);
}

#[test]
fn writes_and_edits_report_what_changed() {
    let server = Server::start();
    let mut mcp = mcp(&server, &[]);
    let write = json!({"path": "f", "content": "YQpiCmEK", "encoding": "base64"});
    let written = mcp.on_snow("ssh_write_file", write.clone()).ok().data;
    assert!(written["changed"] == true && written["bytes"] == 6);
    mcp.on_snow("ssh_write_file", write).ok().says(&["unchanged"]);
    let edit = |old: &str| json!({"path": "f", "old_text": old, "new_text": "", "if_sha256": written["sha256"]});
    assert!(mcp.on_snow("ssh_edit_file", edit("a")).says(&["2 ", "1, 3"]).is_error);
    assert_eq!(
        mcp.on_snow("ssh_edit_file", edit("b\n")).ok().says(&["\n-b\n"]).data["replacements"],
        1
    );
    mcp.on_snow("ssh_edit_file", edit("a\na")).fails("conflict", &[]);
    assert_eq!(read(server.home().join("f")), "a\na\n");
}

#[test]
fn a_listing_explains_its_values_and_no_name_can_forge_a_line() {
    let server = Server::start();
    put(server.home().join("d/evil\n\x1b[2Jfile"), 0o4755, "needle\n");
    let mut mcp = mcp(&server, &[]);
    let listed = mcp.on_snow("ssh_list_directory", json!({"path": "d"})).ok();
    assert!(listed.text.lines().count() == 2 && !listed.text.contains('\x1b'), "{}", listed.text);
    assert_eq!(listed.data["entries"][0]["mode"], "4755");
    let legend = listed.data["legend"].as_object().unwrap();
    assert_eq!(Vec::from_iter(legend.keys()), ["entries[].type=file"]);
    put(server.home().join("d/\x1b[2J"), 0o644, "needle\n");
    let found = mcp.on_snow("ssh_search", json!({"pattern": "ne+dle", "path": "d"})).ok();
    assert!(!found.says(&[":1:needle"]).text.contains('\x1b'));
}

#[test]
fn listings_and_searches_stay_under_the_cap_and_say_so() {
    let server = Server::start();
    (0..100).for_each(|n| put(server.home().join(format!("d/{n:03}")), 0o644, "needle\n"));
    let mut mcp = mcp(&server, &["--max-output", "1000"]);
    for (tool, pattern) in [("ssh_list_directory", "0*"), ("ssh_search", "needle")] {
        let cut = mcp.on_snow(tool, json!({"path": "d", "pattern": pattern})).ok();
        assert!(cut.data["truncated"] == true && cut.text.len() < 1200, "{}", cut.text);
        cut.says(&["[truncated"]);
    }
}

#[test]
fn a_transfer_reports_progress_until_its_result() {
    let server = Server::start();
    put(server.dir().join("work/big"), 0o644, vec![7; 8 << 20]);
    let link = server.link("slow");
    link.set_round_trip(std::time::Duration::from_millis(50));
    let mut mcp = mcp(&server, &[]);
    let arguments =
        json!({"host": "slow", "local_path": "big", "remote_path": "~", "verify": true});
    let call = json!({"name": "ssh_upload", "arguments": arguments, "_meta": {"progressToken": 1}});
    let done = ToolResult::from_response(mcp.request("tools/call", call)).ok().data;
    assert!(done["files"] == 1 && done["bytes"] == 8 << 20);
    let heard = mcp.messages().to_vec();
    assert_eq!(heard[0]["params"]["total"].as_f64(), Some(f64::from(8 << 20)));
    mcp.exec("test -s big").ok();
    assert_eq!(mcp.messages(), heard);
}
