//! Follows each way through a script, without running it, and notes the hazards on the way.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::hazard::{Harm, Hazard, Runner};
use super::parse::parse;
use super::programs::{History, Stream};
use super::syntax::{Assignment, Command, Kind, Link, Part, Pipeline, Script, Word};
use super::value::Value;
use super::world::{Jump, World, merge, split};

/// Of blocks, functions, substitutions and inner shells together. It bounds the stack.
const MAX_DEPTH: usize = 32;
/// In bytes that are parsed or expanded. It bounds time and memory.
const MAX_WORK: usize = 32 << 20;
const WORK_PER_COMMAND: usize = 256;
const WORK_PER_PARSED_BYTE: usize = 32;
const MAX_ROUNDS: usize = 32;
pub(crate) const MAX_HAZARDS: usize = 200;

/// The host's variables by runner and name, with `None` for one that is not set. `~NAME` is that
/// user's home.
pub(crate) type Variables = BTreeMap<(Runner, String), Option<String>>;

#[derive(Default)]
pub(super) struct Walker {
    /// `None` until the host has been asked.
    pub known: Option<Variables>,
    /// The homes and the working directory among those.
    pub homes: Rc<[String]>,
    pub wanted: BTreeSet<(Runner, String)>,
    pub hazards: Vec<Hazard>,
    pub reads_input: bool,
    pub functions: HashMap<String, Rc<Script>>,
    pub traps: Vec<String>,
    /// What the script has written, by path. It may go on to run that.
    pub files: HashMap<String, Value>,
    pub history: History,
    /// It has let SSH through the firewall.
    pub allows_ssh: bool,
    /// What the last command printed.
    pub output: Stream,
    parsed: HashMap<String, Rc<Script>>,
    depth: usize,
    work: usize,
}

/// What a command gets from the one around it.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub input: &'a Stream,
    /// Its status is looked at, so `set -e` does not apply.
    pub is_tested: bool,
}

impl Walker {
    pub fn spend(&mut self, work: usize) -> bool {
        self.work += work;
        self.work < MAX_WORK
    }

    pub fn note(&mut self, runner: &Runner, harms: impl IntoIterator<Item = Harm>) {
        for harm in harms {
            let hazard = Hazard { runner: runner.clone(), harm };
            if self.hazards.len() < MAX_HAZARDS && !self.hazards.contains(&hazard) {
                self.hazards.push(hazard);
            }
        }
    }

    /// Runs `source` as a shell of its own does, with the traps that it sets.
    pub fn shell(&mut self, source: &str, world: World, input: &Stream) {
        let (frame, outer_traps) =
            (Frame { input, is_tested: false }, std::mem::take(&mut self.traps));
        let mut worlds = self.source(source, world, frame);
        worlds.iter_mut().for_each(|world| world.shell.jump = None);
        for trap in std::mem::replace(&mut self.traps, outer_traps) {
            worlds.iter().for_each(|world| _ = self.source(&trap, world.clone(), frame));
        }
    }

    pub fn source(&mut self, source: &str, world: World, frame: Frame) -> Vec<World> {
        if !self.parsed.contains_key(source) && self.spend(source.len() * WORK_PER_PARSED_BYTE) {
            self.parsed.insert(source.to_owned(), parse(source).into());
        }
        let script = self.parsed.get(source).cloned().unwrap_or_default();
        self.output = Stream::Unknown;
        let worlds = self.script(&script, vec![world], frame);
        if script.iter().skip(1).any(|pipeline| pipeline.link == Link::Next) {
            self.output = Stream::Unknown;
        }
        worlds
    }

