//! The SHA-256 of a remote file. Each method has deadlines of its own, which grow with the file.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use ring::digest::{Context, SHA256};

use super::context::{Fs, MAX_IN_MEMORY};
use crate::error::{ErrorKind, Result};
use crate::exec;
use crate::script::source;
use crate::sftp::{Handle, OpenMode, Sftp};

/// Below this, fetching the file is quicker than starting a shell.
const WORTH_A_SHELL: u64 = 1 << 20;
pub(crate) const MIB: u64 = 1 << 20;
const BLOCK: u64 = 4 << 20;
/// The slowest disk that we wait for, in bytes per second.
pub(crate) const SLOW_DISK: u64 = 10 << 20;

impl Fs {
    /// Of the file's first `count` blocks of `size` bytes, a whole number of MiB.
    pub(crate) async fn block_digests(
        &self,
        sftp: &Arc<Sftp>,
        path: &str,
        size: u64,
        count: u64,
    ) -> Result<Vec<String>> {
        let mut digests = self.block_digests_by_shell(path, size, count).await?;
        if digests.is_empty() {
            let file = sftp.in_time(sftp.open(path, OpenMode::Read)).await?;
            for start in (0..count).map(|index| index * size) {
                digests.push(self.digest_of_range(&file, size * count, start..start + size).await?);
            }
        }
        Ok(digests)
    }

    /// None at all if a shell cannot give them.
    pub(crate) async fn block_digests_by_shell(
        &self,
        path: &str,
        size: u64,
        count: u64,
    ) -> Result<Vec<String>> {
        self.run_digests(path, "blocks", [size / MIB, count], size * count).await
    }

    /// `size` is what the file is thought to have.
    pub(crate) async fn digest(&self, sftp: &Arc<Sftp>, path: &str, size: u64) -> Result<String> {
        if let Some(digest) = self.digest_by_shell(path, size, false).await? {
            return Ok(digest);
        }
        let file = sftp.in_time(sftp.open(path, OpenMode::Read)).await?;
        // A file that grows without end must not keep us for ever.
        self.digest_of_open(&file, size, size.max(MAX_IN_MEMORY).saturating_add(1)).await
    }

    /// Of the whole file, or with `only_start` of its first `size` bytes. `None` if a shell cannot
    /// give it, or is not worth starting.
    pub(crate) async fn digest_by_shell(
        &self,
        path: &str,
        size: u64,
        only_start: bool,
    ) -> Result<Option<String>> {
        let part = if only_start { "start" } else { "whole" };
        Ok(self.run_digests(path, part, [size, 1], size).await?.into_iter().next())
    }

    /// The digests that `digests.sh` gives after reading `size` bytes.
    async fn run_digests(
        &self,
        path: &str,
        part: &str,
        numbers: [u64; 2],
        size: u64,
    ) -> Result<Vec<String>> {
        if size < WORTH_A_SHELL {
            return Ok(Vec::new());
        }
        let facts = Box::pin(exec::facts(self.peer())).await.ok().flatten();
        if !facts.is_some_and(|facts| facts.has("sha256sum") || facts.has("shasum")) {
            return Ok(Vec::new());
        }
        let limit = self.limit().saturating_add(Duration::from_secs(size / SLOW_DISK));
        let script =
            self.script("checksum", source!("digests.sh")).path(path).arg(part).args(numbers);
        match Box::pin(script.timeout(limit).run(self.peer())).await {
            Ok(said) => {
                let is_digest = |it: &String| it.len() == 64 && hex::decode(it).is_ok();
                Ok(said.into_iter().map(|record| record.text(0)).take_while(is_digest).collect())
            }
            Err(error) if error.kind() == ErrorKind::Disconnected => Err(error),
            Err(_) => Ok(Vec::new()),
        }
    }

    /// Fetches the file, or its first `most` bytes.
    pub(crate) async fn digest_of_open(
        &self,
        file: &Handle,
        size: u64,
        most: u64,
    ) -> Result<String> {
        self.digest_of_range(file, size, 0..most).await
    }

    async fn digest_of_range(&self, file: &Handle, size: u64, range: Range<u64>) -> Result<String> {
        let (mut context, most) = (Context::new(&SHA256), range.end);
        for offset in range.step_by(BLOCK as usize) {
            let read = file.read(offset, BLOCK.min(most - offset), size);
            let block = file.sftp.in_time(read).await?;
            context.update(&block);
            if (block.len() as u64) < BLOCK {
                break;
            }
        }
        Ok(hex::encode(context.finish()))
    }
}
