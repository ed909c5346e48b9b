//! Commits: one script for each bucket, which checks and then writes.

use std::collections::BTreeMap;

use redis::{Cmd, Value};
use runnev_core::store::{Change, Outcome, StoreError};

use crate::error::{self, Failure};
use crate::router::{Call, parse};
use crate::schema::{self, Bucket, FORMAT};
use crate::script::{COMMIT, COMMIT_EVEN_IF_FULL, Script};
use crate::store::RedisStore;

/// A change, its place in the commit, and its stream's id.
struct Entry<'a> {
    place: usize,
    id: String,
    change: &'a Change,
}

pub(crate) async fn commit(store: &RedisStore, changes: &[Change]) -> Vec<Outcome> {
    let mut groups = BTreeMap::<_, Vec<Entry>>::new();
    for (place, change) in changes.iter().enumerate() {
        let (bucket, id) = schema::locate(&change.stream);
        let group = groups.entry((bucket, needs_room(change))).or_default();
        group.push(Entry { place, id, change });
    }
    let calls: Vec<_> = groups
        .iter()
        .map(|(&(bucket, needs_room), group)| {
            let script = if needs_room {
                &COMMIT
            } else {
                &COMMIT_EVEN_IF_FULL
            };
            call(store, script, bucket, group)
        })
        .collect();

    let mut placed = Vec::with_capacity(changes.len());
    for (group, reply) in groups.values().zip(store.router.run_once(&calls).await) {
        let outcomes = reply
            .and_then(|reply| outcomes(reply, group.len()).map_err(Failure::MayHaveRun))
            .unwrap_or_else(|failure| vec![failure.into(); group.len()]);
        placed.extend(group.iter().map(|entry| entry.place).zip(outcomes));
    }
    placed.sort_unstable_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Commits nothing to every bucket. That finds its server, marks or checks its format, and shows
/// that this user may write there.
pub(crate) async fn prepare(store: &RedisStore) -> Result<(), StoreError> {
    let calls: Vec<_> = Bucket::all()
        .map(|bucket| call(store, &COMMIT_EVEN_IF_FULL, bucket, &[]))
        .collect();
    store.router.query::<()>(&calls).await.map(drop)
}

/// Deleting a stream and raising its floor are how room is made, so a full server takes whatever
/// adds neither a record nor a stream.
fn needs_room(change: &Change) -> bool {
    change.expected.is_none() || !change.records.is_empty()
}

fn call(store: &RedisStore, script: &'static Script, bucket: Bucket, group: &[Entry]) -> Call {
    let keys = &store.keys;
    let mut used = vec![
        keys.format(bucket),
        keys.states(bucket),
        keys.names(bucket),
        keys.due(bucket),
    ];
    used.extend(
        group
            .iter()
            .flat_map(|entry| keys.of_stream(bucket, &entry.id)),
    );
    let mut command = script.run(&used);
    command.arg(FORMAT).arg(&store.channel).arg(&store.sender);
    for entry in group {
        add_change(&mut command, &entry.id, entry.change);
    }
    Call {
        bucket,
        command,
        script: Some(script),
    }
}

fn add_change(command: &mut Cmd, id: &str, change: &Change) {
    let expected = change.expected.map(|version| version.to_string());
    let state = change.state.as_ref().map(schema::encode_state);
    let records = change.records.iter();
    let keys = records.filter_map(|record| Some((record.seq, record.key.as_ref()?)));
    command
        .arg(id)
        .arg(expected.unwrap_or_default())
        .arg(state.unwrap_or_default())
        .arg(change.records.len())
        .arg(keys.clone().count());
    for record in &change.records {
        command.arg(record.seq).arg(schema::encode_record(record));
    }
    for (seq, key) in keys {
        command.arg(seq).arg(key);
    }
}

fn outcomes(reply: Value, count: usize) -> Result<Vec<Outcome>, StoreError> {
    let replies: Vec<Vec<Value>> = parse(reply)?;
    if replies.len() != count {
        return Err(error::damaged());
    }
    replies.into_iter().map(outcome).collect()
}

fn outcome(reply: Vec<Value>) -> Result<Outcome, StoreError> {
    let mut parts = reply.into_iter();
    let mut next = || parts.next().unwrap_or(Value::Nil);
    match parse::<String>(next())?.as_str() {
        "applied" => Ok(Outcome::Applied),
        "conflict" => {
            let state = parse::<Option<Vec<u8>>>(next())?.map(schema::decode_state);
            Ok(state
                .transpose()
                .map_or_else(Outcome::Refused, Outcome::Conflict))
        }
        "refused" => {
            let text: String = parse(next())?;
            let (code, details) = text.split_once(' ').unwrap_or((&text, ""));
            Ok(Outcome::Refused(error::explain(code, details).into()))
        }
        _ => Err(error::damaged()),
    }
}
