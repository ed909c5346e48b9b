use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::connect::Connection;
use super::reader::{Reader, Step};
use crate::vocabulary::{Error, Item};

/// Follows a stream from Rust: a futures [`Stream`](futures_util::Stream) of every
/// [`Item::Batch`] in order, an [`Item::Gap`] wherever some are missing, and an [`Item::End`].
///
/// It waits out a store's outage. When the hub drains, it yields
/// [`Draining`](crate::ErrorKind::Draining) and ends. Falling behind costs no memory.
#[must_use = "a subscription does nothing until it is polled"]
pub struct Subscription {
    /// `None` once it has ended.
    reader: Option<Reader>,
    /// At most one run.
    ready: VecDeque<Item>,
}

impl Subscription {
    pub(super) fn new(connection: Connection) -> Self {
        let ready = connection.gap.map(Item::Gap).into_iter().collect();
        Self {
            reader: Some(connection.reader),
            ready,
        }
    }
}

impl futures_util::Stream for Subscription {
    type Item = Result<Item, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        // A long replay from the cache never has to wait, and must not hog its thread.
        let turn = ready!(tokio::task::coop::poll_proceed(cx));
        loop {
            if let Some(item) = self.ready.pop_front() {
                turn.made_progress();
                return Poll::Ready(Some(Ok(item)));
            }
            let Some(reader) = &mut self.reader else {
                return Poll::Ready(None);
            };
            let step = reader.poll_step(cx);
            if reader.hub().is_draining() {
                self.reader = None;
                return Poll::Ready(Some(Err(Error::draining())));
            }
            match ready!(step) {
                Step::Batches(piece) => {
                    self.ready
                        .extend(piece.run.batches_from(piece.from).map(Item::Batch));
                }
                Step::Gap(gap) => self.ready.push_back(Item::Gap(gap)),
                Step::End(end) => {
                    self.ready.push_back(Item::End(end));
                    self.reader = None;
                }
                Step::Failed(_) => {}
            }
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
