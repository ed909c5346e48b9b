//! The background half of a [`Writer`](super::Writer).

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::ledger::Closing;
use super::op::Op;
use super::reader::Reader;
use super::{Publish, Stream};
use crate::resume::Start;
use crate::vocabulary::{EndReason, Error, ErrorKind, Events};

const RETRY_FOR: Duration = Duration::from_secs(60);
/// How often a silent writer looks whether its stream has been given an idle limit meanwhile.
const IDLE_CHECK: Duration = Duration::from_millis(250);

pub(super) enum Command {
    Send(Events, OwnedSemaphorePermit),
    Flush(oneshot::Sender<()>, OwnedSemaphorePermit),
    Finish(Closing, oneshot::Sender<()>),
}

pub(super) struct Health {
    /// Set before any reply is dropped, so that whoever waited for one finds the cause.
    pub(super) failure: OnceLock<Error>,
    pub(super) ended: CancellationToken,
}

struct Task {
    stream: Stream,
    inbox: mpsc::UnboundedReceiver<Command>,
    /// A command that was taken from the inbox and is not done yet.
    held: Option<Command>,
    key_prefix: u128,
    batches: u64,
    heard_at: Instant,
}

pub(super) async fn run(
    stream: Stream,
    inbox: mpsc::UnboundedReceiver<Command>,
    health: Arc<Health>,
) {
    let _ended = health.ended.clone().drop_guard();
    let (key_prefix, heard_at) = (rand::random(), Instant::now());
    let mut task = Task {
        stream,
        inbox,
        held: None,
        key_prefix,
        batches: 0,
        heard_at,
    };
    let Err(error) = task.write().await else {
        return;
    };
    let has_ended = matches!(
        error.kind(),
        ErrorKind::StreamClosed | ErrorKind::StreamDeleted
    );
    let _ = health.failure.set(error);
    health.ended.cancel();
    let stream = task.stream.clone();
    drop(task);
    if !has_ended {
        // If this fails too, only the stream's idle limit can tell its readers.
        let _ = stream.close_as(Closing::abandoned()).await;
    }
}

impl Task {
    async fn write(&mut self) -> Result<(), Error> {
        // This makes the stream, so that it shows as abandoned even if no event ever comes.
        self.heartbeat().await?;
        let mut watcher = retry(&self.stream, || self.stream.connect(Start::Head.into()))
            .await?
            .reader;
        loop {
            match self.next_command(&mut watcher).await? {
                Some(Command::Send(event, room)) => self.publish(event, room).await?,
                Some(Command::Flush(reply, _room)) => drop(reply.send(())),
                Some(Command::Finish(closing, reply)) => {
                    let closed =
                        retry(&self.stream, || self.stream.close_as(closing.clone())).await;
                    return match closed {
                        Ok(_) => {
                            let _ = reply.send(());
                            Ok(())
                        }
                        Err(error) => {
                            self.held = Some(Command::Finish(closing, reply));
                            Err(error)
                        }
                    };
                }
                None => {
                    return retry(&self.stream, || self.stream.close_as(Closing::abandoned()))
                        .await
                        .map(drop);
                }
            }
        }
    }

    /// `None` once the writer is dropped or the hub shuts down, and everything sent is done.
    async fn next_command(&mut self, watcher: &mut Reader) -> Result<Option<Command>, Error> {
        // A writer that is never idle must not go on in, or close, a stream that was made again.
        let end = poll_fn(|cx| Poll::Ready(watcher.poll_end(cx))).await;
        if matches!(end, Poll::Ready(end) if end.reason == EndReason::Deleted) {
            return Err(Error::stream_deleted());
        }
        if let Some(command) = self.held.take() {
            return Ok(Some(command));
        }
        let finishing = self.stream.hub.node.finishing.clone();
        loop {
            let idle = watcher
                .found()
                .and_then(|stream| stream.ledger.settings().close_after_idle());
            if idle.is_some_and(|idle| self.heard_at.elapsed() >= idle / 3) {
                self.heartbeat().await?;
            }
            tokio::select! {
                biased;
                () = finishing.cancelled(), if !self.inbox.is_closed() => self.inbox.close(),
                command = self.inbox.recv() => return Ok(command),
                end = poll_fn(|cx| watcher.poll_end(cx)) => {
                    let is_deleted = end.reason == EndReason::Deleted;
                    return Err(if is_deleted { Error::stream_deleted() } else { Error::stream_closed() });
                }
                () = sleep(IDLE_CHECK) => {}
            }
        }
    }

    /// Publishes `first` with whatever else has gathered and fits.
    async fn publish(
        &mut self,
        first: Events,
        mut room: OwnedSemaphorePermit,
    ) -> Result<(), Error> {
        let node = &self.stream.hub.node;
        let limits = node.config.events;
        let max_bytes = limits.bytes.min(node.store.limits.max_bytes);
        let mut bytes = first.len();
        let mut parts = vec![first];
        while let Ok(command) = self.inbox.try_recv() {
            match command {
                Command::Send(event, more)
                    if parts.len() < limits.count && bytes + event.len() <= max_bytes =>
                {
                    bytes += event.len();
                    parts.push(event);
                    room.merge(more);
                }
                other => {
                    self.held = Some(other);
                    break;
                }
            }
        }
        self.batches += 1;
        let key = format!("writer-{:032x}-{}", self.key_prefix, self.batches);
        let events = Events::join(&parts);
        retry(&self.stream, || {
            Publish::new(self.stream.clone(), Ok(events.clone()))
                .key(&key)
                .send()
        })
        .await?;
        self.heard_at = Instant::now();
        Ok(())
    }

    async fn heartbeat(&mut self) -> Result<(), Error> {
        let Stream { hub, id } = &self.stream;
        retry(&self.stream, || hub.node.change(id, Op::Heartbeat)).await?;
        self.heard_at = Instant::now();
        Ok(())
    }
}

async fn retry<T, F>(stream: &Stream, call: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let (began, stopping) = (Instant::now(), &stream.hub.node.stopping);
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(2))
        .with_jitter()
        .without_max_times();
    call.retry(backoff)
        .when(|error| {
            error.is_retryable() && began.elapsed() < RETRY_FOR && !stopping.is_cancelled()
        })
        .await
}
