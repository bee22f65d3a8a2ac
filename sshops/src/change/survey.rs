//! The looks at the named paths. The host's side is `survey.sh`, which explains each record.

use std::collections::{BTreeMap, BTreeSet};

use super::edit::{Edit, Kind};
use super::request::{MAX_EDITED, Request};
use super::scripts;
use super::target::{Places, Target};
use crate::error::{Error, Result, bail, err};
use crate::remote_path::{from_bytes, join, to_bytes};
use crate::script::{Record, Records};
use crate::sftp::{Attrs, FileType, mode_from_ls};

#[derive(Default)]
pub(super) struct Survey {
    /// One for each edit.
    pub places: Vec<Place>,
    /// What is there, as far as it was listed.
    pub seen: BTreeMap<String, Seen>,
    /// Names with a line break, which are not in `seen`.
    pub odd: Vec<String>,
    pub roots: Vec<Root>,
    pub ways: BTreeSet<String>,
    pub missing_parents: BTreeSet<String>,
    /// Ids and paths.
    pub interrupted: Vec<(String, String)>,
    pub armed: Vec<(String, String)>,
    pub user: u32,
    /// Those of root are not asked for.
    pub groups: Vec<u32>,
    /// `/etc/passwd`, where an edit uploads or removes.
    pub accounts: String,
    pub reverts_at_boot: bool,
}

/// Where a named path leads.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub real: String,
    /// The links that it leads through.
    pub links: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Seen {
    pub attrs: Attrs,
    /// A link's target. A file's checksum, if that was asked for.
    pub signature: String,
    pub content: Option<Vec<u8>>,
}

/// A path and what it holds.
pub(super) struct Root {
    pub path: String,
    pub entries: u64,
    pub bytes: u64,
    /// A named link leads to it.
    pub is_target: bool,
}

/// A kind of `survey.sh`, its path, and its lines of input.
type Query<'a> = (&'static str, &'a str, Vec<&'a str>);

fn query<'a>((edit, path): (&'a Edit, &'a String)) -> Query<'a> {
    let kind = match &edit.kind {
        Kind::Replace { .. } | Kind::Write { .. } => "text",
        Kind::Upload(upload) if upload.delete => "mirror",
        Kind::Upload(_) => "upload",
        Kind::Link(_) => "entry",
        Kind::Remove => "removal",
        Kind::Attributes => "attributes",
    };
    let items = edit.upload().and_then(|it| it.source.get()).into_iter().flat_map(|it| &it.items);
    (kind, path, items.skip(1).map(|item| &*item.name).collect())
}

impl Survey {
    pub async fn take(target: &Target, request: &Request) -> Result<Self> {
        let (mut queries, mut indices) = (Vec::new(), Vec::new());
        let named = Places::as_named(request);
        let Places { edits, paths, links, .. } = target.places.as_deref().unwrap_or(&named);
        // A file with many edits is fetched once.
        for query in request.edits.iter().zip(edits).map(query) {
            let known = queries.iter().position(|it| *it == query);
            indices.push(known.unwrap_or(queries.len()));
            queries.extend(known.is_none().then_some(query));
        }
        queries.extend(paths.iter().map(|path| ("path", &**path, Vec::new())));
        queries.extend(links.iter().map(|path| ("link", &**path, Vec::new())));
        let mut survey = Self { reverts_at_boot: true, ..Self::default() };
        let places = survey.ask(target, request, queries).await?;
        survey.places = indices.into_iter().map(|index| places[index].clone()).collect();
        Ok(survey)
    }

    /// Lists these folders with all that is in them. They lie in `named`.
    pub async fn enter(
        &mut self,
        target: &Target,
        request: &Request,
        (named, folders): (&str, Vec<String>),
    ) -> Result<()> {
        if folders.is_empty() {
            return Ok(());
        }
        let query = ("folders", named, folders.iter().map(String::as_str).collect());
        self.ask(target, request, vec![query]).await.map(drop)
    }

    /// Reads these files.
    pub async fn fetch(
        &mut self,
        target: &Target,
        request: &Request,
        files: &[String],
    ) -> Result<()> {
        let queries = files.iter().map(|path| ("content", &**path, Vec::new())).collect();
        self.ask(target, request, queries).await.map(drop)
    }

