//! What a reader finds after its position.

use std::sync::Arc;

use crate::hub::cache::{Cache, Chunk};
use crate::resume::Position;
use crate::vocabulary::{Batch, Checkpoint, End, Error, EventArray, Filter, Gap};

/// `T` is the batches, or what was made of them.
pub(crate) enum Step<T = Delivery> {
    Batches(T),
    Gap(Gap),
    End(End),
    /// It is at the head.
    Idle,
    /// What comes next is unreadable. This is reported once, and the reader keeps trying.
    Damaged(Error),
    /// The store failed. The reader pauses before it tries again.
    Failed(Error),
}

impl<T> Step<T> {
    /// The batches, or else the same step for another `U`.
    pub(crate) fn into_batches<U>(self) -> Result<T, Step<U>> {
        Err(match self {
            Self::Batches(batches) => return Ok(batches),
            Self::Gap(gap) => Step::Gap(gap),
            Self::End(end) => Step::End(end),
            Self::Idle => Step::Idle,
            Self::Damaged(error) => Step::Damaged(error),
            Self::Failed(error) => Step::Failed(error),
        })
    }
}

/// The batches of `chunk` from index `from` on, for a reader that stands at `after`.
pub(crate) struct Delivery {
    pub(crate) chunk: Arc<Chunk>,
    pub(crate) from: usize,
    pub(crate) after: Position,
}

/// A batch that has been through a filter.
pub(crate) struct Scanned {
    pub(crate) checkpoint: Checkpoint,
    /// The size of all its events.
    pub(crate) bytes: usize,
    /// The events that the filter keeps, if any.
    pub(crate) kept: Option<Batch>,
}

impl Delivery {
    pub(super) fn cost_of_scan(&self, filter: &Filter) -> usize {
        match filter.is_empty() {
            true => self.chunk.bytes() / 8,
            false => self.chunk.select(filter).cost,
        }
    }

    pub(super) fn scan(&self, filter: &Filter, cache: &Cache) -> Vec<Scanned> {
        let chunk = &self.chunk;
        let select = || chunk.prepare(chunk.select(filter), filter, cache);
        let selection = (!filter.is_empty()).then(select);
        let scan = |index| Scanned {
            checkpoint: chunk.checkpoint(index),
            bytes: chunk.events(index).len(),
            kept: match &selection {
                None => Some(chunk.batch(index, chunk.events(index))),
                Some(selection) => {
                    let mut kept = EventArray::default();
                    let events = chunk.kept(index, selection, filter);
                    events.for_each(|(_, event)| kept.push(event));
                    kept.finish().map(|it| chunk.batch(index, it.as_bytes()))
                }
            },
        };
        (self.from..chunk.len()).map(scan).collect()
    }
}
