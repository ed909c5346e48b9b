//! Ending one user's access on every node.
//!
//! A revocation is a batch in an internal stream. Access fails closed: a gap, damage or the end of
//! that stream may hide a revocation, and so counts as one.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::{Grant, unauthorized};
use crate::hub::internal::{REVOCABLE_FOR, revocation, revocations_of};
use crate::hub::{Hub, PolledReader, Project, Reader, Step, Stream};
use crate::resume::Start;
use crate::vocabulary::{Checkpoint, Damage, Error, ErrorKind, Filter, Name, Settings, Timestamp};

/// How long before a request reaches Runnev the application has usually checked its login.
const USUAL_LOGIN_CHECK: Duration = Duration::from_millis(250);
/// The same for a slow check, including the difference between two nodes' clocks.
const SLOW_LOGIN_CHECK: Duration = Duration::from_secs(2);
/// The event that revokes all users of its stream.
const EVERYONE: &str = "*";

impl Hub {
    /// Ends the subscriptions and long polls of `user` on every node and in every project, and
    /// invalidates all tokens created for that user so far. Call it when a user logs out or their
    /// permissions change, after you have updated your own records.
    ///
    /// It affects everything that was given the same name through
    /// [`Grant::user`](crate::access::Grant::user),
    /// [`TokenRequest::user`](crate::access::TokenRequest::user) or a subscription's `user`. It
    /// does not ban the user, who can connect again if your login allows it. If the call fails,
    /// call it again.
    pub async fn revoke(&self, user: impl AsRef<str>) -> Result<(), Error> {
        Revocations::new(self, "*", user.as_ref()).add().await
    }
}

impl Grant {
    /// Whether a request needs [`Grant::watched`]. One that is answered at once does not, if the
    /// application has just checked its login.
    pub(crate) fn needs_watching(&self, is_held_open: bool) -> bool {
        let mut users = self.terms().users.values();
        users.any(|token_made_at| is_held_open || token_made_at.is_some())
    }

    /// The same grant, but ended by its users' revocation, for a request that came at `arrived`.
    pub(crate) async fn watched(
        &self,
        hub: &Hub,
        project: &Name,
        arrived: Instant,
    ) -> Result<Self, Error> {
        let mut grant = self.clone();
        for (user, &token_made_at) in &self.terms().users {
            let revocations = Revocations::new(hub, project.as_str(), user);
            grant = match token_made_at {
                Some(made_at) => revocations.guard_token(grant, made_at).await?,
                None => revocations.guard_login(grant, arrived).await?,
            };
        }
        Ok(grant)
    }

    /// Whether one of its users may have been revoked since `time`. That includes a time that is
    /// too long ago to know or lies in the future, and a store that fails.
    pub(crate) async fn may_be_revoked_since(
        &self,
        hub: &Hub,
        project: &Name,
        time: Timestamp,
    ) -> bool {
        for user in self.terms().users.keys() {
            let revocations = Revocations::new(hub, project.as_str(), user);
            let start = Start::Since(earlier(time, SLOW_LOGIN_CHECK));
            let is_unknown =
                hub.now().since(time) > REVOCABLE_FOR || time.since(hub.now()) > SLOW_LOGIN_CHECK;
            if is_unknown || !matches!(revocations.watch(start).await, Ok(Some(_))) {
                return true;
            }
        }
        false
    }
}

/// The revocations of one user in one project.
pub(crate) struct Revocations {
    stream: Stream,
    /// The events that revoke the user. The first is the one for this project.
    events: [String; 3],
}

impl Revocations {
    /// `project` is `*` for every project.
    pub(crate) fn new(hub: &Hub, project: &str, user: &str) -> Self {
        let id = revocations_of(user);
        let everywhere = revocation("*", user);
        Self {
            stream: Project::new(hub.clone(), id.project().clone()).named(id.name().clone()),
            events: [revocation(project, user), everywhere, EVERYONE.into()],
        }
    }

    pub(crate) async fn add(&self) -> Result<(), Error> {
        self.head().await?;
        self.stream.publish(&self.events[..1]).await.map(drop)
    }

    /// The position that all later revocations come after.
    pub(super) async fn head(&self) -> Result<Checkpoint, Error> {
        let (reader, _) = self.open(Start::Head).await?;
        Ok(reader.position().checkpoint())
    }

    /// A token knows where the revocations stood when it was made, so no clock is involved.
    async fn guard_token(&self, grant: Grant, made_at: Checkpoint) -> Result<Grant, Error> {
        let watch = self.watch(Start::At(made_at)).await?;
        let watch = watch.ok_or_else(|| unauthorized("the token was revoked; get a new one"))?;
        Ok(grant.until(watch.revoked()))
    }

