//! The SQLite store against real files.

mod kit;
mod layout;
mod opening;
mod sharing;
mod space;
mod support;
