//! What follows from each outcome of a commit.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::node::Node;
use super::op::Op;
use super::queue::{Job, Verdict, overloaded};
use super::run::Run;
use super::snapshot::{self, Found};
use super::topic::Moment;
use crate::store::{Hint, Outcome, Record, State, StoreError, StoreErrorKind};
use crate::vocabulary::{Error, ErrorKind};

/// A job whose change is with the store.
pub(super) struct Attempt {
    pub(super) job: Job,
    pub(super) verdicts: Vec<Verdict>,
    pub(super) before: Found,
    pub(super) after: Found,
    /// The new records, if anyone reads the stream.
    pub(super) records: Vec<Record>,
}

pub(super) fn settle(
    node: &Arc<Node>,
    attempt: Attempt,
    outcome: Outcome,
    began: (Moment, Instant),
) {
    match outcome {
        Outcome::Applied => applied(node, attempt, began),
        Outcome::Conflict(state) => conflicted(node, attempt, state, began.0),
        Outcome::Refused(error) => refused(node, attempt.job, error),
        // It is never planned again: if it was stored after all, that would store it twice.
        Outcome::Unknown(error) => {
            node.store.warn("commit", &error);
            let mut error = Error::from(error);
            error.is_in_doubt = true;
            attempt.job.topic.lock().is_plannable = false;
            node.hinted
                .add(&node.topics, Hint::Stream(attempt.job.topic.id.clone()));
            node.fail(attempt.job, &error);
        }
    }
}

fn applied(node: &Arc<Node>, attempt: Attempt, began: (Moment, Instant)) {
    let Attempt {
        mut job,
        verdicts,
        before,
        after,
        records,
    } = attempt;
    let runs = Run::encode(snapshot::bounds(&before).head, &records);
    // Under one lock, or a reader would see the new head and go to the store for its frames.
    let mut state = job.topic.lock();
    let is_news = state.learn(&after, began.0);
    if state.is_incarnation_of(&after) {
        node.topics.cache(&mut state, &runs);
    }
    let pause = state.turn.won(began.1, Instant::now());
    drop(state);
    node.queue.answer(job.requests.drain(..).zip(verdicts));
    if is_news {
        job.topic.wake();
    }
    node.release(job, pause);
}

fn conflicted(node: &Arc<Node>, attempt: Attempt, state: Option<State>, began: Moment) {
    let Attempt {
        mut job, before, ..
    } = attempt;
    let found = match snapshot::decode(state) {
        Ok(found) => found,
        Err(error) => return node.fail(job, &error.into()),
    };
    let revision = |found: &Found| found.as_ref().map(|stream| stream.ledger.revision);
    if revision(&found) != revision(&before) {
        job.topic.lock().turn.lost();
    }
    job.topic.observe(&found, began);

    // Another node may have taken these rows, so the relay must read the outbox again.
    let relays = job
        .requests
        .extract_if(.., |request| matches!(request.op, Op::Relay(_)));
    node.queue
        .answer(relays.map(|request| (request, Err(overloaded("another node came first")))));
    for request in &mut job.requests {
        request.conflicts += 1;
        request.needs_read = false;
    }
    // The state that came with the conflict is freshest right now, so most retries go at once.
    // A pause now and then breaks the step of nodes that keep colliding.
    let pauses = job
        .requests
        .first()
        .is_some_and(|request| request.conflicts % 8 == 0);
    let pause = if pauses { fastrand::u64(1..=5) } else { 0 };
    node.release(job, Duration::from_millis(pause));
}

fn refused(node: &Arc<Node>, mut job: Job, error: StoreError) {
    node.store.warn("commit", &error);
    if job.requests.len() > 1 && error.kind() != StoreErrorKind::Unavailable {
        // The cause may lie with one of them, which must not fail the others.
        job.requests
            .iter_mut()
            .for_each(|request| request.alone = true);
        return node.release(job, Duration::ZERO);
    }
    let error = match error.kind() {
        StoreErrorKind::Full => overloaded("the store is full").with_source(error),
        StoreErrorKind::TooLarge => too_large_for_store().with_source(error),
        _ => error.into(),
    };
    node.fail(job, &error);
}

pub(super) fn too_large_for_store() -> Error {
    Error::new(
        ErrorKind::TooLarge,
        "the batch is larger than the store takes; split it",
    )
}
