//! Whole-file reads and atomic writes through a POSIX shell, for hosts without working SFTP.

use super::attributes::ATTRIBUTES;
use super::stage::{self, Owner};
use super::write::Transform;
use super::{Content, FileType, Fs, MAX_IN_MEMORY, Write, Written, if_found, read, require_file};
use crate::error::{Result, bail, err};
use crate::exec::{self, Input, Process};
use crate::quote;
use crate::util::{random_hex, sha256_hex};

impl Fs {
    pub(super) async fn read_by_shell(&self, path: &str, limit: u64) -> Result<Content> {
        let spec = self.script(
            "read",
            include_str!("read.sh"),
            &format!("{} {}", quote::path(path), limit + 1),
        );
        let output = exec::run(self.peer(), spec, limit as usize + 64).await?;
        match output.status().code() {
            Some(71) => {
                bail!(NotFound, "cannot read {path:?}: no such file or directory. Check the path")
            }
            Some(72) => require_file(path, FileType::Dir)?,
            Some(73) => require_file(path, FileType::Other)?,
            Some(74) => {
                bail!(PermissionDenied, "cannot read {path:?}: permission denied. Use sudo")
            }
            _ => output.failure("reading the file").map_or(Ok(()), Err)?,
        }
        let mut parts = output.stdout().splitn(2, |&byte| byte == b'\n');
        let size =
            parts.next().and_then(|size| std::str::from_utf8(size).ok()?.trim().parse().ok());
        let (Some(size), Some(bytes)) = (size, parts.next()) else {
            bail!(Io, "the host's shell did not give the size of {path:?}")
        };
        let more = bytes.len() as u64 > limit;
        Ok(Content {
            bytes: bytes[..bytes.len().min(limit as usize)].to_vec(),
            offset: 0,
            size,
            more,
            truncated: more,
        })
    }
}

impl Write {
    pub(super) async fn save_by_shell(
        &self,
        (user, group): Owner,
        transform: Option<Transform<'_>>,
    ) -> Result<Written> {
        let (fs, path) = (&self.fs, &self.path);
        if self.in_place {
            bail!(
                Unsupported,
                "in_place needs SFTP, which does not work on this host. Use a command"
            );
        }
        let turn = fs.host.client.locks().whole_host(&fs.peer().route.host);
        let _turn = turn.write().await;
        let old = if_found(fs.read_by_shell(path, MAX_IN_MEMORY).await)?;
        if old.as_ref().is_some_and(Content::truncated) {
            return Err(read::too_large(path));
        }
        let old = old.as_ref().map(Content::bytes);
        let basis = self.basis(old, &transform);
        let content = self.new_content(old, transform)?;
        let changed = old != Some(&*content) || self.mode.is_some() || user.or(group).is_some();
        let (bytes, sha256) = (content.len() as u64, sha256_hex(&content));
        let mut written = Written {
            path: path.clone(),
            bytes,
            changed,
            sha256,
            backup_path: None,
            unchecked: Vec::new(),
        };
        if !changed {
            return Ok(written);
        }
        let mode = self.mode.map(|mode| format!("{mode:o}")).unwrap_or_default();
        let owner: String = user
            .map(|id| id.to_string())
            .into_iter()
            .chain(group.map(|id| format!(":{id}")))
            .collect();
        let suffix =
            if self.backup && old.is_some() { super::backup::suffix() } else { String::new() };
        let args = format!(
            "{} {}",
            quote::path(path),
            quote::words([&bytes.to_string(), &mode, &owner, &suffix, &random_hex(6)])
        );
        let mut shell = exec::start(
            fs.peer(),
            &fs.script("write", include_str!("write.sh"), &args).with_input(Input::Open),
        )
        .await?;
        let save = async {
            let _ = tokio::time::timeout(fs.limit(), shell.writer().data(content)).await;
            self.run_validation(&self.expect(&mut shell, "staged").await?).await?;
            if let Some(basis) = basis {
                let now = if_found(fs.read_by_shell(path, MAX_IN_MEMORY).await)?;
                self.require(&basis, now.as_ref().map(Content::bytes))?;
            }
            shell.writer().data("commit\n").await;
            self.expect(&mut shell, "saved").await
        };
        let saved = save.await;
        shell.finish().await;
        written.backup_path = Some(saved? + &suffix).filter(|_| !suffix.is_empty());
        written.unchecked.extend(old.map(|_| ATTRIBUTES).into_iter().flatten());
        Ok(written)
    }

    async fn expect(&self, shell: &mut Process, word: &str) -> Result<String> {
        let (line, path) = (shell.line(self.fs.limit()).await?, &self.path);
        Err(match line.split_once(' ').unwrap_or((&line, "")) {
            (first, rest) if first == word => return Ok(rest.to_owned()),
            ("nodirectory", _) => {
                err!(NotFound, "cannot write {path:?}: its directory does not exist. Make it first")
            }
            ("closed", _) => err!(
                PermissionDenied,
                "cannot write {path:?}: its directory is read-only for this user. Use sudo"
            ),
            ("readonly", _) => stage::read_only(path),
            ("links", count) => stage::hard_linked(path, count.parse().unwrap_or(2)),
            ("owner", _) => stage::owner_lost(path),
            _ => err!(
                Io,
                "cannot write {path:?}; the old file is untouched: {}",
                shell.finish().await
            ),
        })
    }
}
