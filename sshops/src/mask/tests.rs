use std::sync::Arc;

use futures::executor::block_on;
use proptest::prelude::*;
use tokio::io::AsyncReadExt;

use super::recognise::tests::samples;
use super::scan::MAX_CONTEXT;
use super::stream::MAX_LINE;
use super::*;
use crate::secret::Secret;

fn masker() -> Masker {
    let origin = Arc::new(Origin { host: "snow".into(), is_alias: true, container: None });
    Masker::new(None, Some(Placeholders { vault: Arc::new(Vault::in_memory()), origin }))
}

fn vault(masker: &Masker) -> Arc<Vault> {
    masker.placeholders.clone().unwrap().vault
}

fn restored(masker: &Masker, text: &[u8]) -> String {
    String::from_utf8(vault(masker).restore(text, &Files::new()).unwrap().bytes).unwrap()
}

fn streamed<'a>(mut masker: Masker, chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut output = Vec::from_iter(chunks.into_iter().flat_map(|it| masker.feed(it).into_owned()));
    output.extend(masker.flush());
    String::from_utf8(output).unwrap()
}

/// Each sample, with a masker that has seen it once, and what that made of it.
fn seen_samples() -> impl Iterator<Item = (Masker, String, String)> {
    samples().map(|(place, sample)| {
        let (mut masker, text) = (masker().at(place), sample.replace(['«', '»'], ""));
        let masked = masker.text(&text);
        (masker, text, masked)
    })
}

#[test]
fn a_stream_in_pieces_of_any_size_is_masked_as_the_whole() {
    for (masker, text, masked) in seen_samples() {
        for size in [1, 2, 3, 7, 50, 64, 200] {
            assert_eq!(streamed(masker.clone(), text.as_bytes().chunks(size)), masked, "{size}");
        }
    }
}

#[test]
fn pages_that_are_cut_anywhere_add_up_to_the_whole() {
    for (mut masker, text, masked) in seen_samples().step_by(3) {
        for at in (0..text.len()).step_by(5) {
            let pages =
                [0..at, at..text.len()].map(|it| masker.part(text.as_bytes(), it, false).bytes);
            assert_eq!(String::from_utf8(pages.concat()).unwrap(), masked);
        }
    }
}

#[test]
fn a_line_that_has_not_ended_shows_no_part_of_a_value() {
    let lines =
        ["DB_PASSWORD=«hunter2»", "x postgres://a:«hunter2»@db", "{\"password\": \"«b c»\"}"];
    for line in lines {
        let (text, start) = (line.replace(['«', '»'], ""), line.find('«').unwrap());
        for length in start..=line.find('»').unwrap() - '«'.len_utf8() {
            let mut masker = masker();
            let fed = masker.feed(&text.as_bytes()[..length]).into_owned();
            assert_eq!(String::from_utf8([fed, masker.release()].concat()).unwrap(), text[..start]);
        }
    }
}

#[test]
fn a_question_is_shown_whole() {
    for question in ["Password:", "Enter the key: ", "Continue? [y/N]", "mysql>", ">>> "] {
        let mut masker = masker();
        masker.feed(question.as_bytes());
        assert_eq!(masker.release(), question.as_bytes());
    }
}

#[test]
fn a_distinctive_value_is_masked_wherever_it_appears_later() {
    let mut masker = masker();
    let placeholder = masker.text("PASSWORD=q8Zr2mXw").replace("PASSWORD=", "");
    for before in ["", "a", "ab", "abc"] {
        assert_eq!(masker.text(&format!("{before}q8Zr2mXw")), format!("{before}{placeholder}"));
    }
}

#[test]
fn a_plain_word_is_masked_only_in_its_place() {
    let mut masker = masker();
    assert!(masker.text("PASSWORD=postgres\nUSER=postgres").ends_with("]\nUSER=postgres"));
}

#[test]
fn a_value_that_is_longer_than_any_buffer_is_masked_to_its_end() {
    let text = format!("PASSWORD={}\nnext\n", "Q7".repeat(3 * MAX_LINE));
    let masker = masker();
    let masked = streamed(masker.clone(), text.as_bytes().chunks(32 << 10));
    assert!(!masked.contains('Q'));
    assert!(restored(&masker, masked.as_bytes()) == text);
}

#[test]
fn an_endless_line_takes_bounded_memory() {
    let mut masker = masker();
    for _ in 0..100 {
        masker.feed(&b"a password=hunter2 b ".repeat(1000));
        assert!(masker.pending.len() <= MAX_LINE + MAX_CONTEXT + (32 << 10));
    }
}

#[test]
fn a_value_that_a_screen_wraps_becomes_stars() {
    assert_eq!(masker().screen("PASSWORD=q8Z\nr2mXw\n~", 12), "PASSWORD=***\n*****\n~");
}

#[test]
fn a_line_of_a_key_that_the_bottom_of_a_screen_cuts_becomes_stars() {
    let (first, second) = ("q8Zr2mXw".repeat(5), "r8Zr2mXw".repeat(5));
    let screen = format!("-----BEGIN PRIVATE KEY-----\n{first}\nq8Zr\n{second}\n:");
    assert!(!masker().screen(&screen, 40).contains("8Zr"));
}

