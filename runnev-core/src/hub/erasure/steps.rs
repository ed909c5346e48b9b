//! The work of an erasure, in steps that are each short and safe to repeat:
//!
//! 1. Rewrite the outbox rows, and raise the count of erases of the streams that still have rows.
//!    From then on no relay can publish a row as it read it before, so every copy of the text is in
//!    a batch up to the head.
//! 2. For a page of streams at a time, rewrite those batches. Then raise each stream's count, which
//!    makes every node drop what it has cached, and free the batches below its floor.
//! 3. Do the same for their companions.
//! 4. If there were any, raise the streams' counts again: a snapshot that was taken after step 2 may
//!    have been made of copies that step 3 had not reached.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::time::sleep;

use super::record::{Order, Outcome, Progress, Stage, Target};
use super::rewrite::{PAGE_BYTES, PAGE_ITEMS, Span, erase_error, erase_row, without_matches};
use crate::hub::commit::{Draft, Op};
use crate::hub::internal::{COPIES, companion, companions_of, deletion_marker, erasure_result};
use crate::hub::node::Node;
use crate::hub::stored::{StreamState, search};
use crate::store::{Listing, OutboxRow, State, Trim};
use crate::vocabulary::{Error, EventLimits, Events, Filter, Name, Seq, StreamId, Timestamp, json};

const PAGE_STREAMS: usize = 200;
const CALLS_AT_ONCE: usize = 8;

/// `None` while that erasure is under way.
pub(super) async fn outcome_of(node: &Node, id: &Name) -> Result<Option<Outcome>, Error> {
    let (result, _) = node.committer.change(&erasure_result(id), Op::Look).await?;
    // If the result has expired, nothing is known about what that erasure covered.
    let note = match result.map(|stream| stream.end()) {
        Some(None) => return Ok(None),
        end => end.flatten().and_then(|end| end.note).unwrap_or_default(),
    };
    Ok(Some(json::parse(&note).unwrap_or(Outcome::UNKNOWN)))
}

/// An order as it applies to the project's own streams, or to their companions.
pub(super) struct Pass<'a> {
    node: &'a Node,
    order: &'a Order,
    project: Name,
    stream: Option<Name>,
    filter: Option<&'a Filter>,
    is_deletion: bool,
    /// Whether it erases from companions, which hold copies of events.
    is_in_copies: bool,
}

impl<'a> Pass<'a> {
    pub(super) fn new(node: &'a Node, order: &'a Order, progress: &Progress) -> Self {
        let filter = match &order.target {
            Target::Events(filter) => Some(filter),
            _ => None,
        };
        let mut pass = Self {
            node,
            order,
            project: order.project.clone(),
            stream: order.stream.clone(),
            filter,
            is_deletion: matches!(order.target, Target::Project(_)),
            is_in_copies: progress.is_in_companions && filter.is_some(),
        };
        if progress.is_in_companions {
            pass.project = companions_of(&order.project);
            let copies = |name| Name::trusted(&companion(name, COPIES));
            pass.stream = order.stream.as_ref().map(copies);
        }
        pass
    }

    pub(super) async fn step(&self, progress: &mut Progress) -> Result<(), Error> {
        progress.stage = match (progress.stage.clone(), &self.order.target) {
            (Stage::New, Target::Events(_)) => Stage::RowsAfter(i64::MIN),
            (Stage::New, Target::Batch(_)) => Stage::StreamsAfter(None),
            (Stage::New, Target::Project(delay)) => {
                sleep(*delay).await;
                Stage::RowsAfter(i64::MIN)
            }
            (Stage::Following(id, since), _) => {
                let Some(outcome) = outcome_of(self.node, &id).await? else {
                    return Ok(());
                };
                progress.outcome.erased = outcome.erased;
                progress.since = outcome.into_result().is_ok().then_some(since);
                Stage::New
            }
            (Stage::RowsAfter(after), _) => self.erase_rows(after, &mut progress.outcome).await?,
            (Stage::StreamsAfter(after), _) if progress.open.is_empty() => {
                self.open_streams(after, progress).await?
            }
            _ => return self.erase_streams(progress).await,
        };
        Ok(())
    }

