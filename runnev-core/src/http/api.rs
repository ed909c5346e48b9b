use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::header::{ALLOW, CONTENT_LENGTH, VARY};
use http::request::Parts;
use http::{Method, Request};
use http_body::Body as _;

use super::caller::Caller;
use super::config::ApiBuilder;
use super::request::accepts_event_stream;
use super::response::{RequestId, Response, set};
use super::route::Route;
use super::subscription::Subscriber;
use super::{Body, Problem, batches, erasures, protocol, reads, tokens, writes};
use crate::access::{Action, Authorizer, Grant, Token, TokenRequest, may_not};
use crate::hub::{Hub, Stream};
use crate::sse::SseBody;
use crate::vocabulary::Error;

/// The whole protocol as one [`tower` service](tower_service::Service). It is cheap to clone.
///
/// It expects paths relative to its mount point, such as `/streams/orders`.
///
/// ```
/// use runnev_core::access::{Grant, Key, Keys};
/// use runnev_core::{Hub, http::Api, store::MemoryStore};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let keys = Keys::new([Key::new("a long random secret", Grant::all())]);
/// let api = Api::new(Hub::new(MemoryStore::new()), keys);
///
/// let request = http::Request::post("/streams/orders/batches")
///     .header("authorization", "Bearer a long random secret")
///     .body(String::from(r#"[{"type":"order.paid"}]"#))?;
/// assert_eq!(api.handle(request).await.status(), 201);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Api(Arc<ApiBuilder>);

impl ApiBuilder {
    /// Builds the API. A default that exceeds its maximum is lowered to that maximum.
    pub fn build(mut self) -> Api {
        let config = &mut self.config;
        config.default_page_size = config.default_page_size.min(config.max_page_size);
        config.default_token_ttl = config.default_token_ttl.min(config.max_token_ttl);
        Api(Arc::new(self))
    }
}

impl Api {
    /// Creates an API that serves `hub` to the requests that `authorizer` allows.
    pub fn new(hub: Hub, authorizer: impl Authorizer) -> Self {
        Self::builder(hub, authorizer).build()
    }

    /// Like [`new`](Self::new), but returns a builder for adding feeds or changing settings.
    pub fn builder(hub: Hub, authorizer: impl Authorizer) -> ApiBuilder {
        ApiBuilder::new(hub, Box::new(authorizer))
    }

    /// The hub that it serves.
    pub fn hub(&self) -> &Hub {
        &self.0.hub
    }

    /// Creates a token for the API key `key`, as `POST /tokens` does. Use it to embed a token in a
    /// page that your application renders.
    pub async fn token(&self, key: &str, request: TokenRequest) -> Result<Token, Error> {
        tokens::for_key(self.hub(), &self.0.config, key, request).await
    }

    /// For a plug-in's own route: checks that `request` may perform `action` on the stream `name`,
    /// as the protocol's routes do. A grant with a filter may read, so do not respond with the
    /// stream's events.
    pub async fn authorize(
        &self,
        request: &Parts,
        action: Action,
        name: &str,
    ) -> Result<(Stream, Grant), Error> {
        let request_id = RequestId::of(&request.headers);
        let ApiBuilder { hub, config } = &*self.0;
        let caller = Caller::identify(hub, config, request, &request_id, false).await?;
        let stream = hub.project(caller.project()?)?.stream(name)?;
        match caller.grant.names(action, stream.id()) {
            true => Ok((stream, caller.grant)),
            false => Err(may_not(&[action], stream.id())),
        }
    }

    /// Handles one request. Unlike the `tower` service, this also accepts a body that is not
    /// `Send`.
    pub async fn handle<B: http_body::Body>(&self, request: Request<B>) -> http::Response<Body> {
        let (parts, body) = request.into_parts();
        let request_id = RequestId::of(&parts.headers);
        let route = Route::find(parts.uri.path(), &self.0.config.feeds);
        let answer = match &route {
            Ok(route) => self.answer(*route, &parts, &request_id, body).await,
            Err(error) => Err(error.clone()),
        };
        let mut response = match answer {
            Ok(response) => request_id.stamp(response),
            Err(error) => Problem::new(error, request_id).to_response(),
        };
        match route {
            Ok(route) if response.status() == 405 => set(&mut response, ALLOW, route.methods()),
            Ok(Route::Stream(_)) => set(&mut response, VARY, "accept"),
            _ => {}
        }
        if parts.method == Method::HEAD {
            let length = std::mem::take(response.body_mut()).size_hint().lower();
            if length > 0 {
                response.headers_mut().insert(CONTENT_LENGTH, length.into());
            }
        }
        response
    }

