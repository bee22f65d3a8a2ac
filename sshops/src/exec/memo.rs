//! What a run has learned about a host's shell, for later runs on the same kept login.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::approach::Approach;
use super::facts::{self, Facts};
use super::shell::{Dialect, LoginShell, StartTime};
use crate::pool::Member;

#[derive(Serialize, Deserialize)]
pub(crate) struct Memo {
    dialect: Option<Dialect>,
    approach: Approach,
    start_time: Duration,
    facts: Option<Facts>,
}

impl Memo {
    pub fn of(member: &Member) -> Self {
        let peer = member.peer();
        Self {
            dialect: member.state::<LoginShell>().0.get().copied(),
            approach: Approach::of(peer),
            start_time: StartTime::of(peer),
            facts: facts::probed(peer),
        }
    }

    pub fn apply(self, member: &Member) {
        let peer = member.peer();
        if let Some(dialect) = self.dialect {
            member.state::<LoginShell>().0.get_or_init(|| dialect);
        }
        self.approach.remember(peer);
        StartTime::record(peer, self.start_time);
        self.facts.into_iter().for_each(|known| facts::adopt(peer, known));
    }
}
