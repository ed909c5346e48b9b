//! Runs one check, within a deadline, and names its promise if it fails.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::fail::or_fail;
use super::handle::Handle;
use crate::testing::{FactoryError, StoreFactory};

/// Time for the factory to start a server, on a machine that starts many.
const SETUP: Duration = Duration::from_secs(120);

/// Time for the factory to clean up after a check that passed its deadline.
const CLEANUP: Duration = Duration::from_secs(20);

/// A factory, and the store that is open there.
#[derive(Debug)]
pub struct Place<F: StoreFactory> {
    first: Arc<F::Store>,
    pub(super) factory: Arc<F>,
}

impl<F: StoreFactory> Place<F> {
    async fn open(factory: Arc<F>) -> Self {
        let first = Arc::new(or_fail("the factory's `open`", factory.open().await));
        Self { first, factory }
    }

    pub(super) fn store(&self) -> Handle {
        Handle::new(self.first.clone(), self.factory.resends_commits())
    }

    pub(super) async fn second(&self) -> Handle {
        let second = self.factory.open_second(&self.first).await;
        let second = or_fail("the factory's `open_second`", second);
        Handle::new(Arc::new(second), self.factory.resends_commits())
    }

    /// Closes the store and opens it again. Every handle must have been dropped.
    pub(super) async fn reopen(self) -> Self {
        drop(self.first);
        let closed = self.factory.before_reopen().await;
        or_fail("the factory's `before_reopen`", closed);
        Self::open(self.factory).await
    }
}

pub fn run<F: StoreFactory>(
    promise: &str,
    make: impl AsyncFnOnce() -> Result<F, FactoryError> + Send + 'static,
    check: impl AsyncFnOnce(Place<F>) + Send + 'static,
) {
    supervise(
        promise,
        Box::new(|began| {
            Box::pin(async move {
                // Held here, so that the place outlasts every handle.
                let factory = Arc::new(or_fail("making the factory", make().await));
                let deadline = factory.deadline();
                let place = Place::open(factory.clone()).await;
                began(deadline);
                let checked = tokio::time::timeout(deadline, check(place)).await;
                check!(
                    checked.is_ok(),
                    "the test did not finish within {deadline:?}"
                );
            })
        }),
    );
}

type Test = Box<dyn FnOnce(Began) -> futures_util::future::LocalBoxFuture<'static, ()> + Send>;

/// Says that the store is open, and how long the check may take.
type Began = Box<dyn FnOnce(Duration)>;

/// Watches from another thread, because a store that blocks would hold up a timer of its own.
fn supervise(promise: &str, test: Test) {
    let (send, deadlines) = mpsc::channel();
    let thread = std::thread::spawn(move || {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).enable_all().build();
        let began = send.clone();
        let test = test(Box::new(move |deadline| _ = began.send(deadline)));
        or_fail("starting a runtime", runtime).block_on(test);
    });
    let deadline = deadlines.recv_timeout(SETUP);
    let end = deadline.and_then(|time| deadlines.recv_timeout(time.saturating_add(CLEANUP)));
    let detail = if end == Err(RecvTimeoutError::Timeout) {
        "the test never finished: a call hangs, or blocks a thread".to_owned()
    } else {
        let Err(panic) = thread.join() else { return };
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        text.unwrap_or("the test panicked").to_owned()
    };
    let promise = promise.replace('_', " ");
    match deadline {
        Ok(_) => panic!("broken promise: {promise}\n{detail}"),
        Err(_) => panic!("the store could not be opened\n{detail}"),
    }
}
