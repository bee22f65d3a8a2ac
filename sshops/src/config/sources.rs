//! Every place from which the SSH setup reads a file, for any host, whether one is there or not.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files::{ConfigFiles, Snapshot, Source};
use super::syntax::{Directive, File};
use super::tokens::{Remote, Tokens};
use crate::error::Result;
use crate::sys;

/// Globs, in which `*` also stands for whatever depends on the host.
#[derive(Default)]
pub(crate) struct Sources {
    /// Config files and private keys.
    pub private: BTreeSet<PathBuf>,
    /// Other files that are trusted or run.
    pub trusted: BTreeSet<PathBuf>,
}

impl Sources {
    /// Adds a program, which `PATH` leads to if its name has no directory.
    pub fn add_program(&mut self, program: &Path) {
        for ending in sys::fs::PROGRAM_ENDINGS {
            let mut file = program.to_owned();
            file.as_mut_os_string().push(ending);
            if program.components().count() > 1 {
                self.trusted.insert(file);
            } else {
                let directories = sys::process::program_directories().into_iter();
                self.trusted.extend(directories.map(|directory| directory.join(&file)));
            }
        }
    }

    /// Adds the program of a command line, and those of its words that may name a script.
    fn add_command(&mut self, line: &str, tokens: &Tokens<'_>) {
        // As words, a program's path would fall apart at its spaces.
        let program = sys::process::split_program(line).0;
        if let Some(path) = expand(program, tokens).filter(|_| program.contains(' ')) {
            self.add_program(&path);
        }
        let words = line.split(|c: char| c.is_whitespace() || "'\"`;|&<>()=".contains(c));
        let words = words.filter(|word| !matches!(*word, "" | "exec"));
        for (position, word) in words.enumerate() {
            let word = word.replace("${HOME}", "~").replace("$HOME", "~");
            let Some(path) = expand(&word, tokens) else { continue };
            if position == 0 {
                self.add_program(&path);
            } else if word.contains(std::path::is_separator) || path.is_file() {
                self.trusted.insert(path);
            }
        }
    }

    fn add_directive(&mut self, directive: &Directive, tokens: &Tokens<'_>) {
        let args = directive.args.iter().filter(|arg| !arg.eq_ignore_ascii_case("none"));
        let paths = args.filter_map(|arg| expand(arg, tokens));
        match directive.keyword {
            "IdentityFile" => {
                for key in paths {
                    let beside = |ending| PathBuf::from(format!("{}{ending}", key.display()));
                    self.trusted.extend([".pub", "-cert.pub"].map(beside));
                    self.private.insert(key);
                }
            }
            "CertificateFile"
            | "UserKnownHostsFile"
            | "GlobalKnownHostsFile"
            | "RevokedHostKeys"
            | "PKCS11Provider"
            | "SecurityKeyProvider"
            | "IdentityAgent" => self.trusted.extend(paths),
            "ProxyCommand" | "KnownHostsCommand" => self.add_command(&directive.rest, tokens),
            "Match" => {
                let is_exec =
                    |word: &str| word.trim_start_matches('!').eq_ignore_ascii_case("exec");
                for pair in directive.args.windows(2).filter(|pair| is_exec(&pair[0])) {
                    self.add_command(&pair[1], tokens);
                }
            }
            _ => {}
        }
    }
}

/// `None` for a text that could name no file, such as one with an unset variable.
fn expand(text: &str, tokens: &Tokens<'_>) -> Option<PathBuf> {
    let path = tokens.path(&text.replace("%C", "%h")).ok()?;
    Some(path.into())
}

impl ConfigFiles {
    /// Reads the config as it is now. The default files count even where another is in use,
    /// since `ssh` reads them.
    pub fn sources(&self) -> Result<Sources> {
        let mut snapshot = self.snapshot()?;
        let any = || "*".to_owned();
        let remote = Remote {
            name: any(),
            hostname: any(),
            user: any(),
            port: any(),
            key_alias: any(),
            jump: any(),
        };
        let mut walk = Walk {
            tokens: Tokens { local: &self.local, remote: Some(remote) },
            sources: Sources::default(),
            seen: HashSet::new(),
        };
        walk.sources.add_program(Path::new(super::SSH));
        for (file, dir) in snapshot.roots.clone() {
            walk.file(&mut snapshot, &file, &dir);
        }
        if let Source::File(explicit) = &self.source {
            walk.sources.private.insert(explicit.clone());
            let include = Directive::given("Include", "config");
            walk.include(&mut snapshot, &include, &self.home().join(".ssh"));
        }
        Ok(walk.sources)
    }
}

struct Walk<'a> {
    tokens: Tokens<'a>,
    sources: Sources,
    /// The `Include`s that have been followed.
    seen: HashSet<PathBuf>,
}

impl Walk<'_> {
    fn file(&mut self, snapshot: &mut Snapshot<'_>, file: &Arc<File>, dir: &Path) {
        for directive in file.items.iter().flat_map(|block| block.header.iter().chain(&block.body))
        {
            match directive.keyword {
                "Include" => self.include(snapshot, directive, dir),
                _ => self.sources.add_directive(directive, &self.tokens),
            }
        }
    }

    fn include(&mut self, snapshot: &mut Snapshot<'_>, include: &Directive, dir: &Path) {
        for arg in &include.args {
            let Some(glob) = expand(arg, &self.tokens) else { continue };
            if !self.seen.insert(dir.join(&glob)) {
                continue;
            }
            self.sources.private.insert(dir.join(&glob));
            // A file that cannot be read fails the hosts that reach it, and leads nowhere else.
            if let Ok(group) = snapshot.include(include, &glob.to_string_lossy(), dir, 0) {
                group.files.items.iter().for_each(|file| self.file(snapshot, file, dir));
            }
        }
    }
}
