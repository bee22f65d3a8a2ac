//! The person's console.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::sync::Mutex;
use std::time::Duration;

use crossterm_winapi::{ConsoleMode, Handle, ScreenBuffer};
use winapi_util::AsHandleRef;

use super::keyboard::{self, ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT};
use super::unsupported;
use crate::util::lock;

/// Makes Ctrl-C a signal.
const ENABLE_PROCESSED_INPUT: u32 = 0x1;
/// Turns keys such as the arrows into escape sequences.
const ENABLE_VIRTUAL_TERMINAL_INPUT: u32 = 0x200;
const ENABLE_VIRTUAL_TERMINAL_PROCESSING: u32 = 0x4;
const LINE_MODES: u32 = ENABLE_PROCESSED_INPUT | ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT;
const SIZE_POLL: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub struct Terminal {
    input: Handle,
    original: u32,
}

impl Terminal {
    pub fn controlling() -> io::Result<Self> {
        let input = Handle::current_in_handle()?;
        Ok(Self { original: ConsoleMode::from(input.clone()).mode()?, input })
    }

    pub fn of_stdin() -> io::Result<Self> {
        match is_console(io::stdin()) {
            true => Self::controlling(),
            false => Err(unsupported("this terminal is no Windows console. Use Windows Terminal")),
        }
    }

    fn set_mode(&self, mode: u32) -> io::Result<()> {
        ConsoleMode::from(self.input.clone()).set_mode(mode)
    }

    pub fn set_raw(&self) -> io::Result<()> {
        obey_escape_sequences();
        self.set_mode(self.original & !LINE_MODES | ENABLE_VIRTUAL_TERMINAL_INPUT)
    }

    pub fn set_line_input(&self, echo: bool) -> io::Result<()> {
        let mode = self.original & !ENABLE_VIRTUAL_TERMINAL_INPUT | LINE_MODES;
        self.set_mode(if echo { mode } else { mode & !ENABLE_ECHO_INPUT })?;
        keyboard::discard(&self.input)
    }

    pub fn restore(&self) -> io::Result<()> {
        self.set_mode(self.original)
    }
}

impl Read for Terminal {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        keyboard::wait(&self.input)?;
        keyboard::read(buffer)
    }
}

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        keyboard::show(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Some terminals, such as mintty, are pipes instead.
fn is_console(stream: impl AsHandleRef) -> bool {
    winapi_util::console::mode(stream).is_ok()
}

/// A console before Windows 10 cannot, and shows them as text.
fn obey_escape_sequences() {
    let _ = ConsoleMode::new()
        .and_then(|output| output.set_mode(output.mode()? | ENABLE_VIRTUAL_TERMINAL_PROCESSING));
}

pub fn wait_for_stdin() {
    if is_console(io::stdin())
        && Handle::input_handle().and_then(|input| keyboard::wait(&input)).is_err()
    {
        keyboard::end();
    }
}

pub fn stdin_has_input() -> bool {
    !is_console(io::stdin()) || keyboard::is_readable()
}

pub fn read_stdin(buffer: &mut [u8]) -> io::Result<usize> {
    if is_console(io::stdin()) { keyboard::read(buffer) } else { io::stdin().read(buffer) }
}

pub trait Output: tokio::io::AsyncWrite + Unpin {
    fn showable<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]>;
}

impl Output for tokio::io::Stdout {
    fn showable<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        static UNFINISHED: Mutex<Vec<u8>> = Mutex::new(Vec::new());
        if is_console(io::stdout()) { as_text(bytes, &UNFINISHED).into() } else { bytes.into() }
    }
}

impl Output for tokio::io::Stderr {
    fn showable<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        static UNFINISHED: Mutex<Vec<u8>> = Mutex::new(Vec::new());
        if is_console(io::stderr()) { as_text(bytes, &UNFINISHED).into() } else { bytes.into() }
    }
}

/// A write to the console fails unless it is UTF-8. The start of a character waits in `unfinished`.
fn as_text(bytes: &[u8], unfinished: &Mutex<Vec<u8>>) -> Vec<u8> {
    static ESCAPES: std::sync::Once = std::sync::Once::new();
    ESCAPES.call_once(obey_escape_sequences);
    let mut unfinished = lock(unfinished);
    unfinished.extend_from_slice(bytes);
    let tail = unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let may_go_on = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    let whole = unfinished.len() - if may_go_on { tail.len() } else { 0 };
    String::from_utf8_lossy(unfinished.drain(..whole).as_slice()).into_owned().into_bytes()
}

/// Asks for the size again and again, since the console's events go to whoever reads the keys.
#[derive(Debug)]
pub struct Resizes {
    size: Option<(i16, i16)>,
    ticks: tokio::time::Interval,
}

impl Resizes {
    pub fn watch() -> io::Result<Self> {
        Ok(Self { size: size(), ticks: tokio::time::interval(SIZE_POLL) })
    }

    pub async fn next(&mut self) {
        let before = self.size;
        while self.size == before {
            self.ticks.tick().await;
            self.size = size();
        }
    }
}

fn size() -> Option<(i16, i16)> {
    let size = ScreenBuffer::current().ok()?.info().ok()?.terminal_size();
    Some((size.width, size.height))
}
