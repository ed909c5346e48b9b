//! Turns the start that a reader asks for into a position, on a state that is read for it.

use std::sync::Arc;

use super::reader::Reader;
use crate::hub::budget::Owner;
use crate::hub::cache::{Cache, Sought, head_of};
use crate::hub::metrics;
use crate::hub::stored::{self, MaybeState};
use crate::resume::{Choice, Origin, Position, Start};
use crate::vocabulary::{End, EndReason, Error, Gap, GapReason, Seq, StreamId};

/// A reader at its start, and how the stream stood then.
pub(crate) struct Started {
    pub(crate) reader: Reader,
    /// The one gap to tell of at the start, once that is checked. The reader has jumped it already.
    pub(crate) gap: Option<Gap>,
    pub(crate) end: Option<End>,
    state: MaybeState,
}

impl Started {
    /// Reads the stream's state. [`Started::seek`] must follow.
    pub(crate) async fn open(cache: Arc<Cache>, id: &StreamId, by: Owner) -> Result<Self, Error> {
        let stream = cache.open(id);
        // The reader is added before the state is read. Hints for streams without a reader are
        // dropped, so a commit just after the read would otherwise go unnoticed until the next poll.
        let mut reader = Reader::new(cache, stream, by);
        let state = reader.cache.fresh.state(&reader.stream).await;
        let state = state.inspect_err(|it| it.damage().into_iter().for_each(metrics::damage))?;
        reader.follow(&state);
        Ok(Self {
            reader,
            gap: None,
            end: state.as_ref().and_then(|stream| stream.end()),
            state,
        })
    }

    pub(crate) async fn seek(&mut self, Choice { origin, overruled }: Choice) -> Result<(), Error> {
        let wanted = match origin {
            Origin::Id(position) => position,
            Origin::Start(start) => self.resolve(start).await?,
        };
        let skipped = overruled.filter(|id| id.cursor() < wanted.cursor());
        // Between an id and the oldest batch lie only those that are gone.
        let reason = match origin {
            Origin::Start(Start::Oldest) => GapReason::Expired,
            _ => GapReason::Skipped,
        };
        let is_named = origin.position().is_some();
        let gap = (wanted.gap(stored::bounds(&self.state)))
            .filter(|_| is_named)
            .or_else(|| skipped.map(|id| id.jump(reason, wanted.cursor())))
            // The end of a deleted stream says all there is to say.
            .filter(|_| self.deleted_at().is_none());
        self.reader.start_at(wanted, is_named, gap);
        Ok(())
    }

    async fn resolve(&self, start: Start) -> Result<Position, Error> {
        let (sought, stream) = match (start, &self.state) {
            (Start::After(cursor), _) => return Ok(Position::after(cursor)),
            (Start::At(checkpoint), _) => return Ok(checkpoint.into()),
            (_, None) => return Ok(Position::after(0)),
            (Start::Oldest, Some(stream)) => return Ok(Position::after(stream.floor)),
            (Start::Last(count), Some(stream)) if count > 0 => (Sought::Last(count), stream),
            (Start::Since(time), Some(stream)) if time < stream.updated_at() => {
                (Sought::Since(time), stream)
            }
            (Start::Head | Start::Last(_) | Start::Since(_), Some(_)) => {
                return Ok(head_of(&self.state).into());
            }
        };
        let Reader { cache, owner, .. } = &self.reader;
        let id = self.reader.stream.id();
        let found = cache
            .searches
            .find(&cache.store, id, stream, sought, cache.gate.turn(owner));
        Box::pin(found).await.map(Position::after)
    }

    pub(crate) fn exists(&self) -> bool {
        // An expired stream that a publish will bring back has a tombstone, but no end.
        self.state.as_ref().is_some_and(|it| !it.deleted) || self.end.is_some()
    }

    /// The cursor before its first batch. A stream that is created again goes on from the old head.
    pub(crate) fn beginning(&self) -> Seq {
        self.state
            .as_ref()
            .map_or(0, |stream| match stream.deleted {
                true => stream.head,
                false => stream.blob.inherited_head.unwrap_or(0),
            })
    }

    /// The stream's last head, if it is deleted.
    pub(crate) fn deleted_at(&self) -> Option<Seq> {
        let end = self.end.as_ref()?;
        (end.reason == EndReason::Deleted).then_some(end.cursor)
    }

    /// Whether the end is all that there is to get.
    pub(crate) fn is_spent(&mut self) -> bool {
        self.deleted_at().is_some() || (self.end.is_some() && self.reader.is_at_end())
    }
}
