//! The ways from a placeholder to its value: into a command or a file, and to the caller.

use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use zeroize::Zeroizing;

use crate::error::{Effect, Result, bail, err};
use crate::exec::{Input, Spec};
use crate::mask::{self, Files, Key, Mark, Restored, Vault};
use crate::policy::{Action, Operation, Ticket, real_local_path};
use crate::util::{blocking, lock};
use crate::{Client, Host, sys};

const MAX_FILE: u64 = 1 << 20;
/// So much of a stream is judged before its command starts, if it comes without such a pause.
const READ_AHEAD: (usize, Duration) = (16 << 20, Duration::from_millis(250));

impl Client {
    /// The value that a placeholder stands for. See [`ClientBuilder::mask_secrets`](crate::ClientBuilder::mask_secrets).
    ///
    /// The policy is asked about [`Action::Reveal`] for each host on which the value was seen.
    pub async fn reveal(&self, placeholder: &str) -> Result<Vec<u8>> {
        let Some(vault) = &self.gate.vault else {
            bail!(InvalidInput, "placeholders are turned off, so none has a value")
        };
        let Some((_, Mark::Placeholder(id))) = mask::marks(placeholder.as_bytes()).next() else {
            bail!(InvalidInput, "a placeholder is \"[secret:\", 16 hex digits and \"]\"")
        };
        let value = vault.value(id).ok_or_else(|| mask::unknown(id))?;
        let begin = |origin: Arc<mask::Origin>| {
            let operation = Operation::at((*origin).clone(), Action::Reveal);
            self.gate.begin(Operation { detail: Some(id.to_string()), ..operation }, None)
        };
        let tickets: Vec<Ticket> =
            vault.origins(id).into_iter().map(begin).collect::<Result<_>>()?;
        let admitted = async {
            tickets.iter().try_for_each(|ticket| ticket.check(&ticket.operation))?;
            Ticket::approve_together(&Vec::from_iter(&tickets)).await
        };
        let admitted = admitted.await;
        tickets.into_iter().for_each(|ticket| _ = ticket.end(admitted.clone()));
        admitted.map(|()| value.to_vec())
    }

    /// Whether it was built with [`ClientBuilder::mask_secrets`](crate::ClientBuilder::mask_secrets).
    pub fn masks_secrets(&self) -> bool {
        self.gate.vault.is_some()
    }

    /// Whether masking has made any result so far differ from what its host gave.
    pub fn has_masked(&self) -> bool {
        self.gate.vault.as_ref().is_some_and(|vault| vault.has_altered.load(Relaxed))
    }

    /// The key of this machine's placeholders, if any client has made one.
    pub(crate) fn placeholder_key(&self) -> Option<Key> {
        Key::load(&self.placeholder_key_file()).ok()
    }
}

impl Host {
    /// `text` as the host is to get it. Without placeholders that is `text`, unless it is a masked copy.
    pub(crate) async fn restore(&self, text: Vec<u8>) -> Result<Restored> {
        if mask::marks(&text).next().is_none() {
            return Ok(text.into());
        }
        let Some(vault) = self.peer.vault() else {
            return match self.client.placeholder_key().and_then(|key| key.find_own(&text)) {
                Some(id) => Err(mask::masked_copy("the text", id)),
                None => Ok(text.into()),
            };
        };
        let mut files = Files::new();
        for (_, mark) in mask::marks(&text) {
            if let Mark::File(path) = mark
                && !files.contains_key(path)
            {
                files.insert(path.to_owned(), self.local_secret(path).await?);
            }
        }
        vault.restore(&text, &files)
    }

    pub(crate) async fn restore_text(&self, text: &str) -> Result<String> {
        String::from_utf8(self.restore(text.into()).await?.bytes).map_err(|_| {
            err!(InvalidInput, "the value of a placeholder is not UTF-8. Pass it on stdin")
        })
    }

