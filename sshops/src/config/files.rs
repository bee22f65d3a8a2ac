//! Finds and reads the config files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::host_spec::HostSpec;
use super::route::Route;
use super::syntax::{self, Directive, File, Indexed};
use super::tokens::{Local, Tokens};
use super::transport::Transport;
use crate::destination::Destination;
use crate::error::{Error, Result, bail, err};
use crate::sys::account::system_ssh_dir;
use crate::sys::fs::OtherWriter;
use crate::util::lock;
use crate::{pattern, quote, sys};

const MAX_FILE: u64 = 32 << 20;
/// OpenSSH's own limit.
const MAX_INCLUDE_DEPTH: usize = 16;

/// Which config files are read.
#[derive(PartialEq)]
pub(crate) enum Source {
    /// The user's, and then the system's.
    Default,
    /// As `ssh -F`.
    File(PathBuf),
    /// Hosts built in code are the only ones.
    None,
}

/// The files that one `Include` argument names.
pub(super) struct Group {
    pub files: Indexed<Arc<File>>,
    /// Set if someone else could have written one of them.
    refusal: Option<Error>,
}

pub(crate) struct ConfigFiles {
    pub(super) local: Local,
    pub(super) source: Source,
    pub(super) options: Vec<Directive>,
    in_code: Mutex<BTreeMap<String, Arc<Route>>>,
    /// Files are read anew each time, since a time stamp can miss an edit, but parsed once.
    parsed: Mutex<HashMap<PathBuf, Parsed>>,
}

/// A file's bytes, and what they say.
type Parsed = (Vec<u8>, Arc<File>);

impl ConfigFiles {
    pub fn new(
        home: PathBuf,
        mut source: Source,
        options: &[String],
        transport: Transport,
    ) -> Result<Self> {
        let options =
            options.iter().filter_map(|option| Directive::from_option(option).transpose());
        if let Source::File(path) = &mut source
            && let Ok(below_home) = path.strip_prefix("~")
        {
            *path = home.join(below_home);
        }
        Ok(Self {
            source,
            local: Local::new(home, transport),
            options: options.collect::<Result<_>>()?,
            in_code: Mutex::default(),
            parsed: Mutex::default(),
        })
    }

    /// Adds a host built in code, and says whether it replaced one.
    pub fn add(&self, host: HostSpec) -> Result<(Arc<Route>, bool)> {
        let route = host.into_route(&self.options, &self.local)?;
        let replaced = lock(&self.in_code).insert(route.label.clone(), route.clone());
        Ok((route, replaced.is_some()))
    }

    pub fn remove(&self, name: &str) -> bool {
        lock(&self.in_code).remove(name).is_some()
    }

    /// The host built in code that `destination` names, if any. No file is read.
    pub fn built_in_code(&self, destination: &str) -> Result<Option<Arc<Route>>> {
        let Destination { name, user, port } = Destination::parse(destination)
            .or_else(|error| Destination::without_port(destination).map_err(|_| error))?;
        let route = lock(&self.in_code).get(&name).cloned();
        if route.is_some() && (user.is_some() || port.is_some()) {
            bail!(
                InvalidInput,
                "{name} is built in code, so {destination:?} cannot change its user or port. Add \
                 another host for that"
            );
        }
        Ok(route)
    }

