//! Programs that run a script or another program, and how far their own words go.

use super::words::GAPS;
use crate::util::is_listed;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Runs {
    /// The rest of its words, behind so many of its own.
    Program(usize),
    Script,
    /// A script, or with `-c` a command.
    Shell,
    /// Its words are not understood.
    Unknown,
}

/// The names, the letters of the options with no value and with one, and what it runs.
const STARTERS: [(&str, &str, &str, Runs); 19] = [
    ("exec nohup chronic cronic run-one setsid", "", "", Runs::Program(0)),
    ("time", "pv", "fo", Runs::Program(0)),
    ("nice", "0123456789", "n", Runs::Program(0)),
    ("ionice", "t", "cn", Runs::Program(0)),
    ("stdbuf", "", "ioe", Runs::Program(0)),
    ("systemd-cat", "", "tp", Runs::Program(0)),
    ("env", "", "u", Runs::Program(0)),
    ("timeout", "v", "sk", Runs::Program(1)),
    ("flock", "nxesoF", "wE", Runs::Program(1)),
    ("sudo doas runuser", "nHE", "ug", Runs::Program(0)),
    ("sh bash dash ash ksh zsh", "euxvflc", "oO", Runs::Shell),
    ("python", "uBOEsSIbqv", "WX", Runs::Script),
    ("perl", "wWTtX", "I", Runs::Script),
    ("php", "qfn", "dc", Runs::Script),
    ("ruby", "w", "I", Runs::Script),
    ("node nodejs", "", "", Runs::Script),
    ("su xargs chroot nsenter ssh systemd-run", "", "", Runs::Unknown),
    ("taskset chrt setpriv start-stop-daemon", "", "", Runs::Unknown),
    ("java npm npx bundle poetry pipenv uv busybox", "", "", Runs::Unknown),
];
/// Each is one word. One that ends in `=` has its value there.
const LONG_OPTIONS: &str = "--nonblock --foreground --preserve-status --norc --noprofile --login \
    --user= --signal= --kill-after= --timeout= --wait= --adjustment= --max-old-space-size=";

pub(super) struct Started<'a> {
    pub runs: Runs,
    /// Of its short options.
    pub letters: String,
    pub operands: &'a [String],
}

/// `None` for a program that is not known to start another.
pub(super) fn started<'a>(name: &str, mut words: &'a [String]) -> Option<Started<'a>> {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let &(_, plain, with_value, mut runs) = STARTERS.iter().find(|it| is_listed(name, it.0))?;
    let mut letters = String::new();
    while let [option, rest @ ..] = words
        && option.starts_with('-')
    {
        words = rest;
        if option == "--" {
            break;
        } else if is_listed(option.split_inclusive('=').next().unwrap_or_default(), LONG_OPTIONS) {
            letters.extend((option == "--login").then_some('l'));
            continue;
        }
        let rest = option[1..].trim_start_matches(|c| plain.contains(c));
        letters += &option[1..option.len() - rest.len()];
        match rest.strip_prefix(|c| with_value.contains(c)) {
            Some("") => words = words.get(1..).unwrap_or_default(),
            None if !rest.is_empty() || option == "-" => runs = Runs::Unknown,
            _ => {}
        }
    }
    // It may stand for options.
    if words.first().is_some_and(|it| it.starts_with(GAPS)) {
        runs = Runs::Unknown;
    }
    Some(Started { runs, letters, operands: words })
}
