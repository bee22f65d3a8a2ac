//! The shell text in front of a command. `docs/architecture.md` has a transcript.
//!
//! A short bootstrap prints a `ready` marker and runs a piece of script, a stage. `sudo` and
//! `login` each start one again. A stage that comes on stdin can be of any length, keeps
//! `env` values out of argv, and needs no knowledge of the shell. But sshd takes no stdin until it
//! has started the shell, which costs a round trip, so the first stage goes in the request where it
//! can.
//!
//! Nothing of the wrapper stays behind while the command runs: no descriptor, trap or process.

use super::approach::{Approach, Entry, FILLER};
use super::bootstrap::Bootstrap;
use super::elevation::Elevation;
use super::guess;
use super::hop::Hop;
use super::shell::Dialect;
use super::spec::{Program, Spec};
use crate::pool::Purpose;
use crate::quote::{self, word};
use crate::script::compact;

const PAGERS: [&str; 4] = ["PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"];
pub(crate) const LABEL_LENGTH: usize = 1000;
/// dropbear drops the connection at a longer one.
pub(super) const MAX_REQUEST: usize = 8900;
/// Where there is no `stty`, a terminal stays in line mode and cuts long lines. So there a long
/// stage comes in parts, behind a stage that joins them.
const TERMINAL_LINE: usize = 1000;
const JOIN_PARTS: &str = r#"_s=;until IFS= read -r _p||exit;[ "$_p" = . ];do _s=$_s${_p#+};done;unset _p;eval "$(printf %b "$_s")""#;
/// Another user may be shut out of the login user's home, and many programs fail in such a place.
pub(crate) const ENTER_SOME_DIRECTORY: &str = r#"{ cd "$PWD"||cd||cd /;} 2>/dev/null"#;
/// elvish has no `-l`, and no profile either.
pub(crate) const EXEC_LOGIN_SHELL: &str =
    r#"case $SHELL in */elvish) exec "$SHELL";; esac;exec "$SHELL" -l"#;

/// Runs `$_c` in `$SHELL` as a login shell.
pub(crate) fn login_script() -> String {
    compact(include_str!("login.sh"))
}

pub(super) struct Wrapper {
    bootstrap: Bootstrap,
    /// One for each `ready` marker. The last one starts the command.
    stages: Vec<String>,
    /// Nothing in the stages has to stay out of the process list.
    may_show: bool,
    /// The index of the stage that starts a login shell, whose profile may read its input.
    login_stage: Option<usize>,
    /// Sets `$_user`, and as arguments those of the `sh` that this user is to run.
    pub elevation_variables: String,
}

