//! Looks at a host, matches the edits, and works out what must be copied aside. It changes nothing.

use std::sync::Arc;

use super::diff::{self, Entry, Side};
use super::request::{
    Edit, MAX_EDITED, MAX_SNAPSHOT_BYTES, MAX_SNAPSHOT_ENTRIES, Request, too_much_edited,
};
use super::target::{Target, functions};
use crate::error::{Error, Result, bail, err};
use crate::exec::Script;
use crate::fs::Replacement;
use crate::text::printable;
use crate::util::blocking;

#[derive(Default)]
pub(super) struct Plan {
    /// Those that the edits alter.
    pub files: Vec<File>,
    /// What is copied aside: absolute, free of links, and none below another.
    pub roots: Vec<String>,
    pub diff: String,
    pub unchecked: Vec<String>,
}

pub(super) struct File {
    pub path: String,
    /// The host's checksum of the old content, or `absent`.
    pub checksum: String,
    old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
}

/// A path and what it holds.
struct Root {
    path: String,
    entries: u64,
    bytes: u64,
    /// A named link leads to it.
    is_target: bool,
}

pub(super) async fn make(target: &Target, request: &Arc<Request>) -> Result<Plan> {
    let text = functions() + include_str!("survey.sh");
    let mut script = Script::new("change", &text).arg(MAX_SNAPSHOT_ENTRIES).arg(MAX_EDITED);
    for path in edited_paths(request) {
        script = script.arg("edit").path(path);
    }
    // The command may replace a link through which a file was edited.
    for path in edited_paths(request) {
        script = script.arg("link").path(path);
    }
    for path in &request.paths {
        script = script.arg("path").path(path);
    }
    let script = script.elevated(target.elevation.clone()).timeout(request.timeout);
    let (printed, request) = (script.run(target.peer(), 8 * MAX_EDITED).await?, request.clone());
    blocking(move || from_survey(Fields(&printed), &request)).await
}

/// Each once.
fn edited_paths(request: &Request) -> Vec<&String> {
    let mut paths = Vec::new();
    for edit in &request.edits {
        if !paths.contains(&&edit.path) {
            paths.push(&edit.path);
        }
    }
    paths
}

fn from_survey(mut fields: Fields<'_>, request: &Request) -> Result<Plan> {
    let (mut files, mut roots, mut file_named) = (Vec::<File>::new(), Vec::new(), Vec::new());
    for named in edited_paths(request) {
        let (_, path, checksum) = (fields.text()?, fields.text()?, fields.text()?);
        let size = fields.number()?;
        let content = Some(fields.bytes(size)?.to_vec()).filter(|_| checksum != "absent");
        // Two names may lead to one file.
        let index = files.iter().position(|file| file.path == path).unwrap_or_else(|| {
            roots.push(Root { path: path.clone(), entries: 1, bytes: size, is_target: false });
            files.push(File { path, checksum, old: content.clone(), new: content });
            files.len() - 1
        });
        file_named.push((named, index));
    }
    while !fields.0.is_empty() {
        let (is_target, path) = (fields.text()? == "target", fields.text()?);
        roots.push(Root { path, entries: fields.number()?, bytes: fields.number()?, is_target });
    }
    for (number, edit) in (1..).zip(&request.edits) {
        for (_, index) in file_named.iter().filter(|(named, _)| **named == edit.path) {
            let in_edit = |error: Error| error.context(format!("edit {number}, {:?}", edit.path));
            files[*index].new = Some(apply(edit, files[*index].new.as_deref()).map_err(in_edit)?);
        }
        if files.iter().flat_map(|file| &file.new).map(Vec::len).sum::<usize>() > MAX_EDITED {
            return Err(too_much_edited());
        }
    }
    files.retain(|file| file.old != file.new);
    let entries = Vec::from_iter(files.iter().map(|file| Entry {
        path: file.path.clone(),
        old: file.old.as_deref().map(|content| Side::file("old", content)),
        new: file.new.as_deref().map(|content| Side::file("new", content)),
    }));
    let mut plan = Plan { files, diff: diff::render(&entries, 0, |_| true), ..Plan::default() };
    plan.cover(roots)?;
    Ok(plan)
}

fn apply(edit: &Edit, content: Option<&[u8]>) -> Result<Vec<u8>> {
    match (&edit.old, content) {
        (None, _) => Ok(edit.new.clone()),
        (Some(old), Some(content)) => {
            Ok(Replacement::find(content, old, &edit.new, edit.all)?.apply())
        }
        (Some(_), None) => {
            bail!(NotFound, "the file does not exist. To create it, give no old text")
        }
    }
}

impl Plan {
    fn cover(&mut self, mut roots: Vec<Root>) -> Result<()> {
        let fits = |entries, bytes| entries <= MAX_SNAPSHOT_ENTRIES && bytes <= MAX_SNAPSHOT_BYTES;
        // A deploy that turns a link leaves the tree behind it alone, however large that is.
        for root in roots.extract_if(.., |root| root.is_target && !fits(root.entries, root.bytes)) {
            let path = printable(&root.path);
            self.unchecked.push(format!("{path}, behind a link and too large to copy aside"));
        }
        roots.sort_by_key(|root| root.path.len());
        let (mut entries, mut bytes) = (0u64, 0u64);
        for root in roots {
            let holds = |outer: &String| {
                let rest = root.path.strip_prefix(outer.trim_end_matches('/'));
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            if self.roots.iter().any(holds) {
                continue;
            }
            (entries, bytes) =
                (entries.saturating_add(root.entries), bytes.saturating_add(root.bytes));
            if !fits(entries, bytes) {
                bail!(
                    InvalidInput,
                    "with {:?} the snapshot is past its limit of {} MiB and {MAX_SNAPSHOT_ENTRIES} \
                     entries. Name only the files and folders that will change",
                    root.path,
                    MAX_SNAPSHOT_BYTES >> 20
                );
            }
            self.roots.push(root.path);
        }
        Ok(())
    }
}

/// What `survey.sh` printed.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, length: u64) -> Result<&'a [u8]> {
        let split = usize::try_from(length).ok().and_then(|at| self.0.split_at_checked(at));
        let Some((field, [0, rest @ ..])) = split else { return Err(moved()) };
        self.0 = rest;
        Ok(field)
    }

    fn text(&mut self) -> Result<String> {
        let field = self.bytes(memchr::memchr(0, self.0).ok_or_else(moved)? as u64)?;
        match str::from_utf8(field) {
            Ok(text) if !text.contains('\n') => Ok(text.to_owned()),
            _ => bail!(
                Unsupported,
                "{:?} is not UTF-8 or holds a line break. Name a folder above it",
                String::from_utf8_lossy(field)
            ),
        }
    }

    fn number(&mut self) -> Result<u64> {
        self.text()?.parse().map_err(|_| moved())
    }
}

fn moved() -> Error {
    err!(Conflict, "a file changed while it was being read. Try again")
}
