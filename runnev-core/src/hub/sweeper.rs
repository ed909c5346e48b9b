//! Retention, expiry and idle closing. It all goes through the same commits as a publish, so every
//! node may sweep.

use std::sync::Arc;

use futures_util::StreamExt;

use super::node::Node;
use super::op::{Cut, Op, Sweep};
use super::search::search;
use super::snapshot::Snapshot;
use crate::store::Trim;
use crate::vocabulary::{Error, StreamId};

const STREAMS_PER_PASS: usize = 1000;
/// Streams that are swept side by side share their commits.
const STREAMS_AT_ONCE: usize = 250;
/// After this many calls a long trim lets the other streams have their turn.
const TRIMS_PER_TURN: usize = 8;

pub(super) async fn run(node: Arc<Node>) {
    loop {
        // Jittered, so that nodes which started together do not sweep in step.
        let pause = node
            .config
            .poll_interval
            .mul_f64(0.75 + fastrand::f64() / 4.0);
        tokio::time::sleep(pause).await;
        while pass(&node).await == Trim::More {
            tokio::task::yield_now().await;
        }
    }
}

/// Sweeps the streams that have been due longest, and says whether to go on at once.
async fn pass(node: &Node) -> Trim {
    let Ok(due) = node.store.due(node.now(), STREAMS_PER_PASS).await else {
        return Trim::Done;
    };
    let is_full = due.len() >= STREAMS_PER_PASS;
    let results: Vec<Result<Trim, Error>> = futures_util::stream::iter(due)
        .map(|id| async move { sweep(node, &id).await })
        .buffer_unordered(STREAMS_AT_ONCE)
        .collect()
        .await;
    // Failures are logged where they happen, and their streams stay due for the next round.
    let goes_on = results
        .into_iter()
        .flatten()
        .any(|trim| is_full || trim == Trim::More);
    if goes_on { Trim::More } else { Trim::Done }
}

async fn sweep(node: &Node, id: &StreamId) -> Result<Trim, Error> {
    let Some(stream) = node.fresh.state(&node.topics.open(id)).await? else {
        return Ok(Trim::Done);
    };
    let incarnation = stream.ledger.incarnation;
    let first = Sweep {
        incarnation,
        freed: 0,
        cut: cut(node, id, &stream).await?,
    };
    // A full store may refuse even this change, and freeing what is gone already is the way out.
    let (swept, _) = match node.change(id, Op::Sweep(first)).await {
        Err(_) if stream.ledger.freed < stream.floor => (Some(stream), false),
        other => other?,
    };
    let Some(stream) = swept.filter(|stream| stream.ledger.freed < stream.floor) else {
        return Ok(Trim::Done);
    };
    for _ in 0..TRIMS_PER_TURN {
        if node.store.trim(id).await? == Trim::Done {
            let last = Sweep {
                incarnation,
                freed: stream.floor,
                cut: None,
            };
            node.change(id, Op::Sweep(last)).await?;
            return Ok(Trim::Done);
        }
    }
    Ok(Trim::More)
}

/// Where the floor should be now, if retention moves it.
async fn cut(node: &Node, id: &StreamId, stream: &Snapshot) -> Result<Option<Cut>, Error> {
    let (settings, now) = (stream.ledger.settings(), node.now());
    let outgrows = |mark| stream.outgrows(mark, &settings, now);
    if !stream.ledger.oldest.is_some_and(outgrows) {
        return Ok(None);
    }
    let boundary = search(node, id, stream, settings.max_batches(), outgrows).await?;
    Ok(Some(Cut {
        settings,
        floor: boundary.cursor,
        oldest: boundary.next,
    }))
}
