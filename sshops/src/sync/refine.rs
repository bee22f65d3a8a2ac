//! Completes a plan with what the listings do not show. It changes nothing on either side.

use std::collections::{BTreeSet, HashMap};

use super::extras::{Extras, Findings};
use super::inodes::Inodes;
use super::inquiry::{self, Listed};
use super::intent::{Intent, mirrors};
use super::mounted;
use super::plan::{Action, Step};
use super::quick_check;
use crate::error::Result;
use crate::remote_path::split;
use crate::sftp::{Attrs, FileType};
use crate::unchecked::Unchecked;

pub(super) const NOT_CARRIED: &str = "the source's ACL or extended attributes were left out";
pub(super) const NOT_LINKED: &str = "a hard link in the source, and a file of its own in the copy";
const UNLINKED: &str = "replaced, while its other hard links keep the old content";
const STALE: &str = "replaced, while a mount of it, as in a container, keeps the old content. Restart that, and use in_place from now on";
const WIDER: &str = "keeps its own mode, in which more users can read it than the source. Give modes to change that";
const DIFFERS: &str =
    "keeps its own mode, owner, ACL or attributes, which differ from the source's";
const CONTESTED: &str =
    "it is a hard link to a file that is to have other content: leave out in_place";

fn can_have_extras(action: &Action) -> bool {
    action.step.concerns_source() && action.source.kind != FileType::Symlink
}

/// What the steps need beside their actions.
#[derive(Default)]
pub(super) struct Refined {
    /// Of the remote files that a tree replaces, and their directories.
    pub replaced: Findings,
    /// What a shell is to give a new entry. An ACL that it has inherited is taken away.
    pub given: HashMap<String, Extras>,
    /// For each name that becomes a hard link, the name that it is linked to.
    pub leaders: HashMap<String, String>,
    /// The new small files are many bytes, which compression would make far fewer.
    pub small_files_gain: bool,
}

