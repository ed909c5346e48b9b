//! Turns one stream's waiting requests into their answers and at most one change. No I/O.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::op::{Basis, Claim, Cut, Done, Draft, Fence, Op, Proof, Sweep};
use super::op::{is_passing_failure, overloaded};
use crate::hub::config::{Config, Now};
use crate::hub::stored::{self, BatchInfo, Closing, Lease, MaybeState, StreamState};
use crate::sequencer::Next;
use crate::store::{Change, Record};
use crate::vocabulary::{Error, ErrorKind, MAX_SEQ, Receipt, Seq, Settings, StreamId};

/// The answers hold only once the change is applied or, without one, if the state was fresh.
pub(super) struct Planner<'a> {
    config: &'a Config,
    id: &'a StreamId,
    basis: &'a Basis,
    now: Now,
    stream: Option<StreamState>,
    records: Vec<Record>,
    /// The index in `records` of each that has a key.
    new_keys: HashMap<&'a str, usize>,
    receipts: Vec<i64>,
    is_swept: bool,
    /// Whether a publish has failed in a way that its sender will retry. Its chain does not know yet.
    has_failed: bool,
}

impl<'a> Planner<'a> {
    pub(super) fn new(config: &'a Config, id: &'a StreamId, basis: &'a Basis, now: Now) -> Self {
        Self {
            config,
            id,
            basis,
            now,
            stream: basis.state.as_deref().cloned(),
            records: Vec::with_capacity(1),
            new_keys: HashMap::new(),
            receipts: Vec::new(),
            is_swept: false,
            has_failed: false,
        }
    }

    pub(super) fn decide(&mut self, op: &'a Op) -> Result<Done, Error> {
        let existed = self.live().is_some();
        self.check_fence(op.fence())?;
        match op {
            Op::Publish(draft) => {
                let published = self.publish(draft);
                self.has_failed |= is_passing_failure(&published);
                return published.map(Done::Published);
            }
            Op::Relay { rows, erases } => return Ok(self.relay(rows, *erases)),
            Op::Close(closing, _) => self.close(closing)?,
            Op::Stop(closing, _) => self.stop(closing)?,
            Op::Configure(settings) => self.configure(settings)?,
            Op::Reconfigure(both) if self.live().is_some_and(|it| it.blob.settings == both[0]) => {
                self.configure(&both[1])?;
            }
            Op::Reconfigure(_) => {}
            Op::Delete => self.delete(),
            Op::Heartbeat(fence) => self.heartbeat(*fence)?,
            Op::Claim(claim) => self.claim(claim)?,
            Op::Release(_) => self.open(false)?.blob.lease = None,
            Op::Look => {}
            Op::Sweep(sweep) => self.sweep(sweep),
            Op::Trim(cut) => self.cut(cut),
            Op::CountErase { creates } => self.count_erase(*creates),
        }
        Ok(Done::Changed {
            stream: self.stream.clone().map(Arc::new),
            created: !existed,
        })
    }

    /// The change that makes the answers true, and the state that it leaves.
    pub(super) fn finish(self) -> Option<(Change, MaybeState)> {
        let mut stream = self.stream?;
        let before = self.basis.state.as_deref();
        let mut change = Change::new(self.id.clone(), before.map(|it| it.version), None);
        let tombstone_ttl = self.config.tombstone_ttl_of(self.id);
        let forgotten_at = stream.forgotten_at(tombstone_ttl, self.now);
        if self.is_swept && !stream.has_unfreed_records() && self.now.has_reached(forgotten_at) {
            return Some((change, None));
        }
        // A publish never moves `due_at` later, since that would update the store's index each time.
        // The sweeper does, when it finds that nothing is due yet.
        let earlier = stream.due_at.filter(|_| !self.is_swept);
        let next = stream.next_due(tombstone_ttl, self.now);
        stream.due_at = earlier.into_iter().chain(next).min();
        if before == Some(&stream) {
            return None;
        }
        stream.version = rand::random();
        stream.blob.revision = stream.blob.revision.saturating_add(1);
        change.state = Some(stream.encode());
        let loses_note = before.is_some_and(|it| it.blob.loses_note_in(Some(&stream.blob)));
        // A damaged state is read as revision 0, and may have had a note.
        let was_unreadable = stream.deleted && before.is_some_and(|it| it.blob.revision == 0);
        change.drops_text = was_unreadable || loses_note;
        change.records = self.records;
        change.receipts = self.receipts;
        Some((change, Some(Arc::new(stream))))
    }

