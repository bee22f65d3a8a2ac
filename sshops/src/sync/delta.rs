//! Fills a large staged file with less than all of its bytes crossing the link: it takes what it can from
//! the old copy, and has the rest compressed. The result counts only if each of its blocks, read back,
//! has the SHA-256 of the source's.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, maybe_done, try_join_all};
use futures::stream::{self, FuturesOrdered, StreamExt, TryStreamExt};
use tokio::sync::{Mutex, OnceCell, Semaphore};

use super::blocks::{Grid, Parts, Sum, UNIT, pieces};
use super::copier::{Copier, Copy};
use super::courier::{Courier, Couriers, if_possible, is_fatal};
use super::local::{self, unreadable};
use super::pace::{self, FAST, PATIENCE, WORTH_PACKING};
use super::remote::Remote;
use super::side::Side;
use super::source::{Large, Origin, differs};
use crate::error::{Result, err};
use crate::fs::temporary::Contention;
use crate::script::Dialog;
use crate::sftp::{Change, Handle};
use crate::util::blocking;
use crate::{exec, sys};

/// Below these sizes, the round trips would cost more than the bytes.
pub(super) const WORTH_A_SHELL: u64 = 512 << 10;
const WORTH_COMPARING: u64 = 1 << 20;
/// In bytes per second: how fast a file is compared and rebuilt with a process for each block.
const WITH_DD: u64 = 30_000_000;
const SAMPLES: u64 = 4;
const SAMPLE: usize = 8 << 10;
/// What is compressed in one piece.
const SEGMENT: u64 = 512 << 10;
/// What a host copies in one piece, and then begins to flush.
const STRETCH: u64 = 32 << 20;
const RANGES_AT_ONCE: usize = 64;
const REUSES_AT_ONCE: usize = 512;
const SEGMENTS_AT_ONCE: usize = 32;
/// So many sections send at once. The link is then never idle, and a check does not queue behind all data.
const SENDERS: u32 = 2;
/// A section that sends more goes alone, so that a break leaves a long start to resume from.
const MUCH: u64 = 4 << 20;

/// A staged file that is being filled.
pub(super) trait Sink: Sync {
    fn staged(&self) -> Staged<'_>;

    /// Copies this part of the source the ordinary way.
    fn send(&self, range: Range<u64>) -> BoxFuture<'_, Result<()>>;

    fn put(&self, offset: u64, data: Bytes) -> BoxFuture<'_, Result<()>>;
}

/// With its path, and that of the file that it is to replace.
#[derive(Clone, Copy)]
pub(super) enum Staged<'a> {
    Local { file: &'a Arc<File>, path: &'a Path, target: &'a Path },
    Remote { handle: &'a Handle, path: &'a str, target: &'a str },
}

/// One file, from the offset `start` on.
struct Delta<'a> {
    copier: &'a Copier<'a>,
    copy: &'a Copy<'a>,
    source: &'a Large<'a>,
    sink: &'a dyn Sink,
    start: u64,
    /// How much of its length the old copy has, if that is worth comparing.
    shared: Option<u64>,
    /// For hashing and compressing here. Earlier parts go first, so that the link soon has work.
    processor: Mutex<()>,
    sending: Semaphore,
}

/// A shell for each end that is on a host.
struct Shells<'a> {
    from: Option<Courier<'a>>,
    to: Option<Courier<'a>>,
    /// A second one at the copy, which builds while the first compares and checks.
    builder: OnceCell<Option<Courier<'a>>>,
}

impl<'a> Shells<'a> {
    fn builder(&self) -> Option<&Courier<'a>> {
        self.builder.get().and_then(Option::as_ref).or(self.to.as_ref())
    }
}