impl Intent<'_> {
    pub async fn refine(&self, actions: &mut [Action]) -> Result<Refined> {
        self.give_owners(actions).await?;
        // Each question to a shell has a deadline of its own.
        let pause = self.watchdog.pause();
        // Otherwise the inodes of equal files count too, for their hard links.
        if !mirrors(self.from, self.to) && !self.options.in_place {
            quick_check::settle_cheap(actions, (self.from, self.to)).await?;
        }
        let ((source_inodes, copy_inodes, source), verdicts) = tokio::try_join!(
            self.inquire(actions),
            quick_check::compare_cheap(actions, (self.from, self.to))
        )?;
        drop(pause);
        self.watchdog.note_progress();
        self.give_modes(actions, &source).await;
        let _pause = self.watchdog.pause();
        quick_check::require_comparisons(actions, &source_inodes, &copy_inodes);
        quick_check::compare(
            actions,
            verdicts,
            (self.from, &source_inodes),
            (self.to, &copy_inodes),
        )
        .await?;

        if self.options.in_place {
            self.skip_contested_inodes(actions, &copy_inodes).await?;
        }

        let mirrors = mirrors(self.from, self.to);
        let mut asked = BTreeSet::new();
        for action in actions.iter().filter(|it| it.is_written() && !it.name.is_empty()) {
            let replaces = action.existing.is_some() && action.source.kind == FileType::File;
            asked.extend(replaces.then_some(&*action.name));
            asked.extend(replaces.then(|| split(&action.name).0));
        }
        let is_asked = |it: &Action| asked.contains(&*it.name) || (mirrors && can_have_extras(it));
        let exists = |it: &&Action| it.existing.is_some() && is_asked(it);
        let asked = Vec::from_iter(actions.iter().filter(exists).map(|action| &*action.name));
        let replaced = Findings::of_copy(self.to, &asked).await?;
        if !self.options.in_place {
            mounted::skip_linked(actions, self.to, (&replaced, &copy_inodes)).await?;
            for name in mounted::left_stale(actions, self.to).await? {
                self.remarks.note(STALE, name);
            }
        }

        let groups = if mirrors { self.link_groups(actions, &source_inodes) } else { Vec::new() };
        let leaders = self.choose_leaders(&groups, &replaced);
        self.note_parted_links(actions, &groups, &copy_inodes);
        self.note_kept_differences(actions, &source, &replaced).await;
        let given = self.choose_given(actions, source, &replaced);
        Ok(Refined { replaced, given, leaders, small_files_gain: false })
    }

    /// Asks only what the plan can depend on, so that a first upload starts no shell.
    async fn inquire(&self, actions: &[Action]) -> Result<(Inodes, Inodes, Findings)> {
        let mirrors = mirrors(self.from, self.to);
        let is_file = |it: &Action| {
            (it.step.copies_file() || it.step == Step::KeepFile)
                && !it.name.is_empty()
                && !it.is_known_equal
        };
        let in_source = |it: &Action| {
            (is_file(it) && (mirrors || it.step != Step::CopyFile)).then_some(it.source)
        };
        let in_copy = |it: &Action| it.existing.filter(|_| is_file(it));
        let takers =
            actions.iter().filter(|it| self.takes_mode(it) || (mirrors && can_have_extras(it)));
        let takers = Vec::from_iter(takers);
        let names = Vec::from_iter(takers.iter().map(|action| &*action.name));
        let (source_inodes, copy_inodes, source) = tokio::try_join!(
            Inodes::of(self.from, actions, in_source),
            Inodes::of(self.to, actions, in_copy),
            Findings::of_source(self.from, &names)
        )?;
        // This is how a private file with one entry in its ACL looks.
        let suggests_acl = |action: &&Action| mirrors || action.source.mode & 0o027 == 0o020;
        if !source.sees_acls && takers.iter().any(suggests_acl) {
            self.remarks.add_unchecked([Unchecked::Acl]);
        }
        if mirrors && !source.lists_xattrs && !takers.is_empty() {
            self.remarks.add_unchecked([Unchecked::Xattrs, Unchecked::Selinux]);
        } else if source.has_unlisted_xattrs() {
            self.remarks.add_unchecked([Unchecked::Xattrs]);
        }
        Ok((source_inodes, copy_inodes, source))
    }

    /// A write in place reaches all the names of a file, so these must be meant to get one content.
    async fn skip_contested_inodes(&self, actions: &mut [Action], copy: &Inodes) -> Result<()> {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (index, action) in actions.iter().enumerate() {
            if let Some(inode) = copy.get(action).filter(|inode| inode.links > 1) {
                groups.entry(inode.id).or_default().push(index);
            }
        }
        groups
            .retain(|_, group| group.len() > 1 && group.iter().any(|&it| actions[it].is_written()));
        let listed = |&index: &usize| (&*actions[index].name, actions[index].source);
        let files: Vec<Listed> = groups.values().flatten().map(listed).collect();
        let digests = inquiry::digests(self.from, &files).await?;
        for group in groups.into_values() {
            let contents =
                BTreeSet::from_iter(group.iter().map(|&it| digests.get(&actions[it].name)));
            if contents.len() > 1 || contents.contains(&None) {
                for index in group {
                    if actions[index].is_written() {
                        actions[index].step = Step::Skip(CONTESTED);
                    }
                }
            }
        }
        Ok(())
    }

    /// What exists keeps what is its own, which may be access that the source has since taken away.
    async fn note_kept_differences(&self, actions: &[Action], source: &Findings, copy: &Findings) {
        let kept =
            || actions.iter().filter(|action| can_have_extras(action) && action.existing.is_some());
        let Some((from, to)) =
            self.from.host().zip(self.to.host()).filter(|_| mirrors(self.from, self.to))
        else {
            let is_wider =
                |it: &&Action| it.step == Step::CopyFile && it.mode & !it.source.mode & 0o044 != 0;
            return kept()
                .filter(is_wider)
                .for_each(|action| self.remarks.note(WIDER, &action.name));
        };
        let owners = |pick: fn(&Action) -> Option<Attrs>| {
            Vec::from_iter(kept().filter_map(|it| pick(it)?.owner))
        };
        let (ours, theirs) = (owners(|it| Some(it.source)), owners(|it| it.existing));
        tokio::join!(
            from.sftp.learn_names(ours.into_iter()),
            to.sftp.learn_names(theirs.into_iter())
        );
        let sees_all = [source, copy].iter().all(|found| found.sees_acls && found.lists_xattrs);
        for action in kept() {
            let extras = [source, copy]
                .map(|it| it.by_name.get(&action.name).filter(|it| it.is_more_than_a_label()));
            let old_owner = action.existing.and_then(|old| old.owner);
            let has_owner = self.owner != (None, None)
                || from.sftp.names(action.source.owner) == to.sftp.names(old_owner);
            if !has_owner
                || (action.mode ^ action.source.mode) & 0o777 != 0
                || (sees_all && extras[0] != extras[1])
            {
                self.remarks.note(DIFFERS, &action.name);
            }
        }
    }

    /// The files that are one in the source. First in each group is one that needs no copying, if any.
    fn link_groups<'p>(&self, actions: &'p [Action], source: &Inodes) -> Vec<Vec<&'p Action>> {
        let mut groups = HashMap::<_, Vec<_>>::new();
        let is_file = |it: &&Action| it.source.kind == FileType::File && it.step.concerns_source();
        for action in actions.iter().filter(is_file).filter(|action| !action.name.is_empty()) {
            match source.get(action) {
                Some(inode) if inode.links > 1 => groups.entry(inode.id).or_default().push(action),
                None if action.is_written() => self.remarks.add_unchecked([Unchecked::HardLinks]),
                _ => {}
            }
        }
        let mut groups = Vec::from_iter(groups.into_values().filter(|group| group.len() > 1));
        groups.iter_mut().for_each(|group| group.sort_by_key(|action| action.is_written()));
        groups
    }

    /// A file that exists keeps what is its own, so it is linked only to one that has the same.
    fn choose_leaders(&self, groups: &[Vec<&Action>], old: &Findings) -> HashMap<String, String> {
        let mut leaders = HashMap::new();
        for (leader, others) in groups.iter().filter_map(|group| group.split_first()) {
            for action in others.iter().filter(|action| action.is_written()) {
                let name = &action.name;
                if action.existing.is_some() && (self.options.in_place || old.may_be_mounted(name))
                {
                    continue;
                }
                let has_same_extras = old.by_name.get(name) == old.by_name.get(&leader.name);
                let is_alike = action.final_owner() == leader.final_owner()
                    && (action.mode == leader.mode || old.has_acl(&leader.name))
                    && (action.existing.is_none() || has_same_extras);
                match is_alike {
                    true => _ = leaders.insert(name.clone(), leader.name.clone()),
                    false => self.remarks.note(NOT_LINKED, name),
                }
            }
        }
        leaders
    }

    fn note_parted_links(&self, actions: &[Action], groups: &[Vec<&Action>], copy: &Inodes) {
        let linked_anew = BTreeSet::from_iter(groups.iter().flatten().map(|it| &it.name));
        let is_replaced = |it: &&Action| it.step == Step::CopyFile && it.existing.is_some();
        for action in actions.iter().filter(is_replaced) {
            if action.name.is_empty() || self.options.in_place || linked_anew.contains(&action.name)
            {
                continue;
            }
            match copy.get(action) {
                Some(inode) if inode.links > 1 => self.remarks.note(UNLINKED, &action.name),
                Some(_) => {}
                None => self.remarks.add_unchecked([Unchecked::HardLinks]),
            }
        }
    }

    fn choose_given(
        &self,
        actions: &[Action],
        source: Findings,
        replaced: &Findings,
    ) -> HashMap<String, Extras> {
        let (mirrors, mut given) = (mirrors(self.from, self.to), HashMap::new());
        for action in actions.iter().filter(|it| it.existing.is_none() && self.takes_mode(it)) {
            let (name, parent) = (&action.name, split(&action.name).0);
            let extras = source.by_name.get(name);
            let may_inherit = name.is_empty() || source.has_acl(parent) || replaced.has_acl(parent);
            if mirrors && (extras.is_some() || may_inherit) {
                given.insert(name.clone(), extras.cloned().unwrap_or_default());
            } else if extras.is_some_and(Extras::is_more_than_a_label) {
                self.remarks.note(NOT_CARRIED, name);
            }
        }
        given
    }
}
