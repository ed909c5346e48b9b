//! The readers of one stream, and waking them without starving anything else.

use std::collections::VecDeque;
use std::task::Waker;

use slab::Slab;

/// How many readers are woken before other tasks get to run. Each then writes to its socket,
/// which takes about 10 µs.
const AT_ONCE: usize = 32;

/// Readers are woken in rounds, a few at a time. A commit during a round only lengthens it, so commits
/// go on meanwhile, and a reader that is woken late gets all of them in one write.
#[derive(Default)]
pub(super) struct Waiters {
    readers: Slab<Reader>,
    /// The keys of those that wait, oldest first. A round visits only these, so it costs nothing
    /// for the readers of an earlier peak.
    queue: VecDeque<usize>,
    /// How many in the queue have left.
    gone: usize,
    /// How many keys the present round has still to visit.
    remaining: usize,
}

enum Reader {
    Awake,
    Waiting(Waker),
    /// It left while it waited. Its key is in the queue, so it cannot be given out again yet.
    Gone,
}

impl Waiters {
    pub(super) fn join(&mut self) -> usize {
        self.readers.insert(Reader::Awake)
    }

    pub(super) fn leave(&mut self, key: usize) {
        match self.readers.get_mut(key) {
            Some(reader @ Reader::Waiting(_)) => {
                *reader = Reader::Gone;
                self.gone += 1;
            }
            _ => drop(self.readers.try_remove(key)),
        }
        if self.len() == 0 {
            (self.readers, self.queue, self.gone) = Default::default();
        } else if self.gone > self.queue.len() / 2 {
            let readers = &mut self.readers;
            self.queue.retain(|&key| {
                let is_gone = matches!(readers[key], Reader::Gone);
                if is_gone {
                    readers.remove(key);
                }
                !is_gone
            });
            self.gone = 0;
        }
    }

    pub(super) fn len(&self) -> usize {
        self.readers.len() - self.gone
    }

    pub(super) fn wait(&mut self, key: usize, waker: &Waker) {
        match self.readers.get_mut(key) {
            Some(Reader::Waiting(known)) => known.clone_from(waker),
            Some(reader @ Reader::Awake) => {
                *reader = Reader::Waiting(waker.clone());
                self.queue.push_back(key);
            }
            Some(Reader::Gone) | None => {}
        }
    }

    /// Has everyone woken once more. Unless a round is under way already, the caller must then call
    /// [`Self::take_some`] until it is over.
    pub(super) fn begin_round(&mut self) -> bool {
        std::mem::replace(&mut self.remaining, self.queue.len()) == 0
    }

    /// The next few wakers, and whether the round goes on.
    pub(super) fn take_some(&mut self) -> (Vec<Waker>, bool) {
        self.remaining = self.remaining.min(self.queue.len());
        let count = self.remaining.min(AT_ONCE);
        self.remaining -= count;
        let mut taken = Vec::with_capacity(count);
        for key in self.queue.drain(..count) {
            if let Reader::Waiting(waker) = std::mem::replace(&mut self.readers[key], Reader::Awake)
            {
                taken.push(waker);
            } else {
                self.readers.remove(key);
                self.gone -= 1;
            }
        }
        (taken, self.remaining > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(count: usize) -> Waiters {
        let mut waiters = Waiters::default();
        for _ in 0..count {
            let key = waiters.join();
            waiters.wait(key, Waker::noop());
        }
        waiters
    }

    /// How many each step wakes, to the end of the round.
    fn finish_round(waiters: &mut Waiters) -> Vec<usize> {
        let mut steps = Vec::new();
        loop {
            let (wakers, has_more) = waiters.take_some();
            steps.push(wakers.len());
            if !has_more {
                return steps;
            }
        }
    }

    #[test]
    fn a_round_wakes_everyone_a_few_at_a_time() {
        let mut waiters = waiting(70);
        assert!(waiters.begin_round());
        assert_eq!(finish_round(&mut waiters), [32, 32, 6]);
    }

    #[test]
    fn a_commit_during_a_round_reaches_those_that_were_woken_already() {
        let mut waiters = waiting(40);
        waiters.begin_round();
        assert_eq!(waiters.take_some().0.len(), 32);
        (0..40).for_each(|key| waiters.wait(key, Waker::noop()));
        assert!(!waiters.begin_round(), "the round under way goes on");
        assert_eq!(finish_round(&mut waiters).iter().sum::<usize>(), 40);
    }

    #[test]
    fn a_newcomer_does_not_take_the_place_of_another_in_a_round() {
        let mut waiters = waiting(40);
        waiters.begin_round();
        waiters.take_some();
        waiters.join();
        assert_eq!(finish_round(&mut waiters).iter().sum::<usize>(), 8);
    }

    #[test]
    fn a_reader_that_has_left_is_not_woken() {
        let mut waiters = waiting(3);
        waiters.leave(1);
        waiters.begin_round();
        assert_eq!(finish_round(&mut waiters), [2]);
    }

    #[test]
    fn after_a_peak_a_round_visits_only_about_as_many_as_are_left() {
        let mut waiters = waiting(100_000);
        (0..99_997).for_each(|key| waiters.leave(key));
        waiters.begin_round();
        assert!(waiters.remaining <= 6);
        assert_eq!(finish_round(&mut waiters), [3]);
    }

    #[test]
    fn readers_that_come_and_go_on_a_quiet_stream_leave_nothing_behind() {
        let mut waiters = waiting(2);
        for _ in 0..1000 {
            let key = waiters.join();
            waiters.wait(key, Waker::noop());
            waiters.leave(key);
        }
        assert!(waiters.readers.len() <= 4 && waiters.queue.len() <= 4);
    }
}