/// A section's sums at the source, and the blocks that the old copy has already.
struct Compared {
    section: Grid,
    sums: Vec<Sum>,
    equal: Vec<Range<u64>>,
}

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
        let (processor, sending) = (Mutex::new(()), Semaphore::new(SENDERS as usize));
        let delta = Delta { copier: self, copy, source, sink, start, shared, processor, sending };
        Box::pin(delta.run()).await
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
            let rate = pace::measure(size, patience, |bytes| self.probe(bytes)).await?;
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
        let shells = &OnceCell::new();
        let prepare = async {
            let turn = copier.deltas.acquire().await;
            let shells = shells.get_or_try_init(|| self.shells()).await?;
            // In a tree, other files need the sessions.
            let has_use = compares && !rest.is_empty() && self.copy.action.name.is_empty();
            let builder = shells.builder.get_or_init(|| self.second_shell(has_use));
            let (compared, _) = tokio::join!(self.compare(head, shells), builder);
            Result::Ok((turn, compared?))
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
        let Some(((_turn, compared), ready)) = prepared.zip(shells.get()) else { return Ok(false) };
        let head =
            async { Ok(tokio::try_join!(self.resize(), self.build(compared, packs, ready))?.1) };
        let this = &self;
        let later = |&section| {
            async move { this.build(this.compare(section, ready).await?, packs, ready).await }
                .boxed()
        };
        // Each is checked once all before it are built, since a dd that cuts the file harms what follows.
        let built =
            FuturesOrdered::from_iter([head.boxed()].into_iter().chain(rest.iter().map(later)));
        let checked = built.try_for_each_concurrent(None, |it| self.check(it, ready)).boxed();
        let fill = async { tokio::try_join!(self.source.confirm(), checked) };
        // The next attempt has a new staged file, which no program of this one can reach.
        let filled = Box::pin(fill).await;
        filled.map_err(|it| if is_fatal(&it) { it } else { it.with_source(Contention) })?;
        [&ready.from, &ready.to].into_iter().flatten().for_each(Courier::release);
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

    async fn is_sparse(&self) -> bool {
        !self.copier.is_dense(self.copy.action).await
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

    async fn shells(&self) -> Result<Shells<'a>> {
        let copier = self.copier;
        let get = |side: &'a Side, couriers: &'a Couriers| async move {
            match side.host() {
                Some(host) => couriers.get(host, copier.meter).await.map(Some),
                None => Ok(None),
            }
        };
        let [at_source, at_copy] = &copier.couriers;
        let (from, to) = tokio::try_join!(get(copier.from, at_source), get(copier.to, at_copy))?;
        Ok(Shells { from, to, builder: OnceCell::new() })
    }

    async fn second_shell(&self, has_use: bool) -> Option<Courier<'a>> {
        let host = self.copier.to.host().filter(|_| has_use)?;
        self.copier.couriers[1].get_now(host, self.copier.meter).await.ok()
    }

    async fn compare(&self, section: Grid, shells: &Shells<'_>) -> Result<Compared> {
        let (old, watchdog) =
            (section.before(self.shared.unwrap_or(0)), &self.copier.meter.watchdog);
        let ours = async {
            match (&self.source.origin, &shells.from) {
                (Origin::Local { file, .. }, _) => {
                    let _turn = self.processor.lock().await;
                    section.local_sums(file, watchdog).await
                }
                (Origin::Remote { handle, .. }, Some(it)) => {
                    match tokio::try_join!(it.shares_view(), section.remote_sums(it, &handle.path))?
                    {
                        (true, sums) => Ok(sums),
                        _ => Err(err!(Unsupported, "the shell sees other files than SFTP does")),
                    }
                }
                _ => Ok(Vec::new()),
            }
        };
        let theirs = async {
            match (self.sink.staged(), &shells.to) {
                _ if old.count() == 0 => Ok(Vec::new()),
                (Staged::Local { target, .. }, _) => {
                    let _turn = self.processor.lock().await;
                    old.local_sums(&open(target)?, watchdog).await
                }
                (Staged::Remote { target, .. }, Some(it)) => old.remote_sums(it, target).await,
                _ => Ok(Vec::new()),
            }
        };
        let (sums, theirs) = tokio::try_join!(ours, theirs)?;
        if sums.len() != section.count() {
            return Err(err!(Io, "the host cannot hash {:?}", self.copy.action.name));
        }
        Ok(Compared { section, equal: old.equal(&sums, &theirs), sums })
    }

    /// Gives the staged file its size at once, since a section may end in a hole.
    async fn resize(&self) -> Result<()> {
        match (self.sink.staged(), self.source.size) {
            (Staged::Remote { handle, .. }, size) => handle.change(Some(Change::Size(size))).await,
            (Staged::Local { file, target, .. }, size) => {
                file.set_len(size).map_err(|error| local::unwritable(target, error))
            }
        }
    }

    async fn build(
        &self,
        compared: Compared,
        packs: bool,
        shells: &Shells<'_>,
    ) -> Result<Compared> {
        let Compared { section, equal, .. } = &compared;
        let parts = Parts::of(section.start.max(self.start)..section.end, equal.clone());
        let packer = shells.from.as_ref().or(shells.builder()).filter(|_| packs);
        let reuse = async {
            match (self.sink.staged(), shells.builder()) {
                (Staged::Remote { path, target, .. }, Some(courier)) => {
                    self.reuse_remote(courier, (path, target), &parts.equal).await
                }
                (Staged::Local { path, target, .. }, _) => {
                    self.reuse_local((path, target), &parts.equal).await
                }
                _ => Ok(()),
            }
        };
        tokio::try_join!(self.send(parts.missing, packer), reuse)?;
        Ok(compared)
    }

    async fn check(
        &self,
        Compared { section, sums, .. }: Compared,
        shells: &Shells<'_>,
    ) -> Result<()> {
        let built = async {
            match (self.sink.staged(), &shells.to) {
                (Staged::Remote { path, .. }, Some(it)) => section.remote_sums(it, path).await,
                (Staged::Local { file, .. }, _) => {
                    section.local_sums(file, &self.copier.meter.watchdog).await
                }
                _ => Ok(Vec::new()),
            }
        };
        let (built, ()) = tokio::try_join!(built, self.require_name())?;
        if built == sums { Ok(()) } else { Err(differs(&self.copy.action.name)) }
    }

    /// A shell goes by the source's name, which may have passed to another file.
    async fn require_name(&self) -> Result<()> {
        let Origin::Remote { handle, .. } = &self.source.origin else { return Ok(()) };
        let (named, opened) = tokio::try_join!(handle.sftp.stat(&handle.path), handle.stat())?;
        if named == opened { Ok(()) } else { Err(local::changed(&handle.path)) }
    }

    /// Has the `packer` compress what it can.
    async fn send(&self, mut plain: Vec<Range<u64>>, packer: Option<&Courier<'_>>) -> Result<()> {
        let is_much = plain.iter().map(|range| range.end - range.start).sum::<u64>() > MUCH;
        let _turn = self.sending.acquire_many(if is_much { SENDERS } else { 1 }).await;
        let mut packed = if packer.is_some() { std::mem::take(&mut plain) } else { Vec::new() };
        // A part that was resumed may end anywhere, and a shell counts in units.
        if let Some(first) = packed.first_mut().filter(|it| !it.start.is_multiple_of(UNIT)) {
            let aligned = first.start.next_multiple_of(UNIT).min(first.end);
            plain.push(std::mem::replace(&mut first.start, aligned)..aligned);
        }
        let plain = stream::iter(plain).map(|range| self.sink.send(range));
        let plain = plain.buffer_unordered(RANGES_AT_ONCE).try_collect::<()>().boxed();
        let Some(courier) = packer else { return plain.await };
        let packed = stream::iter(pieces(&packed, SEGMENT)).map(|it| self.send_packed(courier, it));
        let packed = packed.buffer_unordered(SEGMENTS_AT_ONCE).try_collect::<()>().boxed();
        tokio::try_join!(plain, packed).map(drop)
    }

    async fn send_packed(
        &self,
        courier: &Courier<'_>,
        Range { start, end }: Range<u64>,
    ) -> Result<()> {
        let (meter, length) = (self.copier.meter, (end - start) as usize);
        match (&self.source.origin, self.sink.staged()) {
            (Origin::Remote { handle, .. }, _) => {
                let units = format!("{} {}", start / UNIT, (end - start).div_ceil(UNIT));
                let request = ("deflate", &*handle.path, units);
                let packed = courier.demand(request, Vec::new(), 2 * SEGMENT as usize).await?;
                let data = blocking(move || pace::gunzip(&packed, SEGMENT as usize)).await;
                let mut data = data.unwrap_or_default();
                // A log may have grown.
                data.truncate(length);
                self.sink.put(start, data.into()).await?;
            }
            (_, Staged::Remote { path, .. }) => {
                let packed = {
                    let _turn = self.processor.lock().await;
                    let data = self.source.read(start, length).await?;
                    blocking(move || pace::gzip(&data)).await?
                };
                let request = ("inflate", path, format!("{} {}", start / UNIT, packed.len()));
                courier.demand(request, packed, 0).await?;
            }
            _ => {}
        }
        meter.add(0, end - start);
        Ok(())
    }

    async fn reuse_remote(
        &self,
        courier: &Courier<'_>,
        (staged, old): (&str, &str),
        equal: &[Range<u64>],
    ) -> Result<()> {
        let is_sparse = u8::from(!equal.is_empty() && self.is_sparse().await);
        let reuse = |Range { start, end }| async move {
            let (first, count, old) = (start / UNIT, (end - start) / UNIT, Dialog::word(old));
            let request = ("reuse", staged, format!("{first} {count} {is_sparse} {old}"));
            courier.demand(request, Vec::new(), 0).await?;
            self.copier.meter.add(0, end - start);
            Ok(())
        };
        let reused = stream::iter(pieces(equal, STRETCH)).map(reuse);
        reused.buffer_unordered(REUSES_AT_ONCE).try_collect().boxed().await
    }

    async fn reuse_local(&self, (staged, old): (&Path, &Path), equal: &[Range<u64>]) -> Result<()> {
        if equal.is_empty() {
            return Ok(());
        }
        let (file, mut unflushed, last) = (open(old)?, 0, equal.last().map(|range| range.end));
        for Range { start, end } in pieces(equal, 1 << 20) {
            let (file, mut data) = (file.clone(), vec![0; (end - start) as usize]);
            let read = move || sys::fs::read_exact_at(&file, &mut data, start).map(|()| data);
            let data = blocking(read).await.map_err(|error| unreadable(old, error))?;
            self.sink.put(start, data.into()).await?;
            self.copier.meter.add(0, end - start);
            unflushed += end - start;
            if unflushed >= STRETCH || Some(end) == last {
                // Only a head start. It has its own descriptor, so the last sync still sees any error.
                let staged = staged.to_owned();
                tokio::task::spawn_blocking(move || File::open(staged)?.sync_data());
                unflushed = 0;
            }
        }
        Ok(())
    }
}

fn open(path: &Path) -> Result<Arc<File>> {
    sys::fs::open_no_follow(path).map(Arc::new).map_err(|error| unreadable(path, error))
}
