use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{Place, Reader};
use crate::frames::Step;
use crate::retry::Backoff;
use crate::transport::Call;
use crate::{Batch, End, Error, Metadata, Page, Start, Stream, wire};

/// Follows a stream with one long poll after another.
pub(super) struct LongPoll {
    stream: Stream,
    place: Place,
    unread: std::vec::IntoIter<Batch>,
    /// Where the last page ended, which a filter can put beyond its last batch.
    page_end: Option<u64>,
    finished: bool,
    /// For a server that does not hold a poll, as one that drains.
    backoff: Backoff,
}

impl LongPoll {
    pub(super) fn new(stream: Stream, place: Place) -> Self {
        Self {
            backoff: stream.transport.retry.for_subscription(),
            stream,
            place,
            unread: Default::default(),
            page_end: None,
            finished: false,
        }
    }

    async fn step(&mut self) -> Result<Step<Batch>, Error> {
        // Fixed first: a poll from the head that is cut would start again from a later head.
        if self.place.cursor == Start::Head {
            self.place.cursor = Start::After(match self.get::<Metadata>(&self.stream.call).await {
                Err(error) if error.code() == Some("stream_not_found") => 0,
                metadata => metadata?.cursor(),
            });
        }
        loop {
            if let Some(batch) = self.unread.find(|batch| self.place.advance(batch)) {
                return Ok(Step::Item(batch));
            }
            if self.finished {
                let end = self.get::<Metadata>(&self.stream.call).await?.end();
                return Ok(Step::End(end.unwrap_or_else(|| End::new("closed", None))));
            }
            self.read_page().await?;
        }
    }

    async fn read_page(&mut self) -> Result<(), Error> {
        self.place.cursor = self.page_end.map_or(self.place.cursor, Start::After);
        // Well short of the silence that counts as a dead connection.
        let wait = (self.stream.transport.idle_timeout.as_secs().min(90) * 2 / 3).max(1);
        let call = self.place.resume(self.stream.batches()).query("wait", wait);
        let asked = Instant::now();
        let page: Page = self.get(&call).await?;
        let is_empty = page.batches().is_empty() && page.gap().is_none();
        let is_early = asked.elapsed() < Duration::from_secs(wait) / 2;
        if is_empty && is_early && !page.has_more() && !page.is_closed() {
            let error = Error::unavailable("the server ended the poll early");
            self.backoff.after(error).await?;
        } else {
            self.backoff.reset();
        }
        if let Some(gap) = page.gap() {
            self.place.cross(gap)?;
        }
        self.page_end = Some(page.cursor());
        self.finished = page.is_closed() && !page.has_more();
        self.unread = page.into_batches().into_iter();
        Ok(())
    }

    async fn get<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        let transport = &self.stream.transport;
        wire::parse(
            &transport
                .bytes(call, transport.retry.for_subscription())
                .await?,
        )
    }
}

impl Reader for LongPoll {
    type Item = Batch;

    async fn next(&mut self) -> Result<Step<Batch>, Error> {
        match self.step().await {
            Err(error) if error.code() == Some("stream_deleted") => {
                Ok(Step::End(End::new("deleted", None)))
            }
            step => step,
        }
    }
}
