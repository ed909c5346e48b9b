//! Asks the application for its state, for a client that cannot resume.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt;
use tokio::time::timeout;
use tracing::Instrument;

use super::encoder::Encoder;
use super::options::{RequestContext, SnapshotHook};
use super::output::Output;
use crate::frame::Frames;
use crate::hub::{Reader, Stream, stored};
use crate::resume::Start;
use crate::vocabulary::{Checkpoint, Error, ErrorKind, Item, Seq, Snapshot};

#[derive(Clone)]
pub(super) struct Source {
    pub(super) hook: SnapshotHook,
    pub(super) max_bytes: usize,
    pub(super) context: RequestContext,
}

/// A reader at the snapshot's cursor, the snapshot, and what its state is based on.
pub(super) type Taken = (Reader, Output, Basis);

#[derive(Clone, Copy, Default)]
pub(super) struct Basis {
    /// The last batch that the state may include.
    pub(super) includes: Seq,
    /// The stream's count of erases, if the state is exact and so may be made of its events.
    pub(super) erases: Option<u64>,
}

impl Source {
    /// Takes a snapshot that includes batch `seq`. Every failure counts as temporary.
    pub(super) async fn take(
        &self,
        stream: &Stream,
        encoder: Arc<Encoder>,
        seq: Seq,
    ) -> Result<Taken, Error> {
        let taking = AssertUnwindSafe(self.try_take(stream, encoder, seq)).catch_unwind();
        let taken = taking.instrument(self.context.span.clone()).await;
        let taken = taken.unwrap_or_else(|_| Err(Error::internal("the hook panicked")));
        taken.map_err(|cause| {
            let request_id = &*self.context.request_id;
            tracing::warn!(request_id, stream = %stream.id(), ?cause, "a snapshot failed");
            let detail = "the snapshot could not be loaded; try again";
            Error::new(ErrorKind::SnapshotFailed, detail)
        })
    }

    async fn try_take(
        &self,
        stream: &Stream,
        encoder: Arc<Encoder>,
        seq: Seq,
    ) -> Result<Taken, Error> {
        let hub = stream.hub();
        let mut room = hub.send_budget().reserve(stream.owner());
        let (before, erases, exact, json) = loop {
            // The position is fixed before the hook reads, so the state is at least as new.
            let before = stream.start_reader(Start::Head.into()).await?.reader;
            let erases = stored::erases(&before.stream.state());
            let answer = timeout(hub.config().store_timeout, self.load(stream)).await;
            let (exact, json) =
                answer.map_err(|_| Error::internal("the hook did not answer in time"))??;
            let bytes = json.len();
            if bytes > self.max_bytes {
                let limit = self.max_bytes;
                return Err(Error::internal(format!("the state is over {limit} bytes")));
            }
            if room.try_grow(bytes) {
                break (before, exact.map(|_| erases), exact, json);
            }
            drop(json);
            room.grow(bytes).await?;
        };
        let start = exact.map_or(Start::Head, Start::At);
        let after = stream.start_reader(start.into()).await?;
        let includes = after.reader.position().checkpoint();
        let mut reader = if exact.is_some() {
            after.reader
        } else {
            before
        };
        let cursor = reader.position().cursor();
        if exact.is_some() && (after.gap.is_some() || cursor < seq) {
            return Err(Error::internal(
                "the stream cannot be resumed from the position that the hook returned",
            ));
        }
        // The state may include later batches, which the store can still lose. Until the client has
        // had them, its cursor carries the time of the last, so that resuming gets a new snapshot.
        if includes.seq() > cursor {
            reader.expect(includes);
        }
        let checkpoint = Checkpoint::new(cursor, includes.ts());
        let mut turn = stream.turn().await?;
        let encoding = turn.run(json.len(), move || {
            let mut frames = Frames::default();
            let item = Item::Snapshot(Snapshot { checkpoint, json });
            let written = encoder.control(&mut frames, &item, checkpoint.into(), true);
            Output::of(frames, written.err())
        });
        let includes = includes.seq();
        Ok((
            reader,
            encoding.await?.hold(stream),
            Basis { includes, erases },
        ))
    }

    /// Runs the hook, which also serializes the state. Each poll takes a turn at the gate, so the
    /// hook holds none while it waits, perhaps for a read that needs one.
    async fn load(&self, stream: &Stream) -> Result<(Option<Checkpoint>, String), Error> {
        let mut loading = (self.hook)();
        loop {
            let mut turn = Some(stream.turn().await?);
            let polled = poll_fn(|cx| match turn.take() {
                Some(mut turn) => loading.poll_unpin(cx).map(|loaded| {
                    turn.charge(loaded.as_ref().map_or(0, |(_, json)| json.len()));
                    Some(loaded)
                }),
                None => Poll::Ready(None),
            });
            if let Some(loaded) = polled.await {
                return loaded;
            }
        }
    }
}
