//! Hundreds of commands give the same through sshops as through `ssh`, in each shell.

use std::process::{Command, Stdio};

use crate::support::*;

/// None of these leaves anything to chance, or keeps `ssh` waiting.
const POSIX: &[&str] = &[
    // The shell itself.
    "echo $0 $# \"$@\" $?",
    "echo $-",
    "umask; pwd",
    // zsh holds a pipe for a moment after each fork.
    "sh -c 'until grep -q sleeping /proc/$PPID/status; do :; done; ls /proc/$PPID/fd'; :",
    "jobs; wait; echo \"[$!]\"",
    "trap",
    "env | grep -v -e ^_= -e ^SSH_ -e ^SHLVL -e ^COLD= | sort",
    "grep -e SigIgn -e SigBlk /proc/self/status",
    "echo ${_s-none} ${_home-none}; command -v _mark",
    "no-such-program",
    "true\n\nno-such-program",
    "/",
    "cd /nowhere",
    "echo ${unset?is missing}; echo after",
    "echo 'open",
    "echo before\nif",
    "# only a comment",
    "echo a # b",
    "echo a \\",
    "f() { echo in; return 3; }; f",
    "x=1; unset x; echo \"${x-gone}\"",
    "readonly r=1; echo $r",
    "IFS=:; set -- a:b; echo $1",
    "PATH=; echo still",
    "echo *; echo ~ | grep -c home",
    "printf 'a\\000b\\377\\036c\\037'; printf '\\036' >&2",
    "read line; echo \"$? [$line]\"",
    "cat; cat",
    "seq 30000; seq 30000 >&2",
    "yes | head -n 1",
    // Exit statuses.
    "false",
    "! true",
    "exit",
    "false; exit",
    "exit 255",
    "exit 256",
    "(exit 9)",
    "false | true",
    "true && false || exit 4",
    // exec.
    "exec echo replaced",
    "exec false",
    "exec no-such-program",
    "exec >log 2>&1; echo private; echo more >&2",
    "exec >&2; echo moved",
    "exec 2>&1; echo moved >&2",
    "exec >&-; exit 3",
    "exec >&- 2>&-; sleep 0.1; exit 4",
    "exec <&-; echo fine",
    "exec 3>&1 >log; echo kept >&3; echo hidden; cat log >&3",
    // Options.
    "set -e; false; echo no",
    "set -e; false || true; echo yes",
    "set -e; (false); echo no",
    "set -e; ! true; echo yes",
    "set -e; f() { false; echo no; }; f",
    "set -e; false && true",
    "set -u; echo $unset; echo no",
    "set -x; echo traced",
    "set -x; x=$(echo sub); exit 3",
    "set -eux; echo a; false; echo no",
    "set -eux\necho a\necho b",
    "set -x; set +x; echo quiet",
    "set -f; echo *",
    "set -C; echo a >|c; cat c",
    "set -a; v=1; printenv v",
    // Traps.
    "trap 'echo bye' EXIT; echo hi",
    "trap 'echo bye' 0; exit 5",
    "trap 'echo $?' EXIT; false",
    "trap 'exit 7' EXIT",
    "trap 'echo no' EXIT; trap - EXIT",
    "trap 'echo no' EXIT; exec echo replaced",
    "trap 'echo outer' EXIT; (trap 'echo inner' EXIT; :)",
    "set -e; trap 'echo cleaned' EXIT; false",
    "trap 'rm -f t.$$; echo removed' EXIT; touch t.$$",
    "trap 'echo bye' EXIT; trap 'exit 1' TERM; kill $$; echo no",
    // Here-documents.
    "cat <<END\na $((1 + 1))\nEND",
    "cat <<'END'\n$a \\n `b` !c\nEND\necho after",
    "cat <<-END\n\tindented\n\tEND",
    "cat <<A; cat <<B\na\nA\nb\nB",
    "cat <<END >&2\né世\nEND",
    "while read x; do echo \"<$x>\"; done <<END\n1\n2\nEND",
    "sh <<END\nexit 6\nEND",
    // Daemons.
    "sleep 300 >/dev/null 2>&1 </dev/null & echo started",
    "(sleep 300; :) >/dev/null 2>&1 </dev/null & echo started",
    "trap 'rm -f t.$$' EXIT; (sleep 300; :) >/dev/null 2>&1 </dev/null & echo started",
    "{ while :; do sleep 300; done; } >/dev/null 2>&1 & exit 3",
    "nohup sleep 300 >/dev/null 2>&1 & echo started",
    "setsid sleep 300 >/dev/null 2>&1 & exit 0",
    "exec >/dev/null 2>&1; (sleep 300; :) & exit 2",
    "(exit 3) & wait $!",
    "echo a & wait; echo b",
];

