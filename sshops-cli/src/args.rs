//! The command line. `docs/cli.md` is tested against its help.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::{ArgValueCandidates, Shell};
use sshops::frontend::{CommandLine, MAX_OUTPUT, Optional, parse_mode};
use sshops::fs::Write;

use crate::aliases::aliases;
use crate::forward::{Forward, Listen};
use crate::transfer::{HostPath, TransferOptions};

/// Run commands, edit files and open tunnels on the hosts in your SSH config
#[derive(Parser)]
#[command(
    name = "sshops",
    version,
    max_term_width = 100,
    after_help = "Examples:
  sshops exec snow \"docker ps\"
  sshops exec 'web*' --sudo systemctl reload nginx
  sshops edit snow /etc/ssh/sshd_config --sudo --validate 'sshd -t -f %s'
  sshops health snow

A HOST is an alias from the SSH config, or [user@]name[:port]."
)]
pub struct Cli {
    /// Read this SSH config alone, as ssh -F does
    #[arg(short = 'F', value_name = "FILE", global = true, help_heading = "Global options")]
    pub config: Option<String>,
    #[arg(skip)]
    pub options: Vec<String>,
    /// Print the result as one JSON object
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Show each step of connecting
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub verbose: bool,
    #[command(subcommand)]
    pub command: Command,
}

impl Cli {
    /// `-o` is declared on each level: of a global list, clap would keep only the last level's.
    pub fn definition() -> clap::Command {
        fn with_option(command: clap::Command) -> clap::Command {
            let option = Arg::new("options")
                .short('o')
                .value_name("KEY=VALUE")
                .action(ArgAction::Append)
                .help("Set an SSH option, as ssh -o does")
                .help_heading("Global options");
            command.arg(option).mut_subcommands(with_option)
        }
        with_option(Self::command())
    }

    /// Exits on wrong usage.
    pub fn from_command_line() -> Self {
        let matches = Self::definition().get_matches();
        let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
        let options = levels.filter_map(|level| level.get_many("options")).flatten().cloned();
        let cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        Self { options: options.collect(), ..cli }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command on one host or many
    #[command(after_help = "Examples:
  sshops exec snow \"docker ps\"
  sshops exec snow --timeout 5m --cwd '~/app' make test
  sshops exec snow --tty top
  sshops exec 'web*,!web9' uptime
  sshops exec 'web*' --concurrency 1 --fail-fast ./deploy

Flags stand before the command's first word. On many hosts each gets a copy of a piped stdin, and
equal results are grouped.

Exit status: the command's own; 124 after --timeout; 128+N for signal N; 255 if it could not be run
or was lost, or the server does not name the signal. On many hosts, the highest among those that
were not skipped.")]
    Exec(Exec),
    /// Log in and work at the host's shell, as with ssh
    #[command(after_help = "Enter and then ~. leaves, also when the link is dead. ~~ types one ~.

Exit status: the shell's own; 255 if it could not be started, was lost, or was left with ~.")]
    Shell(LoginShell),
    /// List the aliases in the SSH config
    Hosts {
        /// Only those that match, such as 'web*,!web9'
        pattern: Option<String>,
        /// Log in to each, and show the result and the latency
        #[arg(long)]
        check: bool,
    },
    /// Show load, memory, disks, failed units, ports and containers
    Health(Target),
    /// Show the newest lines of a log that match, with their count and the first
    #[command(after_help = crate::diagnosis::LOGS_EXAMPLES)]
    Logs(crate::diagnosis::LogsArgs),
    /// Look closely at a service, a disk, processes, a certificate or security
    Inspect(crate::diagnosis::InspectArgs),
    /// Show a host's resolved settings, as ssh -G does
    Config(HostArg),
    /// Connect step by step, and say where it fails
    Check(HostArg),
    /// Record a host's key in known_hosts
    #[command(after_help = "On the host, `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` \
                            prints the fingerprint.")]
    Trust {
        #[command(flatten)]
        host: HostArg,
        /// Record the key only if it has this fingerprint, without asking
        #[arg(long, value_name = "SHA256:…")]
        fingerprint: Option<String>,
    },
    /// Remove a host's keys from known_hosts
    Forget(HostArg),
    #[command(flatten)]
    File(FileCommand),
    /// Change files and run a command, and revert by itself if that fails or locks you out
    #[command(after_help = crate::change::EXAMPLES)]
    Change(crate::change::Make),
    /// List a host's changes of the last 7 days, or show one with its diff
    Changes(crate::change::List),
    /// Take a change back
    Undo(crate::change::TakeBack),
    /// Run commands that outlive the connection
    #[command(
        subcommand,
        after_help = "Example:\n  id=$(sshops job start snow make world) && sshops job wait snow \
                      \"$id\""
    )]
    Job(JobCommand),
    /// Forward ports until interrupted, reconnecting as needed
    #[command(after_help = "Examples:
  sshops tunnel snow -L 5432:localhost:5432
  sshops tunnel snow -L 2375:/var/run/docker.sock -D 1080")]
    Tunnel(Tunnels),
    /// Print the script that completes commands and host aliases
    #[command(after_help = "Examples:
  source <(sshops completions bash)    # in ~/.bashrc; likewise for zsh
  sshops completions fish | source     # in config.fish")]
    Completions { shell: Shell },
    /// Print the man page, or write one for each command into a directory
    Man { directory: Option<PathBuf> },
}

