use std::future::poll_fn;
use std::sync::Arc;

use super::Hub;
use crate::hub::budget::{Owner, Party};
use crate::hub::commit::{Fence, Op};
use crate::hub::gate::{Turn, detach};
use crate::hub::reading::{Reader, Started};
use crate::hub::stored::{
    self, BatchInfo, Closing, MaybeState, StreamState, counted_read_error, existing,
};
use crate::resume::{Choice, Start};
use crate::store::{Bound, Range, Record};
use crate::vocabulary::{
    Batch, Checkpoint, End, Error, ErrorKind, Metadata, Seq, Settings, StreamId, Timestamp,
};

/// A handle to one stream of a [`Hub`], whether or not the stream exists yet. It is cheap to create
/// and to clone.
#[derive(Clone, Debug)]
pub struct Stream {
    pub(super) hub: Hub,
    pub(super) id: StreamId,
    /// Whom its reads and publishes are charged to, within its project.
    pub(super) party: Party,
}

impl Stream {
    pub(super) fn new(hub: Hub, id: StreamId) -> Self {
        Self {
            hub,
            id,
            party: None,
        }
    }

    pub(crate) fn on_behalf_of(self, party: Party) -> Self {
        Self { party, ..self }
    }

    /// The same, without a copy of the name for each subscriber.
    pub(crate) fn sharing_name_with(self, reader: &Reader) -> Self {
        let id = reader.stream.id().clone();
        Self { id, ..self }
    }

    pub(crate) fn owner(&self) -> Owner {
        Owner {
            project: self.id.project().clone(),
            party: self.party.clone(),
        }
    }

    /// Without a credential, reads are counted by stream, so that one which hangs does not take
    /// every turn.
    fn reads_owner(&self) -> Owner {
        match self.party {
            Some(_) => self.owner(),
            None => Owner::of_stream(&self.id),
        }
    }

    /// Waits for a turn at the gate, for a costly read.
    pub(crate) async fn turn(&self) -> Result<Turn, Error> {
        self.hub.gate().turn(&self.reads_owner()).await
    }

    /// The stream's project and name.
    pub fn id(&self) -> &StreamId {
        &self.id
    }

    /// The hub that the stream belongs to.
    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    /// How many subscriptions and long polls read it on this node.
    pub(crate) fn reader_count(&self) -> usize {
        self.hub.node.cache.open(&self.id).reader_count()
    }

    /// Reads the batch with the sequence number `seq`.
    pub async fn batch(&self, seq: Seq) -> Result<Batch, Error> {
        let (state, records) = self.read_next(seq.saturating_sub(1)).await?;
        let stream = existing(state)?;
        if let Some(record) = records.first().filter(|record| record.seq == seq) {
            return Ok(stored::batch(record));
        }
        if (stream.blob.first.max(1)..=stream.floor).contains(&seq) {
            let detail = format!("batch {seq} has been trimmed");
            return Err(Error::new(ErrorKind::BatchExpired, detail));
        }
        let head = stream.head;
        let detail =
            format!("there is no batch {seq}; the stream's newest sequence number is {head}");
        Err(Error::new(ErrorKind::BatchNotFound, detail))
    }

    async fn read_next(&self, after: Seq) -> Result<(MaybeState, Vec<Record>), Error> {
        let read = self.hub.node.store.read_next(&self.id, after).await;
        read.map_err(counted_read_error)
    }

    /// Reads the position after the stream's newest batch from the store.
    ///
    /// To combine a stream with your own data, call this first, then load your data, and then
    /// subscribe with [`Start::At`]. That way no batch is missed in between, and you get a gap if
    /// the store has lost batches meanwhile.
    pub async fn checkpoint(&self) -> Result<Checkpoint, Error> {
        let state = self.read_state().await?;
        Ok(state.map(|stream| stream.checkpoint()).unwrap_or_default())
    }

    /// Reads the stream's newest sequence number from the store. Returns 0 if the stream does not
    /// exist or has never had a batch. To subscribe from there, use [`Stream::checkpoint`].
    pub async fn head(&self) -> Result<Seq, Error> {
        Ok(self.checkpoint().await?.seq())
    }

    /// Counts the batches that the stream has after `cursor`, however they are numbered.
    pub async fn count_after(&self, cursor: Seq) -> Result<u64, Error> {
        let (state, records) = self.read_next(cursor).await?;
        let Some((stream, next)) = state.zip(records.first()) else {
            return Ok(0);
        };
        let (next, _) = BatchInfo::decode(next)?;
        Ok(stream.blob.total.batches_since(next.before))
    }

    /// Reads the stream's current metadata from the store.
    pub async fn metadata(&self) -> Result<Metadata, Error> {
        self.describe(&*self.read_existing().await?).await
    }

    /// Replaces the stream's settings. Creates the stream if it does not exist, and recreates it if
    /// it was deleted.
    pub async fn configure(&self, settings: Settings) -> Result<Metadata, Error> {
        Ok(self.put(settings).await?.0)
    }

