use std::time::Duration;

use tokio::time::Instant;

use super::{Place, Reader};
use crate::frames::Step;
use crate::retry::Backoff;
use crate::{Batch, End, Error, Metadata, Page, Start, Stream, wire};

/// An empty answer that comes sooner was not held at all. A host may hold one for less than asked.
const EARLY: Duration = Duration::from_millis(900);

/// Follows a stream with one long poll after another.
pub(super) struct LongPoll {
    stream: Stream,
    place: Place,
    unread: std::vec::IntoIter<Batch>,
    /// Where the last page ended, which a filter can put beyond its last batch.
    page_end: Option<u64>,
    finished: bool,
    /// False before the first answer, and after trouble.
    is_open: bool,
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
            is_open: false,
        }
    }

    async fn step(&mut self) -> Result<Step<Batch>, Error> {
        loop {
            if let Some(batch) = self.unread.find(|batch| self.place.advance(batch)) {
                return Ok(Step::Item(batch));
            }
            self.place.cursor = self.page_end.take().map_or(self.place.cursor, Start::After);
            if self.finished {
                return self.read_end().await.map(Step::End);
            }
            if let Err(error) = self.read_page().await {
                self.is_open = false;
                self.backoff.after(error).await?;
            }
        }
    }

    async fn read_page(&mut self) -> Result<(), Error> {
        let transport = &self.stream.transport;
        let wait = if self.is_open {
            // Well short of the silence that counts as a dead connection.
            (transport.idle_timeout.as_secs().min(90) * 2 / 3).max(1)
        } else {
            // A held poll from the head that is cut would start again from a later head.
            0
        };
        let call = self.place.resume(self.stream.batches()).query("wait", wait);
        let asked = Instant::now();
        let page: Page = wire::parse(&transport.attempt(&call).await?)?;
        self.page_end = Some(page.cursor());
        let has_news = !page.batches().is_empty()
            || page.gap().is_some()
            || page.has_more()
            || page.is_closed();
        if has_news || (self.is_open && asked.elapsed() >= EARLY) {
            self.backoff.reset();
        } else if self.is_open {
            return Err(Error::unavailable("the server ended the poll early"));
        }
        if let Some(gap) = page.gap() {
            self.place.cross(gap)?;
        }
        if !std::mem::replace(&mut self.is_open, true) {
            self.place.options.announce_open();
        }
        self.finished = page.is_closed() && !page.has_more();
        self.unread = page.into_batches().into_iter();
        Ok(())
    }

    async fn read_end(&mut self) -> Result<End, Error> {
        let Stream { transport, call } = &self.stream;
        let answer = transport.bytes(call, transport.retry.for_subscription());
        let stream: Metadata = wire::parse(&answer.await?)?;
        let reason = stream.reason().unwrap_or("closed");
        Ok(End::new(reason, Some(stream.cursor()), stream.note()))
    }
}

impl Reader for LongPoll {
    type Item = Batch;

    async fn next(&mut self) -> Result<Step<Batch>, Error> {
        match self.step().await {
            Err(error) if error.code() == Some("stream_deleted") => {
                let end = End::new("deleted", error.cursor(), None);
                self.place.finish(&end).map(|()| Step::End(end))
            }
            step => step,
        }
    }
}
