//! `crontab`, and whether a new table is made from the one that it replaces.

use std::collections::{BTreeSet, HashMap};

use super::invocation::{Effects, Invocation, Stream};
use super::options::Options;
use crate::hazards::hazard::{Crontab, Harm, Runner};
use crate::hazards::value::{Piece, Value};
use crate::util::is_listed;

/// What the script has done so far.
#[derive(Default)]
pub(in crate::hazards) struct History {
    /// The users whose crontabs it has printed.
    pub listed: BTreeSet<Runner>,
    /// The variable without which a filter since the last of those passes no line.
    pub emptied_by: Option<Piece>,
    /// The files that it has put something unknown in.
    pub filled: BTreeSet<String>,
}

pub(super) fn examine(
    it: &Invocation,
    files: &HashMap<String, Value>,
    history: &History,
    effects: &mut Effects,
) {
    let options = Options::anywhere(it.arguments(), "-u");
    let user = options.value("-u").map(Value::shown);
    let owner = match (&it.runner, &user) {
        (Runner::Elsewhere(_), _) | (_, None) => it.runner.clone(),
        (_, Some(user)) if is_listed(user, "$USER $LOGNAME $(whoami…) $(id…)") => {
            Runner::Caller
        }
        (_, Some(user)) => Runner::User(user.clone()),
    };
    let path = options.operands.first().filter(|it| !is_listed(&it.sketch(), "- /dev/stdin"));
    let path = path.map(|path| it.path(path));
    let mut table = Crontab {
        action: "replaces all of",
        user,
        made_from: Vec::new(),
        file: None,
        emptied_by: None,
    };
    if options.has("-r") || path.as_ref().is_some_and(|it| it.sketch() == "/dev/null") {
        return effects.harms.push(Harm::Crontab(Crontab { action: "removes", ..table }));
    }
    if options.has("-l -e -T -V -n -c") {
        return effects.listed_crontab = options.has("-l").then_some(owner);
    }
    let may_be_listing = match path.map_or(it.input.clone(), |path| Stream::of_file(path, files)) {
        Stream::Text(text) => {
            text.unknowns().any(|unknown| !unknown.is_on_host) || {
                let is_filled = |path: &String| files.get(path) == Some(&text);
                history.filled.iter().any(is_filled)
            }
        }
        Stream::File(path) if !history.filled.contains(&path.shown()) => {
            let is_known = path.unknowns().all(|unknown| unknown.is_on_host);
            table.file = Some(path);
            !is_known
        }
        input => input != Stream::Unread,
    };
    table.made_from.extend(history.listed.iter().filter(|_| may_be_listing).cloned());
    if let Some(variable) = history.emptied_by.as_ref().filter(|_| !table.made_from.is_empty()) {
        (table.made_from, table.emptied_by) = (Vec::new(), Some(variable.clone()));
    }
    if !table.made_from.contains(&owner) {
        effects.harms.push(Harm::Crontab(table));
    }
}
