//! The client against scripted answers, and against the real server behind a faulty proxy.

mod faults;
mod places;
mod proxy;
mod retries;
mod script;
mod server;
mod streams;
