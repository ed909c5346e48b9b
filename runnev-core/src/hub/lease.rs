//! Parts of a [`Budget`] that are returned when dropped, and can be revoked from outside.
//!
//! A server never polls the body of a peer that has stopped reading, so such a body cannot give
//! anything back. When a pool runs short, it therefore first revokes the leases that have stalled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::budget::{Budget, Owner};

/// A project may hold this many times what is still free, and a party once. So there is always room
/// left for a newcomer. This is Choudhury and Hahne's dynamic threshold.
const PROJECT_FACTOR: usize = 7;

pub(crate) struct Pool<T> {
    pub(super) limit: usize,
    stalled_after: Duration,
    /// Is told the total after each change.
    report: fn(usize),
    began: Instant,
    last_number: AtomicU64,
    /// Like `touched_at`, in seconds since `began`.
    swept_at: AtomicU64,
    budget: Mutex<Budget<Arc<Held<T>>>>,
}

struct Held<T> {
    /// What is freed by revoking the lease.
    value: Mutex<Option<T>>,
    is_revoked: AtomicBool,
    touched_at: AtomicU64,
    waker: AtomicWaker,
}

pub(crate) struct Lease<T = ()> {
    pool: Arc<Pool<T>>,
    owner: Owner,
    number: u64,
    amount: usize,
    held: Arc<Held<T>>,
}

pub(crate) enum Refusal {
    Full,
    OverQuota,
}

impl<T> Pool<T> {
    pub(crate) fn new(limit: usize, stalled_after: Duration, report: fn(usize)) -> Arc<Self> {
        Arc::new(Self {
            limit,
            stalled_after,
            report,
            began: Instant::now(),
            last_number: AtomicU64::new(0),
            swept_at: AtomicU64::new(0),
            budget: Mutex::default(),
        })
    }

    pub(super) fn total(&self) -> usize {
        self.budget.lock().total()
    }

    /// A lease of nothing yet. It cannot count as stalled until it is first [touched](Lease::touch).
    pub(crate) fn lease(self: &Arc<Self>, owner: Owner, value: Option<T>) -> Lease<T> {
        Lease {
            pool: Arc::clone(self),
            owner,
            number: self.last_number.fetch_add(1, Relaxed),
            amount: 0,
            held: Arc::new(Held {
                value: Mutex::new(value),
                is_revoked: AtomicBool::new(false),
                touched_at: AtomicU64::new(u64::MAX),
                waker: AtomicWaker::new(),
            }),
        }
    }

    /// Wakes whoever waits for a lease to be revoked.
    pub(super) fn wake_all(&self) {
        self.budget.lock().remove_if(|held| {
            held.waker.wake();
            false
        });
    }

    /// Looking through all leases is worth it only once a second.
    fn revoke_stalled(&self, budget: &mut Budget<Arc<Held<T>>>) {
        let now = self.began.elapsed().as_secs();
        if self.swept_at.swap(now, Relaxed) != now {
            let cutoff = now.saturating_sub(self.stalled_after.as_secs());
            budget.remove_if(|held| held.touched_at.load(Relaxed) < cutoff && held.revoke());
        }
    }
}

impl<T> Held<T> {
    fn revoke(&self) -> bool {
        self.value.lock().take();
        self.is_revoked.store(true, Relaxed);
        self.waker.wake();
        true
    }
}

impl<T> Lease<T> {
    pub(crate) fn owner(&self) -> &Owner {
        &self.owner
    }

    pub(crate) fn amount(&self) -> usize {
        self.amount
    }

    /// Grows to `amount`, if need be at the cost of whoever holds the most. `quota` limits what its
    /// party holds in all projects.
    pub(crate) fn take(&mut self, amount: usize, quota: Option<usize>) -> Result<(), Refusal> {
        self.resize(amount, |pool, budget, owner| {
            let quota = quota.filter(|_| owner.party.is_some());
            let is_over_quota = |budget: &Budget<_>| {
                quota.is_some_and(|it| budget.held_in_all_projects(&owner.party) + amount > it)
            };
            if budget.total() + amount > pool.limit || is_over_quota(budget) {
                pool.revoke_stalled(budget);
            }
            if is_over_quota(budget) {
                return Err(Refusal::OverQuota);
            }
            let made = budget.make_room(owner, amount, pool.limit, |_, held| held.revoke());
            made.map_err(|_| Refusal::Full)
        })
    }

    /// Grows to `amount` only if that takes nothing from anyone who is still active.
    pub(super) fn take_spare(&mut self, amount: usize) -> Result<(), Refusal> {
        self.resize(amount, |pool, budget, owner| {
            let fits = |budget: &Budget<_>| {
                let (of_project, of_party) = budget.held(owner);
                let free = pool.limit.checked_sub(budget.total() + amount);
                let is_within = |free: usize| {
                    of_project / PROJECT_FACTOR <= free
                        && (of_party <= free || owner.party.is_none())
                };
                budget.total() == 0 || free.is_some_and(is_within)
            };
            if !fits(budget) {
                pool.revoke_stalled(budget);
            }
            fits(budget).then_some(()).ok_or(Refusal::Full)
        })
    }

    /// Changes to `amount`, whether or not there is room.
    pub(crate) fn set(&mut self, amount: usize) {
        let _ = self.resize(amount, |_, _, _| Ok(()));
    }

    /// `admit` sees the budget without this lease.
    fn resize(
        &mut self,
        amount: usize,
        admit: impl FnOnce(&Pool<T>, &mut Budget<Arc<Held<T>>>, &Owner) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let budget = &mut *self.pool.budget.lock();
        if self.held.is_revoked.load(Relaxed) {
            return Err(Refusal::Full);
        }
        budget.remove(&self.owner, self.number);
        let admitted = admit(&self.pool, budget, &self.owner).inspect(|()| self.amount = amount);
        if self.amount > 0 {
            let held = Arc::clone(&self.held);
            budget.add(&self.owner, self.number, self.amount, held);
        }
        (self.pool.report)(budget.total());
        admitted
    }

    /// Notes that its holder has not stalled.
    pub(crate) fn touch(&self, now: Instant) {
        let seconds = (now - self.pool.began).as_secs();
        self.held.touched_at.store(seconds, Relaxed);
    }

    /// Its value, unless it was revoked.
    pub(super) fn value(&self) -> Option<T>
    where
        T: Clone,
    {
        self.held.value.lock().clone()
    }

    pub(crate) fn poll_revoked(&self, cx: &Context<'_>) -> Poll<()> {
        self.held.waker.register(cx.waker());
        match self.held.is_revoked.load(Relaxed) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        if self.amount > 0 {
            self.set(0);
        }
    }
}
