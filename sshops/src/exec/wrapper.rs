//! The shell text in front of a command. `docs/architecture.md` has a transcript.
//!
//! A short bootstrap prints a `ready` marker and runs a piece of script, a stage. `sudo` and
//! `login` each start the bootstrap again. A stage that comes on stdin can be of any length, keeps
//! `env` values out of argv, and needs no knowledge of the shell. But sshd takes no stdin until it
//! has started the shell, which costs a round trip, so the first stage goes in the request where it
//! can.
//!
//! Nothing of the wrapper stays behind while the command runs: no descriptor, trap or process.

use super::elevation::Elevation;
use super::guess;
use super::shell::Dialect;
use super::spec::{Program, Spec};
use crate::pool::Purpose;
use crate::quote::{self, word};

const PAGERS: [&str; 4] = ["PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"];
const LABEL_LENGTH: usize = 1000;
const POSIX: &str = "posix";
/// dropbear drops the connection at a longer one.
pub(super) const MAX_REQUEST: usize = 8900;
/// The last words of the request. A stage that does not `exec` leaves the command in `$_c`. It runs
/// from the request's first line, so that the shell's messages give the command's own line numbers.
const RUN: &str = r#"eval "$_c""#;
/// Another user may be shut out of the login user's home, and many programs fail in such a place.
pub(crate) const ENTER_SOME_DIRECTORY: &str = r#"{ cd "$PWD"||cd||cd /;} 2>/dev/null"#;
const DECODE: &str = r#"_c=false;eval "$(printf %b "$_s")""#;

/// A script without its comments and indentation. The host may read it a byte at a time.
pub(crate) fn compact(script: &str) -> String {
    let lines = script.lines().map(str::trim_start);
    lines
        .filter(|line| !line.is_empty() && !line.starts_with("# ") && *line != "#")
        .collect::<Vec<_>>()
        .join("\n")
}

pub(super) struct Wrapper {
    bootstrap: Bootstrap,
    /// One for each `ready` marker. The last one starts the command.
    stages: Vec<String>,
    /// Nothing in the stages has to stay out of the process list.
    may_show: bool,
    /// Sets the variables that `elevate.sh` reads.
    pub elevation_variables: String,
}

impl Wrapper {
    /// `needs_session` is for servers that leave a command in the connection's own process group.
    pub fn new(
        spec: &Spec,
        nonce: &str,
        elevation: Option<&Elevation>,
        needs_session: bool,
    ) -> Self {
        let pty = spec.pty.is_some();
        let inner = Bootstrap {
            nonce: nonce.to_owned(),
            pty,
            needs_session: false,
            outlives_client: false,
        };
        let again = word(&inner.reading());
        let (mut stages, mut elevation_variables) = (Vec::new(), String::new());
        if let Some(Elevation { user }) = elevation {
            let label = spec.label.as_deref().unwrap_or(spec.program.text());
            let label: String = label.chars().take(LABEL_LENGTH).collect();
            let own_shell =
                spec.login || matches!(spec.program, Program::Shell(_) | Program::LoginShell);
            let shell = if own_shell { "${SHELL:-/bin/sh}" } else { "/bin/sh" };
            elevation_variables =
                format!("_c={again} _shell={shell} _user={} _label={}", word(user), word(&label));
            stages.push(format!("{elevation_variables}\n{}", compact(include_str!("elevate.sh"))));
        }
        if spec.login {
            stages.push(format!("_c={again}\n{}", compact(include_str!("login.sh"))));
        }
        let hidden = matches!(spec.program, Program::Shell(_) | Program::Posix(_))
            && guess::seeks_processes(spec.program.text());
        stages.push(last_stage(spec, hidden, elevation.and_then(Elevation::other_user).is_some()));
        // An empty HOME must not turn ~/x into /x.
        let prelude = format!(
            r#"_mark() {{ printf "\036{nonce} %s\037" "$1"; }};_home=${{SSHOPS_HOME:-${{HOME:-/nonexistent}}}};unset _s SSHOPS_HOME;"#
        );
        let bootstrap = Bootstrap {
            needs_session: needs_session && !pty,
            outlives_client: spec.purpose == Purpose::Control,
            ..inner
        };
        let stages = stages.into_iter().map(|stage| format!("{prelude}{stage}")).collect();
        Self { bootstrap, stages, may_show: spec.env.is_empty() && !hidden, elevation_variables }
    }

    /// The exec request, after which each stage goes to stdin.
    pub fn request(&self) -> String {
        self.bootstrap.reading()
    }

    /// An exec request that holds the first stage, if that may go into one. Every shell takes the
    /// one for [`Dialect::Other`].
    pub fn request_with_stage(&self, dialect: Dialect) -> Option<String> {
        let stage =
            self.stages.first().filter(|stage| self.may_show && stage.len() < MAX_REQUEST)?;
        Some(self.bootstrap.holding(stage, dialect)).filter(|request| request.len() <= MAX_REQUEST)
    }

    /// The line for stdin that answers the `ready` marker with this index.
    pub fn stage_line(&self, index: usize) -> Option<String> {
        self.stages.get(index).map(|stage| quote::printf_line(stage) + "\n")
    }

