//! `runnev publish`, on pipes and against the server's limits and troubles.

use std::io::Write;

use super::program::{publish_file, run, start, stored};
use crate::support::{call, runnev, serve};

#[tokio::test]
async fn a_live_pipe_is_published_value_by_value() {
    let server = serve("").await;
    let mut reader = start(&server, "tail s --cursor 0");
    let mut writer = start(&server, "publish s - --close");
    for (typed, event) in [
        ("1\n", "1\n"),
        ("{\"a\":\n2}", "{\"a\":2}\n"),
        ("\"b\"", "\"b\"\n"),
    ] {
        writer.write(typed);
        assert_eq!(reader.stdout.next().unwrap(), event);
    }
    assert_eq!(writer.finish().await.success(), "published 3 events\n");
    assert_eq!(reader.finish().await.success(), "");
}

#[tokio::test]
async fn a_closed_stream_stops_it_though_its_pipe_stays_open() {
    let server = serve("").await;
    call(&server, "POST /v1/streams/s/close", "").await;
    let mut writer = start(&server, "publish s");
    writer.write("\n{}\n");
    let outcome = writer.exit().await;
    outcome.fails_with(&["published 0 events", "from line 2 on", "stream_closed"]);
}

#[tokio::test]
async fn batches_shrink_to_the_servers_limits() {
    let content: String = (0..300).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    for limit in ["max_batch_events = 7", "max_batch_bytes = '200B'"] {
        let server = serve(limit).await;
        let outcome = publish_file(&server, "s", content.as_bytes()).await;
        assert_eq!(outcome.success(), "published 300 events\n");
        assert_eq!(stored(&server, "s").await, content);
    }
}

#[tokio::test]
async fn publish_and_tail_go_on_after_the_server_crashes() {
    let mut server = runnev().start().await;
    let mut reader = start(&server, "tail s --cursor oldest");
    let mut writer = start(&server, "publish s --close");
    writer.write("1\n");
    assert_eq!(reader.stdout.next().unwrap(), "1\n");
    server.kill();
    writer.write("2\n3\n");
    assert!(writer.stderr.next().unwrap().contains("trying again"));
    server.restart().await;
    assert_eq!(writer.finish().await.success(), "published 3 events\n");
    assert_eq!(reader.finish().await.success(), "2\n3\n");
}

#[tokio::test]
async fn it_stops_reading_while_the_server_is_away() {
    let mut server = serve("").await;
    server.kill();
    let mut writer = start(&server, "publish s");
    let mut pipe = writer.stdin.take().unwrap();
    let lines = format!("\"{}\"\n", "x".repeat(9997)).repeat(200);
    let producer = std::thread::spawn(move || pipe.write_all(lines.as_bytes()).unwrap());
    assert!(writer.stderr.nth(3).unwrap().contains("trying again"));
    assert!(!producer.is_finished());
    server.restart().await;
    assert_eq!(writer.finish().await.success(), "published 200 events\n");
}

#[tokio::test]
async fn projects_are_kept_apart() {
    let server = serve("").await;
    let mut writer = start(&server, "publish s --project café --close");
    writer.write("1");
    writer.finish().await.success();
    let theirs = run(&server, "tail s --cursor 0 --project café").await;
    assert_eq!(theirs.success(), "1\n");
    assert_eq!(stored(&server, "s").await, "");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_does_not_grow_with_the_input() {
    let server = serve("").await;
    let mut writer = start(&server, "publish s");
    let status = format!("/proc/{}/status", writer.process.child().id());
    let mut peak_kib_after = |megabytes: usize| {
        let line = format!("\"{}\"\n", "x".repeat(9997));
        (0..megabytes * 100).for_each(|_| writer.write(&line));
        let status = std::fs::read_to_string(&status).unwrap();
        let mut words = status
            .split_whitespace()
            .skip_while(|word| *word != "VmHWM:");
        words.nth(1).unwrap().parse::<usize>().unwrap()
    };
    let (early, late) = (peak_kib_after(3), peak_kib_after(17));
    assert!(late < early + 10_000, "from {early} to {late} KiB");
    assert_eq!(writer.finish().await.success(), "published 2000 events\n");
}
