//! From actix-web's requests, which stand on `http` 0.2, to core's.

use actix_web::dev::Payload;
use actix_web::{HttpMessage, HttpRequest};
use futures_util::TryStreamExt;
use http::{HeaderName, HeaderValue, Method, Request, Uri, Version};
use http_body::{Body, Frame};
use http_body_util::StreamBody;
use runnev_core::access::Grant;
use runnev_core::{Error, ErrorKind};

/// The request as the `Api` expects it: with a path that is relative to the mount point.
pub(crate) fn for_api(
    request: &HttpRequest,
    payload: Payload,
) -> Result<Request<impl Body + use<>>, Error> {
    let body = StreamBody::new(payload.map_ok(Frame::data));
    let mut converted = convert(request, raw_tail(request), body)?;
    if let Some(grant) = request.extensions().get::<Grant>() {
        converted.extensions_mut().insert(grant.clone());
    }
    Ok(converted)
}

/// The request's head, with `target` as its path and query.
pub(crate) fn convert<B>(
    request: &HttpRequest,
    target: &str,
    body: B,
) -> Result<Request<B>, Error> {
    let mut converted = Request::new(body);
    *converted.method_mut() =
        Method::from_bytes(request.method().as_str().as_bytes()).map_err(|_| invalid("method"))?;
    *converted.uri_mut() = Uri::try_from(target).map_err(|_| invalid("path or query"))?;
    *converted.version_mut() = match request.version() {
        actix_http::Version::HTTP_11 => Version::HTTP_11,
        actix_http::Version::HTTP_2 => Version::HTTP_2,
        actix_http::Version::HTTP_3 => Version::HTTP_3,
        _ => Version::HTTP_10,
    };
    let headers = converted.headers_mut();
    for (name, value) in request.headers() {
        let name = HeaderName::from_bytes(name.as_ref()).map_err(|_| invalid("header name"))?;
        let value = HeaderValue::from_bytes(value.as_ref()).map_err(|_| invalid("header value"))?;
        let appended = headers.try_append(name, value);
        appended.map_err(|_| invalid("number of headers"))?;
    }
    Ok(converted)
}

/// The path and the query as they were sent.
pub(crate) fn target(request: &HttpRequest) -> &str {
    let target = request.uri().path_and_query();
    target.map_or("/", |target| target.as_str())
}

/// What follows the mount point, as it was sent. The router's own tail is partly decoded, and has
/// lost whatever is not UTF-8. But it never decodes a slash, so both have the same segments.
fn raw_tail(request: &HttpRequest) -> &str {
    let segments = request.match_info().unprocessed().matches('/').count();
    let slashes = request.path().rmatch_indices('/');
    let start = slashes.take(segments).last();
    start
        .and_then(|(start, _)| target(request).get(start..))
        .unwrap_or("/")
}

fn invalid(part: &str) -> Error {
    let detail = format!("the request's {part} is not valid");
    Error::new(ErrorKind::InvalidRequest, detail)
}
