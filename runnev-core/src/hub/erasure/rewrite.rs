//! Rewrites a stream's batches and outbox rows without the events that are to go.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::hub::node::Node;
use crate::hub::stored::{self, corrupt};
use crate::store::{Bound, OutboxRow, Range, StoreError, StoreErrorKind};
use crate::vocabulary::{Batch, Error, ErrorKind, Events, Filter, Seq, StreamId, json, scan};

pub(super) const PAGE_ITEMS: usize = 500;
pub(super) const PAGE_BYTES: usize = 256 << 10;

/// The batches of one stream that are left to do.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Span {
    pub(super) after: Seq,
    pub(super) through: Seq,
}

impl Span {
    pub(super) fn of_batch(seq: Seq) -> Self {
        Self {
            after: seq.saturating_sub(1),
            through: seq,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.after >= self.through
    }

    /// Erases from the next page, up to the first batch that someone else has rewritten meanwhile.
    /// Without a filter it erases every event. Damage is an error once, and is then passed over.
    pub(super) async fn erase_page(
        &mut self,
        node: &Node,
        id: &StreamId,
        filter: Option<&Filter>,
    ) -> Result<u64, Error> {
        let limits = node.store.limits;
        let limit = PAGE_ITEMS.min(limits.max_records).max(1);
        let range = Range::new(Bound::After(self.after), limit, PAGE_BYTES);
        let (state, mut records) = node.store.read_unchecked(id, range).await?;
        records.retain(|record| record.seq <= self.through);
        // If there are no records, a trim may have taken just those that were read.
        let floor = stored::bounds(&state).floor;
        let mut done = if floor > self.after {
            floor
        } else {
            self.through
        };
        let mut rewrites = Vec::new();
        let mut counts = Vec::new();
        let mut bytes = 0;
        for (index, record) in records.iter().enumerate() {
            let batch = Batch::new(record.seq, record.ts, &record.events);
            let rest = match filter {
                // A new checksum must not make a damaged batch pass for a sound one.
                Some(_) if stored::verify(record).is_err() => None,
                Some(filter) => batch.without_events(|event| filter.matches(event)),
                None => Some(("[]".into(), scan(batch.json()).count() as u64)),
            };
            bytes += record.events.len();
            if index > 0 && (rest.is_none() || bytes > limits.max_bytes) {
                break;
            }
            done = record.seq;
            let Some((events, count)) = rest else {
                self.after = done;
                return Err(corrupt(format!("batch {done} of `{}` is damaged", id.name())).into());
            };
            if count > 0 || filter.is_none() {
                rewrites.push(stored::erased(record, events));
                counts.push((record.seq, count));
            }
            tokio::task::coop::consume_budget().await;
        }
        let mut erased = 0;
        if !rewrites.is_empty() {
            let applied = node.store.rewrite(id, rewrites).await;
            let applied = applied.map_err(erase_error)?;
            for ((seq, count), is_applied) in counts.into_iter().zip(applied) {
                match is_applied {
                    true => erased += count,
                    false => done = done.min(seq - 1),
                }
            }
        }
        self.after = done;
        Ok(erased)
    }
}

/// Erases from a waiting or rejected row, or without a filter deletes it. Returns the number of
/// events that matched.
pub(super) async fn erase_row(
    node: &Node,
    row: &OutboxRow,
    filter: Option<&Filter>,
) -> Result<u64, Error> {
    let (rest, count) = without_matches(row, filter);
    if count == 0 && filter.is_some() {
        return Ok(0);
    }
    let rewritten = node.store.rewrite_outbox_row(row, rest).await;
    // A row that has changed is read again. One that was published is gone then, and is found
    // among the batches.
    let changed = || Error::new(ErrorKind::Overloaded, "an outbox row changed meanwhile");
    rewritten
        .map_err(erase_error)?
        .then_some(count)
        .ok_or_else(changed)
}

/// What is left of a row's events, if the row is to stay, and how many of them match.
pub(super) fn without_matches(row: &OutboxRow, filter: Option<&Filter>) -> (Option<Bytes>, u64) {
    let Some(filter) = filter else {
        return (None, 0);
    };
    let text = json::text(&row.events).unwrap_or_default().trim();
    // A row with one event and no array around it was rejected, and holds the text all the same.
    let mut events = match text.starts_with('{') {
        true => vec![text],
        false => json::elements(text),
    };
    let count = events.extract_if(.., |event| filter.matches(event)).count();
    let rest = match (events.is_empty(), row.close) {
        (true, false) => None,
        (true, true) => Some(Bytes::from_static(Events::EMPTIED_ROW)),
        (false, _) => Some(format!("[{}]", events.join(",")).into()),
    };
    (rest, count as u64)
}

pub(super) fn erase_error(error: StoreError) -> Error {
    match error.kind() {
        StoreErrorKind::Unsupported => not_supported(),
        _ => error.into(),
    }
}

pub(super) fn not_supported() -> Error {
    let detail = "this store does not support erasing; trim or delete the stream instead";
    Error::new(ErrorKind::NotSupported, detail)
}
