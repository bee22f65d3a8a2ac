//! What one side has shown of the inodes of a plan's files.

use std::collections::HashMap;

use super::inquiry::{self, FILES_PER_QUESTION, Listed};
use super::plan::Action;
use super::side::Side;
use crate::error::Result;
use crate::sftp::Attrs;
use crate::sys::fs::Inode;

/// By each action's place in the plan. Of a file with one name it keeps only the times, to save memory.
#[derive(Default)]
pub(super) struct Inodes {
    times: Vec<Option<(i64, bool)>>,
    linked: HashMap<u32, Inode>,
}

impl Inodes {
    /// Asks for each action to which `listed` gives the file that was listed on `side`.
    pub async fn of(
        side: &Side,
        actions: &[Action],
        listed: impl Fn(&Action) -> Option<Attrs>,
    ) -> Result<Self> {
        let (mut inodes, mut next) = (Self::default(), 0);
        while next < actions.len() {
            let (mut places, mut files) = (Vec::new(), Vec::<Listed>::new());
            while let Some(action) = actions.get(next).filter(|_| files.len() < FILES_PER_QUESTION)
            {
                if let Some(attrs) = listed(action) {
                    places.push(action.place);
                    files.push((&action.name, attrs));
                }
                next += 1;
            }
            let found = places.into_iter().zip(inquiry::inodes(side, &files).await?);
            for (place, inode) in found.filter_map(|(place, inode)| Some((place, inode?))) {
                inodes.times.resize(actions.len(), None);
                inodes.times[place as usize] = Some((inode.changed, inode.has_exact_time));
                inodes.linked.extend((inode.links > 1).then_some((place, inode)));
            }
        }
        Ok(inodes)
    }

    pub fn get(&self, action: &Action) -> Option<Inode> {
        let (changed, has_exact_time) = (*self.times.get(action.place as usize)?)?;
        let alone = Inode { changed, has_exact_time, links: 1, id: None, stored: 0 };
        Some(self.linked.get(&action.place).copied().unwrap_or(alone))
    }
}
