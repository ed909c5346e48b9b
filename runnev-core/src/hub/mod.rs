//! The hub decides everything about a stream, and the store only keeps it.
//!
//! The log is the only truth. The cached states and frames, the wake-ups and the store's hints all
//! just save time: an answer rests either on a compare-and-set or on a read made for it.
//!
//! On one thread, under `fastrand::seed`, a hub runs the same way each time, so that a failure of
//! the simulation can be replayed. Hence maps that are walked are `IndexMap`s, `select!` is biased,
//! and jitter comes from `fastrand`. What is stored and must be unique comes from `rand`.

// The handles that hosts hold.
mod config;
mod handle;
mod history;
mod project;
mod publish;
mod stream;
mod streams;
mod subscription;
mod writer;

// What is stored, the guarded way to the store, and what is counted.
mod guard;
mod ledger;
pub(crate) mod meters;
mod node;
mod snapshot;

// Writing.
mod committer;
mod op;
mod plan;
mod queue;
mod relay;
mod settle;
mod sweeper;
mod turn;
mod writer_task;

// Reading.
mod connect;
mod fresh;
mod loader;
mod poller;
mod reader;
mod run;
mod runs;
mod search;
mod seats;
mod topic;
mod topics;
mod waiters;

pub use config::HubBuilder;
pub use handle::{Hub, Stats};
pub use history::{History, Page};
pub use project::Project;
pub use publish::Publish;
pub(crate) use reader::{Piece, Reader, Step};
pub(crate) use run::{View, ViewKey};
pub(crate) use seats::{Quota, Seat};
pub use stream::Stream;
pub use streams::Streams;
pub use subscription::{Subscription, SubscriptionBuilder};
pub use writer::Writer;
