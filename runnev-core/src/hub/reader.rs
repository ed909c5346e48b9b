//! A reader is a cursor: it takes what lies after it, and then waits to hear of more.
//!
//! There is no queue for each reader and no hand-over from replay to live. So a slow one costs no
//! memory and loses nothing, and a wake-up that is lost or repeated costs only time.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::Sleep;

use super::Hub;
use super::loader::{self, Lane, Loaded};
use super::meters;
use super::run::{RUN_BYTES, Run, View, ViewKey};
use super::snapshot::{self, Found};
use super::topic::{Topic, incarnation};
use super::topics::LINGER_ROUNDS;
use crate::resume::Position;
use crate::vocabulary::{End, EndReason, Error, Gap, GapReason};

pub(crate) enum Step {
    Batches(Piece),
    Gap(Gap),
    End(End),
    /// The store failed. The reader tries again, after a pause, if it is polled again.
    Failed(Error),
}

/// The batches of `run` from index `from` on, for a reader that stood at `after`.
pub(crate) struct Piece {
    pub(crate) run: Arc<Run>,
    pub(crate) from: usize,
    pub(crate) after: Position,
}

pub(crate) struct Reader {
    hub: Hub,
    topic: Arc<Topic>,
    slot: usize,
    position: Position,
    incarnation: Option<u64>,
    /// How many of the topic's rollbacks its position has been checked against.
    rollbacks: u32,
    /// Whether it has reached the head, and has not fallen far behind since.
    is_live: bool,
    waiting: Waiting,
}

enum Waiting {
    No,
    ForLoad(oneshot::Receiver<Loaded>),
    ToRetry(Pin<Box<Sleep>>),
}

impl Reader {
    /// From here on the node follows the stream. [`Reader::start_at`] must come before a poll.
    pub(super) fn new(hub: Hub, topic: Arc<Topic>) -> Self {
        let mut state = topic.lock();
        state.cache_rounds = LINGER_ROUNDS;
        let slot = state.waiters.join();
        drop(state);
        Self {
            hub,
            topic,
            slot,
            position: Position::after(0),
            incarnation: None,
            rollbacks: 0,
            is_live: false,
            waiting: Waiting::No,
        }
    }

    /// `found` is the fresh state that `position` was checked against, after so many `rollbacks`.
    pub(super) fn start_at(&mut self, position: Position, found: &Found, rollbacks: u32) {
        self.position = position;
        self.incarnation = incarnation(found);
        self.rollbacks = rollbacks;
    }

    pub(crate) fn hub(&self) -> &Hub {
        &self.hub
    }

    pub(crate) fn position(&self) -> Position {
        self.position
    }

    /// The newest state that this node has seen.
    pub(super) fn found(&self) -> Found {
        self.topic.lock().found.clone()
    }

    /// A pending reader is also woken when the hub starts to drain. Check for that afterwards.
    pub(crate) fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Step> {
        let mut loaded = None;
        loop {
            let mut state = self.topic.lock();
            let checked = std::mem::replace(&mut self.rollbacks, state.rollbacks.count);
            if checked != self.rollbacks {
                // What was read before the rollback may be gone too.
                (loaded, self.waiting) = (None, Waiting::No);
            }
            let is_undone = state.rollbacks.undid(self.position.seq(), checked);
            if let Some(step) = check(&state.found, self.position, self.incarnation, is_undone) {
                if let Step::Gap(gap) = &step {
                    meters::gap(gap.reason);
                    self.position = Position::after(gap.resumed_after);
                    self.incarnation = incarnation(&state.found);
                    self.waiting = Waiting::No;
                }
                return Poll::Ready(step);
            }
            self.incarnation = incarnation(&state.found);
            let cursor = self.position.cursor();
            if cursor >= snapshot::bounds(&state.found).head {
                self.is_live = true;
                state.waiters.wait(self.slot, cx.waker());
                return Poll::Pending;
            }
            let cached = || {
                let hits = &self.hub.node.topics.hits;
                state
                    .runs
                    .after(cursor)
                    .cloned()
                    .inspect(|_| hits.increment(1))
            };
            if let Some(run) = loaded.take().or_else(cached) {
                drop(state);
                return Poll::Ready(Step::Batches(self.advance(run)));
            }
            state.waiters.wait(self.slot, cx.waker());
            if let Waiting::No = self.waiting {
                let lane = if self.is_live {
                    Lane::Live
                } else {
                    Lane::Replay
                };
                let load = loader::want(&self.hub.node, &self.topic, &mut state, lane, cursor);
                self.waiting = Waiting::ForLoad(load);
            }
            drop(state);
            match ready!(self.poll_waiting(cx)) {
                Ok(run) => loaded = run,
                Err(error) => return Poll::Ready(Step::Failed(error)),
            }
        }
    }

