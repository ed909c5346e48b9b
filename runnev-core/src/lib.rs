#![doc = include_str!("../README.md")]
#![warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

// Imports run one way: each of these groups uses only those below it.
pub mod http;

pub mod access;
mod sse;

mod hub;

mod resume;
mod sequencer;
pub mod store;

mod vocabulary;

#[cfg(feature = "testing")]
pub mod testing;

pub use async_trait::async_trait;

pub use hub::{
    History, Hub, HubBuilder, Page, Project, Publish, Stats, Stream, Streams, Subscription,
    SubscriptionBuilder, Writer,
};
pub use resume::{OnGap, ResumePolicy, Source, Start};
pub use sequencer::{Clock, Counter, Next, Sequencer};
pub use sse::{Format, Message};
pub use vocabulary::{
    Batch, End, EndReason, Error, ErrorKind, Event, Filter, Gap, GapReason, Item, MAX_SEQ,
    Metadata, Name, Pattern, Receipt, Seq, Settings, StreamId, TimeSource, Timestamp,
    UnauthorizedReason,
};
