//! The producer: a child process whose lines go through a writer.

use std::error::Error;
use std::ffi::OsString;
use std::process::Stdio;

use runnev_axum::Writer;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Command;

/// A longer line is sent in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Serialize)]
struct Line<'a> {
    pipe: &'a str,
    text: &'a str,
}

#[derive(Clone)]
pub(crate) struct Job {
    program: OsString,
    arguments: Vec<OsString>,
}

impl Job {
    /// The command in the server's own arguments, or else a search for primes.
    pub(crate) fn from_arguments() -> Self {
        let mut words = std::env::args_os().skip(1);
        let (program, arguments) = match words.next() {
            Some(program) => (program, words.collect()),
            None => (
                "sh".into(),
                vec!["-c".into(), include_str!("primes.sh").into()],
            ),
        };
        Self { program, arguments }
    }

    /// Any early return kills the child and drops the writer, which closes the run as abandoned.
    pub(crate) async fn run(&self, writer: Writer) -> Result<(), Failure> {
        let mut child = Command::new(&self.program)
            .args(&self.arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| format!("cannot start {}: {error}", self.program.display()))?;
        let stdout = forward("stdout", child.stdout.take().ok_or("no stdout")?, &writer);
        let stderr = forward("stderr", child.stderr.take().ok_or("no stderr")?, &writer);
        let work = async {
            tokio::try_join!(stdout, stderr)?;
            Ok::<_, Failure>(child.wait().await?)
        };
        let status = tokio::select! {
            status = work => status?,
            // Stop must also reach a job that prints nothing.
            why = writer.stopped() => return Err(why.into()),
        };
        let code = status.code().ok_or(format!("the job died: {status}"))?;
        let note = format!("Finished with exit code {code}");
        writer.finish_with_note(note).await?;
        Ok(())
    }
}

async fn forward(pipe: &str, from: impl AsyncRead + Unpin, to: &Writer) -> Result<(), Failure> {
    let mut from = BufReader::new(from);
    let mut line = Vec::new();
    loop {
        let mut piece = (&mut from).take(MAX_LINE_BYTES);
        let has_ended = piece.read_until(b'\n', &mut line).await? == 0;
        // A piece may end inside a character, whose first bytes then wait for the others.
        let held = match line.utf8_chunks().last() {
            Some(chunk) if !has_ended => chunk.invalid().len(),
            _ => 0,
        };
        let rest = line.split_off(line.len() - held);
        if !line.is_empty() {
            let text = &String::from_utf8_lossy(&line);
            // This waits for room, not for the commit: lines that gather meanwhile share a batch.
            to.send(Line { pipe, text }).await?;
        }
        if has_ended {
            return Ok(());
        }
        line = rest;
    }
}
