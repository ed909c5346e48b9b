//! The cap on connections. At the cap, the connection that has been idle longest makes room, so
//! clients that connect and send nothing cannot keep others out.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use http_body::{Body, Frame, SizeHint};
use tokio::task::AbortHandle;

/// A connection that has been idle for less than this may be about to send its request.
const IDLE_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Seats {
    limit: usize,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    count: usize,
    /// Every idle connection, by a time no later than when it fell idle, and by its number. Keeping
    /// this exact would cost every request, so an entry is corrected only when it is first at the cap.
    idle: BTreeMap<(Instant, u64), Arc<Mutex<Occupant>>>,
    last_number: u64,
}

/// Its lock is taken after that of [`Taken`].
struct Occupant {
    /// How many [`Busy`] guards it has.
    uses: usize,
    idle_since: Instant,
    /// Its time in [`Taken::idle`], if it is there.
    listed_at: Option<Instant>,
    /// Whether it has lost its seat to a newcomer.
    is_ousted: bool,
    task: Option<AbortHandle>,
}

/// One connection's place under the cap.
pub(super) struct Seat {
    seats: Arc<Seats>,
    number: u64,
    occupant: Arc<Mutex<Occupant>>,
}

/// While this lives, its connection is not closed to make room.
pub(super) struct Busy(Arc<Seat>);

/// An answer's body, whose connection is busy until all of it is sent.
pub(super) struct BusyBody<B> {
    body: B,
    _busy: Busy,
}

impl Seats {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        let taken = Mutex::default();
        Arc::new(Self { limit, taken })
    }

    /// `None` if all are taken, and none by an idle connection.
    pub(super) fn take(self: &Arc<Self>) -> Option<Arc<Seat>> {
        let mut taken = lock(&self.taken);
        let closing = match taken.count >= self.limit {
            true => taken.oust_longest_idle()?,
            false => None,
        };
        taken.count += 1;
        taken.last_number += 1;
        let occupant = Occupant {
            uses: 0,
            idle_since: Instant::now(),
            listed_at: None,
            is_ousted: false,
            task: None,
        };
        let seat = Seat {
            seats: Arc::clone(self),
            number: taken.last_number,
            occupant: Arc::new(Mutex::new(occupant)),
        };
        taken.list(seat.number, &seat.occupant);
        drop(taken);
        closing.inspect(AbortHandle::abort);
        Some(Arc::new(seat))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Taken {
    fn list(&mut self, number: u64, shared: &Arc<Mutex<Occupant>>) {
        let mut occupant = lock(shared);
        if occupant.uses == 0 && occupant.listed_at.is_none() && !occupant.is_ousted {
            occupant.listed_at = Some(occupant.idle_since);
            (self.idle).insert((occupant.idle_since, number), Arc::clone(shared));
        }
    }

    /// Frees a seat, and gives the task to cancel. `None` if nobody has been idle for long enough.
    fn oust_longest_idle(&mut self) -> Option<Option<AbortHandle>> {
        loop {
            let first = self.idle.first_entry();
            let first = first.filter(|it| it.key().0.elapsed() >= IDLE_GRACE)?;
            let ((since, number), shared) = first.remove_entry();
            let mut occupant = lock(&shared);
            occupant.listed_at = None;
            if occupant.uses == 0 && occupant.idle_since == since {
                occupant.is_ousted = true;
                self.count -= 1;
                return Some(occupant.task.take());
            }
            drop(occupant);
            self.list(number, &shared);
        }
    }
}

impl Seat {
    /// Names the task that is cancelled to close this connection.
    pub(super) fn served_by(&self, task: AbortHandle) {
        lock(&self.occupant).task = Some(task);
    }

    pub(super) fn busy(self: &Arc<Self>) -> Busy {
        lock(&self.occupant).uses += 1;
        Busy(Arc::clone(self))
    }
}

impl Busy {
    pub(super) fn carried_by<B>(self, body: B) -> BusyBody<B> {
        BusyBody { body, _busy: self }
    }
}

impl<B: Body + Unpin> Body for BusyBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let seat = &self.0;
        let mut occupant = lock(&seat.occupant);
        occupant.uses -= 1;
        occupant.idle_since = Instant::now();
        let needs_listing = occupant.uses == 0 && occupant.listed_at.is_none();
        drop(occupant);
        if needs_listing {
            lock(&seat.seats.taken).list(seat.number, &seat.occupant);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = lock(&self.seats.taken);
        let occupant = lock(&self.occupant);
        taken.count -= usize::from(!occupant.is_ousted);
        if let Some(time) = occupant.listed_at {
            taken.idle.remove(&(time, self.number));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes every seat look as if the grace period had passed.
    fn age(seats: &Seats, all: &[&Arc<Seat>]) {
        let mut taken = lock(&seats.taken);
        let idle = std::mem::take(&mut taken.idle).into_iter();
        taken.idle = idle
            .map(|((time, number), it)| ((time - IDLE_GRACE, number), it))
            .collect();
        for seat in all {
            let mut occupant = lock(&seat.occupant);
            occupant.idle_since -= IDLE_GRACE;
            occupant.listed_at = occupant.listed_at.map(|time| time - IDLE_GRACE);
        }
    }

    #[test]
    fn the_longest_idle_connection_makes_room_and_a_busy_one_never_does() {
        let seats = Seats::new(3);
        let [busy, used, unused] = [(); 3].map(|()| seats.take().unwrap());
        let guard = busy.busy();
        drop(used.busy());
        age(&seats, &[&busy, &used, &unused]);
        let is_ousted = || [&busy, &used, &unused].map(|it| lock(&it.occupant).is_ousted);
        let first = seats.take().unwrap();
        assert_eq!(is_ousted(), [false, false, true]);
        let second = seats.take().unwrap();
        let _guards = [first.busy(), second.busy()];
        assert!(seats.take().is_none());

        drop(guard);
        age(&seats, &[&busy, &first, &second]);
        drop(seats.take().unwrap());
        assert_eq!(is_ousted(), [true; 3]);
        drop((busy, used, unused));
        assert_eq!(lock(&seats.taken).count, 2);
    }
}