#[test]
fn a_value_that_a_program_may_have_cut_to_fit_gets_no_placeholder() {
    for line in ["shopd --password q8Zr2mX\n", "postgres://shop:q8Zr2mX>\n"] {
        let masked = Masker { columns: Some(24), ..masker() }.text(line);
        assert_eq!(masked, line.replace("q8Zr2mX", "********"));
        assert!(!masker().screen(&format!("{line}next"), 24).contains("[secret:"));
    }
    assert!(
        Masker { columns: Some(24), ..masker() }.text("PASSWORD=q8Zr2mX\n").contains("[secret:")
    );
}

#[test]
fn the_row_behind_one_that_a_pager_has_cut_stays() {
    assert_eq!(
        masker().screen("mysql -p'q8Zr2>\n0 9 * * *\n~", 15),
        "mysql -p'********\n0 9 * * *\n~"
    );
}

#[test]
fn a_value_whose_key_a_screen_wraps_becomes_stars() {
    assert_eq!(
        masker().screen("x = y; DB_PASS\nWORD=hunter\n~", 14),
        "x = y; DB_PASS\nWORD=******\n~"
    );
}

#[test]
fn the_rest_of_a_value_that_a_shell_splits_is_masked_later() {
    let mut masker = masker();
    masker.text("PASSWORD=k7&q8Zr2mXw71Lp\n");
    assert!(!masker.text("sh: q8Zr2mXw71Lp: not found").contains("q8Zr"));
}

#[test]
fn a_guess_among_other_output_is_not_masked_later() {
    let masker = masker();
    assert!(masker.clone().for_command("cat .token; ls").text("build-a1b2\n").contains("[secret:"));
    assert_eq!(masker.clone().text("build-a1b2"), "build-a1b2");
}

#[test]
fn a_value_from_elsewhere_is_found_again_in_the_file() {
    let (mut earlier, later, file) = (masker(), masker(), b"connect(db, 'q8Zr2mXw')\nq8Zr2mXw\n");
    earlier.text("PASSWORD=q8Zr2mXw");
    for line in earlier.bytes(file).split_inclusive(|&byte| byte == b'\n') {
        let later = Masker { placeholders: masker().placeholders, ..later.clone() };
        later.recover(line, file);
        assert!(restored(&later, line).contains("q8Zr2mXw"));
    }
}

const PIECES: [&str; 16] = [
    "[secret",
    "!",
    ":",
    "0123456789abcdef",
    "]",
    "file:",
    "\n",
    "password",
    "=",
    " ",
    "\"",
    "q8Zr2mXw",
    "[",
    "://",
    "@",
    "\r\n",
];

fn texts() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(&PIECES[..]), 0..24)
        .prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

    #[test]
    fn any_split_stars_the_password_as_the_whole_would(text in "[ab]{0,24}", secret in "[ab]{1,4}", size in 1usize..6) {
        let masker = Masker::new(Some(Secret::new(secret.clone())), None);
        assert_eq!(streamed(masker, text.as_bytes().chunks(size)), text.replace(&secret, "********"));
    }

    #[test]
    fn what_is_masked_is_restored(text in texts(), size in 1usize..20) {
        let masker = masker();
        let masked = streamed(masker.clone(), text.as_bytes().chunks(size));
        assert_eq!(restored(&masker, masked.as_bytes()), text);
    }

    #[test]
    fn a_restart_changes_nothing_about_that(text in texts()) {
        let (masked, later) = (masker().bytes(text.as_bytes()), masker());
        later.recover(&masked, text.as_bytes());
        assert_eq!(restored(&later, &masked), text);
    }

    #[test]
    fn a_stream_is_restored_wherever_it_is_split(text in texts(), at in 0usize..200) {
        let mut masker = masker();
        let mut first = masker.bytes(text.as_bytes());
        let second = first.split_off(at.min(first.len()));
        let reader = std::io::Cursor::new(first).chain(std::io::Cursor::new(second));
        let mut restored = String::new();
        block_on(vault(&masker).restoring(reader).read_to_string(&mut restored)).unwrap();
        assert_eq!(restored, text);
    }
}

#[test]
fn a_look_alike_whose_colon_is_in_a_secret_comes_back_as_it_was() {
    for (text, start) in
        [("[secret:", 7), ("[secret!!:", 7), ("[secret!!:", 8), ("[secret:file:", 7)]
    {
        let (mut masker, text) = (masker(), format!("{text}q8Zr2mXw71LpKd9a]"));
        let Placeholders { vault, origin } = masker.placeholders.clone().unwrap();
        vault.note(&text.as_bytes()[start..], super::vault::Keeping::Everywhere, &origin);
        let masked = masker.text(&text);
        assert!(!masked.contains("q8Zr"), "{masked}");
        assert_eq!(restored(&masker, masked.as_bytes()), text);
    }
}
