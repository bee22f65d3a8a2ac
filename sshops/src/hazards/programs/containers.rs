//! Container engines: the volumes that they remove, and the programs that they start.

use super::invocation::{Effects, Inner, Invocation};
use super::options::Options;
use super::wrappers::{elsewhere, entered};
use crate::hazards::hazard::{Container, Harm, Hazard, Volumes};
use crate::hazards::tree::{Verb, emptied_directory};
use crate::hazards::value::Value;
use crate::remote_path::{is_within, normalise};
use crate::util::is_listed;

const ENGINE: &str =
    "-H -c -l --host --context --config --log-level --connection --url --root --namespace";
const OTHER_ENGINE: &str =
    "-H -c -r --host --context --connection --url --remote --root --namespace";
const COMPOSE: &str =
    "-f -p --file --project-name --project-directory --env-file --profile --ansi --progress";
const EXEC: &str = "-e -u -w --env --env-file --user --workdir --index";
const RUN: &str = "-e -u -w -v -p -h -l -m --env --env-file --user --workdir --volume --volumes-from --mount \
                   --publish --name --network --net --link --entrypoint --label --platform --restart --memory";
const KUBECTL: &str = "-n -c -l -f --namespace --container --context --kubeconfig --selector";

pub(super) fn examine(it: &Invocation, name: &str, effects: &mut Effects) {
    match name {
        "docker" | "podman" | "nerdctl" => {
            let options = Options::leading(it.arguments(), ENGINE);
            let is_other = options.has(OTHER_ENGINE) || it.environment.contains_key("DOCKER_HOST");
            engine(it, name, &options, effects);
            if is_other {
                effects.entered = None;
                for harm in &mut effects.harms {
                    *harm = Harm::Certain(
                        "removes volumes of another container engine. They were not measured"
                            .into(),
                    );
                }
            }
        }
        "docker-compose" | "podman-compose" => {
            compose(it, &name[..6], &[name], it.arguments(), effects)
        }
        "kubectl" | "oc" => kubectl(it, effects),
        _ => {}
    }
}

fn engine(it: &Invocation, name: &str, options: &Options, effects: &mut Effects) {
    let texts = options.texts();
    let skipped = usize::from(texts.first().is_some_and(|it| it == "container"));
    let word = |index: usize| texts.get(skipped + index).map_or("", String::as_str);
    let rest =
        |index: usize| Options::anywhere(options.after(skipped + index), "--filter -t --time");
    let names =
        |options: Options| options.operands.iter().map(Value::literal).collect::<Option<Vec<_>>>();
    let selection = match (word(0), word(1)) {
        ("compose", _) => return compose(it, name, &[name, "compose"], options.after(1), effects),
        ("exec", _) => return exec(it, name, None, options.after(skipped + 1), effects),
        ("run", _) => return run(it, options.after(skipped + 1), effects),
        ("volume", "rm" | "remove") if rest(2).has("-a --all") => Volumes::Any,
        ("volume", "rm" | "remove") => names(rest(2)).map_or(Volumes::Any, Volumes::Named),
        ("volume", "prune") => Volumes::Unused,
        // It first removes the stopped containers, which frees their volumes.
        ("system", "prune") if rest(2).has("--volumes") => Volumes::Any,
        ("system", "reset") => Volumes::Any,
        ("rm", _) if rest(1).has("-v --volumes") => {
            names(rest(1)).filter(|it| !it.is_empty()).map_or(Volumes::Any, Volumes::OfContainers)
        }
        _ => return,
    };
    effects.harms.push(Harm::Volumes { engine: name.to_owned(), selection });
}

