//! What a cron job's command needs on the host. It is read only as far as that is certain.

use super::starters::{Runs, Started, started};
use super::words::{DATE, GAPS, OUTPUT, Simple, UNKNOWN, split};
use crate::util::is_listed;

/// From these on, the command decides for itself what runs.
const DECIDING: &str = "test [ [[ ! { if for while until case command which type hash . source export eval set exit pushd";
/// With these a command asks whether it should run at all.
const ASKING: &str = "test [ [[ ! if command which type hash";
const ONLY_IN_BASH: &str = "source [[ pushd popd shopt declare let";
/// Built into the shell, or too plain to be missing.
const PLAIN: &str =
    "echo printf sleep true : date umask ulimit trap unset wait kill shopt declare read";
const MAX_DEPTH: usize = 8;

// What is left unchecked. None quotes the command, which may hold a secret.
const CONDITIONAL: &str = "what follows a condition";
const VARIABLE: &str = "what depends on a variable or on a command's output";
const MADE: &str = "files that an earlier command may make";
pub(super) const STARTED: &str = "what its program is told to run";
pub(super) const OTHER_PATH: &str = "programs on a PATH that is not known";

/// Paths start with `/`, or with `~` for the user's home.
#[derive(Debug, PartialEq)]
pub(super) enum Need {
    Program(String),
    /// A program's name, and the folders of `PATH`.
    OnPath(String, Vec<String>),
    Readable(String),
    Folder(String),
    Writable(String),
    /// A program that no shell starts, so a script needs its `#!`.
    Executed(String),
    /// A file that systemd reads for the job.
    Present(String),
}

impl Need {
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::OnPath(..) => None,
            Self::Program(path)
            | Self::Readable(path)
            | Self::Folder(path)
            | Self::Writable(path)
            | Self::Executed(path)
            | Self::Present(path) => Some(path),
        }
    }
}

/// Whether it first asks if it should run, as the jobs of packages do.
pub(super) fn is_guarded(command: &str) -> bool {
    command.split_whitespace().next().is_some_and(|word| is_listed(word, ASKING))
}

/// The first of its commands that dash lacks.
pub(super) fn bashism(command: &str) -> Option<String> {
    let mut programs = split(command)?.into_iter().filter_map(|simple| {
        simple.words.into_iter().find(|it| !is_listed(it, "if then else do { !"))
    });
    programs.find(|word| is_listed(word, ONLY_IN_BASH))
}

#[derive(Default)]
pub(super) struct Reading {
    pub needs: Vec<Need>,
    /// What `needs` does not cover.
    pub unread: Vec<&'static str>,
    /// A part of it runs with another `PATH` than cron's.
    pub has_other_path: bool,
    is_root: bool,
}

/// Where and how a part of the command runs.
#[derive(Clone)]
struct Place<'a> {
    folder: String,
    /// `None` if it is not cron's.
    path: Option<&'a [String]>,
    may_have_written: bool,
    is_other_user: bool,
    depth: usize,
}

impl Place<'_> {
    fn resolve(&self, name: &str) -> String {
        match name.starts_with(['/', '~']) {
            true => name.to_owned(),
            false => {
                format!("{}/{}", self.folder.trim_end_matches('/'), name.trim_start_matches("./"))
            }
        }
    }
}

/// `None` if a quote or a bracket is left open.
pub(super) fn read(command: &str, path: &[String], is_root: bool) -> Option<Reading> {
    let mut reading = Reading { is_root, ..Reading::default() };
    let (folder, path) = ("~".to_owned(), Some(path));
    let place = Place { folder, path, may_have_written: false, is_other_user: false, depth: 0 };
    let end = reading.list(&split(command)?, place);
    reading.unread.extend(end.err());
    Some(reading)
}

/// The error says what is left unread.
type End = Result<(), &'static str>;