    /// A login may have been checked before a recent revocation or after it, and only the
    /// application can tell. So the client has to come back and be checked again: at once if the
    /// order is really in doubt, and after a while if only a slow check could have come first.
    async fn guard_login(&self, grant: Grant, arrived: Instant) -> Result<Grant, Error> {
        let start = self.start_before(arrived.elapsed() + SLOW_LOGIN_CHECK);
        if let Some(watch) = self.watch(start).await? {
            return Ok(grant.until(watch.revoked()));
        }
        let start = self.start_before(arrived.elapsed() + USUAL_LOGIN_CHECK);
        if let Some(watch) = self.watch(start).await? {
            let recheck_at = Some(Instant::now() + SLOW_LOGIN_CHECK);
            let grant = grant.with(|terms| terms.recheck_at = recheck_at);
            return Ok(grant.until(watch.revoked()));
        }
        let head = self.head().await?;
        let mut seen = self.stream.hub().running.revocations_seen.lock();
        if seen.get(self.stream.id()).is_none_or(|seen| seen.0 != head) {
            seen.insert(self.stream.id().clone(), (head, Instant::now()));
        }
        let detail = "this user's rights have just changed; try again in a moment";
        Err(Error::new(ErrorKind::RightsChanged, detail))
    }

    /// Where the revocations of the last `period` begin. What this node saw earlier than that is
    /// older, even if a node whose clock is ahead gave it a later time.
    fn start_before(&self, period: Duration) -> Start {
        let hub = self.stream.hub();
        let time = earlier(hub.now(), period);
        match hub.running.revocations_seen.lock().get(self.stream.id()) {
            Some((head, seen_at)) if seen_at.elapsed() > period && head.ts() > Some(time) => {
                Start::At(*head)
            }
            _ => Start::Since(time),
        }
    }

    /// Follows the revocations from `start` on. It is `None` if there may have been one.
    async fn watch(&self, start: Start) -> Result<Option<Watch>, Error> {
        let (reader, has_gap) = self.open(start).await?;
        let events = self.events.clone();
        let reader = PolledReader::new(reader, Filter::new());
        let mut watch = Watch { reader, events };
        let is_revoked = poll_fn(|cx| watch.poll_revoked(cx));
        Ok((!has_gap && !is_revoked.await?).then_some(watch))
    }

    /// A reader, and whether it has jumped a gap. A stream that cannot take revocations would lock
    /// its users out for good, so it is replaced, and they are all revoked.
    async fn open(&self, start: Start) -> Result<(Reader, bool), Error> {
        match self.stream.start_reader(start.into()).await {
            Ok(started) if started.end.is_none() => {
                return Ok((started.reader, started.gap.is_some()));
            }
            Err(error) if error.damage() != Some(Damage::Corrupt) => return Err(error),
            _ => tracing::warn!(stream = %self.stream.id(), "replacing a damaged stream"),
        }
        self.stream.delete().await?;
        self.stream.configure(Settings::new()).await?;
        self.stream.publish([EVERYONE]).await?;
        let started = self.stream.start_reader(start.into()).await?;
        Ok((started.reader, started.gap.is_some()))
    }
}

fn earlier(time: Timestamp, by: Duration) -> Timestamp {
    let millis = i64::try_from(by.as_millis()).unwrap_or(i64::MAX);
    Timestamp::from_millis(time.as_millis().saturating_sub(millis))
}

/// Waits for one user's next revocation.
struct Watch {
    reader: PolledReader,
    events: [String; 3],
}

impl Watch {
    /// It waits through an outage or a drain, and then reads what it has missed.
    async fn revoked(mut self) {
        poll_fn(|cx| {
            loop {
                match ready!(self.poll_revoked(cx)) {
                    Ok(true) => return Poll::Ready(()),
                    Ok(false) => return Poll::Pending,
                    // After a failure the reader pauses before it tries again.
                    Err(_) => {}
                }
            }
        })
        .await;
    }

    /// Reads up to the head. After `false`, `cx` is woken at the next change.
    fn poll_revoked(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Error>> {
        loop {
            let batches = match ready!(self.reader.poll_step(cx)) {
                Ok(Step::Batches(batches)) => batches,
                Ok(Step::Idle) => return Poll::Ready(Ok(false)),
                Ok(Step::Failed(error)) if error.damage().is_none() => {
                    return Poll::Ready(Err(error));
                }
                _ => return Poll::Ready(Ok(true)),
            };
            let mut batches = batches.into_iter().filter_map(|batch| batch.kept);
            if batches.any(|batch| self.events.iter().any(|event| batch.json().contains(event))) {
                return Poll::Ready(Ok(true));
            }
        }
    }
}
