//! The text that makes an interactive shell report each prompt, and that runs a command there.

use std::sync::LazyLock;

use regex::Regex;

use crate::exec::EXEC_LOGIN_SHELL;
use crate::quote;
use crate::script::compact;
use crate::util::built_in;

/// Typed into a POSIX shell that has read no start-up file, and so is the one that reads it. Each
/// part is parsed only when the last has run.
pub(super) const SET_UP: &str = " eval \"$SSHOPS_STARTUP\"; eval \"$_sshops_hooks\"\n";
const KNOWN: [&str; 8] = ["ash", "bash", "dash", "fish", "ksh", "mksh", "sh", "zsh"];
/// BusyBox's line editor takes 1,024 characters, and a terminal without one 4,095.
const LINE: usize = 500;

static SETS_ERREXIT: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?m)(^|[;&{\s])set\s+(-[a-zA-Z]*e|-o\s+errexit)"));

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Fish,
    /// bash and zsh, which can catch a failure under `set -e`.
    WithErrorTrap,
    Plain,
}

impl Kind {
    pub fn named(name: &str) -> Self {
        match name {
            "fish" => Self::Fish,
            "bash" | "zsh" => Self::WithErrorTrap,
            _ => Self::Plain,
        }
    }

    /// Whether `command` could end the shell by failing, unless it runs in a subshell.
    pub fn needs_subshell(self, command: &str) -> bool {
        self == Self::Plain && SETS_ERREXIT.is_match(command)
    }

    /// What to type so that `command` runs as one unit. It travels as printable ASCII, so neither
    /// a tab, a line editor's key nor an open quote can act on the shell.
    pub fn line(self, command: &str) -> String {
        let word = quote::printf_word(&quote::printf_line(command));
        let parts = word.as_bytes()[1..word.len() - 1].chunks(LINE);
        let parts: Vec<_> = parts.map(String::from_utf8_lossy).collect();
        match self {
            // Its editor takes a line of any length.
            Self::Fish => format!(
                " set _sshops_text (printf %b {word} | string collect); _sshops_begin; eval \
                 \"$_sshops_text\"; _sshops_end\n"
            ),
            _ => {
                let run = match self.needs_subshell(command) {
                    true => r#"(eval "$_sshops_text")"#,
                    false => r#"eval "$_sshops_text""#,
                };
                format!(
                    " {{ _sshops_status=$?; _sshops_text=$(printf %b '{}'); _sshops_begin; }} \
                     2>/dev/null; {run}; {{ _sshops_end; }} 2>/dev/null\n",
                    parts.join("'\\\n'")
                )
            }
        }
    }
}

pub(super) fn is_known(command: &str) -> bool {
    KNOWN.contains(&command.trim())
}

/// Starts `shell`, or the user's as a login shell, after a marker that says whether to type [`SET_UP`].
pub(super) fn start_line(shell: Option<&str>, nonce: &str) -> String {
    let script = |text: &str| quote::word(&compact(text).replace("NONCE", nonce));
    let gate = include_str!("gate.sh");
    let in_shell = |name: &str, hooks| {
        format!("[ -z \"${{{name}_VERSION-}}\" ] || eval {}", quote::word(&compact(hooks)))
    };
    let hooks = [
        gate,
        include_str!("hooks.sh"),
        &in_shell("BASH", include_str!("hooks.bash")),
        &in_shell("ZSH", include_str!("hooks.zsh")),
        "_sshops_mark \"kind $_sshops_kind\"; unset _sshops_hooks; { _sshops_end; } 2>/dev/null",
    ];
    let variables = [
        ("program", shell.map_or("$SHELL", str::trim).to_owned()),
        ("login", if shell.is_none() { "-l" } else { "" }.to_owned()),
        ("startup", script(include_str!("startup.sh"))),
        ("hooks", script(&hooks.join("\n"))),
        ("fish_hooks", script(include_str!("hooks.fish"))),
        ("fish_gate", script(&format!("{gate}\n_sshops_gate_apart \"$@\""))),
    ];
    let variables = String::from_iter(variables.map(|(name, value)| format!("_{name}={value};")));
    let launch = compact(include_str!("launch.sh"));
    format!("{variables}{}\n{EXEC_LOGIN_SHELL}", launch.replace("NONCE", nonce))
}
