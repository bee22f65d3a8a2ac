//! A check makes a new login, and never costs the connection that can still mend the host.

use sshops::Client;

use crate::support::*;

async fn status(client: &Client) -> &'static str {
    client.hosts().pattern("snow").check().await.unwrap()[0].status.unwrap()
}

async fn connected(server: &Server) -> (Client, sshops::Host) {
    let client = client(server);
    let snow = client.host("snow").await.unwrap();
    works(&snow).await;
    (client, snow)
}

#[tokio::test]
async fn a_lock_out_is_seen_and_the_old_connection_stays() {
    let server = Server::start();
    let (client, snow) = connected(&server).await;
    put(server.authorized_keys(), 0o644, "");
    assert_eq!(status(&client).await, "auth");
    assert_eq!(snow.check().await.error.unwrap().kind(), ErrorKind::Auth);
    works(&snow).await;
}

#[tokio::test]
async fn a_login_that_gets_no_shell_is_a_lock_out_too() {
    let server = start!(Server::builder().account());
    let (client, snow) = connected(&server).await;
    server.inside("sed -i '/^tester/s|:[^:]*$|:/bin/false|' /etc/passwd");
    assert_eq!(status(&client).await, "unsupported");
    works(&snow).await;
}

#[tokio::test]
async fn calls_after_a_check_have_the_accounts_new_groups() {
    let server = start!(Server::builder().account());
    let (client, snow) = connected(&server).await;
    server.inside(
        "echo late:x:60950:tester >>/etc/group; install -g late -m 640 /dev/null /run/late",
    );
    fails(snow.fs().read("/run/late").await, ErrorKind::PermissionDenied, &[]);
    let mut running = snow.shell("cat").stdin_piped().spawn().await.unwrap();
    assert_eq!(status(&client).await, "ok");
    assert!(stdout(snow.shell("id -Gn")).await.contains("late"));
    snow.fs().read("/run/late").await.unwrap();
    assert_eq!(running.status().await.unwrap(), Status::Exited(0));
}
