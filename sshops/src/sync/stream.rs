//! Sends new small files in archives, through a few shells at once.
//!
//! An upload is unpacked under hidden names, each in its own directory, and renamed once it is complete.
//! So a file inherits what it would otherwise, and a break leaves the same. Python does all of that where
//! the host has it. Otherwise tar unpacks, and SFTP renames. A download is taken apart here. Whatever does
//! not arrive so is copied file by file afterwards.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{join_all, try_join_all};
use tokio::task::coop::unconstrained;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::archive::{self, BLOCK};
use super::batch::{self, Member, Packed};
use super::copier::Copier;
use super::courier::{Courier, Couriers, if_possible};
use super::pace::{self, PATIENCE, WORTH_PACKING};
use super::plan::{Action, Step};
use super::remote::Remote;
use super::side::Side;
use super::source;
use super::{delta, local};
use crate::error::{Result, err};
use crate::fs::temporary::{TOKEN_DIGITS, staged_path};
use crate::remote_path::join;
use crate::sftp::{Attrs, Express, worked};
use crate::util::{blocking, lock, paced, random_hex};

/// So many files are quicker as a stream on any link: beside OpenSSH's SFTP server, and beside a shell.
const MANY: (usize, usize) = (2000, 64);
/// Fewer bytes are not worth measuring the link for.
const WORTH_MEASURING: u64 = 256 << 10;
const SAMPLES: usize = 8;
const SAMPLE: u64 = 16 << 10;
/// sshd lets each have 2 MiB under way.
pub(super) const SHELLS: usize = 4;
/// An archive's size at first and at most. It grows only on a link that carries it quickly, and not
/// where it is compressed, for which the link would wait.
const BUDGET: (u64, u64) = (240 << 10, 960 << 10);
/// The names of an archive are one program's arguments.
const MOST_NAMES: usize = 48 << 10;

/// A name below the root, and the file that was listed there.
pub(super) type Sample = (String, Attrs);

/// A way to the host that has been found to be of use.
pub(super) struct Stream<'a> {
    first: Courier<'a>,
    packs: bool,
    has_python: bool,
}

/// The files of a stream, and how far it has come.
struct Load<'a> {
    copier: &'a Copier<'a>,
    files: &'a [&'a Action],
    packs: bool,
    has_python: bool,
    next: Mutex<usize>,
    arrived: &'a Mutex<Vec<usize>>,
}

/// The host of an upload or a download.
fn host<'a>(from: &'a Side, to: &'a Side) -> Option<&'a Remote> {
    from.host().xor(to.host()).filter(|host| host.sftp.is_trusted())
}

fn is_new_and_small(action: &Action) -> bool {
    action.step == Step::CopyFile
        && action.existing.is_none()
        && !action.name.is_empty()
        && action.source.size < delta::WORTH_A_SHELL
}

fn room_in_archive(action: &Action) -> u64 {
    action.source.size.next_multiple_of(BLOCK as u64) + BLOCK as u64
}

fn is_many(host: &Remote, files: usize) -> bool {
    files >= if host.sftp.can_add_sessions() { MANY.0 } else { MANY.1 }
}

/// Whether there are many files to stream, and some that stand for the bytes of all.
pub(super) fn foresee(from: &Side, to: &Side, actions: &[Action]) -> (bool, Vec<Sample>) {
    let Some(host) = host(from, to) else { return (false, Vec::new()) };
    let files = Vec::from_iter(actions.iter().filter(|it| is_new_and_small(it)));
    let bytes: u64 = files.iter().map(|it| it.source.size).sum();
    let is_many = is_many(host, files.len());
    let (mut samples, mut passed) = (Vec::new(), 0);
    if pace::may_pack(host) && (is_many || bytes >= WORTH_MEASURING) {
        let all: u64 = files.iter().map(|it| room_in_archive(it)).sum();
        for file in files {
            passed += room_in_archive(file);
            if passed > all / (2 * SAMPLES as u64) * (2 * samples.len() as u64 + 1) {
                samples.push((file.name.clone(), file.source));
            }
        }
    }
    samples.truncate(SAMPLES);
    (is_many, samples)
}

/// Whether an archive of such files would gain by compression.
pub(super) async fn would_gain(from: &Side, samples: &[Sample]) -> bool {
    let mut reads = Vec::new();
    for (name, listed) in samples {
        reads.push(async move {
            let mut piece = source::start_of(&from.at(name).ok()?, *listed, SAMPLE).await.ok()?;
            piece.resize(piece.len().next_multiple_of(BLOCK) + BLOCK, 0);
            Some(pace::gains(&piece))
        });
    }
    join_all(reads).await.into_iter().flatten().filter(|gains| *gains).count() * 3 > samples.len()
}

impl<'a> Copier<'a> {
    pub(super) fn can_stream(&self, action: &Action) -> bool {
        let Some(host) = host(self.from, self.to) else { return false };
        // A file in /proc claims to be empty, and tar believes it.
        let may_lie = self.from.host().is_some() && action.source.size == 0;
        is_new_and_small(action)
            && self.is_plain(action)
            && !self.options.dry_run
            && !host.sftp.is_pinning()
            && !may_lie
            && action.mode & 0o7000 == 0
    }

