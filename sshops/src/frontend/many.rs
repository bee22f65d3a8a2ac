//! The results of many hosts, with equal outcomes grouped.

use std::collections::HashMap;

use futures::StreamExt;
use schemars::JsonSchema;
use serde::Serialize;

use super::exec::Finished;
use super::{ErrorReport, ExecReport, Recorder};
use crate::{FanOut, Result};

#[derive(Serialize, JsonSchema)]
pub struct Group {
    pub hosts: Vec<String>,
    /// The exec result that they share. Its duration is that of the first to finish.
    #[serde(flatten)]
    pub result: Option<ExecReport>,
    /// Why the command did not run there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorReport>,
}

impl Group {
    pub fn succeeded(&self) -> bool {
        self.result.as_ref().is_some_and(ExecReport::succeeded)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ManyReport {
    /// The largest group comes first.
    pub groups: Vec<Group>,
}

/// For a program that will not use the connections again: each closes once its host is done.
pub fn once(mut fan_out: FanOut) -> FanOut {
    fan_out.kept_warm = 0;
    fan_out
}

impl Recorder {
    /// `cap` covers the output of all groups together. `progress` gets the hosts done, and in all.
    pub async fn run_many(
        &self,
        fan_out: FanOut,
        cap: usize,
        progress: impl Fn(usize, usize),
    ) -> Result<ManyReport> {
        let (total, mut results) = fan_out
            .start(|command, ticket| {
                self.record(command, cap, |command| command.spawn_approved(ticket))
            })
            .await?;
        let mut groups =
            HashMap::<Result<u64, ErrorReport>, (Vec<(usize, String)>, Option<Finished>)>::new();
        let mut done = 0;
        progress(done, total);
        while let Some((index, host, result)) = results.next().await {
            let key = result.as_ref().map(|finished| finished.digest).map_err(|error| {
                let report = ErrorReport::from(error);
                ErrorReport {
                    message: report
                        .message
                        .strip_prefix(&format!("{host}: "))
                        .unwrap_or(&report.message)
                        .to_owned(),
                    ..report
                }
            });
            groups.entry(key).or_insert_with(|| (Vec::new(), result.ok())).0.push((index, host));
            done += 1;
            progress(done, total);
        }
        let share = fair_share(
            groups
                .values()
                .filter_map(|(_, finished)| finished.as_ref())
                .flat_map(Finished::sizes)
                .collect(),
            cap,
        );
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.iter_mut().for_each(|(_, (hosts, _))| hosts.sort());
        groups.sort_by_key(|(_, (hosts, _))| {
            (std::cmp::Reverse(hosts.len()), hosts.first().map(|(index, _)| *index))
        });
        let groups = groups.into_iter().map(|(key, (hosts, finished))| Group {
            hosts: hosts.into_iter().map(|(_, host)| host).collect(),
            result: finished.map(|finished| self.report(finished, share)),
            error: key.err(),
        });
        Ok(ManyReport { groups: groups.collect() })
    }
}

/// The largest cap per stream under which all streams together fit in `total`.
fn fair_share(mut sizes: Vec<usize>, total: usize) -> usize {
    sizes.sort_unstable();
    let mut left = total;
    for (index, &size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - index);
        if size > share {
            return share;
        }
        left -= size;
    }
    total
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn shares_fit_the_total(sizes in proptest::collection::vec(0usize..100, 0..8), total in 0usize..300) {
            let share = super::fair_share(sizes.clone(), total);
            let used = |share| sizes.iter().map(|&size: &usize| size.min(share)).sum::<usize>();
            assert!(used(share) <= total && (share == total || used(share + 1) > total));
        }
    }
}
