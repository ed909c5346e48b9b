//! Group commit: read the states, look up the keys, plan, and commit against those versions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::meters;
use super::node::Node;
use super::plan::Planner;
use super::queue::{Job, overloaded};
use super::settle::{Attempt, settle};
use super::snapshot::{self, Found};
use super::topic::Moment;
use crate::store::{Outcome, Record};
use crate::vocabulary::{Error, StreamId};

const MAX_CONFLICTS: u32 = 1000;

/// A job, and what it is planned on.
struct Basis {
    job: Job,
    found: Found,
    is_fresh: bool,
    keyed: HashMap<String, Record>,
}

pub(super) async fn run(node: Arc<Node>) {
    while let Some(jobs) = node.queue.next_group(node.store.limits).await {
        let jobs = jobs
            .into_iter()
            .filter_map(|job| drop_overdue(&node, job))
            .collect();
        let bases = find_keys(&node, read_states(&node, jobs).await).await;
        commit(&node, bases).await;
        // Those who were just answered get to queue their next request, and so share a commit. A
        // store that never has to wait would otherwise keep this task running for good.
        tokio::task::yield_now().await;
    }
}

fn drop_overdue(node: &Arc<Node>, mut job: Job) -> Option<Job> {
    let now = Instant::now();
    let overdue = job.requests.extract_if(.., |request| {
        request.conflicts >= MAX_CONFLICTS || now - request.arrived > node.config.store_timeout
    });
    let error = || Err(overloaded("the store was busy for too long"));
    node.queue.answer(overdue.map(|request| (request, error())));
    if job.requests.is_empty() {
        node.release(job, Duration::ZERO);
        return None;
    }
    Some(job)
}

async fn read_states(node: &Arc<Node>, jobs: Vec<Job>) -> Vec<Basis> {
    let basis = |job, found, is_fresh| Basis {
        job,
        found,
        is_fresh,
        keyed: HashMap::new(),
    };
    let (mut bases, mut unknown) = (Vec::with_capacity(jobs.len()), Vec::new());
    for job in jobs {
        let state = job.topic.lock();
        let cached = state.is_plannable.then(|| state.found.clone());
        drop(state);
        match cached.filter(|_| !job.requests.iter().any(|request| request.needs_read)) {
            Some(found) => bases.push(basis(job, found, false)),
            None => unknown.push(job),
        }
    }
    if unknown.is_empty() {
        return bases;
    }
    let ids: Vec<StreamId> = unknown.iter().map(|job| job.topic.id.clone()).collect();
    let began = Moment::now();
    let mut states = node.store.state(&ids).await.map(Vec::into_iter);
    for job in unknown {
        let state = states
            .as_mut()
            .map(|states| states.next().flatten())
            .map_err(|e| e.clone());
        match state.and_then(snapshot::decode) {
            Ok(found) => {
                job.topic.observe(&found, began);
                bases.push(basis(job, found, true));
            }
            Err(error) => {
                node.store.warn("state", &error);
                node.fail(job, &error.into());
            }
        }
    }
    bases
}

async fn find_keys(node: &Arc<Node>, mut bases: Vec<Basis>) -> Vec<Basis> {
    let (mut owners, mut keys) = (Vec::new(), Vec::new());
    for (index, basis) in bases
        .iter()
        .enumerate()
        .filter(|(_, basis)| basis.found.is_some())
    {
        let drafts = basis
            .job
            .requests
            .iter()
            .flat_map(|request| request.op.drafts());
        for key in drafts.filter_map(|draft| draft.key.clone()) {
            owners.push(index);
            keys.push((basis.job.topic.id.clone(), key));
        }
    }
    if keys.is_empty() {
        return bases;
    }
    match node.store.find_keys(&keys).await {
        Ok(records) => {
            for ((index, (_, key)), record) in owners.into_iter().zip(keys).zip(records) {
                bases[index]
                    .keyed
                    .extend(record.map(|record| (key, record)));
            }
        }
        Err(error) => {
            let error = Error::from(error);
            owners.dedup();
            for index in owners.into_iter().rev() {
                node.fail(bases.remove(index).job, &error);
            }
        }
    }
    bases
}

async fn commit(node: &Arc<Node>, bases: Vec<Basis>) {
    let (mut attempts, mut changes) = (Vec::new(), Vec::new());
    for Basis {
        mut job,
        found,
        is_fresh,
        keyed,
    } in bases
    {
        let mut planner = Planner::new(&node.config, &job.topic.id, found.as_deref(), keyed);
        let verdicts: Vec<_> = job.requests.iter().map(|r| planner.decide(&r.op)).collect();
        match planner.finish() {
            Some((change, after)) => {
                let is_read = job.topic.lock().cache_rounds > 0;
                let records = if is_read {
                    change.records.clone()
                } else {
                    Vec::new()
                };
                attempts.push(Attempt {
                    job,
                    verdicts,
                    before: found,
                    after,
                    records,
                });
                changes.push(change);
            }
            None if is_fresh => {
                node.queue.answer(job.requests.drain(..).zip(verdicts));
                node.release(job, Duration::ZERO);
            }
            // No compare-and-set will vouch for the cached state that these verdicts rest on.
            None => {
                job.requests
                    .iter_mut()
                    .for_each(|request| request.needs_read = true);
                node.release(job, Duration::ZERO);
            }
        }
    }
    if changes.is_empty() {
        return;
    }
    let began = (Moment::now(), Instant::now());
    let batches: Vec<usize> = changes.iter().map(|change| change.records.len()).collect();
    let outcomes = node.store.commit(changes).await;
    let stored = batches.iter().zip(&outcomes);
    let stored = stored.filter(|(_, outcome)| matches!(outcome, Outcome::Applied));
    meters::commit(
        began.1.elapsed(),
        attempts.iter().map(|attempt| attempt.verdicts.len()).sum(),
        stored.map(|(batches, _)| batches).sum(),
    );
    for (attempt, outcome) in attempts.into_iter().zip(outcomes) {
        settle(node, attempt, outcome, began);
    }
    node.topics.enforce_budget();
}