impl Reading {
    fn list(&mut self, all: &[Simple], mut place: Place<'_>) -> End {
        let (mut outer, mut closed) = (Vec::new(), None);
        for simple in all {
            let Simple { words, operator, .. } = simple;
            // A subshell's files are opened before it runs.
            self.redirections(simple, &closed.take().unwrap_or_else(|| place.clone()));
            if words.iter().any(|word| word.starts_with("PATH=")) {
                (place.path, self.has_other_path) = (None, true);
            }
            self.unread.extend(words.iter().any(|it| it.contains(OUTPUT)).then_some(VARIABLE));
            let mut may_fail = true;
            match without_assignments(words) {
                [] if operator == "(" => {
                    outer.push(place.clone());
                    continue;
                }
                _ if operator.contains('(') => return Err("a function or arithmetic"),
                [] => {}
                [dot, file, ..] if is_listed(dot, ". source") => {
                    if operator != "||" && file.contains('/') {
                        self.file(Need::Readable, file, &place);
                    }
                    return Err("what follows a file that the shell reads in");
                }
                [program, ..] if is_listed(program, DECIDING) => {
                    return Err("what follows a test or a setting of the shell");
                }
                [program, ..] if is_listed(program, PLAIN) => may_fail = false,
                [cd, rest @ ..] if cd == "cd" => {
                    let target =
                        rest.first().filter(|it| !it.contains(GAPS) && !it.starts_with('-'));
                    let target = target.ok_or(VARIABLE)?;
                    self.file(Need::Folder, target, &place);
                    (place.folder, may_fail) = (place.resolve(target), false);
                }
                words => {
                    let end = self.program(words, place.clone());
                    self.unread.extend(end.err());
                    place.may_have_written |= operator != "|";
                }
            }
            // What follows may be meant not to run.
            let is_condition = operator == "||" || (operator == "&&" && may_fail);
            if is_condition {
                return Err(CONDITIONAL);
            } else if operator == ")" {
                let before = outer.pop().ok_or(CONDITIONAL)?;
                place = Place { may_have_written: place.may_have_written, ..before.clone() };
                closed = Some(before);
            }
        }
        Ok(())
    }

    fn redirections(&mut self, simple: &Simple, place: &Place<'_>) {
        let is_file = |path: &&String| !path.starts_with("/dev/");
        for path in simple.outputs.iter().filter(is_file) {
            let (known, rest) = path.split_at(path.find(GAPS).unwrap_or(path.len()));
            if !rest.contains(['/', UNKNOWN, OUTPUT]) {
                // A name with the date is that of a new file.
                self.file(Need::Writable, &path.replace(DATE, "DATE"), place);
                continue;
            }
            if let Some((folder, _)) = known.rsplit_once('/').filter(|it| !it.0.is_empty()) {
                self.file(Need::Folder, folder, place);
            }
            self.unread.push(VARIABLE);
        }
        for path in simple.inputs.iter().filter(is_file) {
            self.file(Need::Readable, path, place);
        }
    }

    fn file(&mut self, need: fn(String) -> Need, name: &str, place: &Place<'_>) {
        match need(place.resolve(name)) {
            _ if name.contains(GAPS) => self.unread.push(VARIABLE),
            Need::Program(path) if name.starts_with('/') => self.add(Need::Program(path), place),
            _ if place.may_have_written => self.unread.push(MADE),
            need => self.add(need, place),
        }
    }

    fn add(&mut self, need: Need, place: &Place<'_>) {
        // What root cannot do, no one can. Another user's rights say nothing of this one's.
        self.needs.extend(match need.path().filter(|_| place.is_other_user) {
            Some(path) if path.starts_with('~') => None,
            Some(path) if !self.is_root => Some(Need::Present(path.to_owned())),
            _ => Some(need),
        });
    }

    fn program(&mut self, words: &[String], mut place: Place<'_>) -> End {
        place.depth += 1;
        let [program, arguments @ ..] = words else { return Ok(()) };
        match place.path {
            _ if program.contains(GAPS) => return Err(VARIABLE),
            _ if place.depth > MAX_DEPTH || program.is_empty() => return Err(STARTED),
            _ if is_listed(program, "exec time") => {}
            _ if program.contains('/') => self.file(Need::Program, program, &place),
            Some(path) => self.needs.push(Need::OnPath(program.clone(), path.to_vec())),
            None => self.unread.push(OTHER_PATH),
        }
        let name = program.rsplit('/').next().unwrap_or_default();
        let Some(Started { runs, letters, operands }) = started(name, arguments) else {
            return Ok(());
        };
        let is_switch = is_listed(name, "sudo doas runuser");
        if is_switch || (runs == Runs::Shell && letters.contains('l')) {
            (place.path, self.has_other_path) = (None, true);
        }
        place.is_other_user |= is_switch;
        self.unread.extend(is_switch.then_some("the rights of the user that it changes to"));
        match (runs, operands) {
            (Runs::Program(1), [_, option, command, ..]) if name == "flock" && option == "-c" => {
                self.command(command, place)
            }
            (Runs::Program(own), _) => {
                let rest = without_assignments(operands.get(own..).unwrap_or_default());
                match rest.first() {
                    Some(it) if it.starts_with('-') => Err(STARTED),
                    _ => self.program(rest, place),
                }
            }
            (Runs::Shell, [command, ..]) if letters.contains('c') => self.command(command, place),
            (Runs::Shell | Runs::Script, [script, ..]) => {
                // A shell also looks on the PATH, and node tries endings.
                let is_exact = match runs {
                    Runs::Shell => script.contains(['/', '.']),
                    _ => !name.starts_with("node") || script.ends_with("js"),
                };
                is_exact.then(|| self.file(Need::Readable, script, &place)).ok_or(STARTED)
            }
            _ => Err(STARTED),
        }
    }

