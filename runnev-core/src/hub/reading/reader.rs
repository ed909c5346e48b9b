//! A reader is a cursor: it takes what lies after it, and then waits to hear of more.
//!
//! There is no queue for each reader and no hand-over from replay to live. So a slow one costs no
//! memory and loses nothing, and a wake-up that is lost or repeated costs only time.
//!
//! A reader keeps the time of its last batch, and takes a chunk only if that chunk follows a batch
//! with the same time. That is how it notices a store that went back and reused the numbers.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Sleep;

use super::checks;
use super::step::{Delivery, Scanned, Step};
use crate::hub::budget::Owner;
use crate::hub::cache::{
    CHUNK_BYTES, Cache, CachedStream, Chunk, Lookup, Tick, WaiterKey, head_of,
};
use crate::hub::gate::Turn;
use crate::hub::metrics;
use crate::hub::stored::{self, MaybeState, incarnation, read_error};
use crate::resume::Position;
use crate::vocabulary::{Checkpoint, End, Error, Filter, Gap, GapReason, Timestamp};

pub(crate) struct Reader {
    pub(crate) cache: Arc<Cache>,
    pub(crate) stream: Arc<CachedStream>,
    /// Whom its reads are charged to.
    pub(crate) owner: Owner,
    key: WaiterKey,
    position: Position,
    /// A gap that it has jumped and not reported yet, and where it stood before. The report waits
    /// until the time of the new position is known, so that the client can resume with a check.
    unreported: Option<Box<(Gap, Position)>>,
    /// A later batch that the log must still have when the reader gets there.
    expected: Option<Box<Checkpoint>>,
    incarnation: Option<u64>,
    /// It takes only chunks that were in the store at this time or later.
    trusts_since: Tick,
    /// It has checked its position against the rollbacks that were seen up to this time.
    checked_at: Tick,
    /// When the stream's cache had last been emptied, as of its last step.
    cleared_at: Tick,
    /// Whether the client named its start, and so needs no answer to know where it is.
    is_start_named: bool,
    /// Whether a cached chunk did not follow its position, and it is asking the store which is right.
    is_rechecking: bool,
    /// Whether it has reached the head, and has not fallen far behind since.
    pub(crate) is_live: bool,
    has_reported_damage: bool,
    /// Runs after a failure.
    pause: Option<Pin<Box<Sleep>>>,
}

impl Reader {
    /// From here on the node follows the stream. [`Reader::start_at`] must come before a step.
    pub(super) fn new(cache: Arc<Cache>, stream: Arc<CachedStream>, owner: Owner) -> Self {
        Self {
            key: stream.add_reader(),
            cache,
            stream,
            owner,
            position: Position::after(0),
            unreported: None,
            expected: None,
            incarnation: None,
            trusts_since: Tick::default(),
            checked_at: Tick::default(),
            cleared_at: Tick::default(),
            is_start_named: false,
            is_rechecking: false,
            is_live: false,
            has_reported_damage: false,
            pause: None,
        }
    }

    /// `state` is the fresh state that the start is worked out from.
    pub(super) fn follow(&mut self, state: &MaybeState) {
        self.incarnation = incarnation(state);
        self.trusts_since = self.stream.doubted_at();
        self.checked_at = Tick::now();
    }

    pub(super) fn start_at(&mut self, position: Position, is_named: bool, gap: Option<Gap>) {
        self.position = position;
        self.is_start_named = is_named;
        if let Some(gap) = gap {
            self.jump(gap);
        }
    }

    /// Makes it report a gap if the log turns out to have lost the later batch at `checkpoint`.
    pub(crate) fn expect(&mut self, checkpoint: Checkpoint) {
        self.expected = Some(Box::new(checkpoint));
    }

    /// How far the steps so far have brought the client. It never lies past an unreported gap.
    pub(crate) fn position(&self) -> Position {
        let unreported = self.unreported.as_deref();
        unreported.map_or(self.position, |(_, before)| *before)
    }

    /// Moves it to the end of the batches that were taken from its last step.
    pub(crate) fn advance(&mut self, position: impl Into<Position>) {
        self.position = position.into();
    }

    /// Whether events were erased, or the log replaced, since its last step.
    pub(crate) fn is_last_step_outdated(&self) -> bool {
        self.stream.cleared_at() > self.cleared_at
    }

    /// Whether all that is left is the stream's end.
    pub(super) fn is_at_end(&mut self) -> bool {
        matches!(self.look(None, None), Some(Step::End(_))) && self.unreported.is_none()
    }

    /// Checks the position against the log, which may take a read, and gives the time of the next
    /// batch. Afterwards [`Reader::take_gap`] has any gap. It fails only if the client cannot do
    /// without: one that goes on where it was can wait for the store, and is checked then.
    pub(crate) async fn check(&mut self) -> Result<Check, Error> {
        let mut loaded = None;
        loop {
            if let Some(check) = self.check_with(loaded) {
                return Ok(check);
            }
            let may_wait = self.is_start_named && self.unreported.is_none();
            loaded = match self.load().await {
                Ok(loaded) => loaded.map(|(chunk, _)| chunk),
                Err(error) if may_wait || error.damage().is_some() => return Ok(Check::Unknown),
                Err(error) => return Err(error),
            };
        }
    }

