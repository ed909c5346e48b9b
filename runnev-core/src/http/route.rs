//! Which route a path and a method name. Paths are relative to the mount point.

use http::Method;
use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use super::Feed;
use crate::vocabulary::{Error, ErrorKind};

/// Names and sequences are still as they were sent: they are checked after the credential.
#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Streams,
    Stream(&'a str),
    Cursor(&'a str),
    Status(&'a str),
    Batches(&'a str),
    Batch(&'a str, &'a str),
    ManyBatches,
    Close(&'a str),
    Trim(&'a str),
    Erase(&'a str),
    Project(&'a str),
    EraseProject(&'a str),
    Erasure(&'a str),
    Tokens,
    Revoke,
    Subscribe,
    FeedStream(&'a Feed),
    FeedHistory(&'a Feed),
}

impl<'a> Route<'a> {
    pub(super) fn find(path: &'a str, feeds: &'a [Feed]) -> Result<Self, Error> {
        let path = path.strip_prefix('/').unwrap_or(path);
        let segments = SmallVec::<[&str; 5]>::from_iter(path.splitn(5, '/'));
        let first = percent_decode_str(segments.first().unwrap_or(&""));
        let feed = (feeds.iter()).find(|it| first.clone().eq(it.name.as_str().bytes()));
        Ok(match (&segments[..], feed) {
            (["streams"], _) => Self::Streams,
            (["streams", name], _) => Self::Stream(name),
            (["streams", name, "cursor"], _) => Self::Cursor(name),
            (["streams", name, "status"], _) => Self::Status(name),
            (["streams", name, "close"], _) => Self::Close(name),
            (["streams", name, "trim"], _) => Self::Trim(name),
            (["streams", name, "erase"], _) => Self::Erase(name),
            (["streams", name, "batches"], _) => Self::Batches(name),
            (["streams", name, "batches", seq], _) => Self::Batch(name, seq),
            (["tokens"], _) => Self::Tokens,
            (["tokens", "revoke"], _) => Self::Revoke,
            (["subscribe"], _) => Self::Subscribe,
            ([_], Some(feed)) if feed.has_history => Self::FeedHistory(feed),
            (["batches"], _) => Self::ManyBatches,
            ([_, "stream"], Some(feed)) => Self::FeedStream(feed),
            (["projects", name], _) => Self::Project(name),
            (["projects", name, "erase"], _) => Self::EraseProject(name),
            (["erasures", id], _) => Self::Erasure(id),
            _ => {
                let detail = "there is no such route; streams are at `streams/NAME`";
                return Err(Error::new(ErrorKind::NotFound, detail));
            }
        })
    }

    /// The value of `Allow`.
    pub(super) fn methods(self) -> &'static str {
        match self {
            Self::Stream(_) => "GET, HEAD, PUT, DELETE",
            Self::Batches(_) | Self::Subscribe => "GET, HEAD, POST",
            Self::Close(_) | Self::Trim(_) | Self::Erase(_) | Self::Tokens | Self::Revoke => "POST",
            Self::ManyBatches | Self::EraseProject(_) => "POST",
            Self::Project(_) => "PUT, DELETE",
            _ => "GET, HEAD",
        }
    }

    pub(super) fn check(self, method: &Method) -> Result<(), Error> {
        let mut allowed = self.methods().as_bytes().split(|&byte| byte == b',');
        if allowed.any(|it| it.trim_ascii() == method.as_str().as_bytes()) {
            return Ok(());
        }
        let detail = format!("this route accepts only {}", self.methods());
        Err(Error::new(ErrorKind::MethodNotAllowed, detail))
    }
}
