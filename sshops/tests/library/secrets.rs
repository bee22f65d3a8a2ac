//! `ClientBuilder::mask_secrets`, in what only the library offers.

use std::io::Cursor;
use std::time::Duration;

use sshops::Host;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

async fn masking(server: &Server) -> Host {
    builder(server).mask_secrets().build().unwrap().host("snow").await.unwrap()
}

#[tokio::test]
async fn a_pipe_is_masked_on_its_way_out_and_restored_on_its_way_in() {
    let server = Server::start();
    let snow = masking(&server).await;
    let mut source =
        snow.shell("printf 'a\\nPASSWORD=hunter2'").stdout_piped().spawn().await.unwrap();
    let mut masked = String::new();
    source.take_stdout().unwrap().read_to_string(&mut masked).await.unwrap();
    assert!(masked.starts_with("a\nPASSWORD=[secret:"), "{masked}");

    let mut sink = snow.shell("cat >copy").stdin_piped().spawn().await.unwrap();
    sink.take_stdin().unwrap().write_all(masked.as_bytes()).await.unwrap();
    sink.wait().await.unwrap().check().unwrap();
    assert_eq!(read(server.home().join("copy")), "a\nPASSWORD=hunter2");
}

#[tokio::test]
async fn a_log_that_is_followed_in_small_pages_is_masked_as_a_whole() {
    let server = Server::start();
    let snow = masking(&server).await;
    let printing = "printf 'a\\nPASSWORD=hun'; sleep 0.3; printf 'ter2\\nb'";
    let job = snow.shell("sh").stdin(printing).detach().await.unwrap();
    let (mut followed, mut offset) = (Vec::new(), 0);
    while !followed.ends_with(b"\nb") {
        let page = job.status().offset(offset).max_output(7).until_output();
        let page = page.wait(Duration::from_secs(30)).await.unwrap();
        offset = page.next_offset();
        followed.extend(page.output);
    }
    assert_eq!(followed, snow.shell("sh").stdin(printing).await.unwrap().stdout());
}

#[tokio::test]
async fn a_key_of_the_first_format_gives_the_same_placeholders() {
    let server = Server::start();
    let home = tempfile::tempdir().unwrap();
    let key = format!("version 1\nkey {}\n", "0123456789abcdef".repeat(4));
    put(home.path().join(".local/state/sshops/placeholder-key"), 0o600, key);
    let client = builder(&server).home_dir(home.path()).mask_secrets().build().unwrap();
    let shown = stdout(client.host("snow").await.unwrap().shell("printf PASSWORD=hunter2")).await;
    assert_eq!(shown, "PASSWORD=[secret:0646a68faf367405]");
}

/// A masked copy, and a host of the same machine with placeholders off.
async fn with_masked_copy(server: &Server, home: &tempfile::TempDir) -> (String, Host) {
    let snow = async |builder: sshops::ClientBuilder| {
        builder.home_dir(home.path()).build().unwrap().host("snow").await.unwrap()
    };
    let masking = snow(builder(server).mask_secrets()).await;
    (stdout(masking.shell("echo PASSWORD=hunter2 | tee env")).await, snow(builder(server)).await)
}

#[tokio::test]
async fn without_placeholders_a_masked_copy_on_stdin_starts_no_command() {
    let (server, home) = (Server::start(), tempfile::tempdir().unwrap());
    let (copy, snow) = with_masked_copy(&server, &home).await;
    let whole = snow.shell("cat >env").stdin(copy.clone());
    for command in [whole, snow.shell("cat >env").stdin_from(Cursor::new(copy))] {
        fails(command.await, ErrorKind::InvalidInput, &["masked copy"]);
    }
    assert_eq!(read(server.home().join("env")), "PASSWORD=hunter2\n");
}

#[tokio::test]
async fn a_placeholder_far_into_stdin_ends_the_command() {
    let (server, home) = (Server::start(), tempfile::tempdir().unwrap());
    let (copy, snow) = with_masked_copy(&server, &home).await;
    let input = Cursor::new("a\n".repeat(1 << 20) + &copy);
    let result = snow.shell("cat >new && mv new env").stdin_from(input).await;
    fails(result, ErrorKind::Io, &["masked copy"]);
    assert_eq!(read(server.home().join("env")), "PASSWORD=hunter2\n");
}

#[tokio::test]
async fn an_archive_on_stdin_may_hold_a_masked_copy() {
    let (server, home) = (Server::start(), tempfile::tempdir().unwrap());
    let (copy, snow) = with_masked_copy(&server, &home).await;
    let archive = format!("name\0{copy}");
    for command in [
        snow.shell("cat").stdin(archive.clone()),
        snow.shell("cat").stdin_from(Cursor::new(archive.clone())),
    ] {
        assert_eq!(stdout(command).await, archive);
    }
}