    fn stream_couriers(&self) -> &Couriers {
        &self.couriers[usize::from(self.to.host().is_some())]
    }

    /// `None` where file by file is as quick, or the only way.
    pub(super) async fn open_stream(&self, files: &[&Action]) -> Result<Option<Stream<'_>>> {
        let Some(host) = host(self.from, self.to) else { return Ok(None) };
        let (is_many, gains) = (is_many(host, files.len()), self.refined.small_files_gain);
        if files.is_empty() || !(is_many || gains) {
            return Ok(None);
        }
        let open = async {
            let first = self.stream_couriers().get(host, self.meter).await?;
            let packs = async {
                let bytes = files.iter().map(|it| room_in_archive(it)).sum();
                Ok(gains
                    && host.has("gzip").await
                    && self.measure_by_shell(&first, bytes).await? < WORTH_PACKING)
            };
            let (shares_view, packs) = tokio::try_join!(biased; first.shares_view(), packs)?;
            let stream = Stream { first, packs, has_python: host.has("python3").await };
            Ok((shares_view && (is_many || packs)).then_some(stream))
        };
        Ok(if_possible(Box::pin(open).await)?.flatten())
    }

    async fn measure_by_shell(&self, courier: &Courier<'_>, bytes: u64) -> Result<u64> {
        let cross = |size: usize| async move {
            let (verb, data) = match self.to.host() {
                Some(_) => ("swallow", pace::noise(size)),
                None => ("noise", Vec::new()),
            };
            let answer = courier.ask((verb, "/", size.to_string()), data, size).await;
            answer?.map(drop).ok_or_else(|| err!(Unsupported, "the host's dd is too old"))
        };
        self.link_rate.get_or_try_init(|| pace::measure(bytes, PATIENCE, cross)).await.copied()
    }

    /// Notes the index of each of `files` that has `arrived`.
    pub(super) async fn stream(
        &self,
        Stream { first, packs, has_python }: Stream<'_>,
        files: &[&Action],
        arrived: &Mutex<Vec<usize>>,
    ) -> Result<()> {
        let (host, load) =
            (first.host, &Load { copier: self, files, packs, has_python, next: 0.into(), arrived });
        let bytes: u64 = files.iter().map(|it| room_in_archive(it)).sum();
        let others = (1..SHELLS.min(2 + (bytes >> 22) as usize)).map(|_| async move {
            let started = self.stream_couriers().get_now(host, self.meter).await;
            match started {
                Ok(courier) => load.carry(courier).await,
                // A lost link fails the first one too.
                Err(_) => Ok(()),
            }
        });
        tokio::try_join!(load.carry(first), try_join_all(Vec::from_iter(others))).map(drop)
    }
}

/// A file that the host has whole, and its hidden name.
type Landed = (usize, String);

