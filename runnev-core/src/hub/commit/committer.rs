//! The way in for every change: submit a request, and await its answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot::{self, error::RecvError};

use super::lanes::Lanes;
use super::op::{Done, Draft, Link, Op, overloaded};
use super::queue::{Answer, Job, Queue, Request};
use crate::hub::cache::Cache;
use crate::hub::config::Config;
use crate::hub::pacing::Slowness;
use crate::hub::stored::{CheckedStore, MaybeState};
use crate::vocabulary::{Error, ErrorKind, Receipt, StreamId};

pub(crate) struct Committer {
    pub(super) config: Arc<Config>,
    pub(super) store: Arc<CheckedStore>,
    pub(super) cache: Arc<Cache>,
    pub(crate) queue: Queue,
    pub(super) lanes: Lanes,
}

impl Committer {
    pub(crate) fn new(config: Arc<Config>, store: Arc<CheckedStore>, cache: Arc<Cache>) -> Self {
        Self {
            queue: Queue::new(config.queue_bytes),
            lanes: Lanes::new(store.limits),
            config,
            store,
            cache,
        }
    }

    /// The first poll queues the request. From then on it goes ahead, even if this is dropped.
    pub(crate) async fn submit(&self, id: &StreamId, op: Op) -> Answer {
        self.push(id, op)?.await.unwrap_or_else(stopped)
    }

    /// Queues `draft` at once, so that many need no more than one task.
    pub(crate) fn publish(
        &self,
        id: &StreamId,
        draft: Draft,
    ) -> impl Future<Output = Result<Receipt, Error>> + use<> {
        let link = draft.link.clone();
        let queued = match link.as_ref().is_some_and(Link::follows_failure) {
            // It cannot be stored, and must not take the room in the queue from those that can.
            true => Err(overloaded("an earlier batch of this request failed")),
            false => self.push(id, Op::Publish(draft)),
        };
        link.inspect(|link| link.note(&queued));
        async {
            match queued?.await.unwrap_or_else(stopped)? {
                Done::Published(receipt) => Ok(receipt),
                _ => Err(Error::internal("a publish had no receipt")),
            }
        }
    }

    fn push(&self, id: &StreamId, op: Op) -> Result<oneshot::Receiver<Answer>, Error> {
        if op.bytes() > self.store.limits.max_bytes {
            return Err(too_large_for_store());
        }
        self.queue.push(self.cache.open(id), op)
    }

    /// Submits anything but a publish. Returns the new state, and whether the stream was created.
    pub(crate) async fn change(&self, id: &StreamId, op: Op) -> Result<(MaybeState, bool), Error> {
        match self.submit(id, op).await? {
            Done::Changed { stream, created } => Ok((stream, created)),
            _ => Err(Error::internal("a change had no state")),
        }
    }

    pub(super) fn fail(&self, mut job: Job, error: &Error) {
        self.fail_where(&mut job, |_| true, || error.clone());
        self.queue.release(job);
    }

    pub(super) fn fail_where(
        &self,
        job: &mut Job,
        fails: impl Fn(&Request) -> bool,
        error: impl Fn() -> Error,
    ) {
        let failed = job.requests.extract_if(.., |request| fails(request));
        self.queue.answer(failed.map(|it| (it, Err(error()))));
    }

    /// Lets the job's stream have its next job after `pause`. Other streams go on meanwhile.
    pub(super) fn release_after(self: &Arc<Self>, job: Job, pause: Duration) {
        if pause.is_zero() {
            return self.queue.release(job);
        }
        let committer = Arc::clone(self);
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            committer.queue.release(job);
        });
    }

    /// Notes that `job` was one of `streams` in a slow call.
    pub(super) fn suspect(&self, job: &mut Job, slowness: Option<Slowness>, streams: usize) {
        if let Some(slowness) = slowness {
            job.was_slow = true;
            job.stream.pacing.lock().was_slow(slowness, streams);
            // This keeps the stream in memory, and with it the note, until it is tried again.
            self.cache.open(job.stream.id());
        }
    }
}

fn stopped(_: RecvError) -> Answer {
    let detail = "the hub's runtime has stopped; the change may or may not be stored";
    Err(Error::new(ErrorKind::StoreUnavailable, detail))
}

pub(crate) fn too_large_for_store() -> Error {
    let detail = "the batch is larger than the store accepts; split it into smaller batches";
    Error::new(ErrorKind::TooLarge, detail)
}
