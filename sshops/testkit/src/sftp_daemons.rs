//! Servers that speak SSH themselves, and offer SFTP but no shell.

use std::fs::File;
use std::process::{Child, Command, Stdio};

use nix::unistd::{Group, User, getegid, geteuid};

use crate::{Port, Server, eventually, put, read, skip, tools};

/// Runs with the keys of a [`Server`], whose clients know it by the program's name.
pub struct SftpDaemon {
    child: Child,
    _port: Port,
}

impl SftpDaemon {
    /// `rclone serve sftp` with its defaults. Its `/` is the home of `server`. It notices changes
    /// that others make there only after minutes.
    pub fn rclone(server: &Server) -> Option<Self> {
        Self::start(server, "rclone", |command, port| {
            command.args(["serve", "sftp", "--config", "/dev/null", "--addr"]);
            command.arg(format!("127.0.0.1:{port}")).arg(server.home());
            command.arg("--key").arg(server.host_key_path("ed25519"));
            command.arg("--authorized-keys").arg(server.authorized_keys());
        })
    }

    /// ProFTPD's mod_sftp, which starts in the home of `server`.
    pub fn proftpd(server: &Server) -> Option<Self> {
        Self::start(server, "proftpd", |command, port| {
            let (dir, home) = (server.dir().join("proftpd"), server.home().display());
            let (name, uid, gid) = (server.user(), geteuid(), getegid());
            put(dir.join("passwd"), 0o600, format!("{name}:*:{uid}:{gid}::{home}:/bin/sh\n"));
            let mut export = tools::command("ssh-keygen");
            put(dir.join("keys"), 0o600, tools::run(export.arg("-ef").arg(server.identity())));
            let user = User::from_uid(uid).ok().flatten().expect("the user has a name").name;
            let group = Group::from_gid(gid).ok().flatten().expect("the group has a name").name;
            let (at, key) = (dir.display(), server.host_key_path("ed25519"));
            let config = format!(
                "LoadModule mod_sftp.c
                DefaultAddress 127.0.0.1
                SocketBindTight on
                UseIPv6 off
                UseReverseDNS off
                Port {port}
                User {user}
                Group {group}
                PidFile {at}/pid
                ScoreboardFile {at}/scoreboard
                DelayTable none
                WtmpLog off
                TransferLog none
                SystemLog {at}/log
                AuthOrder mod_auth_file.c
                AuthUserFile {at}/passwd
                RootLogin on
                RequireValidShell off
                UseFtpUsers off
                AllowOverwrite on
                SFTPEngine on
                SFTPLog {at}/sftp.log
                SFTPHostKey {}
                SFTPAuthorizedUserKeys file:{at}/keys\n",
                key.display()
            );
            put(dir.join("config"), 0o600, config);
            command.args(["--nodaemon", "--config"]).arg(dir.join("config"));
        })
    }

    fn start(server: &Server, name: &str, set_up: impl FnOnce(&mut Command, u16)) -> Option<Self> {
        let Some(program) = tools::tool(name) else {
            skip(&format!("install {name}"));
            return None;
        };
        let (port, log) = (Port::reserve(), server.dir().join(format!("{name}.log")));
        let mut command = server.command(program);
        set_up(&mut command, port.number);
        command.stdin(Stdio::null()).stderr(File::create(&log).expect("create the log"));
        server.add_host(name, &format!("Port {}", port.number));
        let mut child = command.spawn().expect("start the server");
        eventually("the server listens", || {
            assert!(matches!(child.try_wait(), Ok(None)), "{name} has ended: {}", read(&log));
            port.has_listener()
        });
        Some(Self { child, _port: port })
    }
}

impl Drop for SftpDaemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