    pub fn script(&mut self, script: &Script, mut worlds: Vec<World>, frame: Frame) -> Vec<World> {
        if self.depth >= MAX_DEPTH {
            return worlds;
        }
        self.depth += 1;
        for (index, pipeline) in script.iter().enumerate() {
            let (entering, mut after) = match pipeline.link {
                Link::Next => merge(worlds, false).into_iter().partition(World::is_running),
                link => split(merge(worlds, true), link == Link::And),
            };
            if let (Link::And, [Command { kind: Kind::Simple { words, .. }, .. }]) =
                (pipeline.link, &pipeline.commands[..])
            {
                for world in after.iter_mut().filter(|world| world.is_running()) {
                    *world = self.skip(words, std::mem::take(world));
                }
            }
            let is_tested = script.get(index + 1).is_some_and(|next| next.link != Link::Next);
            let frame = Frame { is_tested: frame.is_tested || is_tested, ..frame };
            for world in entering {
                after.extend(self.pipeline(pipeline, world, frame));
            }
            worlds = after;
        }
        self.depth -= 1;
        merge(worlds, true)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, world: World, frame: Frame) -> Vec<World> {
        if let [command] = &pipeline.commands[..] {
            return self.command(command, world, frame);
        }
        let mut input = frame.input.clone();
        for command in &pipeline.commands {
            self.command(command, world.clone(), Frame { input: &input, ..frame });
            input = self.output.clone();
        }
        vec![world.with_status(None)]
    }

    fn command(&mut self, command: &Command, mut world: World, frame: Frame) -> Vec<World> {
        if !self.spend(WORK_PER_COMMAND + world.shell.variables.len() + world.filled.len()) {
            return Vec::new();
        }
        let (input, written) = self.redirect(&command.redirects, &mut world);
        let frame = Frame { input: input.as_ref().unwrap_or(frame.input), ..frame };
        self.output = Stream::Unknown;
        let worlds = match &command.kind {
            Kind::Simple { assignments, words } => {
                let worlds = self.simple(assignments, words, world, frame);
                worlds.into_iter().map(|world| exit_on_error(world, frame)).collect()
            }
            kind => {
                let worlds = self.compound(kind, world, frame);
                self.output = Stream::Unknown;
                worlds
            }
        };
        if let Some(path) = written {
            let content = std::mem::take(&mut self.output);
            self.remember(&path, &content);
        }
        worlds
    }

    fn compound(&mut self, kind: &Kind, mut world: World, frame: Frame) -> Vec<World> {
        let tested = Frame { is_tested: true, ..frame };
        match kind {
            Kind::Simple { .. } => vec![world],
            Kind::Declaration { exports, assignments, names } => {
                assignments.iter().for_each(|assignment| self.assign(assignment, &mut world));
                let names = assignments.iter().map(|it| &it.name).chain(names);
                names.filter(|_| *exports).for_each(|name| world.export(name));
                vec![world.with_status(true)]
            }
            Kind::Group(script) => self.script(script, vec![world], frame),
            Kind::Subshell(script) => {
                self.script(script, vec![world.clone()], frame);
                vec![world.with_status(None)]
            }
            Kind::Not(script) => {
                let negate =
                    |world: World| World { succeeded: world.succeeded.map(|it| !it), ..world };
                self.script(script, vec![world], tested).into_iter().map(negate).collect()
            }
            Kind::If { arms, otherwise } => {
                let (mut undecided, mut after) = (vec![world], Vec::new());
                for (condition, body) in arms {
                    let taken;
                    (taken, undecided) = split(self.script(condition, undecided, tested), true);
                    after.extend(self.script(body, taken, frame));
                }
                let undecided = undecided.into_iter().map(|world| world.with_status(true));
                after.extend(self.script(otherwise, undecided.collect(), frame));
                after
            }
            Kind::While { condition, body } => {
                let each = |path: &Value| {
                    let narrowed = path.narrowed().filter(|_| chooses(body));
                    Stream::Paths(vec![narrowed.unwrap_or(path.clone())])
                };
                let inputs = frame.input.found().map(|it| Vec::from_iter(it.iter().map(each)));
                let mut after = Vec::new();
                for input in inputs.unwrap_or_else(|| vec![frame.input.clone()]) {
                    let (start, tested) =
                        (world.clone().with_status(None), Frame { input: &input, ..tested });
                    let (entering, left) = split(self.script(condition, vec![start], tested), true);
                    after.extend(left);
                    after.extend(self.round(body, entering, frame));
                }
                after
            }
            Kind::For { name, words, body } => {
                let mut values = Vec::new();
                for word in words {
                    let is_bare =
                        |part: &Part| matches!(part, Part::Parameter { is_quoted: false, .. });
                    let vanishes =
                        |it: &Value| word.iter().all(is_bare) && it.is_empty() == Some(true);
                    let fields = self.expand_all(std::slice::from_ref(word), &mut world);
                    values.extend(fields.into_iter().filter(|it| !vanishes(it)).take(MAX_ROUNDS));
                }
                let mut worlds = vec![world];
                for value in values.into_iter().take(MAX_ROUNDS) {
                    for world in &mut worlds {
                        world.set(name, vec![value.clone().filled()]);
                    }
                    worlds = self.round(body, worlds, frame);
                }
                worlds
            }
            Kind::Case { word, arms } => self.case(word, arms, world, frame),
            Kind::Function { name, body } => {
                self.functions.insert(name.clone(), body.clone());
                vec![world.with_status(true)]
            }
        }
    }

