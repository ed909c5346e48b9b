use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use crate::transport::{Call, Transport};
use crate::{Batch, Error, History, Metadata, Publish, Settings, Subscription, subscription};

/// Where reading starts. As text it is a number, `head`, `oldest` or `-1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// With the batches that come after connecting.
    Head,
    /// With the oldest batch that is kept.
    Oldest,
    /// After this sequence. 0 is before the first batch, so it is a gap if that one is gone.
    After(u64),
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Head => f.write_str("head"),
            Self::Oldest => f.write_str("oldest"),
            Self::After(seq) => seq.fmt(f),
        }
    }
}

impl FromStr for Start {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim() {
            "head" => Ok(Self::Head),
            "oldest" | "-1" => Ok(Self::Oldest),
            seq => seq
                .parse()
                .map(Self::After)
                .map_err(|_| Error::invalid("a cursor is a sequence, `head` or `oldest`")),
        }
    }
}

/// One stream on the server. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Stream {
    pub(crate) transport: Arc<Transport>,
    pub(crate) call: Call,
}

impl Stream {
    pub(crate) fn new(transport: Arc<Transport>, call: Call) -> Self {
        Self { transport, call }
    }

    /// Yields each batch from `start` once and in order, until the stream ends.
    pub fn subscribe(&self, start: Start) -> Subscription<Batch> {
        subscription::start(self.clone(), start)
    }

    /// Stores `events` as one batch when awaited. Retries store nothing twice while its batch is
    /// kept.
    ///
    /// An [`Event`](crate::Event) or a `serde_json::value::RawValue` keeps its spelling.
    pub fn publish(&self, events: impl IntoIterator<Item = impl Serialize>) -> Publish {
        Publish::new(self.clone(), events)
    }

    /// Reads one page of stored batches when awaited, by default from the oldest kept.
    pub fn history(&self) -> History {
        History::new(self.transport.clone(), self.batches())
    }

    /// Ends the stream. It stays readable, and closing again is harmless.
    pub async fn close(&self) -> Result<Metadata, Error> {
        self.send_close(json!({})).await
    }

    /// [`close`](Self::close), with a note that subscribers get with the end.
    pub async fn close_with_note(&self, note: impl Into<String>) -> Result<Metadata, Error> {
        self.send_close(json!({ "note": note.into() })).await
    }

    /// Reads its cursor, state and settings.
    pub async fn metadata(&self) -> Result<Metadata, Error> {
        self.transport.json(&self.call).await
    }

    /// Creates it, or replaces its settings.
    pub async fn configure(&self, settings: Settings) -> Result<Metadata, Error> {
        let call = self
            .call
            .clone()
            .body(Method::PUT, json!(settings).to_string());
        self.transport.json(&call).await
    }

    /// Deletes it with all its batches.
    pub async fn delete(&self) -> Result<(), Error> {
        let call = self.call.clone().method(Method::DELETE);
        let backoff = self.transport.retry.for_request();
        self.transport.bytes(&call, backoff).await.map(drop)
    }

    async fn send_close(&self, body: serde_json::Value) -> Result<Metadata, Error> {
        let call = self.call.join("close").body(Method::POST, body.to_string());
        self.transport.json(&call).await
    }

    pub(crate) fn batches(&self) -> Call {
        self.call.join("batches")
    }
}