    /// [`Reader::check`], if that needs no read.
    pub(crate) fn check_with(&mut self, loaded: Option<Arc<Chunk>>) -> Option<Check> {
        Some(match self.look(loaded, None)? {
            Step::Batches(Delivery { chunk, from, .. }) => {
                Check::Behind(chunk.seq_and_time(from).1)
            }
            _ => Check::UpToDate,
        })
    }

    /// The gap that it has jumped, which the caller must now report.
    pub(crate) fn take_gap(&mut self) -> Option<Gap> {
        let (gap, _) = *self.unreported.take()?;
        metrics::gap(gap.reason);
        Some(Gap {
            resumed_after_ts: self.position.ts(),
            ..gap
        })
    }

    /// The next step, or `None` if that takes a read: then call [`Reader::next`] in a task that
    /// cannot stall. After [`Step::Idle`], `cx` is woken at the next change, or when the hub drains.
    pub(crate) fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Option<Step>> {
        if let Some(step) = self.look(None, Some(cx.waker())) {
            if matches!(step, Step::Batches(_)) {
                self.cache.hits.increment(1);
            }
            return Poll::Ready(Some(self.report(step)));
        }
        if let Some(pause) = &mut self.pause {
            ready!(pause.poll_unpin(cx));
            self.pause = None;
        }
        match self.is_live && self.stream.awaits_live_load() {
            true => Poll::Pending,
            false => Poll::Ready(None),
        }
    }

    /// The next step, read from the store if need be. Batches come with a turn at the gate. It never
    /// waits for a publish.
    pub(crate) async fn next(&mut self) -> Step<(Delivery, Turn)> {
        match self.try_next().await {
            Ok(step) => step,
            Err(error) => {
                let pause = Duration::from_millis(fastrand::u64(250..=1000));
                self.pause = Some(Box::pin(tokio::time::sleep(pause)));
                self.report(Step::Failed(error))
            }
        }
    }

    async fn try_next(&mut self) -> Result<Step<(Delivery, Turn)>, Error> {
        let mut loaded = None;
        let mut turn = None;
        loop {
            let is_hit = loaded.is_none();
            let Some(step) = self.look(loaded.take(), None) else {
                drop(turn.take());
                (loaded, turn) = self.load().await?.unzip();
                continue;
            };
            match (self.report(step).into_batches(), turn.take()) {
                (Err(other), _) => return Ok(other),
                (Ok(delivery), Some(turn)) => {
                    self.cache.hits.increment(is_hit.into());
                    return Ok(Step::Batches((delivery, turn)));
                }
                // Holding the chunk meanwhile would keep it in memory after the cache has dropped it.
                (Ok(delivery), None) => drop(delivery),
            }
            turn = Some(self.cache.gate.turn(&self.owner).await?);
        }
    }

    /// [`Reader::next`], with the batches filtered.
    pub(crate) async fn scan(&mut self, filter: &Arc<Filter>) -> Step<Vec<Scanned>> {
        let (delivery, mut turn) = match self.next().await.into_batches() {
            Ok(batches) => batches,
            Err(other) => return other,
        };
        let cost = delivery.cost_of_scan(filter);
        let filter = Arc::clone(filter);
        let cache = Arc::clone(&self.cache);
        let scanned = turn.run(cost, move || delivery.scan(&filter, &cache));
        scanned.await.map_or_else(Step::Failed, Step::Batches)
    }

