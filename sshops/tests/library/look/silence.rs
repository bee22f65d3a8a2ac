//! Programs that make an answer of a refusal, and complain of nothing.

use sshops::Host;

use super::{look, notes};
use crate::support::*;

/// Each gives what it gives root.
const TRUE: [&str; 16] = [
    "TZ='<+03>-3' systemctl show nginx -p ActiveEnterTimestamp",
    "TZ=EST5EDT,M3.2.0,M11.1.0 systemctl show nginx -p ActiveEnterTimestamp",
    "TZ=JST-9 systemctl show nginx -p ActiveEnterTimestamp",
    "grep -rl --include=mtab --include=hosts snow /etc",
    "ps -o pid,netns,mntns,pidns -C busybox,nginx",
    "cd /proc/1; stat -Lc '%i %s' exe; [ -d root ] && echo yes",
    "sleep 600 & kill -9 $!; wait $!; echo $?",
    "sh -c 'for _ in $(seq 50); do : & [ -d /etc ] && [ -r /etc ] || echo missed; done; wait'",
    "cd $(mktemp -d); mkdir -p $PWD/a/b; touch a/c; mv a/c .; ln -s /etc/hosts; chmod 600 c; ls; rm -r $PWD",
    "kill -0 1; echo $?; kill -0 4194305 2>&-; echo $?",
    "start-stop-daemon --status --pidfile /run/nginx.pid --exec /usr/sbin/nginx; echo $?",
    "whoami; id -u; id -gn",
    "cd /proc/1; ls -l exe cwd | cut -d'>' -f2",
    "pidof /usr/sbin/nginx",
    "perl -e 'print readlink(q(/proc/4194305/exe)) // $!'",
    "cd $(mktemp -d); tar -cC /etc hosts | tar -x && ls; rm -r $PWD",
];

/// A command, and a word of its note.
const NOTED: [(&str, &str); 24] = [
    ("TZ=/srv/open/note systemctl is-active nginx", "no zone"),
    ("cd /proc/1; [ -d root/bin ]; echo $?", "behind them"),
    ("cd /proc/1; [ -r exe ]; echo $?", "behind them"),
    ("cd /proc/1; cd cwd 2>&-; echo $?", "behind them"),
    ("cd /proc/1; ls -ld root/etc 2>&-; echo $?", "behind them"),
    ("cd /proc/1; ls fdinfo 2>&-; echo $?", "behind them"),
    ("rm -f /srv/open/note 2>&-; echo done", "cannot write"),
    ("mkdir -p /srv/open/a/b 2>&-; echo done", "cannot write"),
    ("ln -s $TMPDIR/a /srv/open/a 2>&-; echo done", "cannot write"),
    ("perl -e 'kill HUP => 1'", "signal"),
    ("t=-w; [ $t /srv ]; echo $?", "nothing is writable"),
    ("/usr/bin/findmnt /", "own mounts"),
    ("chage -l root", "password hashes"),
    ("pg_isready -q", ".s.PGSQL.5432"),
    ("getent shadow", "password hashes"),
    ("grep -rs nothing /etc/ssh", "host keys"),
    ("grep -s root /srv/accounts", "password hashes"),
    ("ps -o wchan -p 1", "wait channel"),
    ("ps eww -p 1", "environment"),
    ("grep -s . /proc/sys/kernel/cad_pid", "settings"),
    ("perl -e 'open F, q(>>/srv/open/note)'", "cannot write"),
    ("perl -e 'open F, q(/etc/hosts); flock F, 1'", "flock"),
    ("grep -s . /dev/ptmx", "devices"),
    ("/etc/init.d/nginx status", "bare name"),
];

pub async fn no_refusal_passes_for_an_answer(server: &Server, snow: &Host) {
    for line in TRUE {
        let looked = look(snow, line).await;
        let as_root = server.inside(&format!("set +e; {line}"));
        assert_eq!(text(looked.stdout()).trim(), as_root.trim(), "{line}");
        assert_eq!(notes(&looked), "", "{line}");
    }
    server.inside("ln -s /etc/shadow /srv/accounts");
    for (line, word) in NOTED {
        let looked = look(snow, line).await;
        assert!(notes(&looked).contains(word), "{line}: {looked:?}");
    }
    let looked = look(snow, "pg_isready").await;
    assert!(!notes(&looked).contains("password hashes"), "{looked:?}");
}
