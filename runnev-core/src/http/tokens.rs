//! Making tokens, and revoking a user's.

use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{Request, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::caller::Caller;
use super::config::Config;
use super::response::{self, Response};
use crate::access::{Action, Token, TokenRequest, unauthorized};
use crate::hub::Hub;
use crate::hub::internal::UserName;
use crate::vocabulary::{Conditions, Error, ErrorKind, Filter, Pattern};

const MAX_PRESENCE_BYTES: usize = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenBody {
    streams: Vec<String>,
    actions: Option<Vec<Action>>,
    ttl_seconds: Option<u64>,
    r#where: Option<Conditions>,
    has: Option<Conditions>,
    user: Option<UserName>,
    presence: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RevokeBody {
    user: UserName,
}

fn user_name(user: UserName) -> Result<String, Error> {
    let name = Some(String::from(user)).filter(|name| !name.is_empty());
    name.ok_or_else(|| Error::invalid_request("`user` cannot be empty"))
}

pub(super) async fn create<B: http_body::Body>(
    caller: &Caller<'_>,
    body: B,
) -> Result<Response, Error> {
    let project = caller.project()?;
    caller.grant.signer()?;
    if !caller.grant.reaches(&project) {
        let detail = format!("the key has no permissions in the project `{project}`");
        return Err(Error::new(ErrorKind::Forbidden, detail));
    }
    let body: TokenBody = caller.object(body).await?;
    let streams: Result<Vec<Pattern>, Error> =
        body.streams.iter().map(|text| text.parse()).collect();
    let filter = Filter::from_json(body.r#where, body.has, caller.api.max_filter_conditions)?;
    let mut request = TokenRequest::new(streams?).project(project).filter(filter);
    request.actions = body.actions.unwrap_or(request.actions);
    request.ttl = body.ttl_seconds.map(Duration::from_secs);
    request.user = body.user.map(user_name).transpose()?;
    if let Some(row) = body.presence {
        if !row["id"].is_string() || row.to_string().len() > MAX_PRESENCE_BYTES {
            let detail = "`presence` must be an object of at most 1 KiB, with a string `id`";
            return Err(Error::invalid_request(detail));
        }
        request = request.with_claim("presence", row);
    }
    let token = mint(caller, request).await?;
    Ok(response::json(StatusCode::CREATED, &token))
}

pub(super) async fn revoke<B: http_body::Body>(
    caller: &Caller<'_>,
    body: B,
) -> Result<Response, Error> {
    // A revocation cuts a user off from every stream of the project.
    let project = caller.managed_project(caller.project()?)?;
    let RevokeBody { user } = caller.object(body).await?;
    let user = user_name(user)?;
    caller.revoke(project.name(), &user).await?;
    Ok(response::empty(StatusCode::NO_CONTENT))
}

pub(super) async fn for_key(
    hub: &Hub,
    api: &Config,
    key: &str,
    request: TokenRequest,
) -> Result<Token, Error> {
    let asking = Request::post("/tokens")
        .header(AUTHORIZATION, format!("Bearer {}", key.trim()))
        .body(());
    let (parts, ()) = asking
        .map_err(|_| unauthorized("the key cannot be sent in a header"))?
        .into_parts();
    let request_id = super::response::RequestId::random();
    let caller = Caller::identify(hub, api, &parts, &request_id, false).await?;
    mint(&caller, request).await
}

async fn mint(caller: &Caller<'_>, request: TokenRequest) -> Result<Token, Error> {
    let ttl = request.ttl.unwrap_or(caller.api.default_token_ttl);
    if ttl.is_zero() || ttl > caller.api.max_token_ttl {
        let longest = caller.api.max_token_ttl.as_secs();
        let detail = format!("a token's lifetime must be from 1 to {longest} seconds");
        return Err(Error::invalid_request(detail));
    }
    caller.mint(request, ttl).await
}
