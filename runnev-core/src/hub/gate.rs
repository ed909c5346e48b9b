//! A gate that costly work passes. It shares the store and the CPU between projects, and
//! within a project between parties, by deficit round robin.
//!
//! Whoever waits here is not in the runtime's queue, so a flood of it does not delay anybody
//! else's request. Never wait at a gate while holding its turn, and never hold one in a future that may
//! stop being polled, such as a response's body. Use [`detach`] for that.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::budget::Owner;
use crate::vocabulary::{Error, ErrorKind};

/// A cost is counted in bytes of JSON that are parsed. This much takes about 100 µs. It is what one
/// place in the round pays for, and what may be done without a turn.
pub(crate) const QUANTUM: usize = 64 << 10;
/// Work that costs more would hold up the runtime, and is done on a blocking thread.
const MAX_INLINE: usize = 4 * QUANTUM;

/// A project and a party.
type Path = [Arc<str>; 2];

pub(crate) struct Gate {
    /// How many turns the node, one project and one party may hold at once.
    turns: [usize; 3],
    patience: Duration,
    node: Mutex<Class>,
    /// The gate to the blocking threads, which has none of its own.
    threads: Option<Arc<Gate>>,
}

/// The node, a project or a party.
#[derive(Default)]
struct Class {
    running: usize,
    waiting: usize,
    /// The cost of its finished turns, less a quantum for each round that it has sat out.
    debt: usize,
    members: HashMap<Arc<str>, Class>,
    /// The members that have someone waiting, in the order of the round.
    round: VecDeque<Arc<str>>,
    /// Only a party has these.
    waiters: VecDeque<(Path, oneshot::Sender<Turn>)>,
}

/// The work may go on for as long as this lives.
pub(crate) struct Turn {
    gate: Arc<Gate>,
    /// `None` once it has been given back.
    path: Option<Path>,
    cost: usize,
}

impl Gate {
    pub(super) fn new(turns: [usize; 3], cores: usize, patience: Duration) -> Arc<Self> {
        let gate = |turns, threads| Self {
            turns,
            patience,
            node: Mutex::default(),
            threads,
        };
        // Work on a thread cannot be interrupted, so one more than a project may have is kept free.
        let threads = Arc::new(gate([cores + 1, cores, cores], None));
        Arc::new(gate(turns, Some(threads)))
    }

    /// Does `work`, in a turn unless it is cheap.
    pub(crate) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        owner: impl FnOnce() -> Owner,
        cost: usize,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        if cost <= QUANTUM {
            return work();
        }
        Box::pin(async { self.turn(&owner()).await?.run(cost, work).await? }).await
    }

    pub(crate) async fn turn(self: &Arc<Self>, owner: &Owner) -> Result<Turn, Error> {
        let party = owner.party.clone().unwrap_or_default();
        self.turn_of([owner.project.as_str().into(), party]).await
    }

    async fn turn_of(self: &Arc<Self>, path: Path) -> Result<Turn, Error> {
        let (reply, granted) = oneshot::channel();
        self.node.lock().push(&path, (path.clone(), reply));
        self.grant();
        let Ok(Ok(turn)) = tokio::time::timeout(self.patience, granted).await else {
            let detail = "too many costly requests are waiting, so nothing was done; try again";
            return Err(Error::new(ErrorKind::Overloaded, detail));
        };
        // Work that never waits would give its turn back within the same poll, so nobody would ever
        // have to queue. This also lets the runtime look for new requests between two rounds.
        tokio::task::yield_now().await;
        Ok(turn)
    }

    fn grant(self: &Arc<Self>) {
        loop {
            let Some((path, reply)) = self.node.lock().pop(&self.turns) else {
                return;
            };
            let turn = Turn {
                gate: Arc::clone(self),
                path: Some(path),
                cost: 0,
            };
            // Dropping it would call this function again, once for each waiter that has left.
            if let Err(mut unwanted) = reply.send(turn) {
                unwanted.give_back();
            }
        }
    }
}

impl Class {
    fn push(&mut self, path: &[Arc<str>], waiter: (Path, oneshot::Sender<Turn>)) {
        self.waiting += 1;
        let Some((name, path)) = path.split_first() else {
            return self.waiters.push_back(waiter);
        };
        let member = self.members.entry(Arc::clone(name)).or_default();
        if member.waiting == 0 {
            self.round.push_back(Arc::clone(name));
        }
        member.push(path, waiter);
    }

    fn pop(&mut self, limits: &[usize]) -> Option<(Path, oneshot::Sender<Turn>)> {
        let (_, limits) = limits.split_first().filter(|it| self.running < *it.0)?;
        let mut waiter = self.waiters.pop_front();
        let mut at_their_limit = 0;
        while waiter.is_none() && at_their_limit < self.round.len() {
            let name = self.round.pop_front()?;
            let member = self.members.get_mut(&name)?;
            if member.debt >= QUANTUM {
                member.debt -= QUANTUM;
                at_their_limit = 0;
            } else {
                waiter = member.pop(limits);
                at_their_limit += 1;
            }
            if member.waiting > 0 {
                self.round.push_back(name);
            }
        }
        let waiter = waiter?;
        self.running += 1;
        self.waiting -= 1;
        Some(waiter)
    }

