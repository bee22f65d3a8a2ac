//! `add`, `drop` and `copy-id`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap_complete::ArgValueCandidates;
use sshops::frontend::{Optional, printable, shell_word};
use sshops::setup::{AddAlias, InstallKey};
use sshops::{Host, Prompter};
use tokio::task::spawn_blocking;

use crate::args::HostArg;
use crate::complete::aliases;
use crate::context::Context;
use crate::terminal::{self, Person};
use crate::{hosts, output};

pub const ADD_HELP: &str = "Examples:
  sshops add snow deploy@192.0.2.7
  sshops add db admin@10.0.0.5:2222 -J snow

The alias goes into a file beside your SSH config, which gains an Include and is otherwise left as
it is. On a terminal, sshops then shows the host's key and offers to install a key of yours.";

#[derive(Args)]
pub struct Add {
    /// The name to use for it
    alias: String,
    /// The host's address, with the user and the port if they are not the usual ones
    #[arg(value_name = "[USER@]NAME[:PORT]")]
    destination: String,
    /// Log in with this key alone
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Reach it through these hosts, as ssh -J does
    #[arg(short = 'J', long, value_name = "HOSTS", add = ArgValueCandidates::new(aliases))]
    jump: Option<String>,
}

#[derive(Args)]
pub struct DropAlias {
    /// The alias to remove
    #[arg(add = ArgValueCandidates::new(aliases))]
    alias: String,
}

#[derive(Args)]
pub struct CopyId {
    #[command(flatten)]
    host: HostArg,
    /// The key, by either of its files [default: the first that a login would offer]
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
}

pub async fn add(context: &Context, args: Add) -> Result<u8> {
    let add = context.client.add_alias(&args.alias, &args.destination);
    let added =
        add.with(args.identity, AddAlias::identity_file).with(args.jump, AddAlias::jump).await?;
    let (alias, file) = (&added.alias, &added.file);
    context.show(&added, |out| match added.changed {
        true => writeln!(out, "added {alias} to {file}"),
        false => writeln!(out, "{alias} is in {file} already"),
    })?;
    let word = shell_word(alias);
    if context.json {
        return Ok(0);
    }
    if !terminal::is_interactive() {
        output::note(format!(
            "next: `sshops trust {word}`, and `sshops copy-id {word}` if need be"
        ));
        return Ok(0);
    }
    finish_adding(context, alias).await.inspect_err(|_| {
        output::note(format!(
            "the alias stays. Repeat this command to go on, or remove it with `sshops drop {word}`"
        ))
    })
}

async fn finish_adding(context: &Context, alias: &str) -> Result<u8> {
    hosts::trust(context, alias, None).await?;
    let host = context.client.host(alias).await?;
    if host.has_key().await && host.accepts_key().await? {
        return context.show(&(), |out| writeln!(out, "your key logs in to {alias}"));
    }
    if confirm(format!("No key of yours logs in to {alias}. Install one?")).await? {
        return install(context, &host, None).await;
    }
    output::note(format!("`sshops copy-id {}` installs one later", shell_word(alias)));
    Ok(0)
}

pub async fn drop(context: &Context, args: DropAlias) -> Result<u8> {
    let dropped = context.client.drop_alias(&args.alias).await?;
    context.client.end_kept_logins(&args.alias).await?;
    context.show(&dropped, |out| writeln!(out, "dropped {} from {}", dropped.alias, dropped.file))
}

pub async fn copy_id(context: &Context, args: CopyId) -> Result<u8> {
    install(context, &context.client.host(args.host.host).await?, args.identity).await
}

async fn install(context: &Context, host: &Host, mut key: Option<PathBuf>) -> Result<u8> {
    if key.is_none() && terminal::is_interactive() && !host.has_key().await {
        key = offer_new_key(context).await?;
    }
    let key = host.install_key().with(key, InstallKey::key).await?;
    let source = key.identity_file.as_deref().unwrap_or("the agent");
    let (what, file) = (
        format!("{} {} from {source}", key.key_type, key.fingerprint),
        printable(&key.authorized_keys),
    );
    context.show(&key, |out| {
        match key.changed {
            true => writeln!(out, "added {what} to {file}"),
            false => writeln!(out, "{what} is in {file} already"),
        }?;
        writeln!(out, "it logs in to {}", host.name())
    })?;
    if !key.offered && !context.json {
        output::note(format!("a login offers it only once the host has `IdentityFile {source}`"));
    }
    Ok(0)
}

async fn offer_new_key(context: &Context) -> Result<Option<PathBuf>> {
    if !confirm("You have no key. Make ~/.ssh/id_ed25519?".to_owned()).await? {
        return Ok(None);
    }
    let ask = || {
        loop {
            let first = Person.secret("Its passphrase (empty for none): ")?;
            if first == sshops::Secret::new("") || first == Person.secret("The same again: ")? {
                return Some(first);
            }
            output::note("the two differ");
        }
    };
    let Some(passphrase) = spawn_blocking(ask).await? else { return Ok(None) };
    Ok(Some(context.client.make_key(Some(passphrase)).await?))
}

async fn confirm(question: String) -> Result<bool> {
    Ok(spawn_blocking(move || terminal::confirm(&question)).await?)
}