    fn live(&mut self) -> Option<&mut StreamState> {
        self.stream.as_mut().filter(|stream| !stream.deleted)
    }

    /// Whether [`Self::open`] would succeed.
    fn check_open(&self, recreates: bool) -> Result<(), Error> {
        match self.stream.as_ref().map(|stream| stream.deleted) {
            Some(false) => Ok(()),
            _ if self.basis.is_project_deleted => Err(Error::project_deleted()),
            Some(true) if !recreates => Err(Error::stream_deleted()),
            _ => Ok(()),
        }
    }

    /// The stream, which is created if it is missing. With `recreates`, so is a deleted one. That
    /// keeps its head, so an old cursor never hides new batches.
    fn open(&mut self, recreates: bool) -> Result<&mut StreamState, Error> {
        self.check_open(recreates)?;
        let is_new = self.live().is_none();
        let inherited_head = self.stream.as_ref().map(|stream| stream.head);
        let stream = self.stream.get_or_insert_default();
        if is_new {
            if !std::mem::take(&mut stream.blob.is_dormant) {
                stream.blob.incarnation = rand::random::<u64>() & MAX_SEQ;
            }
            stream.deleted = false;
            stream.blob.inherited_head = inherited_head;
            stream.blob.is_temporary = false;
            stream.blob.created_at = self.now.millis();
            stream.blob.settings = self.config.with_defaults(self.id, Settings::new());
        }
        Ok(stream)
    }

    fn publish(&mut self, draft: &'a Draft) -> Result<Receipt, Error> {
        let recreates = self.config.recreates_on_publish(self.id);
        self.check_open(recreates)?;
        let (head, floor) = (self.stream.as_ref()).map_or((0, 0), |it| (it.head, it.floor));
        if let Some(receipt) = self.find_duplicate(draft, floor)? {
            return Ok(receipt);
        }
        if (draft.link.as_ref()).is_some_and(|link| self.has_failed || link.follows_failure()) {
            return Err(overloaded("an earlier batch of this request failed"));
        }
        if draft.tried_after.is_some_and(|head| head < floor) {
            let detail = "the store's reply was lost, and retention has since removed the batches \
                that would show whether these events were stored";
            return Err(Error::new(ErrorKind::CursorExpired, detail));
        }
        if self.live().is_some_and(|stream| stream.is_closed()) {
            return Err(Error::stream_closed());
        }
        if let Some(expected) = draft.expected_cursor.filter(|&expected| expected != head) {
            return Err(Error::cursor_conflict(expected, head));
        }
        let seq = self.number(head)?;

        let now = self.now.millis();
        let stream = self.open(recreates)?;
        let previous = stream.checkpoint();
        let ts = stream.stamp_batch(seq, now);
        let info = BatchInfo::new(seq, ts, stream.blob.total);
        if head == 0 {
            stream.blob.first = seq;
        }
        if head == floor {
            stream.blob.oldest = Some(info);
        }
        stream.blob.total = info.before.plus_batch(draft.events.len());
        stream.blob.closing = draft.close.then(Closing::default);
        renew_lease(stream, draft.fence, now);

        let traceparent = draft.traceparent.as_deref().unwrap_or_default();
        let mut record = info.record(previous, draft.events.bytes().clone(), traceparent);
        if let Some(key) = &draft.key {
            self.new_keys.insert(key, self.records.len());
            record.key = Some(key.clone());
        }
        self.records.push(record);
        let duplicate = false;
        Ok(Receipt { seq, ts, duplicate })
    }