    fn id(&self, name: &Name) -> StreamId {
        StreamId::new(self.project.clone(), name.clone())
    }

    /// Whether it deletes a project that has been recreated. Ask this after a read, so that
    /// nothing that the read found can belong to the new project.
    async fn is_withdrawn(&self) -> Result<bool, Error> {
        let marker = [deletion_marker(&self.order.project)];
        let is_gone = |states: Vec<Option<State>>| states.iter().flatten().all(|it| it.deleted);
        Ok(self.is_deletion && is_gone(self.node.store.state(&marker).await?))
    }

    async fn erase_rows(&self, after: i64, outcome: &mut Outcome) -> Result<Stage, Error> {
        let store = &self.node.store;
        let rows = match self.stream.as_ref().map(|name| self.id(name)) {
            Some(id) => store.outbox_of(&id, after, PAGE_ITEMS, PAGE_BYTES).await,
            None => (store.outbox_of_project(&self.project, after, PAGE_ITEMS, PAGE_BYTES)).await,
        };
        let rows = match rows.map_err(erase_error) {
            // The relay drops a deleted project's rows too.
            Err(error) if self.is_deletion && !error.is_retryable() => Vec::new(),
            rows => rows?,
        };
        let Some(last) = rows.last() else {
            return Ok(Stage::StreamsAfter(None));
        };
        if self.is_withdrawn().await? {
            return Ok(Stage::Done);
        }
        let rewrites = rows.iter().map(|it| erase_row(self.node, it, self.filter));
        outcome.add(few_at_once(self.node, rewrites.collect()).await)?;
        let stays = |row: &&OutboxRow| without_matches(row, self.filter).0.is_some();
        let staying = rows.iter().filter(stays);
        let names: BTreeSet<Name> = staying.flat_map(|row| Name::new(&row.stream)).collect();
        let count = |name| self.change(name, Op::CountErase { creates: true });
        let counts = Vec::from_iter(names.iter().map(count));
        outcome.add(join_all(counts).await)?;
        Ok(Stage::RowsAfter(last.id))
    }

    async fn open_streams(
        &self,
        after: Option<Name>,
        progress: &mut Progress,
    ) -> Result<Stage, Error> {
        let mut listing = Listing::new(self.project.clone(), PAGE_STREAMS);
        listing.after = after;
        if self.is_in_copies {
            listing.prefix = format!("{COPIES}:");
        }
        let page = match (&self.stream, &listing.after) {
            (None, _) => self.node.store.list(&listing).await?,
            (Some(_), Some(_)) => Vec::new(),
            (Some(name), None) => {
                let states = self.node.store.state(&[self.id(name)]).await?.into_iter();
                states.flatten().map(|it| (name.clone(), it)).collect()
            }
        };
        let Some((last, _)) = page.last() else {
            // Only a listing that is empty from its start shows that no stream is left.
            if self.is_deletion && listing.after.is_some() && progress.outcome.damage.is_none() {
                return Ok(Stage::StreamsAfter(None));
            }
            if self.is_in_copies && listing.after.is_some() {
                progress.is_in_companions = false;
                progress.is_recounting = true;
                return Ok(Stage::StreamsAfter(None));
            }
            let is_last_pass = progress.is_in_companions || progress.is_recounting;
            if is_last_pass || matches!(self.order.target, Target::Batch(_)) {
                return Ok(Stage::Done);
            }
            progress.is_in_companions = true;
            return Ok(Stage::StreamsAfter(None));
        };
        if self.is_withdrawn().await? {
            return Ok(Stage::Done);
        }
        let since = progress.since.filter(|_| !self.is_in_copies);
        let mut open = Vec::new();
        for (name, state) in &page {
            let span = match progress.is_recounting {
                true => Some(Span::default()),
                false => self.span(name, state, since).await?,
            };
            open.extend(span.map(|span| (name.clone(), span)));
        }
        progress.open = open;
        Ok(Stage::StreamsAfter(Some(last.clone())))
    }

