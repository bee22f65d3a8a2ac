//! The results as Markdown, and their place in the documentation.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sshops_testkit::tool;

use crate::line::{Line, ROUND_TRIP_SLACK, Unit};

const START: &str = "<!-- results -->";
const END: &str = "<!-- /results -->";

pub fn results(lines: &[Line]) -> String {
    let (growth, speed) = lines.iter().partition(|line| line.unit == Unit::Growth);
    let mut text = table(["Work", "sshops", "Beside", "Result", "Target", ""], speed);
    text += &table(["Growth", "Usual size", "Ten times", "Factor", "Target", ""], growth);
    text += &format!(
        "Figures are medians. Brackets hold the 10th to 90th percentile of the rounds, or their \
         range when there are ten or fewer. A count of round trips includes the work at both \
         ends, so it may pass its target by {ROUND_TRIP_SLACK}.\n\n"
    );
    text + &machine()
}

fn table(head: [&str; 6], lines: Vec<&Line>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let rows = lines.iter().map(|line| format!("| {} |\n", line.cells().join(" | ")));
    format!("| {} |\n{}|\n{}\n", head.join(" | "), "|---".repeat(6), String::from_iter(rows))
}

fn machine() -> String {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).unwrap_or_default();
        let line = text.lines().find(|line| line.starts_with(name))?;
        Some(line.split_once([':', '='])?.1.trim().trim_matches('"').to_owned())
    };
    let cpu = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let kib =
        field("/proc/meminfo", "MemTotal").and_then(|text| text.split(' ').next()?.parse().ok());
    let gib = kib.unwrap_or(0.0) / f64::from(1 << 20);
    let system = field("/etc/os-release", "PRETTY_NAME").unwrap_or("Linux".into());
    let scratch = std::env::temp_dir();
    let files = first_line("findmnt", &["-no", "FSTYPE", "-T", &scratch.to_string_lossy()]);
    format!(
        "- Hardware: {cpu}, {cores} cores, {gib:.0} GiB, shared by client, server and link.\n- \
         System: {system}, files on {files}.\n- Versions: sshops {}; client {}; server {}; {}; \
         parallel-ssh {}.\n",
        env!("CARGO_PKG_VERSION"),
        first_line("ssh", &["-V"]),
        first_line("sshd", &["-V"]),
        first_line("rsync", &["--version"]),
        first_line("parallel-ssh", &["--version"]),
    )
}

fn first_line(program: &str, args: &[&str]) -> String {
    let output = tool(program).and_then(|path| Command::new(path).args(args).output().ok());
    let bytes = output.map(|output| [output.stdout, output.stderr].concat()).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    // An sshd that has no -V prints its version below the complaint.
    let line = text.lines().find(|line| !line.contains("option --")).unwrap_or("unknown");
    Vec::from_iter(line.split_whitespace()).join(" ")
}

/// docs/performance.md.
pub struct Page(PathBuf);

impl Page {
    /// Fails now, rather than after minutes of measuring, if the page has no place for results.
    pub fn open() -> Result<Self> {
        let page = Self(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/performance.md"));
        page.with("")?;
        Ok(page)
    }

    pub fn write(&self, results: &str, chart: &str) -> Result<()> {
        fs::write(&self.0, self.with(results)?)?;
        Ok(fs::write(self.0.with_extension("svg"), chart)?)
    }

    fn with(&self, results: &str) -> Result<String> {
        let text = fs::read_to_string(&self.0).context("cannot read docs/performance.md")?;
        let parts = text.split_once(START).and_then(|(a, rest)| Some((a, rest.split_once(END)?.1)));
        let (before, after) =
            parts.with_context(|| format!("docs/performance.md needs {START} and {END}"))?;
        Ok(format!("{before}{START}\n\n{results}\n{END}{after}"))
    }
}
