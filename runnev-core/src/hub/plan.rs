//! Turns one stream's waiting requests into their verdicts and at most one change. No I/O.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use super::config::Config;
use super::ledger::{Closing, Mark};
use super::op::{Done, Draft, Op, Sweep};
use super::snapshot::{Found, Snapshot};
use crate::sequencer::Next;
use crate::store::{Change, Record};
use crate::vocabulary::{Error, ErrorKind, MAX_SEQ, Receipt, Seq, Settings, StreamId, Timestamp};

/// The verdicts hold only once the change is applied or, without one, if the state was fresh.
pub(super) struct Planner<'a> {
    config: &'a Config,
    id: &'a StreamId,
    clock: SystemTime,
    now: Timestamp,
    before: Option<&'a Snapshot>,
    stream: Option<Snapshot>,
    keyed: HashMap<String, Record>,
    records: Vec<Record>,
    receipts: Vec<i64>,
    swept: bool,
}

impl<'a> Planner<'a> {
    /// `keyed` has what the store found under the requests' idempotency keys.
    pub(super) fn new(
        config: &'a Config,
        id: &'a StreamId,
        before: Option<&'a Snapshot>,
        keyed: HashMap<String, Record>,
    ) -> Self {
        let clock = config.clock();
        Self {
            config,
            id,
            clock,
            now: clock.into(),
            before,
            stream: before.cloned(),
            keyed,
            records: Vec::new(),
            receipts: Vec::new(),
            swept: false,
        }
    }

    pub(super) fn decide(&mut self, op: &Op) -> Result<Done, Error> {
        let existed = self.stream.as_ref().is_some_and(|stream| !stream.deleted);
        let incarnation = self.stream.as_ref().map(|stream| stream.ledger.incarnation);
        if op.fence().is_some() && op.fence() != incarnation {
            return Err(Error::stream_deleted());
        }
        match op {
            Op::Publish(draft) => return self.publish(draft).map(Done::Published),
            Op::Relay(rows) => return Ok(Done::Relayed(self.relay(rows))),
            Op::Close(closing, _) => self.close(closing)?,
            Op::Configure(settings) => self.configure(settings),
            Op::Delete => self.delete(),
            Op::Heartbeat(_) => self.heartbeat()?,
            Op::Sweep(sweep) => self.sweep(sweep),
        }
        Ok(Done::Changed {
            stream: self.stream.clone().map(Arc::new),
            created: !existed,
        })
    }

    /// The change that makes the verdicts true, and the state that it leaves.
    pub(super) fn finish(self) -> Option<(Change, Found)> {
        let mut stream = self.stream?;
        let expected = self.before.map(|before| before.version);
        let forgotten_at = stream.forgotten_at(self.config.tombstone_ttl);
        if self.swept && stream.ledger.freed >= stream.floor && has_come(forgotten_at, self.now) {
            return Some((Change::new(self.id.clone(), expected, None), None));
        }
        // Only the sweeper puts `due_at` off, so that a publish seldom touches the store's index.
        let earlier = stream.due_at.filter(|_| !self.swept);
        let next = stream.next_due(self.now, self.config.tombstone_ttl);
        stream.due_at = earlier.into_iter().chain(next).min();
        if self.before == Some(&stream) {
            return None;
        }
        stream.version = rand::random();
        stream.ledger.revision = stream.ledger.revision.saturating_add(1);
        let change = Change {
            records: self.records,
            receipts: self.receipts,
            ..Change::new(self.id.clone(), expected, Some(stream.encode()))
        };
        Some((change, Some(Arc::new(stream))))
    }

    fn publish(&mut self, draft: &Draft) -> Result<Receipt, Error> {
        let (head, floor, is_closed) = match &self.stream {
            Some(stream) if stream.deleted => return Err(Error::stream_deleted()),
            Some(stream) => (stream.head, stream.floor, stream.is_closed()),
            None => (0, 0, false),
        };
        let first = draft.key.as_ref().and_then(|key| self.keyed.get(key));
        if let Some(first) = first.filter(|first| first.seq > floor) {
            return repeat(first, draft);
        }
        if draft.tried_after.is_some_and(|head| head < floor) {
            let detail = "the store's answer was lost, and retention has since taken the batches \
                          that would show whether these events are stored";
            return Err(Error::new(ErrorKind::CursorExpired, detail));
        }
        if is_closed {
            return Err(Error::stream_closed());
        }
        if let Some(expected) = draft.expected_cursor.filter(|&expected| expected != head) {
            return Err(Error::cursor_conflict(expected, head));
        }
        let seq = self.number(head)?;

        let now = self.now;
        let stream = self.open()?;
        let ts = now.max(Timestamp::from_millis(stream.ledger.published_at));
        let mark = Mark::new(seq, ts, stream.ledger.total);
        if head == 0 {
            stream.ledger.first = seq;
        }
        if head == floor {
            stream.ledger.oldest = Some(mark);
        }
        stream.head = seq;
        stream.ledger.published_at = ts.as_millis();
        stream.ledger.total = mark.before.plus_batch(draft.events.len());
        stream.ledger.closing = draft.close.then(Closing::default);

        let mut record = Record::new(seq, ts, draft.events.bytes().clone(), mark.encode(head));
        if let Some(key) = &draft.key {
            self.keyed.insert(key.clone(), record.clone());
            record.key = Some(key.clone());
        }
        self.records.push(record);
        Ok(Receipt {
            seq,
            ts,
            duplicate: false,
        })
    }