    /// The receipt of the batch that already has the draft's idempotency key.
    fn find_duplicate(&self, draft: &Draft, floor: Seq) -> Result<Option<Receipt>, Error> {
        let first = (draft.key.as_deref()).and_then(|key| match self.new_keys.get(key) {
            Some(&index) => self.records.get(index),
            None => self.basis.keyed.get(key),
        });
        let Some(first @ &Record { seq, ts, .. }) = first.filter(|first| first.seq > floor) else {
            return Ok(None);
        };
        stored::verify(first).map_err(stored::counted_read_error)?;
        // After an erase nothing is left to compare, and a retry must not look like a mistake.
        if first.events != draft.events.bytes() && !stored::is_erased(first) {
            let detail = format!(
                "batch {seq} already used this idempotency key for other events; use a new key"
            );
            return Err(Error::new(ErrorKind::IdempotencyMismatch, detail));
        }
        let duplicate = true;
        Ok(Some(Receipt { seq, ts, duplicate }))
    }

    fn number(&self, head: Seq) -> Result<Seq, Error> {
        let at = Next::new(self.id, head, self.now.exact);
        let detail = match catch_unwind(AssertUnwindSafe(|| self.config.sequencer.next(&at))) {
            Ok(Ok(seq)) if seq <= head || seq > MAX_SEQ => format!(
                "the sequencer returned {seq}, but the number must be above {head} and at most \
                 {MAX_SEQ}"
            ),
            Ok(numbered) => return numbered,
            Err(_) => "the sequencer panicked".to_owned(),
        };
        Err(Error::new(ErrorKind::Internal, detail))
    }

    /// It stops at the first row that fails, so that no row overtakes it.
    fn relay(&mut self, rows: &'a [(i64, Draft)], known_erases: u64) -> Done {
        let erases = self.stream.as_ref().map_or(0, |stream| stream.blob.erases);
        if erases != known_erases {
            return Done::RowsOutdated(erases);
        }
        for (id, draft) in rows {
            if let Err(error) = self.publish(draft) {
                return Done::Relayed(vec![(*id, error)]);
            }
            self.receipts.push(*id);
        }
        Done::Relayed(Vec::new())
    }

    /// Time only decides when a silent writer may be replaced. What keeps it out afterwards is the
    /// lease's id, which every one of its changes is checked against, so no clock has to be right.
    fn check_fence(&mut self, fence: Fence) -> Result<(), Error> {
        let Some(incarnation) = fence.incarnation else {
            return Ok(());
        };
        let stream = self.live().filter(|it| it.blob.incarnation == incarnation);
        let lease = stream.ok_or_else(Error::stream_deleted)?.blob.lease;
        if fence.lease.is_some() && fence.lease != lease.map(|lease| lease.id) {
            let detail = "another exclusive writer has taken over the stream; stop writing to it";
            return Err(Error::new(ErrorKind::WriterReplaced, detail));
        }
        Ok(())
    }

    fn heartbeat(&mut self, fence: Fence) -> Result<(), Error> {
        let now = self.now.millis();
        let stream = self.open(self.config.recreates_on_publish(self.id))?;
        if stream.is_closed() {
            return Err(Error::stream_closed());
        }
        if stream.blob.settings.close_after_idle().is_some() {
            stream.blob.writer_seen_at = now;
        }
        renew_lease(stream, fence, now);
        Ok(())
    }

    fn claim(&mut self, claim: &Claim) -> Result<(), Error> {
        let now = self.now;
        // The lease is its own if the answer to an earlier try was lost.
        let is_rivals = |lease: Lease| {
            let ends_at = now.deadline(lease.renewed_at, Duration::from_millis(lease.millis));
            lease.id != claim.id && now.time() < ends_at
        };
        let open = self.live().filter(|stream| !stream.is_closed());
        if !claim.takes_over && open.and_then(|it| it.blob.lease).is_some_and(is_rivals) {
            let detail = "the stream already has an exclusive writer; subscribe to it instead";
            return Err(Error::new(ErrorKind::WriterActive, detail));
        }
        self.heartbeat(Fence::default())?;
        self.open(false)?.blob.lease = Some(Lease {
            id: claim.id,
            renewed_at: now.millis(),
            millis: u64::try_from(claim.lease.as_millis()).unwrap_or(u64::MAX),
        });
        Ok(())
    }

