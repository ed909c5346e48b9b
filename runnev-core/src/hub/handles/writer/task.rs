//! The background half of a [`Writer`](super::Writer).

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::hub::commit::{Claim, Draft, Fence, Op};
use crate::hub::handles::Stream;
use crate::hub::reading::Reader;
use crate::hub::stored::{self, Closing, MaybeState, StreamState};
use crate::resume::Start;
use crate::vocabulary::{Checkpoint, EndReason, Error, ErrorKind, Events};

const RETRY_FOR: Duration = Duration::from_secs(60);
/// How often a silent writer looks whether its stream has been given an idle limit meanwhile, or
/// has been taken over.
const IDLE_CHECK: Duration = Duration::from_millis(250);

/// Each holds room in the writer's buffer until it is done.
pub(super) enum Command {
    Send(Events, OwnedSemaphorePermit),
    /// With a closing, it also finishes the writer.
    Flush(Option<Closing>, Reply, OwnedSemaphorePermit),
}

pub(super) type Reply = oneshot::Sender<Checkpoint>;

#[derive(Default)]
pub(super) struct Shared {
    /// The stream as the writer found it.
    pub(super) found: OnceLock<Arc<StreamState>>,
    /// Set before `ended` is cancelled.
    pub(super) failure: OnceLock<Error>,
    pub(super) ended: CancellationToken,
    pub(super) keeps_open: AtomicBool,
}

struct Task {
    stream: Stream,
    inbox: mpsc::UnboundedReceiver<Command>,
    /// A command that was taken from the inbox and is not done yet.
    held: Option<Command>,
    claim: Option<Claim>,
    fence: Fence,
    traceparent: Option<Arc<str>>,
    /// The writer's newest batch, or the head that it found.
    cursor: Checkpoint,
    /// The last idempotency key. It starts at random, and rises so that keys are stored side by side.
    key: u128,
    heard_at: Instant,
}

/// Spawns the task, and returns its inbox.
pub(super) fn spawn(
    stream: &Stream,
    claim: Option<Claim>,
    shared: Arc<Shared>,
) -> mpsc::UnboundedSender<Command> {
    let (commands, inbox) = mpsc::unbounded_channel();
    let node = &stream.hub.node;
    let task = Task {
        stream: stream.clone(),
        inbox,
        held: None,
        claim,
        fence: Fence::default(),
        traceparent: stream.traceparent(),
        cursor: Checkpoint::default(),
        key: rand::random(),
        heard_at: Instant::now(),
    };
    let ended = shared.ended.clone().drop_guard();
    node.writers
        .spawn_on(task.run(shared, ended), &node.runtime);
    commands
}

impl Task {
    async fn run(mut self, shared: Arc<Shared>, ended: DropGuard) {
        use ErrorKind::{StreamClosed, StreamDeleted, WriterReplaced};
        let Err(error) = self.write(&shared).await else {
            return;
        };
        let has_ended = matches!(error.kind(), StreamClosed | StreamDeleted | WriterReplaced);
        let _ = shared.failure.set(error);
        drop(ended);
        // A writer that never began has no fence, and must leave the stream to those that did.
        let has_begun = shared.found.get().is_some();
        // If this fails too, only the stream's idle limit and the lease can end what it began.
        if let Some(op) = self.last_op(&shared).filter(|_| has_begun && !has_ended) {
            let _ = self.stream.change(op).await;
        }
    }

    /// What a writer does that ends without being finished.
    fn last_op(&self, shared: &Shared) -> Option<Op> {
        match shared.keeps_open.load(Ordering::SeqCst) {
            true => self.claim.map(|_| Op::Release(self.fence)),
            false => Some(Op::Close(Closing::ABANDONED, self.fence)),
        }
    }

    async fn write(&mut self, shared: &Shared) -> Result<(), Error> {
        // This creates the stream, so that it shows as abandoned even if no event ever comes.
        let begin = self.claim.map_or(Op::Heartbeat(self.fence), Op::Claim);
        let found = stored::existing(self.change(begin).await?)?;
        self.fence.incarnation = Some(found.blob.incarnation);
        self.fence.lease = self.claim.map(|claim| claim.id);
        self.cursor = found.checkpoint();
        let _ = shared.found.set(found);
        let watch = || self.stream.start_reader(Start::Head.into());
        let mut watcher = retry(&self.stream, watch).await?.reader;
        while let Some(command) = self.next_command(&mut watcher).await? {
            match command {
                Command::Send(event, room) => self.publish(event, room, &watcher).await?,
                Command::Flush(None, reply, _room) => drop(reply.send(self.cursor)),
                Command::Flush(Some(closing), reply, _room) => {
                    self.change(Op::Close(closing, self.fence)).await?;
                    let _ = reply.send(self.cursor);
                    return Ok(());
                }
            }
        }
        match self.last_op(shared) {
            Some(op) => self.change(op).await.map(drop),
            None => Ok(()),
        }
    }

