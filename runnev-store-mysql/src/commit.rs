//! Commits a group of changes in one transaction and two round trips. The first locks the streams
//! and reads their versions, and the second writes the changes that match.

use std::collections::{HashMap, HashSet};

use runnev_core::StreamId;
use runnev_core::store::{Change, Outcome};
use runnev_store_sql::Sender;

use crate::error::{DEADLOCK, DUPLICATE_KEY, Failure};
use crate::pool::{COMMIT, Pool};
use crate::sql::{Statement, sql};
use crate::{batches, keys, locks, outbox, pack, streams, watch};

const ATTEMPTS: usize = 5;

enum Stopped {
    RolledBack(Failure),
    InDoubt(Failure),
}

pub(crate) async fn commit(pool: &Pool, sender: &Sender, changes: &[Change]) -> Vec<Outcome> {
    let mut all = Vec::with_capacity(changes.len());
    let mut groups = vec![changes];
    while let Some(group) = groups.pop() {
        let shared = match persist(pool, sender, group).await {
            Ok(applied) => {
                all.extend(outcomes(pool, group, &applied).await);
                continue;
            }
            // Halving finds the change at fault, so that it fails none of its neighbours.
            Err(Stopped::RolledBack(failure)) if group.len() > 1 && failure.blames_the_data() => {
                let (first, second) = group.split_at(group.len() / 2);
                groups.extend([second, first]);
                continue;
            }
            Err(Stopped::RolledBack(failure)) => Outcome::Refused(failure.into()),
            Err(Stopped::InDoubt(failure)) => Outcome::Unknown(failure.into()),
        };
        all.extend(std::iter::repeat_n(shared, group.len()));
    }
    all
}

/// Runs the transaction, and again if another one gets in its way.
async fn persist<'a>(
    pool: &Pool,
    sender: &Sender,
    changes: &'a [Change],
) -> Result<HashSet<&'a StreamId>, Stopped> {
    // Every node takes its locks in the order of the primary key, so groups seldom deadlock.
    let mut sorted = Vec::from_iter(changes);
    sorted.sort_by_cached_key(|change| change.stream.to_string());
    let mut attempt = 1;
    loop {
        match transact(pool, sender, &sorted).await {
            // A missing row cannot be locked, so another node may have created the stream since.
            Err(Stopped::RolledBack(failure))
                if attempt < ATTEMPTS && failure.is_one_of(&[DEADLOCK, DUPLICATE_KEY]) =>
            {
                attempt += 1;
            }
            end => return end,
        }
    }
}

/// Gives the streams whose changes are stored.
async fn transact<'a>(
    pool: &Pool,
    sender: &Sender,
    changes: &[&'a Change],
) -> Result<HashSet<&'a StreamId>, Stopped> {
    let locked = locks::lock(pool, changes).await;
    let (mut lease, changes) = locked.map_err(Stopped::RolledBack)?;
    let mut packs = Vec::new();
    for change in &changes {
        packs.extend(pack::packs_of(&change.records).map(|pack| (&change.stream, pack)));
    }
    let last_records = async { batches::insert(lease.connection()?, &packs).await };
    let last_records = last_records.await.map_err(Stopped::RolledBack)?;

    let receipts = changes.iter().flat_map(|change| &change.receipts);
    let changed = changes.iter().map(|change| &change.stream);
    let statements = [
        // `REPLACE` would overwrite a stream that another node has just created.
        write_states("INSERT", &changes, |change| change.expected.is_none()),
        write_states("REPLACE", &changes, |change| change.expected.is_some()),
        last_records,
        keys::insert(&packs),
        remove(batches::DELETE, &changes),
        remove(keys::DELETE, &changes),
        remove(DELETE_STREAMS, &changes),
        outbox::delete(receipts.copied()),
        watch::announce(sender.changed(changed, watch::MAX_MESSAGE_BYTES)),
        COMMIT.into(),
    ];
    match lease.finish(&statements).await {
        Ok(_) => Ok(changes.iter().map(|change| &change.stream).collect()),
        Err(failure) if failure.is_verdict() => Err(Stopped::RolledBack(failure)),
        Err(failure) => Err(Stopped::InDoubt(failure)),
    }
}

fn write_states(verb: &str, changes: &[&Change], is_wanted: fn(&Change) -> bool) -> Statement {
    let changes = changes.iter().filter(|change| is_wanted(change));
    let rows = changes.filter_map(|it| Some(streams::values(&it.stream, it.state.as_ref()?)));
    Statement::list(sql!("? INTO runnev_streams VALUES ", sql!(verb)), rows, "")
}

const DELETE_STREAMS: &str = "DELETE s FROM runnev_streams s FORCE INDEX (PRIMARY) WHERE";

fn remove(delete: &str, changes: &[&Change]) -> Statement {
    let changes = changes.iter();
    let removals = changes.filter(|change| change.state.is_none() && change.expected.is_some());
    let streams = removals.map(|change| sql!("?", change.stream));
    Statement::list(sql!("? stream IN (", sql!(delete)), streams, ")")
}

async fn outcomes(pool: &Pool, changes: &[Change], applied: &HashSet<&StreamId>) -> Vec<Outcome> {
    let all = changes.iter().map(|change| &change.stream);
    let beaten = Vec::from_iter(all.filter(|it| !applied.contains(it)).cloned());
    if beaten.is_empty() {
        return vec![Outcome::Applied; changes.len()];
    }
    let conflicts = match streams::states(pool, &beaten).await {
        Ok(states) => states.into_iter().map(Outcome::Conflict).collect(),
        Err(error) => vec![Outcome::Refused(error); beaten.len()],
    };
    let mut conflicts: HashMap<_, _> = beaten.into_iter().zip(conflicts).collect();
    let outcome = |change: &Change| conflicts.remove(&change.stream).unwrap_or(Outcome::Applied);
    changes.iter().map(outcome).collect()
}
