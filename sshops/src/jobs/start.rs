//! Starts a job: first its record, as the user, then its process, with the command's options.

use std::sync::Arc;

use super::record::sudo_word;
use super::script::script;
use crate::error::{Effect, ErrorKind, Result, bail, err};
use crate::exec::{Askpass, Input, Program, Spec, Sudo};
use crate::pool::Peer;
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
    let sudo = match spec.elevation {
        Some(_) => Sudo::Always,
        None if Askpass::is_wanted(peer, spec) => Sudo::Auto,
        None => Sudo::Never,
    };
    let id = random_hex(4);
    let create = script("create", &id).arg(spec.program.text()).arg(stdin.len());
    let create = create.arg(format!("sudo {}", sudo_word(sudo))).input(stdin.clone());
    let users_shell =
        create.run(peer, 4096).await.map_err(|error| error.with_effect(Effect::Nothing))?;
    let users_shell = String::from_utf8_lossy(&users_shell);
    let shell = if matches!(spec.program, Program::Shell(_)) { users_shell.trim() } else { "sh" };
    match launch(peer, spec.clone(), &id, shell).await {
        Ok(()) => Ok(id),
        Err(error) if error.effect() == Effect::Nothing || error.kind() == ErrorKind::Io => {
            // It keeps a record that has a process.
            let _ = script("discard", &id).run(peer, 0).await;
            Err(error)
        }
        Err(error) => Err(error.append(format!(". Look at job {id} before you start it again"))),
    }
}

async fn launch(peer: &Arc<Peer>, mut spec: Spec, id: &str, shell: &str) -> Result<()> {
    let (mut askpass, _turn) = Askpass::start(peer, &mut spec).await?;
    if let Some(askpass) = &mut askpass {
        askpass.prime().await.map_err(|error| error.with_effect(Effect::Nothing))?;
    }
    let mut launch = script("launch", id).arg(shell).elevated(spec.elevation);
    launch.spec = Spec {
        label: Some(format!("sshops job {id}: {}", spec.program.text())),
        cwd: spec.cwd,
        env: spec.env,
        login: spec.login,
        askpass: spec.askpass,
        ..launch.spec
    };
    let pid = String::from_utf8_lossy(&launch.run(peer, 4096).await?).trim().parse();
    let pid = pid.map_err(|_| err!(Io, "the job's process gave no id"))?;
    match askpass {
        Some(askpass) => askpass.keep_for(pid).await.map_err(|error| {
            error
                .context(format!("job {id} has started, but its sudo may get no password"))
                .with_effect(Effect::Unknown)
        }),
        None => Ok(()),
    }
}