impl Load<'_> {
    async fn carry(&self, courier: Courier<'_>) -> Result<()> {
        // One archive is on its way while the other is dealt with. What tar unpacks must get its names first.
        let is_lockstep = self.copier.to.host().is_some() && !self.has_python;
        let lanes = (0..if is_lockstep { 1 } else { 2 }).map(|_| self.lane(&courier));
        let are_sound = try_join_all(Vec::from_iter(lanes)).await?;
        if are_sound.contains(&false) { courier.close().await } else { Ok(()) }
    }

    /// Takes archives until none is left or one fails, and says whether all were sound.
    async fn lane(&self, courier: &Courier<'_>) -> Result<bool> {
        let (host, mut budget, mut landed) = (courier.host, BUDGET.0, Vec::new());
        let mut is_sound = true;
        loop {
            let batch = if is_sound { self.take(budget) } else { 0..0 };
            if batch.is_empty() && landed.is_empty() {
                break;
            }
            let (started, earlier) = (Instant::now(), std::mem::take(&mut landed));
            let exchange = async {
                if_possible(match self.copier.to {
                    _ if batch.is_empty() => Ok(true),
                    Side::Remote(_, root) if self.has_python => {
                        self.place(courier, root, batch).await
                    }
                    Side::Remote(_, root) => self.unpack(courier, root, batch, &mut landed).await,
                    Side::Local(_) => self.fetch(courier, batch).await.map(|()| true),
                })
            };
            let (has_all, are_named) = tokio::try_join!(exchange, self.name(host, &earlier))?;
            is_sound &= has_all == Some(true) && are_named;
            budget = match started.elapsed() {
                taken if taken < Duration::from_millis(400) => budget * 4,
                taken if taken < Duration::from_secs(1) => budget * 2,
                taken if taken < Duration::from_secs(4) => budget,
                _ => budget / 2,
            }
            .clamp(BUDGET.0 / 4, if self.packs { BUDGET.0 } else { BUDGET.1 });
        }
        Ok(is_sound)
    }

    fn take(&self, budget: u64) -> Range<usize> {
        let mut next = lock(&self.next);
        let (first, mut bytes, mut names) = (*next, 0, 0);
        while let Some(file) = self.files.get(*next) {
            (bytes, names) = (bytes + room_in_archive(file), names + file.name.len() + 24);
            if *next > first && (bytes > budget || names > MOST_NAMES) {
                break;
            }
            *next += 1;
        }
        first..*next
    }

    fn note_arrival(&self, index: usize) {
        self.copier.meter.add(1, self.files[index].source.size);
        lock(self.arrived).push(index);
    }

    /// Those of `batch` that lie at one end, here.
    fn members(&self, batch: Range<usize>) -> Vec<Member> {
        let token = random_hex(TOKEN_DIGITS / 2);
        let member = |index: usize| {
            let Action { name, source, mode, .. } = self.files[index];
            let ((Side::Local(here), _) | (_, Side::Local(here))) =
                (self.copier.from, self.copier.to)
            else {
                return None;
            };
            let (path, staged) = (local::below(here, name).ok()?, staged_path(name, &token));
            Some(Member { index, name: name.clone(), path, listed: *source, mode: *mode, staged })
        };
        batch.filter_map(member).collect()
    }

    /// Says whether all that was sent has got its name.
    async fn place(&self, courier: &Courier<'_>, root: &str, batch: Range<usize>) -> Result<bool> {
        let (members, packs) = (self.members(batch), self.packs);
        let Packed { members, list, data } =
            blocking(move || batch::for_python(members, packs)).await?;
        let request = ("place", root, format!("{} {list} {}", data.len(), u8::from(packs)));
        let signs = courier.ask(request, data, members.len() + 1).await?.unwrap_or_default();
        if signs.len() != members.len() + 1 {
            return Ok(false);
        }
        let placed = members.iter().zip(signs).filter(|(_, sign)| *sign == b'+');
        Ok(placed.map(|(member, _)| self.note_arrival(member.index)).count() == members.len())
    }

    /// Says whether all that was sent has `landed`.
    async fn unpack(
        &self,
        courier: &Courier<'_>,
        root: &str,
        batch: Range<usize>,
        landed: &mut Vec<Landed>,
    ) -> Result<bool> {
        let (members, packs, secret) = (self.members(batch), self.packs, courier.secret.clone());
        let Packed { members, list, data } =
            blocking(move || batch::for_tar(members, &secret, packs)).await?;
        if members.is_empty() {
            return Ok(true);
        }
        let request = ("unpack", root, format!("{list} {} {}", data.len() - list, u8::from(packs)));
        let Some(shown) = courier.ask(request, data, 64 * members.len()).await? else {
            return Ok(false);
        };
        let (sent, shown) = (members.len(), String::from_utf8_lossy(&shown).into_owned());
        for (Member { index, listed, mode, staged, .. }, line) in
            members.into_iter().zip(shown.lines())
        {
            if line == format!("{mode:o} {} {}", listed.size, listed.mtime) {
                landed.push((index, join(root, &staged)));
            }
        }
        Ok(landed.len() == sent)
    }

    /// Says whether all have got their names.
    async fn name(&self, host: &Remote, landed: &[Landed]) -> Result<bool> {
        let (root, mut are_named) = (&self.copier.to.root(), true);
        let express = host.express();
        let sftp = express.as_ref().map_or(&host.sftp, Express::session);
        let rename = |at: usize| async move {
            let (index, staged) = &landed[at];
            (*index, worked(sftp.replace(staged, &join(root, &self.files[*index].name)).await))
        };
        let renames = paced(landed.len()).map(|at| unconstrained(rename(at)));
        let mut renames = renames.buffer_unordered(self.copier.at_once(1024));
        while let Some((index, is_named)) = renames.next().await {
            match is_named? {
                true => self.note_arrival(index),
                false => are_named = false,
            }
        }
        Ok(are_named)
    }

    async fn fetch(&self, courier: &Courier<'_>, batch: Range<usize>) -> Result<()> {
        let (mut members, mut list, mut most) = (self.members(batch), Vec::new(), 1 << 20);
        members.retain(|it| archive::line(&it.name).map(|line| list.extend(line)).is_some());
        if members.is_empty() {
            return Ok(());
        }
        for Member { index, name, .. } in &members {
            // A long name takes blocks of its own.
            most += room_in_archive(self.files[*index]) as usize + 2 * BLOCK + name.len();
        }
        list.extend(courier.secret.bytes());
        let (root, packs) = (self.copier.from.root(), self.packs);
        let request = ("pack", &*root, format!("{} {}", list.len(), u8::from(packs)));
        // tar fails also where a file has changed while it was read, and does not say which.
        let Some(body) = courier.ask(request, list, most).await? else { return Ok(()) };
        let cancel = CancellationToken::new();
        let _on_drop = cancel.clone().drop_guard();
        let store = move || {
            let whole = if packs { pace::gunzip(&body, most).unwrap_or_default() } else { body };
            batch::store(&members, &whole, &cancel)
        };
        let _pause = self.copier.meter.watchdog.pause();
        blocking(store).await.into_iter().for_each(|index| self.note_arrival(index));
        Ok(())
    }
}