const FISH: &[&str] = &[
    "set x a b; count $x; count $argv",
    "function f; return 3; end; f",
    "function bye --on-event fish_exit; echo bye; end; echo hi",
    "echo (echo sub); and false; or exit 4",
    "exec echo replaced",
    "begin; echo a >&7; end 7>f; cat f",
    "sleep 300 >/dev/null 2>&1 &; disown; echo started",
    "kill -TERM $fish_pid; sleep 5",
    "no-such-program",
    "echo 'open",
    "echo a\necho b >&2\nexit 5",
];

const CSH: &[&str] = &[
    "set x = (a b); echo $#x $#argv",
    "cat <<END\na\nEND",
    "exec echo replaced",
    "set echo; echo traced",
    "(sleep 300 >& /dev/null &) >& /dev/null; echo started",
    "kill -KILL $$",
    "no-such-program",
    "echo $unset",
    "echo a\nsh -c 'echo b >&2'\nexit 5",
];

fn descriptor_commands() -> impl Iterator<Item = String> {
    let templates = [
        "exec N>a; echo data >&N; wc -c <a",
        "rm -f f; exec N>>f; echo data >&N; trap 'cat f' EXIT; exit 0",
        "echo in >b; exec N<b; cat <&N",
        "exec N>&1; echo copied >&N",
        "exec N>&-; echo fine",
        "ls /proc/self/fd/N >/dev/null 2>&1 && echo open || echo closed",
        "exec N>lock; flock -n N; flock -n lock true || echo held",
        "{ echo data >&N; } N>c; cat c",
        "exec N>&2; (echo sub >&N)",
    ];
    (3..=20).flat_map(move |n| templates.map(|template| template.replace('N', &n.to_string())))
}

fn signal_commands() -> impl Iterator<Item = String> {
    let templates = [
        "echo before; kill -NAME $$; sleep 5; echo after",
        "trap 'echo caught' NAME; kill -NAME $$; echo after",
        "trap '' NAME; kill -NAME $$; echo after",
        "trap 'exit 9' NAME; kill -NAME $$; echo after",
        "exec sh -c 'kill -NAME $$'",
    ];
    let names = ["HUP", "TERM", "USR1", "USR2", "ALRM"];
    let commands =
        names.into_iter().flat_map(move |name| templates.map(|it| it.replace("NAME", name)));
    commands.chain(["kill -KILL $$", "kill -BUS $$", "kill -TERM 0; sleep 5"].map(String::from))
}

/// `ssh` through a master of the test's own, so that hundreds of commands are quick.
struct Ssh<'a>(&'a Server, std::process::Child);

impl<'a> Ssh<'a> {
    fn command(server: &Server) -> Command {
        let mut ssh = server.command("ssh");
        ssh.arg("-F").arg(server.config()).arg("-S").arg(server.dir().join("master"));
        ssh.stdin(Stdio::null());
        ssh
    }

    fn start(server: &'a Server) -> Self {
        let ssh = Self(server, Self::command(server).args(["-MN", "snow"]).spawn().unwrap());
        sshops_testkit::eventually("the master listens", || server.dir().join("master").exists());
        ssh
    }

    fn run(&self, command: &str) -> (Vec<u8>, Vec<u8>, Option<i32>) {
        let ssh = Self::command(self.0);
        let mut limited = self.0.command("timeout");
        limited.arg("30").arg(ssh.get_program()).args(ssh.get_args()).stdin(Stdio::null());
        let out = limited.args(["snow", "--", command]).output().unwrap();
        (out.stdout, out.stderr, out.status.code())
    }
}

