//! Finds and reads the config files.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::syntax::{self, Directive, File, Indexed};
use super::tokens::{Local, Tokens};
use crate::destination::Destination;
use crate::error::{Error, Result, bail, err};
use crate::sys::account::system_ssh_dir;
use crate::util::lock;

const MAX_FILE: u64 = 32 << 20;
/// OpenSSH's own limit.
const MAX_INCLUDE_DEPTH: usize = 16;

/// The files that one `Include` argument names, in order.
pub(super) type Group = Indexed<Arc<File>>;

pub(crate) struct ConfigFiles {
    pub(super) local: Local,
    /// As `ssh -F`.
    pub(super) explicit: Option<PathBuf>,
    pub(super) options: Vec<Directive>,
    /// Files are read anew each time, since a time stamp can miss an edit, but parsed once.
    parsed: Mutex<HashMap<PathBuf, Parsed>>,
}

/// A file's bytes, and what they say.
type Parsed = (Vec<u8>, Arc<File>);

impl ConfigFiles {
    pub fn new(home: PathBuf, explicit: Option<PathBuf>, options: &[String]) -> Result<Self> {
        let options =
            options.iter().filter_map(|option| Directive::from_option(option).transpose());
        Ok(Self {
            explicit: explicit.map(|path| match path.strip_prefix("~") {
                Ok(rest) => home.join(rest),
                Err(_) => path,
            }),
            local: Local::new(home),
            options: options.collect::<Result<_>>()?,
            parsed: Mutex::default(),
        })
    }

    pub fn snapshot(&self) -> Result<Snapshot<'_>> {
        let user_dir = self.local.home.join(".ssh");
        let paths = match &self.explicit {
            Some(path) if path == Path::new("none") => vec![],
            Some(path) => vec![(path.clone(), user_dir)],
            None => vec![
                (user_dir.join("config"), user_dir),
                (system_ssh_dir().join("ssh_config"), system_ssh_dir().into()),
            ],
        };
        let mut roots = Vec::new();
        for (path, include_dir) in paths {
            match self.read(&path)? {
                Some(file) => roots.push((file, include_dir)),
                None if self.explicit.is_some() => {
                    bail!(
                        Config,
                        "the SSH config {} does not exist. Correct -F or SSH_CONFIG_PATH",
                        path.display()
                    )
                }
                None => {}
            }
        }
        Ok(Snapshot { files: self, roots, groups: HashMap::new(), exec_results: HashMap::new() })
    }

    pub fn home(&self) -> &Path {
        &self.local.home
    }

    /// Every config file that has been read so far.
    #[cfg(feature = "frontend")]
    pub fn paths(&self) -> Vec<PathBuf> {
        lock(&self.parsed).keys().cloned().collect()
    }

    fn read(&self, path: &Path) -> Result<Option<Arc<File>>> {
        let mut bytes = Vec::new();
        match std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            Err(error) => bail!(Config, "cannot read the SSH config {}: {error}", path.display()),
            Ok(size) if size as u64 > MAX_FILE => {
                bail!(Config, "the SSH config {} is larger than 32 MiB", path.display())
            }
            Ok(_) => {}
        }
        let mut parsed = lock(&self.parsed);
        if let Some((_, file)) = parsed.get(path).filter(|(known, _)| *known == bytes) {
            return Ok(Some(file.clone()));
        }
        let file = Arc::new(syntax::parse_file(
            &path.to_string_lossy(),
            &String::from_utf8_lossy(&bytes),
        )?);
        parsed.insert(path.to_owned(), (bytes, file.clone()));
        Ok(Some(file))
    }
}

/// The config at one moment. Many hosts can be resolved from it without reading a file twice.
pub(crate) struct Snapshot<'a> {
    pub(super) files: &'a ConfigFiles,
    /// Each top file, with the directory that its relative `Include`s start from.
    pub(super) roots: Vec<(Arc<File>, PathBuf)>,
    groups: HashMap<PathBuf, Arc<Group>>,
    pub(super) exec_results: HashMap<String, bool>,
}

impl Snapshot<'_> {
    pub(super) fn include(
        &mut self,
        include: &Directive,
        glob: &str,
        dir: &Path,
        depth: usize,
    ) -> Result<Arc<Group>> {
        if depth >= MAX_INCLUDE_DEPTH {
            return Err(include
                .origin
                .error("the Include lines form a loop, or nest more than 16 deep"));
        }
        let glob = Path::new(&glob::Pattern::escape(&dir.to_string_lossy())).join(glob);
        if let Some(group) = self.groups.get(&glob) {
            return Ok(group.clone());
        }
        let paths = glob::glob(&glob.to_string_lossy().replace("**", "*"))
            .map_err(|error| include.origin.error(error))?;
        let dot_file = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let mut files = Vec::new();
        for path in paths {
            let path = path.map_err(|error| include.origin.error(error))?;
            if !path.is_dir() && (dot_file(&glob) || !dot_file(&path)) {
                files.extend(self.files.read(&path)?);
            }
        }
        let group = Arc::new(Indexed::new(files, |file| file.only_names()));
        self.groups.insert(glob, group.clone());
        Ok(group)
    }

    /// The names without wildcards on `Host` lines, sorted.
    pub fn aliases(&mut self) -> Result<BTreeSet<String>> {
        let mut aliases = BTreeSet::new();
        for (file, dir) in self.roots.clone() {
            self.collect_aliases(&file, &dir, 0, &mut aliases)?;
        }
        Ok(aliases)
    }

    fn collect_aliases(
        &mut self,
        file: &File,
        dir: &Path,
        depth: usize,
        aliases: &mut BTreeSet<String>,
    ) -> Result<()> {
        for block in &file.items {
            let names = block
                .header
                .iter()
                .filter(|header| header.keyword == "Host")
                .flat_map(|header| &header.args);
            aliases.extend(
                names
                    .filter(|name| Destination::parse(name).is_ok_and(|d| d.name == **name))
                    .cloned(),
            );
            for include in block.body.iter().filter(|directive| directive.keyword == "Include") {
                // An argument that depends on the host names no file until there is a host.
                let tokens = Tokens { local: &self.files.local, remote: None };
                let globs: Vec<_> =
                    include.args.iter().filter_map(|arg| tokens.path(arg).ok()).collect();
                for glob in globs {
                    for file in &self.include(include, &glob, dir, depth)?.items {
                        self.collect_aliases(file, dir, depth + 1, aliases)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The alias that `name` is most likely a slip for.
    pub(super) fn near_alias(&mut self, name: &str) -> Option<String> {
        let distance =
            |alias: &str| strsim::damerau_levenshtein(&alias.to_lowercase(), &name.to_lowercase());
        let (distance, alias) =
            self.aliases().ok()?.into_iter().map(|alias| (distance(&alias), alias)).min()?;
        (distance <= 2 && distance < name.len()).then_some(alias)
    }
}

pub(super) fn no_local_user() -> Error {
    err!(Config, "this account has no user name. Set User in the SSH config, or write user@host")
}
