//! Uses each item of the released library as a program could, so the compiler is the judge of what
//! breaks one. `docs/architecture.md` says how `api.rs` is made.

#![allow(dead_code, unused_variables, irrefutable_let_patterns, deprecated, clippy::all)]

#[rustfmt::skip]
mod api;