impl Wrapper {
    /// `elevation` is that of the sudo on the host. `needs_session` is for servers that leave a
    /// command in the connection's own process group.
    pub fn new(
        spec: &Spec,
        nonce: &str,
        (elevation, hop): (Option<&Elevation>, Option<&Hop>),
        approach: Approach,
        needs_session: bool,
    ) -> Self {
        let entry = approach.entry;
        let pty = spec.pty.is_some();
        let inner = Bootstrap {
            nonce: nonce.to_owned(),
            entry,
            pty,
            skips_filler: spec.login,
            needs_session: false,
            outlives_client: false,
        };
        let (mut stages, mut elevation_variables) = (Vec::new(), String::new());
        if let Some(Elevation { user }) = elevation {
            let label = spec.label.as_deref().unwrap_or(spec.program.text());
            let place = spec.cwd.as_ref().map(|cwd| format!("in {cwd}: ")).unwrap_or_default();
            let place = hop.map_or(place.clone(), |hop| format!("in {}: {place}", hop.container));
            let cut = if label.chars().count() > LABEL_LENGTH { " [cut]" } else { "" };
            let label = format!("{place}{label:.LABEL_LENGTH$}{cut}");
            let own_shell =
                spec.login || matches!(spec.program, Program::Shell(_) | Program::LoginShell);
            let shell = if own_shell { "${SHELL:-/bin/sh}" } else { "/bin/sh" };
            // These words are the line in sudo's log, so they are few, and the label is for its reader.
            elevation_variables = format!(
                r#"_user={};set -- -c {} sshops {} "{shell}" "$_home""#,
                word(user),
                word(&inner.after_sudo()),
                word(&label)
            );
            stages.push(format!("{elevation_variables}\n{}", compact(include_str!("elevate.sh"))));
        }
        let outside = stages.len();
        let login_stage = spec.login.then_some(outside + usize::from(hop.is_some()));
        let inner = Bootstrap { entry: if hop.is_some() { Entry::Direct } else { entry }, ..inner };
        if spec.login {
            let again = word(&inner.reading());
            stages.push(format!("export SSHOPS_HOME=\"$_home\";_c={again}\n{}", login_script()));
        }
        let hidden = matches!(spec.program, Program::Shell(_) | Program::Posix(_))
            && guess::seeks_processes(spec.program.text());
        let is_other_user = elevation.and_then(Elevation::other_user).is_some();
        // A container has a directory of its own to start in, whatever became of the home.
        let starts_at_home = !is_other_user && hop.is_none();
        stages.push(last_stage(spec, hidden, (is_other_user, starts_at_home), inner.entry));
        // An empty HOME must not turn ~/x into /x.
        let prelude = format!(
            r#"_mark() {{ printf "\036{nonce} %s\037" "$1"; }};_home=${{SSHOPS_HOME:-${{HOME:-/nonexistent}}}};unset _s SSHOPS_HOME;"#
        );
        let bootstrap = Bootstrap {
            // Without exec, the login shell stays and leads the process group.
            needs_session: (needs_session || matches!(entry, Entry::Sh | Entry::ShOnPath)) && !pty,
            skips_filler: approach.feeds_rc,
            outlives_client: spec.purpose == Purpose::Control,
            entry,
            ..inner
        };
        let mut stages =
            Vec::from_iter(stages.into_iter().map(|stage| format!("{prelude}{stage}")));
        let may_show = spec.env.is_empty() && !hidden;
        if let Some(hop) = hop {
            // Among the engine's arguments, the command costs no round trip of its own.
            let is_plain = may_show && !spec.login && !pty;
            let last = stages.pop_if(|stage| is_plain && stage.len() < MAX_REQUEST);
            let text = bootstrap.in_container(&hop.environment(), last.as_deref());
            let user = spec.elevation.as_ref().map(|elevation| &*elevation.user);
            // Under our name the shell hands the command to $SHELL, as an argument.
            let name = if hidden { "sh" } else { "sshops" };
            let starter = hop.starter(user, pty);
            stages.insert(outside, format!("exec {starter} {name} {}", word(&text)));
        } else if let Some(stage) = stages.get_mut(1).filter(|_| elevation.is_some()) {
            // Through the user's shell, what its rc files print comes before the start.
            let is_for_shell = matches!(spec.program, Program::Shell(_)) && !spec.login;
            let handed_on = is_for_shell.then(|| bootstrap.handing_on(stage)).flatten();
            let rest = handed_on.as_ref().unwrap_or(stage);
            *stage = format!(r#"export SHELL="$2" SSHOPS_HOME="$3";set --;{rest}"#);
        }
        Self { bootstrap, stages, may_show, login_stage, elevation_variables }
    }

    /// The exec request, after which each stage goes to stdin.
    pub fn request(&self) -> String {
        self.bootstrap.reading()
    }

    /// An exec request that holds the first stage, if that may go into one. POSIX shells, fish
    /// and csh all take the one for [`Dialect::Other`].
    pub fn request_with_stage(&self, dialect: Dialect) -> Option<String> {
        let stage =
            self.stages.first().filter(|stage| self.may_show && stage.len() < MAX_REQUEST)?;
        Some(self.bootstrap.holding(stage, dialect)).filter(|request| request.len() <= MAX_REQUEST)
    }

    /// The line for stdin that answers the `ready` marker with this index.
    pub fn stage_line(&self, index: usize) -> Option<String> {
        let line = quote::printf_line(self.stages.get(index)?);
        if !self.bootstrap.pty || line.len() <= TERMINAL_LINE {
            return Some(line + "\n");
        }
        let parts = line.as_bytes().chunks(TERMINAL_LINE).map(String::from_utf8_lossy);
        let parts = String::from_iter(parts.map(|part| format!("+{part}\n")));
        Some(format!("{}\n{parts}.\n", quote::printf_line(JOIN_PARTS)))
    }

    /// What follows the stage with this index on stdin.
    pub fn filler_after(&self, index: usize) -> Option<&'static str> {
        (self.login_stage == Some(index)).then_some(FILLER)
    }

