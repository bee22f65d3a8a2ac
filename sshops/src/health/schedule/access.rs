//! Asks the host whether what jobs need is there, and open to their users. The host's side is `access.sh`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::command::Need;
use super::flaw::Flaw;
use crate::health::probing::MayRead;
use crate::sftp::mode_from_ls;

const READ: u32 = 4;
const WRITE: u32 = 2;
const ENTER: u32 = 1;

/// The start of a line of `ls -ln`.
#[derive(Clone, Copy)]
pub(super) struct Listing {
    pub mode: u32,
    pub uid: u32,
    gid: u32,
    is_folder: bool,
    has_acl: bool,
}

impl Listing {
    pub fn parse(line: &str) -> Option<Self> {
        let [mode, _, uid, gid] = Vec::from_iter(line.split_whitespace().take(4))[..] else {
            return None;
        };
        Some(Self {
            mode: mode_from_ls(mode)? & 0o777,
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            is_folder: mode.starts_with('d'),
            has_acl: mode.ends_with('+'),
        })
    }
}

/// The paths to ask about, for each user.
#[derive(Default)]
pub(super) struct Questions(BTreeMap<String, BTreeSet<String>>);

impl Questions {
    pub fn add(&mut self, user: &str, needs: &[Need]) {
        if user == "root" && needs.is_empty() {
            return;
        }
        let asked = self.0.entry(user.to_owned()).or_default();
        for need in needs {
            match need {
                Need::OnPath(name, folders) => {
                    asked.extend(folders.iter().map(|it| format!("{it}/{name}")))
                }
                Need::Writable(path) if user == "root" => asked
                    .extend(parents(path).last().into_iter().chain([&**path]).map(String::from)),
                _ => {
                    let Some(path) = need.path() else { continue };
                    asked.extend(
                        parents(path).filter(|_| user != "root").chain([path]).map(String::from),
                    );
                }
            }
        }
    }

    /// For `access.sh`.
    pub fn arguments(&self) -> Vec<String> {
        let of_user = |(user, paths): (&String, &BTreeSet<String>)| {
            Vec::from_iter([format!("user {user}")].into_iter().chain(paths.iter().cloned()))
        };
        self.0.iter().flat_map(of_user).collect()
    }

    /// `None` for a user who does not exist.
    pub fn answers(&self, lines: &[&str]) -> Option<HashMap<String, Option<Account>>> {
        let (mut lines, mut all) = (lines.iter().copied(), HashMap::new());
        for (name, paths) in &self.0 {
            let (line, mut files) = (lines.next()?, HashMap::new());
            let mut flaws = HashMap::new();
            for path in paths {
                let answer = lines.next()?;
                let (listing, flaw) = answer.split_once('|').unwrap_or((answer, ""));
                flaws.extend(Flaw::parse(flaw).map(|flaw| (path.clone(), flaw)));
                match listing {
                    "unknown" => {}
                    "absent" => drop(files.insert(path.clone(), None)),
                    line => drop(files.insert(path.clone(), Some(Listing::parse(line)?))),
                }
            }
            let account = match Vec::from_iter(line.splitn(3, '|'))[..] {
                ["absent"] => None,
                [uid, groups, home] => Some(Account {
                    name: name.clone(),
                    uid: uid.parse().ok()?,
                    groups: groups.split(' ').filter_map(|id| id.parse().ok()).collect(),
                    home: home.to_owned(),
                    files,
                    flaws,
                }),
                _ => return None,
            };
            all.insert(name.clone(), account);
        }
        Some(all)
    }
}

/// The folders above `path`, from the top down.
fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at.max(1)])
}

pub(super) struct Account {
    name: String,
    uid: u32,
    groups: Vec<u32>,
    home: String,
    /// `None` for one that does not exist. One that could not be seen is not among them.
    files: HashMap<String, Option<Listing>>,
    flaws: HashMap<String, Flaw>,
}

/// Whether a job will get what it needs.
pub(super) enum Verdict {
    Yes,
    No(String),
    Unknown,
    /// The policy does not let it be told.
    Refused,
}

