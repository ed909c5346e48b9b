//! Retention, expiry and idle closing. It all goes through the same commits as a publish, so every
//! node may sweep.
//!
//! The streams that are due are swept a page at a time, side by side, so that they share their
//! reads and commits. A stream that is slow, or stays due because it is damaged, is left behind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::hub::commit::{Cut, Op, Proof, Sweep};
use crate::hub::config::Clock;
use crate::hub::node::Node;
use crate::hub::stored::{MaybeState, StreamState, search};
use crate::store::{StoreError, Trim};
use crate::vocabulary::{Error, Seq, Settings, StreamId, Timestamp};

const LONG_OVERDUE_MILLIS: i64 = 12 * 3600 * 1000;
/// Freeing records can wait for a later round, and must not keep other sweeps from starting.
const TRIM_PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_TICK: Duration = Duration::from_secs(1);
const CALLS_AT_ONCE: usize = 8;
/// A page's streams share a commit, which publishes may have to wait for.
const PAGE_STREAMS: usize = 250;
/// How long the next page waits for a page's last sweeps.
const PAGE_PATIENCE: Duration = Duration::from_millis(500);
const MAX_SWEEPS: usize = 4000;
/// The most streams that one call asks for. Those that are left behind come first in its answer.
const MAX_DUE: usize = 50_000;
const DAMAGED_REST: Duration = Duration::from_secs(5);
/// The streams of a page share these calls, so that a long trim does not hold up the others.
const TRIMS_PER_PAGE: usize = 256;
const MAX_TRIMS_PER_STREAM: usize = 8;
/// How long writers get to be heard again after an outage: more than their longest backoff.
const GRACE: Duration = Duration::from_secs(5);

struct Sweeper {
    /// The newest page.
    page: Page,
    tick: Duration,
    /// Each with the number of its page.
    sweeps: JoinSet<(u64, Result<Swept, Error>, StreamId)>,
    /// The streams to pass over: those that rest until a time, and those that are being swept.
    passed_over: HashMap<StreamId, Option<Instant>>,
    /// Whether the last sweeps to end met an outage, and none of them got through.
    has_failed: bool,
    grace_until: Instant,
    /// Whether a stream has more records to free.
    is_trimming: bool,
}

pub(super) async fn sweep_forever(node: Arc<Node>) {
    let tick = node.config.poll_interval.min(LONGEST_TICK);
    let mut has_failed = false;
    while wait_until_credible(&node).await.is_err() {
        has_failed = true;
        sleep(tick).await;
    }
    let page = Page {
        number: 0,
        node: Arc::clone(&node),
        searches: Arc::new(Semaphore::new(CALLS_AT_ONCE)),
        trims: Arc::new(Semaphore::new(CALLS_AT_ONCE)),
        trims_per_stream: 0,
        may_close_idle: true,
        is_behind: false,
    };
    let mut sweeper = Sweeper {
        page,
        tick,
        sweeps: JoinSet::new(),
        passed_over: HashMap::new(),
        has_failed,
        grace_until: Instant::now(),
        is_trimming: false,
    };
    loop {
        if !std::mem::take(&mut sweeper.is_trimming) {
            // Jittered, so that nodes which started together do not sweep in step.
            let pause = tick.mul_f64(0.75 + fastrand::f64() / 4.0);
            if timeout(pause, node.sweep_now.notified()).await.is_ok() {
                sweeper.passed_over.retain(|_, rest| rest.is_none());
            }
        }
        sweeper.round().await;
    }
}

/// Work that is long overdue at the start means that no node has run for that long, or else that
/// the clock is ahead. If the store has no clock to say which, NTP and operators get some time.
async fn wait_until_credible(node: &Node) -> Result<(), StoreError> {
    if !node.config.time.is_checkable() || node.store.check_clock(&node.config.time).await? {
        return Ok(());
    }
    let now = node.now();
    let long_ago = Timestamp::from_millis(now.as_millis() - LONG_OVERDUE_MILLIS);
    if !node.store.due(long_ago, 1).await?.is_empty() {
        tracing::warn!(%now, "retention is long overdue, and resumes in 5 minutes; check the clock");
        let _ = timeout(Clock::SETTLING_TIME, node.sweep_now.notified()).await;
    }
    Ok(())
}

