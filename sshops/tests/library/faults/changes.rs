//! Changes, undos and roll-outs. Each ends wholly old or wholly new, as its outcome and the list say.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sshops::change::{Change, Changes, Outcome, State};

use super::kinds::{Kind, Step};
use super::world::{Attempt, End, HANG, LIMIT, Site, World, require};
use crate::support::*;

/// What the command and the check of a failing change write, as a service would.
const DATA: [&str; 2] = ["orders", "later"];

/// What was said of a change on one host.
#[derive(Clone, Debug)]
pub struct Promise {
    id: String,
    end: End,
    /// No boot finishes it.
    may_be_interrupted: bool,
    outcome: Option<Outcome>,
}

/// The text of each file, and the target of each link behind `->`.
type Picture = BTreeMap<String, String>;

fn picture(root: &Path, below: &str) -> Picture {
    let mut found = Picture::new();
    for entry in root.join(below).read_dir().into_iter().flatten().flatten() {
        let name = format!("{below}{}", entry.file_name().display());
        if let Ok(target) = entry.path().read_link() {
            found.insert(name, format!("->{}", target.display()));
        } else if entry.path().is_dir() {
            found.extend(picture(root, &format!("{name}/")));
        } else if !DATA.contains(&&*name) {
            found.insert(name, read(entry.path()));
        }
    }
    found
}

fn expected(step: Step, end: End) -> Picture {
    let file = |name: &str, version| (name.to_owned(), text(&step.lines(version, 3)));
    let link = |target| ("current".to_owned(), format!("->{target}"));
    let mut all = Picture::from([file("conf", "old"), file("1/code", "one"), link("1")]);
    if end == End::New {
        all.extend([file("conf", "new")]);
        if step.kind == Kind::Rollout {
            all.extend([file("2/code", "two"), file("2/lib/more", "more"), link("2")]);
        }
    }
    all
}

fn paint(root: &Path, picture: Picture) {
    for (name, content) in picture {
        match content.strip_prefix("->") {
            Some(target) => std::os::unix::fs::symlink(target, root.join(name)).unwrap(),
            None => put(root.join(name), 0o644, content),
        }
    }
}

fn passes(step: Step) -> bool {
    match step.kind {
        Kind::Rollout | Kind::ContainerChange => !step.id.is_multiple_of(3),
        kind => kind != Kind::FailingChange,
    }
}

fn sites(step: Step) -> &'static [&'static str] {
    match (step.kind, step.id % 2) {
        (Kind::Rollout, 0) => &["far", "near"],
        (Kind::Rollout, _) => &["near", "far"],
        _ => &["far"],
    }
}

impl World {
    fn site(&self, name: &str) -> &Site {
        if name == "far" { &self.far } else { &self.near }
    }

    fn root(&self, step: Step, site: &str) -> PathBuf {
        self.site(site).home.join(step.folder())
    }

    pub fn prepare_change(&self, step: Step) {
        for site in sites(step) {
            paint(&self.root(step, site), expected(step, End::Old));
            self.site(site).hand_over(&self.root(step, site));
        }
        if step.kind == Kind::Rollout {
            paint(&self.local(step), expected(step, End::New));
        }
    }

    /// Notes the change before it starts, since a cancel leaves no outcome.
    fn arm<On>(&self, step: Step, change: Change<On>, folder: &str) -> Change<On> {
        let uses_sudo = self.is_booted() && step.kind != Kind::ContainerChange && step.id % 5 < 3;
        let is_roots = uses_sudo || step.kind == Kind::ContainerChange;
        for &site in sites(step) {
            let promise = Promise {
                id: change.id().to_owned(),
                end: if passes(step) { End::Either } else { End::Old },
                may_be_interrupted: self.is_booted() && site == "far" && !is_roots,
                outcome: None,
            };
            self.changes.lock().unwrap().insert((step, site), promise);
        }
        let change = if uses_sudo { change.sudo() } else { change };
        change
            .write(format!("{folder}/conf"), expected(step, End::New)["conf"].clone())
            .timeout(LIMIT * 2)
    }

