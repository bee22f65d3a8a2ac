//! A simple command: what the shell does itself, and the way to the programs.

use std::rc::Rc;

use super::hazard::Harm;
use super::programs::{self, Inner, Invocation, Stream};
use super::syntax::{Assignment, Part, Redirect, Word};
use super::value::Value;
use super::walk::{Frame, Walker};
use super::world::{Directory, Jump, Shell, World};

/// Of programs that start another, such as `sudo nice xargs`.
const MAX_WRAPPERS: usize = 12;
/// If these succeed, they have printed something.
const PRINT_A_PATH: [&str; 4] = ["mktemp", "realpath", "readlink", "cd"];

/// A pipeline has the status of its last command, and `|| true` hides a failure.
fn prints_unless_it_fails(script: &str) -> bool {
    let program = script.split_whitespace().next().unwrap_or_default();
    let names_a_path = program == "git" && script.contains("rev-parse --show-toplevel");
    (PRINT_A_PATH.contains(&program) || names_a_path)
        && !script.contains('|')
        && (program != "cd" || script.contains("pwd"))
}

impl Walker {
    /// Gives the input that these redirections make, and the file that takes the output.
    pub fn redirect(
        &mut self,
        redirects: &[Redirect],
        world: &mut World,
    ) -> (Option<Stream>, Option<Value>) {
        let (mut input, mut written) = (None, None);
        for redirect in redirects {
            match redirect {
                Redirect::Text(word) => input = Some(Stream::Text(self.expand_whole(word, world))),
                Redirect::Read(word) => {
                    input = self.process_substitution(word, world).or_else(|| {
                        let path =
                            self.expand_whole(word, world).seen_from(&world.shell.directory.path);
                        Some(Stream::of_file(path, &self.files))
                    });
                }
                Redirect::Write { path, is_stdout, appends } => {
                    let path = self
                        .expand_whole(path, world)
                        .into_paths()
                        .seen_from(&world.shell.directory.path);
                    let device = programs::written(&path).filter(|_| !programs::is_variable(&path));
                    let data = programs::overwritten(&path).filter(|_| !appends);
                    self.note(&world.shell.runner, device.into_iter().chain(data));
                    if *is_stdout && !appends {
                        self.files.remove(&path.shown());
                        self.history.filled.remove(&path.shown());
                    }
                    written = is_stdout.then_some(path).or(written);
                }
            }
        }
        (input, written)
    }

    pub fn remember(&mut self, path: &Value, content: &Stream) {
        if let Stream::Text(text) = content {
            self.files.entry(path.shown()).or_default().append(&text.followed_by(&Value::of("\n")));
        } else {
            self.history.filled.insert(path.shown());
        }
    }

