//! The SHA-256 of a remote file. Each method has deadlines of its own, which grow with the file.

use std::sync::Arc;
use std::time::Duration;

use ring::digest::{Context, SHA256};

use super::context::{Fs, MAX_IN_MEMORY};
use crate::error::{ErrorKind, Result};
use crate::exec;
use crate::sftp::{Handle, OpenMode, Sftp};

/// Below this, fetching the file is quicker than starting a shell.
const WORTH_A_SHELL: u64 = 1 << 20;
const BLOCK: u64 = 4 << 20;
/// The slowest disk that we wait for, in bytes per second.
const SLOW_DISK: u64 = 10 << 20;

const WHOLE: &str = r#"{ sha256sum || shasum -a 256; } <"$1" && succeed"#;
/// If head fails, the digest is that of other bytes. So only an equal digest proves anything.
const START: &str = r#"head -c "$2" <"$1" | { sha256sum || shasum -a 256; } && succeed"#;

impl Fs {
    /// `size` is what the file is thought to have.
    pub(super) async fn digest(&self, sftp: &Arc<Sftp>, path: &str, size: u64) -> Result<String> {
        if let Some(digest) = self.digest_by_shell(path, size, false).await? {
            return Ok(digest);
        }
        let file = self.in_time(sftp, sftp.open(path, OpenMode::Read)).await?;
        // A file that grows without end must not keep us for ever.
        self.digest_of_open(&file, size, size.max(MAX_IN_MEMORY).saturating_add(1)).await
    }

    /// Of the whole file, or with `only_start` of its first `size` bytes. `None` if a shell cannot
    /// give it, or is not worth starting.
    pub(super) async fn digest_by_shell(
        &self,
        path: &str,
        size: u64,
        only_start: bool,
    ) -> Result<Option<String>> {
        if size < WORTH_A_SHELL {
            return Ok(None);
        }
        let facts = Box::pin(exec::facts(self.peer())).await.ok().flatten();
        if !facts.is_some_and(|facts| facts.has("sha256sum") || facts.has("shasum")) {
            return Ok(None);
        }
        let limit = self.limit().saturating_add(Duration::from_secs(size / SLOW_DISK));
        let script = self.script("checksum", if only_start { START } else { WHOLE });
        match Box::pin(script.path(path).arg(size).timeout(limit).run(self.peer(), 256)).await {
            Ok(printed) => {
                let digest =
                    printed.get(..64).filter(|digest| digest.iter().all(u8::is_ascii_hexdigit));
                Ok(digest.map(|digest| String::from_utf8_lossy(digest).into_owned()))
            }
            Err(error) if error.kind() == ErrorKind::Disconnected => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Fetches the file, or its first `most` bytes.
    pub(super) async fn digest_of_open(
        &self,
        file: &Handle,
        size: u64,
        most: u64,
    ) -> Result<String> {
        let mut context = Context::new(&SHA256);
        for offset in (0..most).step_by(BLOCK as usize) {
            let read = file.read(offset, BLOCK.min(most - offset), size);
            let block = self.in_time(&file.sftp, read).await?;
            context.update(&block);
            if (block.len() as u64) < BLOCK {
                break;
            }
        }
        Ok(hex::encode(context.finish()))
    }
}
