//! A reader's steps as the body of a `text/event-stream` response.

mod body;
mod encoder;
mod frame;
mod live;
mod open;
mod refusal;

pub(crate) use body::SseBody;
pub use encoder::Format;
pub(crate) use encoder::matching_events;
pub use frame::Message;
pub(crate) use open::{Options, open};
pub(crate) use refusal::report_refusal;