    fn number(&self, head: Seq) -> Result<Seq, Error> {
        let at = Next::new(self.id, head, self.clock);
        let failed = |detail| Error::new(ErrorKind::Internal, detail);
        let seq = catch_unwind(AssertUnwindSafe(|| self.config.sequencer.next(&at)))
            .map_err(|_| failed("the sequencer panicked".to_owned()))??;
        if seq <= head || seq > MAX_SEQ {
            return Err(failed(format!(
                "the sequencer gave {seq}, which must be above {head} and at most {MAX_SEQ}"
            )));
        }
        Ok(seq)
    }

    fn relay(&mut self, rows: &[(i64, Draft)]) -> Vec<(i64, Error)> {
        let mut rejected = Vec::new();
        for (id, draft) in rows {
            match self.publish(draft) {
                Ok(_) => self.receipts.push(*id),
                Err(error) => rejected.push((*id, error)),
            }
        }
        rejected
    }

    fn close(&mut self, closing: &Closing) -> Result<(), Error> {
        let now = self.now;
        let stream = self.open()?;
        if !stream.is_closed() {
            stream.ledger.closing = Some(closing.clone());
            stream.ledger.managed_at = now.as_millis();
        }
        Ok(())
    }

    fn configure(&mut self, settings: &Settings) {
        let mut stream = match self.stream.take() {
            Some(stream) if !stream.deleted => stream,
            tombstone => self.create(tombstone),
        };
        stream
            .ledger
            .set_settings(&self.config.with_defaults(self.id.name(), settings.clone()));
        stream.ledger.managed_at = self.now.as_millis();
        self.stream = Some(stream);
    }

    fn delete(&mut self) {
        if let Some(stream) = self.stream.as_mut().filter(|stream| !stream.deleted) {
            stream.deleted = true;
            stream.floor = stream.head;
            stream.ledger.oldest = None;
            stream.ledger.closing = None;
            stream.ledger.set_settings(&Settings::new());
            stream.ledger.managed_at = self.now.as_millis();
        }
    }

    fn heartbeat(&mut self) -> Result<(), Error> {
        let now = self.now;
        let stream = self.open()?;
        if stream.is_closed() {
            return Err(Error::stream_closed());
        }
        if stream.ledger.settings().close_after_idle().is_some() {
            stream.ledger.writer_seen_at = now.as_millis();
        }
        Ok(())
    }

    fn sweep(&mut self, sweep: &Sweep) {
        let is_same = |stream: &&mut Snapshot| stream.ledger.incarnation == sweep.incarnation;
        let Some(stream) = self.stream.as_mut().filter(is_same) else {
            return;
        };
        self.swept = true;
        let settings = stream.ledger.settings();
        stream.ledger.freed = stream.ledger.freed.max(sweep.freed.min(stream.floor));
        if let Some(cut) = &sweep.cut
            && cut.settings == settings
            && (stream.floor..=stream.head).contains(&cut.floor)
        {
            stream.floor = cut.floor;
            // A cut that took every batch cannot say which is the oldest once more have come. The
            // mark that is out of date then keeps the stream due.
            if cut.oldest.is_some() || cut.floor == stream.head {
                stream.ledger.oldest = cut.oldest;
            }
        }
        if has_come(stream.expires_at(&settings), self.now) {
            self.delete();
        } else if sweep.may_close_idle && has_come(stream.idle_at(&settings), self.now) {
            stream.ledger.closing = Some(Closing::abandoned());
            stream.ledger.managed_at = self.now.as_millis();
        }
    }

    /// The stream, which is made if it is missing.
    fn open(&mut self) -> Result<&mut Snapshot, Error> {
        let stream = self.stream.take().unwrap_or_else(|| self.create(None));
        let stream = self.stream.insert(stream);
        if stream.deleted {
            Err(Error::stream_deleted())
        } else {
            Ok(stream)
        }
    }

    /// A new incarnation. It keeps a tombstone's head, so an old cursor never hides new batches.
    fn create(&self, tombstone: Option<Snapshot>) -> Snapshot {
        let inherited_head = tombstone.as_ref().map(|tombstone| tombstone.head);
        let mut stream = Snapshot {
            deleted: false,
            ..tombstone.unwrap_or_default()
        };
        stream.ledger.incarnation = rand::random::<u64>() & MAX_SEQ;
        stream.ledger.inherited_head = inherited_head;
        stream.ledger.created_at = self.now.as_millis();
        stream
            .ledger
            .set_settings(&self.config.with_defaults(self.id.name(), Settings::new()));
        stream
    }
}

fn repeat(first: &Record, draft: &Draft) -> Result<Receipt, Error> {
    if first.events != draft.events.bytes() {
        let seq = first.seq;
        let detail =
            format!("batch {seq} has this idempotency key and other events; use a new key");
        return Err(Error::new(ErrorKind::IdempotencyMismatch, detail));
    }
    Ok(Receipt {
        seq: first.seq,
        ts: first.ts,
        duplicate: true,
    })
}

fn has_come(time: Option<Timestamp>, now: Timestamp) -> bool {
    time.is_some_and(|time| time <= now)
}
