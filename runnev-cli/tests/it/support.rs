//! A plain HTTP client with a connection for each request, so that tests see what the server does.

use std::io::BufRead;
use std::time::Duration;

use http::{Request, Response, request};
use http_body_util::BodyExt;
use hyper::body::{Buf, Bytes, Incoming};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use runnev_testbed::server::{KEY, Server, ServerBuilder};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_runnev");

pub(crate) fn runnev() -> ServerBuilder {
    Server::builder(BINARY)
}

/// A server on the memory store, with these settings.
pub(crate) async fn serve(settings: &str) -> Server {
    runnev().store("memory").config(settings).start().await
}

/// Replaces the settings file, and sends SIGHUP.
pub(crate) fn reload(server: &mut Server, settings: &str) {
    std::fs::write(server.folder().join("runnev.toml"), settings).unwrap();
    server.process().signal("HUP");
}

/// Fails the test if `work` hangs.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    let limit = Duration::from_secs(120);
    tokio::time::timeout(limit, work).await.expect("in time")
}

/// The head of a request such as `GET /healthz`, with `credential` as Bearer.
pub(crate) fn head(line: &str, credential: &str) -> request::Builder {
    let (method, path) = line.split_once(' ').unwrap();
    Request::builder()
        .method(method)
        .uri(path)
        .header("host", "localhost")
        .header("authorization", format!("Bearer {credential}"))
}

pub(crate) async fn http1_over(socket: TcpStream) -> http1::SendRequest<String> {
    // This fails only if the server has gone already, which the first request will show.
    let _ = socket.set_nodelay(true);
    let (sender, connection) = http1::handshake(TokioIo::new(socket)).await.unwrap();
    tokio::spawn(connection);
    sender
}

pub(crate) async fn try_send(
    address: &str,
    head: request::Builder,
    body: &str,
) -> anyhow::Result<Response<Incoming>> {
    let mut sender = http1_over(TcpStream::connect(address).await?).await;
    Ok(soon(sender.send_request(head.body(body.to_owned())?)).await?)
}

pub(crate) async fn send(
    server: &Server,
    head: request::Builder,
    body: &str,
) -> Response<Incoming> {
    try_send(server.address(), head, body).await.unwrap()
}

pub(crate) async fn connect_http2(server: &Server) -> http2::SendRequest<String> {
    let socket = TokioIo::new(TcpStream::connect(server.address()).await.unwrap());
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.initial_stream_window_size(64 << 10);
    let (sender, connection) = builder.handshake(socket).await.unwrap();
    tokio::spawn(connection);
    sender
}

/// Writes `text` on a new connection, and reads nothing.
pub(crate) async fn raw(server: &Server, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.address()).await.unwrap();
    socket.write_all(text.as_bytes()).await.unwrap();
    socket
}

/// The head of a publish of `length` bytes to the stream `a`.
pub(crate) fn post_head(length: usize) -> String {
    format!(
        "POST /v1/streams/a/batches HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {KEY}\r\n\
         content-length: {length}\r\n\r\n"
    )
}

/// What arrives until the server closes or resets the connection.
pub(crate) async fn until_closed(socket: &mut (impl AsyncRead + Unpin)) -> String {
    let mut bytes = Vec::new();
    let _ = soon(socket.read_to_end(&mut bytes)).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) async fn text(answer: Response<Incoming>) -> String {
    let bytes = soon(answer.into_body().collect()).await.unwrap().to_bytes();
    String::from_utf8(bytes.into()).unwrap()
}

/// The status and JSON of the answer to `line`, under `credential`.
pub(crate) async fn call_as(
    server: &Server,
    credential: &str,
    line: &str,
    body: &str,
) -> (u16, Value) {
    let answer = send(server, head(line, credential), body).await;
    let status = answer.status().as_u16();
    (status, text(answer).await.parse().unwrap_or_default())
}

pub(crate) async fn call(server: &Server, line: &str, body: &str) -> (u16, Value) {
    call_as(server, KEY, line, body).await
}

/// Publishes `events`, and returns their sequence.
pub(crate) async fn publish(server: &Server, stream: &str, events: &str) -> u64 {
    let (status, receipt) = call(
        server,
        &format!("POST /v1/streams/{stream}/batches"),
        events,
    )
    .await;
    assert_eq!(status, 201, "{receipt}");
    receipt["seq"].as_u64().unwrap()
}

/// A token that may read every stream.
pub(crate) async fn make_token(server: &Server) -> String {
    let (_, made) = call(server, "POST /v1/tokens", r#"{"streams":["*"]}"#).await;
    made["token"].as_str().unwrap().to_owned()
}

pub(crate) fn subscription(path: &str, credential: &str) -> request::Builder {
    head(&format!("GET {path}"), credential).header("accept", "text/event-stream")
}

/// An event stream, past its opening comment. It reads only when it is asked for something.
pub(crate) struct Frames {
    body: Incoming,
    unread: Bytes,
}

impl Frames {
    pub(crate) async fn open(server: &Server, head: request::Builder) -> Self {
        Self::of(send(server, head, "").await).await
    }

    pub(crate) async fn of(answer: Response<Incoming>) -> Self {
        Self::try_of(answer).await.expect("the stream opens")
    }

    /// `None` if the response breaks before its opening comment.
    pub(crate) async fn try_of(answer: Response<Incoming>) -> Option<Self> {
        assert_eq!(answer.status(), 200);
        let mut frames = Self {
            body: answer.into_body(),
            unread: Bytes::new(),
        };
        assert_eq!(frames.next().await?, ": runnev");
        Some(frames)
    }

    /// The next whole frame, or `None` once the response has ended or broken.
    pub(crate) async fn next(&mut self) -> Option<String> {
        let mut frame = Vec::new();
        while !frame.ends_with(b"\n\n") {
            if self.unread.is_empty() {
                self.unread = soon(self.body.frame()).await?.ok()?.into_data().unwrap();
            }
            let count = (&self.unread[..]).read_until(b'\n', &mut frame).unwrap();
            self.unread.advance(count);
        }
        frame.truncate(frame.len() - 2);
        Some(String::from_utf8(frame).unwrap())
    }

    pub(crate) async fn next_batch(&mut self) -> Option<Value> {
        loop {
            if let Some((_, data)) = self.next().await?.split_once("event: batch\ndata: ") {
                return Some(data.parse().unwrap());
            }
        }
    }

    /// All that is left. The response must end cleanly.
    pub(crate) async fn rest(self) -> String {
        String::from_utf8(self.unread.into()).unwrap() + &text(Response::new(self.body)).await
    }
}