    pub fn simple(
        &mut self,
        assignments: &[Assignment],
        words: &[Word],
        mut world: World,
        frame: Frame,
    ) -> Vec<World> {
        if words.is_empty() {
            return self.assign_all(assignments, world);
        }
        let mut values = self.expand_all(words, &mut world);
        // `$SUDO rm`.
        values.drain(..values.iter().take_while(|it| it.is_empty() != Some(false)).count());
        if values.first().is_some_and(|name| !self.functions.contains_key(&name.sketch())) {
            super::expand::settle_listings(&mut values);
        }
        let name = values.first().and_then(Value::literal).unwrap_or_default();
        let arguments = values.get(1..).unwrap_or_default();
        let texts = Vec::from_iter(arguments.iter().map(Value::sketch));
        self.output = Stream::Unknown;
        if !world.is_running() {
            return vec![world];
        }
        if let Some(body) = self.functions.get(&name).cloned() {
            let outer = std::mem::replace(&mut world.shell.arguments, arguments.to_vec().into());
            let mut worlds = self.script(&body, vec![world], frame);
            for world in &mut worlds {
                world.shell.arguments = outer.clone();
                world.shell.jump.take_if(|jump| *jump == Jump::Return);
            }
            self.output = Stream::Unknown;
            return worlds;
        }
        let mut status = Some(true);
        match &*name {
            "cd" | "pushd" => return self.change_directory(arguments, world),
            "popd" => return self.change_directory(&[Value::of("-")], world),
            "[" | "[[" | "test" => return self.test(words, world),
            "eval" => {
                return self.source(
                    &programs::as_script(&Value::join(arguments, " ")),
                    world,
                    frame,
                );
            }
            "exit" => world.shell.jump = Some(Jump::Exit),
            "break" | "continue" => world.shell.jump = Some(Jump::Loop),
            "return" => {
                world.shell.jump = Some(Jump::Return);
                status = texts.first().map(|code| code == "0");
            }
            ":" | "true" => {}
            "false" => status = Some(false),
            "pwd" => self.output = Stream::Text(world.shell.directory.printed()),
            "set" => set_options(&texts, arguments, &mut world.shell),
            "shift" => {
                world.shell.arguments =
                    Rc::new(world.shell.arguments.iter().skip(1).cloned().collect())
            }
            "unset" => texts.iter().for_each(|name| world.set(name, Vec::new())),
            "trap" if self.traps.len() < MAX_WRAPPERS => {
                self.traps.extend(arguments.first().map(programs::as_script))
            }
            "." | "source" => (world.shell.has_unseen_variables, status) = (true, None),
            "read" | "mapfile" | "readarray" | "getopts" => {
                // A line of a listing is a name, where one of a file may be blank. Only a
                // test, as in `while read`, shows that there was a line.
                let may_be_empty = !(frame.is_tested && matches!(frame.input, Stream::Paths(_)));
                let names = texts
                    .iter()
                    .filter(|it| it.starts_with(|c: char| c.is_alphabetic() || c == '_'));
                let names = Vec::from_iter(names);
                let found = frame.input.found().filter(|_| names.len() == 1);
                for name in names {
                    let unknown = || vec![Value::unknown(&format!("${name}"), may_be_empty)];
                    let line = |path: &Value| match may_be_empty {
                        true => path.listed_by(&format!("${name}")),
                        false => path.clone(),
                    };
                    world.set(
                        name,
                        found.map_or_else(unknown, |all| all.iter().map(line).collect()),
                    );
                }
                status = None;
            }
            _ => {
                let mut environment = world.clone();
                for assignment in assignments {
                    self.assign(assignment, &mut environment);
                    environment.export(&assignment.name);
                }
                self.program(self.invocation(values, &environment, frame.input), 0);
                status = None;
            }
        }
        vec![world.with_status(status)]
    }

    fn invocation(&self, words: Vec<Value>, world: &World, input: &Stream) -> Invocation {
        let Shell { runner, variables, exported, directory, .. } = &world.shell;
        let value = |name: &String| {
            let value = variables.get(name)?.first()?.clone();
            Some((name.clone(), if world.filled.contains(name) { value.filled() } else { value }))
        };
        Invocation {
            words,
            runner: runner.clone(),
            directory: directory.clone(),
            environment: exported.iter().filter_map(value).collect(),
            has_unseen_variables: world.shell.has_unseen_variables,
            homes: self.homes.clone(),
            input: input.clone(),
        }
    }

    /// The status is that of the last substitution.
    fn assign_all(&mut self, assignments: &[Assignment], mut world: World) -> Vec<World> {
        assignments.iter().for_each(|assignment| self.assign(assignment, &mut world));
        self.output = Stream::Unknown;
        let Some(Assignment { name, words, .. }) = assignments.last() else { return vec![world] };
        match words.first().map(Vec::as_slice) {
            Some([Part::Substitution { script, .. }]) if prints_unless_it_fails(script) => {
                let failed = world.clone().with_status(false);
                world.filled.insert(name.clone());
                vec![world.with_status(true), failed]
            }
            _ => vec![world.with_status(None)],
        }
    }

    /// For a `cd` that is left out because the command before its `&&` has failed.
    pub fn skip(&mut self, words: &[Word], world: World) -> World {
        if words.first().is_none_or(|it| *it != [Part::Plain('c'), Part::Plain('d')]) {
            return world;
        }
        let arguments = self.expand_all(&words[1..], &mut world.clone());
        let mut ends = self.change_directory(&arguments, world.clone()).into_iter();
        ends.find(|end| end.succeeded == Some(false)).unwrap_or(world)
    }

