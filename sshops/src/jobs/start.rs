//! Starts a job: first its record, as the user, then its process, with the command's options.

use super::record::sudo_word;
use super::{Job, script, succeeded};
use crate::error::{Error, ErrorKind, Result, bail, err};
use crate::exec::{self, Askpass, Input, Program, Spec, Sudo};
use crate::util::random_hex;
use crate::{Host, quote};

pub(crate) async fn start(host: &Host, spec: &Spec) -> Result<Job> {
    spec.validate()?;
    let Input::Bytes(stdin) = &spec.input else {
        bail!(InvalidInput, "a job outlives this process, so give its stdin as bytes")
    };
    if spec.raw || spec.pty.is_some() || spec.timeout.is_some() {
        bail!(InvalidInput, "a job cannot be raw, or have a terminal or a time-out");
    }
    let (peer, id) = (&host.peer, random_hex(4));
    let limit = peer.pool.timeouts.operation;
    let sudo = if spec.sudo == Sudo::Auto && !Askpass::is_wanted(peer, spec) {
        Sudo::Never
    } else {
        spec.sudo
    };
    let create = script(
        host,
        "create",
        &id,
        &[spec.program.text(), &stdin.len().to_string(), sudo_word(sudo)],
        false,
    );
    let created =
        succeeded(&id, exec::run(peer, create.with_input(spec.input.clone()), 4096).await?)?;
    let users_shell = String::from_utf8_lossy(created.stdout());
    let shell = if matches!(spec.program, Program::Shell(_)) { users_shell.trim() } else { "sh" };

    let launch = async {
        let _pairing = if sudo == Sudo::Auto { Some(peer.pairing.lock().await) } else { None };
        let mut askpass = Askpass::start(peer, spec).await?;
        if let Some(askpass) = &mut askpass {
            askpass.prime(limit).await?;
        }
        let launch = Spec {
            label: Some(format!("sshops job {id}: {}", spec.program.text())),
            cwd: spec.cwd.clone(),
            env: spec.env.clone(),
            login: spec.login,
            askpass: askpass.as_ref().and_then(|askpass| askpass.directory.clone()),
            ..script(host, "launch", &id, &[shell], sudo == Sudo::Always)
        };
        let launched = succeeded(&id, exec::run(peer, launch, 4096).await?)?;
        let pid = String::from_utf8_lossy(launched.stdout())
            .trim()
            .parse()
            .map_err(|_| err!(Io, "the job's process gave no id"))?;
        match askpass {
            Some(askpass) => askpass.keep_for(pid, limit).await,
            None => Ok(()),
        }
    };
    match launch.await {
        Ok(()) => Ok(host.job(id)),
        Err(error) if matches!(error.kind(), ErrorKind::Disconnected | ErrorKind::Timeout) => {
            Err(Error::new(
                error.kind(),
                format!("{error}. Look at job {} before you start it again", quote::word(&id)),
            ))
        }
        Err(error) => {
            let _ = exec::run(peer, script(host, "discard", &id, &[], false), 0).await;
            Err(error)
        }
    }
}
