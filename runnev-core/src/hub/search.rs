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
    /// The last batch that is passed over, or else the floor. It is not above the given head.
    pub(super) cursor: Seq,
    /// The batch after it, if the search came across one.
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
        // The floor may have passed the head that the caller knows of.
        let floor = snapshot::bounds(&state).floor.min(stream.head);
        found.cursor = found.cursor.max(floor);
        // Nothing is left above the probe, unless the floor overtook just the records that were read.
        if records.is_empty() && floor <= probe {
            high = probe;
        }
        for record in &records {
            let (mark, previous) = Mark::decode(record)?;
            if mark.seq > high || !passes_over(mark) {
                found.next = Some(mark);
                high = high.min(previous);
                break;
            }
            found.cursor = found.cursor.max(mark.seq);
        }
        low = low.max(found.cursor);
        probe = low.midpoint(high);
    }
    Ok(found)
}
