//! What a program may count on when it shares handles and moves work between threads.

use sshops::fs::Fs;
use sshops::jobs::Job;
use sshops::tunnel::Tunnel;
use sshops::{Client, Error, Host, Output};

use crate::support::*;

const _: () = {
    const fn shareable<T: Clone + Send + Sync + std::fmt::Debug + 'static>() {}
    shareable::<(Client, Host, Fs, Job, Tunnel, Output, Error)>();
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_kind_of_work_runs_in_a_spawned_task_and_a_closed_client_does_none() {
    let server = Server::start();
    let (client, port) = (client(&server), server.port());
    let work = tokio::spawn(async move {
        let snow = client.host("snow").await?;
        snow.fs().write("f", "text").await?;
        snow.shell("cat f").spawn().await?.wait().await?.check()?;
        snow.shell("sleep 300").detach().await?.stop().await?;
        snow.tunnel(0, ("127.0.0.1", port)).await?.close().await;
        assert!(snow.host_key().await?.is_known() && snow.check().await.error.is_none());
        client.close().await;
        Ok::<_, Error>(snow)
    });
    let snow = work.await.unwrap().unwrap();
    fails(snow.shell("true").await, ErrorKind::Disconnected, &["closed"]);
    fails(snow.fs().stat("f").await, ErrorKind::Disconnected, &["closed"]);
}