    fn poll_waiting(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Arc<Run>>, Error>> {
        let answer = match &mut self.waiting {
            Waiting::No => Ok(None),
            Waiting::ToRetry(pause) => {
                ready!(pause.poll_unpin(cx));
                Ok(None)
            }
            Waiting::ForLoad(load) => match ready!(load.poll_unpin(cx)) {
                Ok(loaded) => loaded.map_err(Error::from),
                Err(_) => Err(Error::draining()),
            },
        };
        self.waiting = if answer.is_ok() {
            Waiting::No
        } else {
            let pause = Duration::from_millis(fastrand::u64(250..=1000));
            Waiting::ToRetry(Box::pin(tokio::time::sleep(pause)))
        };
        Poll::Ready(answer)
    }

    fn advance(&mut self, run: Arc<Run>) -> Piece {
        self.hub.node.topics.mark_used(&run);
        self.is_live &= run.frame_bytes() < RUN_BYTES / 2;
        self.waiting = Waiting::No;
        let after = std::mem::replace(&mut self.position, Position::after(run.through));
        Piece {
            from: run.index_after(after.cursor()),
            run,
            after,
        }
    }

    /// The frames of `run` under `key`, which the first reader to ask makes for all the others.
    pub(crate) fn view(
        &self,
        run: &Run,
        key: &Arc<ViewKey>,
        make: impl FnOnce() -> View,
    ) -> Arc<View> {
        let (view, added) = run.view(key, make);
        if added > 0 {
            self.hub.node.topics.charge(added);
            self.hub.node.topics.enforce_budget();
        }
        view
    }

    /// Waits for the stream's end without reading its batches.
    pub(super) fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        let mut state = self.topic.lock();
        let end = deleted_meanwhile(&state.found, self.position, self.incarnation);
        if let Some(end) = end.or_else(|| state.found.as_ref()?.end()) {
            return Poll::Ready(end);
        }
        self.incarnation = incarnation(&state.found);
        state.waiters.wait(self.slot, cx.waker());
        Poll::Pending
    }
}

/// What a reader must be told before any more batches, or in place of them.
fn check(
    found: &Found,
    position: Position,
    following: Option<u64>,
    is_undone: bool,
) -> Option<Step> {
    if let Some(end) = deleted_meanwhile(found, position, following) {
        return Some(Step::End(end));
    }
    let bounds = snapshot::bounds(found);
    // Another log has the same name now, so the reader's cursor means nothing in it.
    if is_undone || (following.is_some() && following != incarnation(found)) {
        return Some(Step::Gap(position.jump(GapReason::Ahead, bounds.floor)));
    }
    if let Some(gap) = position.gap(bounds) {
        return Some(Step::Gap(gap));
    }
    found
        .as_ref()
        .filter(|stream| position.cursor() >= stream.head)?
        .end()
        .map(Step::End)
}

/// The end of the incarnation that a reader follows, even if the stream has been made again since.
fn deleted_meanwhile(found: &Found, position: Position, following: Option<u64>) -> Option<End> {
    let stream = found.as_ref()?;
    if stream.deleted {
        return stream.end();
    }
    let is_successor = following.is_some_and(|old| old != stream.ledger.incarnation);
    let cursor = stream
        .ledger
        .inherited_head
        .filter(|&head| is_successor && head >= position.seq())?;
    Some(End {
        reason: EndReason::Deleted,
        cursor,
        note: None,
    })
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.topic.lock();
        state.waiters.leave(self.slot);
        state.keep_rounds = LINGER_ROUNDS;
    }
}
