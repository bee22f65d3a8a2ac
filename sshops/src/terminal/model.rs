//! What is known of a terminal: its text, its screen, and where its shell stands. No I/O.

use std::time::Duration;

use bytes::Bytes;
use regex::Regex;
use tokio::time::Instant;

use super::screen::Screen;
use super::seen::{Seen, TerminalState};
use super::shell::Kind;
use super::transcript::Transcript;
use crate::exec::{Piece, Scanner};
use crate::output::Capture;
use crate::secret::Secret;
use crate::text::LastBytes;

/// The most unread text that a terminal keeps: half from its head, and half from its tail.
pub(super) const MAX_UNREAD: usize = 8 << 20;
/// Silence behind a part of a line, or on a screen, is likely a question.
const SHORT_SILENCE: Duration = Duration::from_millis(400);
const LONG_SILENCE: Duration = Duration::from_secs(2);
const MASK: &str = "********";

/// What the task that reads the terminal has to do about some output.
#[derive(Default)]
pub(super) struct Requests {
    pub install_hooks: bool,
    pub sudo_password: bool,
    /// Answers to the program's queries.
    pub replies: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The shell is reading its rc files, and has yet to take our hooks.
    Starting,
    /// The shell waits, and nothing is typed on its line.
    Prompt,
    /// A command has been typed for it. What comes is echo, until the `run` marker.
    Typed,
    /// That command runs, and a marker will tell its end.
    Running,
    /// Keys have been typed as they are, or there are no hooks.
    Unknown,
}

pub(super) struct Model {
    scanner: Scanner,
    parser: vte::Parser,
    transcript: Transcript,
    pub screen: Screen,
    unread: Capture,
    unread_bytes: usize,
    /// Output that is most likely echo. It is shown only if the shell does not do as expected.
    held: LastBytes,
    phase: Phase,
    kind: Option<Kind>,
    /// The shell's process id, and the number of its latest prompt.
    prompt: Option<(u32, u64)>,
    exit_code: Option<u32>,
    /// The code of the step that ended a command under `set -e`.
    failed_with: Option<u32>,
    prompt_is_new: bool,
    /// The command has ended, and what comes until the prompt is the shell's own tidying.
    is_tidying: bool,
    is_full_screen: bool,
    /// The line feed with which sudo follows a password that it has read.
    pub skips_line_feed: bool,
    sent_at: Instant,
    /// Since `sent_at`, or since the last report.
    last_output: Option<Instant>,
    /// What the current call waits for.
    pattern: Option<Regex>,
    matched: bool,
    /// sudo is being served, so silence is no question for the caller.
    pub is_serving_sudo: bool,
    pub password: Option<Secret>,
    masked: bool,
    pub notes: Vec<String>,
    /// How it ended, the exit code, and whether its processes were seen to be gone.
    pub end: Option<(TerminalState, Option<u32>, bool)>,
}

impl Model {
    pub fn new(nonce: &str, columns: u16, rows: u16, expects_shell: bool) -> Self {
        Self {
            scanner: Scanner::new(nonce),
            parser: vte::Parser::new(),
            transcript: Transcript::new(columns, rows),
            screen: Screen::new(columns, rows),
            unread: Capture::new(MAX_UNREAD),
            unread_bytes: 0,
            held: LastBytes::default(),
            phase: if expects_shell { Phase::Starting } else { Phase::Unknown },
            kind: None,
            prompt: None,
            exit_code: None,
            failed_with: None,
            prompt_is_new: false,
            is_tidying: false,
            is_full_screen: false,
            skips_line_feed: false,
            sent_at: Instant::now(),
            last_output: None,
            pattern: None,
            matched: false,
            is_serving_sudo: false,
            password: None,
            masked: false,
            notes: Vec::new(),
            end: None,
        }
    }

    pub fn is_starting(&self) -> bool {
        self.phase == Phase::Starting && self.end.is_none()
    }

    pub fn is_at_prompt(&self) -> bool {
        self.phase == Phase::Prompt
    }

    pub fn has_overflowed(&self) -> bool {
        self.unread_bytes > MAX_UNREAD
    }

    /// The shell, if it would take a whole command now.
    pub fn idle_shell(&self) -> Option<Kind> {
        self.kind.filter(|_| self.is_at_prompt())
    }

