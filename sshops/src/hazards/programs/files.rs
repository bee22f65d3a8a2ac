//! Programs that delete, move or give away trees.

use super::invocation::{Effects, Inner, Invocation, Stream};
use super::options::Options;
use super::patterns::widening_find;
use super::wrappers::{entered, replaced};
use crate::hazards::hazard::Harm;
use crate::hazards::tree::{Extent, Missed, Tree, Verb, takes_in_directory};
use crate::hazards::value::{Filter, Piece, Value};
use crate::places;
use crate::util::is_listed;

/// These do not narrow down what `find` lists. Each with the number of its values.
const NO_TESTS: [(&str, usize); 2] = [
    ("-depth -xdev -mount -print -print0 -ls -follow -noleaf -ignore_readdir_race -a -and ( )", 0),
    ("-mindepth -maxdepth -printf -regextype", 1),
];
const AGE_TESTS: &str = "-mtime -atime -ctime -mmin -amin -cmin -size";
/// Tests with one value, which only read.
const REPEATABLE: &str = "-name -iname -path -ipath -wholename -regex -iregex -regextype -type \
                          -size -user -group -perm -links -inum -mindepth -maxdepth";
const TIME_TESTS: &str = "-mtime -atime -ctime -mmin -amin -cmin -newer -newermt";
const MAX_TESTS: usize = 64;
const MAX_STARTS: usize = 16;

pub(super) fn examine(it: &Invocation, name: &str, effects: &mut Effects) {
    let options = |with_value| Options::anywhere(it.arguments(), with_value);
    let extent = |is_recursive| if is_recursive { Extent::Whole } else { Extent::Files };
    let trees = |verb, extent, paths: &[Value]| {
        Vec::from_iter(paths.iter().filter_map(|path| tree(it, verb, extent, path)).map(Harm::Tree))
    };
    effects.harms.extend(match name {
        "rm" | "unlink" => {
            let options = options("");
            trees(Verb::Delete, extent(options.has("-r -R --recursive")), &options.operands)
        }
        "mv" => {
            let mut options = options("-t -S --target-directory --suffix");
            if !options.has("-t --target-directory") {
                options.operands.pop();
            }
            trees(Verb::Move, Extent::Whole, &options.operands)
        }
        "chmod" | "chown" | "chgrp" => {
            let (options, verb) =
                (options(""), if name == "chmod" { Verb::Chmod } else { Verb::Chown });
            // A mode such as `-x` reads as an option.
            let paths = options.after(usize::from(!options.has("--reference -r -w -x")));
            let is_found = |path: &&Value| matches!(path.pieces().last(), Some(Piece::Found(..)));
            let paths = paths.iter().filter(|path| options.has("-R --recursive") || is_found(path));
            trees(verb, Extent::Whole, &Vec::from_iter(paths.cloned()))
        }
        "rsync" => {
            let options = options("-e -f --rsh --exclude --include --filter --exclude-from");
            let deletes = it.texts().iter().any(|text| text.starts_with("--del"));
            let is_local = |path: &&Value| !path.sketch().contains(':');
            match &options.operands[..] {
                [sources @ .., _]
                    if options.has("--remove-source-files") && !options.has("-n --dry-run") =>
                {
                    let is_filtered = options.has("--include --files-from -f --filter");
                    let sources = sources.iter().filter(is_local).filter(|_| !is_filtered);
                    trees(Verb::Move, Extent::Whole, &Vec::from_iter(sources.cloned()))
                }
                [.., source, copy]
                    if deletes
                        && !options.has("-n --dry-run")
                        && source.sketch().ends_with(['/', '.'])
                        && is_local(&copy) =>
                {
                    // Without its variable, the source is `/`, which has nothing of what is there.
                    let is_root = source.at_its_emptiest().sketch() == "/";
                    let lost = source.pieces().iter().filter(|piece| match piece {
                        Piece::Unknown(it) => is_root && it.is_on_host,
                        piece => is_root && piece.may_vanish(),
                    });
                    let copy = copy.followed_by(&Value::of("/"));
                    trees(Verb::Delete, Extent::Part, &[copy.followed_by(&lost.cloned().collect())])
                }
                _ => Vec::new(),
            }
        }
        "tar" if it.texts().iter().any(|text| text == "--remove-files") => {
            // The first word holds options even without a dash.
            let mut words = it.arguments().to_vec();
            let first = words.first_mut().filter(|word| !word.sketch().starts_with('-'));
            first.into_iter().for_each(|word| *word = Value::of("-").followed_by(word));
            let options = Options::anywhere(&words, "-f -C -T -X -I --file --directory --exclude");
            let it = entered(it, options.value("-C --directory"));
            let packed = |path| tree(&it, Verb::Move, Extent::Whole, path);
            options.operands.iter().filter_map(packed).map(Harm::Tree).collect()
        }
        "userdel" | "deluser" => {
            let options = options("");
            let user = options
                .operands
                .last()
                .filter(|_| options.has("-r --remove --remove-home --remove-all-files"));
            effects.removed_homes.extend(user.map(Value::sketch));
            Vec::new()
        }
        "truncate" => {
            let options = options("-s -r --size --reference");
            let size = options.value("-s --size").map(Value::sketch).unwrap_or_default();
            let paths = options.operands.iter().filter(|_| !size.starts_with(['+', '>', '%']));
            paths.filter_map(|path| overwritten(&it.path(path))).collect()
        }
        "find" => return find(it, effects),
        _ => Vec::new(),
    })
}

