//! Durable, resumable event streams.
#![warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod vocabulary;

pub use async_trait::async_trait;

pub use vocabulary::{Error, ErrorKind, MAX_SEQ, Name, Seq, StreamId, TimeSource, Timestamp};
