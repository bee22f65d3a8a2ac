//! Types the password when a sudo in a terminal asks for it.
//!
//! `SUDO_PROMPT` is a marker, so that any sudo is served, in a script or a nested shell too. Output
//! can imitate a marker, so a second session looks at the terminal before anything is typed.

use std::sync::Arc;

use tokio::time::Instant;

use crate::error::{ErrorKind, Result};
use crate::exec::{Offer, Script, Started, VERDICT_TIME};
use crate::pool::{Peer, Purpose};
use crate::secret::Secret;
use crate::util::deadline;

/// sudo turns `%%` into `%`.
pub(super) fn prompt_variable(nonce: &str) -> (String, String) {
    ("SUDO_PROMPT".to_owned(), format!("\x1e{nonce} sudo %%\x1f"))
}

#[derive(Default)]
pub(super) struct Server {
    /// The password that has been typed, the sudos that were there, and when it counts as accepted.
    typed: Option<(Offer, String, Instant)>,
}

impl Server {
    pub fn verdict_due(&self) -> Option<Instant> {
        self.typed.as_ref().map(|&(.., due)| due)
    }

    pub fn accept(&mut self) {
        self.typed.take().into_iter().for_each(|(offer, ..)| offer.accepted());
    }

    /// The password to type, or `None` if no sudo is reading one from the terminal. On an error,
    /// that sudo has been ended.
    pub async fn answer(&mut self, peer: &Arc<Peer>, terminal: &Started) -> Result<Option<Secret>> {
        let Some(pid) = terminal.pid else { return Ok(None) };
        let run = async |verb| {
            let script = Script::new("prompt", include_str!("prompt.sh")).arg(verb).arg(pid);
            Box::pin(script.purpose(Purpose::Control).run(peer, 4096)).await
        };
        let offer = async {
            let sudos = String::from_utf8_lossy(&run("look").await?).into_owned();
            if let Some((offer, ..)) = self.typed.take_if(|(_, before, _)| *before == sudos) {
                return Err(offer.refused());
            }
            self.accept();
            Ok((Offer::new(peer, &terminal.member.connection, Purpose::Work).await?, sudos))
        };
        match offer.await {
            Ok((offer, sudos)) => {
                let password = offer.password.clone();
                self.typed = Some((offer, sudos, deadline(VERDICT_TIME)));
                Ok(Some(password))
            }
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(None),
            Err(error) => {
                if run("end").await.is_err() {
                    terminal.writer.data("\x03").await;
                }
                Err(error)
            }
        }
    }
}
