//! The rules that number batches.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::vocabulary::{Error, Seq, StreamId};

/// Says which sequence a stream's next batch gets.
///
/// It is a pure rule and holds nothing. A number exists only once the store has committed it, so
/// the hub may ask several times for one batch, and a failed write leaves no hole. The hub refuses
/// a number that is not above the head, or is above [`MAX_SEQ`](crate::MAX_SEQ).
///
/// ```
/// # use runnev_core::{Error, Next, Seq, Sequencer};
/// struct Tens;
///
/// impl Sequencer for Tens {
///     fn next(&self, at: &Next<'_>) -> Result<Seq, Error> {
///         Ok(at.head() + 10)
///     }
/// }
/// ```
pub trait Sequencer: Send + Sync + 'static {
    /// The next sequence. It must not block. An error goes to that one publisher.
    fn next(&self, at: &Next<'_>) -> Result<Seq, Error>;
}

impl<S: Sequencer + ?Sized> Sequencer for Box<S> {
    fn next(&self, at: &Next<'_>) -> Result<Seq, Error> {
        (**self).next(at)
    }
}

/// What a [`Sequencer`] decides from.
#[derive(Clone, Debug)]
pub struct Next<'a> {
    stream: &'a StreamId,
    head: Seq,
    now: SystemTime,
}

impl<'a> Next<'a> {
    /// The question that a hub would ask, for testing a sequencer.
    pub fn new(stream: &'a StreamId, head: Seq, now: SystemTime) -> Self {
        Self { stream, head, now }
    }

    /// The stream that is published to.
    pub fn stream(&self) -> &'a StreamId {
        self.stream
    }

    /// Its newest sequence, or 0.
    pub fn head(&self) -> Seq {
        self.head
    }

    /// The hub's time, which may have stepped back.
    pub fn now(&self) -> SystemTime {
        self.now
    }
}

/// Numbers batches 1, 2, 3, with no holes. This is the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counter;

impl Sequencer for Counter {
    fn next(&self, at: &Next<'_>) -> Result<Seq, Error> {
        Ok(at.head.saturating_add(1))
    }
}

/// Numbers batches by microseconds since 1970, or the head plus one if that is higher.
///
/// Numbers then do not repeat after a store is wiped, so a reader with a cursor from before is
/// always told of the gap. Prefer it for a store that forgets, such as the one in memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock;

impl Sequencer for Clock {
    fn next(&self, at: &Next<'_>) -> Result<Seq, Error> {
        let micros = at
            .now
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_micros();
        Ok(Seq::try_from(micros)
            .unwrap_or(Seq::MAX)
            .max(at.head.saturating_add(1)))
    }
}
