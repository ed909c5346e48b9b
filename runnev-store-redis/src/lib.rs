#![doc = include_str!("../README.md")]
#![warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod builder;
mod commit;
mod durability;
mod error;
mod node;
mod read;
mod router;
mod schema;
mod script;
mod store;
mod trim;
mod watch;

pub use builder::RedisStoreBuilder;
pub use store::RedisStore;
