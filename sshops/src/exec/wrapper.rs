//! The shell text around a command.
//!
//! A short bootstrap prints a `ready` marker and runs one line of script, a stage. `sudo` and
//! `login` each start the bootstrap again. A stage that comes on stdin can be of any length, keeps
//! `env` values out of argv, and needs no knowledge of the shell. But sshd takes no stdin until it
//! has started the shell, which costs a round trip, so the first stage goes in the request where it
//! can.

use super::{Program, Spec};
use crate::pool::LoginShell;
use crate::quote::{self, word};

const PAGERS: [&str; 4] = ["PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"];
const LABEL_LENGTH: usize = 1000;
const POSIX: &str = "posix";
/// dropbear drops the connection at a longer one.
pub(super) const MAX_REQUEST: usize = 8900;

/// A script without its comments and indentation. The host reads it a byte at a time.
pub(super) fn compact(script: &str) -> String {
    let lines = script.lines().map(str::trim_start);
    lines
        .filter(|line| !line.is_empty() && !line.starts_with("# ") && *line != "#")
        .collect::<Vec<_>>()
        .join("\n")
}

pub(super) struct Wrapper {
    bootstrap: Bootstrap,
    /// One line for each `ready` marker. The last one runs the command.
    pub stages: Vec<String>,
    /// Nothing in the stages has to stay out of the process list.
    may_show: bool,
}

impl Wrapper {
    /// `needs_session` is for servers that leave a command in the connection's own process group.
    pub fn new(spec: &Spec, nonce: &str, as_root: bool, needs_session: bool) -> Self {
        let pty = spec.pty.is_some();
        let bootstrap = |needs_session| Bootstrap { nonce: nonce.to_owned(), pty, needs_session };
        let again = word(&bootstrap(false).reading());
        let mut stages = Vec::new();
        if as_root {
            let label: String = spec
                .label
                .as_deref()
                .unwrap_or(spec.program.text())
                .chars()
                .take(LABEL_LENGTH)
                .collect();
            let own_shell = spec.login || matches!(spec.program, Program::Shell(_));
            let shell = if own_shell { "${SHELL:-/bin/sh}" } else { "/bin/sh" };
            stages.push(format!(
                "_c={again} _shell={shell} _label={}\n{}",
                word(&label),
                compact(include_str!("sudo.sh"))
            ));
        }
        if spec.login {
            stages.push(format!("_c={again}\n{}", compact(include_str!("login.sh"))));
        }
        stages.push(last_stage(spec));
        let prelude = format!(
            "_mark() {{ printf '\\036{nonce} %s\\037' \"$1\"; \
             }}\n_home=${{SSHOPS_HOME:-$HOME}}\nunset _s SSHOPS_HOME\n"
        );
        let stages =
            stages.iter().map(|stage| quote::printf_line(&format!("{prelude}{stage}"))).collect();
        let may_show = spec.env.is_empty() && !seeks_processes(spec.program.text());
        Self { bootstrap: bootstrap(needs_session && !pty), stages, may_show }
    }

    /// The exec request, after which each stage goes to stdin.
    pub fn request(&self) -> String {
        self.bootstrap.reading()
    }

    /// An exec request that holds the first stage, if that may go into one.
    pub fn request_with_stage(&self, shell: LoginShell) -> Option<String> {
        let stage =
            self.stages.first().filter(|stage| self.may_show && stage.len() < MAX_REQUEST)?;
        Some(self.bootstrap.holding(stage, shell)).filter(|request| request.len() <= MAX_REQUEST)
    }
}

struct Bootstrap {
    nonce: String,
    pty: bool,
    needs_session: bool,
}

