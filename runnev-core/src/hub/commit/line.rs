//! Streams that wait for a group. Projects take turns, so a flood to many streams delays only its own.

use std::collections::VecDeque;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::hub::cache::CachedStream;
use crate::vocabulary::Name;

const GROUP_STREAMS: usize = 1000;

/// A stream, and the most streams that its group may have.
type Waiting = (Arc<CachedStream>, usize);

#[derive(Default)]
pub(super) struct Line {
    projects: IndexMap<Name, VecDeque<Waiting>>,
    /// The index of the project whose turn it is.
    turn: usize,
}

impl Line {
    pub(super) fn push(&mut self, stream: Arc<CachedStream>, group_limit: Option<usize>) {
        let streams = self.projects.entry(stream.id().project().clone());
        let limit = group_limit.unwrap_or(GROUP_STREAMS);
        streams.or_default().push_back((stream, limit));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.projects.is_empty()
    }

    /// The next stream, if it may join a group that has `count` already.
    pub(super) fn pop(&mut self, count: usize) -> Option<Waiting> {
        self.turn = self.turn.checked_rem(self.projects.len())?;
        let streams = &mut self.projects[self.turn];
        streams.front().filter(|(_, limit)| count < *limit)?;
        let next = streams.pop_front();
        if streams.is_empty() {
            self.projects.swap_remove_index(self.turn);
        }
        self.turn += 1;
        next
    }
}
