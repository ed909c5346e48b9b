//! Takes events in and delivers them. A row is published whole, each time that it changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use runnev_axum::{Error, ErrorKind, Hub, Stream};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

const DESTINATIONS: [&str; 2] = ["steady", "flaky"];

#[derive(Serialize)]
pub(crate) struct Event {
    id: String,
    source: Source,
    /// A `Value` would reorder the sender's members and round its numbers.
    payload: Box<RawValue>,
}

#[derive(Serialize)]
struct Source {
    id: String,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Delivery {
    id: String,
    project: &'static str,
    event_id: String,
    destination: &'static str,
    status: Status,
    attempts: u32,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Pending,
    Sending,
    Succeeded,
    Failed,
}

#[derive(Clone)]
pub(crate) struct Gateway {
    hub: Hub,
    /// In the place of your job queue.
    queue: mpsc::Sender<Delivery>,
    /// In the place of your table of deliveries. The key is the project and the id.
    failed: Arc<Mutex<HashMap<(&'static str, String), Delivery>>>,
}

impl Gateway {
    pub(crate) fn start(hub: Hub) -> Self {
        let (queue, mut due) = mpsc::channel(1024);
        let failed = Arc::default();
        let gateway = Self { hub, queue, failed };
        let worker = gateway.clone();
        tokio::spawn(async move {
            while let Some(delivery) = due.recv().await {
                if let Err(error) = worker.attempt(delivery).await {
                    eprintln!("cannot record an attempt: {error}");
                }
            }
        });
        gateway
    }

    pub(crate) async fn receive(
        &self,
        project: &'static str,
        source: String,
        payload: Box<RawValue>,
    ) -> Result<Event, Error> {
        let (id, source) = (new_id("evt"), Source { id: source });
        let event = Event {
            id,
            source,
            payload,
        };
        let deliveries = DESTINATIONS.map(|destination| Delivery {
            id: new_id("dlv"),
            project,
            event_id: event.id.clone(),
            destination,
            status: Status::Pending,
            attempts: 0,
        });
        self.feed(project, "events")?.publish([&event]).await?;
        // One batch, so these rows share a timestamp. A reader can still resume between them.
        self.feed(project, "deliveries")?
            .publish(&deliveries)
            .await?;
        for delivery in deliveries {
            self.enqueue(delivery).await?;
        }
        Ok(event)
    }

    /// Publishes nothing: the row changes when the attempt starts, not when it is asked for.
    pub(crate) async fn retry(&self, project: &'static str, id: String) -> Result<(), Error> {
        let delivery = self.failed.lock().remove(&(project, id));
        let unknown = || Error::new(ErrorKind::NotFound, "no failed delivery has this id");
        self.enqueue(delivery.ok_or_else(unknown)?).await
    }

    async fn attempt(&self, mut delivery: Delivery) -> Result<(), Error> {
        let feed = self.feed(delivery.project, "deliveries")?;
        delivery.attempts += 1;
        delivery.status = Status::Sending;
        feed.publish([&delivery]).await?;

        delivery.status = send(&delivery).await;
        if let Status::Failed = delivery.status {
            let key = (delivery.project, delivery.id.clone());
            self.failed.lock().insert(key, delivery.clone());
        }
        feed.publish([&delivery]).await?;
        Ok(())
    }

    async fn enqueue(&self, delivery: Delivery) -> Result<(), Error> {
        let stopped = |_| Error::new(ErrorKind::Internal, "the worker has stopped");
        self.queue.send(delivery).await.map_err(stopped)
    }

    fn feed(&self, project: &str, name: &str) -> Result<Stream, Error> {
        self.hub.project(project)?.stream(name)
    }
}

/// In the place of an HTTP request. The destination `flaky` fails each delivery's first attempt.
async fn send(delivery: &Delivery) -> Status {
    tokio::time::sleep(Duration::from_millis(20)).await;
    match (delivery.destination, delivery.attempts) {
        ("flaky", 1) => Status::Failed,
        _ => Status::Succeeded,
    }
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", rand::random::<u64>())
}