#[derive(Args)]
pub struct HostArg {
    /// An alias, or [user@]name[:port]
    #[arg(add = ArgValueCandidates::new(aliases))]
    pub host: String,
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    pub host: HostArg,
    /// Act as root
    #[arg(long)]
    pub sudo: bool,
    /// Act as this user
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
}

#[derive(Args)]
pub struct LoginShell {
    #[command(flatten)]
    pub target: Target,
    /// Start in this directory
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<String>,
}

#[derive(Args)]
pub struct Launch {
    /// Run it all as root. By default a sudo inside it gets its password; =false supplies none
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = ["true", "auto", "false"], value_name = "MODE")]
    pub sudo: Option<String>,
    /// Act as this user
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Run in this directory
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<String>,
    /// Set a variable; repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    pub env: Vec<String>,
    /// Load the user's profile first
    #[arg(long)]
    pub login: bool,
    /// The command. Its words are joined by spaces for the remote shell, as with ssh
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<String>,
}

impl Launch {
    pub fn line(self) -> sshops::Result<CommandLine> {
        let sudo = self.sudo.and_then(|mode| mode.parse().ok());
        CommandLine::new(self.command.join(" "), self.cwd, &self.env, sudo, self.login)
            .map(|line| line.user(self.user))
    }
}

#[derive(Args)]
pub struct Exec {
    /// One host, a comma list or a pattern
    #[arg(add = ArgValueCandidates::new(aliases))]
    pub hosts: String,
    #[command(flatten)]
    pub launch: Launch,
    /// Stop the command after this long: 500ms, 30s, 5m; a bare number is seconds
    #[arg(long, value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Give it a terminal, for programs such as top and vim
    #[arg(short, long)]
    pub tty: bool,
    /// Send it byte for byte, for forced commands and hosts without a POSIX shell
    #[arg(long)]
    pub raw: bool,
    /// Hosts at a time [default: 32]
    #[arg(long, value_name = "N")]
    pub concurrency: Option<usize>,
    /// Start no further host after a failure
    #[arg(long)]
    pub fail_fast: bool,
    /// With --json, the bytes to show of each stream; on many hosts, of all together
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(1..=MAX_OUTPUT))]
    pub max_output: Option<u64>,
}

#[derive(Args)]
pub struct Saving {
    /// Keep a timestamped copy of the old file
    #[arg(long)]
    pub backup: bool,
    /// Save only if this command accepts the staged file alone, for which %s stands. For a part of
    /// a config, such as an nginx site, use `sshops change`
    #[arg(long, value_name = "COMMAND")]
    pub validate: Option<String>,
    /// Keep the inode, for a mounted or hard-linked file; not atomic
    #[arg(long)]
    pub in_place: bool,
}

