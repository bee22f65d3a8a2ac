//! Turns what programs write to a terminal into the lines that a person would have read.
//!
//! Unlike a screen it keeps long lines whole and loses none off the top. A carriage return or a
//! cursor movement rewrites what is still in reach, so only the last frame of a progress bar stays.

use std::collections::VecDeque;

use vte::{Params, Perform};

use super::echo::Awaited;

/// A longer line is passed on in parts.
const MAX_LINE: usize = 64 << 10;
const TAB_STOP: usize = 8;

pub(super) struct Transcript {
    columns: usize,
    rows: usize,
    /// Lines that can no longer change, each with its line feed, until they are taken.
    pub finished: String,
    /// The lines that the cursor can still reach. Never empty.
    live: VecDeque<Vec<char>>,
    row: usize,
    column: usize,
    /// The last character filled its row, and the cursor has not yet moved to the next.
    at_margin: bool,
    /// The start of the first live line, which the reader has had.
    given: String,
    /// Typed lines whose echo has yet to come, and is left out.
    pub echo: Awaited,
    /// The live line at which a program that redraws the whole screen began its frame.
    frame: Option<usize>,
    in_alternate_screen: bool,
    /// What is printed after a jump to the last row. It is a status line if the cursor is restored.
    last_row: Option<String>,
    /// For the code that repeats it.
    last_printed: char,
    /// Since this was last reset, something has placed the cursor anywhere on the screen.
    pub drew_screen: bool,
}

impl Transcript {
    pub fn new(columns: u16, rows: u16) -> Self {
        Self {
            columns: columns.into(),
            rows: rows.into(),
            finished: String::new(),
            live: [Vec::new()].into(),
            row: 0,
            column: 0,
            at_margin: false,
            given: String::new(),
            echo: Awaited::default(),
            frame: None,
            in_alternate_screen: false,
            last_row: None,
            last_printed: ' ',
            drew_screen: false,
        }
    }

    /// Whether the cursor stands behind some text, as after a question.
    pub fn is_mid_line(&self) -> bool {
        self.column > 0
    }

    /// What is not in `finished` yet.
    pub fn live_text(&self) -> String {
        self.live_text_without(&mut self.echo.clone())
    }

    fn live_text_without(&self, echo: &mut Awaited) -> String {
        let mut text = String::new();
        for (index, line) in self.live.iter().enumerate() {
            let line = String::from_iter(line);
            let unread = self.unread_part(&line, index);
            if index + 1 < self.live.len() {
                echo.pass(&line, unread, &mut text);
            } else if !echo.has_begun(&line, unread) {
                text += unread;
            }
        }
        text
    }

    /// Moves everything so far into `finished`. The last line can still grow or be rewritten.
    pub fn finish_so_far(&mut self) {
        let mut echo = std::mem::take(&mut self.echo);
        let text = self.live_text_without(&mut echo);
        self.finished += &text;
        let last = self.live.pop_back().unwrap_or_default();
        if self.row < self.live.len() {
            self.move_to(0);
        }
        let line = String::from_iter(&last);
        let unread = self.unread_part(&line, self.live.len());
        let held_back = if echo.has_begun(&line, unread) { unread.len() } else { 0 };
        (self.given, self.echo) = (line[..line.len() - held_back].to_owned(), echo);
        (self.live, self.row, self.frame) = ([last].into(), 0, None);
    }

    /// As [`Transcript::finish_so_far`], and starts afresh, as at a shell's prompt.
    pub fn finish_all(&mut self) {
        self.keep_last_row();
        self.finish_so_far();
        // No echo, after all.
        self.echo = Awaited::default();
        self.finish_so_far();
        let finished = std::mem::take(&mut self.finished);
        *self = Self { finished, ..Self::new(self.columns as u16, self.rows as u16) };
    }

    /// Forgets the frame of a full-screen program, which the reader gets as a screen.
    pub fn drop_frame(&mut self) {
        if let Some(start) = self.frame {
            self.live.truncate(start);
            self.live.push_back(Vec::new());
            self.row = self.live.len() - 1;
            self.move_to(0);
        }
    }