    pub fn is_last(&self, index: usize) -> bool {
        index + 1 == self.stages.len()
    }
}

struct Bootstrap {
    nonce: String,
    pty: bool,
    needs_session: bool,
    /// It must do its work even if nobody is left to read its markers.
    outlives_client: bool,
}

impl Bootstrap {
    /// A line that POSIX shells, fish and csh all parse.
    ///
    /// Only a POSIX shell reads three backslashes on each side of the test, and it goes on in the
    /// same process. The others hand over to `sh`, which knows that by its `$0`.
    fn reading(&self) -> String {
        let read = format!("IFS= read -r _s||exit;{DECODE}");
        let own = word(&self.text(Dialect::Posix, &read));
        let other = word(&format!("{};{RUN}", self.text(Dialect::Other, &read)));
        format!(r#"test '\\'"\\" = \\\\\\ || exec sh -c {other} sshops; eval {own}; {RUN}"#)
    }

    fn holding(&self, stage: &str, dialect: Dialect) -> String {
        let encoded = || quote::printf_word(&quote::printf_line(stage));
        let text = |load| format!("{};{RUN}", self.text(dialect, load));
        match dialect {
            // Saves the fork that decoding takes.
            Dialect::Posix if !stage.contains('\n') => text(stage),
            Dialect::Posix => format!("export _s={};{}", encoded(), text(DECODE)),
            Dialect::Other => {
                format!("exec env _s={} sh -c {} sshops", encoded(), word(&text(DECODE)))
            }
        }
    }

    /// Prints `ready`, and has `load` run the stage.
    fn text(&self, dialect: Dialect, load: &str) -> String {
        let stty = if self.pty { "stty -echo -icanon min 1;" } else { "" };
        let trap = if self.outlives_client { r#"trap "" PIPE;"# } else { "" };
        let (program, kind) = match dialect {
            Dialect::Posix => ("\"$SHELL\"", POSIX),
            Dialect::Other => ("sh", "other"),
        };
        let text = format!(r#"{trap}{stty}printf "\036{} ready $$ {kind}\037";{load}"#, self.nonce);
        if !self.needs_session {
            return text;
        }
        format!(
            r#"_b={};kill -0 -$$ 2>/dev/null||! command -v setsid >/dev/null||exec setsid {program} -c "$_b;"{} "$0";eval "$_b""#,
            word(&text),
            word(RUN)
        )
    }
}

/// What a `ready` marker says of the shell that printed it.
pub(super) fn dialect(mark: &str) -> Dialect {
    if mark.ends_with(POSIX) { Dialect::Posix } else { Dialect::Other }
}

/// `hidden` keeps the command out of argv.
fn last_stage(spec: &Spec, hidden: bool, is_other_user: bool) -> String {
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
        // A full path or a new PATH misses our stand-in. sudo then needs DISPLAY to use the helper.
        steps.push("export DISPLAY=\"${DISPLAY-}\"".to_owned());
    }
    steps.push("_mark errors >&2;_mark start".to_owned());
    if let Program::Script(line) = &spec.program {
        steps.push(line.clone());
        return steps.join(";");
    }
    if matches!(spec.program, Program::LoginShell) {
        steps.push(r#"exec "$SHELL" -l"#.to_owned());
        return steps.join(";");
    }
    if spec.cwd.is_none() && !is_other_user {
        // sshd's own warning was dropped with the noise.
        steps.push(
            r#"[ -d "$_home" ]||printf "sshops: the home directory %s is missing, so this runs in %s\n" "$_home" "$PWD" >&2"#
                .to_owned(),
        );
    }
    steps.push(format!("unset -f _mark;unset _home _b;_c={}", word(spec.program.text())));
    if let Some(program) = spec.executable.as_deref().map(word) {
        // So that signals and their exit status are the program's own.
        steps.push(format!(
            r#"case $(command -v {program} 2>/dev/null) in */*) _c="exec $_c";; esac"#
        ));
    }
    if matches!(spec.program, Program::Shell(_)) {
        steps.push(r#"[ "$0" != sshops ]||exec "$SHELL" -c "$_c""#.to_owned());
        // A shell that has read no rc file has nothing to lose, and starts again exactly as sshd
        // would start it. bash and zsh keep their functions and options by using eval. On a
        // terminal every shell does, for the trap below.
        if !hidden && !spec.login && spec.pty.is_none() {
            // Given a name for $0, BusyBox would word its messages differently. The shells that have
            // a help builtin, as it has, also have exec -a.
            steps.push(r#"[ "${BASH_VERSION-}${ZSH_VERSION-}" ]||! PATH=/dev/null command -v help >/dev/null||exec -a "$0" "$SHELL" -c "$_c""#.to_owned());
            steps.push(
                r#"[ "${BASH_VERSION-}${ZSH_VERSION-}" ]||exec "$SHELL" -c "$_c" "$0""#.to_owned(),
            );
        }
    }
    if spec.pty.is_some() {
        // Ctrl-C reaches this shell too, which must outlive a program that handles the key itself,
        // such as psql. bash does that unasked.
        steps.push(
            r#"[ "${BASH_VERSION-}" ]||trap 'case $? in 130|131) exit $?;; esac' INT QUIT"#
                .to_owned(),
        );
    }
    steps.join(";")
}
