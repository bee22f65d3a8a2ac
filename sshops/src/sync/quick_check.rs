//! Decides where equal size and time prove that a copy is up to date, and compares the rest.
//!
//! A time proves nothing in two cases. The source may have been written again within the same
//! second, or been given its old time back; its change time, which no program can set, then lies near
//! or after that of the copy. Or a build may stamp every version with one time, which then has no
//! fraction of a second. Nor can any time tell apart two trees that were made in one second, so what
//! costs little to compare is compared in any case.

use std::collections::HashMap;

use super::inodes::Inodes;
use super::inquiry::{self, FILES_PER_QUESTION, Listed};
use super::plan::{Action, Step};
use super::side::Side;
use super::source::SMALL;
use crate::error::Result;
use crate::sftp::{Attrs, FileType};
use crate::sys::fs::Inode;
use crate::util::epoch_seconds;

/// In seconds. It covers the time between reading a file and naming its copy.
const MARGIN: i64 = 60;
/// Earlier than 2001, a time is one of those that builds set, such as 1970, 1980 or 1985.
const PLAUSIBLE: u32 = 978_307_200;
/// So many bytes are compared without a reason, smallest files first. Each counts as a block at least.
const CHEAP: u64 = 64 << 20;
const BLOCK: u64 = 4096;
/// From so many small files on, one digest of them all is worth a try.
const MANY: usize = 256;

#[derive(Clone, Copy)]
struct Evidence {
    listed: Attrs,
    source: Option<Inode>,
    copy: Option<Inode>,
    /// How many files of the source have this time, and how many there are.
    share: (usize, usize),
    now: i64,
}

impl Evidence {
    fn source_changed(self) -> i64 {
        self.source.map_or(self.listed.mtime.into(), |source| source.changed)
    }

    fn source_is_settled(self) -> bool {
        self.now > self.source_changed().saturating_add(MARGIN)
    }

    fn copy_is_clearly_later(self) -> bool {
        match self.copy {
            Some(copy) => copy.changed > self.source_changed().saturating_add(MARGIN),
            // Here a comparison means fetching the file.
            None => self.listed.size > SMALL && self.source_is_settled(),
        }
    }

    fn time_may_be_stamped(self) -> bool {
        let ((sharing, all), is_ancient) = (self.share, self.listed.mtime < PLAUSIBLE);
        match self.source {
            Some(source) if source.has_exact_time => false,
            // Archives and SFTP drop the fraction too, and large files are costly to read.
            Some(_) => is_ancient || sharing > 1 || all == 1 || self.listed.size <= SMALL,
            None => is_ancient || sharing > all / 2,
        }
    }
}

/// Turns each [`Step::KeepFile`] that the evidence does not bear out into a comparison.
pub(super) fn require_comparisons(actions: &mut [Action], source: &Inodes, copy: &Inodes) {
    let (mut sharing, mut all) = (HashMap::<u32, usize>::new(), 0);
    for action in actions.iter().filter(|action| action.source.kind == FileType::File) {
        *sharing.entry(action.source.mtime).or_default() += 1;
        all += 1;
    }
    let now = epoch_seconds() as i64;
    for action in actions.iter_mut().filter(|it| it.step == Step::KeepFile && !it.is_known_equal) {
        let evidence = Evidence {
            listed: action.source,
            source: source.get(action),
            copy: copy.get(action),
            share: (sharing.get(&action.source.mtime).copied().unwrap_or(1), all),
            now,
        };
        if evidence.time_may_be_stamped() {
            action.step = Step::CopyFileIfDifferent;
        } else if !evidence.copy_is_clearly_later() {
            action.step = Step::CopyFileIfDifferent;
            action.renews_stamp = action.source.size > SMALL && evidence.source_is_settled();
        }
    }
}

/// Whether the two sides' files are equal, by the place of each action whose file both could hash.
pub(super) type Verdicts = HashMap<u32, bool>;

fn is_in_question(action: &Action) -> bool {
    matches!(action.step, Step::KeepFile | Step::CopyFileIfDifferent) && !action.name.is_empty()
}

/// Those that are compared without a reason, and are not known yet.
fn cheap(actions: &[Action]) -> Vec<&Action> {
    let mut files = Vec::from_iter(actions.iter().filter(|action| is_in_question(action)));
    files.sort_by_key(|action| action.source.size.max(BLOCK));
    let mut room = Some(CHEAP);
    files.retain(|action| {
        room = room.and_then(|room| room.checked_sub(action.source.size.max(BLOCK)));
        room.is_some() && !action.is_known_equal
    });
    files
}

