//! The client against scripted answers, and against the real server behind a faulty proxy.

mod retries;
mod script;
