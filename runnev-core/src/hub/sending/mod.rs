//! The memory of responses that are waiting to be sent.
//!
//! A large response reserves room before it is made, and waits or stays shorter if there is none.
//! It then waits to be sent as a [`Parcel`]. Bytes that a server has been given cannot be taken back,
//! so only a quarter of the budget is handed over as it is. Beyond that, the server gets small
//! copies, and the parcel is revoked if its client has stalled and the room is needed.

mod outflow;

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) use self::outflow::Outflow;
use super::budget::Owner;
use super::lease::{Lease, Pool};
use crate::frame::Frames;
use crate::vocabulary::{Error, ErrorKind};

/// The size of a copy. Over HTTP/1, hyper takes 16 frames for a peer that is not reading, and
/// actix-web 32 KiB.
const PIECE_BYTES: usize = 2 << 10;
/// A response of this size never waits for room.
const FREE_BYTES: usize = 16 << 10;
/// A socket's buffer hides a slow client's reading for seconds at a time, so this cannot be short.
const STALLED_AFTER: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct SendBudget {
    /// Three quarters of the budget.
    pool: Arc<Pool<Arc<View>>>,
    /// What is left of the last quarter. Nothing in it can be revoked, so it needs no owners.
    spare: Arc<AtomicUsize>,
    limit: usize,
    /// The bytes of the copies that HTTP/2 servers have not written yet.
    copies: AtomicUsize,
}

/// Encoded frames that any number of responses can send. They count against the budget once.
pub(crate) struct View {
    frames: Frames,
    held: Mutex<Weak<Held>>,
}

/// A view, on its way to one client.
#[derive(Clone)]
pub(crate) enum Parcel {
    /// So little of it is sent that it is not counted.
    Small(Arc<View>),
    Large(Arc<Held>),
}

pub(crate) enum Held {
    /// Servers are given slices of it. It counts against the spare quarter.
    HandedOver(Arc<View>, Arc<AtomicUsize>),
    Revocable(Lease<Arc<View>>),
}

/// Room for a response that is being made.
pub(crate) struct Reservation(Lease<Arc<View>>);

impl SendBudget {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            pool: Pool::new(limit - limit / 4, STALLED_AFTER, drop),
            spare: Arc::new(AtomicUsize::new(limit / 4)),
            limit,
            copies: AtomicUsize::new(0),
        }
    }

    pub(super) fn used(&self) -> usize {
        self.pool.total() + self.copies.load(Relaxed) + self.limit / 4 - self.spare.load(Relaxed)
    }

    pub(crate) fn reserve(&self, owner: Owner) -> Reservation {
        Reservation(self.pool.lease(owner, None))
    }

    pub(crate) fn has_room(&self, owner: impl FnOnce() -> Owner, bytes: usize) -> bool {
        bytes <= FREE_BYTES.max(self.spare.load(Relaxed) / 2)
            || self.reserve(owner()).try_grow(bytes)
    }

    /// Counts `view`, of which `bytes` are to be sent. The caller has made sure of the room.
    pub(crate) fn hold(
        &self,
        owner: impl FnOnce() -> Owner,
        view: Arc<View>,
        bytes: usize,
    ) -> Parcel {
        if bytes <= PIECE_BYTES {
            return Parcel::Small(view);
        }
        let held = view.held().unwrap_or_else(|| {
            let take = |spare: usize| spare.checked_sub(view.weight());
            let held = Arc::new(match self.spare.fetch_update(Relaxed, Relaxed, take) {
                Ok(_) => Held::HandedOver(Arc::clone(&view), Arc::clone(&self.spare)),
                Err(_) => {
                    let mut lease = self.pool.lease(owner(), Some(Arc::clone(&view)));
                    lease.set(view.weight());
                    Held::Revocable(lease)
                }
            });
            *view.held.lock() = Arc::downgrade(&held);
            held
        });
        held.open();
        Parcel::Large(held)
    }
}

impl Reservation {
    /// Makes it `bytes` in all, if there is room.
    pub(crate) fn try_grow(&mut self, bytes: usize) -> bool {
        bytes <= self.0.amount().max(FREE_BYTES) || self.0.take_spare(bytes).is_ok()
    }

    /// Waits until it can be `bytes`. The caller must hold nothing large meanwhile.
    pub(crate) async fn grow(&mut self, bytes: usize) -> Result<(), Error> {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(10))
            .with_max_delay(Duration::from_millis(500))
            .with_total_delay(Some(LONGEST_WAIT))
            .without_max_times()
            .with_jitter();
        for pause in pauses.build() {
            if self.try_grow(bytes) {
                return Ok(());
            }
            tokio::time::sleep(pause).await;
        }
        let detail = "too many responses are waiting to be read; try again";
        Err(Error::new(ErrorKind::Overloaded, detail))
    }
}

impl View {
    pub(crate) fn new(mut frames: Frames) -> Arc<Self> {
        frames.shrink();
        let held = Mutex::default();
        Arc::new(Self { frames, held })
    }

    /// How much room it takes to send `bytes` of it. That is none if another response has it.
    pub(crate) fn room_for(&self, bytes: usize) -> usize {
        match bytes > FREE_BYTES && self.held().is_some() {
            true => 0,
            false => bytes,
        }
    }

    fn held(&self) -> Option<Arc<Held>> {
        let held = self.held.lock().upgrade();
        held.filter(|it| !matches!(&**it, Held::Revocable(lease) if lease.value().is_none()))
    }
}

impl Deref for View {
    type Target = Frames;

    fn deref(&self) -> &Frames {
        &self.frames
    }
}

impl Parcel {
    /// The view, unless it was revoked. This shows that the client is reading.
    pub(crate) fn open(&self) -> Result<Arc<View>, Error> {
        match self {
            Self::Small(view) => Ok(Arc::clone(view)),
            Self::Large(held) => held.open().ok_or_else(cut),
        }
    }
}

impl Held {
    fn open(&self) -> Option<Arc<View>> {
        match self {
            Self::HandedOver(view, _) => Some(Arc::clone(view)),
            Self::Revocable(lease) => {
                lease.touch(Instant::now());
                lease.value()
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Self::HandedOver(view, spare) = self {
            spare.fetch_add(view.weight(), Relaxed);
        }
    }
}

fn cut() -> Error {
    let detail = "the response was cut, because its client had stopped reading";
    Error::new(ErrorKind::Overloaded, detail)
}
