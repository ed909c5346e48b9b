//! Wakes a worker's event streams a few at a time.
//!
//! The hub yields between every few readers that it wakes, so that new publishes are not kept waiting,
//! and a reader that is woken late gets several batches in one write. That works only within one
//! runtime, and each of actix-web's workers has its own. So each worker paces its readers again.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::{Wake, Waker};

use futures_util::task::AtomicWaker;
use tokio::runtime::{Handle, Id};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Half as many as the hub wakes, since a publish needs turns on two runtimes here.
const AT_ONCE: usize = 16;

thread_local! {
    /// It gets at most one waker for each time that a response is polled.
    static QUEUE: RefCell<Option<(Id, UnboundedSender<Waker>)>> = const { RefCell::new(None) };
}

/// Stands between one response's task and whatever wakes it.
pub(crate) struct Paced {
    task: AtomicWaker,
    queue: UnboundedSender<Waker>,
}

impl Paced {
    /// `None` outside a runtime.
    pub(crate) fn new() -> Option<Arc<Self>> {
        let runtime = Handle::try_current().ok()?;
        let queue = QUEUE.with_borrow_mut(|known| {
            known.take_if(|(id, queue)| *id != runtime.id() || queue.is_closed());
            let (_, queue) = known.get_or_insert_with(|| {
                let (queue, wakers) = unbounded_channel();
                runtime.spawn(wake_in_turn(wakers));
                (runtime.id(), queue)
            });
            queue.clone()
        });
        let task = AtomicWaker::new();
        Some(Arc::new(Self { task, queue }))
    }

    /// A waker that wakes `task` when its turn comes.
    pub(crate) fn waker(self: &Arc<Self>, task: &Waker) -> Waker {
        self.task.register(task);
        Arc::clone(self).into()
    }
}

impl Wake for Paced {
    fn wake(self: Arc<Self>) {
        if let Some(task) = self.task.take()
            && let Err(unsent) = self.queue.send(task)
        {
            unsent.0.wake();
        }
    }
}

async fn wake_in_turn(mut queue: UnboundedReceiver<Waker>) {
    let mut wakers = Vec::with_capacity(AT_ONCE);
    while queue.recv_many(&mut wakers, AT_ONCE).await > 0 {
        wakers.drain(..).for_each(Waker::wake);
        tokio::task::yield_now().await;
    }
}
