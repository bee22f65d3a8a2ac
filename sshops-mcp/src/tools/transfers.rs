//! Copying between this machine and a host.

use schemars::JsonSchema;
use serde::Deserialize;
use sshops::Result;
use sshops::frontend::{Optional, TransferReport, printable};
use sshops::fs::Transfer;

use super::lines;
use crate::tool::{Call, Tool, about};

#[derive(Deserialize, JsonSchema)]
struct Ends {
    host: String,
    /// On this machine, below the server's local root
    local_path: String,
    remote_path: String,
    /// Compare SHA-256
    verify: Option<bool>,
    /// As root on the host
    sudo: Option<bool>,
    user: Option<String>,
}

impl Ends {
    async fn run(&self, transfer: Transfer, call: &Call) -> Result<TransferReport> {
        let report = call.progress.clone();
        report.send_replace(Some((0, 0)));
        let transfer = transfer
            .on_progress(move |now| _ = report.send_replace(Some((now.bytes, now.total_bytes))));
        Ok(TransferReport::new(
            transfer.when(self.verify == Some(true), Transfer::verify).await?,
            call.cap(),
        ))
    }
}

fn describe(report: &TransferReport) -> String {
    let skipped = report.done.skipped.iter().filter(|skipped| !skipped.is_unchanged());
    let skipped: Vec<_> = skipped
        .map(|skipped| printable(&format!("skipped {}: {}", skipped.path, skipped.reason)))
        .collect();
    let cut = (skipped.len() < report.not_copied).then(|| "truncated".to_owned());
    lines([report.summary()].into_iter().chain(skipped), "", cut)
}

/// Copy a local file or tree to a host, of any size. remote_path names the copy itself; only a file
/// copied to an existing directory lands inside it. Replaces files that differ, each whole or not
/// at all. For text that you have at hand, use ssh_write_file.
#[derive(Deserialize, JsonSchema)]
pub struct Upload(Ends);

impl Tool for Upload {
    about!("ssh_upload", "Upload", Overwrites, Upload);
    type Output = TransferReport;

    async fn call(self, call: &Call) -> Result<TransferReport> {
        let Self(ends) = self;
        ends.run(
            call.files(&ends.host, ends.sudo, ends.user.as_deref())
                .await?
                .upload(&ends.local_path, &ends.remote_path),
            call,
        )
        .await
    }

    fn text(report: &TransferReport) -> String {
        describe(report)
    }

    fn failed(report: &TransferReport) -> bool {
        report.failed()
    }
}

/// Copy a file or tree from a host to this machine, of any size. local_path names the copy itself;
/// only a file copied to an existing directory lands inside it. Replaces local files that differ.
/// To look at text, use ssh_read_file.
#[derive(Deserialize, JsonSchema)]
pub struct Download(Ends);

impl Tool for Download {
    about!("ssh_download", "Download", Overwrites, Download);
    type Output = TransferReport;

    async fn call(self, call: &Call) -> Result<TransferReport> {
        let Self(ends) = self;
        ends.run(
            call.files(&ends.host, ends.sudo, ends.user.as_deref())
                .await?
                .download(&ends.remote_path, &ends.local_path),
            call,
        )
        .await
    }

    fn text(report: &TransferReport) -> String {
        describe(report)
    }

    fn failed(report: &TransferReport) -> bool {
        report.failed()
    }
}