impl Saving {
    pub fn apply(self, write: Write) -> Write {
        write
            .when(self.backup, Write::backup)
            .with(self.validate, Write::validate)
            .when(self.in_place, Write::in_place)
    }
}

#[derive(Subcommand)]
pub enum FileCommand {
    /// Print a file, or a part of it
    #[command(after_help = "Example:\n  sshops read snow /var/log/syslog --start-line -100")]
    Read {
        #[command(flatten)]
        target: Target,
        path: String,
        /// Start at this byte
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        offset: u64,
        /// Read this many bytes
        #[arg(long)]
        length: Option<u64>,
        /// Start at this line, from 1; a negative one counts from the end
        #[arg(long, allow_negative_numbers = true, value_name = "LINE")]
        start_line: Option<i64>,
        /// Read this many lines
        #[arg(long)]
        lines: Option<u64>,
        /// Put its number in front of each line
        #[arg(short = 'n', long, conflicts_with = "base64")]
        line_numbers: bool,
        /// With --json, give the content as base64
        #[arg(long)]
        base64: bool,
    },
    /// Replace or create a file from stdin, whole or not at all
    #[command(after_help = "Example:\n  sshops write snow /etc/motd --sudo --backup < motd")]
    Write {
        #[command(flatten)]
        target: Target,
        path: String,
        /// Set the mode, such as 640
        #[arg(long, value_parser = parse_mode)]
        mode: Option<u32>,
        /// Set the owner
        #[arg(long, value_name = "USER[:GROUP]")]
        owner: Option<String>,
        /// Refuse unless the file still has this SHA-256
        #[arg(long, value_name = "HEX")]
        if_sha256: Option<String>,
        #[command(flatten)]
        saving: Saving,
    },
    /// Change a file in $VISUAL or $EDITOR
    Edit {
        #[command(flatten)]
        target: Target,
        path: String,
        #[command(flatten)]
        saving: Saving,
    },
    /// List a directory
    #[command(visible_alias = "ls")]
    List {
        #[command(flatten)]
        target: Target,
        #[arg(default_value = "~")]
        path: String,
        /// Also list what is below each directory
        #[arg(short, short_alias = 'R', long)]
        recursive: bool,
        /// List this many levels
        #[arg(long, value_name = "N")]
        depth: Option<usize>,
        /// Leave out what this matches, in gitignore's syntax; repeatable
        #[arg(long, value_name = "PATTERN")]
        exclude: Vec<String>,
        /// By name, size (the largest first) or mtime (the newest first)
        #[arg(long, default_value = "name")]
        sort: sshops::fs::Sort,
        /// Only names that match this glob
        #[arg(long, value_name = "GLOB")]
        pattern: Option<String>,
        /// Show at most this many entries [default: 100000]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a path's type, size, mode, owner and time
    Stat {
        #[command(flatten)]
        target: Target,
        path: String,
        /// Describe a symlink itself
        #[arg(long)]
        no_follow: bool,
        /// Also compute the SHA-256
        #[arg(long)]
        checksum: bool,
    },
    /// Search files for an extended regular expression
    #[command(
        after_help = "Example:\n  sshops search snow 'listen +443' /etc/nginx --include '*.conf'"
    )]
    Search {
        #[command(flatten)]
        target: Target,
        pattern: String,
        path: String,
        /// Only files that match this glob
        #[arg(long, value_name = "GLOB")]
        include: Option<String>,
        /// Leave out what this matches, in gitignore's syntax; repeatable
        #[arg(long, value_name = "PATTERN")]
        exclude: Vec<String>,
        /// Obey .gitignore files, and leave out .git
        #[arg(long)]
        gitignore: bool,
        /// Show only each file's count of matches
        #[arg(short = 'l', long)]
        files_only: bool,
        /// Ignore letter case
        #[arg(short, long)]
        ignore_case: bool,
        /// Show this many lines before and after each match
        #[arg(short = 'C', long, value_name = "N")]
        context: Option<usize>,
        /// Stop after this many matches [default: 1000]
        #[arg(long, value_name = "N")]
        max_matches: Option<usize>,
    },
    /// Make a directory
    Mkdir {
        #[command(flatten)]
        target: Target,
        path: String,
        /// Also make missing parents
        #[arg(short, long)]
        parents: bool,
        /// Its mode, such as 750
        #[arg(long, value_parser = parse_mode)]
        mode: Option<u32>,
    },
    /// Move or rename
    Mv {
        #[command(flatten)]
        target: Target,
        from: String,
        /// The full new name
        to: String,
        /// Replace what is there
        #[arg(long)]
        overwrite: bool,
    },
    /// Remove a file, link or directory
    Rm {
        #[command(flatten)]
        target: Target,
        path: String,
        /// Remove a directory with all that is in it
        #[arg(short, long)]
        recursive: bool,
    },
    /// Copy a file or a tree to a host
    #[command(after_help = TRANSFER_HELP)]
    Upload {
        #[command(flatten)]
        target: Target,
        local: PathBuf,
        remote: String,
        #[command(flatten)]
        options: TransferOptions,
    },
    /// Copy a file or a tree from a host
    #[command(after_help = TRANSFER_HELP)]
    Download {
        #[command(flatten)]
        target: Target,
        remote: String,
        local: PathBuf,
        #[command(flatten)]
        options: TransferOptions,
    },
    /// Copy a file or a tree from one host to another, through this machine
    #[command(after_help = TRANSFER_HELP)]
    Copy {
        #[arg(value_name = "HOST:PATH", value_parser = HostPath::parse)]
        from: HostPath,
        #[arg(value_name = "HOST:PATH", value_parser = HostPath::parse)]
        to: HostPath,
        /// Act as root on both hosts
        #[arg(long)]
        sudo: bool,
        /// Act as this user on both hosts
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        #[command(flatten)]
        options: TransferOptions,
    },
}

