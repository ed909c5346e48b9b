//! The commands that talk to a server, run as a user would run them.

mod files;
mod program;
mod publish;
mod streams;
mod tail;
#[cfg(target_os = "linux")]
mod terminal;
mod token;
