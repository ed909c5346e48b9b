//! What is served where: the protocol at `/v1`, and a few pages beside it.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::routing::{MethodRouter, get};
use futures_util::future::BoxFuture;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ORIGIN};
use http::{Request, Response, Uri};
use http_body_util::Either;
use hyper::body::{Bytes, Incoming};
use runnev_core::http::Problem;
use runnev_core::{Error, ErrorKind};
use tower_http::cors::Cors;
use tower_service::Service;
use tracing::Level;

use super::cors::{self, Origin};
use super::plugins::Protocol;

pub(super) type AnswerBody = Either<runnev_core::http::Body, axum::body::Body>;
type Answer = Response<AnswerBody>;

#[derive(Clone)]
pub(super) struct Routes(Arc<Shared>);

struct Shared {
    api: Protocol,
    api_with_cors: Option<Cors<Protocol>>,
    pages: Router,
}

impl Routes {
    pub(super) fn new(api: Protocol, origins: &[Origin], pages: Router) -> Self {
        Self(Arc::new(Shared {
            api_with_cors: cors::allow(origins, api.clone()),
            api,
            pages,
        }))
    }
}

pub(super) fn pages(description: String, metrics: MethodRouter) -> Router {
    let description = Bytes::from(description);
    let not_found = || async {
        let detail = "there is no such route; streams are at `/v1/streams/NAME`";
        let problem = Problem::from(Error::new(ErrorKind::NotFound, detail));
        problem.to_response()
    };
    Router::new()
        .route("/healthz", get(([(CACHE_CONTROL, "no-store")], "ok\n")))
        .route(
            "/openapi.json",
            get(([(CONTENT_TYPE, "application/json")], description)),
        )
        .route("/metrics", metrics)
        .merge(crate::console::router())
        .fallback(not_found)
}

impl Shared {
    /// The protocol's requests pass no router, since they are the ones that come by the thousand.
    async fn answer(&self, mut request: Request<Incoming>) -> Result<Answer, Infallible> {
        let Some(uri) = below_v1(request.uri()) else {
            let mut pages = self.pages.clone();
            return Ok(Box::pin(pages.call(request)).await?.map(Either::Right));
        };
        *request.uri_mut() = uri;
        let answer = match &self.api_with_cors {
            Some(api) if request.headers().contains_key(ORIGIN) => {
                let answer = api.clone().call(request);
                answer.await?
            }
            _ => self.api.handle(request).await,
        };
        Ok(answer.map(Either::Left))
    }
}

fn below_v1(uri: &Uri) -> Option<Uri> {
    let rest = uri.path_and_query()?.as_str().strip_prefix("/v1")?;
    rest.starts_with('/').then(|| rest.parse().ok())?
}

impl hyper::service::Service<Request<Incoming>> for Routes {
    type Response = Answer;
    type Error = Infallible;
    // hyper keeps room for this future for as long as the connection lives.
    type Future = BoxFuture<'static, Result<Answer, Infallible>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        let shared = Arc::clone(&self.0);
        // The query stays out of the log: it can hold a token.
        let logged = tracing::enabled!(Level::DEBUG)
            .then(|| format!("{} {:?}", request.method(), request.uri().path()));
        Box::pin(async move {
            let answer = shared.answer(request).await?;
            if let Some(request) = logged {
                let id = answer.headers().get("x-request-id");
                let request_id = id.and_then(|id| id.to_str().ok());
                tracing::debug!(status = answer.status().as_u16(), request_id, "{request}");
            }
            Ok(answer)
        })
    }
}