const TRANSFER_HELP: &str = "The second path names the copy itself; only a file copied to an \
                             existing directory lands inside it. Files with equal size and time \
                             are skipped. If anything else is skipped, the exit status is 1.";

#[derive(Args)]
pub struct JobArg {
    #[command(flatten)]
    pub host: HostArg,
    pub id: String,
}

#[derive(Subcommand)]
pub enum JobCommand {
    /// Start a job, and print its id
    Start {
        #[command(flatten)]
        host: HostArg,
        /// Read stdin to its end first, and give it to the job
        #[arg(long)]
        stdin: bool,
        #[command(flatten)]
        launch: Launch,
    },
    /// Show a job's state and the end of its log
    Show {
        #[command(flatten)]
        job: JobArg,
        /// Show the log from this byte on
        #[arg(long)]
        offset: Option<u64>,
    },
    /// Follow a job's log, and exit with its code (143 if stopped, 255 if lost)
    Wait {
        #[command(flatten)]
        job: JobArg,
        /// Only wait until a line matches; exit with 1 if the job ends without one
        #[arg(long = "for", value_name = "REGEX")]
        wait_for: Option<String>,
    },
    /// Stop a job and all its processes
    Stop(JobArg),
    /// List the jobs on a host
    List(HostArg),
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("forwards").required(true).multiple(true))]
pub struct Tunnels {
    #[command(flatten)]
    pub host: HostArg,
    /// Listen here: [BIND:]PORT:HOST:PORT or [BIND:]PORT:SOCKET
    #[arg(short = 'L', value_name = "SPEC", group = "forwards")]
    pub local: Vec<Forward>,
    /// Listen on the host, in the same forms
    #[arg(short = 'R', value_name = "SPEC", group = "forwards")]
    pub remote: Vec<Forward>,
    /// Run a SOCKS5 proxy here: [BIND:]PORT
    #[arg(short = 'D', value_name = "SPEC", group = "forwards")]
    pub socks: Vec<Listen>,
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "give a time above zero, such as 500ms, 30s or 5m".to_owned())
}
