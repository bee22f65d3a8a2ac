//! What a program can learn from an error.

use std::error::Error as _;

use sshops::{Effect, Error, Output};

use crate::support::*;

#[tokio::test]
async fn a_failed_check_carries_the_output_and_the_host() {
    let server = Server::start();
    let out = snow(&server).await.shell("echo so far; exit 3").await.unwrap();
    let error = out.check().unwrap_err();
    assert_eq!(error.host(), Some("snow"));
    assert_eq!(error.effect(), Effect::Happened);
    assert_eq!(error.output().unwrap().stdout(), b"so far\n");
}

#[tokio::test]
async fn a_disconnect_says_whether_anything_may_have_run() {
    let server = Server::start();
    let link = server.link("far");
    let client = client(&server);
    let far = client.host("far").await.unwrap();
    let child = far.shell("sleep 300").spawn().await.unwrap();
    link.cut();
    let lost = child.wait().await.unwrap().check().unwrap_err();
    assert_eq!((lost.kind(), lost.effect()), (ErrorKind::Disconnected, Effect::Unknown));
    client.close().await;
    let closed = far.shell("true").await.unwrap_err();
    assert_eq!((closed.kind(), closed.effect()), (ErrorKind::Disconnected, Effect::Nothing));
}

#[tokio::test]
async fn a_refused_dial_keeps_its_source() {
    let server = Server::start();
    let link = server.link("far");
    link.refuse(true);
    let error = host(&server, "far").await.shell("true").await.unwrap_err();
    let source = error.source().unwrap().downcast_ref::<std::io::Error>().unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::ConnectionRefused);
    assert_eq!((error.host(), error.effect()), (Some("far"), Effect::Nothing));
}

#[tokio::test]
async fn errors_and_output_survive_serde() {
    let server = Server::start();
    let out = snow(&server).await.shell("printf 'a\\377'; echo text >&2; exit 3").await.unwrap();
    let json = serde_json::to_value(out.check().unwrap_err()).unwrap();
    assert_eq!(json["kind"], "command_failed");
    assert_eq!(json["output"]["stderr"], "text\n");
    let error: Error = serde_json::from_value(json).unwrap();
    assert_eq!(error, out.check().unwrap_err());
    let output: &Output = error.output().unwrap();
    assert_eq!((output.stdout(), output.status()), (&b"a\xff"[..], &Status::Exited(3)));
}

#[tokio::test]
async fn each_operation_has_a_span_that_holds_no_secret() {
    #[derive(Clone, Default)]
    struct Log(std::sync::Arc<std::sync::Mutex<Vec<u8>>>);
    impl std::io::Write for Log {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    use tracing_subscriber::prelude::*;
    let (log, server) = (Log::default(), start!(Server::builder().sudoer()));
    let writer = log.clone();
    let only_ours =
        tracing_subscriber::filter::Targets::new().with_target("sshops", tracing::Level::TRACE);
    let lines =
        tracing_subscriber::fmt::layer().with_writer(move || writer.clone()).with_filter(only_ours);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines)).unwrap();
    server.add_host("traced", "");
    server.store_secret("traced", PASSWORD);
    let traced = host(&server, "traced").await;
    stdout(traced.shell("cat # hush").env("V", "hush").stdin("hush").sudo()).await;
    traced.fs().write("file", "hush").await.unwrap();
    let log = text(&log.0.lock().unwrap());
    for span in [
        "host=\"traced\" action=Exec sudo=true",
        "host=\"traced\" action=Write sudo=false path=\"file\"",
    ] {
        assert!(log.contains(span), "no {span} in: {log:.3000}");
    }
    assert!(!log.contains("hush") && !log.contains(PASSWORD));
}
