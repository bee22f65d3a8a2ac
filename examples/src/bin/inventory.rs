//! Runs a command on the hosts of an inventory that is held in memory. No file is read.
//!
//! Each line of stdin is `NAME USER ADDRESS PORT FINGERPRINT [JUMP]`, where `JUMP` is the name on an
//! earlier line. The private key is the text of `DEPLOY_KEY`.
//!
//! ```text
//! list-machines | DEPLOY_KEY=$(vault-read deploy-key) inventory 'web*' uptime
//! ```

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use sshops::{Client, HostSpec, PrivateKey};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let Ok([pattern, command]) = <[_; 2]>::try_from(Vec::from_iter(std::env::args().skip(1)))
    else {
        bail!("usage: inventory PATTERN COMMAND <INVENTORY");
    };
    // Not `std::env::var`, whose error would show the key.
    let key = std::env::var_os("DEPLOY_KEY").context("set DEPLOY_KEY to a private key's text")?;
    let key = PrivateKey::parse(key.to_string_lossy())?;
    let hosts = parse(&std::io::read_to_string(std::io::stdin())?, &key)?;
    let client = Client::builder().hosts(hosts).build()?;

    let mut status = ExitCode::SUCCESS;
    for (name, result) in client.fan_out([pattern], move |host| host.shell(&command)).await? {
        match result.and_then(|output| output.check().cloned()) {
            Ok(output) => println!("{name}: {:?}", String::from_utf8_lossy(output.stdout())),
            Err(error) => {
                eprintln!("error[{}]: {error}", error.kind());
                status = ExitCode::FAILURE;
            }
        }
    }
    client.close().await;
    Ok(status)
}

fn parse(inventory: &str, key: &PrivateKey) -> Result<Vec<HostSpec>> {
    let mut hosts = HashMap::<_, HostSpec>::new();
    for line in inventory.lines().filter(|line| !line.trim().is_empty()) {
        let words = Vec::from_iter(line.split_whitespace());
        let [name, user, address, port, fingerprint, ref jump @ ..] = words[..] else {
            bail!("{line:?} is not NAME USER ADDRESS PORT FINGERPRINT [JUMP]");
        };
        let port = port.parse().with_context(|| format!("the port in {line:?}"))?;
        let mut host =
            HostSpec::new(name, user, address).port(port).key(key.clone()).host_key(fingerprint);
        if let Some(jump) = jump.first() {
            let jump =
                hosts.get(jump).with_context(|| format!("no earlier line names {jump:?}"))?;
            host = host.jump(jump.clone());
        }
        if hosts.insert(name, host).is_some() {
            bail!("two lines name {name:?}");
        }
    }
    Ok(hosts.into_values().collect())
}
