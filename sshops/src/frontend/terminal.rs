//! A terminal's result for a reader with little room.

use schemars::JsonSchema;
use serde::Serialize;

use super::gap::with_gap;
use super::name_of;
use super::record::{Published, Recorder, Store};
use crate::output::Capture;
use crate::terminal::{Seen, Terminal, TerminalState};

#[derive(Serialize, JsonSchema)]
pub struct TerminalReport {
    pub id: String,
    pub state: TerminalState,
    pub exit_code: Option<u32>,
    /// What is new, as plain text.
    pub output: String,
    /// What a full-screen program shows now.
    pub screen: Option<String>,
    /// Names the whole output, when it was cut.
    pub output_id: Option<String>,
    /// After a close: the processes were seen to be gone.
    pub stopped: bool,
    pub notes: Vec<String>,
}

impl TerminalReport {
    pub fn text(&self) -> String {
        let code = self.exit_code.map(|code| format!(", exit code {code}")).unwrap_or_default();
        let mut parts = vec![format!("{}: {}{code}", self.id, name_of(self.state))];
        let output = self.output.strip_suffix('\n').unwrap_or(&self.output);
        parts.extend((!output.is_empty()).then(|| output.to_owned()));
        parts.extend(self.screen.iter().map(|screen| format!("screen:\n{screen}")));
        parts.extend(self.notes.iter().map(|note| format!("[{note}]")));
        parts.join("\n")
    }
}

impl<S: Store> Recorder<S> {
    /// Cuts the output to `cap`, and stores the whole of it.
    pub fn report_terminal(&self, terminal: &Terminal, seen: Seen, cap: usize) -> TerminalReport {
        let whole = with_gap(seen.output.as_bytes(), seen.output_cut);
        let mut capture = Capture::new(cap);
        capture.push(&whole);
        let (shown, cut) = capture.finish();
        let mut published = Published::default();
        if cut.is_some() {
            let mut stored = self.store.create();
            self.store.append(&mut stored, &whole);
            published = self.store.publish([stored, self.store.create()], true);
        }
        let masked = seen.masked.then(|| super::MASKED_NOTE.to_owned());
        let dropped = seen
            .output_cut
            .map(|cut| format!("{} bytes came while nobody read, and are lost", cut.omitted));
        TerminalReport {
            id: terminal.id().to_owned(),
            state: seen.state,
            exit_code: seen.exit_code,
            output: String::from_utf8_lossy(&with_gap(&shown, cut)).into_owned(),
            screen: seen.screen,
            output_id: published.id,
            stopped: seen.stopped,
            notes: seen
                .notes
                .into_iter()
                .chain(published.note)
                .chain(dropped)
                .chain(masked)
                .collect(),
        }
    }
}
