//! The hub decides everything about a stream, and the store only keeps it.
//!
//! The stored log is the only source of truth. Cached states and batches, wake-ups and the store's
//! hints just save time: every answer rests on a compare-and-set or on a read made for it.
//!
//! On one thread, under `fastrand::seed`, a hub behaves the same way each time, so that a failure
//! of the simulation can be replayed. For that reason, maps that are iterated are `IndexMap`s,
//! `select!` is biased, and jitter comes from `fastrand`. Stored values that must be unique come
//! from `rand`. The gates' turns follow the number of cores, so a replay may need as many.

// Imports go one way: each of these groups uses only those below it.
mod handles;

mod erasure;
mod tasks;

mod node;

mod commit;
mod reading;

mod cache;

mod sending;

pub(crate) mod stored;

mod config;
pub(crate) mod internal;
pub(crate) mod metrics;
mod pacing;

mod gate;
mod lease;

mod budget;

pub(crate) use budget::Owner;
pub(crate) use cache::{CHUNK_BYTES, Cache, Chunk, Selection};
pub(crate) use gate::{QUANTUM, Turn, cost_of, detach};
pub(crate) use handles::Erasure;
pub use handles::{
    ExclusiveWriter, History, Hub, HubBuilder, Merged, Page, Project, Publish, PublishTo, Stats,
    Stream, Streams, Subscription, SubscriptionBuilder, Writer,
};
pub(crate) use lease::{Lease, Pool};
pub(crate) use reading::{Check, Delivery, PolledReader, Reader, Started, Step};
pub(crate) use sending::{Outflow, Parcel, Reservation, View};
