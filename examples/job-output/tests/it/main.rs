//! The example's binary, as its users meet it.

use std::process::Command;

use harness::App;
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_job-output");

fn start_run(app: &App) -> String {
    app.send("POST", "/runs", &[], "").header("location")
}

/// Reads a run to its end: what it printed, and the `end`.
fn watch(app: &App, run: &str) -> (String, Value) {
    let mut frames = Vec::from_iter(app.get(&format!("{run}/output"), &[]).json_data());
    let end = frames.pop().unwrap();
    let lines = frames
        .iter()
        .flat_map(|batch| batch["events"].as_array().unwrap());
    (
        lines.map(|line| line["text"].as_str().unwrap()).collect(),
        end,
    )
}

#[test]
fn a_finished_run_is_replayed_whole() {
    let script = r"seq 5000; printf '%0200000d\n\377 no newline' 0; exit 3";
    let app = App::start(Command::new(BINARY).args(["sh", "-c", script]));
    let run = start_run(&app);
    let (output, end) = watch(&app, &run);

    let numbers = String::from_iter((1..=5000).map(|n| format!("{n}\n")));
    assert!(output == numbers + &"0".repeat(200_000) + "\n\u{fffd} no newline");
    assert_eq!(end["note"], "Finished with exit code 3");
    assert!(watch(&app, &run) == (output, end));
}

#[test]
fn a_job_that_cannot_start_is_abandoned() {
    let app = App::start(Command::new(BINARY).arg("./missing"));
    assert_eq!(watch(&app, &start_run(&app)).1["reason"], "abandoned");
}

#[test]
fn stop_ends_a_run_and_creates_none() {
    let app = App::start(&mut Command::new(BINARY));
    let run = start_run(&app);
    let mut frames = app.get(&format!("{run}/output"), &[]).json_data();
    let prime = json!({ "pipe": "stdout", "text": "1000003 is prime\n" });
    assert!(frames.any(|batch| batch["events"].as_array().unwrap().contains(&prime)));
    assert_eq!(
        app.send("POST", &format!("{run}/stop"), &[], "").status(),
        204
    );
    assert_eq!(frames.last().unwrap()["note"], "Stopped");

    assert_eq!(
        app.send("POST", "/runs/unknown/stop", &[], "").status(),
        404
    );
    assert_eq!(app.get("/runs/unknown/output", &[]).status(), 404);
}

#[test]
#[ignore = "needs Node, Chromium, and `npm ci` in examples/harness"]
fn the_page_works_in_a_browser() {
    harness::run_browser_tests(BINARY);
}
