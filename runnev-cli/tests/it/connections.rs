//! HTTP/2, slow and stalled clients, the limit on open files, and stopping.

use std::time::Duration;

use http::Version;
use runnev_testbed::server::{KEY, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::support::{
    Frames, connect_http2, post_head, publish, raw, runnev, serve, soon, subscription, until_closed,
};

/// A subscriber that reads nothing, with more waiting for it than the sockets hold.
async fn stalled_subscriber(server: &Server) -> TcpStream {
    let request = format!(
        "GET /v1/streams/large?cursor=0 HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {KEY}\r\n\
             accept: text/event-stream\r\n\r\n"
    );
    let socket = raw(server, &request).await;
    let events = format!("[\"{}\"]", "x".repeat(1_000_000));
    for _ in 0..12 {
        publish(server, "large", &events).await;
    }
    socket
}

/// Sends a byte every few milliseconds, and returns what arrives until the server closes.
async fn trickle(mut socket: TcpStream) -> String {
    let (mut reading, mut writing) = socket.split();
    let drip = async {
        while writing.write_all(b" ").await.is_ok() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    soon(async { tokio::join!(until_closed(&mut reading), drip).0 }).await
}

async fn debug_server(settings: &str) -> Server {
    let server = runnev().store("memory").config(settings);
    server.env("RUNNEV_LOG_LEVEL", "debug").start().await
}

#[tokio::test]
async fn http2_works_without_tls_and_timeouts_spare_a_quiet_subscriber() {
    let server = serve("head_timeout = '500ms'\nstall_timeout = '500ms'").await;
    let request = subscription(&server.url("/v1/streams/a"), KEY).body(String::new());
    let answer = connect_http2(&server).await.send_request(request.unwrap());
    let answer = answer.await.unwrap();
    assert_eq!(answer.version(), Version::HTTP_2);
    assert!(!answer.headers().contains_key("connection"));
    let http1 = Frames::open(&server, subscription("/v1/streams/a", KEY)).await;
    let subscribers = [Frames::of(answer).await, http1];
    sleep(Duration::from_millis(1700)).await;
    publish(&server, "a", "[1]").await;
    for mut frames in subscribers {
        assert_eq!(frames.next_batch().await.unwrap()["seq"], 1);
    }
}

#[tokio::test]
async fn a_head_that_stops_or_trickles_is_timed_out() {
    let server = serve("head_timeout = '200ms'").await;
    for opening in ["", "G", "PRI * HT", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"] {
        until_closed(&mut raw(&server, opening).await).await;
    }
    let socket = raw(&server, "GET /healthz HTTP/1.1\r\nx: x").await;
    assert_eq!(trickle(socket).await, "");
}

#[tokio::test]
async fn a_body_that_stops_or_trickles_is_timed_out_and_stores_nothing() {
    let server = serve("body_timeout = '500ms'").await;
    let opening = post_head(100_000) + "[1]";
    let stopped = until_closed(&mut raw(&server, &opening).await).await;
    for answer in [stopped, trickle(raw(&server, &opening).await).await] {
        assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    }
    assert_eq!(publish(&server, "a", "[1]").await, 1);
}

#[tokio::test]
async fn a_client_that_writes_all_before_it_reads_gets_its_refusal() {
    let server = serve("").await;
    let upload = post_head(20 << 20) + &" ".repeat(20 << 20);
    let answer = until_closed(&mut raw(&server, &upload).await).await;
    assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");

    let head = format!(
        "GET /healthz HTTP/1.1\r\nx: {}\r\n\r\n",
        "x".repeat(1 << 20)
    );
    let answer = until_closed(&mut raw(&server, &head).await).await;
    assert!(answer.starts_with("HTTP/1.1 431"), "{answer}");
}

#[tokio::test]
async fn a_client_that_stops_reading_is_dropped_and_its_seat_freed() {
    let server = debug_server("stall_timeout = '300ms'\nmax_subscriptions = 1").await;
    let mut socket = stalled_subscriber(&server).await;
    server.await_log("stopped reading", 1).await;
    assert!(!until_closed(&mut socket).await.contains("id: 12\n"));
    let mut next = Frames::open(&server, subscription("/v1/streams/large", KEY)).await;
    assert!(next.next().await.unwrap().contains("event: position"));
}

#[tokio::test]
async fn an_http2_request_that_is_not_read_is_dropped_alone() {
    let server = debug_server("stall_timeout = '500ms'").await;
    let mut client = connect_http2(&server).await;
    let mut open = async |path| {
        let request = subscription(&server.url(path), KEY).body(String::new());
        Frames::of(client.send_request(request.unwrap()).await.unwrap()).await
    };
    let (mut stalled, mut healthy) = (open("/v1/streams/large").await, open("/v1/streams/a").await);
    for _ in 0..8 {
        publish(&server, "large", &format!("[\"{}\"]", "x".repeat(200_000))).await;
    }
    server.await_log("stopped reading", 1).await;
    assert_eq!(stalled.next_batch().await, None);
    publish(&server, "a", "[1]").await;
    assert_eq!(healthy.next_batch().await.unwrap()["seq"], 1);
}

#[tokio::test]
async fn the_soft_limit_on_open_files_is_raised() {
    let server = runnev().store("memory").ulimit("-Sn 32").start().await;
    let mut subscribers = Vec::new();
    for _ in 0..64 {
        subscribers.push(Frames::open(&server, subscription("/v1/streams/a", KEY)).await);
    }
    assert_eq!(server.log(), "");
}

#[tokio::test]
async fn a_stop_takes_under_five_seconds_despite_a_stalled_client() {
    let mut server = serve("").await;
    let _stalled = stalled_subscriber(&server).await;
    let idle = Frames::open(&server, subscription("/v1/streams/a", KEY)).await;
    server.process().signal("TERM");
    let exit = server.process().exit_within(Duration::from_secs(5)).await;
    assert!(exit.success());
    assert!(idle.rest().await.contains("retry: "));
    assert!(server.log().contains("cutting off"));
}

#[tokio::test]
async fn ctrl_c_finishes_a_publish_under_way_and_waits_for_no_idle_client() {
    let mut server = runnev().config("stop_timeout = '1h'").start().await;
    let _silent = raw(&server, "").await;
    let _http2 = connect_http2(&server).await;
    let mut kept_alive = raw(&server, "GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n").await;
    kept_alive.read_u8().await.unwrap();
    let head = post_head(3).replace("host: x", "host: x\r\nexpect: 100-continue");
    let mut publisher = raw(&server, &head).await;
    publisher.read_u8().await.unwrap();

    server.process().signal("INT");
    server.await_log("stopping", 1).await;
    publisher.write_all(b"[1]").await.unwrap();
    assert!(until_closed(&mut publisher).await.contains("201 Created"));
    let exit = server.process().exit_within(Duration::from_secs(30)).await;
    assert!(exit.success());
    server.restart().await;
    assert_eq!(publish(&server, "a", "[2]").await, 2);
}
