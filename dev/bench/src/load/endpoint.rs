//! Each server's routes.

use std::net::SocketAddr;

use crate::plan::Contender;
use crate::servers::KEY;

/// The header that makes a request a subscription.
pub(crate) const SUBSCRIBE: &str = "accept: text/event-stream\r\n";

/// Where a server listens, and whose routes it has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    pub(crate) contender: Contender,
}

impl Endpoint {
    /// A request's line and headers, without the empty line that ends them. `path` is below `/v1`.
    /// Every server gets a credential, so that all parse requests of a size.
    pub(crate) fn head(
        &self,
        credential: &str,
        method: &str,
        path: &str,
        body_bytes: usize,
    ) -> String {
        let mut head = format!(
            "{method} /v1/{path} HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer {credential}\r\n",
            self.address
        );
        if method != "GET" {
            head += &format!("content-type: application/json\r\ncontent-length: {body_bytes}\r\n");
        }
        head
    }

    /// A whole request.
    pub(crate) fn request(
        &self,
        credential: &str,
        method: &str,
        path: &str,
        headers: &str,
        body: &str,
    ) -> String {
        self.head(credential, method, path, body.len()) + headers + "\r\n" + body
    }

    /// `path` starts with a stream's name, and may have a query.
    pub(crate) fn get(&self, path: &str) -> String {
        self.request(KEY, "GET", &format!("streams/{path}"), "", "")
    }

    /// The same, as a subscription.
    pub(crate) fn follow(&self, path: &str) -> String {
        self.request(KEY, "GET", &format!("streams/{path}"), SUBSCRIBE, "")
    }

    pub(super) fn create(&self, stream: &str) -> String {
        self.request(KEY, "PUT", &format!("streams/{stream}"), "", "")
    }

    /// A publish to Runnev, of the JSON array `events`.
    pub(crate) fn publish(&self, stream: &str, events: &str) -> String {
        self.request(
            KEY,
            "POST",
            &format!("streams/{stream}/batches"),
            "",
            events,
        )
    }

    /// The server's own way to read a backlog. Durable Streams cuts a subscriber that is more than
    /// 8 MiB behind, and has a plain GET for this.
    pub(crate) fn catch_up(&self, stream: &str, cursor: u64) -> String {
        match self.contender {
            Contender::DurableStreams => self.get(&format!("{stream}?offset=-1")),
            _ => self.subscribe(stream, cursor),
        }
    }

    /// A subscription from the start or, on Runnev, from after `cursor`.
    pub(crate) fn subscribe(&self, stream: &str, cursor: u64) -> String {
        self.follow(&match self.contender {
            Contender::DurableStreams => format!("{stream}?offset=-1&live=sse"),
            contender if contender.is_runnev() => format!("{stream}?cursor={cursor}"),
            _ => stream.to_owned(),
        })
    }
}
