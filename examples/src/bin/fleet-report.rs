//! One line for each host that matches a pattern: its system, load and fullest disk.
//!
//! ```text
//! fleet-report 'web*,db*'
//! ```

use futures::stream::{self, StreamExt};
use sshops::{Client, Result};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let client = Client::builder().build()?;
    let hosts = client.hosts().pattern(std::env::args().nth(1).unwrap_or("*".to_owned())).await?;
    let mut lines = stream::iter(&hosts)
        .map(async |host| (&host.alias, summary(&client, &host.alias).await))
        .buffered(32);
    while let Some((alias, summary)) = lines.next().await {
        println!("{alias:20} {}", summary.unwrap_or_else(|error| format!("FAILED: {error}")));
    }
    client.close().await;
    Ok(())
}

async fn summary(client: &Client, alias: &str) -> Result<String> {
    let health = client.host(alias).await?.health().await?;
    let fullest = health.disks.into_iter().flatten().max_by_key(|disk| disk.used_percent);
    // A part that could not be checked is `None`, and must not pass for a good one.
    let parts = [
        health.os.map(|os| os.name.escape_debug().to_string()),
        health.load.map(|load| format!("load {:.2}", load.five)),
        fullest.map(|disk| format!("{:?} is {}% full", disk.mount, disk.used_percent)),
    ];
    Ok(parts.map(|part| part.unwrap_or("unknown".to_owned())).join(", "))
}