impl Bootstrap {
    /// A line that POSIX shells, fish and csh all parse.
    ///
    /// Only a POSIX shell reads three backslashes on each side of the test, and it goes on in the
    /// same process. The others hand over to `sh`, which knows that by its `$0`.
    fn reading(&self) -> String {
        let text = |shell| word(&self.text(shell, "IFS= read -r _s||exit;"));
        let (own, other) = (text(LoginShell::Posix), text(LoginShell::Other));
        format!(r#"test '\\'"\\" = \\\\\\ && eval {own}; exec sh -c {other} sshops"#)
    }

    fn holding(&self, stage: &str, shell: LoginShell) -> String {
        let (stage, text) = (quote::printf_word(stage), self.text(shell, ""));
        match shell {
            LoginShell::Posix => format!("export _s={stage};{text}"),
            LoginShell::Other => format!("exec env _s={stage} sh -c {} sshops", word(&text)),
        }
    }

    /// The command `$_c` is run from this first line, so that errors give its own line numbers.
    fn text(&self, shell: LoginShell, read: &str) -> String {
        let (nonce, stty) = (&self.nonce, if self.pty { "stty -echo -icanon min 1;" } else { "" });
        let (program, kind) = match shell {
            LoginShell::Posix => ("\"$SHELL\"", POSIX),
            LoginShell::Other => ("sh", "other"),
        };
        let text = format!(
            r#"{stty}printf "\036{nonce} ready $$ {kind}\037";{read}eval "$(printf %b "$_s")";eval "$_c" 8>&- 9>&-;exit"#
        );
        if !self.needs_session {
            return text;
        }
        format!(
            r#"_b={};kill -0 -$$ 2>/dev/null||! command -v setsid >/dev/null||exec setsid {program} -c "$_b" "$0";eval "$_b""#,
            word(&text)
        )
    }
}

/// What a `ready` marker says of the shell that printed it.
pub(super) fn login_shell(mark: &str) -> LoginShell {
    if mark.ends_with(POSIX) { LoginShell::Posix } else { LoginShell::Other }
}

/// Such a command would find its own pattern in the wrapper's arguments. `docker ps` is none.
fn seeks_processes(command: &str) -> bool {
    let mut programs = command
        .split([';', '|', '&', '(', '`', '\n'])
        .filter_map(|part| part.split_whitespace().find(|word| *word != "sudo"));
    ["pkill", "pgrep", "killall"].iter().any(|name| command.contains(name))
        || programs.any(|program| program == "ps" || program.ends_with("/ps"))
}

/// Its trap would replace the one that prints the end marker, so it gets a subshell. One that uses
/// `$$` may mean to signal itself, and does without the marker instead.
fn needs_subshell(command: &str) -> bool {
    command.contains("trap ") && command.contains(" EXIT") && !command.contains("$$")
}

fn last_stage(spec: &Spec) -> String {
    let mut lines = Vec::new();
    if let Some(cwd) = &spec.cwd {
        let cwd = quote::path(cwd);
        // dash does not say why cd failed.
        lines.push(format!(
            "cd {cwd} || {{ _mark nocwd; LC_ALL=C ls -d {cwd}/. >/dev/null; exit 1; }}"
        ));
    }
    if let Some(pty) = &spec.pty {
        lines.push(compact(include_str!("terminal.sh")));
        lines.extend(
            PAGERS.iter().filter(|_| !pty.interactive).map(|name| format!("export {name}=cat")),
        );
    }
    lines.extend(spec.env.iter().map(|(name, value)| format!("export {name}={}", word(value))));
    if let Some(directory) = spec.askpass.as_deref().map(word) {
        lines.push(format!("export SUDO_ASKPASS={directory}/askpass PATH={directory}:\"$PATH\""));
        // A full path or a new PATH misses our stand-in. sudo then needs DISPLAY to use the helper.
        lines.push("export DISPLAY=\"${DISPLAY-}\"".to_owned());
    }
    lines.push(format!("_c={}", word(spec.program.text())));
    if matches!(spec.program, Program::Shell(_)) {
        lines.push(r#"[ "$0" != sshops ] || _u=$_c _c='"$SHELL" -c "$_u"'"#.to_owned());
    }
    let subshell = matches!(spec.program, Program::Shell(_)) && needs_subshell(spec.program.text());
    lines.push(format!("_sub={}", if subshell { "1" } else { "${ZSH_VERSION-}" }));
    lines.push(compact(include_str!("run.sh")));
    lines.join("\n")
}
