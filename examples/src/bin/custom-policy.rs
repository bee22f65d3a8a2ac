//! A runner for the person on call: a few commands run at once, others ask first, and root is out
//! of reach.
//!
//! ```text
//! custom-policy web1 uptime
//! ```

use anyhow::{Result, bail};
use futures::future::BoxFuture;
use sshops::Client;
use sshops::policy::{Confirmer, Decision, Observer, Operation, Outcome, Policy};

struct OnCall;

impl Policy for OnCall {
    fn decide(&self, operation: &Operation) -> Decision {
        match operation.command.as_deref() {
            _ if operation.sudo => Decision::Deny("root is for the owners".to_owned()),
            Some("uptime" | "df -h" | "docker ps") => Decision::Allow,
            _ => Decision::Confirm("a command that is not in the runbook".to_owned()),
        }
    }
}

struct Console;

impl Confirmer for Console {
    fn confirm<'a>(&'a self, question: &'a str) -> BoxFuture<'a, sshops::Result<bool>> {
        Box::pin(async move {
            eprintln!("{question}\nType yes to go on.");
            let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
            Ok(matches!(answer, Ok(Some(Ok(line))) if line.trim() == "yes"))
        })
    }
}

impl Observer for Console {
    fn after(&self, operation: &Operation, outcome: &Outcome) {
        eprintln!("{operation} -> {outcome:?}");
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [host, command] = &args[..] else { bail!("usage: custom-policy HOST COMMAND") };
    let client =
        Client::builder().policy(OnCall).observer(Console).build()?.with_confirmer(Console);
    let output = client.host(host).await?.shell(command).await;
    client.close().await;
    print!("{}", String::from_utf8_lossy(output?.check()?.stdout()));
    Ok(())
}
