//! Shows where output was cut.

use crate::Cut;

/// `bytes`, with a line in place of what was left out.
pub(super) fn with_gap(bytes: &[u8], cut: Option<Cut>) -> Vec<u8> {
    let Some(Cut { at, omitted }) = cut else { return bytes.to_vec() };
    let (head, tail) = bytes.split_at(at.min(bytes.len()));
    [head, format!("\n[… {omitted} bytes omitted …]\n").as_bytes(), tail].concat()
}