    fn close(&mut self, closing: &Closing) -> Result<(), Error> {
        let now = self.now.millis();
        let blob = &mut self.open(false)?.blob;
        if blob.closing.is_none() {
            blob.closing = Some(closing.clone());
            blob.managed_at = blob.managed_at.max(now);
        }
        Ok(())
    }

    /// A Stop can arrive before its producer, so it has to create a missing stream. That stream
    /// expires, or a browser's token could fill the store.
    fn stop(&mut self, closing: &Closing) -> Result<(), Error> {
        if self.stream.is_none() {
            let blob = &mut self.open(false)?.blob;
            let ttl = blob.settings.ttl().unwrap_or(Duration::MAX);
            blob.settings = (blob.settings.clone()).with_ttl(ttl.min(StreamState::TEMPORARY_TTL));
            blob.is_temporary = true;
        }
        self.close(closing)
    }

    fn configure(&mut self, settings: &Settings) -> Result<(), Error> {
        let now = self.now.millis();
        let settings = self.config.with_defaults(self.id, settings.clone());
        let blob = &mut self.open(true)?.blob;
        blob.settings = settings;
        blob.is_temporary = false;
        blob.managed_at = blob.managed_at.max(now);
        Ok(())
    }

    /// A missing stream gets a tombstone too, or an outbox row that is still waiting would create it.
    fn delete(&mut self) {
        let _ = self.open(false);
        self.expire(false);
        if let Some(stream) = &mut self.stream {
            stream.blob.is_temporary = false;
            stream.blob.is_dormant = false;
        }
    }

    fn expire(&mut self, is_dormant: bool) {
        let now = self.now.millis();
        let Some(stream) = self.live() else { return };
        stream.deleted = true;
        stream.floor = stream.head;
        stream.blob.is_dormant = is_dormant;
        stream.blob.managed_at = stream.blob.managed_at.max(now);
        stream.blob.oldest = None;
        stream.blob.closing = None;
        stream.blob.lease = None;
        stream.blob.cut_mark = None;
        stream.blob.settings = Settings::new();
    }

    fn sweep(&mut self, sweep: &Sweep) {
        let now = self.now;
        let stream = self.stream.as_mut();
        let Some(stream) = stream.filter(|it| it.blob.incarnation == sweep.incarnation) else {
            return;
        };
        self.is_swept = true;
        stream.blob.freed = stream.blob.freed.max(sweep.freed.min(stream.floor));
        let cut = (sweep.cut.as_ref()).filter(|(_, settings)| *settings == stream.blob.settings);
        if now.has_reached(stream.expires_at(now)) {
            self.expire(self.config.recreates_on_publish(self.id));
        } else if sweep.may_close_idle && now.has_reached(stream.idle_at(now)) {
            let _ = self.close(&Closing::ABANDONED);
        }
        if let Some((cut, _)) = cut {
            self.cut(cut);
        }
    }

    fn count_erase(&mut self, creates: bool) {
        if creates {
            let _ = self.open(false);
        }
        if let Some(stream) = &mut self.stream {
            stream.blob.erases = stream.blob.erases.saturating_add(1);
        }
    }

    fn cut(&mut self, cut: &Cut) {
        let Some(stream) = self.live() else { return };
        match cut.proof {
            Proof::Version(version) if stream.version == version => {}
            Proof::Version(_) => return stream.blob.cut_mark = Some(rand::random()),
            Proof::Mark(mark) if stream.blob.cut_mark == Some(mark) => {}
            Proof::Mark(_) => return,
        }
        stream.blob.cut_mark = None;
        if (stream.floor..=stream.head).contains(&cut.floor) {
            stream.floor = cut.floor;
            // If the cut took every batch and more have been published since, the oldest is not
            // known. The outdated `oldest` is left in place, and makes the sweeper look again.
            if cut.oldest.is_some() || cut.floor == stream.head {
                stream.blob.oldest = cut.oldest;
            }
        }
    }
}

/// `fence` must have been checked.
fn renew_lease(stream: &mut StreamState, fence: Fence, now: i64) {
    if let Some(lease) = stream.blob.lease.as_mut().filter(|_| fence.lease.is_some()) {
        lease.renewed_at = now;
    }
}
