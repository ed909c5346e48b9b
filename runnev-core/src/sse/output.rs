//! What a follower gives its connection to send.

use std::sync::Arc;

use crate::frame::Frames;
use crate::hub::{Parcel, Stream, View};
use crate::resume::Position;
use crate::vocabulary::{EndReason, Error, Seq};

/// Why no more frames of the usual kind follow.
pub(crate) enum Stop {
    /// A snapshot is due, which must include this batch.
    Reload(Seq),
    /// The client has had the stream's end.
    Ended(EndReason),
    /// There is a gap, which the client's next request will be refused for.
    AtGap,
    Refused(Error),
    /// The client is told to come back.
    Trouble(Error),
}

pub(crate) struct Output {
    pub(super) parcel: Parcel,
    /// The index of the first frame to send.
    pub(super) first: usize,
    /// The length of the frames to send.
    pub(super) bytes: usize,
    /// The last id among them.
    pub(super) last_id: Option<Position>,
    /// How far batches, and what was left out between them, bring the reader.
    pub(super) reached: Option<Position>,
    pub(super) stop: Option<Stop>,
}

impl Output {
    /// The frames of `view` from `first` on. Unless they are small, [`Self::hold`] must follow.
    pub(super) fn new(
        view: Arc<View>,
        first: usize,
        reached: Option<Position>,
        stop: Option<Stop>,
    ) -> Self {
        let bytes = view.tail(first).len();
        Self {
            last_id: view.last_id().filter(|_| bytes > 0),
            parcel: Parcel::Small(view),
            first,
            bytes,
            reached,
            stop,
        }
    }

    pub(super) fn of(frames: Frames, stop: Option<Stop>) -> Self {
        Self::new(View::new(frames), 0, None, stop)
    }

    /// Counts it against the send budget.
    pub(super) fn hold(mut self, stream: &Stream) -> Self {
        if let Parcel::Small(view) = self.parcel {
            self.parcel = (stream.hub().send_budget()).hold(|| stream.owner(), view, self.bytes);
        }
        self
    }
}
