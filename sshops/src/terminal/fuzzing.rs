//! What must hold of a terminal, whatever is printed on it. See [`crate::fuzzing`].

use bytes::Bytes;

use super::input::{Input, Text};
use super::model::Model;
use super::seen::{Seen, TerminalState};

const START: &[u8] = b"\x1eabab ";

fn mark(model: &mut Model, text: &str) {
    model.receive([START, text.as_bytes(), b"\x1f"].concat().into());
}

fn send(model: &mut Model, text: &str) {
    let (is_hidden, was_asked_for, may_paste) = (false, model.seems_to_ask(), false);
    let text =
        Text { text: text.into(), enter: true, tty: None, is_hidden, was_asked_for, may_paste };
    model.submit(vec![Input::Text(text)]);
}

fn report(model: &mut Model) -> Seen {
    let _ = model.question();
    model.answer_queries(true);
    let is_at_prompt = model.is_at_prompt();
    let seen =
        model.report(if is_at_prompt { TerminalState::Prompt } else { TerminalState::Quiet });
    let text = seen.output.clone() + seen.screen.as_deref().unwrap_or_default();
    assert!(!text.contains(['\x1b', '\r', '\x07', '\x08']), "a raw code in {text:?}");
    seen
}

fn at_prompt(columns: u16, rows: u16) -> Model {
    let mut model = Model::new("abab", columns, rows, true);
    ["kind bash", "prompt 1 0 0"].into_iter().for_each(|text| mark(&mut model, text));
    report(&mut model);
    model
}

/// The input is the columns, the rows, a packet size, and then a stream. No escape code gets through,
/// and whatever one command prints, the next has its own output and exit code.
pub fn check(input: &[u8]) {
    let [columns, rows, packet, stream @ ..] = input else { return };
    let (columns, rows) = (2 + u16::from(columns % 40), 2 + u16::from(rows % 8));
    let packet = usize::from(*packet) + 1;

    let mut model = at_prompt(columns, rows);
    let mut run = |printed: &[u8], prompt: &str| {
        send(&mut model, "program");
        ["open", "run"].into_iter().for_each(|text| mark(&mut model, text));
        printed.chunks(packet).for_each(|it| model.receive(Bytes::copy_from_slice(it)));
        ["done", prompt].into_iter().for_each(|text| mark(&mut model, text));
        report(&mut model)
    };
    if memchr::memmem::find(stream, START).is_none() {
        assert_eq!(run(stream, "prompt 2 3 3").exit_code, Some(3));
        let next = run(b"hello\r\n", "prompt 3 0 0");
        assert_eq!((&*next.output, next.exit_code), ("hello\n", Some(0)));
    }

    // Here the byte 1 starts a marker, and at 2, 3 and 4 the caller looks, interrupts and types.
    let mut model = at_prompt(columns, rows);
    for piece in stream.split_inclusive(|byte| (1..=4).contains(byte)) {
        let (last, before) = piece.split_last().unwrap();
        model.receive(Bytes::copy_from_slice(if (1..=4).contains(last) { before } else { piece }));
        match last {
            1 => model.receive(START.into()),
            2 => _ = report(&mut model),
            3 => model.submit(vec![Input::Key("\x03".into())]),
            4 if model.typist.is_settled() => send(&mut model, "ls -l"),
            _ => {}
        }
    }
    report(&mut model);
}
