//! Deploys a root-owned config file: validate, swap, activate, and roll back if that fails.
//!
//! ```text
//! deploy web1 nginx.conf /etc/nginx/nginx.conf 'nginx -t -c %s' 'nginx -s reload && curl -f localhost'
//! ```

use std::time::Duration;

use anyhow::{Context, Result, bail};
use sshops::{Client, Host};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [host, local, remote, validate, activate] = &args[..] else {
        bail!("usage: deploy HOST LOCAL REMOTE VALIDATE ACTIVATE");
    };
    let content = std::fs::read(local).with_context(|| format!("cannot read {local}"))?;
    let client = Client::builder().build()?;
    let result = deploy(&client.host(host).await?, content, remote, validate, activate).await;
    client.close().await;
    result
}

async fn deploy(
    host: &Host,
    content: Vec<u8>,
    path: &str,
    validate: &str,
    activate: &str,
) -> Result<()> {
    let fs = host.fs().sudo();
    let activate = || host.shell(activate).sudo().timeout(Duration::from_secs(60));

    let old = fs.read(path).await?;
    let written = fs.write(path, content).if_unchanged(&old).validate(validate).await?;
    if !written.changed {
        println!("{path} is current");
        return Ok(());
    }
    if let Err(failure) = activate().await.and_then(|output| output.check().map(drop)) {
        // The condition spares a change that someone else has made meanwhile.
        fs.write(path, old.bytes()).if_sha256(written.sha256).await.context("cannot roll back")?;
        activate().await?.check().context("the old file is back, but does not activate")?;
        bail!("rolled back, because {failure}");
    }
    println!("deployed {path}");
    Ok(())
}