    pub fn receive(&mut self, mut data: Bytes) -> Requests {
        let mut requests = Requests::default();
        self.last_output = Some(Instant::now());
        while let Some(piece) = self.scanner.next(&mut data) {
            match piece {
                Piece::Data(data) => self.write(&data),
                Piece::Mark(mark) => self.read_mark(&mark, &mut requests),
            }
        }
        requests.replies = self.screen.take_replies();
        // BusyBox asks at its prompt and does not wait, so a reply could end up in a command's input.
        if self.kind == Some(Kind::Plain) && matches!(self.phase, Phase::Prompt | Phase::Typed) {
            requests.replies.clear();
        }
        self.look_for_pattern();
        self.keep_finished();
        requests
    }

    fn write(&mut self, mut data: &[u8]) {
        self.screen.write(data);
        if std::mem::take(&mut self.skips_line_feed) {
            data = data.strip_prefix(b"\r\n").unwrap_or(data);
        }
        match self.phase {
            Phase::Starting | Phase::Typed => self.held.push(data),
            _ if self.is_tidying => {}
            _ => self.parser.advance(&mut self.transcript, data),
        }
    }

    /// Stops waiting for the shell to do as expected, and shows what it has printed instead.
    pub fn release_held(&mut self) {
        if matches!(self.phase, Phase::Starting | Phase::Typed) {
            self.phase = Phase::Unknown;
            self.parser.advance(&mut self.transcript, &self.held.take());
        }
    }

    fn read_mark(&mut self, mark: &str, requests: &mut Requests) {
        match mark.split(' ').collect::<Vec<_>>()[..] {
            ["shell", "known"] if self.phase == Phase::Starting => requests.install_hooks = true,
            ["shell", _] => self.release_held(),
            ["kind", name] => self.kind = Some(Kind::named(name)),
            // The variable itself, as `env` prints it, has two percent signs.
            ["sudo", "%"] => (requests.sudo_password, self.is_serving_sudo) = (true, true),
            ["busy"] if self.phase == Phase::Prompt => self.phase = Phase::Unknown,
            ["run"] => {
                self.held.clear();
                self.screen.clear();
                self.phase = Phase::Running;
            }
            ["failed", code] => (self.failed_with, self.is_tidying) = (code.parse().ok(), true),
            ["done"] => self.is_tidying = true,
            ["prompt", pid, number, code] => {
                if let (Ok(pid), Ok(number), Ok(code)) = (pid.parse(), number.parse(), code.parse())
                {
                    self.reach_prompt(pid, number, code);
                }
            }
            _ => {}
        }
    }

    fn reach_prompt(&mut self, pid: u32, number: u64, code: u32) {
        // A nested shell may have inherited the prompt, and a line editor redraws it.
        if self.prompt.is_some_and(|(shell, last)| pid != shell || number <= last) {
            return;
        }
        (self.prompt, self.is_tidying) = (Some((pid, number)), false);
        if self.phase == Phase::Typed {
            // It ends something that had been typed ahead. Our command is still to come.
            return;
        }
        self.held.clear();
        self.look_for_pattern();
        self.transcript.finish_all();
        self.exit_code = Some(self.failed_with.take().unwrap_or(code));
        (self.phase, self.prompt_is_new, self.is_full_screen) = (Phase::Prompt, true, false);
    }

    /// A command is about to be typed for the idle shell.
    pub fn will_run(&mut self) {
        if !self.transcript.live_text().trim().is_empty() {
            self.transcript.finish_so_far();
        }
        let finished = std::mem::take(&mut self.transcript.finished);
        self.transcript.finish_all();
        self.transcript.finished = finished;
        self.keep_finished();
        self.sending(Phase::Typed);
    }

    /// Keys are about to be typed as they are. `lines` will be echoed.
    pub fn will_type(&mut self, lines: &str) {
        self.held.clear();
        self.transcript.expect_echo(lines);
        self.sending(Phase::Unknown);
    }

    fn sending(&mut self, phase: Phase) {
        (self.phase, self.prompt_is_new, self.is_tidying) = (phase, false, false);
        (self.sent_at, self.last_output) = (Instant::now(), None);
    }

