//! What a call types, and whether a program can be given it whole.

use std::sync::LazyLock;

use regex::Regex;

use super::echo::Echo;
use crate::error::{Result, bail};
use crate::exec::{Reader, Tty, USUAL_LINE_LIMIT};
use crate::util::built_in;

/// Ctrl-C, Ctrl-Z and Ctrl-\. With each, the terminal discards all input that is unread.
const SIGNAL_KEYS: [char; 3] = ['\x03', '\x1a', '\x1c'];

type Pattern = LazyLock<Regex>;

static NAMES_SECRET: Pattern = LazyLock::new(|| {
    built_in(r"(?i)(passw|pass ?(phrase|code)|\b(pin|token|secret)\b)[^:]*:\s*(\(.*\)\s*)?$")
});
static HAS_LABEL: Pattern = LazyLock::new(|| built_in(r"\w.*:\s*$"));
static IS_QUESTION: Pattern = LazyLock::new(|| built_in(r"(?i)\?|[\[(]y(es)?/no?|[$#>]\s*$"));
static IS_ANSWER: Pattern = LazyLock::new(|| built_in(r"(?i)^(.?|yes|no|\d+|quit|exit)$"));

static LOGS_IN: Pattern = LazyLock::new(|| {
    built_in(r"(^|[\s;&|(/])(ssh|su|dbclient|telnet|sudo\s+(-u\s*\S+\s+)?-[a-zA-Z]*[is])(\s|$)")
});

/// Whether `command` may open a shell on another machine or account.
pub(super) fn logs_in(command: &str) -> bool {
    LOGS_IN.is_match(command)
}

/// Whether `line` names a password or the like, and waits for it.
pub(super) fn asks_for_secret(line: &str) -> bool {
    NAMES_SECRET.is_match(line)
}

/// Whether it asks for a value in any words, which unlike a line editor's prompt end in a colon.
pub(super) fn asks_for_value(line: &str) -> bool {
    HAS_LABEL.is_match(line)
}

/// Whether `text` is plainly a reply to `line`. `Restarting nginx: ` only looks like a question.
pub(super) fn is_reply(line: &str, text: &str) -> bool {
    IS_QUESTION.is_match(line) || IS_ANSWER.is_match(text.trim()) || asks_for_secret(line)
}

#[derive(Clone)]
pub(super) enum Input {
    Text(Text),
    /// As an xterm sends it.
    Key(String),
    /// The terminal's own answer to a query.
    Reply(String),
}

#[derive(Clone)]
pub(super) struct Text {
    pub text: String,
    pub enter: bool,
    /// The terminal as it was just before, if a program was running.
    pub tty: Option<Tty>,
    /// It seems to answer a prompt for a password.
    pub is_hidden: bool,
    /// The program had shown a question or a screen, and so the text is its input.
    pub was_asked_for: bool,
    /// The program has asked for bracketed paste.
    pub may_paste: bool,
}

impl Input {
    pub fn is_signal(&self) -> bool {
        match self {
            Self::Text(Text { text, .. }) | Self::Key(text) => text.contains(SIGNAL_KEYS),
            Self::Reply(_) => false,
        }
    }

    /// What goes to a program.
    pub fn bytes(&self) -> String {
        match self {
            Self::Text(text) => text.bytes(),
            Self::Key(bytes) | Self::Reply(bytes) => bytes.clone(),
        }
    }
}

impl Text {
    /// Without the line end that Enter stands for.
    pub fn lines(&self) -> &str {
        self.text.strip_suffix('\n').filter(|_| self.enter).unwrap_or(&self.text)
    }

    pub fn echo(&self) -> Echo {
        Echo::on(self.tty)
    }

    /// A single line, and a text with control keys in it, are meant as keys, as `:wq` is.
    pub fn is_pasted(&self) -> bool {
        let has_keys = self.text.contains(|c: char| c.is_control() && c != '\n' && c != '\t');
        self.may_paste && !has_keys && self.lines().trim_end().contains('\n')
    }

    /// Whether it has a tab, and may wait for a line editor that then gets it as keys.
    pub fn may_be_completed(&self) -> bool {
        let is_read_now = self.may_paste || self.tty.is_some_and(|tty| tty.reader == Reader::Yes);
        self.enter && self.text.contains('\t') && !is_read_now
    }

    /// Whether it went to a program that takes all input, whether or not anything reads it.
    pub fn may_be_swallowed(&self) -> bool {
        !self.was_asked_for && self.tty.is_some_and(|tty| tty.reader == Reader::Relay)
    }

    fn bytes(&self) -> String {
        let lines = self.lines().replace('\n', "\r");
        let enter = if self.enter { "\r" } else { "" };
        match self.is_pasted() {
            true => format!("\x1b[200~{lines}\x1b[201~{enter}"),
            false => lines + enter,
        }
    }

    /// `column` bytes have been typed on the line before.
    pub fn check_line_lengths(&self, column: usize) -> Result<()> {
        let is_line_editor = self.may_paste && !self.tty.is_some_and(|tty| tty.in_line_mode);
        if is_line_editor || self.tty.is_some_and(Tty::takes_long_lines) {
            return Ok(());
        }
        let limit = self.tty.map_or(USUAL_LINE_LIMIT, |tty| tty.line_limit);
        let mut lengths = self.text.split(['\n', '\r']).map(str::len);
        let first = lengths.next().unwrap_or(0) + column;
        let longest = lengths.fold(first, usize::max);
        if longest > limit {
            bail!(
                InvalidInput,
                "nothing was typed: a line has {longest} bytes, and while this program runs the \
                 terminal would cut it to {limit}. Write a file instead, or wait for the prompt if \
                 the text is a command"
            );
        }
        Ok(())
    }
}