    fn unread_part<'a>(&self, line: &'a str, index: usize) -> &'a str {
        line.strip_prefix(&self.given).filter(|_| index == 0).unwrap_or(line)
    }

    fn is_hidden(&self) -> bool {
        self.in_alternate_screen || self.last_row.is_some()
    }

    /// The cursor has not come back, so what was printed down there is output.
    fn keep_last_row(&mut self) {
        let text = self.last_row.take().unwrap_or_default();
        if !text.is_empty() && self.is_mid_line() {
            self.down();
        }
        text.chars().for_each(|c| self.print(c));
    }

    fn line(&mut self) -> &mut Vec<char> {
        &mut self.live[self.row]
    }

    /// Where the cursor's row starts, within a line that wraps.
    fn row_start(&self) -> usize {
        (self.column - usize::from(self.at_margin)) / self.columns * self.columns
    }

    fn move_to(&mut self, column: usize) {
        (self.column, self.at_margin) = (column.min(MAX_LINE), false);
    }

    fn down(&mut self) {
        self.move_to(0);
        self.row += 1;
        if self.row == self.live.len() {
            self.live.push_back(Vec::new());
        }
        if self.live.len() > self.rows {
            let line = String::from_iter(self.live.pop_front().unwrap_or_default());
            let unread = self.unread_part(&line, 0);
            self.echo.pass(&line, unread, &mut self.finished);
            self.given.clear();
            (self.row, self.frame) = (self.row - 1, self.frame.map(|at| at.saturating_sub(1)));
        }
    }

    fn up(&mut self, rows: usize) {
        let within_line = rows.min(self.row_start() / self.columns);
        self.move_to(self.column - within_line * self.columns);
        self.row = self.row.saturating_sub(rows - within_line);
    }

    /// A new frame takes the place of the last one.
    fn go_home(&mut self) {
        if self.frame.is_none() && self.is_mid_line() {
            self.down();
        }
        self.row = *self.frame.get_or_insert(self.row);
        self.live.truncate(self.row + 1);
        self.line().clear();
        self.move_to(0);
    }
}

