//! What the routes that change something get from their caller. None of them reads events.

use std::pin::pin;

use http::Method;
use serde::de::DeserializeOwned;

use super::Caller;
use crate::access::{Action, Grant, may_not};
use crate::http::request::{PROJECT_ID, check_not_a_form, decode_name};
use crate::http::upload::{read_body, unless_revoked};
use crate::hub::{Erasure, Project, Stream, cost_of, internal};
use crate::vocabulary::{Error, ErrorKind, Name, Pattern, json};

/// Settings, notes and requests for tokens are small, however low the limit on batches is set.
const MIN_BODY_LIMIT: usize = 64 << 10;

/// The streams of a request's project, as far as its grant may change them.
pub(in crate::http) struct Writable(Project, Grant);

impl Writable {
    /// The stream, if the grant allows any of `actions`. [`Action::Read`] never counts, since it
    /// allows no change.
    pub(in crate::http) fn stream(&self, name: Name, actions: &[Action]) -> Result<Stream, Error> {
        let stream = self.0.named(name);
        let mut changes = actions.iter().filter(|&&action| action != Action::Read);
        if changes.any(|&action| self.1.allows(action, stream.id())) {
            return Ok(stream.on_behalf_of(self.1.terms().holder.clone()));
        }
        Err(may_not(actions, stream.id()))
    }
}

impl Caller<'_> {
    /// What `parse` makes of the body. A costly one waits for its turn.
    pub(in crate::http) async fn body<B: http_body::Body, T: Send + 'static>(
        &self,
        body: B,
        (limit, cost): (usize, fn(&[u8]) -> usize),
        parse: impl FnOnce(Vec<u8>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        if self.parts.method == Method::POST {
            check_not_a_form(self.parts)?;
        }
        let lease = || Some(self.api.uploads.lease(self.owner(), None));
        let timeout = self.api.body_timeout;
        let (bytes, lease) = read_body(&self.parts.headers, body, limit, timeout, lease).await?;
        let gate = self.hub.intake(self.subscribes);
        let parsing = gate.run(|| self.owner(), cost(&bytes), || parse(bytes));
        unless_revoked(&lease, pin!(parsing)).await?
    }

    /// The limit on the body of anything but a single publish.
    pub(in crate::http) fn body_limit(&self) -> usize {
        self.max_batch_bytes().max(MIN_BODY_LIMIT)
    }

    pub(in crate::http) async fn object<T: DeserializeOwned + Send + 'static>(
        &self,
        body: impl http_body::Body,
    ) -> Result<T, Error> {
        let parse = |bytes: Vec<u8>| json::parse_object(&bytes);
        self.body(body, (self.body_limit(), cost_of), parse).await
    }

    pub(in crate::http) fn all_writable(&self) -> Result<Writable, Error> {
        let project = Project::new(self.hub.clone(), self.project()?);
        Ok(Writable(project, self.grant.clone()))
    }

    /// The stream that a path's segment names, if the grant allows any of `actions`.
    pub(in crate::http) fn writable(
        &self,
        segment: &str,
        actions: &[Action],
    ) -> Result<Stream, Error> {
        let name = decode_name(segment.as_bytes())?;
        self.all_writable()?.stream(name, actions)
    }

    /// The project `name`, if the grant may manage all of its streams.
    pub(in crate::http) fn managed_project(&self, name: Name) -> Result<Project, Error> {
        // The user's revocations were checked in the header's project.
        let header = self.parts.headers.get(PROJECT_ID);
        if header.is_some_and(|value| !value.is_empty()) && self.project()? != name {
            let detail = "the path and `X-Project-ID` name different projects";
            return Err(Error::invalid_request(detail));
        }
        let has_every_stream = self.grant.terms().streams.contains(&Pattern::all());
        let may_manage = has_every_stream && self.grant.allows_in(Action::Manage, &name);
        if !may_manage || internal::is_internal(&name) {
            let detail = format!("this needs `manage` on `*` in the project `{name}`");
            return Err(Error::new(ErrorKind::Forbidden, detail));
        }
        Ok(Project::new(self.hub.clone(), name))
    }

    /// An id cannot be guessed, and gives away only a count, so it is not tied to a project.
    pub(in crate::http) fn erasure(&self, id: &str) -> Result<Erasure, Error> {
        if !self.grant.terms().actions.contains(&Action::Manage) {
            return Err(Error::new(ErrorKind::Forbidden, "this needs `manage`"));
        }
        Ok(Erasure::new(self.hub, &Name::new(id)?))
    }
}
