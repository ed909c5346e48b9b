//! A stream's state with its blob decoded, and what follows from it.

use std::sync::Arc;
use std::time::Duration;

use super::ledger::{Ledger, Mark, corrupt};
use crate::resume::Bounds;
use crate::store::{State, StoreError};
use crate::vocabulary::{End, EndReason, Error, MAX_SEQ, Seq, Settings, Timestamp};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Snapshot {
    pub(super) version: i64,
    pub(super) head: Seq,
    pub(super) floor: Seq,
    pub(super) deleted: bool,
    pub(super) due_at: Option<Timestamp>,
    pub(super) ledger: Ledger,
}

/// A stream as the store had it at some moment: `None` if it was missing.
pub(super) type Found = Option<Arc<Snapshot>>;

pub(super) fn decode(state: Option<State>) -> Result<Found, StoreError> {
    state
        .map(|state| Snapshot::decode(&state).map(Arc::new))
        .transpose()
}

/// The stream, unless it is missing or deleted.
pub(super) fn existing(found: Found) -> Result<Arc<Snapshot>, Error> {
    match found {
        None => Err(Error::stream_not_found()),
        Some(stream) if stream.deleted => Err(Error::stream_deleted()),
        Some(stream) => Ok(stream),
    }
}

pub(super) fn bounds(found: &Found) -> Bounds {
    found
        .as_ref()
        .map_or_else(Bounds::default, |stream| Bounds {
            first: stream.ledger.first,
            floor: stream.floor,
            head: stream.head,
        })
}

impl Snapshot {
    pub(super) fn decode(state: &State) -> Result<Self, StoreError> {
        let State {
            version,
            head,
            floor,
            deleted,
            due_at,
            ref blob,
        } = *state;
        let ledger = Ledger::decode(blob)?;
        let first = ledger.first;
        if floor.max(first) > head || head > MAX_SEQ {
            return Err(corrupt(format!(
                "a stream has the first batch {first}, the floor {floor} and the head {head}"
            )));
        }
        Ok(Self {
            version,
            head,
            floor,
            deleted,
            due_at,
            ledger,
        })
    }

    pub(super) fn encode(&self) -> State {
        let Self {
            version,
            head,
            floor,
            deleted,
            due_at,
            ref ledger,
        } = *self;
        State {
            version,
            head,
            floor,
            deleted,
            due_at,
            blob: ledger.encode(),
        }
    }

    /// Orders the states of one stream. A store may raise the floor without the hub.
    pub(super) fn rank(&self) -> (u64, Seq) {
        (self.ledger.revision, self.floor)
    }

    /// How the stream has ended, if it has.
    pub(super) fn end(&self) -> Option<End> {
        let (reason, note) = match &self.ledger.closing {
            _ if self.deleted => (EndReason::Deleted, None),
            Some(closing) if closing.abandoned => (EndReason::Abandoned, closing.note.clone()),
            Some(closing) => (EndReason::Closed, closing.note.clone()),
            None => return None,
        };
        Some(End {
            reason,
            cursor: self.head,
            note,
        })
    }

    pub(super) fn is_closed(&self) -> bool {
        self.ledger.closing.is_some()
    }

    /// The oldest batch that is kept, if the ledger knows it.
    pub(super) fn oldest(&self) -> Option<Mark> {
        self.ledger.oldest.filter(|mark| mark.seq > self.floor)
    }

    pub(super) fn updated_at(&self) -> Timestamp {
        let has_batch = self.head > self.ledger.inherited_head.unwrap_or(0);
        let Ledger {
            published_at,
            created_at,
            ..
        } = self.ledger;
        Timestamp::from_millis(if has_batch { published_at } else { created_at })
    }

    fn changed_at(&self) -> Timestamp {
        self.updated_at()
            .max(Timestamp::from_millis(self.ledger.managed_at))
    }

    /// When the stream's time to live is up.
    pub(super) fn expires_at(&self, settings: &Settings) -> Option<Timestamp> {
        settings.ttl().map(|ttl| self.changed_at().plus(ttl))
    }

    /// When its producer will have been silent for too long.
    pub(super) fn idle_at(&self, settings: &Settings) -> Option<Timestamp> {
        let heard_at = self
            .changed_at()
            .max(Timestamp::from_millis(self.ledger.writer_seen_at));
        settings
            .close_after_idle()
            .filter(|_| !self.is_closed())
            .map(|idle| heard_at.plus(idle))
    }

    /// When its tombstone may go.
    pub(super) fn forgotten_at(&self, tombstone_ttl: Option<Duration>) -> Option<Timestamp> {
        tombstone_ttl
            .filter(|_| self.deleted)
            .map(|ttl| self.changed_at().plus(ttl))
    }

    /// Whether retention takes the batch at `mark`, and so every batch before it.
    pub(super) fn outgrows(&self, mark: Mark, settings: &Settings, now: Timestamp) -> bool {
        let total = self.ledger.total;
        settings
            .max_batches()
            .is_some_and(|max| total.batches_since(mark.before) > max)
            || settings
                .max_bytes()
                .is_some_and(|max| total.bytes_since(mark.before) > max)
            || settings
                .max_age()
                .is_some_and(|age| mark.ts().plus(age) <= now)
    }

    /// When the sweeper next has work here. Work that is overdue queues up as of `now`, so that
    /// one long trim takes turns with the other streams.
    pub(super) fn next_due(
        &self,
        now: Timestamp,
        tombstone_ttl: Option<Duration>,
    ) -> Option<Timestamp> {
        let settings = self.ledger.settings();
        let oldest = self.ledger.oldest.filter(|_| self.floor < self.head);
        let is_outgrown = oldest.is_some_and(|mark| self.outgrows(mark, &settings, now));
        let times = [
            (is_outgrown || self.ledger.freed < self.floor).then_some(now),
            oldest
                .zip(settings.max_age())
                .map(|(mark, age)| mark.ts().plus(age)),
            self.expires_at(&settings),
            self.idle_at(&settings),
            self.forgotten_at(tombstone_ttl),
            // Only a node of a later release can tell when those fall due, so it must get to look.
            self.ledger
                .has_unknown_settings()
                .then(|| now.plus(Duration::from_secs(1))),
        ];
        times.into_iter().flatten().min().map(|time| time.max(now))
    }
}
