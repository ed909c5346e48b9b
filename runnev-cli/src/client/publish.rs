use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use runnev_client::{ErrorKind, Stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::connection::Connection;
use super::output::{Output, notice};
use super::values::{self, ARRAY_HINT, Value};

const BATCH_EVENTS: usize = 1000;
/// What may be read and not yet stored. It also keeps batches under the server's default limit.
const UNSTORED_BYTES: u32 = 512 << 10;

#[derive(Debug, clap::Args)]
pub(crate) struct Publish {
    /// The stream; it is created if need be
    name: String,
    /// JSON Lines, or JSON values one after another [default: standard input]
    file: Option<PathBuf>,
    /// Close the stream once everything is published
    #[arg(long)]
    close: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Publish {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let mut publisher = Publisher {
            stream: self.connection.client().build()?.stream(&self.name)?,
            batch_events: BATCH_EVENTS,
            published: 0,
            saw_array: false,
        };
        let (input, progress) = self.open()?;
        let result = publisher.publish_all(progress.wrap_read(input)).await;
        progress.finish_and_clear();
        let summary = match publisher.published {
            1 => "published 1 event".into(),
            count => format!("published {count} events"),
        };
        result.with_context(|| format!("{summary}, then stopped"))?;
        if publisher.published == 1 && publisher.saw_array {
            notice(ARRAY_HINT);
        }
        if self.close {
            let closed = publisher.stream.close().await;
            closed.with_context(|| format!("{summary}, but cannot close the stream"))?;
        }
        let mut output = Output::new();
        output.line(&summary).await?;
        Ok(output.flush().await?)
    }

    fn open(&self) -> anyhow::Result<(Box<dyn Read + Send>, ProgressBar)> {
        let Some(path) = self.file.as_ref().filter(|path| path.as_os_str() != "-") else {
            if io::stdin().is_terminal() {
                notice("type JSON values; Ctrl-D ends the input");
            }
            return Ok((Box::new(io::stdin()), ProgressBar::hidden()));
        };
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let size = file.metadata()?.len();
        if size <= UNSTORED_BYTES.into() {
            return Ok((Box::new(file), ProgressBar::hidden()));
        }
        // It draws nothing unless standard error is a terminal.
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
        Ok((Box::new(file), ProgressBar::new(size).with_style(style)))
    }
}

struct Publisher {
    stream: Stream,
    batch_events: usize,
    published: usize,
    saw_array: bool,
}

impl Publisher {
    /// Each batch is whatever was read while the one before it was being stored.
    async fn publish_all(&mut self, input: impl Read + Send + 'static) -> anyhow::Result<()> {
        let (mut queue, reader) = read_ahead(input);
        let mut gathered = Vec::new();
        while queue.recv_many(&mut gathered, BATCH_EVENTS).await > 0 {
            let (values, _room): (Vec<_>, Vec<_>) = gathered.drain(..).unzip();
            self.publish(&values).await?;
        }
        reader
            .join()
            .map_err(|_| anyhow!("the input's reader crashed"))?
    }

    async fn publish(&mut self, mut values: &[Value]) -> anyhow::Result<()> {
        while let Some(first) = values.first() {
            let (batch, rest) = values.split_at(values.len().min(self.batch_events));
            match self
                .stream
                .publish(batch.iter().map(|value| &value.json))
                .await
            {
                Ok(_) => {
                    self.published += batch.len();
                    self.saw_array |= first.is_array();
                    values = rest;
                }
                // Halving either gets under the server's limits or finds the value at fault.
                Err(error) if blames_content(&error) && batch.len() > 1 => {
                    self.batch_events = batch.len() / 2;
                }
                Err(error) => {
                    let context = explain(&error, first, batch.len());
                    return Err(anyhow!(error).context(context));
                }
            }
        }
        Ok(())
    }
}

/// A proxy's 413 has no code, so this goes by the status.
fn blames_content(error: &runnev_client::Error) -> bool {
    matches!(error.status(), Some(400 | 413)) && error.code() != Some("invalid_name")
}

fn explain(error: &runnev_client::Error, first: &Value, count: usize) -> String {
    let line = first.line;
    if error.kind() == ErrorKind::Unavailable {
        format!("the next {count}, from line {line}, may or may not be stored")
    } else if !blames_content(error) {
        format!("cannot publish from line {line} on")
    } else if error.status() == Some(413) && first.is_array() {
        format!("the value at line {line} was refused ({ARRAY_HINT})")
    } else {
        format!("the value at line {line} was refused")
    }
}

type Queue = mpsc::Receiver<(Value, OwnedSemaphorePermit)>;

/// Reads on a thread of its own, since the runtime would wait for a silent pipe before exiting.
fn read_ahead(
    input: impl Read + Send + 'static,
) -> (Queue, std::thread::JoinHandle<anyhow::Result<()>>) {
    let (sender, queue) = mpsc::channel(BATCH_EVENTS);
    let room = Arc::new(Semaphore::new(UNSTORED_BYTES as usize));
    let runtime = tokio::runtime::Handle::current();
    let reader = std::thread::spawn(move || {
        values::read(input, |value| {
            let bytes = value.json.get().len().min(UNSTORED_BYTES as usize) as u32;
            runtime.block_on(async {
                let Ok(permit) = room.clone().acquire_many_owned(bytes).await else {
                    return false;
                };
                sender.send((value, permit)).await.is_ok()
            })
        })
    });
    (queue, reader)
}
