//! A running command's streams, signals and waits.

use sshops::Chunk;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

#[tokio::test]
async fn piped_streams_carry_a_dialogue() {
    let server = Server::start();
    let command = snow(&server).await.shell("while read x; do echo \"<$x>\"; done; echo end >&2");
    let mut child = command.stdin_piped().stdout_piped().stderr_piped().spawn().await.unwrap();
    let (mut input, mut errors) = (child.take_stdin().unwrap(), child.take_stderr().unwrap());
    let mut lines = BufReader::new(child.take_stdout().unwrap()).lines();
    for word in ["a", "b"] {
        input.write_all(format!("{word}\n").as_bytes()).await.unwrap();
        assert_eq!(lines.next_line().await.unwrap(), Some(format!("<{word}>")));
    }
    input.shutdown().await.unwrap();
    let mut said = String::new();
    errors.read_to_string(&mut said).await.unwrap();
    assert_eq!(said, "end\n");
    assert_eq!(child.status().await.unwrap(), Status::Exited(0));
}

#[tokio::test]
async fn a_stream_that_is_not_piped_is_kept_and_blocks_nothing() {
    let server = Server::start();
    let command = snow(&server).await.shell("head -c 3000000 /dev/zero >&2; echo out");
    let mut child = command.stdout_piped().spawn().await.unwrap();
    let mut printed = String::new();
    child.take_stdout().unwrap().read_to_string(&mut printed).await.unwrap();
    assert_eq!(printed, "out\n");
    assert_eq!(child.wait().await.unwrap().stderr().len(), 3_000_000);
}

#[tokio::test]
async fn pipes_that_nobody_takes_do_not_block_the_wait() {
    let server = Server::start();
    let command = snow(&server).await.shell("cat; head -c 3000000 /dev/zero");
    let out = command.stdin_piped().stdout_piped().timeout(LONG).await.unwrap();
    assert_eq!(out.check().unwrap().stdout().len(), 3_000_000);
}

#[tokio::test]
async fn a_cut_link_ends_a_piped_stream_with_an_error() {
    let server = Server::start();
    let link = server.link("far");
    let command = host(&server, "far").await.shell("echo part; sleep 300");
    let mut child = command.stdout_piped().spawn().await.unwrap();
    let mut lines = BufReader::new(child.take_stdout().unwrap()).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "part");
    link.cut();
    assert_eq!(lines.next_line().await.unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
}

#[tokio::test]
async fn a_wait_that_loses_a_select_neither_stops_the_command_nor_loses_output() {
    let server = Server::start();
    let command = snow(&server).await.shell("echo one; echo $$ >pids; read x; echo two");
    let mut child = command.stdin_piped().spawn().await.unwrap();
    let mut input = child.take_stdin().unwrap();
    tokio::select! {
        status = child.status() => panic!("it ended: {status:?}"),
        _ = pids(&server, 1) => {}
    }
    input.write_all(b"go\n").await.unwrap();
    assert_eq!(stdout_of(child.wait().await.unwrap()), "one\ntwo\n");
}

fn stdout_of(output: sshops::Output) -> String {
    text(output.check().unwrap().stdout())
}

#[tokio::test]
async fn a_signal_reaches_the_program_once_in_any_shell_and_under_sudo() {
    let program =
        "$SIG{USR1} = sub { print \"got\\n\" }; $| = 1; print \"up\\n\"; 1 until eof STDIN";
    for (shell, sudo) in [("bash", false), ("dash", true), ("fish", false)] {
        let server = start!(Server::builder().shell(shell).sudoer());
        let command = snow(&server)
            .await
            .command("perl")
            .args(["-e", program])
            .env("PERL_BADLANG", "0")
            .stdin_piped();
        let mut child = if sudo { command.sudo() } else { command }.spawn().await.unwrap();
        assert_eq!(child.next().await, Some(Chunk::Stdout("up\n".into())));
        child.signal("usr1").await.unwrap();
        assert_eq!(stdout_of(child.wait().await.unwrap()), "got\n", "{shell}");
    }
}

#[tokio::test]
async fn a_signal_that_cannot_be_sent_is_an_error() {
    let server = Server::start();
    let mut child = snow(&server).await.shell("sleep 300").spawn().await.unwrap();
    fails(child.signal("NOSUCH").await, ErrorKind::Io, &["cannot send NOSUCH"]);
    fails(child.signal("-9 1").await, ErrorKind::InvalidInput, &[]);
    child.signal("SIGTERM").await.unwrap();
    assert_eq!(child.status().await.unwrap(), Status::Signalled("TERM".into()));
    fails(child.signal("TERM").await, ErrorKind::NotFound, &["has ended"]);
}
