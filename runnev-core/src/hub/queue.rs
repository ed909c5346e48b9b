//! Requests that wait for the store: in order within a stream, and bounded in bytes over all.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::op::{Done, Op};
use super::topic::Topic;
use crate::store::Limits;
use crate::vocabulary::{Error, ErrorKind, StreamId};

/// What one request holds besides its events.
const REQUEST_BYTES: usize = 512;
/// One commit's share of the queue, with the same overhead: at most 8,192 requests.
const GROUP_BYTES: usize = 4 << 20;
const GROUP_STREAMS: usize = 1000;
const GATHERING_TURNS: usize = 4;

pub(super) type Verdict = Result<Done, Error>;

pub(super) struct Request {
    pub(super) op: Op,
    reply: oneshot::Sender<Verdict>,
    pub(super) arrived: Instant,
    pub(super) conflicts: u32,
    /// It must not share a change with other requests.
    pub(super) alone: bool,
    /// Its verdict commits nothing, so it must be planned on a state that is read for it.
    pub(super) needs_read: bool,
}

impl Request {
    fn weight(&self) -> usize {
        self.op.bytes() + REQUEST_BYTES
    }
}

/// The first requests of one stream. The stream gets no other job until this one is released.
pub(super) struct Job {
    pub(super) topic: Arc<Topic>,
    pub(super) requests: Vec<Request>,
}

pub(super) struct Queue {
    lanes: Mutex<Lanes>,
    work: Notify,
    max_bytes: usize,
}

#[derive(Default)]
struct Lanes {
    /// Every stream that has a job out or is listed in `ready`.
    waiting: HashMap<StreamId, VecDeque<Request>>,
    ready: VecDeque<Arc<Topic>>,
    /// Of every request that is not answered yet.
    bytes: usize,
    closed: bool,
}

impl Queue {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            lanes: Mutex::default(),
            work: Notify::new(),
            max_bytes,
        }
    }

    /// From here on the request goes ahead, whether or not anyone awaits its verdict.
    pub(super) fn push(
        &self,
        topic: Arc<Topic>,
        op: Op,
    ) -> Result<oneshot::Receiver<Verdict>, Error> {
        let (reply, verdict) = oneshot::channel();
        let (alone, arrived) = (op.needs_own_change(), Instant::now());
        let request = Request {
            op,
            reply,
            arrived,
            conflicts: 0,
            alone,
            needs_read: false,
        };
        // The sweeper bounds itself, and a flood of publishes is when retention matters most. A
        // writer has one heartbeat out at most, and without it the sweeper would take it for dead.
        let is_exempt = matches!(request.op, Op::Sweep(_) | Op::Heartbeat(_));

        let lanes = &mut *self.lanes.lock();
        if lanes.closed {
            return Err(overloaded("this node has shut down"));
        }
        if lanes.bytes > 0 && lanes.bytes + request.weight() > self.max_bytes && !is_exempt {
            return Err(overloaded("too much is waiting for the store"));
        }
        lanes.bytes += request.weight();
        let lane = lanes.waiting.entry(topic.id.clone()).or_insert_with(|| {
            lanes.ready.push_back(topic);
            self.work.notify_one();
            VecDeque::new()
        });
        lane.push_back(request);
        Ok(verdict)
    }

    /// Whatever has gathered, with no timer. `None` once the queue is closed and empty.
    pub(super) async fn next_group(&self, limits: Limits) -> Option<Vec<Job>> {
        loop {
            {
                let mut lanes = self.lanes.lock();
                if !lanes.ready.is_empty() {
                    return Some(lanes.take_group(limits));
                }
                if lanes.closed && lanes.waiting.is_empty() {
                    return None;
                }
            }
            self.work.notified().await;
            self.gather().await;
        }
    }

    /// Requests come in bursts, and the first wakes the committer. Those that have reached the
    /// machine already are let in too, or they would wait for a commit and then need their own.
    async fn gather(&self) {
        for _ in 0..GATHERING_TURNS {
            let before = self.bytes();
            tokio::task::yield_now().await;
            if self.bytes() <= before {
                return;
            }
        }
    }

    pub(super) fn answer(&self, verdicts: impl IntoIterator<Item = (Request, Verdict)>) {
        for (request, verdict) in verdicts {
            self.lanes.lock().bytes -= request.weight();
            // A publisher that has hung up changes nothing.
            let _ = request.reply.send(verdict);
        }
    }

    /// Ends a job. The requests that it still has go back to the front of their stream's line.
    pub(super) fn release(&self, job: Job) {
        let lanes = &mut *self.lanes.lock();
        let Some(lane) = lanes.waiting.get_mut(&job.topic.id) else {
            return;
        };
        for request in job.requests.into_iter().rev() {
            lane.push_front(request);
        }
        if lane.is_empty() {
            lanes.waiting.remove(&job.topic.id);
        } else {
            lanes.ready.push_back(job.topic);
        }
        if lanes.closed || !lanes.ready.is_empty() {
            self.work.notify_one();
        }
    }

    pub(super) fn close(&self) {
        self.lanes.lock().closed = true;
        self.work.notify_one();
    }

    /// Drops the requests that no committer will take, so that their callers hear of it.
    pub(super) fn abandon(&self) {
        self.lanes.lock().waiting.clear();
    }

    pub(super) fn bytes(&self) -> usize {
        self.lanes.lock().bytes
    }
}

impl Lanes {
    fn take_group(&mut self, limits: Limits) -> Vec<Job> {
        let (mut jobs, mut weight) = (Vec::new(), 0);
        while weight < GROUP_BYTES
            && jobs.len() < GROUP_STREAMS
            && let Some(topic) = self.ready.pop_front()
        {
            let Some(lane) = self.waiting.get_mut(&topic.id) else {
                continue;
            };
            let (mut count, mut records, mut bytes) = (0, 0, 0);
            for request in lane.iter() {
                records += request.op.drafts().count();
                bytes += request.op.bytes();
                let fits = records <= limits.max_records && bytes <= limits.max_bytes;
                if count > 0 && (request.alone || !fits || weight >= GROUP_BYTES) {
                    break;
                }
                count += 1;
                weight += request.weight();
                if request.alone {
                    break;
                }
            }
            jobs.push(Job {
                topic,
                requests: lane.drain(..count).collect(),
            });
        }
        jobs
    }
}

pub(super) fn overloaded(cause: &str) -> Error {
    Error::new(
        ErrorKind::Overloaded,
        format!("{cause}, so nothing was stored; try again"),
    )
}