pub(in crate::hazards) fn deleted(it: &Invocation, word: &Value) -> Option<Tree> {
    tree(it, Verb::Delete, Extent::Whole, word)
}

/// What the loss of a file's content does, if that may be a database's.
pub(in crate::hazards) fn overwritten(path: &Value) -> Option<Harm> {
    let tree = Tree {
        verb: Verb::Overwrite,
        path: path.clone(),
        extent: Extent::Files,
        is_selective: false,
        tests: None,
        loosened_by: None,
        spares_dots: false,
        missed: None,
    };
    let can_be_known = path.unknowns().all(|it| it.is_on_host);
    (can_be_known && places::looks_like_data(&path.sketch())).then_some(Harm::Tree(tree))
}

fn tree(it: &Invocation, verb: Verb, extent: Extent, word: &Value) -> Option<Tree> {
    let word = it.directory.relative(word);
    let is_found = word.narrowed().is_some();
    let spares_dots = !is_found && matches!(verb, Verb::Delete | Verb::Move);
    let loosened_by = match word.pieces().last() {
        Some(Piece::Found(_, _, variable)) => variable.as_deref().cloned(),
        _ => None,
    };
    let (word, extent, filter, tests): (Value, _, _, _) = match word.pieces().split_last() {
        Some((Piece::Found(filter, tests, _), start)) => {
            let extent = if *filter == Filter::None { Extent::Whole } else { Extent::Part };
            (start.iter().cloned().collect(), extent, *filter, tests.clone())
        }
        _ => (word.clone(), extent, Filter::None, None),
    };
    let is_selective = filter != Filter::None;
    if word.pieces().iter().any(|piece| matches!(piece, Piece::Found(..))) {
        return None;
    }
    let tree = |path, missed| Tree {
        verb,
        path,
        extent,
        is_selective,
        tests,
        loosened_by,
        spares_dots,
        missed,
    };
    // An empty word names nothing. Only the host can say what else a variable holds.
    if word.is_empty() != Some(false) {
        let path = word.filled();
        let asks_host =
            path.unknowns().any(|unknown| unknown.is_on_host) && extent != Extent::Files;
        return asks_host.then(|| tree(path, None));
    }
    let path = it.path(&word);
    let missed =
        it.directory.missed.as_ref().filter(|_| path != word).map(|(directory, believed)| Missed {
            directory: directory.clone(),
            intended: word.seen_from(believed),
            widens: takes_in_directory(&word),
        });
    let mut tree = tree(path, missed);
    tree.is_selective &= !(filter == Filter::Age && tree.deletes_where_old_files_matter(&it.homes));
    Some(tree).filter(Tree::is_suspect)
}

