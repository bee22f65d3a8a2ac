//! The text that makes an interactive shell report each prompt, and that runs a command there.

use std::sync::LazyLock;

use regex::Regex;

use crate::exec::{EXEC_LOGIN_SHELL, compact};
use crate::quote;

/// Typed once the shell starts. fish and POSIX shells both read it.
pub(super) const INSTALL_HOOKS: &str =
    " test -n \"$FISH_VERSION\" && eval \"$SSHOPS_FISH\" || eval \"$SSHOPS_POSIX\"\r";
const KNOWN: [&str; 8] = ["ash", "bash", "dash", "fish", "ksh", "mksh", "sh", "zsh"];
/// BusyBox's line editor takes 1,024 characters, and a terminal without one 4,095.
const LINE: usize = 500;

static SETS_ERREXIT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?m)(^|[;&{\s])set\s+(-[a-zA-Z]*e|-o\s+errexit)").ok());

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
        self == Self::Plain && SETS_ERREXIT.as_ref().is_some_and(|regex| regex.is_match(command))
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
                " set _sshops_status $status; set _sshops_text (printf %b {word} | string \
                 collect); _sshops_begin; eval \"$_sshops_text\"\r"
            ),
            _ => {
                let run = match self.needs_subshell(command) {
                    true => r#"(eval "$_sshops_text")"#,
                    false => r#"eval "$_sshops_text""#,
                };
                format!(
                    " {{ _sshops_status=$?; _sshops_text=$(printf %b '{}'); _sshops_begin; }} \
                     2>/dev/null; {run}; {{ _sshops_end; }} 3>&2 2>/dev/null\r",
                    parts.join("'\\\r'")
                )
            }
        }
    }
}

pub(super) fn is_known(command: &str) -> bool {
    KNOWN.contains(&command.trim())
}

/// The variables that [`INSTALL_HOOKS`] reads.
pub(super) fn hook_variables(nonce: &str) -> [(String, String); 2] {
    [("SSHOPS_POSIX", include_str!("hooks.sh")), ("SSHOPS_FISH", include_str!("hooks.fish"))]
        .map(|(name, script)| (name.to_owned(), compact(script).replace("NONCE", nonce)))
}

/// Starts `shell`, or the user's as a login shell, after a marker that says whether it takes hooks.
pub(super) fn start_line(shell: Option<&str>, nonce: &str) -> String {
    let exec = shell.map_or(EXEC_LOGIN_SHELL.to_owned(), |name| format!("exec {name}"));
    let shell = shell.map_or("\"$SHELL\"", str::trim);
    format!(
        "_k=other; case /{shell} in */{}) _k=known;; esac; printf '\\036{nonce} shell %s\\037' $_k; \
         export HISTFILE=/dev/null; {exec}",
        KNOWN.join("|*/")
    )
}
