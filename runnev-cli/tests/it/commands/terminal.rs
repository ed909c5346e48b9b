//! What the commands do on a terminal, which util-linux's `script` provides.

use runnev_testbed::server::Server;

use super::program::{Program, beside, run};
use crate::support::{BINARY, publish, serve};

/// All that `runnev` with these arguments sends to its terminal.
async fn screen(server: &Server, arguments: &str) -> String {
    let line = format!(r#"exec "$BINARY" {arguments}"#);
    let mut script = beside(server, "script");
    script.env("BINARY", BINARY).env("TERM", "xterm");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    Program::start(&mut script).exit().await.success()
}

#[tokio::test]
#[ignore = "needs script"]
async fn a_terminal_gets_no_control_characters() {
    let server = serve("").await;
    let event = "\"\\u001b[2J \u{9b}2J \u{7f}\"";
    publish(
        &server,
        "s",
        &format!(r#"{{"events":[{event}],"close":true}}"#),
    )
    .await;
    let shown = screen(&server, "tail s --cursor 0").await;
    assert_eq!(shown, "\"\\u001b[2J \\u009b2J \\u007f\"\r\n");
    let piped = run(&server, "tail s --cursor 0").await.success();
    assert_eq!(piped, format!("{event}\n"));
}

#[tokio::test]
#[ignore = "needs script"]
async fn a_large_file_shows_progress_on_a_terminal_only() {
    let server = serve("").await;
    let line = format!("\"{}\"\n", "x".repeat(1021));
    std::fs::write(server.folder().join("large"), line.repeat(1024)).unwrap();
    let shown = screen(&server, "publish s large").await;
    assert!(shown.contains(" of 1.00 MiB"), "{shown:?}");
    assert!(shown.ends_with("published 1024 events\r\n"), "{shown:?}");
    assert_eq!(run(&server, "publish s large").await.stderr, "");
}