impl Sweeper {
    /// Sweeps what is due now. Busy streams fall due again at once, and wait for the next round.
    async fn round(&mut self) {
        let due_by = self.page.node.now();
        self.collect(0, due_by).await;
        let now = Instant::now();
        (self.passed_over).retain(|_, rest| rest.is_none_or(|until| now < until));
        self.passed_over.shrink_to(PAGE_STREAMS);
        while self.sweep_page(due_by).await && !self.has_failed {}
    }

    /// Sweeps the streams that have been due longest, and says whether there may be more.
    async fn sweep_page(&mut self, due_by: Timestamp) -> bool {
        tokio::task::yield_now().await;
        let limit = (PAGE_STREAMS + self.passed_over.len()).min(MAX_DUE);
        let Ok(mut due) = self.page.node.store.due(due_by, limit).await else {
            self.has_failed = true;
            return false;
        };
        if std::mem::take(&mut self.has_failed) {
            self.grace_until = Instant::now() + GRACE;
        }
        due.retain(|id| !self.passed_over.contains_key(id));
        due.truncate(PAGE_STREAMS.min(MAX_SWEEPS - self.sweeps.len()));
        let count = due.len();
        self.page.number += 1;
        self.page.trims_per_stream = (TRIMS_PER_PAGE / count.max(1)).clamp(1, MAX_TRIMS_PER_STREAM);
        self.page.may_close_idle = Instant::now() >= self.grace_until;
        self.page.is_behind = count == PAGE_STREAMS;
        for id in due {
            self.passed_over.insert(id.clone(), None);
            let page = self.page.clone();
            (self.sweeps).spawn(async move { (page.number, page.sweep(&id).await, id) });
        }
        self.collect(count, due_by).await;
        self.page.is_behind
    }

    /// Takes in the sweeps that have ended, and waits a while for `awaited` of the newest page.
    async fn collect(&mut self, mut awaited: usize, due_by: Timestamp) {
        let deadline = Instant::now() + PAGE_PATIENCE;
        let mut has_succeeded = false;
        let mut met_outage = false;
        loop {
            let ended = match awaited {
                0 => self.sweeps.try_join_next(),
                _ => (timeout_at(deadline, self.sweeps.join_next()).await).unwrap_or(None),
            };
            let Some(Ok((page, swept, id))) = ended else {
                break;
            };
            awaited = awaited.saturating_sub(usize::from(page == self.page.number));
            has_succeeded |= swept.is_ok();
            met_outage |=
                (swept.as_ref()).is_err_and(|it| it.is_retryable() && it.damage().is_none());
            self.is_trimming |= matches!(swept, Ok(Swept::Trimming));
            // Failures are logged where they happen.
            let rest = match swept {
                Ok(Swept::Trimming) => Duration::ZERO,
                Ok(Swept::DueAt(time)) if time.is_none_or(|time| time > due_by) => Duration::ZERO,
                Err(error) if error.damage().is_some() => DAMAGED_REST,
                _ => self.tick / 2,
            };
            match rest.is_zero() {
                true => self.passed_over.remove(&id),
                false => self.passed_over.insert(id, Some(Instant::now() + rest)),
            };
        }
        self.has_failed |= met_outage && !has_succeeded;
    }
}

/// What the sweeps of one page share, and what they may do.
#[derive(Clone)]
struct Page {
    number: u64,
    node: Arc<Node>,
    /// These bound the calls that are for a single stream, which leaves the store to others.
    searches: Arc<Semaphore>,
    trims: Arc<Semaphore>,
    trims_per_stream: usize,
    may_close_idle: bool,
    /// More streams are due. What readers can see comes first then, and freeing records second.
    is_behind: bool,
}

