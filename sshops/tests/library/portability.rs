//! Only `sys` may name an operating system's API.

use std::path::Path;

const SYSTEM_WORDS: [&str; 14] = [
    "os::unix",
    "os::fd",
    "os::linux",
    "os::windows",
    "signal::unix",
    "nix::",
    "rustix::",
    "libc::",
    "socket2::",
    "UnixStream",
    "UnixListener",
    "target_os",
    "(unix)",
    "(windows)",
];

#[test]
fn no_module_but_sys_uses_a_systems_own_api() {
    let root = sshops_testkit::workspace();
    let sources = ["sshops/src", "sshops-mcp/src", "sshops-cli/src"].map(|dir| root.join(dir));
    let files =
        sources.iter().flat_map(walkdir::WalkDir::new).map(|file| file.unwrap().into_path());
    let uses_system = |file: &Path| {
        let text = std::fs::read_to_string(file).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests").next().unwrap();
        SYSTEM_WORDS.iter().any(|word| product.contains(word))
    };
    let (inside, outside): (Vec<_>, Vec<_>) = files
        .filter(|file| file.extension().is_some_and(|end| end == "rs") && uses_system(file))
        .partition(|file| file.starts_with(root.join("sshops/src/sys")));
    assert!(!inside.is_empty(), "the search finds nothing even in sys");
    assert!(outside.is_empty(), "move this behind sshops::sys: {outside:#?}");
}
