//! The routes that erase events or delete a project, and the one that waits for them.

use std::time::Duration;

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::caller::Caller;
use super::config::MAX_WAIT;
use super::request::decode_name;
use super::response::{self, Response};
use crate::access::Action;
use crate::hub::Erasure;
use crate::vocabulary::{Conditions, Error, Filter, Seq};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EraseBody {
    seq: Option<Seq>,
    r#where: Option<Conditions>,
    has: Option<Conditions>,
}

impl EraseBody {
    fn filter(self, caller: &Caller<'_>) -> Result<Filter, Error> {
        if self.seq.is_some() {
            let detail = "`seq` names a batch of one stream, and cannot be used with a filter";
            return Err(Error::invalid_request(detail));
        }
        Filter::from_json(self.r#where, self.has, caller.api.max_filter_conditions)
    }
}

pub(super) async fn erase_in_stream<B: http_body::Body>(
    caller: &Caller<'_>,
    name: &str,
    body: B,
) -> Result<Response, Error> {
    let stream = caller.writable(name, &[Action::Manage])?;
    let body: EraseBody = caller.object(body).await?;
    match (body.seq, &body.r#where, &body.has) {
        (Some(seq), None, None) => answer(caller, stream.begin_erase_batch(seq)).await,
        _ => answer(caller, stream.begin_erase(body.filter(caller)?)).await,
    }
}

pub(super) async fn erase_in_project<B: http_body::Body>(
    caller: &Caller<'_>,
    name: &str,
    body: B,
) -> Result<Response, Error> {
    let project = caller.managed_project(decode_name(name.as_bytes())?)?;
    let body: EraseBody = caller.object(body).await?;
    answer(caller, project.begin_erase(body.filter(caller)?)).await
}

pub(super) async fn change_project(caller: &Caller<'_>, name: &str) -> Result<Response, Error> {
    let project = caller.managed_project(decode_name(name.as_bytes())?)?;
    if caller.parts.method == Method::DELETE {
        return answer(caller, project.begin_delete()).await;
    }
    project.recreate().await?;
    Ok(response::empty(StatusCode::NO_CONTENT))
}

pub(super) async fn wait(caller: &Caller<'_>, id: &str) -> Result<Response, Error> {
    answer(caller, async { caller.erasure(id) }).await
}

/// Only a client that gives `wait` gets a 202, since any other would take it for success.
async fn answer(
    caller: &Caller<'_>,
    begin: impl Future<Output = Result<Erasure, Error>>,
) -> Result<Response, Error> {
    let wait = caller
        .query
        .number("wait", 0, MAX_WAIT.as_secs() as usize)?;
    let erasure = begin.await?;
    let erased = match wait.map(|seconds| Duration::from_secs(seconds as u64)) {
        Some(wait) => erasure.wait(wait).await?,
        None => Some(erasure.finished().await?),
    };
    Ok(match erased {
        Some(erased) => response::json(StatusCode::OK, &json!({ "erased": erased })),
        None => response::json(StatusCode::ACCEPTED, &json!({ "id": erasure.id() })),
    })
}
