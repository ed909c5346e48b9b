//! What follows from each outcome of a commit.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::committer::Committer;
use super::op::Op;
use super::queue::{Answer, Job, overloaded};
use crate::hub::cache::Tick;
use crate::hub::stored::{self, MaybeState, StreamState};
use crate::store::{Hint, Outcome, Record, State, StoreError, StoreErrorKind};
use crate::vocabulary::{Error, ErrorKind};

/// A job whose change is with the store.
pub(super) struct Attempt {
    pub(super) job: Job,
    pub(super) answers: Vec<Answer>,
    pub(super) before: MaybeState,
    pub(super) after: MaybeState,
    /// The new records, if anyone reads the stream.
    pub(super) records: Vec<Record>,
}

pub(super) fn handle_outcome(
    committer: &Arc<Committer>,
    attempt: Attempt,
    outcome: Outcome,
    began: (Tick, Instant),
) {
    match outcome {
        Outcome::Applied => applied(committer, attempt, began),
        Outcome::Conflict(state) => conflicted(committer, attempt, state, began.0),
        Outcome::Refused(error) => refused(committer, attempt.job, error),
        // It is never planned again: if it was stored after all, that would store it twice.
        Outcome::Unknown(error) => {
            committer.store.warn("commit", &error);
            let mut error = Error::from(error);
            error.is_in_doubt = true;
            attempt.job.stream.distrust_state();
            committer
                .cache
                .hint(Hint::Stream(attempt.job.stream.id().clone()));
            committer.fail(attempt.job, &error);
        }
    }
}

fn applied(committer: &Arc<Committer>, attempt: Attempt, began: (Tick, Instant)) {
    let Attempt {
        mut job,
        answers,
        before,
        after,
        records,
    } = attempt;
    let batches = (stored::bounds(&before).head, &records[..]);
    let is_new = committer
        .cache
        .committed(&job.stream, batches, &after, began.0);
    let pause = (job.stream.pacing.lock()).won(began.1, Instant::now(), job.was_slow);
    let has_skew = |state: &&Arc<StreamState>| state.blob.skew.is_some();
    if let Some(stream) = after.as_ref().filter(has_skew)
        && before.as_ref().filter(has_skew).is_none()
    {
        let skewed = (job.stream.id().clone(), stream.latest_time());
        committer.skewed.send_replace(Some(skewed));
    }
    committer.queue.answer(job.requests.drain(..).zip(answers));
    if is_new {
        job.stream.wake_readers();
    }
    committer.release(job, pause);
}

fn conflicted(committer: &Arc<Committer>, attempt: Attempt, state: Option<State>, began: Tick) {
    let Attempt {
        mut job, before, ..
    } = attempt;
    let state = match stored::decode(state) {
        Ok(state) => state,
        Err(error) => {
            job.stream.distrust_state();
            // A deletion goes ahead on what a read can salvage.
            if let [request] = &mut job.requests[..]
                && matches!(request.op, Op::Delete)
                && request.conflicts == 0
            {
                request.conflicts = 1;
                return committer.release(job, Duration::ZERO);
            }
            return committer.fail(job, &error.into());
        }
    };
    let revision = |state: &MaybeState| state.as_ref().map_or(0, |stream| stream.blob.revision);
    let rivals_turn = match revision(&state).abs_diff(revision(&before)) {
        0 => Duration::ZERO,
        commits => job.stream.pacing.lock().lost(commits),
    };
    job.stream.observe(&state, began);
    // A store answers with the version that was expected if someone holds the stream's lock.
    let version = |state: &MaybeState| state.as_ref().map(|stream| stream.version);
    let is_locked = version(&state) == version(&before);

    // Another node may have taken these rows, so the relay must read the outbox again.
    let relays = job
        .requests
        .extract_if(.., |request| matches!(request.op, Op::Relay { .. }));
    committer.queue.answer(relays.map(|request| {
        (
            request,
            Err(overloaded("another node changed the stream first")),
        )
    }));
    for request in &mut job.requests {
        request.conflicts += 1;
        request.needs_read = false;
    }
    if is_locked {
        // A sweep need not wait, since its stream stays due. Its error is not one of an outage.
        let sweeps = (job.requests).extract_if(.., |request| matches!(request.op, Op::Sweep(_)));
        let locked = || Err(Error::new(ErrorKind::Internal, "the stream is locked"));
        (committer.queue).answer(sweeps.map(|request| (request, locked())));
        let pause = job.stream.pacing.lock().found_locked();
        let pause = if job.requests.is_empty() {
            Duration::ZERO
        } else {
            pause
        };
        return committer.release(job, pause);
    }
    // The state that came with the conflict is freshest right now, so most retries go at once.
    // A random pause now and then separates nodes that keep retrying at the same moment.
    let pauses = job
        .requests
        .first()
        .is_some_and(|request| request.conflicts % 8 == 0);
    let pause = if pauses { fastrand::u64(1..=5) } else { 0 };
    committer.release(job, Duration::from_millis(pause).max(rivals_turn));
}

fn refused(committer: &Arc<Committer>, mut job: Job, error: StoreError) {
    committer.store.warn("commit", &error);
    if job.requests.len() > 1 && error.kind() != StoreErrorKind::Unavailable {
        // The cause may lie with one of them, which must not fail the others.
        job.requests
            .iter_mut()
            .for_each(|request| request.alone = true);
        return committer.release(job, Duration::ZERO);
    }
    let error = match error.kind() {
        StoreErrorKind::Full => overloaded("the store is full").with_source(error),
        StoreErrorKind::TooLarge => too_large_for_store().with_source(error),
        _ => error.into(),
    };
    committer.fail(job, &error);
}

pub(crate) fn too_large_for_store() -> Error {
    Error::new(
        ErrorKind::TooLarge,
        "the batch is larger than the store accepts; split it into smaller batches",
    )
}
