//! A request whose credential is checked, and the ways from it to a stream.
//!
//! A route gets only a [`Caller`], whose hub is private to this folder. A route that reads
//! gets a [`Readable`], which applies the grant's filter.

mod readable;
mod writable;

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_all;
use http::request::Parts;
use tokio::time::{Instant, sleep, sleep_until};

pub(super) use self::writable::Writable;
use super::config::Config;
use super::query::Query;
use super::request::{self, PROJECT_ID, decode_name};
use super::response::RequestId;
use super::subscription::guarded;
use crate::access::{Credentials, Grant, Revocations, Token, TokenRequest, unauthorized};
use crate::hub::{Hub, Owner, internal};
use crate::vocabulary::{Error, ErrorKind, Name, timer_safe};

pub(super) struct Caller<'a> {
    hub: &'a Hub,
    pub(super) api: &'a Config,
    pub(super) parts: &'a Parts,
    pub(super) request_id: &'a RequestId,
    pub(super) query: Query,
    pub(super) grant: Grant,
    arrived: Instant,
    /// Whether the answer is an event stream.
    pub(super) subscribes: bool,
}

impl<'a> Caller<'a> {
    /// `subscribes` says whether the answer is an event stream, which checks revocations itself.
    pub(super) async fn identify(
        hub: &'a Hub,
        api: &'a Config,
        parts: &'a Parts,
        request_id: &'a RequestId,
        subscribes: bool,
    ) -> Result<Self, Error> {
        let arrived = Instant::now();
        let query = Query::parse(parts.uri.query());
        let token = query.get("token", ErrorKind::Unauthorized, Ok::<_, Error>)?;
        let credentials = Credentials {
            parts,
            token,
            now: hub.checked_now().await?,
        };
        let asking = async { Ok(api.authorizer.authorize(&credentials).await) };
        let answer = guarded(hub, request_id.as_str(), "the authorizer", asking).await?;
        let grant = answer?.ok_or_else(|| {
            unauthorized("the credential is missing or wrong; send `Authorization: Bearer KEY`")
        })?;
        grant.check_valid(credentials.now)?;
        let is_held_open = query.all("wait").any(|seconds| seconds != "0");
        let mut caller = Self {
            hub,
            api,
            parts,
            request_id,
            query,
            grant,
            arrived,
            subscribes,
        };
        if !subscribes && caller.grant.needs_watching(is_held_open) {
            let project = caller.project()?;
            // Boxed, so that requests without a user do not pay for its size.
            caller.grant = Box::pin(caller.grant.watched(hub, &project, arrived)).await?;
        }
        Ok(caller)
    }

    /// The name of the request's project.
    pub(super) fn project(&self) -> Result<Name, Error> {
        let named = request::header(&self.parts.headers, PROJECT_ID, ErrorKind::InvalidName)?;
        let name = match named.filter(|name| !name.is_empty()) {
            Some(name) => decode_name(name)?,
            None => self.grant.implied_project(),
        };
        internal::check_not_internal(&name)?;
        Ok(name)
    }

    pub(super) fn max_batch_bytes(&self) -> usize {
        self.hub.config().events.bytes
    }

    pub(super) async fn mint(&self, request: TokenRequest, ttl: Duration) -> Result<Token, Error> {
        self.grant.mint(self.hub, request, ttl).await
    }

    pub(super) async fn revoke(&self, project: &Name, user: &str) -> Result<(), Error> {
        Revocations::new(self.hub, project.as_str(), user)
            .add()
            .await
    }

    /// Whom the request counts against. It cannot charge a project that its grant does not reach.
    pub(super) fn owner(&self) -> Owner {
        let named = self.project().ok().filter(|name| self.grant.reaches(name));
        Owner {
            project: named.unwrap_or_else(|| self.grant.implied_project()),
            party: self.grant.terms().holder.clone(),
        }
    }

    /// The `limit` of a page or a listing.
    pub(super) fn limit(&self) -> Result<usize, Error> {
        let limit = self.query.number("limit", 1, self.api.max_page_size)?;
        Ok(limit.unwrap_or(self.api.default_page_size))
    }

    /// Completes when the grant expires or is revoked, for a request that waits.
    pub(super) async fn lapsed(&self) -> Error {
        let terms = self.grant.terms();
        let left = terms
            .expires_at
            .map_or(Duration::MAX, |at| at.since(self.hub.now()));
        let signals = terms.revocations.iter().map(|it| it.signal());
        let lapse = select_all(signals.chain([sleep(timer_safe(left)).boxed()]));
        let recheck = futures_util::future::OptionFuture::from(terms.recheck_at.map(sleep_until));
        tokio::select! {
            biased;
            _ = lapse => unauthorized("the credential expired or was revoked during the long poll; get a new one"),
            Some(()) = recheck => Error::new(ErrorKind::RightsChanged, "the login must be checked again"),
        }
    }
}