/// Files of one size and time are nearly always equal, and one digest of them all can show that.
async fn are_all_equal(actions: &[&Action], (from, to): (&Side, &Side)) -> Result<bool> {
    let files: Vec<Listed> = actions.iter().map(|action| (&*action.name, action.source)).collect();
    if files.len() < MANY || inquiry::total_size(&files) > 4 * CHEAP {
        return Ok(false);
    }
    let (ours, theirs) =
        tokio::try_join!(inquiry::joint_digest(from, &files), inquiry::joint_digest(to, &files))?;
    Ok(ours.is_some() && ours == theirs)
}

/// If all the cheap files are equal, nothing more need be asked about them.
pub(super) async fn settle_cheap(actions: &mut [Action], sides: (&Side, &Side)) -> Result<()> {
    let cheap = cheap(actions);
    if are_all_equal(&cheap, sides).await? {
        for place in Vec::from_iter(cheap.iter().map(|action| action.place as usize)) {
            (actions[place].step, actions[place].is_known_equal) = (Step::KeepFile, true);
        }
    }
    Ok(())
}

/// Needs no evidence, and so can be asked together with it.
pub(super) async fn compare_cheap(actions: &[Action], sides: (&Side, &Side)) -> Result<Verdicts> {
    hash(&cheap(actions), sides).await
}

/// Settles the doubtful files that each side's shell is known to see. The others are compared one by
/// one later.
pub(super) async fn compare(
    actions: &mut [Action],
    mut verdicts: Verdicts,
    (from, source): (&Side, &Inodes),
    (to, copy): (&Side, &Inodes),
) -> Result<()> {
    let is_seen = |action: &Action| {
        is_in_question(action) && [source, copy].iter().all(|seen| seen.get(action).is_some())
    };
    let open = actions.iter().filter(|it| it.step == Step::CopyFileIfDifferent && is_seen(it));
    let open = Vec::from_iter(open.filter(|action| !verdicts.contains_key(&action.place)));
    for files in open.chunks(FILES_PER_QUESTION) {
        match are_all_equal(files, (from, to)).await? {
            true => verdicts.extend(files.iter().map(|action| (action.place, true))),
            false => verdicts.extend(hash(files, (from, to)).await?),
        }
    }
    for action in actions.iter_mut().filter(|action| is_seen(action)) {
        match verdicts.get(&action.place) {
            Some(true) => action.is_known_equal = true,
            Some(false) => action.step = Step::CopyFile,
            None => {}
        }
        // Nothing is left to do for it but to be counted.
        if action.is_known_equal && !action.renews_stamp {
            action.step = Step::KeepFile;
        }
    }
    Ok(())
}

async fn hash(actions: &[&Action], (from, to): (&Side, &Side)) -> Result<Verdicts> {
    let files: Vec<Listed> = actions.iter().map(|action| (&*action.name, action.source)).collect();
    let (ours, theirs) =
        tokio::try_join!(inquiry::digests(from, &files), inquiry::digests(to, &files))?;
    let verdict = |it: &&Action| Some((it.place, ours.get(&it.name)? == theirs.get(&it.name)?));
    Ok(actions.iter().filter_map(verdict).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITTEN: i64 = 1_700_000_000;

    fn inode(changed: i64) -> Option<Inode> {
        Some(Inode { changed, has_exact_time: true, links: 1, id: None, stored: 0 })
    }

    /// A file that was written once, and copied an hour later.
    fn settled() -> Evidence {
        let (kind, mtime) = (FileType::File, WRITTEN as u32);
        Evidence {
            listed: Attrs { kind, size: 10, mode: 0o644, mtime, owner: None },
            source: inode(WRITTEN),
            copy: inode(WRITTEN + 3600),
            share: (1, 10),
            now: WRITTEN + 86_400,
        }
    }

    fn is_trusted(evidence: Evidence) -> bool {
        evidence.copy_is_clearly_later() && !evidence.time_may_be_stamped()
    }

    #[test]
    fn a_copy_made_well_after_the_last_change_is_trusted() {
        assert!(is_trusted(settled()));
    }

    #[test]
    fn a_copy_made_in_the_second_of_the_last_change_is_doubted_for_ever() {
        assert!(!is_trusted(Evidence { copy: inode(WRITTEN), ..settled() }));
    }

    #[test]
    fn a_source_that_changed_after_its_copy_is_doubted() {
        assert!(!is_trusted(Evidence { source: inode(WRITTEN + 7200), ..settled() }));
    }

    #[test]
    fn a_whole_second_is_doubted_however_late_the_copy_is() {
        let source = inode(WRITTEN).map(|inode| Inode { has_exact_time: false, ..inode });
        assert!(!is_trusted(Evidence { source, ..settled() }));
    }

    #[test]
    fn a_time_that_most_files_share_is_doubted_where_no_fraction_shows() {
        assert!(!is_trusted(Evidence { source: None, share: (6, 10), ..settled() }));
    }

    #[test]
    fn a_small_copy_of_unknown_age_is_doubted() {
        assert!(!is_trusted(Evidence { copy: None, ..settled() }));
    }
}
