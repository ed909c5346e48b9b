//! A client that hides nothing: it never retries, reconnects or drops a repeat.

use std::io::BufRead;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Buf, Bytes, Incoming};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use runnev_testbed::server::KEY;
use serde_json::Value;
use tokio::net::TcpStream;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Batch {
    pub(crate) seq: u64,
    pub(crate) ts: String,
    pub(crate) events: String,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) body: Value,
}

impl Answer {
    pub(crate) fn problem(&self) -> (u16, &str) {
        (self.status, self.body["code"].as_str().unwrap_or_default())
    }

    /// The batch that this answer to a publish of `events` acknowledges.
    pub(crate) fn batch(&self, events: &str) -> Batch {
        assert!(matches!(self.status, 200 | 201), "{self:?}");
        Batch {
            seq: self.body["seq"].as_u64().unwrap(),
            ts: self.body["ts"].as_str().unwrap().to_owned(),
            events: events.to_owned(),
        }
    }
}

/// The events of a batch: one string that starts with `label`, and has `padding` more bytes.
pub(crate) fn events(label: impl std::fmt::Display, padding: usize) -> String {
    format!(r#"["{label}{}"]"#, ".".repeat(padding))
}

/// One HTTP/1.1 connection. A request fails only if the connection does.
pub(crate) struct Connection(SendRequest<String>);

impl Connection {
    pub(crate) async fn open(address: &str) -> Self {
        Self::try_open(address).await.expect("the server listens")
    }

    pub(crate) async fn try_open(address: &str) -> Option<Self> {
        Some(Self::over(TcpStream::connect(address).await.ok()?).await)
    }

    pub(crate) async fn over(socket: TcpStream) -> Self {
        // This fails only if the server has gone already, which the first request will show.
        let _ = socket.set_nodelay(true);
        let (sender, connection) = handshake(TokioIo::new(socket)).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    async fn send(
        &mut self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> hyper::Result<Response<Incoming>> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("/v1/streams{path}"))
            .header("host", "localhost")
            .header("authorization", format!("Bearer {KEY}"));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request.body(body.to_owned()).unwrap();
        self.0.ready().await?;
        self.0.send_request(request).await
    }

    /// `path` is what follows `/v1/streams`.
    pub(crate) async fn get(&mut self, path: &str) -> Value {
        let response = self.send("GET", path, &[], "").await.unwrap();
        let answer = answer(response).await.unwrap();
        assert_eq!(answer.status, 200, "{answer:?}");
        answer.body
    }

    pub(crate) async fn try_publish(
        &mut self,
        stream: &str,
        key: &str,
        events: &str,
    ) -> hyper::Result<Answer> {
        let (path, headers) = (format!("/{stream}/batches"), [("idempotency-key", key)]);
        answer(self.send("POST", &path, &headers, events).await?).await
    }

    /// Publishes a batch that must be new, with `key` as its label too.
    pub(crate) async fn publish(&mut self, stream: &str, key: &str, padding: usize) -> Batch {
        let events = events(key, padding);
        let answer = self.try_publish(stream, key, &events).await.unwrap();
        assert_eq!(answer.status, 201, "{answer:?}");
        answer.batch(&events)
    }

    /// The whole log, from the pages of its history.
    pub(crate) async fn log(&mut self, stream: &str) -> Vec<Batch> {
        let (mut log, mut cursor) = (Vec::new(), 0);
        loop {
            let path = format!("/{stream}/batches?limit=1000&cursor={cursor}");
            let page = self.get(&path).await;
            log.extend(page["batches"].as_array().unwrap().iter().map(|b| Batch {
                seq: b["seq"].as_u64().unwrap(),
                ts: b["ts"].as_str().unwrap().to_owned(),
                events: b["events"].to_string(),
            }));
            cursor = page["cursor"].as_u64().unwrap();
            if page["more"] == false {
                return log;
            }
        }
    }

    pub(crate) async fn try_subscribe(mut self, stream: &str, after: u64) -> Option<Subscriber> {
        let after = after.to_string();
        let headers = [("accept", "text/event-stream"), ("last-event-id", &after)];
        let path = format!("/{stream}");
        let response = self.send("GET", &path, &headers, "").await.ok()?;
        assert_eq!(response.status(), 200);
        Some(Subscriber {
            body: response.into_body(),
            unread: Bytes::new(),
        })
    }
}

async fn answer(response: Response<Incoming>) -> hyper::Result<Answer> {
    let status = response.status().as_u16();
    let body = response.into_body().collect().await?.to_bytes();
    let body = serde_json::from_slice(&body).unwrap();
    Ok(Answer { status, body })
}

/// An open subscription. It reads from its socket only when it is asked for something.
pub(crate) struct Subscriber {
    body: Incoming,
    unread: Bytes,
}

impl Subscriber {
    pub(crate) async fn open(address: &str, stream: &str, after: u64) -> Self {
        let connection = Connection::open(address).await;
        connection.try_subscribe(stream, after).await.unwrap()
    }

    /// The next whole line, or `None` if the connection ends first.
    pub(crate) async fn line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        while line.pop_if(|last| *last == b'\n').is_none() {
            if self.unread.is_empty() {
                self.unread = self.body.frame().await?.ok()?.into_data().unwrap();
            }
            let count = (&self.unread[..]).read_until(b'\n', &mut line).unwrap();
            self.unread.advance(count);
        }
        Some(String::from_utf8(line).unwrap())
    }

    /// The next batch. Any other event, such as a gap, fails the test.
    pub(crate) async fn next(&mut self) -> Option<Batch> {
        let seq = loop {
            if let Some(id) = self.line().await?.strip_prefix("id: ") {
                break id.parse().unwrap();
            }
        };
        assert_eq!(self.line().await?, "event: batch");
        // Taken apart by hand, since gigabytes pass through here.
        let data = self.line().await?;
        let rest = data.strip_prefix(&format!(r#"data: {{"seq":{seq},"ts":""#));
        let (ts, rest) = rest.unwrap().split_once(r#"","events":"#).unwrap();
        let (ts, events) = (ts.to_owned(), rest.strip_suffix('}').unwrap().to_owned());
        Some(Batch { seq, ts, events })
    }

    pub(crate) async fn expect(&mut self, batches: &[Batch]) {
        for batch in batches {
            let is_next = self.next().await.as_ref() == Some(batch);
            assert!(is_next, "batch {} did not come next", batch.seq);
        }
    }
}
