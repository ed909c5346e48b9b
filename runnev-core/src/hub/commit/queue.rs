//! Requests that wait for the store: in order within a stream, and bounded in bytes over all. When
//! that budget runs out, whoever holds the most of it is refused.
//!
//! The queue also chooses which streams share the next commit. Those that were slow lately are kept
//! apart from the others.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::line::Line;
use super::op::{Basis, Done, Op, overloaded};
use crate::hub::budget::{Budget, Full, Owner};
use crate::hub::cache::CachedStream;
use crate::store::Limits;
use crate::vocabulary::{Error, StreamId};

/// What one request holds besides its texts.
const REQUEST_BYTES: usize = 512;
/// Shares are counted only beyond this part of the budget, so a quiet node does not pay for it.
const UNCOUNTED_PART: usize = 16;
/// A group takes no more requests once it has this much. Every other publish waits for its commit.
const GROUP_BYTES: usize = 1 << 20;
/// How far the queue may go beyond its limit while the store has most of it.
const RESERVE_BYTES: usize = 4 << 20;
const GATHERING_YIELDS: usize = 4;

pub(super) type Answer = Result<Done, Error>;

pub(super) struct Request {
    pub(super) op: Op,
    weight: usize,
    reply: oneshot::Sender<Answer>,
    pub(super) arrived: Instant,
    pub(super) conflicts: u32,
    /// It must not share a change with other requests.
    pub(super) alone: bool,
    /// Its answer writes nothing, so no compare-and-set would check a cached state. It has to be
    /// planned on a fresh one.
    pub(super) needs_read: bool,
    /// Whom it counts against and under which number, if it can be evicted.
    share: Option<(Owner, u64)>,
}

impl Request {
    fn answer(self, answer: Answer) {
        // This comes before the job's release, and so before the stream's next request is planned.
        if let Op::Publish(draft) = &self.op {
            draft.link.as_ref().inspect(|link| link.note(&answer));
        }
        // A publisher that has hung up changes nothing.
        let _ = self.reply.send(answer);
    }
}

/// The first requests of one stream. The stream gets no other job until this one is released.
pub(super) struct Job {
    pub(super) stream: Arc<CachedStream>,
    pub(super) requests: Vec<Request>,
    pub(super) basis: Basis,
    /// Whether one of its calls to the store was slow.
    pub(super) was_slow: bool,
}

impl Job {
    /// A deletion never shares its job.
    pub(super) fn is_deletion(&self) -> bool {
        matches!(&self.requests[..], [request] if matches!(request.op, Op::Delete))
    }
}

pub(super) struct Group {
    pub(super) jobs: Vec<Job>,
    /// Whether its streams were slow lately.
    pub(super) is_slow: bool,
}

pub(crate) struct Queue {
    max_bytes: usize,
    inner: Mutex<Inner>,
    work: Notify,
}

#[derive(Default)]
struct Inner {
    /// The requests of every stream that has a job out or is waiting for a group.
    waiting: HashMap<StreamId, VecDeque<Request>>,
    /// The usual streams and the slow ones that have requests waiting and no job.
    ready: [Line; 2],
    was_last_slow: bool,
    /// The weight of every request that is not answered yet.
    bytes: usize,
    shares: Budget<StreamId>,
    last_number: u64,
    closed: bool,
}