impl Account {
    fn may(&self, file: &Listing, right: u32) -> bool {
        let shift =
            if file.uid == self.uid { 6 } else { 3 * u32::from(self.groups.contains(&file.gid)) };
        self.uid == 0 || file.has_acl || file.mode >> shift & right != 0
    }

    fn absolute(&self, path: &str) -> String {
        path.strip_prefix('~').map_or(path.to_owned(), |rest| format!("{}{rest}", self.home))
    }

    pub fn judge(&self, need: &Need, folders: &[String], may_read: MayRead<'_>) -> Verdict {
        let (path, right, verb) = match need {
            Need::OnPath(name, folders) => return self.search(name, folders, may_read),
            Need::Program(path) | Need::Executed(path) => (path, ENTER, "run"),
            Need::Readable(path) | Need::Present(path) => (path, READ, "read"),
            Need::Folder(path) => (path, ENTER, "enter"),
            Need::Writable(path) => (path, WRITE, "write to"),
        };
        let (user, shown) = (&self.name, self.absolute(path));
        if !may_read(&shown) {
            return Verdict::Refused;
        }
        if let Need::Present(_) = need {
            return match self.files.get(path) {
                Some(None) => Verdict::No(format!("{shown} does not exist")),
                Some(Some(_)) => Verdict::Yes,
                None => Verdict::Unknown,
            };
        }
        let is_closed = |folder: &&str| matches!(self.files.get(*folder), Some(Some(it)) if !self.may(it, ENTER));
        if let Some(folder) = parents(path).find(is_closed) {
            return Verdict::No(format!("{user} may not enter {}", self.absolute(folder)));
        }
        let parent = parents(path).last().unwrap_or("/");
        Verdict::No(match (self.files.get(path), need) {
            (None, _) => return Verdict::Unknown,
            (Some(None), Need::Writable(_)) => match self.files.get(parent) {
                None => return Verdict::Unknown,
                Some(None) => format!("the folder of its output {shown} does not exist"),
                Some(Some(folder)) if self.may(folder, WRITE) => return Verdict::Yes,
                Some(Some(_)) => format!("{user} may not create {shown}"),
            },
            (Some(None), _) => format!("{shown} does not exist"),
            (Some(Some(file)), Need::Program(_) | Need::Executed(_))
                if file.is_folder || file.mode & 0o111 == 0 =>
            {
                format!("{shown} is not executable")
            }
            (Some(Some(file)), _) if self.may(file, right) => {
                return self.judge_content(path, need, folders, may_read);
            }
            _ => format!("{user} may not {verb} {shown}"),
        })
    }

    fn judge_content(
        &self,
        path: &str,
        need: &Need,
        folders: &[String],
        may_read: MayRead<'_>,
    ) -> Verdict {
        let flaw = self.flaws.get(path).filter(|flaw| match need {
            Need::Executed(_) => true,
            Need::Program(_) => **flaw != Flaw::NoInterpreter,
            // Other interpreters than the shell do not mind.
            Need::Readable(_) => **flaw == Flaw::CarriageReturns && path.ends_with(".sh"),
            _ => false,
        });
        let shown = self.absolute(path);
        match flaw.filter(|flaw| flaw.holds_with(folders)) {
            None => Verdict::Yes,
            Some(Flaw::MissingInterpreter(path)) if !may_read(path) => Verdict::Refused,
            Some(_) if !may_read(&shown) => Verdict::Refused,
            Some(flaw) => Verdict::No(format!("{shown} {flaw}")),
        }
    }

    fn search(&self, name: &str, folders: &[String], may_read: MayRead<'_>) -> Verdict {
        let paths = Vec::from_iter(folders.iter().map(|folder| format!("{folder}/{name}")));
        let found = Vec::from_iter(paths.iter().map(|path| self.files.get(path)));
        if let Some(path) = paths.iter().find(|it| matches!(self.files.get(*it), Some(Some(_)))) {
            self.judge_content(path, &Need::Program(path.clone()), folders, may_read)
        } else if found.iter().any(Option::is_none) || folders.is_empty() {
            Verdict::Unknown
        } else {
            Verdict::No(format!("{name} is not on cron's PATH, {}", folders.join(":")))
        }
    }
}
