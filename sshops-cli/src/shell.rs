//! `sshops shell`.

use std::io::{self, IsTerminal};

use anyhow::Result;
use clap::Args;
use futures::StreamExt;
use sshops::Command;
use sshops::frontend::{Optional, invalid};
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::sync::CancellationToken;

use crate::args::Target;
use crate::context::Context;
use crate::{exec, input, output};

pub const HELP: &str = "Enter and then ~. leaves, also when the link is dead. ~~ types one ~.

Exit status: the shell's own; 255 if it could not be started, was lost, or was left with ~.";

#[derive(Args)]
pub struct LoginShell {
    #[command(flatten)]
    target: Target,
    /// Start in this directory
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
}

pub async fn run(context: &Context, args: LoginShell) -> Result<u8> {
    if context.json {
        return Err(invalid("a shell has no JSON result. Use `sshops exec`").into());
    }
    let LoginShell { target, cwd } = args;
    let name = &target.host.host;
    let is_plain = !target.sudo && target.user.is_none() && cwd.is_none();
    let (interactive, left) = (io::stdin().is_terminal(), CancellationToken::new());
    let input =
        if interactive { until_escape(input::stream(), left.clone()) } else { input::stream() };
    let shell = (context.client.host(name).await?.login_shell())
        // The server then greets and starts the shell just as it does for ssh.
        .when(is_plain, Command::raw)
        .when(target.sudo, Command::sudo)
        .with(target.user, Command::user)
        .with(cwd, Command::cwd)
        .with(interactive.then(exec::own_terminal), Command::pty)
        .stdin_from(input);
    let Some(ended) = left.run_until_cancelled(exec::stream(context, shell, interactive)).await
    else {
        output::note(format!("left {name}"));
        return Ok(255);
    };
    let (ended, interrupt) = ended?;
    if let sshops::Status::Lost = ended.status() {
        ended.check()?;
    }
    Ok(exec::status_code(&ended, interrupt))
}

/// Passes `keys` on, and cancels `left` at `~.`.
fn until_escape(keys: input::Reader, left: CancellationToken) -> input::Reader {
    let mut escape = Escape::AtLineStart;
    Box::new(StreamReader::new(ReaderStream::new(keys).map(move |typed| {
        let passed = escape.filter(&typed?);
        if escape == Escape::Left {
            left.cancel();
        }
        io::Result::Ok(io::Cursor::new(passed))
    })))
}

/// As in ssh, a tilde is special at the start of a line, and two of them type one.
#[derive(Clone, Copy, PartialEq)]
enum Escape {
    AtLineStart,
    AfterTilde,
    InLine,
    Left,
}

impl Escape {
    fn filter(&mut self, typed: &[u8]) -> Vec<u8> {
        let mut passed = Vec::new();
        for &key in typed {
            *self = match (*self, key) {
                (Self::Left, _) | (Self::AfterTilde, b'.') => Self::Left,
                (Self::AtLineStart, b'~') => Self::AfterTilde,
                (state, key) => {
                    passed.extend((state == Self::AfterTilde && key != b'~').then_some(b'~'));
                    passed.push(key);
                    if matches!(key, b'\r' | b'\n') { Self::AtLineStart } else { Self::InLine }
                }
            };
        }
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tilde_is_special_only_at_the_start_of_a_line() {
        let mut escape = Escape::AtLineStart;
        assert_eq!(escape.filter(b"cd ~.\r~/bin\r~~.\r~"), b"cd ~.\r~/bin\r~.\r");
        assert_eq!(escape.filter(b".more"), b"");
        assert!(escape == Escape::Left);
    }
}
