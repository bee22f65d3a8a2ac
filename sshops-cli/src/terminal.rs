//! The person's terminal: questions, raw mode, and keyboard input for a command.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use console::Term;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, SetArg, Termios};
use sshops::{Prompter, Secret};
use tokio::io::{AsyncRead, AsyncWriteExt};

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

pub fn can_ask() -> bool {
    io::stderr().is_terminal()
}

fn ask(question: &str, read: fn(&Term) -> io::Result<String>) -> Option<String> {
    let _keyboard = KEYBOARD.lock().unwrap_or_else(PoisonError::into_inner);
    let terminal = Term::stderr();
    let was_used = USED.swap(true, Relaxed);
    let answer = terminal.write_str(question).and_then(|()| read(&terminal)).ok()?;
    USED.store(was_used, Relaxed);
    Some(answer)
}

pub struct Person;

impl Prompter for Person {
    fn secret(&self, prompt: &str) -> Option<Secret> {
        ask(prompt, Term::read_secure_line).map(Secret::new)
    }

    fn trust(&self, host: &str, key_type: &str, fingerprint: &str) -> bool {
        let question = format!(
            "The key of {host} is not known. It shows {key_type} {fingerprint}\nTrust it? Type yes, or paste the fingerprint that you expect: "
        );
        ask(&question, Term::read_line).is_some_and(|answer| {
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