    /// `path` and all that is known to lie below it.
    pub fn within<'a>(
        &'a self,
        path: &str,
    ) -> impl Iterator<Item = (&'a String, &'a Seen)> + use<'a> {
        within(&self.seen, path)
    }

    async fn ask(
        &mut self,
        target: &Target,
        request: &Request,
        queries: Vec<Query<'_>>,
    ) -> Result<Vec<Place>> {
        let (mut script, mut input) =
            (target.script("survey", &scripts::survey()).arg(MAX_EDITED), Vec::new());
        for (number, (kind, path, lines)) in (1..).zip(&queries) {
            script = script.arg(kind).path(path);
            lines.iter().for_each(|line| input.extend(&*to_bytes(&format!("{number} {line}\n"))));
        }
        let script =
            script.input(input).timeout(request.timeout.max(target.peer().operation_timeout()));
        let places = self.add(script.run_for(target.peer(), 16 * MAX_EDITED).await?)?;
        if places.len() == queries.len() { Ok(places) } else { Err(moved()) }
    }

    pub fn add(&mut self, said: Records) -> Result<Vec<Place>> {
        let (mut places, mut links, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for record in said {
            match &*record.kind {
                "real" => places
                    .push(Place { real: path(&record, 0)?, links: std::mem::take(&mut links) }),
                "names" | "hashed" => names = names_in(&record),
                "listing" => {
                    let listed = Vec::from_iter(lines(&record).filter_map(listed_attrs));
                    if listed.len() != names.len() {
                        return Err(moved());
                    }
                    for (name, attrs) in names.drain(..).zip(listed) {
                        let new = Seen { attrs, signature: String::new(), content: None };
                        self.seen.entry(name).or_insert(new);
                    }
                }
                "sums" if lines(&record).count() != names.len() => return Err(moved()),
                "sums" => {
                    for (name, line) in names.drain(..).zip(lines(&record)) {
                        let sum = line.strip_prefix(b"\\").unwrap_or(line).get(..64);
                        self.listed(&name)?.signature = from_bytes(sum.unwrap_or_default());
                    }
                }
                "link" => self.listed(&record.path(0))?.signature = record.path(1),
                "content" if record.number(2) != Ok(record.body.len()) => return Err(moved()),
                "content" => {
                    let seen = self.listed(&record.path(0))?;
                    (seen.signature, seen.content) = (record.text(1), Some(record.body));
                }
                "odd" => self.odd.push(record.path(0)),
                kind @ ("path" | "target") => {
                    links.push(path(&record, 0)?);
                    self.roots.push(Root {
                        path: path(&record, 0)?,
                        entries: record.number(1)?,
                        bytes: record.number(2)?,
                        is_target: kind == "target",
                    })
                }
                "way" => {
                    links.push(path(&record, 0)?);
                    self.ways.insert(path(&record, 0)?);
                }
                "parent" => _ = self.missing_parents.insert(path(&record, 0)?),
                "interrupted" => self.interrupted.push((record.text(0), record.path(1))),
                "armed" => self.armed.push((record.text(0), record.path(1))),
                "accounts" => {
                    (self.user, self.accounts) = (record.number(0)?, from_bytes(&record.body))
                }
                "groups" => {
                    self.user = record.number(0)?;
                    self.groups = record.text(1).split(' ').flat_map(str::parse).collect();
                }
                "crash" => self.reverts_at_boot = false,
                _ => return Err(record.not_understood()),
            }
        }
        // What was listed by way of a link is not in the tree, and may be anybody's data.
        let is_no_folder =
            |path: &str| self.seen.get(path).is_some_and(|it| it.attrs.kind != FileType::Dir);
        let is_elsewhere = |path: &&String| ancestors(path).any(is_no_folder);
        for path in Vec::from_iter(self.seen.keys().filter(is_elsewhere).cloned()) {
            self.seen.remove(&path);
        }
        Ok(places)
    }

    fn listed(&mut self, path: &str) -> Result<&mut Seen> {
        self.seen.get_mut(path).ok_or_else(moved)
    }
}

/// The folders that `path` lies in, innermost first and without the root.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..at]).filter(|above| !above.is_empty())
}

/// The entry of `path`, and those below it.
pub(super) fn within<'a, T>(
    entries: &'a BTreeMap<String, T>,
    path: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    // Not empty, so that the root's own entry is not below it. `0` follows `/`.
    let below = join(path, "\0")..format!("{}0", path.trim_end_matches('/'));
    entries.get_key_value(path).into_iter().chain(entries.range(below))
}

fn lines(record: &Record) -> impl Iterator<Item = &[u8]> {
    record.body.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

/// As absolute paths.
fn names_in(record: &Record) -> Vec<String> {
    let folder = record.path(0);
    let absolute = |name: String| match name.strip_prefix('.') {
        Some(below) => join(&folder, below.trim_start_matches('/')),
        None => name,
    };
    lines(record).map(from_bytes).map(absolute).collect()
}

/// From a line of `ls -ldn`. `None` for the rest of a link's target that holds a line break.
fn listed_attrs(line: &[u8]) -> Option<Attrs> {
    let line = String::from_utf8_lossy(line);
    let mut fields = line.split_ascii_whitespace();
    let (letters, _links) = (fields.next()?, fields.next()?.parse::<u64>().ok()?);
    let owner = Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?));
    let mode = mode_from_ls(letters)?;
    let (kind, size) = match letters.as_bytes()[0] {
        b'-' => (FileType::File, fields.next()?.parse().ok()?),
        b'd' => (FileType::Dir, 0),
        b'l' => (FileType::Symlink, 0),
        _ => (FileType::Other, 0),
    };
    Some(Attrs { kind, size, mode, mtime: 0, owner })
}

/// One that a change's record can hold.
fn path(record: &Record, index: usize) -> Result<String> {
    match str::from_utf8(record.bytes(index)) {
        Ok(text) if !text.contains('\n') => Ok(record.path(index)),
        _ => bail!(
            Unsupported,
            "{:?} is not UTF-8 or holds a line break. Name a folder above it",
            record.text(index)
        ),
    }
}

fn moved() -> Error {
    err!(Conflict, "a file changed while it was being read. Try again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_mode_has_its_special_bits() {
        let attrs = listed_attrs(b"-rwsr-S--t+ 1 7 8 12 Jan  1 00:00 /a b").unwrap();
        assert_eq!((attrs.mode, attrs.owner, attrs.size), (0o7741, Some((7, 8)), 12));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_line_causes_a_panic(line in "[-dlrwxsé ]{0,12}( [0-9]{0,12}){0,5}") {
            listed_attrs(line.as_bytes());
        }

        #[test]
        fn a_range_holds_what_is_within(
            paths in proptest::collection::btree_set("(/[a.0]{1,2}){1,3}|/", 0..12),
            path in "(/[a.0]{1,2}){1,2}|/",
        ) {
            let entries = BTreeMap::from_iter(paths.iter().map(|it| (it.clone(), ())));
            let expected = paths.iter().filter(|it| crate::remote_path::is_within(it, &path));
            assert_eq!(Vec::from_iter(within(&entries, &path).map(|it| it.0)), Vec::from_iter(expected));
        }
    }
}
