//! Starts a job: first its record, as the user, then its process, with the command's options.

use std::sync::Arc;

use bytes::Bytes;

use super::record::{ENDS_AT_LOGOUT, sudo_word};
use super::script::Store;
use super::{inside, secrets};
use crate::error::{Effect, ErrorKind, Result, bail, err};
use crate::exec::{
    self, Askpass, ENTER_SOME_DIRECTORY, Elevation, Hop, Input, Program, Spec, Sudo,
};
use crate::pool::Peer;
use crate::quote::{self, word};
use crate::script::Script;
use crate::util::random_hex;

/// Gives the job's id.
pub(crate) async fn start(peer: &Arc<Peer>, spec: &Spec) -> Result<String> {
    spec.validate()?;
    let Input::Bytes(stdin) = &spec.input else {
        bail!(InvalidInput, "a job outlives this process, so give its stdin as bytes")
    };
    if spec.raw || spec.pty.is_some() || spec.timeout.is_some() {
        bail!(InvalidInput, "a job cannot be raw, or have a terminal or a time-out");
    }
    if matches!(spec.program, Program::LoginShell) {
        bail!(InvalidInput, "a job needs a command");
    }
    if peer.inside().is_some() {
        return Box::pin(start_inside(peer, spec, stdin)).await;
    }
    let elevation = Elevation::needed(spec.elevation.as_ref(), peer);
    if let Some(user) = elevation.as_ref().and_then(Elevation::other_user) {
        return Box::pin(start_as(peer, spec, stdin, user)).await;
    }
    let spec = Spec {
        elevation: spec.elevation.clone().filter(|it| it.other_user().is_none()),
        ..spec.clone()
    };
    let sudo = match spec.elevation {
        Some(_) => Sudo::Always,
        None if Askpass::is_wanted(peer, &spec) => Sudo::Auto,
        None => Sudo::Never,
    };
    let command = spec.program.text().to_owned();
    let lines = format!("sudo {}", sudo_word(sudo)) + &secrets::record_line(peer, &spec, stdin)?;
    create_and_launch(peer, spec, &command, stdin.clone(), lines, Runner::Own).await
}

/// Another user cannot write the record, so the runner stays the login user's and calls sudo
/// itself. What that user's shell is to do comes as the first line of its input, and so in no argv.
async fn start_as(peer: &Arc<Peer>, spec: &Spec, stdin: &[u8], user: &str) -> Result<String> {
    let mut steps = vec![ENTER_SOME_DIRECTORY.to_owned()];
    steps.extend(preparation(peer, spec).await?);
    steps.push(match spec.login {
        true => format!("SHELL=$1\n{}", exec::login_script()),
        false => r#"exec "$1" -c "$_c""#.to_owned(),
    });
    // The word sudo in its text gets it the password helper.
    let text = format!("sudo -u {user} {}", spec.program.text());
    let is_shell = matches!(spec.program, Program::Shell(_));
    let runner = Spec::new(if is_shell { Program::Shell(text) } else { Program::Posix(text) });
    let lines = format!("sudo {}\nuser {user}", sudo_word(Sudo::Auto));
    let (input, lines) =
        (as_input(&steps, stdin), lines + &secrets::record_line(peer, spec, stdin)?);
    create_and_launch(peer, runner, spec.program.text(), input, lines, Runner::As(user)).await
}

/// As [`start_as`], with the container's engine in the place of sudo.
async fn start_inside(peer: &Arc<Peer>, spec: &Spec, stdin: &[u8]) -> Result<String> {
    let mut steps = preparation(peer, spec).await?;
    let hop = Hop::of(peer, spec, false).await?.ok_or_else(|| err!(Io, "this is no container"))?;
    steps.insert(0, hop.environment());
    // The first shell stays, so that a stop can find it.
    steps.push(match spec.login {
        true => format!("({}\n);exit", exec::login_script()),
        false => r#""$SHELL" -c "$_c";exit"#.to_owned(),
    });
    let user = spec.elevation.as_ref().map(|elevation| &*elevation.user);
    let sudo = sudo_word(if hop.needs_sudo { Sudo::Always } else { Sudo::Never });
    let lines = format!("sudo {sudo}{}", user.map(|it| format!("\nuser {it}")).unwrap_or_default());
    let runner = Spec {
        elevation: hop.needs_sudo.then(Elevation::root),
        serves_sudo: false,
        ..Spec::new(Program::Posix(format!("in {}: {}", hop.container, spec.program.text())))
    };
    let (input, lines) =
        (as_input(&steps, stdin), lines + &secrets::record_line(peer, spec, stdin)?);
    create_and_launch(peer, runner, spec.program.text(), input, lines, Runner::Inside(&hop, user))
        .await
}

