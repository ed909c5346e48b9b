//! The PostgreSQL store against real servers.

mod kit;
mod support;
