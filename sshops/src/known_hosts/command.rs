//! `KnownHostsCommand`: a program that prints known_hosts lines.

use std::time::Duration;

use tokio::process::Command;

use super::server_key::ServerKey;
use crate::config::deferred;
use crate::error::{Result, bail, err};
use crate::process;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: u64 = 32 << 20;

/// What `line` prints for the host called `name`. As in `ssh`, its failure ends the connection.
pub(super) async fn run(
    line: &[String],
    name: &str,
    presented: Option<&ServerKey>,
) -> Result<Vec<u8>> {
    let [program, args @ ..] = line else { return Ok(Vec::new()) };
    let text = presented.and_then(|key| match &key.certificate {
        Some(certificate) => certificate.to_openssh().ok(),
        None => key.text(),
    });
    let mut words = text.iter().flat_map(|text| text.split(' '));
    let fingerprint = presented.map(ServerKey::fingerprint);
    let tokens = [
        ('H', Some(name)),
        ('I', Some(if presented.is_some() { "HOSTNAME" } else { "ORDER" })),
        ('t', words.next()),
        ('K', words.next()),
        ('f', fingerprint.as_deref()),
    ];
    let expand = |arg: &String| {
        let fill = |arg: String, (token, value): &(char, Option<&str>)| {
            arg.replace(&deferred(*token), value.unwrap_or("NONE"))
        };
        tokens.iter().fold(arg.clone(), fill)
    };
    let mut command = Command::new(program);
    command.args(args.iter().map(expand));
    let printed =
        process::output_up_to(MAX_OUTPUT + 1, command, TIME_LIMIT).await.map_err(|error| {
            err!(Config, "cannot run the KnownHostsCommand {program}: {error}").with_source(error)
        })?;
    match printed {
        Some(printed) if printed.len() as u64 <= MAX_OUTPUT => Ok(printed),
        Some(_) => bail!(Config, "the KnownHostsCommand {program} printed more than 32 MiB"),
        None => bail!(
            Config,
            "the KnownHostsCommand {program} failed. It must exit with 0, even for a host that it does not know"
        ),
    }
}
