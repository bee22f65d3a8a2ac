//! The SHA-256 of a remote file.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ring::digest::{Context, SHA256};

use super::Fs;
use crate::error::{ErrorKind, Result};
use crate::exec::{self, Spec};
use crate::quote;
use crate::sftp::{OpenMode, Sftp};

/// Below this, fetching the file is quicker than starting a shell.
const WORTH_A_SHELL: u64 = 1 << 20;
const BLOCK: u64 = 4 << 20;
/// The slowest disk that we wait for, in bytes per second.
const SLOW_DISK: u64 = 10 << 20;

impl Fs {
    /// Has deadlines of its own, which grow with the file.
    pub(super) async fn digest(&self, sftp: &Arc<Sftp>, path: &str, size: u64) -> Result<String> {
        if size >= WORTH_A_SHELL && !self.peer().lacks_shell.load(Relaxed) {
            let limit = self.limit().saturating_add(Duration::from_secs(size / SLOW_DISK));
            let script = r#"{ sha256sum || shasum -a 256; } <"$1""#;
            match exec::run(
                self.peer(),
                Spec::script("checksum", script, &quote::word(path), self.as_root, limit),
                256,
            )
            .await
            {
                Ok(output) if output.status().success() => {
                    if let Some(digest) = output
                        .stdout()
                        .get(..64)
                        .filter(|digest| digest.iter().all(u8::is_ascii_hexdigit))
                    {
                        return Ok(String::from_utf8_lossy(digest).into_owned());
                    }
                }
                Err(error) if error.kind() == ErrorKind::Disconnected => return Err(error),
                _ => {}
            }
        }
        let file = self.in_time(sftp, sftp.open(path, OpenMode::Read)).await?;
        let mut context = Context::new(&SHA256);
        // A file that grows without end must not keep us for ever.
        for offset in (0..=size.max(super::MAX_IN_MEMORY)).step_by(BLOCK as usize) {
            let block = self.in_time(sftp, file.read(offset, BLOCK, size)).await?;
            context.update(&block);
            if (block.len() as u64) < BLOCK {
                break;
            }
        }
        Ok(hex::encode(context.finish()))
    }
}
