//! The store test kit. Each public function of a submodule is one promise, and is named for it.
// A panic is how a test fails.
#![allow(clippy::expect_used, clippy::panic)]

mod handle;
mod macros;
mod model;
mod run;

pub mod commits;
pub mod indexes;
pub mod keys;
pub mod names;
pub mod outbox;
pub mod races;
pub mod reads;
pub mod values;
pub mod watch;

pub use run::{Place, run};
