//! Turns the start that a reader asks for into a position, on a state that is read for it.

use std::sync::Arc;

use super::Stream;
use super::ledger::Mark;
use super::meters;
use super::reader::Reader;
use super::search::search;
use super::snapshot::{self, Found};
use crate::resume::{Choice, Origin, Position, Start};
use crate::vocabulary::{End, EndReason, Error, Gap, GapReason, Seq};

/// A reader at its start, and how the stream stood then.
pub(crate) struct Connection {
    pub(crate) reader: Reader,
    /// The one gap to tell of at connect. The reader has jumped it already.
    pub(crate) gap: Option<Gap>,
    pub(crate) exists: bool,
    pub(crate) end: Option<End>,
}

impl Connection {
    /// The stream's last head, if it is deleted.
    pub(crate) fn deleted_at(&self) -> Option<Seq> {
        let end = self.end.as_ref()?;
        (end.reason == EndReason::Deleted).then_some(end.cursor)
    }

    /// Whether the end is all that there is to get.
    pub(crate) fn is_spent(&self) -> bool {
        let is_at = |end: &End| self.reader.position().cursor() >= end.cursor;
        self.deleted_at().is_some() || (self.gap.is_none() && self.end.as_ref().is_some_and(is_at))
    }
}

impl Stream {
    pub(crate) async fn connect(&self, choice: Choice) -> Result<Connection, Error> {
        let topic = self.hub.node.topics.open(&self.id);
        // Before the read, or the hint of a commit that comes just after it would find no reader.
        let mut reader = Reader::new(self.hub.clone(), Arc::clone(&topic));
        let found = self.hub.node.fresh.state(&topic).await?;
        let bounds = snapshot::bounds(&found);
        let rollbacks = topic.lock().rollbacks.count;
        let (wanted, is_clients) = match choice.origin {
            Origin::Id(position) => (position, true),
            Origin::Start(start) => (
                Position::after(self.resolve(start, &found).await?),
                matches!(start, Start::After(_)),
            ),
        };
        let skipped = choice.overruled.filter(|id| id.cursor() < wanted.cursor());
        // Between an id and the oldest batch lie only those that are gone.
        let reason = match choice.origin {
            Origin::Start(Start::Oldest) => GapReason::Expired,
            _ => GapReason::Skipped,
        };
        let gap = wanted
            .gap(bounds)
            .filter(|_| is_clients)
            .or_else(|| skipped.map(|id| id.jump(reason, wanted.cursor())))
            // The end of a deleted stream says all there is to say.
            .filter(|_| !found.as_ref().is_some_and(|stream| stream.deleted));
        if let Some(gap) = &gap {
            meters::gap(gap.reason);
        }
        let position = gap
            .as_ref()
            .map_or(wanted, |gap| Position::after(gap.resumed_after));
        reader.start_at(position, &found, rollbacks);
        Ok(Connection {
            reader,
            gap,
            exists: found.is_some(),
            end: found.and_then(|stream| stream.end()),
        })
    }

    async fn resolve(&self, start: Start, found: &Found) -> Result<Seq, Error> {
        let node = &self.hub.node;
        let boundary = match (start, found) {
            (Start::After(cursor), _) => return Ok(cursor),
            (_, None) => return Ok(0),
            (Start::Oldest, Some(stream)) => return Ok(stream.floor),
            (Start::Last(count), Some(stream)) if count > 0 => {
                let is_older = |mark: Mark| stream.ledger.total.batches_since(mark.before) > count;
                search(node, &self.id, stream, Some(count), is_older).await?
            }
            (Start::Since(time), Some(stream)) if time < stream.updated_at() => {
                search(node, &self.id, stream, Some(0), |mark| mark.ts() <= time).await?
            }
            (Start::Head | Start::Last(_) | Start::Since(_), Some(stream)) => {
                return Ok(stream.head);
            }
        };
        Ok(boundary.cursor)
    }
}
