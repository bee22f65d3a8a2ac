//! The emulated screen, for full-screen programs and for the questions that programs ask of it.

use std::num::NonZeroU16;

/// What the terminal would type in reply to a program's queries. Some hang without it.
#[derive(Default)]
struct Replies(String);

impl vt100::Callbacks for Replies {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        let first = params.first().and_then(|param| param.first()).copied().unwrap_or(0);
        match (prefix, first, action) {
            (None, 6, 'n') => self.0 += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, 5, 'n') => self.0 += "\x1b[0n",
            (None, 0, 'c') => self.0 += "\x1b[?1;2c",
            _ => {}
        }
    }
}

pub(super) struct Screen(vt100::Parser<Replies>);

impl Screen {
    pub fn new(columns: u16, rows: u16) -> Self {
        let size = |cells| NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN);
        Self(vt100::Parser::new_with_callbacks(size(rows), size(columns), 0, Replies::default()))
    }

    pub fn write(&mut self, data: &[u8]) {
        // Of a flood of plain lines only the last ones would stay, and scrolling is slow.
        let rows = usize::from(self.0.screen().size().0.get());
        let unseen = memchr::memrchr_iter(b'\n', data).nth(2 * rows).unwrap_or(0);
        let skipped = if memchr::memchr(0x1b, &data[..unseen]).is_none() { unseen } else { 0 };
        self.0.process(&data[skipped..]);
    }

    pub fn clear(&mut self) {
        self.0.process(b"\x1b[?1049l\x1b[r\x1b[H\x1b[2J");
    }

    pub fn take_replies(&mut self) -> String {
        std::mem::take(&mut self.0.callbacks_mut().0)
    }

    pub fn is_alternate(&self) -> bool {
        self.0.screen().alternate_screen()
    }

    /// Whether the arrow keys are to be sent in their application form.
    pub fn application_cursor(&self) -> bool {
        self.0.screen().application_cursor()
    }

    pub fn text(&self) -> String {
        let screen = self.0.screen();
        let rows = screen.rows(0, screen.size().1.get());
        let text: String = rows.map(|row| format!("{}\n", row.trim_end())).collect();
        text.trim_end().to_owned()
    }
}