impl Perform for Transcript {
    fn print(&mut self, c: char) {
        self.last_printed = c;
        if let Some(text) = self.last_row.as_mut().filter(|text| text.len() < MAX_LINE) {
            text.push(c);
        }
        if self.is_hidden() {
            return;
        }
        if self.column >= MAX_LINE {
            self.finish_all();
        }
        let (column, line) = (self.column, &mut self.live[self.row]);
        if line.len() <= column {
            line.resize(column + 1, ' ');
        }
        line[column] = c;
        self.column += 1;
        self.at_margin = self.column.is_multiple_of(self.columns);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            // A program that never restores the cursor must not hide all that follows.
            b'\n' if !self.in_alternate_screen => {
                self.keep_last_row();
                self.down();
            }
            _ if self.is_hidden() => {}
            b'\r' => self.move_to(self.row_start()),
            0x08 => self.move_to(self.column.saturating_sub(1)),
            b'\t' if self.column >= self.line().len() => self.print('\t'),
            b'\t' => self.move_to((self.column / TAB_STOP + 1) * TAB_STOP),
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, byte: u8) {
        if intermediates.is_empty() && byte == b'8' {
            self.last_row = None;
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: char) {
        let mut numbers = params.iter().map(|param| param.first().copied().unwrap_or(0));
        let first = usize::from(numbers.next().unwrap_or(0));
        let (count, column) = (first.max(1), self.column);
        match (intermediates, action) {
            (b"?", 'h' | 'l') if matches!(first, 47 | 1047 | 1049) => {
                self.in_alternate_screen = action == 'h'
            }
            ([_, ..], _) => {}
            (_, 'b') => (0..count.min(self.columns)).for_each(|_| self.print(self.last_printed)),
            (_, 'H' | 'f') if self.last_row.is_some() && first < self.rows => {
                self.keep_last_row();
                self.csi_dispatch(params, intermediates, false, action)
            }
            _ if self.is_hidden() => {}
            // apt and others keep their progress on the last row.
            (_, 'H' | 'f') if first >= self.rows && self.frame.is_none() => {
                self.last_row = Some(String::new())
            }
            (_, 'H' | 'f') => {
                self.drew_screen = true;
                if first <= 1 {
                    self.go_home()
                } else if self.is_mid_line() {
                    self.down()
                }
            }
            (_, 'A') => self.up(count),
            (_, 'F') => {
                self.up(count);
                self.move_to(self.row_start());
            }
            (_, 'B' | 'E') => self.row = (self.row + count).min(self.live.len() - 1),
            (_, 'C') => self.move_to(column + count.min(self.columns)),
            (_, 'D') => self.move_to(column.saturating_sub(count).max(self.row_start())),
            (_, 'G') => self.move_to(self.row_start() + count.min(self.columns) - 1),
            (_, 'K') => {
                let from = if first == 0 { column } else { self.row_start() };
                self.line().truncate(from);
            }
            (_, 'J') if first == 0 => {
                self.line().truncate(column);
                self.live.truncate(self.row + 1);
                self.frame = self.frame.map(|start| start.min(self.row));
            }
            (_, 'P') => {
                let length = self.line().len();
                self.line().drain(column.min(length)..(column + count).min(length));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn feed(transcript: &mut Transcript, written: &str) -> String {
        vte::Parser::new().advance(transcript, written.as_bytes());
        transcript.finish_so_far();
        std::mem::take(&mut transcript.finished)
    }

    fn read(written: &str) -> String {
        feed(&mut Transcript::new(20, 5), written)
    }

    #[test]
    fn colours_and_titles_are_left_out() {
        assert_eq!(read("\x1b]0;title\x07\x1b[1;31mred\x1b[0m\r\n"), "red\n");
    }

    #[test]
    fn only_the_last_frame_of_a_progress_bar_stays() {
        assert_eq!(read("10%\r50%\r\x1b[K100%\r\n"), "100%\n");
        assert_eq!(read("a 1\r\nb 1\r\n\x1b[2Aa 2\r\nb 2\r\n"), "a 2\nb 2\n");
        assert_eq!(read("one\r\n\x1b7\x1b[5;0f[50%]\x1b8two\r\n"), "one\ntwo\n");
    }

    #[test]
    fn long_lines_stay_whole_and_none_scrolls_away() {
        let lines = format!("{}\n", "x".repeat(70)).repeat(9);
        assert_eq!(read(&lines.replace('\n', "\r\n")), lines);
    }

    #[test]
    fn a_read_leaves_no_cursor_at_the_margin_of_an_earlier_row() {
        let mut transcript = Transcript::new(4, 5);
        feed(&mut transcript, "one\r\ntwo\r\n\x1b[2Afull");
        assert_eq!(feed(&mut transcript, "\rend"), "end");
    }

    #[test]
    fn a_frame_can_begin_anew_after_its_first_line_was_erased() {
        assert_eq!(read("one\r\ntwo\r\n\x1b[Hold\r\x1b[A\x1b[J\x1b[Hnew"), "one\nnew");
    }

    #[test]
    fn the_echo_and_a_prompt_that_was_read_are_not_repeated() {
        let mut transcript = Transcript::new(20, 5);
        assert_eq!(feed(&mut transcript, ">>> "), ">>> ");
        transcript.echo.add("print(42)", crate::terminal::echo::Echo::Program);
        vte::Parser::new().advance(&mut transcript, b"print(42");
        assert_eq!(transcript.live_text(), "");
        assert_eq!(feed(&mut transcript, ")\r\n42\r\n>>> "), "42\n>>> ");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_input_gives_plain_text(written in "([a\r\n\t\x08é]|\x1b[78]|\x1b\\[[0-9;]{0,3}[A-HJKPf]|\x1b\\[\\?1049[hl]){0,60}", cut in 0usize..200) {
            let mut transcript = Transcript::new(4, 3);
            let (head, tail) = written.split_at(written.floor_char_boundary(cut));
            let text = feed(&mut transcript, head) + &feed(&mut transcript, tail);
            assert!(!text.contains(['\x1b', '\r', '\x08']));
        }
    }
}
