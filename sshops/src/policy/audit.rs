//! The audit log. `docs/security.md` gives its format.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;

use super::{Observer, Operation, Outcome};
use crate::Status;
use crate::error::{Result, err};

const VERSION: u32 = 1;

/// An [`Observer`] that appends one JSON line before each operation and one after it.
///
/// If the first line cannot be written, the operation does not run.
#[derive(Debug)]
pub struct AuditLog {
    path: PathBuf,
}

impl AuditLog {
    /// Checks that `path` can be appended to, and makes it private (mode 0600).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let open = || {
            let log = Self { path: std::path::absolute(path)? };
            let file = log.file()?;
            if file.metadata()?.is_file() {
                file.set_permissions(PermissionsExt::from_mode(0o600))?;
            }
            Ok(log)
        };
        open().map_err(|error: io::Error| {
            err!(Config, "cannot open the audit log {}: {error}", path.display())
        })
    }

    /// Opened for each line, so that the log can be rotated.
    fn file(&self) -> io::Result<File> {
        File::options().append(true).create(true).mode(0o600).open(&self.path)
    }

    fn append(&self, operation: &Operation, outcome: Option<&Outcome>) -> io::Result<()> {
        let status = if let Some(Outcome::Ran(status)) = outcome { Some(status) } else { None };
        let line = json!({
            "version": VERSION,
            "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            "id": format!("{}-{}", std::process::id(), operation.id),
            "phase": if outcome.is_some() { "after" } else { "before" },
            "host": operation.host,
            "operation": operation.action,
            "command": operation.command,
            "path": operation.path,
            "local_path": operation.local_path.as_ref().map(|path| path.to_string_lossy()),
            "detail": operation.detail,
            "sudo": operation.sudo,
            "outcome": outcome.map(|outcome| match outcome {
                Outcome::Done => "ok",
                Outcome::Ran(status) => status.name(),
                Outcome::Failed(kind) => kind.as_str(),
                Outcome::Cancelled => "cancelled",
            }),
            "exit_code": status.and_then(Status::code),
        });
        self.file()?.write_all(format!("{line}\n").as_bytes())
    }
}

impl Observer for AuditLog {
    fn before(&self, operation: &Operation) -> Result<()> {
        let path = self.path.display();
        self.append(operation, None).map_err(|error| {
            err!(Policy, "nothing ran, because the audit log {path} cannot be written: {error}")
        })
    }

    fn after(&self, operation: &Operation, outcome: &Outcome) {
        if let Err(error) = self.append(operation, Some(outcome)) {
            tracing::error!("cannot write the audit log {}: {error}", self.path.display());
        }
    }
}
