use anyhow::bail;
use futures_util::{FutureExt, StreamExt};
use runnev_client::{Batch, Start, Stream, Subscription};

use super::connection::Connection;
use super::output::{self, Output, notice};

#[derive(Debug, clap::Args)]
pub(crate) struct Tail {
    /// The stream; it need not exist yet
    name: String,
    /// Start after this sequence, or at `head` (new events only) or `oldest`
    #[arg(long, default_value = "head", allow_negative_numbers = true)]
    cursor: Start,
    /// Print whole batches, with their `seq` and `ts`
    #[arg(long)]
    batches: bool,
    /// Keep only the events that have VALUE at the dotted PATH; may be repeated
    #[arg(long = "where", value_name = "PATH=VALUE", value_parser = condition)]
    conditions: Vec<(String, String)>,
    /// Warn of a gap and go on, instead of failing
    #[arg(long)]
    allow_gaps: bool,
    /// Long-poll, for networks that hold streamed responses back
    #[arg(long)]
    long_poll: bool,
    #[command(flatten)]
    connection: Connection,
}

fn condition(text: &str) -> Result<(String, String), &'static str> {
    let (path, value) = text
        .split_once('=')
        .ok_or("write it as in type=order.paid")?;
    Ok((path.into(), value.into()))
}

impl Tail {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let stream = self.connection.client().build()?.stream(&self.name)?;
        let batches = self.subscribe(&stream);
        tokio::select! {
            result = self.print(batches) => result,
            () = output::closed() => Ok(()),
        }
    }

    fn subscribe(&self, stream: &Stream) -> Subscription<Batch> {
        let mut batches = stream.subscribe(self.cursor);
        for (path, value) in &self.conditions {
            batches = batches.filter(path, value);
        }
        if self.allow_gaps {
            batches = batches.on_gap(|gap| notice(gap));
        }
        if self.long_poll {
            batches = batches.long_poll();
        }
        batches
    }

    async fn print(&self, mut batches: Subscription<Batch>) -> anyhow::Result<()> {
        let mut output = Output::new();
        loop {
            // A backlog goes out in large writes, and a live event at once.
            let next = match batches.next().now_or_never() {
                Some(next) => next,
                None => {
                    output.flush().await?;
                    batches.next().await
                }
            };
            if !matches!(next, Some(Ok(_))) {
                output.flush().await?;
            }
            match next {
                Some(Ok(batch)) if self.batches => {
                    output.line(&serde_json::to_string(&batch)?).await?
                }
                Some(Ok(batch)) => {
                    for event in batch.events() {
                        output.line(event.json()).await?;
                    }
                }
                Some(Err(gap)) if gap.gap().is_some() => bail!("{gap}; --allow-gaps accepts that"),
                Some(Err(error)) => return Err(error.into()),
                None => break,
            }
        }
        match batches.end().map(|end| (end.reason(), end.note())) {
            None | Some(("closed", None)) => {}
            Some((reason, None)) => notice(format_args!("the stream was {reason}")),
            Some((reason, Some(note))) => notice(format_args!("the stream was {reason}: {note}")),
        }
        Ok(())
    }
}
