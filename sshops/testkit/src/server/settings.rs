//! The configuration of the daemon and of its clients.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::builder::{Builder, Kind, Programs};
use super::layout::{Layout, write};
use crate::{tool, tools};

/// Writes the daemon's files, and returns its command line.
pub(super) fn daemon(
    builder: &Builder,
    programs: &Programs,
    layout: &Layout,
    host_keys: &[PathBuf],
    port: u16,
) -> Vec<OsString> {
    let mut argv = vec![programs.daemon.clone().into_os_string()];
    if builder.kind == Kind::Dropbear {
        argv.extend(["-F", "-E", "-m", "-p", &format!("127.0.0.1:{port}"), "-P"].map(Into::into));
        argv.push(layout.kit.join("pid").into());
        for key in host_keys {
            let converted = key.with_extension("dropbear");
            let mut convert = tools::command("dropbearconvert");
            tools::run(convert.args(["openssh", "dropbear"]).arg(key).arg(&converted));
            argv.extend(["-r".into(), converted.into()]);
        }
        argv.extend(
            builder.options.iter().flat_map(|line| line.split_whitespace()).map(Into::into),
        );
        return argv;
    }

    let mut config = match builder.systemd {
        true => "Include /etc/ssh/sshd_config.d/*.conf\n".to_owned(),
        false => format!("ListenAddress 127.0.0.1:{port}\n"),
    };
    for key in host_keys {
        config += &format!("HostKey \"{}\"\n", key.display());
    }
    let defaults = sshd_defaults(builder, programs, layout);
    config += &merge(&defaults, &builder.options.join("\n"), "");
    let path = layout.kit.join("sshd_config");
    write(&path, 0o644, &config);
    argv.extend(["-D".into(), "-f".into(), path.into(), "-E".into(), layout.log.clone().into()]);
    argv
}

fn sshd_defaults(builder: &Builder, programs: &Programs, layout: &Layout) -> String {
    let helpers = match (builder.kind, programs.daemon.ancestors().nth(2)) {
        (Kind::OpenSsh10, Some(prefix)) => Some(prefix.join("libexec")),
        (_, Some(prefix)) if prefix == tools::directory() => {
            Some(prefix.join("root/usr/lib/openssh"))
        }
        _ => None,
    };
    let helper = |name: &str| Some(helpers.as_ref()?.join(name)).filter(|path| path.exists());
    let sftp = helper("sftp-server")
        .or_else(|| tool("sftp-server"))
        .filter(|path| !builder.account || open_to_all(path))
        .filter(|path| !builder.systemd || path.starts_with("/usr"))
        .unwrap_or_else(|| "internal-sftp".into());

    let mut text = format!(
        "PidFile none
        LogLevel VERBOSE
        StrictModes no
        PermitRootLogin yes
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        PrintMotd no
        AuthorizedKeysFile \"{}\"
        Subsystem sftp {}\n",
        layout.authorized_keys.display(),
        sftp.display(),
    );
    if builder.account && builder.kind == Kind::OpenSsh {
        text += "UsePAM yes\n";
    }
    // Since 9.8 sshd is several programs, and an unpacked one cannot find the others.
    for (keyword, name) in [("SshdSessionPath", "sshd-session"), ("SshdAuthPath", "sshd-auth")] {
        if let Some(path) = helper(name) {
            text += &format!("{keyword} \"{}\"\n", path.display());
        }
    }
    text
}

fn open_to_all(path: &Path) -> bool {
    path.ancestors().all(|path| path.metadata().is_ok_and(|m| m.permissions().mode() & 1 != 0))
}

pub(super) fn host_block(
    layout: &Layout,
    user: &str,
    port: u16,
    alias: &str,
    extra: &str,
) -> String {
    let defaults = format!(
        "HostName 127.0.0.1
        Port {port}
        User {user}
        IdentityAgent none
        IdentityFile \"{}\"
        UserKnownHostsFile \"{}\"
        GlobalKnownHostsFile /dev/null",
        layout.identity.display(),
        layout.known_hosts.display(),
    );
    format!("Host {alias}\n{}\n", merge(&defaults, extra, "    "))
}

/// Leaves out the defaults that `extra` sets, as some keywords add up or may not be repeated.
fn merge(defaults: &str, extra: &str, indent: &str) -> String {
    let keyword = |line: &str| line.trim().split([' ', '\t', '=']).next().map(str::to_lowercase);
    let unconditional = |word: &String| word != "match" && word != "host";
    let set = Vec::from_iter(extra.lines().filter_map(keyword).take_while(unconditional));
    let kept =
        defaults.lines().filter(|line| keyword(line).is_some_and(|word| !set.contains(&word)));
    kept.chain(extra.lines()).flat_map(|line| [indent, line.trim(), "\n"]).collect()
}
