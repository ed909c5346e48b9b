//! Streams that wait for a group. Projects take turns, so a flood to many streams delays only its own.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use crate::hub::cache::CachedStream;
use crate::vocabulary::Name;

/// Every other publish waits for a group's commit.
const GROUP_STREAMS: usize = 250;
/// A turn ends after so many streams, or with its group. So one large batch uses up a turn too.
const TURN_STREAMS: usize = 64;

/// A stream, and the most streams that its group may have.
type Waiting = (Arc<CachedStream>, usize);

#[derive(Default)]
pub(super) struct Line {
    projects: HashMap<Name, VecDeque<Waiting>>,
    /// The first has the turn.
    round: VecDeque<Name>,
    has_turn_begun: bool,
}

impl Line {
    pub(super) fn push(&mut self, stream: Arc<CachedStream>, group_limit: Option<usize>) {
        let project = stream.id().project();
        let streams = self.projects.entry(project.clone()).or_default();
        self.round
            .extend(streams.is_empty().then(|| project.clone()));
        streams.push_back((stream, group_limit.unwrap_or(GROUP_STREAMS)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.round.is_empty()
    }

    /// The next stream, if it may join a group that has `count` already.
    pub(super) fn pop(&mut self, count: usize) -> Option<Waiting> {
        if count.is_multiple_of(TURN_STREAMS) && std::mem::take(&mut self.has_turn_begun) {
            self.round.rotate_left(1);
        }
        let streams = self.projects.get_mut(self.round.front()?)?;
        streams.front().filter(|(_, limit)| count < *limit)?;
        let next = streams.pop_front();
        self.has_turn_begun = !streams.is_empty();
        if streams.is_empty() {
            self.projects.remove(&self.round.pop_front()?);
        }
        next
    }
}