fn find(it: &Invocation, effects: &mut Effects) {
    let mut words = it
        .arguments()
        .iter()
        .skip_while(|word| is_listed(&word.sketch(), "-H -L -P -E -x"))
        .peekable();
    let is_start = |word: &&Value| !word.sketch().starts_with(['-', '(', '!']);
    let mut starts =
        Vec::from_iter(std::iter::from_fn(|| words.next_if(is_start)).take(MAX_STARTS).cloned());
    // With no path it starts where it is.
    if starts.iter().all(|start| start.is_empty() == Some(true)) {
        starts = vec![Value::of("./").followed_by(&Value::join(&starts, ""))];
    }
    let expression = Vec::from_iter(words.clone().cloned());
    let variable = widening_find(&expression).map(Box::new);
    let listing = |is_filtered, is_by_age| {
        let filter = if is_by_age { Filter::Age } else { Filter::None };
        let filter = if is_filtered { Filter::Narrow } else { filter };
        let found = Value::from_iter([Piece::Found(
            filter,
            repeatable_tests(&expression),
            variable.clone(),
        )]);
        Vec::from_iter(starts.iter().map(|start| start.followed_by(&found)))
    };
    let (mut is_filtered, mut is_shallow, mut has_type) = (false, false, false);
    let mut is_by_age = false;
    while let Some(word) = words.next().map(Value::sketch) {
        let paths = listing(is_filtered || (is_shallow && has_type), is_by_age);
        match &*word {
            "-delete" => effects
                .harms
                .extend(paths.iter().filter_map(|path| deleted(it, path)).map(Harm::Tree)),
            "-exec" | "-execdir" if effects.inner.len() < MAX_STARTS => {
                let command = words.by_ref().take_while(|word| !is_listed(&word.sketch(), "; +"));
                let command = Vec::from_iter(command.cloned());
                let each = paths.iter().map(|path| it.running(&replaced(&command, "{}", path)));
                effects.inner.extend(each.map(Inner::Program));
                // What follows depends on its status.
                is_filtered = true;
            }
            "-type" => {
                has_type = true;
                is_filtered |= words.next().is_some_and(|kind| !is_listed(&kind.sketch(), "f d"));
            }
            "-name" | "-iname" => {
                is_filtered |= words.next().is_some_and(|name| name.sketch() != "*")
            }
            _ if is_listed(&word, AGE_TESTS) => {
                is_by_age = true;
                is_filtered |= words.next().is_some_and(|bound| !bound.sketch().starts_with('+'));
            }
            // All but a few names is nearly all.
            "!" | "-not"
                if words.next_if(|it| is_listed(&it.sketch(), "-name -iname -path")).is_some() =>
            {
                words.next();
            }
            _ => match NO_TESTS.iter().find(|(names, _)| is_listed(&word, names)) {
                Some((_, values)) => {
                    is_shallow |= word == "-maxdepth";
                    words.by_ref().take(*values).for_each(drop);
                }
                None => is_filtered = true,
            },
        }
    }
    effects.output =
        Some(Stream::Paths(listing(is_filtered || (is_shallow && has_type), is_by_age)));
}

/// The tests before the first action. Those of time are left out where that only adds files, since
/// a database's files come of age.
fn repeatable_tests(expression: &[Value]) -> Option<Vec<String>> {
    let is_action =
        |word: &Value| is_listed(&word.sketch(), "-delete -exec -execdir -print -print0");
    let (words, rest) =
        expression.split_at(expression.iter().position(is_action).unwrap_or(expression.len()));
    let is_or = |word: &Value| is_listed(&word.sketch(), "-o -or");
    if words.len() > MAX_TESTS || rest.iter().any(is_or) {
        return None;
    }
    let known = |word: &Value| word.unknowns().next().is_none().then(|| word.sketch());
    let (mut words, mut tests) = (words.iter(), Vec::<String>::new());
    while let Some(word) = words.next().map(Value::sketch) {
        if is_listed(&word, TIME_TESTS) {
            words.next();
            tests.pop_if(|last| is_listed(last, "! -not"));
            tests.extend(["-name", "*"].map(str::to_owned));
        } else if is_listed(&word, REPEATABLE) {
            tests.extend([word, known(words.next()?)?]);
        } else if is_listed(&word, "( ) ! -not -a -and -o -or -empty -nouser -nogroup -xdev -mount")
        {
            tests.push(word);
        } else if !is_listed(&word, "-depth -daystart -ls") {
            return None;
        }
    }
    Some(tests)
}
