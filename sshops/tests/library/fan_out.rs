//! One command on many hosts, as a stream.

use crate::support::*;

fn with_hosts(aliases: &[&str]) -> Server {
    let server = Server::start();
    aliases.iter().for_each(|alias| server.add_host(alias, ""));
    server
}

#[tokio::test]
async fn a_result_comes_while_an_earlier_host_still_runs() {
    let server = with_hosts(&["slow", "quick"]);
    let fan_out = client(&server).fan_out(["slow", "quick"], |host| match host.name() {
        "slow" => host.shell("until [ -e go ]; do sleep 0.1; done"),
        _ => host.shell("true"),
    });
    let mut results = fan_out.stream().await.unwrap();
    assert_eq!(results.total(), 2);
    let first = results.next().await.unwrap();
    assert_eq!((first.index, &*first.host), (1, "quick"));
    put(server.home().join("go"), 0o644, "");
    assert_eq!(results.next().await.unwrap().host, "slow");
    assert!(results.next().await.is_none());
}

#[tokio::test]
async fn dropping_the_stream_stops_what_runs() {
    let server = with_hosts(&["slow", "quick"]);
    let client = client(&server);
    let fan_out = client.fan_out(["slow", "quick"], |host| match host.name() {
        "slow" => host.shell("echo $$ >>pids; sleep 300"),
        _ => host.shell("true"),
    });
    let mut results = fan_out.stream().await.unwrap();
    results.next().await.unwrap();
    let pid = pids(&server, 1).await[0];
    drop(results);
    eventually("the command ends", || !alive(pid)).await;
}

#[tokio::test]
async fn fail_fast_lets_running_hosts_finish_and_skips_the_rest() {
    let server = with_hosts(&["slow", "bad", "left"]);
    let fan_out = client(&server).fan_out(["slow,bad,left"], |host| match host.name() {
        "slow" => host.shell("until [ -e go ]; do sleep 0.1; done"),
        "bad" => host.shell("exit 3"),
        _ => host.shell("touch ran"),
    });
    let mut results = fan_out.concurrency(2).fail_fast().stream().await.unwrap();
    assert_eq!(results.next().await.unwrap().host, "bad");
    fails(results.next().await.unwrap().result, ErrorKind::Skipped, &["left: ", "bad had failed"]);
    put(server.home().join("go"), 0o644, "");
    assert!(results.next().await.unwrap().result.unwrap().status().success());
    assert!(!server.home().join("ran").exists());
}

#[tokio::test]
async fn a_host_that_cannot_be_reached_is_a_failure_for_fail_fast() {
    let server = Server::start();
    let link = server.link("dead");
    link.refuse(true);
    let fan_out = client(&server).fan_out(["dead,snow"], |host| host.shell("true"));
    let mut results = fan_out.concurrency(1).fail_fast().await.unwrap();
    fails(results.remove(1).1, ErrorKind::Skipped, &[]);
    assert_eq!(server.logins(), 0);
}