    /// Like [`configure`](Self::configure), but does nothing unless the stream exists and still has
    /// the settings `old`.
    pub async fn reconfigure(&self, old: Settings, new: Settings) -> Result<(), Error> {
        let op = Op::Reconfigure(Box::new([old, new]));
        self.change(op).await.map(drop)
    }

    /// Also says whether the stream had to be made.
    pub(crate) async fn put(&self, settings: Settings) -> Result<(Metadata, bool), Error> {
        let committer = &self.hub.node.committer;
        let (state, created) = committer.change(&self.id, Op::Configure(settings)).await?;
        Ok((self.describe(&*existing(state)?).await?, created))
    }

    /// Closes the stream. It stays readable but accepts no more batches. Closing it again has no
    /// effect.
    pub async fn close(&self) -> Result<Metadata, Error> {
        self.close_as(None, |it| Op::Close(it, Fence::default()))
            .await
    }

    /// Closes the stream with a note for its readers. If it is already closed, the first note is
    /// kept.
    pub async fn close_with_note(&self, note: impl Into<String>) -> Result<Metadata, Error> {
        let close = |closing| Op::Close(closing, Fence::default());
        self.close_as(Some(note.into()), close).await
    }

    /// Closes it for someone who may do nothing else. If it was missing, it expires by itself.
    pub(crate) async fn stop(&self, note: Option<String>) -> Result<Metadata, Error> {
        let by = self.party.clone();
        self.close_as(note, |closing| Op::Stop(closing, by)).await
    }

    async fn close_as(
        &self,
        note: Option<String>,
        op: impl FnOnce(Closing) -> Op,
    ) -> Result<Metadata, Error> {
        let limit = self.hub.config().max_note_bytes;
        if note.as_ref().is_some_and(|note| note.len() > limit) {
            let detail = format!("a note can be at most {limit} bytes long");
            return Err(Error::invalid_request(detail));
        }
        let state = self.change(op(Closing::closed(note))).await?;
        self.describe(&*existing(state)?).await
    }

    /// Waits until the stream is closed or deleted, on any node. Fails if the store fails when the
    /// wait begins, or when the hub shuts down.
    pub async fn closed(&self) -> Result<End, Error> {
        let mut reader = self.start_reader(Start::Head.into()).await?.reader;
        let end = poll_fn(|cx| reader.poll_end(cx));
        let end = self.hub.node.stopping.run_until_cancelled(end).await;
        end.ok_or_else(Error::draining)
    }

    pub(super) async fn change(&self, op: Op) -> Result<MaybeState, Error> {
        Ok(self.hub.node.committer.change(&self.id, op).await?.0)
    }

    /// The trace context of the caller's span, if the application provides one.
    pub(super) fn traceparent(&self) -> Option<Arc<str>> {
        stored::parse_traceparent(&(self.hub.config().trace_context)()?)
    }

    pub(crate) async fn open_reader(&self) -> Result<Started, Error> {
        let cache = Arc::clone(&self.hub.node.cache);
        Started::open(cache, &self.id, self.reads_owner()).await
    }

    /// A reader whose start is checked against the log.
    pub(crate) async fn start_reader(&self, choice: Choice) -> Result<Started, Error> {
        let mut started = self.open_reader().await?;
        detach(async move {
            started.seek(choice).await?;
            started.reader.check().await?;
            started.gap = started.reader.take_gap();
            Ok(started)
        })
        .await
    }

    async fn read_state(&self) -> Result<MaybeState, Error> {
        let cache = &self.hub.node.cache;
        cache.fresh.state(&cache.open(&self.id)).await
    }

    pub(super) async fn read_existing(&self) -> Result<Arc<StreamState>, Error> {
        existing(self.read_state().await?)
    }

    pub(super) async fn describe(&self, stream: &StreamState) -> Result<Metadata, Error> {
        let mut oldest = stream.oldest().map(|info| info.seq);
        // The state does not know it if the floor was raised without a look at the next batch.
        if oldest.is_none() && stream.floor < stream.head {
            let range = Range::new(Bound::After(stream.floor), 1, 1);
            let (_, records) = self.hub.node.store.read_unchecked(&self.id, range).await?;
            oldest = records.first().map(|record| record.seq);
        }
        let end = stream.end();
        Ok(Metadata {
            name: self.id.name().clone(),
            cursor: stream.head,
            oldest,
            closed: end.is_some(),
            reason: end.as_ref().map(End::reason),
            note: end.and_then(|end| end.note),
            created_at: Timestamp::from_millis(stream.blob.created_at),
            updated_at: stream.updated_at(),
            settings: stream.blob.settings.clone(),
            bytes: (stream.blob.oldest).map_or(0, |it| stream.blob.total.bytes_since(it.before)),
            erases: stream.blob.erases,
            // Deleting a stream raises its floor too.
            is_trimmed: stream.floor > stream.blob.inherited_head.unwrap_or(0)
                && (1..=stream.floor).contains(&stream.blob.first),
        })
    }
}