    fn amend(&self, step: Step, site: &'static str, amend: impl FnOnce(&mut Promise)) {
        amend(self.changes.lock().unwrap().get_mut(&(step, site)).unwrap());
    }

    fn hold_to(&self, step: Step, site: &'static str, outcome: &Outcome) {
        let end = match outcome.state {
            State::Kept => End::New,
            State::Reverted | State::Reverting | State::Untouched => End::Old,
            State::Unknown | State::RevertFailed | State::Interrupted => End::Either,
            _ => panic!("{step:?} cannot end as {outcome:?}"),
        };
        assert!(passes(step) || end != End::New, "{step:?} was kept against its check");
        if end != End::Either && outcome.state != State::Reverting {
            let found = picture(&self.root(step, site), "");
            assert_eq!(found, expected(step, end), "{step:?} on {site}: {outcome:?}");
        }
        self.amend(step, site, |it| (it.end, it.outcome) = (end, Some(outcome.clone())));
    }

    /// An error means that nothing was changed, so it all stays as it `was`.
    fn or_as_it<T>(&self, step: Step, was: End, result: sshops::Result<T>) -> Attempt<T> {
        if result.is_err() {
            sites(step).iter().for_each(|site| self.amend(step, site, |it| it.end = was));
        }
        Ok(result?)
    }

    pub async fn change(&self, step: Step) -> Attempt {
        let (host, folder) = (self.host_of(step).await?, self.remote(step));
        let change = self.arm(step, host.change(), &folder);
        let change = if step.kind == Kind::FailingChange {
            let [orders, later] = DATA.map(|name| {
                let noting = self.noting(format!("{name}{}", step.id));
                format!("echo {name}{} >{folder}/{name} && {noting}", step.id)
            });
            let change = change.path(&folder).run(format!("rm -r {folder}/1 && {orders}"));
            change.check(format!("{later}; false"))
        } else {
            change.run(self.noting(step.id)).check(passes(step).to_string())
        };
        let outcome = self.or_as_it(step, End::Old, change.await)?;
        self.hold_to(step, "far", &outcome);
        let wanted = if passes(step) { State::Kept } else { State::Reverted };
        require(outcome.state == wanted, &outcome)?;
        if step.kind == Kind::UndoneChange {
            self.amend(step, "far", |it| {
                (it.end, it.may_be_interrupted) = (End::Either, self.is_booted());
            });
            let outcome = self.or_as_it(step, End::New, host.undo(outcome.id).await)?;
            self.hold_to(step, "far", &outcome);
            require(outcome.state == State::Reverted, &outcome)?;
        }
        Ok(())
    }

    /// One that fails does so on its last host, so the first has to go back for its sake.
    pub async fn roll_out(&self, step: Step) -> Attempt {
        let (hosts, folder) = (sites(step), step.folder());
        let last_home = self.site(hosts[1]).server.home().display();
        let change = self.arm(step, self.client.change(hosts.iter().copied()), &folder);
        let change = change.upload(format!("{folder}/2"), self.local(step).join("2"));
        let change = change.link(format!("{folder}/current"), "2").all_or_nothing();
        let change = change.check(format!("{} || [ $PWD != {last_home} ]", passes(step)));
        let rollout = self.or_as_it(step, End::Old, change.await)?;
        let outcomes = Vec::from_iter(hosts.iter().map(|&site| {
            let group = rollout.groups.iter().find(|it| it.hosts.iter().any(|host| host == site));
            let outcome = &group.expect("each host has an outcome").outcome;
            self.hold_to(step, site, outcome);
            outcome.state
        }));
        let is_divided = outcomes.iter().filter(|it| **it == State::Kept).count() == 1;
        assert!(!is_divided || rollout.split.is_some(), "{rollout:?}");
        let wanted = if passes(step) { State::Kept } else { State::Reverted };
        require(outcomes == [wanted; 2], &rollout)
    }