    fn command(&mut self, text: &str, place: Place<'_>) -> End {
        self.list(&split(text).ok_or(STARTED)?, place)
    }
}

fn without_assignments(words: &[String]) -> &[String] {
    let is_assignment =
        |word: &&String| word.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
    &words[words.iter().take_while(is_assignment).count()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(command: &str, path: &[String]) -> Option<Vec<Need>> {
        read(command, path, true).map(|it| it.needs)
    }

    #[test]
    fn what_is_left_unread_is_said() {
        for command in [
            "/a && /b",
            "[ -x /a ] && /a",
            "$TOOL x",
            "/a >$LOG",
            "/a $(/b)",
            "/a; ./b",
            "python3 -m a",
            "perl -we 'a.b'",
            "bash -lc a",
            "sudo -u a /b",
            "su a -c /b",
            "env -C /a ./b",
            "cd $A; ./b",
            ". /a; b",
            "PATH=/a b",
        ] {
            assert!(!read(command, &[], true).unwrap().unread.is_empty(), "{command}");
        }
    }

    #[test]
    fn a_command_that_is_read_to_its_end_leaves_nothing() {
        for command in ["/a $B | /c >/d-`date +%F` 2>&1;", "(cd /a && ./b) >/c", "sh -ec '/a'"] {
            assert_eq!(read(command, &[], true).unwrap().unread, [""; 0], "{command}");
        }
    }

    #[test]
    fn a_users_own_rights_do_not_count_behind_sudo() {
        assert_eq!(read("/sudo /a", &[], false).unwrap().needs[1], Need::Present("/a".into()));
    }

    #[test]
    fn what_a_command_surely_needs_is_found() {
        for (command, expected) in [
            ("/a/b 'x; y' >>/l/o 2>&1", r#"[Writable("/l/o"), Program("/a/b")]"#),
            ("cd /a && ./b # c; d", r#"[Folder("/a"), Program("/a/b")]"#),
            ("A=1 $HOME/b >/dev/null", r#"[Program("~/b")]"#),
            ("sleep 5; php8.2 x.php", r#"[OnPath("php8.2", []), Readable("~/x.php")]"#),
            (
                "/bin/flock -n /l /bin/nice -n 5 /a",
                r#"[Program("/bin/flock"), Program("/bin/nice"), Program("/a")]"#,
            ),
            ("/bin/timeout -s KILL 5 /a", r#"[Program("/bin/timeout"), Program("/a")]"#),
            ("/python3 -u -W ignore /a.py", r#"[Program("/python3"), Readable("/a.py")]"#),
            ("/bash -euo pipefail x.sh", r#"[Program("/bash"), Readable("~/x.sh")]"#),
            ("/perl -w /a.pl", r#"[Program("/perl"), Readable("/a.pl")]"#),
            ("/perl -we a.b", r#"[Program("/perl")]"#),
            ("/bash -lc 'b | /a'", r#"[Program("/bash"), Program("/a")]"#),
            ("/flock /l -c '/a x'", r#"[Program("/flock"), Program("/a")]"#),
            ("/sudo -u www /a", r#"[Program("/sudo"), Program("/a")]"#),
            ("(cd /a && ./b) >c", r#"[Folder("/a"), Program("/a/b"), Writable("~/c")]"#),
            ("/a </i >/l/$B/c", r#"[Folder("/l"), Readable("/i"), Program("/a")]"#),
            (
                "/a | /b >/l/$(date +\"%F\")",
                r#"[Program("/a"), Writable("/l/DATE"), Program("/b")]"#,
            ),
            ("/bin/mkdir /l; /a >/l/o", r#"[Program("/bin/mkdir"), Program("/a")]"#),
            ("/bin/mountpoint /m && /m/a", r#"[Program("/bin/mountpoint")]"#),
            ("[ -x /a ] && /a", "[]"),
            (". /etc/profile; a", r#"[Readable("/etc/profile")]"#),
            ("$TOOL x", "[]"),
        ] {
            assert_eq!(format!("{:?}", needs(command, &[]).unwrap()), expected, "{command}");
        }
    }

    #[test]
    fn an_open_quote_or_bracket_is_noticed() {
        for command in ["a 'b", "a \"b", "a $(date +", "a `date +"] {
            assert_eq!(needs(command, &[]), None, "{command}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_quoted_program_is_read_back(name in "/[ -~é]{1,12}", rest in "[ -~]{0,12}") {
            let found = needs(&format!("{} x; {rest}", crate::quote::word(&name)), &[]);
            assert!(found.is_none_or(|found| found[0] == Need::Program(name)));
        }
    }
}