    fn finish(&mut self, path: &[Arc<str>], cost: usize) {
        self.running -= 1;
        if let Some((name, path)) = path.split_first()
            && let Some(member) = self.members.get_mut(name)
        {
            member.debt = member.debt.saturating_add(cost);
            member.finish(path, cost);
            if member.running + member.waiting == 0 {
                self.members.remove(name);
            }
        }
    }
}

impl Turn {
    pub(crate) fn charge(&mut self, cost: usize) {
        self.cost += cost;
    }

    /// Does `work`, and charges its `cost`.
    pub(crate) async fn run<T: Send + 'static>(
        &mut self,
        cost: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        self.charge(cost);
        let threads = self.gate.threads.as_ref().filter(|_| cost > MAX_INLINE);
        let Some((threads, path)) = threads.zip(self.path.clone()) else {
            return Ok(work());
        };
        let mut turn = threads.turn_of(path).await?;
        turn.charge(cost);
        // The thread has that turn, because it cannot be cancelled as this future can.
        let done = tokio::task::spawn_blocking(move || (work(), turn).0);
        done.await.map_err(Error::internal)
    }

    fn give_back(&mut self) -> bool {
        let path = self.path.take();
        let finish = |path: &Path| self.gate.node.lock().finish(path, self.cost);
        path.inspect(finish).is_some()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.give_back() {
            self.gate.grant();
        }
    }
}

/// What it costs to parse `json`. Each value takes time, however short it is.
pub(crate) fn cost_of(json: &[u8]) -> usize {
    json.len() + 32 * memchr::memchr_iter(b',', json).count()
}

/// Runs `work` in a task of its own, so that it goes on, and gives back what it holds, even if the
/// caller stops polling. Dropping the future cancels it.
pub(crate) fn detach<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> impl Future<Output = Result<T, Error>> + Send + Sync + 'static {
    let task = AbortOnDropHandle::new(tokio::spawn(work.in_current_span()));
    async { task.await.map_err(Error::internal)? }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vocabulary::Name;

    /// Queues 400 turns for each of `owners`, and counts the first 200 that finish.
    async fn shares(owners: &[(&str, &str, usize)]) -> Vec<usize> {
        let gate = Gate::new([16, 12, 8], 1, Duration::from_secs(3600));
        let (finished, mut order) = tokio::sync::mpsc::unbounded_channel();
        for _ in 0..400 {
            for (index, &(project, party, cost)) in owners.iter().enumerate() {
                let owner = Owner {
                    project: Name::new(project).unwrap(),
                    party: Some(party.into()),
                };
                let (gate, finished) = (Arc::clone(&gate), finished.clone());
                tokio::spawn(async move {
                    let mut turn = gate.turn(&owner).await.unwrap();
                    tokio::time::sleep(Duration::from_millis(10)).await;
                    turn.charge(cost);
                    finished.send(index).unwrap();
                });
            }
        }
        drop(finished);
        let mut counts = vec![0; owners.len()];
        for _ in 0..200 {
            counts[order.recv().await.unwrap()] += 1;
        }
        while order.recv().await.is_some() {}
        assert!(gate.node.lock().members.is_empty());
        counts
    }

    #[tokio::test(start_paused = true)]
    async fn a_project_gains_nothing_from_more_parties() {
        let owners = [("a", "1"), ("a", "2"), ("a", "3"), ("b", "1")];
        let counts = shares(&owners.map(|(project, party)| (project, party, 0))).await;
        assert!(counts[3] >= 90, "{counts:?}");
    }

    #[tokio::test]
    async fn a_project_that_keeps_its_threads_busy_leaves_one_to_others() {
        let gate = Gate::new([8, 6, 4], 1, Duration::from_secs(60));
        let owner = |project| Owner {
            project: Name::new(project).unwrap(),
            party: None,
        };
        let (finish, finished) = std::sync::mpsc::channel();
        let finished = Arc::new(Mutex::new(finished));
        let hogs = futures_util::future::join_all((0..4).map(|_| {
            let finished = Arc::clone(&finished);
            let work = move || Ok(finished.lock().recv_timeout(Duration::from_secs(5)));
            gate.run(|| owner("a"), 2 * MAX_INLINE, work)
        }));
        let work = move || Ok((0..4).try_for_each(|_| finish.send(())));
        let other = gate.run(|| owner("b"), 2 * MAX_INLINE, work);
        let (hogs, _) = tokio::join!(biased; hogs, other);
        assert!(hogs.into_iter().all(|it| it.unwrap().is_ok()));
    }

    #[tokio::test(start_paused = true)]
    async fn costly_turns_come_round_less_often() {
        let cheap = ["b", "c", "d"].map(|project| (project, "1", 0));
        let counts = shares(&[&[("a", "1", 16 * QUANTUM)], &cheap[..]].concat()).await;
        assert!(counts[0] * 5 < counts[1], "{counts:?}");
    }
}