    fn change_directory(&mut self, arguments: &[Value], world: World) -> Vec<World> {
        let here = world.shell.directory.clone();
        let is_option = |word: &&Value| matches!(&*word.sketch(), "-P" | "-L" | "--");
        let target = arguments.iter().find(|word| !is_option(word)).cloned().unwrap_or_default();
        let home = self.home_of("", &world).unwrap_or_default();
        let mut entered = world.clone().with_status(true);
        entered.shell.previous_directory = Some(here.clone());
        if target.sketch() == "-" {
            let unknown =
                || Directory { path: Value::unknown("$OLDPWD", false), missed: None }.into();
            entered.shell.directory = world.shell.previous_directory.unwrap_or_else(unknown);
            return vec![entered];
        }
        // With no word it goes home, and with an empty one it stays.
        let from_home = target.pieces().is_empty();
        let directory =
            if from_home { Directory { path: home, missed: None } } else { here.enter(&target) };
        let cannot_fail = from_home || matches!(&*target.sketch(), "" | "/" | "." | ".." | "/tmp");
        entered.shell.directory = Rc::new(directory);
        // One failure in a script is enough to follow.
        if cannot_fail || here.missed.is_some() {
            return vec![entered];
        }
        let (mut failed, meant) = (world.with_status(false), &entered.shell.directory.path);
        let missed = Some((meant.clone(), meant.clone()));
        failed.shell.directory = Rc::new(Directory { path: here.path.clone(), missed });
        vec![entered, failed]
    }

    fn program(&mut self, invocation: Invocation, wrappers: usize) {
        let size = invocation.words.iter().chain(invocation.environment.values()).map(Value::size);
        if wrappers > MAX_WRAPPERS || !self.spend(size.sum::<usize>() + invocation.input.size()) {
            return;
        }
        let effects = programs::examine(&invocation, &self.files, &self.history, self.allows_ssh);
        let earlier = self.history.emptied_by.take().filter(|_| effects.listed_crontab.is_none());
        self.history.emptied_by = earlier.or(effects.drops_all_without);
        self.history.listed.extend(effects.listed_crontab);
        self.allows_ssh |= effects.allows_ssh;
        self.reads_input |= effects.reads_input;
        effects.written.iter().for_each(|path| self.remember(path, &invocation.input));
        self.note(&invocation.runner, effects.harms);
        let earlier = self.hazards.len();
        self.output = effects.output.unwrap_or_default();
        for inner in effects.inner {
            match inner {
                Inner::Program(inner) => self.program(inner, wrappers + 1),
                Inner::Shell { script, options, invocation } => {
                    self.inner_shell(&script, &options, invocation)
                }
                Inner::AtHome(mut inner) => {
                    let path = self.on_host("HOME", &inner.runner).unwrap_or_default();
                    inner.directory = Rc::new(Directory { path, missed: None });
                    self.program(inner, wrappers + 1);
                }
            }
        }
        if let Some(entered) = &effects.entered {
            let inside = self.hazards[earlier..].iter();
            let harms = Vec::from_iter(inside.filter_map(|it| programs::to_volumes(it, entered)));
            self.note(&invocation.runner, harms);
        }
        if let Some(mounts) = effects.only_harms {
            let inside = self.hazards.split_off(earlier);
            self.hazards.extend(
                inside.into_iter().filter_map(|it| programs::in_new_container(it, &mounts)),
            );
        }
        for user in effects.removed_homes {
            let shell = Shell { runner: invocation.runner.clone(), ..Shell::default() };
            let home = self.home_of(&user, &World { shell, ..World::default() });
            let tree = home.and_then(|home| programs::deleted(&invocation, &home));
            self.note(&invocation.runner, tree.map(Harm::Tree));
        }
    }

    /// The words of `invocation` are the script's arguments.
    fn inner_shell(&mut self, script: &str, options: &[String], invocation: Invocation) {
        let Invocation {
            words, runner, directory, environment, has_unseen_variables, input, ..
        } = invocation;
        let shell = Shell { runner, directory, has_unseen_variables, ..Shell::default() };
        let mut world = World { shell, ..World::default() };
        set_options(options, &[], &mut world.shell);
        world.shell.arguments = words.into();
        for (name, value) in environment {
            world.set(&name, vec![value]);
            world.export(&name);
        }
        self.shell(script, world, &input);
    }
}

fn set_options(texts: &[String], arguments: &[Value], shell: &mut Shell) {
    let mut turns_on = true;
    for (index, text) in texts.iter().enumerate() {
        let letters = match (&**text, text.strip_prefix(['-', '+'])) {
            ("--", _) => {
                return shell.arguments =
                    arguments.iter().skip(index + 1).cloned().collect::<Vec<_>>().into();
            }
            ("errexit", _) => "e",
            ("nounset", _) => "u",
            (_, Some(letters)) if !letters.starts_with('-') => {
                turns_on = text.starts_with('-');
                letters
            }
            _ => "",
        };
        for (letter, option) in [('e', &mut shell.exits_on_error), ('u', &mut shell.exits_on_unset)]
        {
            if letters.contains(letter) {
                *option = turns_on;
            }
        }
    }
}