    /// Waits until there is more than [`Step::Idle`]. It is also woken when the hub drains.
    pub(crate) fn poll_changed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match self.look(None, Some(cx.waker())) {
            Some(Step::Idle) if self.unreported.is_none() => Poll::Pending,
            _ => Poll::Ready(()),
        }
    }

    /// Waits for the stream's end without reading its batches.
    pub(crate) fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        let state = self.stream.watch(self.key, cx.waker());
        let end = checks::deletion(&state, self.position, self.incarnation);
        if let Some(end) = end.or_else(|| state.as_ref()?.end()) {
            return Poll::Ready(end);
        }
        self.incarnation = incarnation(&state);
        Poll::Pending
    }

    async fn load(&self) -> Result<Option<(Arc<Chunk>, Turn)>, Error> {
        let replaying_for = (!self.is_live).then_some(&self.owner);
        let (position, since) = (self.position, self.trusts_since);
        // Boxed, since a crowd's jobs mostly find their chunk in the cache.
        Box::pin(
            self.cache
                .load(&self.stream, position, since, replaying_for),
        )
        .await
    }

    /// A gap goes before whatever lies behind it, and damage is told only once.
    fn report<T>(&mut self, step: Step<T>) -> Step<T> {
        let is_outage = matches!(&step, Step::Failed(error) if error.damage().is_none());
        if !is_outage && let Some(gap) = self.take_gap() {
            return Step::Gap(gap);
        }
        match step {
            Step::Failed(error) if !is_outage && !self.has_reported_damage => {
                self.has_reported_damage = true;
                error.damage().inspect(|&damage| metrics::damage(damage));
                Step::Damaged(error)
            }
            other => other,
        }
    }

    /// Finds what comes next, and jumps any gap on the way. `None` if that is not cached.
    fn look(&mut self, mut loaded: Option<Arc<Chunk>>, waker: Option<&Waker>) -> Option<Step> {
        loop {
            let cursor = self.position.cursor();
            let mut seen = (self.stream).look(self.key, cursor, self.trusts_since, waker);
            // A chunk that was loaded before the cache was emptied may have events that are erased.
            loaded.take_if(|_| seen.cleared_at > self.cleared_at);
            self.cleared_at = seen.cleared_at;
            if let Some(end) = checks::deletion(&seen.state, self.position, self.incarnation) {
                return Some(Step::End(end));
            }
            let gap = checks::gap(&seen, self.position, self.incarnation, self.checked_at);
            let gap = match gap {
                Some(gap) => gap,
                None => {
                    self.incarnation = incarnation(&seen.state);
                    self.checked_at = seen.rollback.at;
                    let chunk = loaded.take().or(seen.chunk.take());
                    match self.step_in(chunk, &seen)? {
                        Step::Gap(gap) => gap,
                        step => return Some(step),
                    }
                }
            };
            // One gap at a time, except that `skipped` gives way to one that covers what it skipped.
            let is_covered =
                |held: &Gap| held.reason == GapReason::Skipped && gap.reason != GapReason::Rejected;
            if (self.unreported.as_ref()).is_some_and(|held| !is_covered(&held.0)) {
                return Some(Step::Idle);
            }
            // Otherwise cached chunks of a lost log would lead it to the same gap again.
            self.trusts_since = self.trusts_since.max(self.stream.doubted_at());
            self.incarnation = incarnation(&seen.state);
            self.checked_at = seen.rollback.at;
            loaded = None;
            self.jump(gap);
        }
    }

    /// The step for a position that the stream's state alone shows no gap for.
    fn step_in(&mut self, chunk: Option<Arc<Chunk>>, seen: &Lookup) -> Option<Step> {
        let head = head_of(&seen.state);
        let floor = stored::bounds(&seen.state).floor;
        let ahead = Step::Gap(self.position.jump(GapReason::Ahead, floor));
        let expected = self.expected.as_deref().copied();
        if expected.is_some_and(|it| it.seq() > head.seq()) {
            return Some(ahead);
        }
        if self.position.cursor() >= head.seq() {
            self.position = head.into();
            self.is_live = true;
            return Some(self.at_head(seen));
        }
        let chunk = chunk?;
        if !chunk.follows(self.position) {
            // Either the reader or the chunk is of a lost log. Only a new read can tell.
            if !std::mem::replace(&mut self.is_rechecking, true) {
                self.trusts_since = Tick::now();
                return None;
            }
            return Some(ahead);
        }
        if let Some(expected) = expected.filter(|it| it.seq() <= chunk.last.seq()) {
            if chunk.time_of(expected.seq()) != expected.ts() {
                return Some(ahead);
            }
            self.expected = None;
        }
        let ts = chunk.time_of(self.position.seq()).or(self.position.ts());
        self.position = self.position.at(ts);
        self.is_rechecking = false;
        self.has_reported_damage = false;
        if chunk.is_rejected {
            let after = chunk.last.seq();
            return Some(Step::Gap(self.position.jump(GapReason::Rejected, after)));
        }
        self.is_live &= chunk.bytes() < CHUNK_BYTES / 2;
        self.cache.touch(&chunk);
        Some(Step::Batches(Delivery {
            from: chunk.view.index_after(self.position.cursor()),
            after: self.position,
            chunk,
        }))
    }

    fn at_head(&mut self, seen: &Lookup) -> Step {
        if let Some(end) = seen.state.as_ref().and_then(|state| state.end()) {
            return Step::End(end);
        }
        self.has_reported_damage &= seen.damage.is_some();
        match seen.damage.clone().filter(|_| !self.has_reported_damage) {
            Some(error) => Step::Failed(read_error(error)),
            None => Step::Idle,
        }
    }

    fn jump(&mut self, gap: Gap) {
        let before = self.position();
        self.position = Position::after(gap.resumed_after);
        self.unreported = Some(Box::new((gap, before)));
        self.expected = None;
        self.is_rechecking = false;
        self.has_reported_damage = false;
        self.pause = None;
    }
}

/// What [`Reader::check`] found.
#[derive(Clone, Copy)]
pub(crate) enum Check {
    UpToDate,
    /// The first batch that the reader has not had is of this time.
    Behind(Timestamp),
    /// The store failed, or that batch is damaged.
    Unknown,
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stream.remove_reader(self.key);
    }
}