impl Queue {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            inner: Mutex::default(),
            work: Notify::new(),
        }
    }

    /// From here on the request goes ahead, whether or not anyone awaits its answer.
    pub(super) fn push(
        &self,
        stream: Arc<CachedStream>,
        op: Op,
    ) -> Result<oneshot::Receiver<Answer>, Error> {
        let weight = op.text_bytes() + REQUEST_BYTES;
        let group_limit = stream.pacing.lock().group_limit;
        let id = stream.id().clone();
        let inner = &mut *self.inner.lock();
        if inner.closed {
            return Err(overloaded("this node has shut down"));
        }
        // Sweeps and heartbeats are never refused. Retention matters most during a flood, and a
        // writer whose heartbeat is refused would be taken for dead. Both are bounded already: the
        // sweeper limits itself, and a writer has one heartbeat under way at most.
        let is_exempt = matches!(op, Op::Look | Op::Sweep(_) | Op::Heartbeat(_));
        let mut share = None;
        if !is_exempt && inner.bytes + weight > self.max_bytes / UNCOUNTED_PART {
            let mut owner = Owner::of_stream(&id);
            owner.party = op.holder().or(owner.party);
            inner.make_room(&owner, weight, self.max_bytes)?;
            inner.last_number += 1;
            (inner.shares).add(&owner, inner.last_number, weight, id.clone());
            share = Some((owner, inner.last_number));
        }
        inner.bytes += weight;
        let requests = inner.waiting.entry(id).or_insert_with(|| {
            inner.ready[usize::from(group_limit.is_some())].push(stream, group_limit);
            self.work.notify_one();
            // Most streams have one request at a time, and room for four is slow to allocate.
            VecDeque::with_capacity(1)
        });
        let (reply, answer) = oneshot::channel();
        requests.push_back(Request {
            weight,
            reply,
            share,
            arrived: Instant::now(),
            conflicts: 0,
            // A change that can begin or end an incarnation has no batches, since they could belong
            // to either one.
            alone: matches!(op, Op::Configure(_) | Op::Delete),
            needs_read: matches!(op, Op::Look),
            op,
        });
        Ok(answer)
    }

    /// Waits until a group can be taken, and gathers it with no timer. `false` once the queue is
    /// closed and empty.
    pub(super) async fn has_group(&self, with_slow: bool, gathers: bool) -> bool {
        let is_finished = |inner: &Inner| inner.closed && inner.waiting.is_empty();
        while !self.inner.lock().has_ready(with_slow) {
            if is_finished(&self.inner.lock()) {
                return false;
            }
            self.work.notified().await;
        }
        // Requests come in bursts, and the first wakes the committer. Those that have reached the
        // machine already are let in too, or they would wait for a commit and then need their own.
        for _ in 0..GATHERING_YIELDS * usize::from(gathers) {
            let before = self.bytes();
            tokio::task::yield_now().await;
            if self.bytes() <= before {
                break;
            }
        }
        true
    }

    /// Alternates between the usual streams and the slow ones.
    pub(super) fn take_group(&self, limits: Limits, with_slow: bool) -> Group {
        let inner = &mut *self.inner.lock();
        let [usual, slow] = &inner.ready;
        let is_slow = with_slow && !slow.is_empty() && (usual.is_empty() || !inner.was_last_slow);
        inner.was_last_slow = is_slow;
        let line = &mut inner.ready[usize::from(is_slow)];
        let mut jobs = Vec::new();
        let mut weight = 0;
        let mut most = usize::MAX;
        while weight < GROUP_BYTES
            && jobs.len() < most
            && let Some((stream, limit)) = line.pop(jobs.len())
        {
            most = most.min(limit);
            if let Some(requests) = inner.waiting.get_mut(stream.id()) {
                jobs.push(Job {
                    requests: take_requests(requests, limits, &mut weight),
                    stream,
                    basis: Basis::default(),
                    was_slow: false,
                });
            }
        }
        Group { jobs, is_slow }
    }

    pub(super) fn answer(&self, answers: impl IntoIterator<Item = (Request, Answer)>) {
        for (request, answer) in answers {
            let mut inner = self.inner.lock();
            inner.bytes -= request.weight;
            if let Some((owner, number)) = &request.share {
                inner.shares.remove(owner, *number);
            }
            drop(inner);
            request.answer(answer);
        }
    }

    /// Ends a job. The requests that it still has go back to the front of their stream's queue.
    pub(super) fn release(&self, job: Job) {
        let group_limit = job.stream.pacing.lock().group_limit;
        let inner = &mut *self.inner.lock();
        let Some(requests) = inner.waiting.get_mut(job.stream.id()) else {
            return;
        };
        for request in job.requests.into_iter().rev() {
            requests.push_front(request);
        }
        if requests.is_empty() {
            inner.waiting.remove(job.stream.id());
        } else {
            inner.ready[usize::from(group_limit.is_some())].push(job.stream, group_limit);
        }
        if inner.closed || inner.has_ready(true) {
            self.work.notify_one();
        }
    }

    /// Refuses new requests. Those that are queued are still committed.
    pub(crate) fn close(&self) {
        self.inner.lock().closed = true;
        self.work.notify_one();
    }

    /// Drops the requests that no committer will take, so that their callers hear of it.
    pub(crate) fn abandon(&self) {
        self.inner.lock().waiting.clear();
    }

    pub(crate) fn bytes(&self) -> usize {
        self.inner.lock().bytes
    }
}

impl Inner {
    fn has_ready(&self, with_slow: bool) -> bool {
        let [usual, slow] = &self.ready;
        !usual.is_empty() || (with_slow && !slow.is_empty())
    }

    /// It may refuse requests that are waiting.
    fn make_room(&mut self, asker: &Owner, weight: usize, max_bytes: usize) -> Result<(), Error> {
        let full = || overloaded("too much data is waiting to be written to the store");
        let limit = max_bytes.saturating_sub(self.bytes - self.shares.total());
        let made = self.shares.make_room(asker, weight, limit, |number, id| {
            let evicted = self.waiting.get_mut(id).and_then(|it| take_out(it, number));
            let evicted = evicted.inspect(|it| self.bytes -= it.weight);
            evicted.map(|it| it.answer(Err(full()))).is_some()
        });
        // If all that the largest holder has is with the store, it will be answered soon, so the
        // asker may use that room already.
        let with_reserve = max_bytes.saturating_add(max_bytes.min(RESERVE_BYTES));
        match made {
            Err(Full::OfOthers) if self.bytes + weight <= with_reserve => Ok(()),
            made => made.map_err(|_| full()),
        }
    }
}

/// The request with this number, unless it has left the queue for the store.
fn take_out(requests: &mut VecDeque<Request>, number: u64) -> Option<Request> {
    let number_of = |request: &Request| request.share.as_ref().map(|(_, number)| *number);
    // Numbers rise along a stream's queue, and those that have left were at its front.
    if requests.iter().find_map(number_of)? > number {
        return None;
    }
    let index = (requests.iter()).rposition(|request| number_of(request) == Some(number))?;
    requests.remove(index)
}

/// The first requests that fit in one change, and in a group that has `weight` so far.
fn take_requests(
    requests: &mut VecDeque<Request>,
    limits: Limits,
    weight: &mut usize,
) -> Vec<Request> {
    let mut taken = Vec::with_capacity(1);
    let mut records = 0;
    let mut bytes = 0;
    while let Some(next) = requests.front() {
        records += next.op.drafts().count();
        bytes += next.op.bytes();
        let fits = records <= limits.max_records && bytes <= limits.max_bytes;
        let joins = |first: &Request| !first.alone && !next.alone && fits && *weight < GROUP_BYTES;
        if !taken.first().is_none_or(joins) {
            break;
        }
        *weight += next.weight;
        taken.extend(requests.pop_front());
    }
    taken
}
