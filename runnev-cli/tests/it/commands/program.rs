//! A command as a child process with pipes. Its waits block, so a test runs nothing beside them.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use runnev_testbed::process::Process;
use runnev_testbed::server::{KEY, Server};

use crate::support::BINARY;

pub(super) const PATIENCE: Duration = Duration::from_secs(90);

/// `program`, in the server's folder and with nothing in its environment but the way to the server.
pub(super) fn beside(server: &Server, program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("RUNNEV_URL", server.url("/v1"))
        .env("RUNNEV_API_KEY", KEY)
        .current_dir(server.folder())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// `runnev` with the arguments in `line`, none of which has a space.
pub(super) fn command(server: &Server, line: &str) -> Command {
    let mut command = beside(server, BINARY);
    command.args(line.split(' '));
    command
}

pub(super) fn start(server: &Server, line: &str) -> Program {
    Program::start(&mut command(server, line))
}

pub(super) async fn run(server: &Server, line: &str) -> Outcome {
    start(server, line).finish().await
}

/// Saves `content` as a file, and publishes it to `stream`.
pub(super) async fn publish_file(server: &Server, stream: &str, content: &[u8]) -> Outcome {
    fs::write(server.folder().join("input"), content).unwrap();
    run(server, &format!("publish {stream} input --close")).await
}

/// Closes `stream`, and returns its events, one a line.
pub(super) async fn stored(server: &Server, stream: &str) -> String {
    run(server, &format!("publish {stream} --close"))
        .await
        .success();
    run(server, &format!("tail {stream} --cursor 0"))
        .await
        .success()
}

pub(super) struct Program {
    pub(super) process: Process,
    pub(super) stdin: Option<ChildStdin>,
    pub(super) stdout: Lines,
    pub(super) stderr: Lines,
}

impl Program {
    pub(super) fn start(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        let child = process.child();
        Self {
            stdin: child.stdin.take(),
            stdout: Lines::of(child.stdout.take().unwrap()),
            stderr: Lines::of(child.stderr.take().unwrap()),
            process,
        }
    }

    pub(super) fn write(&mut self, text: &str) {
        let stdin = self.stdin.as_mut().unwrap();
        stdin.write_all(text.as_bytes()).unwrap();
    }

    /// Ends its input, and waits for its exit.
    pub(super) async fn finish(mut self) -> Outcome {
        self.stdin = None;
        self.exit().await
    }

    /// Waits for its exit while its input stays open.
    pub(super) async fn exit(mut self) -> Outcome {
        Outcome {
            code: self.process.exit_within(PATIENCE).await.code(),
            stdout: self.stdout.collect(),
            stderr: self.stderr.collect(),
        }
    }
}

/// What a pipe brings, with the line breaks.
pub(super) struct Lines(Receiver<String>);

impl Lines {
    fn of(pipe: impl Read + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let (mut pipe, mut line) = (BufReader::new(pipe), String::new());
            while pipe.read_line(&mut line).unwrap() > 0 {
                let _ = sender.send(std::mem::take(&mut line));
            }
        });
        Self(lines)
    }
}

impl Iterator for Lines {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let line = self.0.recv_timeout(PATIENCE);
        assert_ne!(line, Err(RecvTimeoutError::Timeout));
        line.ok()
    }
}

#[derive(Debug)]
pub(super) struct Outcome {
    pub(super) code: Option<i32>,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

impl Outcome {
    /// What it printed. It must have exited with 0.
    #[track_caller]
    pub(super) fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// It must have exited with 1, and have said each of `parts`.
    #[track_caller]
    pub(super) fn fails_with(&self, parts: &[&str]) {
        assert_eq!(self.code, Some(1), "{self:?}");
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in {self:?}");
        }
    }
}