    /// Puts the values into a command's variables and input, or refuses a masked copy there.
    pub(crate) async fn restore_spec(&self, spec: &mut Spec) -> Result<()> {
        for (name, value) in &mut spec.env {
            *value = self.restore_text(value).await?;
            // The caller's shell may have put in a value that the caller has never seen.
            self.peer.placeholder_masker().hidden(format!("{name}={value}\n").as_bytes());
        }
        let is_typed = spec.is_input_typed || spec.pty.as_ref().is_some_and(|pty| pty.interactive);
        spec.input = match std::mem::replace(&mut spec.input, Input::Open) {
            // Such as an archive, which may well hold a masked copy.
            Input::Bytes(bytes) if self.peer.vault().is_none() && bytes.contains(&0) => {
                Input::Bytes(bytes)
            }
            Input::Bytes(bytes) if mask::marks(&bytes).next().is_none() => Input::Bytes(bytes),
            Input::Bytes(bytes) => Input::Bytes(self.restore(bytes.into()).await?.bytes.into()),
            Input::Reader(reader) => {
                let reader = lock(&reader).take().unwrap_or_else(|| Box::new(tokio::io::empty()));
                match self.peer.vault() {
                    Some(vault) => self.restore_stream(vault, reader).await?,
                    None => match self.client.placeholder_key().filter(|_| !is_typed) {
                        Some(key) => streamed(Box::pin(key.refusing_own(reader)).await?),
                        None => streamed(reader),
                    },
                }
            }
            Input::Open => Input::Open,
        };
        spec.validate()
    }

    /// `cat >file` empties the file as it starts, so a refusal should come before that.
    async fn restore_stream(
        &self,
        vault: &Arc<Vault>,
        mut reader: impl AsyncReadExt + Send + Unpin + 'static,
    ) -> Result<Input> {
        let ((most, patience), mut start) = (READ_AHEAD, Vec::new());
        while start.len() < most
            && let Ok(read) = timeout(patience, reader.read_buf(&mut start)).await
        {
            let failed =
                |error| err!(Io, "cannot read the input: {error}").with_effect(Effect::Nothing);
            if read.map_err(failed)? == 0 {
                return Ok(Input::Bytes(self.restore(start).await?.bytes.into()));
            }
        }
        let rest = start.split_off(memchr::memrchr(b'\n', &start).map_or(0, |at| at + 1));
        let rest = vault.clone().restoring(AsyncReadExt::chain(Cursor::new(rest), reader));
        let whole = AsyncReadExt::chain(Cursor::new(self.restore(start).await?.bytes), rest);
        Ok(streamed(whole))
    }

    /// Its type is erased, or those of the operations that call it are too deep for the compiler.
    fn local_secret<'a>(&'a self, given: &'a str) -> BoxFuture<'a, Result<Zeroizing<Vec<u8>>>> {
        Box::pin(self.read_local_secret(given))
    }

    async fn read_local_secret(&self, given: &str) -> Result<Zeroizing<Vec<u8>>> {
        let unreadable =
            |error| err!(InvalidInput, "cannot read the local file {given:?}: {error}");
        let path =
            real_local_path(&self.client.local_path(Path::new(given))?).map_err(unreadable)?;
        let operation =
            Operation { local_path: Some(path.clone()), ..self.operation(Action::LocalSecret) };
        let read = async {
            if sys::fs::is_same_file(&path, &self.client.placeholder_key_file()) {
                bail!(
                    Policy,
                    "{given:?} is the key of the placeholders, which stays on this machine"
                );
            }
            let mut content = blocking(move || read_small_file(&path)).await.map_err(unreadable)?;
            let line_end = [&b"\r\n"[..], b"\n"].into_iter().find(|end| content.ends_with(end));
            let length = content.len() - line_end.map_or(0, <[u8]>::len);
            content.truncate(length);
            self.peer.masker().note_given(&content);
            Ok(content)
        };
        self.guarded(operation, read).await
    }
}

fn streamed(reader: impl AsyncRead + Send + Unpin + 'static) -> Input {
    Input::Reader(Arc::new(Mutex::new(Some(Box::new(reader)))))
}

fn read_small_file(path: &Path) -> std::io::Result<Zeroizing<Vec<u8>>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE {
        return Err(std::io::Error::other("a secret must be a regular file of at most 1 MiB"));
    }
    let mut content = Zeroizing::new(Vec::new());
    Read::take(std::fs::File::open(path)?, MAX_FILE).read_to_end(&mut content)?;
    Ok(content)
}
