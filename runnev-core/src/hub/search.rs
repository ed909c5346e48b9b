//! Finds a place in a stream by time, count or size, in a number of reads that grows with the
//! logarithm of its length. It assumes nothing about how dense the sequences are.

use super::ledger::Mark;
use super::node::Node;
use super::snapshot::{self, Snapshot};
use crate::store::{Bound, Range};
use crate::vocabulary::{Error, Seq, StreamId};

const PROBE_RECORDS: usize = 16;
const PROBE_BYTES: usize = 32 << 10;

pub(super) struct Boundary {
    /// The last batch that is passed over, or else the floor.
    pub(super) cursor: Seq,
    /// The batch after it.
    pub(super) next: Option<Mark>,
}

/// Where the batches that `passes_over` holds for end. They must come before all others.
/// `keeping` is about how many are expected after them, which for 1, 2, 3 saves all reads but one.
pub(super) async fn search(
    node: &Node,
    id: &StreamId,
    stream: &Snapshot,
    keeping: Option<u64>,
    passes_over: impl Fn(Mark) -> bool,
) -> Result<Boundary, Error> {
    let mut found = Boundary {
        cursor: stream.floor,
        next: None,
    };
    if let Some(oldest) = stream.oldest().filter(|&oldest| !passes_over(oldest)) {
        return Ok(Boundary {
            next: Some(oldest),
            ..found
        });
    }
    // Every batch through `low` is passed over, and none above `high` is.
    let mut low = stream.floor.max(stream.ledger.first.saturating_sub(1));
    let mut high = stream.head;
    let mut probe = keeping.map_or(low, |count| high.saturating_sub(count).saturating_sub(1));
    while low < high {
        probe = probe.clamp(low, high - 1);
        let range = Range::new(Bound::After(probe), PROBE_RECORDS, PROBE_BYTES);
        let (state, records) = node.store.read(id, range).await?;
        found.cursor = found.cursor.max(snapshot::bounds(&state).floor);

        let mut passed = probe;
        let mut is_open_ended = false;
        for record in records.iter().take_while(|record| record.seq <= high) {
            let (mark, _) = Mark::decode(record)?;
            is_open_ended = passes_over(mark);
            if !is_open_ended {
                found.next = Some(mark);
                break;
            }
            passed = mark.seq;
            found.cursor = found.cursor.max(passed);
        }
        if !is_open_ended {
            high = passed;
        }
        low = low.max(found.cursor);
        probe = low.midpoint(high);
    }
    Ok(found)
}
