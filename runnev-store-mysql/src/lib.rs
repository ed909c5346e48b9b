#![doc = include_str!("../README.md")]
#![warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod batches;
mod builder;
mod commit;
mod connection;
mod dial;
mod error;
mod keys;
mod locks;
mod outbox;
mod pack;
mod pool;
mod rows;
mod schema;
mod server;
mod sql;
mod store;
mod streams;
mod tls;
mod url;
mod watch;

pub use builder::MysqlStoreBuilder;
pub use schema::MIGRATIONS;
pub use store::MysqlStore;
