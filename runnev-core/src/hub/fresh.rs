//! States that are read after the question was asked. Questions that wait together share a read.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::guard::MAX_STATES;
use super::node::Node;
use super::snapshot::{self, Found};
use super::topic::{Moment, Topic};
use crate::store::StoreError;
use crate::vocabulary::{Error, ErrorKind, StreamId};

const MAX_WAITING: usize = 10 * MAX_STATES;
const MAX_READS: usize = 4;

type Reply = oneshot::Sender<Result<Found, StoreError>>;

#[derive(Default)]
pub(super) struct FreshReads {
    questions: Mutex<Questions>,
    work: Notify,
}

#[derive(Default)]
struct Questions {
    by_stream: IndexMap<StreamId, (Arc<Topic>, Vec<Reply>)>,
    count: usize,
    closed: bool,
}

impl FreshReads {
    /// The stream's state. What `topic` knows is from then on at least as new.
    pub(super) async fn state(&self, topic: &Arc<Topic>) -> Result<Found, Error> {
        for _ in 0..MAX_READS {
            let found = self.read(topic).await?;
            // If not, two calls overlapped and only another read can tell which came last.
            if topic.lock().is_incarnation_of(&found) {
                return Ok(found);
            }
        }
        let detail = "the stream is being made again and again; try again";
        Err(Error::new(ErrorKind::Overloaded, detail))
    }

    async fn read(&self, topic: &Arc<Topic>) -> Result<Found, Error> {
        let (reply, answer) = oneshot::channel();
        {
            let mut questions = self.questions.lock();
            if questions.closed {
                return Err(Error::draining());
            }
            if questions.count >= MAX_WAITING {
                let detail = "too many requests are waiting for the store; try again";
                return Err(Error::new(ErrorKind::Overloaded, detail));
            }
            questions.count += 1;
            let entry = questions.by_stream.entry(topic.id.clone());
            entry
                .or_insert_with(|| (Arc::clone(topic), Vec::new()))
                .1
                .push(reply);
        }
        self.work.notify_one();
        Ok(answer.await.map_err(|_| Error::draining())??)
    }

    pub(super) fn close(&self) {
        *self.questions.lock() = Questions {
            closed: true,
            ..Questions::default()
        };
    }

    fn take(&self) -> (Vec<Arc<Topic>>, Vec<Vec<Reply>>) {
        let mut questions = self.questions.lock();
        questions.count = 0;
        std::mem::take(&mut questions.by_stream)
            .into_values()
            .unzip()
    }
}

pub(super) async fn run(node: Arc<Node>) {
    loop {
        node.fresh.work.notified().await;
        let (topics, replies) = node.fresh.take();
        for (answer, replies) in refresh(&node, &topics).await.into_iter().zip(replies) {
            for reply in replies {
                let _ = reply.send(answer.clone());
            }
        }
    }
}

/// Reads the topics' states in bulk, and wakes their readers where there is news.
pub(super) async fn refresh(node: &Node, topics: &[Arc<Topic>]) -> Vec<Result<Found, StoreError>> {
    let mut answers = Vec::with_capacity(topics.len());
    for chunk in topics.chunks(MAX_STATES) {
        let ids: Vec<StreamId> = chunk.iter().map(|topic| topic.id.clone()).collect();
        let began = Moment::now();
        let states = match node.store.state(&ids).await {
            Ok(states) => states,
            // The other chunks would only add their own deadlines to everyone's wait.
            Err(error) => {
                answers.resize(topics.len(), Err(error));
                break;
            }
        };
        answers.extend(chunk.iter().zip(states).map(|(topic, state)| {
            let known = topic.lock().found.clone();
            // Most have not changed, and their blobs need no decoding.
            let is_known = known.as_ref().map(|s| s.version) == state.as_ref().map(|s| s.version);
            let found = if is_known {
                known
            } else {
                snapshot::decode(state)?
            };
            topic.observe(&found, began);
            Ok(found)
        }));
    }
    if let Some(error) = answers.iter().find_map(|answer| answer.as_ref().err()) {
        node.store.warn("state", error);
    }
    answers
}
