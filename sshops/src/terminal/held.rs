//! Output that is most likely the shell's own: its prompt, and the echo of what sshops types for it.
//! A background job may print in between, and its lines must not go with the rest.

use std::sync::LazyLock;

use regex::Regex;

use crate::util::built_in;

const MAX_HELD: usize = 1 << 20;
/// A shorter start of a line may equal something typed by chance.
const MIN_ECHO: usize = 4;

/// Colours, and the erasing that goes with them.
static STYLE: LazyLock<Regex> = LazyLock::new(|| built_in(r"\x1b\[[0-9;]*[mK]|\x1b\(B"));
/// Up to the last thing that only a line editor or the terminal's echo would print.
static EDITING: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"^.*(\x1b\[[ -?]*[@-~]|\x1b\][^\x07]*\x07|\x1b[=>]|\^[CJM]|[\x07\x08\r])")
});

#[derive(Default)]
pub(super) struct Held {
    output: Vec<u8>,
    typed: String,
    /// Until then nothing is looked for, since an editor's redrawing could pass for output.
    pub expects_background: bool,
}

impl Held {
    pub fn push(&mut self, data: &[u8]) {
        if self.output.len() > MAX_HELD {
            self.output.drain(..MAX_HELD / 2);
        }
        self.output.extend_from_slice(data);
    }

    pub fn note_typed(&mut self, bytes: &str) {
        if self.typed.len() > MAX_HELD {
            self.typed.clear();
        }
        self.typed += bytes;
    }

    pub fn forget_typed(&mut self) {
        self.typed.clear();
    }

    pub fn take_all(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    /// Takes it all, and gives the whole lines that are no echo.
    pub fn take_background_lines(&mut self) -> String {
        let output = self.take_all();
        if !self.expects_background {
            return String::new();
        }
        let mut lines = String::new();
        for line in String::from_utf8_lossy(&output).split_inclusive('\n') {
            let Some(line) = line.strip_suffix('\n') else { break };
            let line = STYLE.replace_all(line.trim_end_matches('\r'), "");
            let line = EDITING.replace(&line, "");
            let rest = self.without_echo(&line);
            if !rest.trim().is_empty() {
                lines.extend([rest, "\r\n"]);
            }
        }
        lines
    }

    fn without_echo<'a>(&self, mut line: &'a str) -> &'a str {
        loop {
            // The prompt is a space.
            let text = line.trim_start_matches(' ');
            let ends = Vec::from_iter(text.char_indices().map(|(at, c)| at + c.len_utf8()));
            let echoed = ends.partition_point(|&end| self.typed.contains(&text[..end]));
            match echoed {
                _ if echoed == ends.len() => return "",
                ..MIN_ECHO => return line,
                _ => line = &text[ends[echoed - 1]..],
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_line_is_found_wherever_it_cuts_the_echo(line in "[A-Z]{1,9}", at in MIN_ECHO..30) {
            let typed = "eval _sshops_text; _sshops_end 2>/dev/null";
            let mut held = Held { expects_background: true, ..Held::default() };
            held.note_typed(typed);
            let (head, tail) = typed.split_at(at);
            held.push(format!("\x1b[?2004h {head}\x1b[31m{line}\r\n{tail}\r\n\x1b[?2004l\r").as_bytes());
            assert_eq!(held.take_background_lines(), format!("{line}\r\n"));
        }
    }
}
