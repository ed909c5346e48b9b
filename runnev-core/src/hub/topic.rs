//! What this node holds for a stream while someone reads or writes it. All of it is a hint.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;

use super::loader::Wants;
use super::runs::Runs;
use super::snapshot::Found;
use super::turn::Turn;
use super::waiters::Waiters;
use crate::vocabulary::{Seq, StreamId};

/// A moment in this process, only for putting store calls in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(u64);

impl Moment {
    pub(super) fn now() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::SeqCst))
    }
}

pub(super) struct Topic {
    pub(super) id: StreamId,
    runtime: Handle,
    inner: Mutex<TopicState>,
}

#[derive(Default)]
pub(super) struct TopicState {
    /// The newest state that was seen.
    pub(super) found: Found,
    learned_at: Moment,
    /// When the latest call began that found the stream missing.
    missing_at: Moment,
    /// Whether a commit may be planned on `found` without asking the store first.
    pub(super) is_plannable: bool,
    pub(super) rollbacks: Rollbacks,
    pub(super) runs: Runs,
    pub(super) waiters: Waiters,
    pub(super) wants: Wants,
    pub(super) turn: Turn,
    /// For how many more rounds of housekeeping it is kept unused, and its cache unread.
    pub(super) keep_rounds: u8,
    pub(super) cache_rounds: u8,
}

/// The times that the store was seen to forget commits, as after a failover. New batches may take
/// the old numbers before a reader has looked, so the head alone would not tell it.
#[derive(Clone, Copy, Default)]
pub(super) struct Rollbacks {
    pub(super) count: u32,
    kept_through: Seq,
}

impl Rollbacks {
    /// Whether batch `seq` may have been undone since there were `count` of them.
    pub(super) fn undid(self, seq: Seq, count: u32) -> bool {
        match self.count.wrapping_sub(count) {
            0 => false,
            1 => seq > self.kept_through,
            _ => seq > 0,
        }
    }
}

impl Topic {
    pub(super) fn new(id: StreamId, runtime: Handle) -> Self {
        Self {
            id,
            runtime,
            inner: Mutex::default(),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, TopicState> {
        self.inner.lock()
    }

    /// Takes in what a store call that began at `began` found, and tells the readers if it is news.
    pub(super) fn observe(self: &Arc<Self>, found: &Found, began: Moment) {
        let is_news = self.lock().learn(found, began);
        if is_news {
            self.wake();
        }
    }

    pub(super) fn wake(self: &Arc<Self>) {
        let is_mine = self.lock().waiters.begin_lap();
        if is_mine && self.wake_some() {
            let topic = Arc::clone(self);
            self.runtime.spawn(async move {
                tokio::task::yield_now().await;
                while topic.wake_some() {
                    tokio::task::yield_now().await;
                }
            });
        }
    }

    fn wake_some(&self) -> bool {
        let (wakers, goes_on) = self.lock().waiters.take_some();
        wakers.into_iter().for_each(Waker::wake);
        goes_on
    }
}

impl TopicState {
    pub(super) fn version(&self) -> Option<i64> {
        self.found.as_ref().map(|stream| stream.version)
    }

    /// Says whether `found` replaced what was known.
    pub(super) fn learn(&mut self, found: &Found, began: Moment) -> bool {
        self.is_plannable = true;
        match found {
            None => self.missing_at = self.missing_at.max(began),
            // "Missing" is no news to a new topic, so `learned_at` would let this slow answer bring
            // a forgotten tombstone back. Only tombstones are held back: a first commit often
            // overlaps such a read, and its readers would have to wait for the poll.
            Some(stream) if stream.deleted && self.found.is_none() && began < self.missing_at => {
                return false;
            }
            Some(_) => {}
        }
        if self.version() == found.as_ref().map(|stream| stream.version) {
            return false;
        }
        let rank = |found: &Found| found.as_ref().map(|stream| stream.rank());
        // Ranks begin anew when a stream is forgotten or wiped, so they order only one incarnation.
        let is_later = self.is_incarnation_of(found) && rank(found) > rank(&self.found);
        // Calls overlap, so any other state may be just a slow answer. But not if its call began
        // after the known state was seen: then the stream was made again, or the store restored.
        if !is_later && began < self.learned_at {
            return false;
        }
        if let Some(stream) = found
            && !is_later
            && self.is_incarnation_of(found)
        {
            self.rollbacks.count = self.rollbacks.count.wrapping_add(1);
            // If it has been published to since, nothing says where the two logs parted.
            let has_grown = self.found.as_ref().is_some_and(|known| {
                stream.head > known.head || stream.ledger.published_at > known.ledger.published_at
            });
            self.rollbacks.kept_through = if has_grown { 0 } else { stream.head };
        }
        match found {
            Some(stream) if is_later => self.runs.drop_through(stream.floor),
            _ => self.runs = Runs::default(),
        }
        self.found.clone_from(found);
        self.learned_at = Moment::now();
        true
    }

    /// Whether batches that were seen together with `found` belong in this cache.
    pub(super) fn is_incarnation_of(&self, found: &Found) -> bool {
        incarnation(&self.found) == incarnation(found)
    }
}

pub(super) fn incarnation(found: &Found) -> Option<u64> {
    found.as_ref().map(|stream| stream.ledger.incarnation)
}
