//! The bytes of one response, on their way to the server.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use http::Version;
use smallvec::SmallVec;
use tokio::time::{Sleep, sleep};

use super::{Held, LONGEST_WAIT, PIECE_BYTES, Parcel, SendBudget, View, cut};
use crate::hub::budget::Owner;
use crate::vocabulary::Error;

/// Over HTTP/2, servers take 400 KB for each response. So once they have an eighth of the budget in
/// copies, a response waits while its server has this many frames.
const WINDOW_FRAMES: usize = 4;
/// About what a server needs to keep track of a frame.
const FRAME_OVERHEAD: usize = 128;

#[derive(Default)]
pub(crate) struct Outflow {
    /// Nearly always there is one part, and never more than a few.
    queue: SmallVec<[Part; 1]>,
    window: Option<Arc<Window>>,
    /// Runs while the window is full and has this many frames. Middleware that keeps every frame
    /// would never open it.
    timeout: Option<(usize, Pin<Box<Sleep>>)>,
}

enum Part {
    Small(Bytes),
    Large(Parcel, Range<usize>),
}

/// The copies of one HTTP/2 response that its server has not dropped yet.
struct Window {
    budget: Arc<SendBudget>,
    frames: AtomicUsize,
    waker: AtomicWaker,
}

/// A copy that counts until the server drops it.
struct Copy(Bytes, Arc<Window>);

/// A view that counts until the server drops it.
struct HandedOver(Arc<Held>);

impl Outflow {
    pub(crate) fn new(budget: &Arc<SendBudget>, version: Version) -> Self {
        let window = || Window {
            budget: Arc::clone(budget),
            frames: AtomicUsize::new(0),
            waker: AtomicWaker::new(),
        };
        Self {
            window: (version >= Version::HTTP_2).then(window).map(Arc::new),
            ..Self::default()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Queues a few bytes, which are not counted.
    pub(crate) fn push(&mut self, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        if !bytes.is_empty() {
            self.queue.push(Part::Small(bytes));
        }
    }

    /// Queues bytes that are this response's alone, and counts them if they are many.
    pub(crate) fn push_own(&mut self, bytes: Vec<u8>, budget: &SendBudget, owner: &Owner) {
        let length = bytes.len();
        if length <= PIECE_BYTES {
            return self.push(bytes);
        }
        let parcel = budget.hold(|| owner.clone(), View::new(bytes.into()), length);
        self.queue.push(Part::Large(parcel, 0..length));
    }

    pub(crate) fn push_parcel(&mut self, parcel: Parcel, bytes: Range<usize>) {
        match parcel {
            Parcel::Small(view) => self.push(Bytes::copy_from_slice(&view.bytes()[bytes])),
            large => self.queue.push(Part::Large(large, bytes)),
        }
    }

    /// The next frame for the server, or `None` if the queue is empty. After an error, the rest of
    /// the response is lost, perhaps in the middle of a message.
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        if let Some(Part::Large(Parcel::Large(held), bytes)) = self.queue.first()
            && matches!(**held, Held::HandedOver(..))
        {
            let frame = Bytes::from_owner(HandedOver(Arc::clone(held))).slice(bytes.clone());
            self.queue.remove(0);
            return Poll::Ready(Ok(Some(frame)));
        }
        if self.queue.is_empty() {
            return Poll::Ready(Ok(None));
        }
        ready!(self.poll_window(cx))?;
        let copy = match self.queue.remove(0) {
            Part::Small(bytes) => bytes,
            Part::Large(parcel, Range { start, end }) => {
                let middle = end.min(start + PIECE_BYTES);
                let piece = Bytes::copy_from_slice(&parcel.open()?.bytes()[start..middle]);
                if middle < end {
                    self.queue.insert(0, Part::Large(parcel, middle..end));
                }
                piece
            }
        };
        Poll::Ready(Ok(Some(match &self.window {
            Some(window) => window.count(copy),
            None => copy,
        })))
    }

    fn poll_window(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if let Some(window) = &self.window {
            window.waker.register(cx.waker());
            let frames = window.frames.load(SeqCst);
            if frames >= WINDOW_FRAMES
                && window.budget.copies.load(Relaxed) > window.budget.limit / 8
            {
                // The server has written a frame, so the client is reading.
                if self
                    .timeout
                    .take_if(|(before, _)| frames < *before)
                    .is_some()
                    && let Some(Part::Large(parcel, _)) = self.queue.first()
                {
                    parcel.open()?;
                }
                let begin = || (frames, Box::pin(sleep(LONGEST_WAIT)));
                ready!(self.timeout.get_or_insert_with(begin).1.as_mut().poll(cx));
                return Poll::Ready(Err(cut()));
            }
        }
        self.timeout = None;
        Poll::Ready(Ok(()))
    }
}

impl Window {
    fn count(self: &Arc<Self>, bytes: Bytes) -> Bytes {
        let weight = FRAME_OVERHEAD + bytes.len();
        self.budget.copies.fetch_add(weight, Relaxed);
        self.frames.fetch_add(1, SeqCst);
        Bytes::from_owner(Copy(bytes, Arc::clone(self)))
    }
}

impl AsRef<[u8]> for HandedOver {
    fn as_ref(&self) -> &[u8] {
        match &*self.0 {
            Held::HandedOver(view, _) => view.bytes(),
            Held::Revocable(_) => &[],
        }
    }
}

impl AsRef<[u8]> for Copy {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        let Self(bytes, window) = self;
        let weight = FRAME_OVERHEAD + bytes.len();
        window.budget.copies.fetch_sub(weight, Relaxed);
        if window.frames.fetch_sub(1, SeqCst) >= WINDOW_FRAMES {
            window.waker.wake();
        }
    }
}
