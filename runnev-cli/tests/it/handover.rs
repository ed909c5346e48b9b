//! HTTP/1 event streams after they have waited once, from when the server writes them itself.

use runnev_testbed::server::{KEY, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{
    Frames, call, head, http1_over, publish, raw, serve, soon, subscription, text, until_closed,
};

const LAST_REQUEST: &str = "GET /healthz HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n";

fn request(version: &str, more_headers: &str) -> String {
    format!(
        "GET /v1/streams/a?cursor=0 {version}\r\nhost: x\r\nauthorization: Bearer {KEY}\r\n\
         accept: text/event-stream\r\n{more_headers}\r\n"
    )
}

/// Sends `request`, and reads until the stream has opened.
async fn open(server: &Server, request: &str) -> TcpStream {
    let (mut socket, mut read) = (raw(server, request).await, Vec::new());
    while !read.ends_with(b": runnev\n\n") {
        read.push(soon(socket.read_u8()).await.unwrap());
    }
    socket
}

async fn publish_and_close(server: &Server) {
    publish(server, "a", "[1]").await;
    assert_eq!(call(server, "POST /v1/streams/a/close", "{}").await.0, 200);
}

#[tokio::test]
async fn batches_of_every_size_arrive_whole_and_the_connection_is_used_again() {
    let server = serve("").await;
    let mut client = http1_over(TcpStream::connect(server.address()).await.unwrap()).await;
    for name in ["a", "b"] {
        let request = subscription(&format!("/v1/streams/{name}"), KEY).body(String::new());
        client.ready().await.unwrap();
        let mut frames = Frames::of(client.send_request(request.unwrap()).await.unwrap()).await;
        // More than the sockets hold, so that writes stop in the middle of a chunk.
        let sizes = [0, 15, 4096, 70_000].into_iter().chain([1_000_000; 8]);
        let events = Vec::from_iter(sizes.map(|size| "x".repeat(size)));
        for event in &events {
            publish(&server, name, &format!("[\"{event}\"]")).await;
        }
        for event in events {
            assert_eq!(frames.next_batch().await.unwrap()["events"][0], event);
        }
        call(&server, &format!("POST /v1/streams/{name}/close"), "{}").await;
        assert!(frames.rest().await.contains("event: end"));
    }
    client.ready().await.unwrap();
    let request = head("GET /healthz", KEY).body(String::new()).unwrap();
    assert_eq!(
        text(client.send_request(request).await.unwrap()).await,
        "ok\n"
    );
}

#[tokio::test]
async fn a_request_that_is_sent_early_is_answered_after_the_stream() {
    for sent_at_once in [0, 9, LAST_REQUEST.len()] {
        let server = serve("").await;
        let (early, late) = LAST_REQUEST.split_at(sent_at_once);
        let mut socket = open(&server, &(request("HTTP/1.1", "") + early)).await;
        socket.write_all(late.as_bytes()).await.unwrap();
        publish_and_close(&server).await;
        let answers = until_closed(&mut socket).await;
        let (stream, next) = answers.split_once("\r\n0\r\n\r\n").unwrap();
        assert!(stream.contains("id: 1\n"), "{stream}");
        assert!(
            next.starts_with("HTTP/1.1 200") && next.ends_with("ok\n"),
            "{next}"
        );
    }
}

#[tokio::test]
async fn http_1_0_gets_no_chunks_and_is_closed_at_the_end() {
    for headers in ["", "connection: keep-alive\r\n"] {
        let server = serve("head_timeout = '1h'").await;
        let mut socket = open(&server, &request("HTTP/1.0", headers)).await;
        publish_and_close(&server).await;
        let stream = until_closed(&mut socket).await;
        assert!(
            stream.contains("id: 1\n") && stream.contains("event: end"),
            "{stream}"
        );
        assert!(!stream.contains('\r'), "{stream:?}");
    }
}

#[tokio::test]
async fn the_connection_ends_with_the_stream_if_the_request_says_so_or_has_a_body() {
    let with_body = format!("content-length: {}\r\n", LAST_REQUEST.len());
    for headers in ["connection: close\r\n", &with_body] {
        let server = serve("head_timeout = '1h'").await;
        let mut socket = open(&server, &request("HTTP/1.1", headers)).await;
        socket.write_all(LAST_REQUEST.as_bytes()).await.unwrap();
        publish_and_close(&server).await;
        let stream = until_closed(&mut socket).await;
        assert!(stream.ends_with("\r\n0\r\n\r\n"), "{stream:?}");
    }
}

#[tokio::test]
async fn a_client_that_leaves_frees_its_slot_without_a_write() {
    let server = serve("keepalive = '1h'\nmax_subscriptions = 1").await;
    drop(open(&server, &request("HTTP/1.1", "")).await);
    let is_refused = async || {
        let mut next = Frames::open(&server, subscription("/v1/streams/a", KEY)).await;
        !next.next().await.unwrap().contains("event: position")
    };
    soon(async { while is_refused().await {} }).await;
}
