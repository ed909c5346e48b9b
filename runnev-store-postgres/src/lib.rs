#![doc = include_str!("../README.md")]
#![warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod builder;
mod commit;
mod dial;
mod error;
mod host_pool;
mod notify;
mod outbox;
mod pool;
mod read;
mod rows;
mod schema;
mod store;
mod tls;
mod trim;
mod url;
mod watch;

pub use builder::PostgresStoreBuilder;
pub use host_pool::PooledClient;
pub use schema::MIGRATIONS;
pub use store::PostgresStore;