    /// Begins a call's wait. Text that is unread counts as new.
    pub fn wait_for(&mut self, pattern: Option<Regex>, has_typed: bool) {
        self.matched = !has_typed
            && pattern.as_ref().is_some_and(|pattern| pattern.is_match(&self.unread.text()));
        (self.pattern, self.sent_at) = (pattern, Instant::now());
        if !has_typed {
            self.look_for_pattern();
        }
    }

    fn look_for_pattern(&mut self) {
        let Some(pattern) = self.pattern.as_ref().filter(|_| !self.matched) else { return };
        self.matched = match self.shows_screen() {
            true => pattern.is_match(&self.screen.text()),
            false => {
                pattern.is_match(&(self.transcript.finished.clone() + &self.transcript.live_text()))
            }
        };
    }

    fn keep_finished(&mut self) {
        let text = std::mem::take(&mut self.transcript.finished);
        let text = self.mask(text);
        self.unread_bytes += text.len();
        self.unread.push(text.as_bytes());
    }

    fn mask(&mut self, text: String) -> String {
        match self.password.as_ref().map(Secret::expose) {
            Some(password) if !password.is_empty() && text.contains(password) => {
                self.masked = true;
                text.replace(password, MASK)
            }
            _ => text,
        }
    }

    fn shows_screen(&self) -> bool {
        let still_shows = self.is_full_screen && self.last_output.is_none();
        matches!(self.phase, Phase::Running | Phase::Unknown)
            && self.end.is_none()
            && (self.screen.is_alternate() || self.transcript.drew_screen || still_shows)
    }

    /// The state that ends a wait now, or else when to look again.
    pub fn event(&self, now: Instant) -> Result<TerminalState, Option<Instant>> {
        if let Some((state, ..)) = self.end {
            return Ok(state);
        }
        if self.is_at_prompt() && (self.prompt_is_new || self.pattern.is_none()) {
            return Ok(TerminalState::Prompt);
        }
        if self.matched {
            return Ok(TerminalState::Matched);
        }
        let seems_to_ask =
            self.last_output.is_some() && (self.transcript.is_mid_line() || self.shows_screen());
        let silence = match self.phase {
            _ if self.pattern.is_some() || self.is_serving_sudo => return Err(None),
            Phase::Running | Phase::Unknown if seems_to_ask => SHORT_SILENCE,
            Phase::Unknown => LONG_SILENCE,
            // Nothing is being asked, and a marker will say when the command ends.
            _ => return Err(None),
        };
        let until = self.last_output.unwrap_or(self.sent_at) + silence;
        if now >= until { Ok(TerminalState::Quiet) } else { Err(Some(until)) }
    }

    /// The state of a wait that has run out.
    pub fn state_at_deadline(&self, now: Instant) -> TerminalState {
        let is_printing = self.last_output.is_some_and(|last| now < last + SHORT_SILENCE);
        if self.pattern.is_some() || is_printing {
            TerminalState::Running
        } else {
            TerminalState::Quiet
        }
    }

    /// Takes all that is new.
    pub fn report(&mut self, state: TerminalState) -> Seen {
        self.is_full_screen = self.shows_screen();
        let screen = self.is_full_screen.then(|| self.screen.text()).map(|text| self.mask(text));
        // At a new prompt the rest is the line editor's tidying, which it will take back.
        if !self.prompt_is_new {
            if self.is_full_screen {
                self.transcript.drop_frame();
            }
            self.transcript.finish_so_far();
        }
        self.keep_finished();
        let (output, output_cut) =
            std::mem::replace(&mut self.unread, Capture::new(MAX_UNREAD)).finish();
        let exit_code = match self.end {
            Some((_, code, _)) => code,
            None => self.exit_code.filter(|_| state == TerminalState::Prompt),
        };
        (self.unread_bytes, self.last_output, self.pattern) = (0, None, None);
        (self.prompt_is_new, self.transcript.drew_screen) = (false, false);
        Seen {
            state,
            exit_code,
            output: String::from_utf8_lossy(&output).into_owned(),
            output_cut,
            screen,
            stopped: self.end.is_some_and(|(.., stopped)| stopped),
            masked: std::mem::take(&mut self.masked),
            notes: std::mem::take(&mut self.notes),
        }
    }
}
