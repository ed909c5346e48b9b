mod live;
mod options;
mod place;
mod poll;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream, FusedStream};

pub(crate) use self::options::{OnGap, Options};
use self::place::Place;
use crate::frames::Step;
use crate::{Batch, End, Error, Gap, Start, Stream};

/// A futures [`Stream`](futures_util::Stream) of a stream's batches or a feed's rows.
///
/// It connects when first polled, and reconnects for as long as the trouble may pass, so an error
/// is its last item. Dropping it closes the connection. Dropping a `next()` loses nothing, so it
/// is safe in `select!`.
///
/// Set its options before it is first polled. One that comes later ends it with an error.
#[must_use = "a subscription does nothing until it is polled"]
pub struct Subscription<T> {
    unstarted: Option<(Options, Starter<T>)>,
    steps: Option<Steps<T>>,
    end: Option<End>,
}

type Steps<T> = BoxStream<'static, Result<Step<T>, Error>>;
type Starter<T> = Box<dyn FnOnce(Options) -> Steps<T> + Send>;

/// One way to get the next item.
pub(crate) trait Reader: Sized + Send + 'static {
    type Item;

    fn next(&mut self) -> impl Future<Output = Result<Step<Self::Item>, Error>> + Send;

    fn into_steps(self) -> Steps<Self::Item> {
        stream::try_unfold(self, |mut reader| async {
            Ok(Some((reader.next().await?, reader)))
        })
        .boxed()
    }
}

impl<T: 'static> Subscription<T> {
    pub(crate) fn new(start: impl FnOnce(Options) -> Steps<T> + Send + 'static) -> Self {
        Self {
            unstarted: Some((Options::default(), Box::new(start))),
            steps: None,
            end: None,
        }
    }

    /// Tells `handler` of a gap and goes on, instead of failing.
    pub fn on_gap(self, handler: impl Fn(&Gap) + Send + Sync + 'static) -> Self {
        self.with(|options| options.on_gap = OnGap::new(handler))
    }

    /// Calls `observer` on each connection, once the place is fixed: no later publish can be
    /// missed. Like all else, that happens only while the subscription is polled.
    pub fn on_open(self, observer: impl Fn() + Send + Sync + 'static) -> Self {
        self.with(|options| options.on_open = Some(Box::new(observer)))
    }

    /// Why the stream is over, once this has ended without an error.
    pub fn end(&self) -> Option<&End> {
        self.end.as_ref()
    }

    fn with(mut self, choose: impl FnOnce(&mut Options)) -> Self {
        if let Some((options, _)) = &mut self.unstarted {
            choose(options);
        } else if let Some(steps) = &mut self.steps {
            let late = "a subscription's options must be set before it is polled";
            *steps = stream::once(async move { Err(Error::invalid(late)) }).boxed();
        }
        self
    }
}

impl Subscription<Batch> {
    /// Keeps the events that have `value` at the dotted `path`. The same path again means either
    /// value; different paths must all hold. An empty `value` is an error.
    pub fn filter(self, path: &str, value: &str) -> Self {
        self.with(|options| options.filters.push((path.into(), value.into())))
    }

    /// Long-polls, for networks that hold streamed responses back.
    pub fn long_poll(self) -> Self {
        self.with(|options| options.long_poll = true)
    }
}

impl<T> futures_util::Stream for Subscription<T> {
    type Item = Result<T, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some((options, start)) = self.unstarted.take() {
            self.steps = Some(start(options));
        }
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
        self.unstarted.is_none() && self.steps.is_none()
    }
}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("end", &self.end)
            .finish_non_exhaustive()
    }
}

pub(crate) fn start(stream: Stream, cursor: Start) -> Subscription<Batch> {
    Subscription::new(move |options| {
        let place = Place { cursor, options };
        if place.options.long_poll {
            poll::LongPoll::new(stream, place).into_steps()
        } else {
            live::Live::new(stream, place).into_steps()
        }
    })
}
