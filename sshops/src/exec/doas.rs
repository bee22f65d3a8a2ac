//! Gives doas a password. It reads one only from a terminal, and a command must not run on one
//! unasked, since a terminal alters bytes. So a second session lends its terminal for the prompt.

use std::sync::Arc;
use std::time::Duration;

use super::duplex::Chunk;
use super::framed::Item;
use super::launch::{self, Process};
use super::spec::{Input, Program, Pty, Spec};
use super::wrapper::compact;
use crate::error::{Result, bail};
use crate::pool::{Peer, Purpose};
use crate::quote::word;
use crate::secret::Secret;
use crate::text::LastBytes;

/// The stage for a command that has a terminal of its own.
pub(super) const ON_OWN_TERMINAL: &str = r#"exec doas -u "$_user" -- sh "$@""#;

/// The stage for any other command. It prints a `relay` marker with the place where it has made
/// its directory.
pub(super) fn relay_stage(name: &str) -> String {
    format!("_name={name}\n{}", compact(include_str!("doas-relay.sh")))
}

/// doas discards what is typed before its prompt: `doas (user@host) password: `.
pub(super) fn is_prompt(printed: &LastBytes) -> bool {
    let printed = printed.excerpt().to_lowercase();
    printed.trim_end().ends_with("password:")
}

/// Starts doas on the relay's FIFOs and answers its prompt. `variables` are those of `elevate.sh`.
/// Keep the session until doas has given its verdict. The caller sets the deadline.
pub(super) async fn lend_terminal(
    peer: &Arc<Peer>,
    variables: &str,
    directory: &str,
    password: &Secret,
    limit: Duration,
) -> Result<Process> {
    let script = compact(include_str!("doas-terminal.sh"));
    let spec = Spec {
        pty: Some(Pty::unattended()),
        input: Input::Open,
        purpose: Purpose::Control,
        timeout: Some(limit),
        ..Spec::new(Program::Script(format!("{variables} _dir={}\n{script}", word(directory))))
    };
    let mut session = launch::start(peer, &spec)
        .await
        .map_err(|error| error.context("doas needs a terminal to read the password"))?;
    let mut printed = LastBytes::default();
    while !is_prompt(&printed) {
        match session.framed.next().await {
            Item::Output(Chunk::Stdout(data) | Chunk::Stderr(data)) => printed.push(&data),
            Item::End(_) => bail!(Sudo, "doas did not ask for a password: {}", printed.excerpt()),
            _ => {}
        }
    }
    session.writer().data(format!("{}\n", password.expose())).await;
    Ok(session)
}