enum Swept {
    /// When it is due again, if ever.
    DueAt(Option<Timestamp>),
    Trimming,
    Missing,
}

type Retention = Option<(Cut, Settings)>;

impl Page {
    /// Applies the stream's settings, and then frees the records that have gone.
    async fn sweep(&self, id: &StreamId) -> Result<Swept, Error> {
        let (Some(found), _) = self.node.committer.change(id, Op::Look).await? else {
            return Ok(Swept::Missing);
        };
        let was_unfreed = found.has_unfreed_records();
        let mut state = Some(Arc::clone(&found));
        if !(found.deleted && was_unfreed) {
            match self.apply_settings(id, &found).await {
                Ok(applied) => state = applied,
                // A full store may refuse even this change. Freeing the old floor's records makes room.
                Err(_) if was_unfreed => {}
                Err(error) => return Err(error),
            }
        }
        if let Some(stream) = state.as_ref().filter(|it| it.has_unfreed_records())
            && (was_unfreed || !self.is_behind)
        {
            if self.free(id).await? == Trim::More {
                // This puts it behind the other streams that are due.
                self.submit(id, stream, 0, None).await?;
                return Ok(Swept::Trimming);
            }
            state = self.submit(id, stream, stream.floor, None).await?;
        }
        let config = &self.node.config;
        let due_at =
            state.and_then(|it| it.next_due(config.tombstone_ttl_of(id), config.time.now()));
        Ok(Swept::DueAt(due_at))
    }

    async fn apply_settings(&self, id: &StreamId, old: &StreamState) -> Result<MaybeState, Error> {
        // Expiry and idle closing go ahead even if the batches cannot be searched.
        let mut cut = self.cut(id, old, Proof::Version(old.version)).await;
        let found = cut.as_mut().ok().and_then(Option::take);
        let state = self.submit(id, old, 0, found).await?;
        cut?;
        // A new mark means that the stream has changed meanwhile, and the cut was not applied.
        if let Some(marked) = &state
            && let Some(mark) = marked.blob.cut_mark
            && Some(mark) != old.blob.cut_mark
            && let Some(cut) = self.cut(id, marked, Proof::Mark(mark)).await?
        {
            return self.submit(id, marked, 0, Some(cut)).await;
        }
        Ok(state)
    }

    /// Where the floor should be now, if retention moves it.
    async fn cut(&self, id: &StreamId, old: &StreamState, by: Proof) -> Result<Retention, Error> {
        let now = self.node.config.time.now();
        let outgrows = |info| old.outgrows(info, now);
        if !old.blob.oldest.is_some_and(outgrows) {
            return Ok(None);
        }
        let _permit = self.searches.acquire().await;
        let settings = old.blob.settings.clone();
        let boundary = search(&self.node.store, id, old, settings.max_batches(), outgrows).await?;
        Ok(Some((Cut::new(by, old, &boundary), settings)))
    }

    async fn free(&self, id: &StreamId) -> Result<Trim, Error> {
        let Ok(_permit) = timeout(TRIM_PATIENCE, self.trims.acquire()).await else {
            return Ok(Trim::More);
        };
        for _ in 0..self.trims_per_stream {
            if self.node.store.trim(id).await? == Trim::Done {
                return Ok(Trim::Done);
            }
        }
        Ok(Trim::More)
    }

    async fn submit(
        &self,
        id: &StreamId,
        stream: &StreamState,
        freed: Seq,
        cut: Retention,
    ) -> Result<MaybeState, Error> {
        let sweep = Op::Sweep(Sweep {
            incarnation: stream.blob.incarnation,
            freed,
            cut,
            may_close_idle: self.may_close_idle,
        });
        Ok(self.node.committer.change(id, sweep).await?.0)
    }
}
