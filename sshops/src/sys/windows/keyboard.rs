//! Turns the console's key events into bytes.
//!
//! The console's own line input cannot be asked whether a line is ready, nor be interrupted for a
//! password question. So lines are put together here.

use std::collections::VecDeque;
use std::io;
use std::sync::Mutex;

use crossterm_winapi::{Console, ConsoleMode, Handle, InputRecord};

use crate::util::lock;

pub(super) const ENABLE_LINE_INPUT: u32 = 0x2;
pub(super) const ENABLE_ECHO_INPUT: u32 = 0x4;
/// In bytes. Further keys are dropped, as a Unix terminal does.
const MAX_LINE: usize = 4096;
const CTRL_Z: char = '\x1a';

static TYPED: Mutex<Typed> = Mutex::new(Typed::NOTHING);
/// One thread at a time takes events, for whichever will read them.
static TAKING_EVENTS: Mutex<()> = Mutex::new(());

struct Typed {
    /// The first half of a character that takes two events.
    half: Option<u16>,
    line: String,
    ready: VecDeque<u8>,
    ended: bool,
}

impl Typed {
    const NOTHING: Self =
        Self { half: None, line: String::new(), ready: VecDeque::new(), ended: false };

    fn is_readable(&self) -> bool {
        self.ended || !self.ready.is_empty()
    }

    fn character(&mut self, unit: u16) -> Option<char> {
        let units = self.half.take().into_iter().chain([unit]);
        let character = char::decode_utf16(units).last()?.ok();
        self.half = character.is_none().then_some(unit);
        character
    }

    /// Takes one key of a line, and gives its echo.
    fn edit(&mut self, key: char, echoes: bool) -> String {
        let shown = |text: &str| if echoes { text.to_owned() } else { String::new() };
        match key {
            '\r' | '\n' => {
                self.ready.extend(std::mem::take(&mut self.line).bytes().chain([b'\n']));
                "\r\n".to_owned()
            }
            '\x08' | '\x7f' => shown(self.line.pop().map_or("", |_| "\x08 \x08")),
            CTRL_Z | '\x04' => {
                self.ended = self.line.is_empty();
                self.ready.extend(std::mem::take(&mut self.line).bytes());
                String::new()
            }
            _ if self.line.len() >= MAX_LINE => String::new(),
            _ => {
                self.line.push(key);
                shown(&key.to_string())
            }
        }
    }
}

/// Whether [`read`] has something to give.
pub(super) fn is_readable() -> bool {
    lock(&TYPED).is_readable()
}

/// Blocks until [`is_readable`].
pub(super) fn wait(input: &Handle) -> io::Result<()> {
    let _turn = lock(&TAKING_EVENTS);
    while !is_readable() {
        let event = Console::from(input.clone()).read_single_input_event()?;
        let InputRecord::KeyEvent(event) = event else { continue };
        // Read only now, since a question may have turned the echo off during the wait.
        let mode = ConsoleMode::from(input.clone()).mode()?;
        let mut typed = lock(&TYPED);
        // A key such as Shift has no character.
        let is_typed = event.key_down && event.u_char != 0;
        let Some(key) = is_typed.then(|| typed.character(event.u_char)).flatten() else { continue };
        for _ in 0..event.repeat_count.max(1) {
            match mode & ENABLE_LINE_INPUT {
                0 => typed.ready.extend(key.to_string().bytes()),
                _ => show(typed.edit(key, mode & ENABLE_ECHO_INPUT != 0).as_bytes())?,
            }
        }
    }
    Ok(())
}

/// Ends the input, as when the console has gone.
pub(super) fn end() {
    lock(&TYPED).ended = true;
}

/// Gives 0 at the end of the input.
pub(super) fn read(buffer: &mut [u8]) -> io::Result<usize> {
    let mut typed = lock(&TYPED);
    typed.ended &= !typed.ready.is_empty();
    io::Read::read(&mut typed.ready, buffer)
}

pub(super) fn discard(input: &Handle) -> io::Result<()> {
    *lock(&TYPED) = Typed::NOTHING;
    // If another thread waits for events, there are none.
    if let Ok(_turn) = TAKING_EVENTS.try_lock() {
        Console::from(input.clone()).read_console_input()?;
    }
    Ok(())
}

/// Writes UTF-8 to the console, wherever stdout leads.
pub(super) fn show(text: &[u8]) -> io::Result<()> {
    if !text.is_empty() {
        Console::from(Handle::current_out_handle()?).write_char_buffer(text)?;
    }
    Ok(())
}
