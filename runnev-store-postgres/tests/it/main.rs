//! The PostgreSQL store against real servers.

mod connections;
mod durability;
mod fixture;
mod hub;
mod kit;
mod opening;
mod outbox;
mod support;
mod tls;
mod urls;