    /// Waits until every change has ended, by itself if need be. Gives the states that needed an undo.
    pub async fn audit_changes(&self) -> Vec<State> {
        let (promises, mut mended) = (std::mem::take(&mut *self.changes.lock().unwrap()), vec![]);
        for name in ["far", "near"] {
            let site = self.site(name);
            let promises = Vec::from_iter(promises.iter().filter(|((_, it), _)| *it == name));
            if promises.is_empty() {
                continue;
            }
            let mut listed = settled(site).await;
            for &(&(step, _), promise) in &promises {
                let state = state_of(&listed, promise);
                if let Some(state @ (State::Interrupted | State::RevertFailed)) = state {
                    let detail = site.host.changes().id(&promise.id).await;
                    let story = format!("{step:?} on {name}, after {promise:?}, is {detail:?}");
                    println!("{story}");
                    let said = promise.outcome.as_ref().map(|it| it.state);
                    assert!(promise.end != End::New && said != Some(State::Reverted), "{story}");
                    if state == State::Interrupted {
                        assert!(promise.may_be_interrupted, "{story}");
                    } else if said.is_some() && promise.end == End::Old {
                        let found = picture(&self.root(step, name), "");
                        assert_eq!(found, expected(step, End::Old), "{story}");
                    }
                    mended.push(state);
                    listed = undo(site, promise).await;
                }
            }
            let marks = self.marks();
            for &(&(step, _), promise) in &promises {
                self.audit_change(step, name, promise, &listed, &marks);
            }
        }
        mended
    }

    fn audit_change(
        &self,
        step: Step,
        site: &str,
        promise: &Promise,
        listed: &Changes,
        marks: &HashSet<String>,
    ) {
        let (root, state) = (self.root(step, site), state_of(listed, promise));
        let story = format!("{step:?} on {site} is listed as {state:?}, after {promise:?}");
        let end = if state == Some(State::Kept) { End::New } else { End::Old };
        assert!([End::Either, end].contains(&promise.end), "{story}");
        assert!(passes(step) || end == End::Old, "{story}");
        assert_eq!(picture(&root, ""), expected(step, end), "{story}");
        let [orders, later] = DATA.map(|name| format!("{name}{}", step.id));
        if marks.contains(&orders) {
            let places = listed.set_aside.iter().filter(|it| it.id == promise.id);
            let mut places =
                places.map(|it| self.site(site).server.seen_inside(it.kept_at.as_ref()));
            assert!(places.any(|it| read(it).trim() == orders), "not set aside: {story}");
        }
        assert!(!root.join("orders").exists(), "not taken back: {story}");
        if marks.contains(&later) {
            assert_eq!(read(root.join("later")).trim(), later, "{story}");
        }
    }
}

fn state_of(listed: &Changes, promise: &Promise) -> Option<State> {
    listed.changes.iter().find(|it| it.id == promise.id).map(|it| it.state)
}

/// The list, once no change is under way.
async fn settled(site: &Site) -> Changes {
    let is_open = |state| matches!(state, State::Armed | State::Reverting);
    let started = std::time::Instant::now();
    loop {
        match site.host.changes().await {
            Ok(all)
                if all.unchecked.is_empty() && !all.changes.iter().any(|it| is_open(it.state)) =>
            {
                return all;
            }
            other => assert!(started.elapsed() < HANG, "a change does not end: {other:?}"),
        }
        tokio::time::sleep((started.elapsed() / 2).clamp(Duration::from_millis(500), LIMIT)).await;
    }
}

/// Does what the list advises. Only a starved machine makes that take more than one try.
async fn undo(site: &Site, promise: &Promise) -> Changes {
    let started = std::time::Instant::now();
    loop {
        let undone = site.host.undo(&promise.id).force().await;
        let listed = settled(site).await;
        if state_of(&listed, promise) == Some(State::Reverted) {
            return listed;
        }
        let is_lost = |kind| {
            matches!(kind, ErrorKind::Timeout | ErrorKind::Disconnected | ErrorKind::Connect)
        };
        let error = undone.as_ref().map_or_else(|it| Some(it.clone()), |it| it.check().err());
        assert!(error.is_some_and(|it| is_lost(it.kind())), "{promise:?}: {undone:?}");
        assert!(started.elapsed() < HANG, "{promise:?}: {undone:?}");
    }
}
