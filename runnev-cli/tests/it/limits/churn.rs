//! Subscribers that come and go, each on a stream that does not exist.

use std::ops::Range;

use futures_util::StreamExt;
use runnev_core::Stats;
use runnev_core::testing::Operation;
use serde_json::json;
use tokio::net::TcpStream;

use super::embedded::{Embedded, alone};
use super::usage::{MIB, Usage};
use crate::faults::caps::{in_time, server, size, until};
use crate::faults::wire::{Connection, Subscriber};

const AT_ONCE: usize = 32;

fn connects() -> usize {
    size("RUNNEV_TEST_CONNECTS", 3000)
}

async fn churn(address: &str, numbers: Range<usize>) {
    let visit = |number: usize| async move {
        let socket = TcpStream::connect(address).await.unwrap();
        // A reset leaves no TIME_WAIT, which would use up the ports. Some leave politely even so.
        if !number.is_multiple_of(20) {
            socket.set_zero_linger().unwrap();
        }
        let (connection, stream) = (Connection::over(socket).await, format!("missing-{number}"));
        connection.try_subscribe(&stream, 0).await.unwrap();
    };
    let numbers = futures_util::stream::iter(numbers);
    numbers.for_each_concurrent(AT_ONCE, visit).await;
}

#[tokio::test]
async fn connects_and_drops_leave_no_socket_seat_stream_or_memory_in_the_server() {
    in_time(async {
        // With no keepalive, no failed write tells the server that a client has gone.
        let config = "keepalive = '1h'\nmax_subscriptions = 100";
        let mut server = server().config(config).start().await;
        let usage = Usage::of(&mut server);
        let sockets = usage.sockets();

        let (count, mut peaks) = (connects(), Vec::new());
        for numbers in [0..count / 2, count / 2..count] {
            churn(server.address(), numbers).await;
            until(|| usage.sockets() == sockets).await;
            peaks.push(usage.peak());
        }
        let mib = [peaks[0] / MIB, peaks[1] / MIB];
        println!("peak MiB halfway and after {count} connects: {mib:?}");
        assert!(peaks[1] < peaks[0] + 16 * MIB);

        let mut connection = Connection::open(server.address()).await;
        assert_eq!(connection.get("").await["streams"], json!([]));
        let mut subscriber = Subscriber::open(server.address(), "s", 0).await;
        let batch = connection.publish("s", "after", 0).await;
        subscriber.expect(&[batch]).await;
    })
    .await;
}

#[test]
fn connects_and_drops_leave_nothing_in_the_hub() {
    alone(async {
        let folder = tempfile::tempdir().unwrap();
        let server = Embedded::start(folder.path()).await;
        churn(&server.address, 0..connects()).await;
        let stats = server.hub.stats();
        println!("right after {} connects: {stats:?}", connects());
        assert!(stats.streams > 0, "they never reached the hub");
        until(|| server.hub.stats() == Stats::default()).await;
        assert_eq!(server.store.calls(Operation::Commit), 0);
        assert_eq!(server.store.calls(Operation::Read), 0);
    });
}