    /// Reads the config. As in `ssh`, it is refused if someone else could have written the user's
    /// file or any included one. A file given by name and the system's own are taken on trust.
    pub fn snapshot(&self) -> Result<Snapshot<'_>> {
        let (user_dir, system_dir) = (self.local.home.join(".ssh"), system_ssh_dir());
        let (mut roots, mut refusal) = (Vec::new(), None);
        match &self.source {
            Source::None => {}
            Source::File(path) if path == Path::new("none") || sys::fs::is_null_device(path) => {}
            Source::File(path) => match self.read(path, &mut None)? {
                Some(file) => roots.push((file, user_dir)),
                None => bail!(
                    Config,
                    hint = crate::Hint::CorrectConfigPath,
                    "the SSH config {} does not exist",
                    path.display()
                ),
            },
            Source::Default => {
                let user = self.read(&user_dir.join("config"), &mut refusal)?;
                roots.extend(user.map(|file| (file, user_dir)));
                // As in `ssh`, one that is not for this user to read does not apply.
                let system = system_dir.join("ssh_config");
                let is_readable = std::fs::File::open(&system).is_ok() && !system.is_dir();
                let system = if is_readable { self.read(&system, &mut None)? } else { None };
                roots.extend(system.map(|file| (file, system_dir.to_owned())));
            }
        }
        let mut snapshot =
            Snapshot { files: self, roots, groups: HashMap::new(), exec_results: HashMap::new() };
        let included = snapshot.read_all_includes();
        refusal.or(included).map_or(Ok(snapshot), Err)
    }

    /// The top file that is the user's to edit.
    pub fn user_file(&self) -> Option<PathBuf> {
        match &self.source {
            Source::Default => Some(self.local.home.join(".ssh").join("config")),
            Source::File(path) if path != Path::new("none") => Some(path.clone()),
            _ => None,
        }
    }

    pub fn home(&self) -> &Path {
        &self.local.home
    }

    /// Sets `refusal`, unless it is set, if someone else could have written the file.
    fn read(&self, path: &Path, refusal: &mut Option<Error>) -> Result<Option<Arc<File>>> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| {
            (&file).take(MAX_FILE + 1).read_to_end(&mut bytes)?;
            sys::fs::other_writer(&file)
        });
        match read {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => {
                let path = path.display();
                return Err(
                    err!(Config, "cannot read the SSH config {path}: {error}").with_source(error)
                );
            }
            Ok(_) if bytes.len() as u64 > MAX_FILE => {
                bail!(Config, "the SSH config {} is larger than 32 MiB", path.display())
            }
            Ok(Some(writer)) => _ = refusal.get_or_insert_with(|| refuse(path, writer)),
            Ok(None) => {}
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
        let group = self.read_group(include, glob, dir)?;
        group.refusal.clone().map_or(Ok(group), Err)
    }

    fn read_group(&mut self, include: &Directive, glob: &str, dir: &Path) -> Result<Arc<Group>> {
        let glob = Path::new(&glob::Pattern::escape(&dir.to_string_lossy())).join(glob);
        if let Some(group) = self.groups.get(&glob) {
            return Ok(group.clone());
        }
        let paths = glob::glob(&glob.to_string_lossy().replace("**", "*"))
            .map_err(|error| include.origin.error(&error).with_source(error))?;
        let dot_file = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let (mut files, mut refusal) = (Vec::new(), None);
        // As in `ssh`, a directory that cannot be listed has no matches.
        for path in paths.flatten() {
            if !path.is_dir() && (dot_file(&glob) || !dot_file(&path)) {
                files.extend(self.files.read(&path, &mut refusal)?);
            }
        }
        let group =
            Arc::new(Group { files: Indexed::new(files, |file| file.only_names()), refusal });
        self.groups.insert(glob, group.clone());
        Ok(group)
    }

    /// The `Include` arguments of `file` that name the same files for every host.
    fn fixed_includes<'f>(&self, file: &'f File) -> Vec<(&'f Directive, String)> {
        let tokens = &Tokens { local: &self.files.local, remote: None };
        let directives = file.items.iter().flat_map(|block| &block.body);
        let includes = directives.filter(|directive| directive.keyword == "Include");
        let args = includes.flat_map(|include| include.args.iter().map(move |arg| (include, arg)));
        args.filter_map(|(include, arg)| Some((include, tokens.path(arg).ok()?))).collect()
    }

    /// Gives the first refusal, even of a file that only some hosts include, as `ssh` does. Other
    /// faults wait for a host that they concern.
    fn read_all_includes(&mut self) -> Option<Error> {
        let (mut waiting, mut seen, mut refusal) = (self.roots.clone(), HashSet::new(), None);
        while let Some((file, dir)) = waiting.pop() {
            for (include, glob) in self.fixed_includes(&file) {
                if seen.insert(dir.join(&glob))
                    && let Ok(group) = self.read_group(include, &glob, &dir)
                {
                    refusal = refusal.or_else(|| group.refusal.clone());
                    waiting
                        .extend(group.files.items.iter().map(|file| (file.clone(), dir.clone())));
                }
            }
        }
        refusal
    }

    /// The hosts built in code and the names without wildcards on `Host` lines, sorted.
    pub fn aliases(&mut self) -> Result<BTreeSet<String>> {
        let is_plain = |name: &str| Destination::without_port(name).is_ok_and(|it| it.name == name);
        let mut aliases = self.host_patterns(&is_plain)?;
        aliases.extend(lock(&self.files.in_code).keys().cloned());
        Ok(aliases)
    }

    /// Parses `text`. A colon starts the port, unless a `Host` line has it as a part of the name.
    pub fn destination(&mut self, text: &str) -> Result<Destination> {
        if let Ok(whole) = Destination::without_port(text)
            && whole.name.contains(':')
            && let Ok(patterns) = self.host_patterns(&|pattern| pattern.contains(':'))
            && patterns.iter().any(|glob| pattern::matches(glob, &whole.name))
        {
            return Ok(whole);
        }
        Destination::parse(text)
    }

    /// The words on `Host` lines that are `wanted`.
    fn host_patterns(&mut self, wanted: &dyn Fn(&str) -> bool) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        for (file, dir) in self.roots.clone() {
            self.collect_patterns(&file, &dir, 0, wanted, &mut found)?;
        }
        Ok(found)
    }

    fn collect_patterns(
        &mut self,
        file: &File,
        dir: &Path,
        depth: usize,
        wanted: &dyn Fn(&str) -> bool,
        found: &mut BTreeSet<String>,
    ) -> Result<()> {
        let headers = file.items.iter().filter_map(|block| block.header.as_ref());
        let names = headers.filter(|header| header.keyword == "Host").flat_map(|host| &host.args);
        found.extend(names.filter(|name| wanted(name)).cloned());
        for (include, glob) in self.fixed_includes(file) {
            for file in &self.include(include, &glob, dir, depth)?.files.items {
                self.collect_patterns(file, dir, depth + 1, wanted, found)?;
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

fn refuse(path: &Path, writer: OtherWriter) -> Error {
    let path = quote::word(&path.to_string_lossy());
    let (fault, remedy) = match writer {
        OtherWriter::Owner => ("belongs to another user", "chown \"$USER\""),
        OtherWriter::Group => ("is writable by its group", "chmod go-w"),
        OtherWriter::Everyone => ("is writable by everyone", "chmod go-w"),
    };
    err!(
        Config,
        "the SSH config {path} {fault}. A config can run commands, so this one has bad owner or \
         permissions and is not used. Check what it holds, and run: {remedy} {path}"
    )
}
