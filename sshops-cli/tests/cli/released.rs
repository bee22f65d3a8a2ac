//! The release's variables still work. `src/main.rs` has the test of its flags.

use sshops_testkit::keygen;
use sshops_testkit::released::NUMERIC_VARIABLES;

use crate::support::*;

#[test]
fn each_numeric_variable_is_read() {
    let server = Server::start();
    for name in NUMERIC_VARIABLES {
        run(command(&server, &["hosts"]).env(name, "soon"), b"").complains(1, &[name]);
    }
}

#[test]
fn ssh_config_path_names_the_config() {
    let server = Server::start();
    let mut hosts = command(&server, &["hosts"]);
    run(hosts.env("SSH_CONFIG_PATH", "elsewhere"), b"").complains(1, &["elsewhere"]);
}

#[test]
fn ssh_mcp_secret_command_gives_the_password() {
    let server = start!(Server::builder().sudoers("tester ALL=(ALL) ALL"));
    let vault = server.dir().join("vault");
    put(&vault, 0o755, format!("#!/bin/sh\necho '{PASSWORD}'\n"));
    let mut exec = command(&server, &["exec", "snow", "--sudo", "id -u"]);
    assert_eq!(run(exec.env("SSH_MCP_SECRET_COMMAND", vault), b"").ok(), "0\n");
}

#[test]
fn ssh_askpass_is_asked_unless_ssh_askpass_require_forbids_it() {
    let server = Server::start();
    let (key, askpass) = (server.dir().join("locked"), server.dir().join("askpass"));
    keygen(&key, &["-a", "1", "-N", "sesame"]);
    put(server.authorized_keys(), 0o644, read(key.with_extension("pub")));
    put(&askpass, 0o755, "#!/bin/sh\necho sesame\n");
    server.add_host("locked", &format!("IdentityFile {}", key.display()));
    for (require, code) in [("force", 0), ("never", 255)] {
        let mut exec = command(&server, &["exec", "locked", "true"]);
        run(exec.env("SSH_ASKPASS", &askpass).env("SSH_ASKPASS_REQUIRE", require), b"").exits(code);
        sshops(&server, &["disconnect"]).ok();
    }
}

#[test]
fn visual_wins_over_editor() {
    let server = Server::start();
    let mut edit = command(&server, &["edit", "snow", "f"]);
    run(edit.env("VISUAL", "echo new >").env("EDITOR", "false"), b"").ok();
    assert_eq!(read(server.home().join("f")), "new\n");
}

#[test]
fn sshops_complete_serves_an_installed_completion_script() {
    let server = Server::start();
    let mut complete = command(&server, &["--", "sshops", "hea"]);
    assert!(run(complete.env("SSHOPS_COMPLETE", "fish"), b"").ok().starts_with("health"));
}