    async fn answer<B: http_body::Body>(
        &self,
        route: Route<'_>,
        parts: &Parts,
        request_id: &RequestId,
        body: B,
    ) -> Result<Response, Error> {
        let method = &parts.method;
        route.check(method)?;
        let subscribes = match route {
            Route::Stream(_) => method == Method::GET && accepts_event_stream(&parts.headers),
            Route::FeedStream(_) | Route::Subscribe => true,
            _ => false,
        };
        let ApiBuilder { hub, config } = &*self.0;
        let answer = match Caller::identify(hub, config, parts, request_id, subscribes).await {
            Ok(caller) => dispatch(&caller, route, body).await,
            Err(error) => Err(error),
        };
        match answer {
            Err(error) if subscribes => {
                let body = SseBody::for_trouble(hub, error, request_id.as_str(), false)?;
                Ok(Subscriber::new(parts, request_id.clone()).respond(Body::stream(body)))
            }
            answer => answer,
        }
    }
}

/// It takes no [`Api`], so that every route reaches streams through its caller alone.
async fn dispatch<B: http_body::Body>(
    caller: &Caller<'_>,
    route: Route<'_>,
    body: B,
) -> Result<Response, Error> {
    let method = &caller.parts.method;
    // The futures of reads are boxed, so that every publish does not pay for their size.
    match route {
        Route::Batches(name) if method == Method::POST => writes::publish(caller, name, body).await,
        Route::Stream(name) if method == Method::PUT => {
            Box::pin(writes::put(caller, name, body)).await
        }
        Route::Stream(name) if method == Method::DELETE => writes::delete(caller, name).await,
        Route::Trim(name) => Box::pin(writes::trim(caller, name, body)).await,
        Route::Erase(name) => Box::pin(erasures::erase_in_stream(caller, name, body)).await,
        Route::EraseProject(name) => Box::pin(erasures::erase_in_project(caller, name, body)).await,
        Route::Project(name) => Box::pin(erasures::change_project(caller, name)).await,
        Route::Erasure(id) => Box::pin(erasures::wait(caller, id)).await,
        Route::Close(name) => Box::pin(writes::close(caller, name, body)).await,
        Route::ManyBatches => Box::pin(batches::publish(caller, body)).await,
        Route::Tokens => Box::pin(tokens::create(caller, body)).await,
        Route::Revoke => Box::pin(tokens::revoke(caller, body)).await,
        Route::Stream(name) if caller.subscribes => Box::pin(protocol::stream(caller, name)).await,
        Route::Subscribe => Box::pin(protocol::many(caller, body)).await,
        Route::FeedStream(feed) => Box::pin(protocol::feed(caller, feed)).await,
        Route::FeedHistory(feed) => Box::pin(reads::feed(caller, feed)).await,
        Route::Streams => Box::pin(reads::list(caller)).await,
        Route::Stream(name) => Box::pin(reads::metadata(caller, name)).await,
        Route::Cursor(name) => Box::pin(reads::cursor(caller, name)).await,
        Route::Status(name) => reads::status(caller, name),
        Route::Batches(name) => Box::pin(reads::history(caller, name)).await,
        Route::Batch(name, seq) => Box::pin(reads::batch(caller, name, seq)).await,
    }
}

impl<B> tower_service::Service<Request<B>> for Api
where
    B: http_body::Body<Data: Send, Error: Send> + Send + 'static,
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let api = self.clone();
        Box::pin(async move { Ok(api.handle(request).await) })
    }
}

opaque_debug!(Api);