    async fn span(
        &self,
        name: &Name,
        state: &State,
        since: Option<Timestamp>,
    ) -> Result<Option<Span>, Error> {
        let stream = StreamState::decode(state).ok();
        let after = match (&self.order.target, since.zip(stream)) {
            (Target::Batch(seq), _) => return Ok(Some(Span::of_batch(*seq))),
            (Target::Project(_), _) => state.head,
            (_, None) => state.floor,
            (_, Some((since, stream))) if stream.updated_at() < since => return Ok(None),
            (_, Some((since, stream))) => {
                let id = self.id(name);
                let older = search(&self.node.store, &id, &stream, None, |it| it.ts() < since);
                older.await?.cursor
            }
        };
        let through = state.head;
        Ok(Some(Span { after, through }))
    }

    /// Does one page of each open stream, and finishes those that have no more.
    async fn erase_streams(&self, progress: &mut Progress) -> Result<(), Error> {
        let Progress { open, outcome, .. } = progress;
        let unread = open.iter_mut().filter(|(_, span)| !span.is_empty());
        let pages = unread.map(|(name, span)| async {
            let (id, before) = (self.id(name), span.after);
            let erased = span.erase_page(self.node, &id, self.filter).await;
            // Damage that it cannot step over is reported once, and ends this stream's part.
            if span.after == before && erased.as_ref().is_err_and(|it| it.damage().is_some()) {
                span.after = span.through;
            }
            erased
        });
        outcome.add(few_at_once(self.node, pages.collect()).await)?;
        // These run together, so that their changes share a commit.
        let read = open.iter_mut().filter(|(_, span)| span.is_empty());
        outcome.add(join_all(read.map(|(name, span)| self.finish(name, span))).await)?;
        if self.is_deletion && !progress.is_in_companions {
            outcome.erased += open.len() as u64;
        }
        open.retain(|(_, span)| !span.is_empty());
        Ok(())
    }

    /// A plug-in may be about to store copies that it made before the erase. It expects the head
    /// that it read, so one more batch stops it. If it came first, its batch is erased too.
    async fn finish(&self, name: &Name, span: &mut Span) -> Result<u64, Error> {
        if self.is_deletion {
            return self.change(name, Op::Delete).await;
        }
        self.change(name, Op::CountErase { creates: false }).await?;
        if self.is_in_copies {
            match append(self.node, &self.id(name), &(), Some(span.through)).await {
                Err(error) if error.is_retryable() => return Err(error),
                fenced => span.through = fenced.err().and_then(|it| it.cursor()).unwrap_or(0),
            }
        }
        Ok(0)
    }

    /// Also frees the batches below the stream's floor.
    async fn change(&self, name: &Name, op: Op) -> Result<u64, Error> {
        let id = self.id(name);
        let (state, _) = self.node.committer.change(&id, op).await?;
        let mut has_unfreed = state.is_some_and(|stream| stream.has_unfreed_records());
        while has_unfreed {
            let _permit = self.node.erases.acquire().await;
            has_unfreed = self.node.store.trim(&id).await? == Trim::More;
            tokio::task::yield_now().await;
        }
        Ok(0)
    }
}

/// Publishes `value` to an internal stream, if its head is the expected one.
pub(super) async fn append(
    node: &Node,
    id: &StreamId,
    value: &impl Serialize,
    head: Option<Seq>,
) -> Result<Seq, Error> {
    // The application's limits are for its own events.
    let limits = EventLimits {
        bytes: usize::MAX,
        count: 1,
        depth: 16,
    };
    let mut draft = Draft::new(Events::serialize([value], limits)?);
    draft.expected_cursor = head;
    Ok(node.committer.publish(id, draft).await?.seq)
}

/// All erasures share the node's permits, which bounds their memory and their load on the store.
/// Each queues only a few calls at a time, so they take turns.
async fn few_at_once<F: Future>(node: &Node, calls: Vec<F>) -> Vec<F::Output> {
    let calls = calls.into_iter().map(|call| async {
        let _permit = node.erases.acquire().await;
        tokio::task::yield_now().await;
        call.await
    });
    let calls = stream::iter(Vec::from_iter(calls));
    calls.buffer_unordered(CALLS_AT_ONCE).collect().await
}