    pub fn has_stage(&self, index: usize) -> bool {
        index < self.stages.len()
    }

    pub fn is_last(&self, index: usize) -> bool {
        index + 1 == self.stages.len()
    }
}

/// `hidden` keeps the command out of argv.
fn last_stage(
    spec: &Spec,
    hidden: bool,
    (is_other_user, starts_at_home): (bool, bool),
    entry: Entry,
) -> String {
    let mut steps = Vec::from_iter(is_other_user.then(|| ENTER_SOME_DIRECTORY.to_owned()));
    if let Some(cwd) = spec.cwd.as_deref().map(quote::path) {
        // dash does not say why cd failed.
        steps.push(format!(
            "cd {cwd} || {{ _mark nocwd; LC_ALL=C ls -d {cwd}/. >/dev/null; exit 1; }}"
        ));
    }
    if let Some(pty) = &spec.pty {
        steps.push("stty echo icanon".to_owned());
        steps.extend(
            PAGERS.iter().filter(|_| !pty.interactive).map(|name| format!("export {name}=cat")),
        );
    }
    steps.extend(spec.env.iter().map(|(name, value)| format!("export {name}={}", word(value))));
    if let Some(directory) = spec.askpass.as_deref().map(word) {
        steps.push(format!("export SUDO_ASKPASS={directory}/askpass PATH={directory}:\"$PATH\""));
        // A full path or a new PATH misses our stand-in. With DISPLAY and no terminal, sudo uses the
        // helper all the same.
        steps.extend((!spec.is_terminal).then(|| "export DISPLAY=\"${DISPLAY-}\"".to_owned()));
    }
    steps.push("_mark errors >&2;_mark start".to_owned());
    if let Program::Script(line) = &spec.program {
        steps.push(line.clone());
        return steps.join(";");
    }
    if matches!(spec.program, Program::LoginShell) {
        steps.push(EXEC_LOGIN_SHELL.to_owned());
        return steps.join(";");
    }
    if spec.cwd.is_none() && starts_at_home {
        // sshd's own warning was dropped with the noise.
        steps.push(
            r#"[ -d "$_home" ]||printf "sshops: the home directory %s is missing, so this runs in %s\n" "$_home" "$PWD" >&2"#
                .to_owned(),
        );
    }
    steps.push(format!("unset -f _mark;unset _home _b;_c={}", word(spec.program.text())));
    if entry == Entry::Confined {
        // A restricted shell refuses exec.
        return steps.join(";");
    }
    if let Some(program) = spec.executable.as_deref().map(word) {
        // So that signals and their exit status are the program's own.
        steps.push(format!(
            r#"case $(command -v {program} 2>/dev/null) in */*) _c="exec $_c";; esac"#
        ));
    }
    let is_shell = matches!(spec.program, Program::Shell(_));
    if is_shell {
        steps.push(r#"[ "$0" != sshops ]||exec "$SHELL" -c "$_c""#.to_owned());
    }
    if spec.pty.is_some() {
        // Ctrl-C reaches this shell too, which must outlive a program that handles the key itself,
        // such as psql. bash does that unasked.
        steps.push(
            r#"[ "${BASH_VERSION-}" ]||trap 'case $? in 130|131) exit $?;; esac' INT QUIT"#
                .to_owned(),
        );
    } else if is_shell && !hidden && !spec.login {
        // bash and zsh keep their functions and options by using eval. A shell that has read no rc
        // file has nothing to lose, and starts again exactly as sshd would start it. Given a name
        // for $0, BusyBox would word its messages differently. The shells that have a help builtin,
        // as it has, also have exec -a.
        steps.push(r#"[ "${BASH_VERSION-}${ZSH_VERSION-}" ]||{ ! PATH=/dev/null command -v help >/dev/null||exec -a "$0" "$SHELL" -c "$_c";exec "$SHELL" -c "$_c" "$0";}"#.to_owned());
    }
    steps.join(";")
}
