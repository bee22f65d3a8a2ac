//! File results as JSON, fitted to a cap.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{fit, invalid, name_of};
use crate::fs::{FileType, Listing, Metadata, Read, Written};
use crate::{Result, text};

/// What an entry's mode, size and time take on a line.
const ENTRY_OVERHEAD: usize = 40;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    #[default]
    #[serde(alias = "utf-8")]
    Utf8,
    Base64,
}

impl Encoding {
    pub fn decode(self, content: String) -> Result<Vec<u8>> {
        match self {
            Self::Utf8 => Ok(content.into_bytes()),
            Self::Base64 => BASE64
                .decode(content.split_ascii_whitespace().collect::<String>())
                .map_err(|error| invalid(format!("the content is not base64: {error}"))),
        }
    }
}

/// Octal text as chmod takes it.
pub fn parse_mode(text: &str) -> Result<u32> {
    let mode = u32::from_str_radix(text.trim().trim_start_matches("0o"), 8)
        .ok()
        .filter(|&mode| mode <= 0o7777);
    mode.ok_or_else(|| {
        invalid(format!("{text:?} is not a mode. Give it in octal, such as \"644\""))
    })
}

#[derive(Serialize, JsonSchema)]
pub struct ReadReport {
    pub content: String,
    pub encoding: Encoding,
    /// Of the whole file, in bytes.
    pub size: u64,
    /// The cap cut short what was asked for.
    pub truncated: bool,
    /// Where in the file the content starts.
    pub offset: u64,
    /// Where to go on, unless the file ends here.
    pub next_offset: Option<u64>,
    /// When the whole file was read.
    pub sha256: Option<String>,
    /// The file holds NUL bytes, so no content is given as text.
    pub binary: bool,
    /// The text is not valid UTF-8, and some bytes are shown as U+FFFD.
    pub lossy: bool,
    /// What else the reader should know.
    pub notes: Vec<String>,
}

impl ReadReport {
    pub async fn new(read: Read, encoding: Encoding, cap: usize) -> Result<Self> {
        let read = read
            .limit(
                if encoding == Encoding::Base64 { (cap / 4).max(1) * 3 } else { cap.max(4) } as u64
            )
            .await?;
        let as_text = encoding == Encoding::Utf8;
        let bytes =
            if as_text && read.truncated() { text::whole_head(read.bytes()) } else { read.bytes() };
        let binary =
            as_text && bytes.contains(&0) && !(read.offset() > 0 && is_log_with_gaps(bytes));
        let lossy = as_text && !binary && std::str::from_utf8(bytes).is_err();
        let (offset, size) = (read.offset(), read.size());
        let end = offset + bytes.len() as u64;
        let next_offset = read.next_offset().map(|_| end);
        let mut notes = Vec::new();
        if binary {
            notes.push(format!(
                "binary content; the file has {size} bytes. Read it with encoding base64, or \
                 download it"
            ));
        } else if offset > 0 || next_offset.is_some() {
            let cut = if read.truncated() { "truncated: " } else { "" };
            let rest = next_offset.map(|next| format!("; next_offset {next}")).unwrap_or_default();
            notes.push(format!("{cut}bytes {offset} to {end} of {size}{rest}"));
        }
        notes.extend(lossy.then(|| {
            "not valid UTF-8: some bytes are shown as U+FFFD. Do not write this text back; edit \
             it, or use base64"
                .to_owned()
        }));
        let content = match encoding {
            Encoding::Base64 => BASE64.encode(bytes),
            Encoding::Utf8 if binary => String::new(),
            Encoding::Utf8 => String::from_utf8_lossy(bytes).into_owned(),
        };
        Ok(Self {
            content,
            encoding,
            size,
            truncated: read.truncated(),
            offset,
            next_offset,
            sha256: read.sha256(),
            binary,
            lossy,
            notes,
        })
    }
}

/// A crash leaves a run of NULs in a log, whose lines are still worth reading.
fn is_log_with_gaps(bytes: &[u8]) -> bool {
    let gaps = bytes.chunk_by(|a, b| (*a == 0) == (*b == 0)).filter(|run| run[0] == 0).count();
    gaps <= 2 && bytes.contains(&b'\n') && std::str::from_utf8(bytes).is_ok()
}

#[derive(Serialize, JsonSchema)]
pub struct ListReport {
    #[serde(flatten)]
    pub listing: Listing,
    /// The meaning of the values that occur.
    pub legend: BTreeMap<String, &'static str>,
}

impl ListReport {
    /// More entries than this cannot fit in `cap`.
    pub fn most_entries(cap: usize) -> usize {
        cap / ENTRY_OVERHEAD
    }

    pub fn new(mut listing: Listing, cap: usize) -> Self {
        let size = |entry: &crate::fs::Entry| {
            ENTRY_OVERHEAD
                + [&entry.name, &entry.owner, &entry.group]
                    .into_iter()
                    .chain(&entry.target)
                    .chain(&entry.exact_name)
                    .map(String::len)
                    .sum::<usize>()
        };
        listing.truncated |= fit(&mut listing.entries, cap, size)
            | fit(&mut listing.unreadable, cap / 4, String::len);
        let mut legend = BTreeMap::new();
        for entry in &listing.entries {
            let meaning = match entry.file_type {
                FileType::File => "regular file; size is in bytes",
                FileType::Dir => "directory; size is that of its own entry, not of what it holds",
                FileType::Symlink => "symbolic link, not followed; target is where it points",
                FileType::Other => "device, socket or FIFO",
            };
            legend.insert(format!("entries[].type={}", name_of(entry.file_type)), meaning);
            if entry.lossy_name {
                legend.insert(
                    "entries[].lossy_name=true".to_owned(),
                    "the real name is not UTF-8; use exact_name in a path",
                );
            }
        }
        Self { listing, legend }
    }
}

pub fn written_text(written: &Written) -> String {
    let path = text::printable(&written.path);
    let mut lines = vec![match written.changed {
        true => format!("wrote {} bytes to {path}", written.bytes),
        false => format!("unchanged: {path} has these {} bytes already", written.bytes),
    }];
    lines.push(format!("sha256: {}", written.sha256));
    lines.extend(
        written.backup_path.iter().map(|backup| format!("backup: {}", text::printable(backup))),
    );
    lines.extend(
        (!written.unchecked.is_empty())
            .then(|| format!("unchecked on this host: {}", written.unchecked.join(", "))),
    );
    lines.join("\n")
}

pub fn metadata_lines(metadata: &Metadata) -> Vec<(&'static str, String)> {
    let named = |name: &Option<String>, id: Option<u32>| {
        id.map(|id| name.as_ref().map_or(id.to_string(), |name| format!("{name} ({id})")))
    };
    let lines = [
        ("path", Some(metadata.path.clone())),
        ("type", Some(name_of(metadata.file_type))),
        ("target", metadata.target.clone()),
        ("size", Some(metadata.size.to_string())),
        ("mode", Some(format!("{:03o}", metadata.mode))),
        ("owner", named(&metadata.owner, metadata.uid)),
        ("group", named(&metadata.group, metadata.gid)),
        ("mtime", Some(format!("{} ({})", text::timestamp(metadata.mtime), metadata.mtime))),
        ("sha256", metadata.sha256.clone()),
    ];
    lines.into_iter().filter_map(|(name, value)| Some((name, text::printable(&value?)))).collect()
}
