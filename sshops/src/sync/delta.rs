//! Decides whether a large file is quicker to [rebuild](super::rebuild) from its old copy and from
//! compressed pieces than to send whole.

use std::pin::pin;
use std::time::Duration;

use futures::future::{maybe_done, try_join_all};

use super::blocks::Grid;
use super::copier::{Copier, Copy};
use super::courier::{if_possible, is_fatal};
use super::pace::{self, FAST, PATIENCE, WORTH_PACKING};
use super::rebuild::{Delta, Sink, Staged};
use super::remote::Remote;
use super::side::Side;
use super::source::{Large, Origin};
use crate::error::Result;
use crate::exec;
use crate::fs::temporary::Contention;
use crate::sftp::Change;

/// Below these sizes, the round trips would cost more than the bytes.
pub(super) const WORTH_A_SHELL: u64 = 512 << 10;
const WORTH_COMPARING: u64 = 1 << 20;
/// In bytes per second: how fast a file is compared and rebuilt with a process for each block.
const WITH_DD: u64 = 30_000_000;
const SAMPLES: u64 = 4;
const SAMPLE: usize = 8 << 10;

impl Copier<'_> {
    /// Says whether it has filled `sink` from `start` on. If not, nothing there was changed.
    pub(super) async fn fill_by_delta(
        &self,
        copy: &Copy<'_>,
        source: &Large<'_>,
        sink: &dyn Sink,
        start: u64,
    ) -> Result<bool> {
        let is_usable = |side: &Side| side.host().is_none_or(|host| host.sftp.is_trusted());
        // A shell goes by paths, in which another user could then swap a link.
        let is_exposed = self.to.host().is_some_and(|host| host.sftp.is_pinning());
        if !copy.is_first_try
            || source.size < start + WORTH_A_SHELL
            || is_exposed
            || ![self.from, self.to].into_iter().all(is_usable)
        {
            return Ok(false);
        }
        let shared = copy.action.existing.map(|old| old.size.min(source.size));
        let shared = shared.filter(|shared| *shared >= start + WORTH_COMPARING);
        Box::pin(Delta::new(self, (copy, source, sink), start, shared).run()).await
    }
}

impl<'a> Delta<'a> {
    async fn run(self) -> Result<bool> {
        let (copier, size, compares) = (self.copier, self.source.size, self.shared.is_some());
        let is_slower_than = |limit| copier.link_rate.get().is_none_or(|rate| *rate < limit);
        if !is_slower_than(if compares { FAST } else { WORTH_PACKING }) {
            return Ok(false);
        }
        let gains = self.gains().await?;
        if !compares && !gains {
            return Ok(false);
        }
        let Some(is_cheap) = self.hashes_cheaply().await? else { return Ok(false) };
        // A far link takes some round trips to show its rate. Those are cheap beside a long compression.
        let patience = Duration::from_micros(if compares { 0 } else { size / 500 });
        let patience = patience.clamp(PATIENCE, Duration::from_secs(1));
        let measure = || async {
            // Other files would make the link look slow.
            let _alone = copier.meter.reserve_all().await;
            let rate =
                pace::measure(size - self.start, patience, |bytes| self.probe(bytes)).await?;
            if let Staged::Remote { handle, .. } = self.sink.staged()
                && self.is_sparse().await
            {
                // The probes would show through a hole.
                handle.change(Some(Change::Size(self.start))).await?;
            }
            Result::Ok(rate)
        };
        let grid = if compares { Grid::fine(size, is_cheap) } else { Grid::coarse(size) };
        let sections = grid.sections(self.start);
        let Some((&head, rest)) = sections.split_first() else { return Ok(false) };
        let prepare = async {
            let turn = copier.deltas.acquire().await;
            let shells = self.shells().await?;
            let compared = self.begin(head, !rest.is_empty(), &shells).await?;
            Result::Ok((turn, shells, compared))
        };
        // It only reads, and so can begin before it is known to be of use.
        let mut prepare = pin!(maybe_done(Box::pin(prepare)));
        let head_start = async {
            (&mut prepare).await;
            std::future::pending().await
        };
        let rate = tokio::select! {
            biased;
            rate = copier.link_rate.get_or_try_init(measure) => *rate?,
            never = head_start => never,
        };
        let packs = gains && rate < WORTH_PACKING;
        let saves_time = compares && rate < if is_cheap { FAST } else { WITH_DD };
        if !packs && !saves_time {
            return Ok(false);
        }
        (&mut prepare).await;
        let prepared = if_possible(prepare.as_mut().take_output().transpose())?.flatten();
        let Some((_turn, shells, compared)) = prepared else { return Ok(false) };
        // The next attempt has a new staged file, which no program of this one can reach.
        let filled = Box::pin(self.rebuild(compared, rest, packs, &shells)).await;
        filled.map_err(|it| if is_fatal(&it) { it } else { it.with_source(Contention) })?;
        shells.release();
        Ok(true)
    }

    fn hosts(&self) -> Vec<&'a Remote> {
        [self.copier.from, self.copier.to].into_iter().filter_map(Side::host).collect()
    }

    /// `None` if a host has no shell.
    async fn hashes_cheaply(&self) -> Result<Option<bool>> {
        let (mut is_cheap, _pause) = (true, self.copier.meter.watchdog.pause());
        for host in self.hosts() {
            let facts = if_possible(Box::pin(exec::facts(host.fs.peer())).await)?.flatten();
            let Some(facts) = facts else { return Ok(None) };
            is_cheap &= facts.has("python3");
        }
        Ok(Some(is_cheap))
    }

    async fn gains(&self) -> Result<bool> {
        let (copier, source) = (self.copier, self.source);
        let [host] = self.hosts()[..] else { return Ok(false) };
        // An upload leaves out holes, which is quicker than to compress them.
        if !pace::may_pack(host) || (copier.to.host().is_some() && self.is_sparse().await) {
            return Ok(false);
        }
        let offset = |index| source.size / (2 * SAMPLES) * (2 * index + 1);
        let read = |index| source.read(offset(index), SAMPLE.min(source.chunk()));
        let sample = if_possible(try_join_all((0..SAMPLES).map(read)).await)?;
        let gains = sample.is_some_and(|sample| pace::gains(&sample.concat()));
        let _pause = copier.meter.watchdog.pause();
        Ok(gains && host.has("gzip").await)
    }

    /// Has so many bytes cross each link that the file will.
    async fn probe(&self, bytes: usize) -> Result<()> {
        let (source, meter) = (self.source, self.copier.meter);
        // None at all would take no round trip.
        let bytes = bytes.max(1);
        if let Origin::Remote { handle, .. } = &source.origin {
            let all = (0..bytes).step_by(source.chunk());
            let read = |at: usize| handle.read_chunk(at as u64, source.chunk().min(bytes - at));
            try_join_all(all.map(read)).await?;
        }
        if let Staged::Remote { handle, .. } = self.sink.staged() {
            handle.write(self.start, pace::noise(bytes).into()).await?;
        }
        meter.count_sent(bytes);
        meter.watchdog.note_progress();
        Ok(())
    }
}
