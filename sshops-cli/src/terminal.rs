//! The person's terminal: questions, raw mode, and keyboard input for a command.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, InputFlags, LocalFlags, OutputFlags, SetArg, Termios};
use sshops::{Prompter, Secret};
use tokio::io::{AsyncRead, AsyncWriteExt};

use crate::output::without_bar;

/// Held while the keyboard is read, so that a password cannot end up in a command's input.
static KEYBOARD: Mutex<()> = Mutex::new(());

/// The terminal's settings, put back when this is dropped, also in the middle of a question.
pub struct Saved(Option<(File, Termios)>);

impl Saved {
    pub fn now() -> Self {
        let terminal = File::open("/dev/tty").ok();
        Self(terminal.and_then(|terminal| {
            termios::tcgetattr(&terminal).ok().map(|settings| (terminal, settings))
        }))
    }

    /// Passes each key on as it is typed.
    pub fn enter_raw_mode() -> io::Result<Self> {
        let terminal = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let settings = termios::tcgetattr(&terminal)?;
        let mut raw = settings.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(&terminal, SetArg::TCSADRAIN, &raw)?;
        USED.store(true, Relaxed);
        Ok(Self(Some((terminal, settings))))
    }
}

/// Whether we have changed the terminal. If not, a pager further down the pipe may own it.
static USED: AtomicBool = AtomicBool::new(false);

impl Drop for Saved {
    fn drop(&mut self) {
        if let Some((terminal, settings)) = self.0.as_ref().filter(|_| USED.load(Relaxed)) {
            let _ = termios::tcsetattr(terminal, SetArg::TCSADRAIN, settings);
        }
    }
}

/// A program that pipes all three streams gets no question, even if it has a terminal itself.
pub fn can_ask() -> bool {
    let attended =
        io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal();
    attended && open().is_ok()
}

fn open() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/tty")
}

/// Sets the terminal up before the question shows, so that no quick answer is echoed or lost. The
/// terminal may be raw, when a command with `--tty` calls sudo.
fn ask(question: &str, echo: bool) -> io::Result<String> {
    let _keyboard = KEYBOARD.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut terminal, mut answer) = (open()?, String::new());
    let before = termios::tcgetattr(&terminal)?;
    let mut by_line = before.clone();
    by_line.input_flags |= InputFlags::ICRNL;
    by_line.output_flags |= OutputFlags::OPOST;
    by_line.local_flags |= LocalFlags::ICANON | LocalFlags::ISIG | LocalFlags::ECHONL;
    by_line.local_flags.set(LocalFlags::ECHO, echo);
    let was_used = USED.swap(true, Relaxed);
    termios::tcsetattr(&terminal, SetArg::TCSAFLUSH, &by_line)?;
    terminal.write_all(question.as_bytes())?;
    let length = BufReader::new(&terminal).read_line(&mut answer)?;
    termios::tcsetattr(&terminal, SetArg::TCSADRAIN, &before)?;
    USED.store(was_used, Relaxed);
    answer.truncate(answer.trim_end_matches('\n').len());
    if length == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(answer) }
}

pub struct Person;

impl Prompter for Person {
    fn secret(&self, prompt: &str) -> Option<Secret> {
        without_bar(|| ask(prompt, false)).ok().map(Secret::new)
    }

    fn trust(&self, host: &str, key_type: &str, fingerprint: &str) -> bool {
        let question = format!(
            "The key of {host} is not known. It shows {key_type} {fingerprint}\nTrust it? Type \
             yes, or paste the fingerprint that you expect: "
        );
        without_bar(|| ask(&question, true)).is_ok_and(|answer| {
            answer.trim().eq_ignore_ascii_case("yes") || answer.trim() == fingerprint
        })
    }
}

/// Our stdin, for a command.
pub fn input() -> Box<dyn AsyncRead + Send + Unpin> {
    if !io::stdin().is_terminal() {
        return Box::new(tokio::io::stdin());
    }
    let (reader, mut writer) = tokio::io::duplex(4096);
    let runtime = tokio::runtime::Handle::current();
    std::thread::spawn(move || {
        let (stdin, mut typed) = (io::stdin(), [0; 4096]);
        let ready = |wait| {
            poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], wait)
                .is_ok_and(|count| count > 0)
        };
        loop {
            ready(PollTimeout::NONE);
            let keyboard = KEYBOARD.lock().unwrap_or_else(PoisonError::into_inner);
            // A question may have taken what was typed.
            if !ready(PollTimeout::ZERO) {
                continue;
            }
            let Ok(length @ 1..) = nix::unistd::read(&stdin, &mut typed) else { return };
            drop(keyboard);
            if runtime.block_on(writer.write_all(&typed[..length])).is_err() {
                return;
            }
        }
    });
    Box::new(reader)
}
