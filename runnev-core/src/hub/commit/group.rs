//! Group commit: plan a change for each stream, commit them all in one call, and act on each outcome.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{Instrument, debug_span};

use super::committer::{Committer, too_large_for_store};
use super::lanes::Call;
use super::op::{Op, overloaded};
use super::planner::Planner;
use super::queue::{Job, Request};
use crate::hub::cache::Tick;
use crate::hub::metrics;
use crate::hub::stored::{self, MaybeState};
use crate::store::{Hint, Outcome, State, StoreError, StoreErrorKind};
use crate::vocabulary::{Error, ErrorKind};

pub(super) async fn commit(committer: &Arc<Committer>, jobs: Vec<Job>) {
    let mut attempts = Vec::with_capacity(jobs.len());
    let mut changes = Vec::with_capacity(jobs.len());
    let now = committer.config.time.now();
    for mut job in jobs {
        let mut planner = Planner::new(&committer.config, job.stream.id(), &job.basis, now);
        let answers = Vec::from_iter(job.requests.iter().map(|it| planner.decide(&it.op)));
        if let Some((change, after)) = planner.finish() {
            let for_readers = job.stream.wants_batches().then(|| change.records.clone());
            attempts.push((job, answers, after, for_readers.unwrap_or_default()));
            changes.push(change);
            continue;
        }
        // These answers write nothing, so no compare-and-set checks the state that they are based
        // on. If it came from the cache, they are planned again on a fresh one.
        job.requests.iter_mut().for_each(|it| it.needs_read = true);
        if job.basis.is_fresh {
            committer.queue.answer(job.requests.drain(..).zip(answers));
        }
        committer.queue.release(job);
    }
    if changes.is_empty() {
        return;
    }
    let batches = Vec::from_iter(changes.iter().map(|change| change.records.len()));
    let requests = || attempts.iter().flat_map(|(job, ..)| &job.requests);
    let span = debug_span!(parent: None, "runnev.commit", streams = changes.len());
    for draft in requests().flat_map(|request| request.op.drafts()) {
        span.follows_from(&draft.span);
    }
    let tick = Tick::now();
    let began = Instant::now();
    let outcomes = committer.store.commit(changes).instrument(span).await;
    let ended = Instant::now();
    let slowness = (committer.lanes).judge(Call::Commit, began, committer.config.store_timeout);
    let stored = batches.iter().zip(&outcomes);
    let stored = stored.filter_map(|(count, it)| matches!(it, Outcome::Applied).then_some(count));
    metrics::commit(ended - began, requests().count(), stored.sum());
    for ((mut job, answers, after, records), outcome) in attempts.into_iter().zip(outcomes) {
        committer.suspect(&mut job, slowness, batches.len());
        match outcome {
            Outcome::Applied => {
                let added = (stored::bounds(&job.basis.state).head, &records[..]);
                let is_new = committer.cache.committed(&job.stream, added, &after, tick);
                let pause = (job.stream.pacing.lock()).won(began, ended, job.was_slow);
                committer.queue.answer(job.requests.drain(..).zip(answers));
                if is_new {
                    job.stream.wake_readers();
                }
                committer.release_after(job, pause);
            }
            Outcome::Conflict(state) => conflicted(committer, job, state, tick),
            Outcome::Refused(error) => refused(committer, job, error),
            // It is never planned again: if it was stored after all, that would store it twice.
            Outcome::Unknown(error) => {
                committer.store.warn("commit", &error);
                let mut error = Error::from(error);
                error.is_in_doubt = true;
                job.stream.distrust_state();
                committer.cache.hint(Hint::Stream(job.stream.id().clone()));
                committer.fail(job, &error);
            }
        }
    }
    committer.cache.evict();
}

fn conflicted(committer: &Arc<Committer>, mut job: Job, state: Option<State>, tick: Tick) {
    for request in &mut job.requests {
        request.conflicts += 1;
        request.needs_read = false;
    }
    // Another node may have taken these rows, so the relay must read the outbox again.
    let is_relay = |request: &Request| matches!(request.op, Op::Relay { .. });
    let beaten = || overloaded("another node changed the stream first");
    committer.fail_where(&mut job, is_relay, beaten);
    let conflicts = job.requests.first().map_or(1, |request| request.conflicts);
    let state = match stored::decode(state) {
        Ok(state) => state,
        Err(error) => {
            job.stream.distrust_state();
            // A deletion goes ahead on what a read can salvage.
            return match job.is_deletion() && conflicts == 1 {
                true => committer.queue.release(job),
                false => committer.fail(job, &error.into()),
            };
        }
    };
    let revision = |state: &MaybeState| state.as_ref().map_or(0, |stream| stream.blob.revision);
    let mut pause = match revision(&state).abs_diff(revision(&job.basis.state)) {
        0 => Duration::ZERO,
        commits => job.stream.pacing.lock().lost(Instant::now(), commits),
    };
    job.stream.observe(&state, tick);
    // A store answers with the version that was expected if someone holds the stream's lock.
    let version = |state: &MaybeState| state.as_ref().map(|stream| stream.version);
    if version(&state) == version(&job.basis.state) {
        // A sweep need not wait, since its stream stays due. Its error is not one of an outage.
        let locked = || Error::new(ErrorKind::Internal, "the stream is locked");
        committer.fail_where(&mut job, |it| matches!(it.op, Op::Sweep(_)), locked);
        pause = job.stream.pacing.lock().found_locked() * u32::from(!job.requests.is_empty());
    } else if conflicts.is_multiple_of(8) {
        // The state that came with the conflict is freshest right now, so most retries go at once.
        // A random pause now and then separates nodes that keep retrying at the same moment.
        pause = pause.max(Duration::from_millis(fastrand::u64(1..=5)));
    }
    committer.release_after(job, pause);
}

fn refused(committer: &Committer, mut job: Job, error: StoreError) {
    committer.store.warn("commit", &error);
    if job.requests.len() > 1 && error.kind() != StoreErrorKind::Unavailable {
        // The cause may lie with one of them, which must not fail the others.
        job.requests.iter_mut().for_each(|it| it.alone = true);
        return committer.queue.release(job);
    }
    let error = match error.kind() {
        StoreErrorKind::Full => overloaded("the store is full").with_source(error),
        StoreErrorKind::TooLarge => too_large_for_store().with_source(error),
        _ => error.into(),
    };
    committer.fail(job, &error);
}