/// Who runs the command.
enum Runner<'a> {
    Own,
    As(&'a str),
    /// With the user there, if one is named.
    Inside(&'a Hop, Option<&'a str>),
}

fn as_input(steps: &[String], stdin: &[u8]) -> Bytes {
    [quote::printf_line(&steps.join(";")).as_bytes(), b"\n", stdin].concat().into()
}

/// The steps that give a shell the directory and the variables, and the command in `$_c`.
async fn preparation(peer: &Arc<Peer>, spec: &Spec) -> Result<Vec<String>> {
    // A refusal or a missing directory is an error of the start, and not a line in the log.
    let mut trial = Script::hello("job").elevated(spec.elevation.clone());
    trial.spec.cwd.clone_from(&spec.cwd);
    let mut said = trial.run(peer).await.map_err(|error| error.with_effect(Effect::Nothing))?;
    let mut steps = vec![format!("_home={}", word(&said.take("here")?.text(0)))];
    steps.extend(spec.cwd.iter().map(|cwd| format!("cd {} || exit 126", quote::path(cwd))));
    steps.extend(spec.env.iter().map(|(name, value)| format!("export {name}={}", word(value))));
    steps.push(format!("_c={}", word(spec.program.text())));
    Ok(steps)
}

async fn create_and_launch(
    peer: &Arc<Peer>,
    spec: Spec,
    command: &str,
    stdin: Bytes,
    record_lines: String,
    runner: Runner<'_>,
) -> Result<String> {
    let (id, store) = (random_hex(4), Store::of(peer).await?);
    let create = store.script("create", &id).arg(command).arg(stdin.len()).arg(record_lines);
    let (create, peer) = (create.input(stdin), store.host);
    let mut said = create.run(peer).await.map_err(|error| error.with_effect(Effect::Nothing))?;
    let users_shell = said.take("created")?.text(0);
    let shell = if matches!(spec.program, Program::Shell(_)) { &*users_shell } else { "sh" };
    let (user, entry) = match runner {
        Runner::Own => ("", String::new()),
        Runner::As(user) => (user, String::new()),
        Runner::Inside(hop, user) => ("", inside::runner(hop, user, &id)),
    };
    match launch(&store, spec, &id, [shell, user, &entry]).await {
        Ok(()) => Ok(id),
        Err(error)
            if error.effect() == Effect::Nothing
                || matches!(error.kind(), ErrorKind::Io | ErrorKind::Unsupported) =>
        {
            // It keeps a record that has a process.
            let _ = store.script("discard", &id).run(peer).await;
            Err(error)
        }
        Err(error) => Err(error.append(format!(". Look at job {id} before you start it again"))),
    }
}

async fn launch(store: &Store<'_>, mut spec: Spec, id: &str, arguments: [&str; 3]) -> Result<()> {
    let peer = store.host;
    let (mut askpass, _turn) = Askpass::start(peer, &mut spec).await?;
    if let Some(askpass) = &mut askpass {
        askpass.prime().await.map_err(|error| error.with_effect(Effect::Nothing))?;
    }
    let mut launch = store.script("launch", id).args(arguments).elevated(spec.elevation);
    launch.spec = Spec {
        label: Some(format!("job {id}: {}", spec.program.text())),
        cwd: spec.cwd,
        env: spec.env,
        login: spec.login,
        askpass: spec.askpass,
        ..launch.spec
    };
    let launched = launch.run(peer).await?.take("launched")?;
    let pid = launched.number(0)?;
    if launched.is_yes(1) {
        tracing::warn!("job {id}: {ENDS_AT_LOGOUT}");
    }
    match askpass {
        Some(askpass) => askpass.keep_for(pid).await.map_err(|error| {
            error
                .context(format!("job {id} has started, but its sudo may get no password"))
                .with_effect(Effect::Unknown)
        }),
        None => Ok(()),
    }
}
