mod live;
mod poll;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::StreamExt;
use futures_util::stream::{BoxStream, FusedStream, try_unfold};

use crate::frames::Step;
use crate::transport::Call;
use crate::{Batch, End, Error, Gap, Start, Stream};

/// A futures [`Stream`](futures_util::Stream) of a stream's batches or a feed's rows.
///
/// It connects when first polled, and reconnects for as long as the trouble may pass, so an error
/// is its last item. Dropping it closes the connection. Dropping a `next()` loses nothing, so it
/// is safe in `select!`.
#[must_use = "a subscription does nothing until it is polled"]
pub struct Subscription<T> {
    steps: Option<BoxStream<'static, Result<Step<T>, Error>>>,
    end: Option<End>,
}

/// One way to get the next item.
pub(crate) trait Reader: Send + 'static {
    type Item;

    fn next(&mut self) -> impl Future<Output = Result<Step<Self::Item>, Error>> + Send;
}

impl<T: 'static> Subscription<T> {
    pub(crate) fn new(reader: impl Reader<Item = T>) -> Self {
        let steps = try_unfold(reader, |mut reader| async {
            Ok(Some((reader.next().await?, reader)))
        });
        Self {
            steps: Some(steps.boxed()),
            end: None,
        }
    }

    /// Why the stream is over, once this has ended without an error.
    pub fn end(&self) -> Option<&End> {
        self.end.as_ref()
    }
}

impl<T> futures_util::Stream for Subscription<T> {
    type Item = Result<T, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(steps) = &mut self.steps else {
            return Poll::Ready(None);
        };
        let last = match ready!(steps.poll_next_unpin(cx)) {
            Some(Ok(Step::Item(item))) => return Poll::Ready(Some(Ok(item))),
            Some(Ok(Step::End(end))) => {
                self.end = Some(end);
                None
            }
            Some(Err(error)) => Some(Err(error)),
            None => None,
        };
        self.steps = None;
        Poll::Ready(last)
    }
}

impl<T> FusedStream for Subscription<T> {
    fn is_terminated(&self) -> bool {
        self.steps.is_none()
    }
}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("end", &self.end)
            .finish_non_exhaustive()
    }
}

/// What the caller does about gaps.
#[derive(Clone, Default)]
pub(crate) struct OnGap(Option<Arc<GapHandler>>);

type GapHandler = dyn Fn(&Gap) + Send + Sync;

impl OnGap {
    pub(crate) fn new(handler: impl Fn(&Gap) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(handler)))
    }

    /// The cursor to go on from, or an error if the caller does not handle gaps.
    pub(crate) fn accept(&self, gap: &Gap) -> Result<u64, Error> {
        let handler = self
            .0
            .as_ref()
            .ok_or_else(|| Error::from_gap(gap.clone()))?;
        handler(gap);
        Ok(gap.resumed_after())
    }
}

impl fmt::Debug for OnGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Handle" } else { "Fail" })
    }
}

/// Choices for [`Stream::subscribe_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SubscribeOptions {
    filters: Vec<(String, String)>,
    long_poll: bool,
    on_gap: OnGap,
}

impl SubscribeOptions {
    /// Every event, over Server-Sent Events, and a gap is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the events that have `value` at the dotted `path`. The same path again means either
    /// value; different paths must all hold.
    pub fn filter(mut self, path: &str, value: &str) -> Self {
        self.filters.push((path.into(), value.into()));
        self
    }

    /// Long-polls, for networks that hold streamed responses back.
    pub fn long_poll(mut self) -> Self {
        self.long_poll = true;
        self
    }

    /// Tells `handler` of a gap and goes on, instead of failing.
    pub fn on_gap(mut self, handler: impl Fn(&Gap) + Send + Sync + 'static) -> Self {
        self.on_gap = OnGap::new(handler);
        self
    }
}

/// Where a reader of batches is, and what it asks for.
struct Place {
    cursor: Start,
    options: SubscribeOptions,
}

impl Place {
    // Not Last-Event-ID: at a closed stream's end that gets a 204 in place of the reason.
    fn resume(&self, call: Call) -> Call {
        let filters = self.options.filters.iter();
        filters.fold(call.query("cursor", self.cursor), |call, (path, value)| {
            call.filter(path, value)
        })
    }

    /// Moves past `batch`, unless it is a repeat.
    fn advance(&mut self, batch: &Batch) -> bool {
        let is_new = !matches!(self.cursor, Start::After(seq) if batch.seq() <= seq);
        if is_new {
            self.cursor = Start::After(batch.seq());
        }
        is_new
    }

    fn cross(&mut self, gap: &Gap) -> Result<(), Error> {
        self.cursor = Start::After(self.options.on_gap.accept(gap)?);
        Ok(())
    }
}

pub(crate) fn start(
    stream: Stream,
    cursor: Start,
    options: SubscribeOptions,
) -> Subscription<Batch> {
    let place = Place { cursor, options };
    if place.options.long_poll {
        Subscription::new(poll::LongPoll::new(stream, place))
    } else {
        Subscription::new(live::Live::new(stream, place))
    }
}
