//! The console: a page that is one more client of the protocol, with no access of its own.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::get;

/// The page holds a key, so it may load and reach only this server, and may not be framed.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    (
        "/console/icon.svg",
        "image/svg+xml",
        include_str!("icon.svg"),
    ),
    (
        "/console/style.css",
        "text/css; charset=utf-8",
        include_str!("style.css"),
    ),
    ("/console/dom.js", SCRIPT, include_str!("dom.js")),
    ("/console/list.js", SCRIPT, include_str!("list.js")),
    ("/console/log.js", SCRIPT, include_str!("log.js")),
    ("/console/main.js", SCRIPT, include_str!("main.js")),
    ("/console/payload.js", SCRIPT, include_str!("payload.js")),
    ("/console/plot.js", SCRIPT, include_str!("plot.js")),
    (
        "/console/runnev.min.js",
        SCRIPT,
        include_str!("runnev.min.js"),
    ),
    ("/console/watch.js", SCRIPT, include_str!("watch.js")),
];

/// The page at `/`, and its files under `/console/`.
pub(crate) fn router() -> Router {
    FILES
        .into_iter()
        .fold(Router::new(), |router, (path, content_type, body)| {
            let headers = [
                (CONTENT_TYPE, content_type),
                (CONTENT_SECURITY_POLICY, POLICY),
                (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (CACHE_CONTROL, "no-cache"),
            ];
            router.route(path, get((headers, body)))
        })
}
