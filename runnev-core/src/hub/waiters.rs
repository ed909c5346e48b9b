//! The readers of one stream, and waking them without starving anything else.

use std::task::Waker;

use slab::Slab;

/// How many readers are woken before other tasks get a turn. Each then writes to its socket,
/// which takes about 10 µs.
const AT_ONCE: usize = 32;

/// Readers are woken in laps, a few at a time. A commit during a lap only lengthens it, so commits
/// go on meanwhile, and a reader whose turn comes late gets all of them in one write.
#[derive(Default)]
pub(super) struct Waiters {
    slots: Slab<Option<Waker>>,
    /// One past the highest slot that was ever taken.
    span: usize,
    next: usize,
    remaining: usize,
}

impl Waiters {
    pub(super) fn join(&mut self) -> usize {
        let slot = self.slots.insert(None);
        if slot >= self.span {
            self.span = slot + 1;
            // A lap under way must still come round to everyone it was meant for.
            self.remaining += usize::from(self.remaining > 0);
        }
        slot
    }

    pub(super) fn leave(&mut self, slot: usize) {
        self.slots.try_remove(slot);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(super) fn wait(&mut self, slot: usize, waker: &Waker) {
        match self.slots.get_mut(slot) {
            Some(Some(known)) => known.clone_from(waker),
            Some(vacant) => *vacant = Some(waker.clone()),
            None => {}
        }
    }

    /// Has everyone woken once more. Unless a lap is under way already, the caller must then call
    /// [`Self::take_some`] until it is over.
    pub(super) fn begin_lap(&mut self) -> bool {
        std::mem::replace(&mut self.remaining, self.span) == 0
    }

    /// The next few wakers, and whether the lap goes on.
    pub(super) fn take_some(&mut self) -> (Vec<Waker>, bool) {
        let mut wakers = Vec::new();
        while self.remaining > 0 && wakers.len() < AT_ONCE {
            self.remaining -= 1;
            self.next = (self.next + 1) % self.span;
            wakers.extend(self.slots.get_mut(self.next).and_then(Option::take));
        }
        (wakers, self.remaining > 0)
    }
}
