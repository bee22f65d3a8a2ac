//! Finds what a command would destroy, from its text alone. The policy's second look measures that.
//!
//! It is made for slips, not for an adversary: what it cannot read or follow, it passes.

mod builtins;
mod conditions;
mod expand;
mod hazard;
mod parse;
mod programs;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod value;
mod walk;
mod words;
mod world;

use std::collections::BTreeSet;

pub(crate) use hazard::{Crontab, Harm, Hazard, Runner, Volumes};
use programs::Stream;
pub(crate) use tree::{Extent, Tree, Verb, emptied_directory, named_place};
pub(crate) use value::{Piece, Value};
use walk::Walker;
pub(crate) use walk::{MAX_HAZARDS, Variables};
use world::{Directory, World};

/// The most of a command's input that is looked at.
pub(crate) const MAX_INPUT: usize = parse::MAX_SCRIPT;

/// A command, and what is known of the shell that gets it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Text {
    pub command: String,
    /// `None` if it has not been read.
    pub input: Option<String>,
    pub runner: Runner,
    pub env: Vec<(String, String)>,
    /// If it is absolute.
    pub cwd: Option<String>,
    /// It is typed into a terminal, whose shell has variables of its own.
    pub is_typed: bool,
    /// The terminal's program may be a database's client.
    pub may_be_query: bool,
    /// `None` until the host has been asked.
    pub variables: Option<Variables>,
}

#[derive(Debug)]
pub(crate) struct Analysis {
    pub hazards: Vec<Hazard>,
    /// The host's variables that the command uses.
    pub wanted: BTreeSet<(Runner, String)>,
    /// A shell or a database's client takes its commands from the input that has not been read.
    pub reads_input: bool,
}

pub(crate) fn analyse(text: &Text) -> Analysis {
    let mut walker = Walker::default();
    walker.known.clone_from(&text.variables);
    let is_home = |name: &str| matches!(name, "HOME" | "PWD") || name.starts_with('~');
    let homes = text.variables.iter().flatten().filter(|((_, name), _)| is_home(name));
    walker.homes = homes.filter_map(|(_, value)| value.clone()).collect();
    let mut world = World::default();
    let path = text.cwd.as_ref().map(Value::of).or_else(|| walker.on_host("PWD", &text.runner));
    let path = path.unwrap_or_else(|| Value::unknown(tree::WORKING_DIRECTORY, false));
    world.shell.directory = Directory { path, missed: None }.into();
    world.shell.runner = text.runner.clone();
    world.shell.has_unseen_variables = text.is_typed;
    for (name, value) in &text.env {
        world.set(name, vec![Value::of(value)]);
        world.export(name);
    }
    let input = text.input.as_ref().map_or(Stream::Unread, |input| Stream::Text(Value::of(input)));
    walker.shell(&text.command, world, &input);
    if text.may_be_query {
        walker.note(&text.runner, programs::in_any_query(&text.command));
    }
    Analysis { hazards: walker.hazards, wanted: walker.wanted, reads_input: walker.reads_input }
}