impl Drop for Ssh<'_> {
    fn drop(&mut self) {
        let _ = self.1.kill().and_then(|()| self.1.wait());
    }
}

/// Evens out what docs/commands.md lists as different: in bash and zsh, the traces of `eval`.
fn evened(shell: &str, stderr: &[u8]) -> String {
    let stderr = text(stderr);
    match shell {
        "bash" => stderr
            .replace("bash: eval: ", "bash: -c: ")
            .split_inclusive('\n')
            .map(|line| line.trim_start_matches('+'))
            .collect(),
        "zsh" => stderr.replace("(eval)", "zsh"),
        _ => stderr,
    }
}

async fn compare(shell: &str, commands: Vec<String>) {
    let server = start!(Server::builder().shell(shell));
    let (snow, ssh) = (snow(&server).await, Ssh::start(&server));
    let mut differences = Vec::new();
    for command in commands {
        let (stdout, stderr, code) = ssh.run(&command);
        let expected = (stdout.escape_ascii().to_string(), evened(shell, &stderr), code);
        // With a variable, the command waits for the shell, as the first on a connection does.
        for run in [snow.shell(&command), snow.shell(&command).env("COLD", "1")] {
            let out = run.timeout(LONG).await.unwrap();
            let code = match out.status() {
                Status::Signalled(_) => Some(255),
                status => status.code().map(|code| code as i32),
            };
            let got = (out.stdout().escape_ascii().to_string(), evened(shell, out.stderr()), code);
            if got != expected || out.left_open() {
                differences
                    .push(format!("{command:?}\n     ssh {expected:.300?}\n  sshops {got:.300?}"));
                break;
            }
        }
    }
    assert!(differences.is_empty(), "{shell}:\n{}", differences.join("\n"));
}

fn owned(commands: &[&str]) -> Vec<String> {
    commands.iter().map(|command| command.to_string()).collect()
}

fn is_comparable(shell: &str, command: &str) -> bool {
    match shell {
        // These two leave a copy of their output in a background shell, and `ssh` waits for it.
        "mksh" => !(command.contains("300;") && command.contains('&')),
        // In the C locale it also refuses any text but ASCII.
        "yash" => !command.contains("sleep 300") && command.is_ascii(),
        _ => true,
    }
}

macro_rules! posix_shells {
    ($($shell:ident),*) => {$(
        #[tokio::test]
        async fn $shell() {
            let generated = descriptor_commands().chain(signal_commands());
            let commands = owned(POSIX).into_iter().chain(generated);
            let shell = stringify!($shell);
            compare(shell, commands.filter(|command| is_comparable(shell, command)).collect()).await;
        }
    )*};
}

posix_shells!(bash, dash, zsh, busybox, mksh, yash);

/// What is not their syntax must fail in the same way.
fn foreign_commands() -> impl Iterator<Item = String> {
    // These show process ids or ports, or leave a process that keeps `ssh` waiting.
    let varying =
        ["300", "$$", "env |", "SigIgn", "& wait", "set -u; echo $unset", "set -x; e", "set -x; s"];
    let comparable = move |command: &String| !varying.iter().any(|it| command.contains(it));
    owned(POSIX).into_iter().chain(descriptor_commands().step_by(4)).filter(comparable)
}

#[tokio::test]
async fn fish() {
    compare("fish", owned(FISH).into_iter().chain(foreign_commands()).collect()).await;
}

#[tokio::test]
async fn tcsh() {
    compare("tcsh", owned(CSH).into_iter().chain(foreign_commands()).collect()).await;
}

#[tokio::test]
async fn nushell() {
    let commands =
        ["[1 2] | to json", "print -e no; exit 5", "^sh -c 'exit 3'", "exec echo a", "echo 'open"];
    compare("nu", owned(&commands)).await;
}

#[tokio::test]
async fn xonsh() {
    compare("xonsh", owned(&["for i in 'ab':\n  echo @(i) $USER", "exec sh -c 'exit 3'"])).await;
}

#[tokio::test]
async fn elvish() {
    let commands = ["echo [a b] $E:USER", "exit 5", "sh -c 'exit 3'", "exec echo a", "echo 'open"];
    compare("elvish", owned(&commands)).await;
}
