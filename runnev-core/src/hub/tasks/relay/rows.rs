//! Publishes one stream's outbox rows, and rejects those that can never be published.

use tracing::Span;

use crate::hub::commit::{Done, Draft, Op, too_large_for_store};
use crate::hub::internal::REJECTION_KEY;
use crate::hub::node::Node;
use crate::hub::stored::parse_traceparent;
use crate::store::{OutboxRow, StoreErrorKind};
use crate::vocabulary::{Error, ErrorKind, Events, StreamId};

/// Publishes as many of the first `rows` as fit in one change, or rejects the first. After an error
/// the rows stay as they are, to be tried again. `erases` is corrected if it is out of date.
pub(super) async fn relay(
    node: &Node,
    id: &StreamId,
    rows: &[OutboxRow],
    erases: &mut u64,
) -> Result<(), Error> {
    let limits = node.store.limits;
    let mut drafts = Vec::new();
    let mut bytes = 0;
    for row in rows.iter().take(limits.max_records.max(1)) {
        bytes += row.events.len();
        match draft_of(node, row) {
            Err(error) if drafts.is_empty() => return skip(node, id, row, &error).await,
            Ok(draft) if drafts.is_empty() || bytes <= limits.max_bytes => {
                drafts.push((row.id, draft));
            }
            _ => break,
        }
        tokio::task::consume_budget().await;
    }
    let op = Op::Relay {
        rows: drafts,
        erases: *erases,
    };
    let (first, error) = match node.committer.submit(id, op).await {
        Ok(Done::Relayed(mut refused)) if !refused.is_empty() => refused.remove(0),
        Ok(Done::RowsOutdated(count)) => {
            *erases = count;
            return Ok(());
        }
        Ok(_) => return Ok(()),
        Err(error) => (i64::MIN, error),
    };
    let rest = &rows[rows.partition_point(|row| row.id < first)..];
    let first_half = &rest[..rest.len() / 2];
    match (error.kind(), rest) {
        (ErrorKind::TooLarge, [row]) => skip(node, id, row, &error).await,
        // The store does not say which row is too large for it, and halving finds that one.
        (ErrorKind::TooLarge, _) => Box::pin(relay(node, id, first_half, erases)).await,
        _ => reject_if_ended(node, rest, error).await,
    }
}

fn draft_of(node: &Node, row: &OutboxRow) -> Result<Draft, Error> {
    let events = match row.close && row.events == Events::EMPTIED_ROW {
        true => Events::erased(),
        false => Events::parse(&row.events, node.config.events)?,
    };
    if events.len() > node.store.limits.max_bytes {
        return Err(too_large_for_store());
    }
    let mut draft = Draft::new(events);
    draft.close = row.close;
    draft.traceparent = row.traceparent.as_deref().and_then(parse_traceparent);
    draft.span = Span::current();
    Ok(draft)
}

/// Rejects a row whose stream goes on. The batch that tells the readers is stored first, so a crash
/// cannot lose it, and its key keeps a retry or another node from storing it twice.
async fn skip(node: &Node, id: &StreamId, row: &OutboxRow, why: &Error) -> Result<(), Error> {
    let mut marker = Draft::new(Events::rejected());
    marker.key = Some(format!("{REJECTION_KEY}{}:{}", row.id, row.events.len()));
    match node.committer.publish(id, marker).await {
        Ok(_) => reject(node, row, why).await,
        Err(error) => reject_if_ended(node, std::slice::from_ref(row), error).await,
    }
}

/// Rejects `rows` if `error` says that their stream has ended, which its readers know. Any other
/// failure may pass, and is returned.
async fn reject_if_ended(node: &Node, rows: &[OutboxRow], error: Error) -> Result<(), Error> {
    for row in rows {
        let rewrite = |events| node.store.rewrite_outbox_row(row, events);
        let emptied = match error.kind() {
            ErrorKind::StreamClosed => Ok(true),
            ErrorKind::StreamDeleted => rewrite(Some("[]".into())).await,
            ErrorKind::ProjectDeleted => rewrite(None).await,
            ErrorKind::Overloaded | ErrorKind::StoreUnavailable => return Err(error),
            _ => {
                tracing::warn!(row = row.id, %error, "an outbox row must wait");
                return Err(error);
            }
        };
        match emptied {
            // The row has changed since it was read, or it is a revocation, which must wait.
            Ok(false) => return Err(error),
            Err(failure) if failure.kind() != StoreErrorKind::Unsupported => {
                return Err(failure.into());
            }
            _ => reject(node, row, &error).await?,
        }
    }
    Ok(())
}

pub(super) async fn reject(node: &Node, row: &OutboxRow, why: &Error) -> Result<(), Error> {
    let reason = format!("{}: {why}", why.kind().code());
    tracing::warn!(row = row.id, reason, "an outbox row cannot be published");
    Ok(node.store.reject_outbox_row(row.id, &reason).await?)
}
