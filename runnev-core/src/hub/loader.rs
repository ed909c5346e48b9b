//! Fetches what a stream's readers miss in the cache. It runs as a task of its own, so readers of
//! one range share a read, and a reader that stalls holds nothing of the store's.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::ledger::corrupt;
use super::meters;
use super::node::Node;
use super::run::Run;
use super::snapshot;
use super::topic::{Moment, Topic, TopicState};
use crate::store::{Bound, Range, StoreError};
use crate::vocabulary::Seq;

const READ_RECORDS: usize = 2000;
const READ_BYTES: usize = 512 << 10;

/// The run after the cursor, or `None` if the stream's state has news for the reader first. The
/// run is handed over, since a small cache may have dropped it again before the reader looks.
pub(super) type Loaded = Result<Option<Arc<Run>>, StoreError>;

/// Readers at the head have a line of their own, or each batch from another node would wait for
/// a read for everyone who replays.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Live,
    Replay,
}

#[derive(Default)]
pub(super) struct Wants([Line; 2]);

#[derive(Default)]
struct Line {
    cursors: Vec<(Seq, oneshot::Sender<Loaded>)>,
    is_loading: bool,
}

/// Asks for the batches after `cursor`. The caller holds the topic's lock, as `state`.
pub(super) fn want(
    node: &Arc<Node>,
    topic: &Arc<Topic>,
    state: &mut TopicState,
    lane: Lane,
    cursor: Seq,
) -> oneshot::Receiver<Loaded> {
    let (reply, loaded) = oneshot::channel();
    let line = &mut state.wants.0[lane as usize];
    line.cursors.push((cursor, reply));
    if !std::mem::replace(&mut line.is_loading, true) {
        node.runtime
            .spawn(serve(Arc::clone(node), Arc::clone(topic), lane));
    }
    loaded
}

/// Serves in rounds, so that a long replay cannot starve the others.
async fn serve(node: Arc<Node>, topic: Arc<Topic>, lane: Lane) {
    loop {
        let mut round = {
            let wants = &mut topic.lock().wants.0[lane as usize];
            wants.is_loading = !wants.cursors.is_empty();
            if !wants.is_loading {
                return;
            }
            std::mem::take(&mut wants.cursors)
        };
        round.sort_unstable_by_key(|(cursor, _)| *cursor);
        let mut last_read: Result<Vec<Arc<Run>>, StoreError> = Ok(Vec::new());
        for (cursor, reply) in round {
            let cached = topic.lock().runs.after(cursor).cloned();
            let is_missed = last_read
                .as_ref()
                .is_ok_and(|runs| run_after(runs, cursor).is_none());
            if cached.is_none() && is_missed && !reply.is_closed() {
                last_read = read(&node, &topic, cursor).await;
            }
            let _ = reply.send(match (cached, &last_read) {
                (Some(run), _) => Ok(Some(run)),
                (None, Ok(runs)) => Ok(run_after(runs, cursor)),
                (None, Err(error)) => Err(error.clone()),
            });
        }
    }
}

fn run_after(runs: &[Arc<Run>], cursor: Seq) -> Option<Arc<Run>> {
    runs.iter()
        .find(|run| run.after <= cursor && cursor < run.through)
        .cloned()
}

async fn read(node: &Node, topic: &Arc<Topic>, cursor: Seq) -> Result<Vec<Arc<Run>>, StoreError> {
    meters::cache_miss();
    let (known, rollbacks) = {
        let state = topic.lock();
        (state.found.clone(), state.rollbacks.count)
    };
    let began = Moment::now();
    let range = Range::new(Bound::After(cursor), READ_RECORDS, READ_BYTES);
    let (found, records) = node.store.read(&topic.id, range).await?;
    topic.observe(&found, began);

    let bounds = snapshot::bounds(&found);
    let was_due = cursor < snapshot::bounds(&known).head.min(bounds.head);
    if records.is_empty() && was_due && bounds.floor <= cursor {
        let error = corrupt(format!(
            "stream {} has lost the batches after {cursor}",
            topic.id
        ));
        node.store.warn("read", &error);
        return Err(error);
    }
    let runs = Run::encode(cursor.max(bounds.floor), &records);
    let mut state = topic.lock();
    let is_same_log = state.is_incarnation_of(&found) && state.is_incarnation_of(&known);
    if !is_same_log || state.rollbacks.count != rollbacks {
        return Ok(Vec::new());
    }
    node.topics.cache(&mut state, &runs);
    drop(state);
    node.topics.enforce_budget();
    Ok(runs)
}