    /// A loop's body, once.
    fn round(&mut self, body: &Script, worlds: Vec<World>, frame: Frame) -> Vec<World> {
        let mut worlds = self.script(body, worlds, frame);
        worlds.iter_mut().for_each(|world| _ = world.shell.jump.take_if(|it| *it == Jump::Loop));
        worlds
    }

    fn case(
        &mut self,
        word: &Word,
        arms: &[(Vec<Word>, Script)],
        mut world: World,
        frame: Frame,
    ) -> Vec<World> {
        let (subject, mut after) = (self.expand_whole(word, &mut world).literal(), Vec::new());
        for (patterns, body) in arms {
            let texts = Vec::from_iter(
                patterns.iter().map(|it| self.expand_whole(it, &mut world).sketch()),
            );
            let matches = |subject: &String| {
                texts.iter().any(|it| glob::Pattern::new(it).map_or(true, |it| it.matches(subject)))
            };
            let is_taken = subject.as_ref().map(matches);
            let takes_empty = matches(&String::new());
            let mut inside = world.clone();
            if takes_empty { &mut world } else { &mut inside }.filled.extend(lone_variable(word));
            if is_taken != Some(false) {
                after.extend(self.script(body, vec![inside], frame));
            }
            if is_taken == Some(true) || texts.iter().any(|it| it == "*") {
                return after;
            }
        }
        after.push(world);
        after
    }

    pub fn assign(&mut self, assignment: &Assignment, world: &mut World) {
        let Assignment { name, words, is_array, appends } = assignment;
        let earlier =
            world.shell.variables.get(name).filter(|_| *appends).cloned().unwrap_or_default();
        let elements = match words.first().filter(|_| !is_array) {
            Some(word) => {
                vec![Value::join(&earlier, "").followed_by(&self.expand_whole(word, world))]
            }
            None => [earlier, self.expand_all(words, world)].concat(),
        };
        self.spend(elements.iter().map(Value::size).sum());
        world.set(name, elements);
    }
}

/// Whether a loop's body may pass over some of its items.
fn chooses(body: &Script) -> bool {
    let branches = |it: &Command| matches!(it.kind, Kind::If { .. } | Kind::Case { .. });
    let is_condition = |pair: &[Pipeline]| {
        let runs_rm = |it: &Command| matches!(&it.kind, Kind::Simple { words, .. } if words.iter().any(|word| *word == [Part::Plain('r'), Part::Plain('m')]));
        pair[1].link != Link::Next && !pair[0].commands.iter().any(runs_rm)
    };
    body.windows(2).any(is_condition) || body.iter().flat_map(|it| &it.commands).any(branches)
}

fn exit_on_error(mut world: World, frame: Frame) -> World {
    if world.shell.exits_on_error && !frame.is_tested {
        match world.succeeded {
            Some(false) => world.shell.jump = Some(Jump::Exit),
            _ => world.succeeded = Some(true),
        }
    }
    world
}

/// The variable that a word consists of.
pub(super) fn lone_variable(word: &[Part]) -> Option<String> {
    match word {
        [Part::Parameter { name, .. }] => Some(name.clone()),
        _ => None,
    }
}
