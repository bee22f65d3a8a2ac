//! The shell text around a command.
//!
//! The exec request holds only a short bootstrap, which prints a `ready` marker and reads one line
//! of script from stdin. So no shell has to parse quoting meant for another, dropbear's limit of
//! 9,000 bytes does not apply, `env` values stay out of argv, and `pkill -f` in a command does not
//! hit its own wrapper. `sudo` and `login` each start the bootstrap again.

use super::{Program, Spec};
use crate::quote::{self, word};

const PAGERS: [&str; 4] = ["PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"];
const LABEL_LENGTH: usize = 1000;

/// A script without its comments and indentation. The host reads it a byte at a time.
pub(super) fn compact(script: &str) -> String {
    let lines = script.lines().map(str::trim_start);
    lines
        .filter(|line| !line.is_empty() && !line.starts_with("# ") && *line != "#")
        .collect::<Vec<_>>()
        .join("\n")
}

pub(super) struct Wrapper {
    /// The exec request.
    pub bootstrap: String,
    /// One line for each `ready` marker. The last one runs the command.
    pub stages: Vec<String>,
}

impl Wrapper {
    /// `needs_session` is for servers that leave a command in the connection's own process group.
    pub fn new(spec: &Spec, nonce: &str, as_root: bool, needs_session: bool) -> Self {
        let pty = spec.pty.is_some();
        let again = word(&bootstrap(nonce, pty, false));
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
            "_mark() {{ printf '\\036{nonce} %s\\037' \"$1\"; }}\n_home=${{SSHOPS_HOME:-$HOME}}\nunset _s SSHOPS_HOME\n"
        );
        let stages =
            stages.iter().map(|stage| quote::printf_line(&format!("{prelude}{stage}"))).collect();
        Self { bootstrap: bootstrap(nonce, pty, needs_session && !pty), stages }
    }
}

/// A line that POSIX shells, fish and csh all parse.
///
/// Only a POSIX shell reads three backslashes on each side of the test, and it goes on in the same
/// process. The others hand over to `sh`, which knows that by its `$0`.
fn bootstrap(nonce: &str, pty: bool, needs_session: bool) -> String {
    let stty = if pty { "stty -echo -icanon min 1;" } else { "" };
    let read = format!(
        r#"{stty}printf "\036{nonce} ready $$\037";IFS= read -r _s&&eval "$(printf %b "$_s")";exit"#
    );
    let start = |shell: &str| match needs_session {
        true => word(&format!(
            r#"_s={};kill -0 -$$ 2>/dev/null||! command -v setsid >/dev/null||exec setsid {shell} -c "$_s" "$0";eval "$_s""#,
            word(&read)
        )),
        false => word(&read),
    };
    format!(
        r#"test '\\'"\\" = \\\\\\ && eval {}; exec sh -c {} sshops"#,
        start("\"$SHELL\""),
        start("sh")
    )
}

fn last_stage(spec: &Spec) -> String {
    let mut lines = Vec::new();
    if let Some(cwd) = &spec.cwd {
        lines.push(format!("cd {} || {{ _mark nocwd; exit 1; }}", quote::path(cwd)));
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
        if spec.label.as_deref().unwrap_or(spec.program.text()).contains("/sudo") {
            // A full path misses our stand-in. sudo then uses the helper only if DISPLAY is set.
            lines.push("export DISPLAY=\"${DISPLAY-}\"".to_owned());
        }
    }
    lines.push(format!("_c={}", word(spec.program.text())));
    if matches!(spec.program, Program::Shell(_)) {
        lines.push(r#"[ "$0" != sshops ] || _u=$_c _c='"$SHELL" -c "$_u"'"#.to_owned());
    }
    lines.push(compact(include_str!("run.sh")));
    lines.join("\n")
}