fn compose(
    it: &Invocation,
    engine: &str,
    program: &[&str],
    words: &[Value],
    effects: &mut Effects,
) {
    let options = Options::leading(words, COMPOSE);
    let flags = Options::anywhere(options.after(1), "-t --timeout --rmi");
    let choice = words[..words.len() - options.operands.len()].iter().map(Value::literal);
    let command: Option<Vec<_>> =
        program.iter().map(|word| Some((*word).to_owned())).chain(choice).collect();
    match options.texts().first().map_or("", String::as_str) {
        "exec" => exec(it, engine, Some(command.unwrap_or_default()), options.after(1), effects),
        "run" => run(it, options.after(1), effects),
        "down" | "rm"
            if flags.has("-v --volumes")
                && !flags.has("--dry-run")
                && !options.has("--dry-run") =>
        {
            let name =
                options.value("-p --project-name").or(it.environment.get("COMPOSE_PROJECT_NAME"));
            let directory = it.directory.path.clone();
            let is_plain = name.is_none_or(|name| name.literal().is_some())
                && !it.environment.contains_key("COMPOSE_FILE");
            let selection = match command.filter(|_| is_plain) {
                Some(command) => {
                    Volumes::OfProject { command, directory, name: name.map(Value::sketch) }
                }
                None => Volumes::Any,
            };
            effects.harms.push(Harm::Volumes { engine: engine.to_owned(), selection });
        }
        _ => {}
    }
}

fn inside(it: &Invocation, options: &Options, place: &str) -> Option<Inner> {
    let there = elsewhere(it, format!("{place} {}", options.texts().first()?));
    let mut there = entered(&there, options.value("-w --workdir")).running(options.after(1));
    there.environment.extend(options.values("-e --env").filter_map(Value::as_assignment));
    Some(Inner::Program(there))
}

/// `compose` is empty if Compose's options are not known.
fn exec(
    it: &Invocation,
    engine: &str,
    compose: Option<Vec<String>>,
    words: &[Value],
    effects: &mut Effects,
) {
    let options = Options::leading(words, EXEC);
    let name = options.operands.first().and_then(Value::literal);
    effects.entered = name.filter(|_| !compose.as_ref().is_some_and(Vec::is_empty)).map(|name| {
        let project = compose.map(|command| (command, it.directory.path.clone()));
        (engine.to_owned(), Container { name, project })
    });
    effects.inner.extend(inside(it, &options, "in the container"));
}

/// What a hazard inside a running container may do to its volumes.
pub(in crate::hazards) fn to_volumes(
    hazard: &Hazard,
    (engine, container): &(String, Container),
) -> Option<Harm> {
    let Harm::Tree(tree) = &hazard.harm else { return None };
    let path = tree.path.at_its_emptiest();
    let path = emptied_directory(&path).unwrap_or(path).literal()?;
    (tree.verb == Verb::Delete && !tree.is_selective && path.starts_with('/')).then(|| {
        let selection = Volumes::Mounted { container: container.clone(), path: normalise(&path) };
        Harm::Volumes { engine: engine.clone(), selection }
    })
}

fn run(it: &Invocation, words: &[Value], effects: &mut Effects) {
    let options = Options::leading(words, RUN);
    let target = |mount: &Value| Some(normalise(mount.sketch().split(':').nth(1)?));
    effects.only_harms = Some(options.values("-v --volume").filter_map(target).collect());
    effects.inner.extend(inside(it, &options, "in a new container of"));
}

/// What remains of a hazard in a container that has just been made, with `mounts` in it.
pub(in crate::hazards) fn in_new_container(hazard: Hazard, mounts: &[String]) -> Option<Hazard> {
    let Harm::Tree(tree) = &hazard.harm else { return Some(hazard) };
    let path = normalise(&emptied_directory(&tree.path).unwrap_or(tree.path.clone()).sketch());
    let mount = mounts.iter().find(|mount| is_within(mount, &path) && !tree.is_selective)?;
    let text = format!("{} all that is mounted at {mount}. It was not measured", tree.verb.text());
    Some(Hazard { harm: Harm::Certain(text), ..hazard })
}

fn kubectl(it: &Invocation, effects: &mut Effects) {
    let options = Options::anywhere(it.arguments(), KUBECTL);
    let texts = options.texts();
    match Vec::from_iter(texts.iter().map(String::as_str))[..] {
        ["exec", pod, ..] => effects.inner.push(Inner::Program(
            elsewhere(it, format!("in the pod {pod}")).running(options.after(2)),
        )),
        ["delete", kind, ..] if !options.has("--dry-run") => {
            let kinds = "pv pvc persistentvolume persistentvolumes persistentvolumeclaim persistentvolumeclaims ns namespace namespaces";
            if kind.split([',', '/']).any(|kind| is_listed(kind, kinds)) {
                let what = texts[1..].join(" ");
                effects.harms.push(Harm::Certain(format!(
                    "deletes {what}, and with it volumes. They were not measured"
                )));
            }
        }
        _ => {}
    }
}
