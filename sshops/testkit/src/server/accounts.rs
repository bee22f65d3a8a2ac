//! The files that a server sees in place of the machine's accounts, PAM rules and sudoers.

use std::fs;
use std::os::unix::fs::chown;

use nix::unistd::{User, getegid, geteuid};

use super::builder::{Builder, Programs};
use super::layout::{Layout, make_directory, write};

/// The password of the `tester` account.
pub const PASSWORD: &str = "correct horse";
/// `openssl passwd -6 -salt 'rounds=1000$sshops'` of it: the fewest rounds, for quick logins.
const HASH: &str = "$6$rounds=1000$sshops$H8R9avHPDOTbiQxEde9o1nvKoy3/52fMC2wYNAfLwgEqxx/\
                    bPsmyfZ3h5JBsj/ToZCtaNTXV2kfL4vsShWkYD.";
/// In a range that Debian reserves and systemd does not hand out.
const TESTER: u32 = 60_900;
const SSHD: u32 = 60_901;

const PAM: &str = "auth required pam_unix.so nodelay
account required pam_unix.so
session required pam_permit.so
";
const SUDOERS: &str = "Defaults env_reset, !lecture, !fqdn, !syslog
Defaults secure_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
root ALL=(ALL:ALL) ALL
";

/// Writes the server's /etc under the kit's directory, and returns the name to log in with.
pub(super) fn stage(builder: &Builder, programs: &Programs, layout: &Layout) -> String {
    let etc = layout.kit.join("etc");
    make_directory(&etc);
    make_directory(&etc.join("pam.d"));
    let (home, shell) = (layout.home.display(), programs.shell.display());

    let (user, uid, gid, hash) = if builder.account {
        ("tester".into(), TESTER, TESTER, HASH)
    } else {
        let user = User::from_uid(geteuid()).ok().flatten();
        let name = user.map_or_else(|| String::from("tester"), |user| user.name);
        (name, geteuid().as_raw(), getegid().as_raw(), "*")
    };
    let mut passwd = format!("{user}:x:{uid}:{gid}::{home}:{shell}\n");
    passwd += &format!("sshd:x:{SSHD}:{SSHD}::/run/sshd:/bin/false\n");
    let mut shadow = format!("{user}:{hash}:20000::::::\n");
    // If that group exists, sshd gives each terminal to it, which takes root.
    let mut group = system("group", if geteuid().is_root() { &[] } else { &["tty"] });

    if builder.account {
        // So that `sudo -i` runs none of the real root's rc files either.
        let root_home = layout.kit.join("root");
        make_directory(&root_home);
        passwd += &format!("root:x:0:0::{}:/bin/sh\n", root_home.display());
        shadow += "root:*:20000::::::\n";
        let adm = group.lines().find_map(|line| line.strip_prefix("adm:")?.split(':').nth(1));
        group = format!("tester:x:{TESTER}:\nadm:x:{}:tester\n", adm.unwrap_or("4"))
            + &system("group", &["tester", "adm"]);
        let keys = &layout.authorized_keys;
        for path in keys.ancestors().filter(|path| path.starts_with(&layout.home)) {
            chown(path, Some(uid), Some(gid)).expect("give the tester its keys");
        }
        chown(&layout.home, Some(uid), Some(gid)).expect("give the tester its home");
    }
    passwd += &system("passwd", &[&user, "sshd", if builder.account { "root" } else { "" }]);

    write(&etc.join("passwd"), 0o644, &passwd);
    write(&etc.join("group"), 0o644, &group);
    write(&etc.join("shadow"), 0o600, &shadow);
    write(&etc.join("shells"), 0o644, &format!("/bin/sh\n{shell}\n"));
    let hostname = nix::unistd::gethostname().unwrap_or_default();
    // sudo would otherwise ask DNS for the machine's name.
    let hosts = format!("127.0.0.1 localhost {}\n::1 localhost\n", hostname.display());
    write(&etc.join("hosts"), 0o644, &hosts);
    write(&etc.join("nsswitch.conf"), 0o644, "passwd: files\ngroup: files\nhosts: files\n");
    write(&etc.join("sudoers"), 0o440, &format!("{SUDOERS}{}\n", builder.sudoers.join("\n")));
    for service in ["sshd", "sudo", "sudo-i"] {
        write(&etc.join("pam.d").join(service), 0o644, PAM);
    }
    user
}

/// The machine's entries, so that the owners of its files keep their names.
fn system(file: &str, except: &[&str]) -> String {
    let text = fs::read_to_string(format!("/etc/{file}")).unwrap_or_default();
    let wanted =
        |line: &&str| line.split_once(':').is_some_and(|(name, _)| !except.contains(&name));
    text.lines().filter(wanted).flat_map(|line| [line, "\n"]).collect()
}
