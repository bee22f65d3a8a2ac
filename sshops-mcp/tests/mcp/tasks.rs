//! Whole tasks against real services, in as few calls as an agent needs.

use std::io::{Read, Write};
use std::net::TcpStream;

use sshops_testkit::{Port, skip, tool};

use crate::support::*;

fn get(port: &Value) -> String {
    let mut socket = TcpStream::connect(("127.0.0.1", port.as_u64().unwrap() as u16)).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let mut page = String::new();
    socket
        .write_all(b"GET / HTTP/1.0\r\n\r\n")
        .and_then(|()| socket.read_to_string(&mut page))
        .unwrap();
    page
}

#[test]
fn change_a_root_owned_nginx_config_reload_and_query_it_through_a_tunnel() {
    let Some(nginx) = tool("nginx") else { return skip("nginx is missing") };
    let (nginx, port) = (nginx.display(), Port::reserve());
    let site = format!("listen 127.0.0.1:{}; return 200 old;", port.number);
    let server = start!(Server::builder().sudoer().setup(format!(
        "mkdir -p /var/log/nginx /etc/nginx
        mount -t tmpfs tmpfs /var/lib/nginx
        echo 'pid /run/nginx.pid; events {{}} http {{ server {{ {site} }} }}' \
         >/etc/nginx/nginx.conf
        chmod 600 /etc/nginx/nginx.conf
        {nginx}"
    )));
    let mut mcp = mcp(&server, &[]);
    let search = |sudo| json!({"pattern": "return 200", "path": "/etc/nginx", "sudo": sudo});
    mcp.on_snow("ssh_search", search(false)).says(&["try sudo", "nginx.conf"]);
    let path = mcp.on_snow("ssh_search", search(true)).ok().data["matches"][0]["path"].take();
    let edit = |new: &str, sudo| {
        let validate = "nginx -t -c %s";
        json!({"path": path, "old_text": "old;", "new_text": new, "validate": validate, "sudo": sudo})
    };
    mcp.on_snow("ssh_edit_file", edit("new;", false)).fails("permission_denied", &["sudo"]);
    mcp.on_snow("ssh_edit_file", edit("new", true)).fails("validation", &["unexpected \"}\""]);
    mcp.on_snow("ssh_edit_file", edit("new;", true)).ok();

    let tunnel = mcp.on_snow("ssh_tunnel", json!({"localPort": 0, "remotePort": port.number}));
    let local = &tunnel.ok().data["local_port"];
    assert!(get(local).ends_with("old"));
    mcp.exec("sudo nginx -s reload").ok();
    eventually("nginx serves the new page", || get(local).ends_with("new"));
    assert_eq!(server.inside("stat -c '%U %a' /etc/nginx/nginx.conf"), "root 600\n");
}

#[test]
fn find_why_a_long_build_failed() {
    let server = Server::start();
    put(server.home().join("app/bad.c"), 0o644, "int main(void) { return missing; }\n");
    let makefile = "all: early bad late\nearly late:\n\t@seq -f 'compiling unit %g' 40000\n";
    put(server.home().join("app/Makefile"), 0o644, makefile);
    let mut mcp = mcp(&server, &[]);
    let build = json!({"command": "make -k", "cwd": "~/app", "wait": 60_000});
    let job = mcp.on_snow("ssh_job_start", build).says(&["exited with 2"]);
    assert!(job.data["highlights"].to_string().contains("missing"), "{}", job.text);
    let id = job.data["id"].as_str().unwrap();
    let log = job.data["log_path"].as_str().unwrap();
    assert!(job.text.contains(log) && log.contains(id));
    mcp.on_snow("ssh_search", json!({"path": log, "pattern": "error"}))
        .says(&["bad.c:1", "missing"]);
}
