#![doc = include_str!("../README.md")]
#![warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod client;
mod credential;
mod error;
mod feed;
mod frames;
mod history;
mod list;
mod publish;
mod retry;
mod settings;
mod stream;
mod subscription;
#[cfg(feature = "tls")]
mod tls;
mod token;
mod transport;
mod wire;

pub use client::{Client, ClientBuilder};
pub use error::{Error, ErrorKind};
pub use feed::{Feed, FeedHistory, FeedPage, Row};
pub use history::{History, Page};
pub use list::{StreamList, Streams};
pub use publish::{Publish, Receipt};
pub use settings::Settings;
pub use stream::{Start, Stream};
pub use subscription::Subscription;
pub use token::{Token, TokenRequest};
pub use wire::{Batch, End, Event, Gap, Metadata};