    /// `None` once the writer is dropped or the hub shuts down, and everything sent is done.
    async fn next_command(&mut self, watcher: &mut Reader) -> Result<Option<Command>, Error> {
        if let Some(command) = self.held.take() {
            return Ok(Some(command));
        }
        let finishing = self.stream.hub.node.finishing.clone();
        loop {
            if (watcher.stream.state()).is_some_and(|stream| self.needs_heartbeat(&stream)) {
                self.change(Op::Heartbeat(self.fence)).await?;
            }
            tokio::select! {
                biased;
                () = finishing.cancelled(), if !self.inbox.is_closed() => self.inbox.close(),
                command = self.inbox.recv() => return Ok(command),
                end = poll_fn(|cx| watcher.poll_end(cx)) => return Err(match end.reason {
                    EndReason::Deleted => Error::stream_deleted(),
                    _ => Error::stream_closed(),
                }),
                () = sleep(IDLE_CHECK) => {}
            }
        }
    }

    fn needs_heartbeat(&self, stream: &StreamState) -> bool {
        // The state may be out of date. A heartbeat's answer says whether the writer can go on.
        let holder = stream.blob.lease.map(|lease| lease.id);
        let seems_replaced = self.claim.is_some_and(|claim| holder != Some(claim.id));
        let idle = stream.blob.settings.close_after_idle();
        let mut limits = idle.into_iter().chain(self.claim.map(|claim| claim.lease));
        stream.deleted || seems_replaced || limits.any(|limit| self.heard_at.elapsed() >= limit / 3)
    }

    /// Publishes `first` with whatever else has gathered and fits.
    async fn publish(
        &mut self,
        first: Events,
        mut room: OwnedSemaphorePermit,
        watcher: &Reader,
    ) -> Result<(), Error> {
        let node = &self.stream.hub.node;
        let limits = node.config.events;
        let max_bytes = limits.bytes.min(node.store.limits.max_bytes);
        let mut bytes = first.len();
        let mut parts = vec![first];
        while self.held.is_none() {
            match self.inbox.try_recv() {
                Ok(Command::Send(event, more))
                    if parts.len() < limits.count && bytes + event.len() <= max_bytes =>
                {
                    bytes += event.len();
                    parts.push(event);
                    room.merge(more);
                }
                Ok(other) => self.held = Some(other),
                Err(_) => break,
            }
        }
        self.key = self.key.wrapping_add(1);
        let mut draft = Draft::new(Events::join(&parts));
        draft.key = Some(format!("writer-{:032x}", self.key));
        draft.fence = self.fence;
        draft.traceparent.clone_from(&self.traceparent);
        let tried_after = OnceLock::new();
        let attempt = || async {
            let head = stored::bounds(&watcher.stream.state()).head;
            let mut draft = draft.clone();
            draft.tried_after = tried_after.get().copied();
            let published = node.committer.publish(&self.stream.id, draft).await;
            match &published {
                Err(error) if error.is_in_doubt => _ = tried_after.set(head),
                // A writer whose batch finds no room in the queue must not be closed as idle meanwhile.
                Err(error) if error.kind() == ErrorKind::Overloaded => {
                    let _ = self.stream.change(Op::Heartbeat(self.fence)).await;
                }
                _ => {}
            }
            published
        };
        self.cursor = retry(&self.stream, attempt).await?.checkpoint();
        self.heard_at = Instant::now();
        Ok(())
    }

    async fn change(&mut self, op: Op) -> Result<MaybeState, Error> {
        let state = retry(&self.stream, || self.stream.change(op.clone())).await?;
        self.heard_at = Instant::now();
        Ok(state)
    }
}

async fn retry<T, F>(stream: &Stream, call: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let deadline = Instant::now() + RETRY_FOR;
    let may_retry = || Instant::now() < deadline && !stream.hub.node.stopping.is_cancelled();
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(2))
        .with_jitter()
        .without_max_times();
    let retried = call.retry(backoff);
    retried.when(|it| it.is_retryable() && may_retry()).await
}
