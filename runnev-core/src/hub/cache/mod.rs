//! What this node holds in memory for the streams in use, and the reads that keep it up to date.
//! Losing any of it costs only time.
//!
//! # The order of locks
//!
//! 1. `Cache::evicting`
//! 2. `Cache::streams`, the map
//! 3. one `CachedStream`'s state, and never two streams' at once
//! 4. what is derived from one `Chunk`
//!
//! Every other lock in the hub is a leaf: nothing else is locked while it is held. None of these is
//! held across an `await`, and readers are woken only after the stream's lock is released.

// Imports go one way: each of these groups uses only those below it.
mod loader;
mod selection;

mod streams;

mod fresh;
mod searches;

mod stream;

mod ranges;

mod chunk;

mod derived;
mod known_state;
mod waiters;

pub(crate) use chunk::{CHUNK_BYTES, Chunk};
pub(super) use known_state::{Tick, head_of};
pub(super) use searches::Sought;
pub(crate) use selection::Selection;
pub(super) use stream::{CachedStream, Lookup, WaiterKey};
pub(crate) use streams::Cache;
